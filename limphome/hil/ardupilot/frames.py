"""One tick of our physics, in the frames that ArduPilot asks for, as its sensors would find them."""

import math
from collections.abc import Callable

import numpy as np

from limphome.core.compiled import Record, inline, kernel, record
from limphome.core.maths import GRAVITY_MPS2, rotate
from limphome.dynamics.actuators import reveal_actuators
from limphome.dynamics.aircraft import physics as aircraft
from limphome.dynamics.boat import physics as boat
from limphome.dynamics.bus import MAX_CHANNELS, Bus
from limphome.dynamics.sensors import reveal_sensors
from limphome.hil.ardupilot import wire

# SITL rounds each step down to whole microseconds, so a step must not be the least bit short.
FRAME_S = 1 / wire.FRAME_RATE_HZ + 1e-9

# `bus` is the plant's own, at the frame rate. `errors` is each sensor's latest reading less the truth.
HARNESS = record("north_mps east_mps", "frames is_held shafts", bus=Bus.dtype, errors=(np.float64, MAX_CHANNELS))


def compile_frames(
    step: Callable[[Record, Record], None],
    sense: Callable[[Record, Record], None],
    describe: Callable[[Record, Record, np.ndarray], None],
) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    @kernel
    def make_frames(runs: np.ndarray, harnesses: np.ndarray, states: np.ndarray) -> None:
        """Fill a state for each frame. The commands hold through the tick, as a servo's do between pulses."""
        run, harness = runs[0], harnesses[0]
        plant, bus = run.plant, harness.bus
        for slot in range(plant.actuators.count):
            bus.command[slot], bus.power_cut[slot] = run.bus.command[slot], run.bus.power_cut[slot]
        for state in states:
            if not harness.is_held:
                step(plant, bus)
            harness.frames += 1
            bus.t_s += bus.dt_s
            sense(plant, bus)
            for channel in range(plant.sensors.count):
                if bus.fresh[channel]:
                    harness.errors[channel] = bus.sensed[channel] - plant.sensors.channels[channel].truth
            state[wire.TIME] = harness.frames * FRAME_S
            describe(plant, harness, state)
        for channel in range(
            plant.sensors.count - harness.shafts, plant.sensors.count
        ):  # the backend carries no shaft speeds
            run.bus.sensed[channel] = bus.sensed[channel]
        if run.is_oracle:
            reveal_actuators(plant.actuators, run.health)
            reveal_sensors(plant.sensors, run.health, bus.t_s)

    return make_frames


@inline
def _reading(plant: Record, harness: Record, channel: int) -> float:
    return plant.sensors.channels[channel].truth + harness.errors[channel]


@inline
def _reading_or_truth(plant: Record, harness: Record, channel: int) -> float:
    """For a sensor that SITL makes from this state, and that only a parameter can cut."""
    reading = _reading(plant, harness, channel)
    return plant.sensors.channels[channel].truth if math.isnan(reading) else reading


@inline
def _describe_aircraft(plant: Record, harness: Record, state: np.ndarray) -> None:
    for axis in range(3):
        state[wire.GYRO + axis] = _reading(plant, harness, aircraft.RATES + axis)
        state[wire.ACCELEROMETER + axis] = _reading(plant, harness, aircraft.SPECIFIC_FORCE + axis)
        state[wire.POSITION + axis] = _reading_or_truth(plant, harness, aircraft.POSITION + axis)
        state[wire.VELOCITY + axis] = _reading_or_truth(plant, harness, aircraft.VELOCITY + axis)
    state[wire.POSITION + 2] = -plant.altitude_m  # it feeds both the GPS and the barometer
    for part in range(4):
        state[wire.QUATERNION + part] = plant.attitude[part]
    state[wire.AIRSPEED] = _reading(plant, harness, aircraft.AIRSPEED)


@inline
def _describe_boat(plant: Record, harness: Record, state: np.ndarray) -> None:
    channels = plant.sensors.channels
    north_mps, east_mps = channels[boat.VELOCITY_NORTH].truth, channels[boat.VELOCITY_EAST].truth
    gain_mps = north_mps - harness.north_mps, east_mps - harness.east_mps
    harness.north_mps, harness.east_mps = north_mps, east_mps
    forward_mps, right_mps = rotate(*gain_mps, math.cos(plant.yaw_rad), -math.sin(plant.yaw_rad))
    state[wire.ACCELEROMETER], state[wire.ACCELEROMETER + 1] = forward_mps / FRAME_S, right_mps / FRAME_S
    state[wire.ACCELEROMETER + 2], state[wire.GYRO + 2] = -GRAVITY_MPS2, _reading(plant, harness, boat.YAW_RATE)
    for axis in range(2):
        state[wire.POSITION + axis] = _reading_or_truth(plant, harness, boat.NORTH + axis)
        state[wire.VELOCITY + axis] = _reading_or_truth(plant, harness, boat.VELOCITY_NORTH + axis)
    half_rad = _reading_or_truth(plant, harness, boat.YAW) / 2  # SITL makes its compass from the attitude
    state[wire.QUATERNION], state[wire.QUATERNION + 3] = math.cos(half_rad), math.sin(half_rad)


MAKE_FRAMES = {
    "aircraft": compile_frames(aircraft.step_aircraft, aircraft.sense_aircraft, _describe_aircraft),
    "boat": compile_frames(boat.step_boat, boat.sense_boat, _describe_boat),
}
