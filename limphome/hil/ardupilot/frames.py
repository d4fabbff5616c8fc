"""One tick of our physics, in the frames that ArduPilot asks for, as its sensors would find them."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Floats, Record, Records
from limphome.dynamics.bus import MAX_CHANNELS, Bus
from limphome.hil.ardupilot.json_backend import FRAME_RATE_HZ, TIME
from limphome.simulation.kernel import PlantState, inform_oracle

# SITL rounds each step down to whole microseconds, so a step must not be the least bit short.
FRAME_S = 1 / FRAME_RATE_HZ + 1e-9


class PhysicsBridge(Record):
    """What lies between our plant and the JSON backend."""

    frames: int
    is_held: bool  # the vehicle stands still until it is armed
    first_shaft: int  # the channels from here on are shaft speeds, which the backend does not carry
    bus: Bus  # the plant's own, at the frame rate
    errors: Annotated[Floats, MAX_CHANNELS]  # each channel's latest reading less the truth
    velocity_mps: Annotated[Floats, 2]  # north and east in the last frame, for a plant with no accelerometer


def compile_frames(
    step: Callable[[PlantState, Bus], None],
    sense: Callable[[PlantState, Bus], None],
    describe: Callable[[PlantState, PhysicsBridge, np.ndarray], None],
) -> Callable[..., None]:
    @kernel
    def make_frames(runs: Any, bridges: Records[PhysicsBridge], states: np.ndarray) -> None:
        """Fill a state for each frame. The commands hold through the tick, as a servo's do between pulses."""
        run, bridge = runs[0], bridges[0]
        plant, bus = run.plant, bridge.bus
        for slot in range(plant.actuators.count):
            bus.command[slot], bus.power_cut[slot] = run.bus.command[slot], run.bus.power_cut[slot]
        for state in states:
            if not bridge.is_held:
                step(plant, bus)
            bridge.frames += 1
            bus.t_s += bus.dt_s
            sense(plant, bus)
            for channel in range(plant.sensors.count):
                if bus.fresh[channel]:
                    bridge.errors[channel] = bus.sensed[channel] - plant.sensors.channels[channel].sampled
            state[TIME] = bridge.frames * FRAME_S
            describe(plant, bridge, state)
        for channel in range(bridge.first_shaft, plant.sensors.count):
            run.bus.sensed[channel] = bus.sensed[channel]
        inform_oracle(run, bus.t_s)

    return make_frames


@inline
def reading(plant: Any, bridge: PhysicsBridge, channel: int) -> float:
    return plant.sensors.channels[channel].truth + bridge.errors[channel]


@inline
def reading_or_truth(plant: Any, bridge: PhysicsBridge, channel: int) -> float:
    """For a sensor that SITL makes from this state, and that only a parameter can cut."""
    value = reading(plant, bridge, channel)
    return plant.sensors.channels[channel].truth if math.isnan(value) else value
