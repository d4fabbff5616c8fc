"""The accelerometer on each propeller's mount, at 1 kHz, made from the true shaft speed.

Each propeller gives tones at the shaft's and the blades' orders, and broadband flow noise that swells while
the shaft accelerates. Its mount rings at one frequency. Each sensor also picks up the other propellers, the
sea or the airflow, and its own noise. Damage adds imbalance, and a burst of noise once a turn.
"""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import rotate
from limphome.core.records import Floats, Record, Records, fill
from limphome.dynamics.bus import MAX_ACTUATORS
from limphome.dynamics.faults import Fault, SensorFaults, fill_fault_list
from limphome.dynamics.noise import (
    RandomStream,
    Resonator,
    advance_resonator,
    free_response,
    generator,
    normal,
    set_up_resonator,
    stream_key,
)
from limphome.dynamics.parts import VIBRATION_RATE_HZ, Vehicle
from limphome.dynamics.sensors import apply_sensor_fault, sensor_fault_states

SAMPLE_S = 1 / VIBRATION_RATE_HZ
HIGHEST_TONE_RADPS = 0.45 * math.tau * VIBRATION_RATE_HZ  # the sensor's anti-alias filter
SENSOR_NOISE_MPS2 = 0.01
CROSS_TALK_FADE_M = 2.0
GAIN_SPREAD = 0.1  # from run to run, in how well a sensor is coupled to its mount
IMBALANCE_SPREAD = 0.25  # among healthy propellers
SWELL_S = 1.0  # flow noise doubles in a shaft that would reach full speed in this time
FOULING_AS_DAMAGE = 0.6
DRIVERS = ("shaft_radps", "damage", "fouling")  # the actuator fields that `Vibration.sample` takes


class MountState(Record):
    """A propeller and the accelerometer on its mount. Amplitudes are those of the file's `vibration` table."""

    max_radps: float
    blades: int
    shaft_mps2: float
    blade_mps2: float
    flow_mps2: float
    damage_mps2: float
    resonance: Resonator
    resonance_gain: float
    shaft_radps: float  # at the end of the last tick
    phase_rad: float
    flow: float  # filtered noise of unit variance
    ambient: float  # likewise
    flow_noise: RandomStream
    ambient_noise: RandomStream
    sensor_noise: RandomStream
    coupling: Annotated[Floats, MAX_ACTUATORS]  # the share of each propeller's vibration that reaches this sensor


class VibrationState(Record):
    ambient_mps2: float
    samples: int  # made so far
    mounts: Annotated[Records[MountState], MAX_ACTUATORS]
    faults: SensorFaults


class VibrationInput(NamedTuple):
    """What the vibration of one run depends on."""

    vehicle: Vehicle
    faults: list[Fault]
    seed: int
    ambient_mps2: float


class Vibration:
    """The vibration sensors of a batch of runs."""

    def __init__(self, runs: Sequence[VibrationInput], dt_s: float) -> None:
        self._samples_per_tick = round(dt_s * VIBRATION_RATE_HZ)
        self._states = VibrationState.zeros(len(runs))
        for state, run in zip(self._states, runs, strict=True):
            _set_up(state, run)

    def sample(self, drivers: np.ndarray) -> np.ndarray:
        """From (runs, propellers, DRIVERS, ticks), the readings (runs, propellers, samples). NaN stays NaN."""
        runs, propellers, _, ticks = drivers.shape
        readings = np.empty((runs, propellers, ticks * self._samples_per_tick), np.float32)
        _sample(self._states, np.ascontiguousarray(drivers), readings)
        return readings


def _set_up(state: VibrationState, run: VibrationInput) -> None:
    propellers = run.vehicle.propellers
    state["ambient_mps2"] = run.ambient_mps2
    fill_fault_list(state["faults"], sensor_fault_states(run.vehicle, run.vehicle.vibration_sensors, run.faults))
    for mount, propeller in zip(state["mounts"], propellers, strict=False):
        levels = propeller.vibration
        gain, imbalance, phase = generator(run.seed, f"{propeller.name} mount").uniform(-1, 1, 3)
        a1, a2 = set_up_resonator(
            mount["resonance"], math.tau * levels.resonance_hz, levels.resonance_damping, SAMPLE_S
        )
        fill(mount, resonance_gain=0.5 * (1 - a1 + a2), phase_rad=math.pi * phase)
        fill(mount, max_radps=propeller.max_radps, blades=propeller.blades, blade_mps2=levels.blade_mps2)
        fill(mount, flow_mps2=levels.flow_mps2, damage_mps2=levels.damage_mps2)
        mount["shaft_mps2"] = levels.shaft_mps2 * (1 + IMBALANCE_SPREAD * imbalance)
        for source in ("flow_noise", "ambient_noise", "sensor_noise"):
            mount[source] = (stream_key(run.seed, f"{propeller.name} {source}"),)
        for index, other in enumerate(propellers):
            distance_m = math.hypot(other.x_m - propeller.x_m, other.y_m - propeller.y_m)
            share = 1 if other is propeller else levels.cross_talk * math.exp(-distance_m / CROSS_TALK_FADE_M)
            mount["coupling"][index] = share * (1 + GAIN_SPREAD * gain)


@inline
def _radiate(mount: MountState, shaft_radps: float, damage: float, out: np.ndarray) -> None:
    """One tick of one propeller, as its shaft goes from the last tick's speed to this one's."""
    tick_s = len(out) * SAMPLE_S
    mean_radps, change_radps = (mount.shaft_radps + shaft_radps) / 2, shaft_radps - mount.shaft_radps
    speed, speed_step = mount.shaft_radps / mount.max_radps, change_radps / mount.max_radps / len(out)
    imbalance = mount.shaft_mps2 + mount.damage_mps2 * damage
    blade_radps = abs(mean_radps) * mount.blades
    blade = mount.blade_mps2 if blade_radps < HIGHEST_TONE_RADPS else 0.0
    overtone = 0.35 * blade if 2 * blade_radps < HIGHEST_TONE_RADPS else 0.0
    second = 0.3 * imbalance if 2 * abs(mean_radps) < HIGHEST_TONE_RADPS else 0.0
    flow = mount.flow_mps2 * (1 + SWELL_S * abs(change_radps) / mount.max_radps / tick_s)
    burst = 0.6 * mount.damage_mps2 * damage

    cos, sin = math.cos(mount.phase_rad), math.sin(mount.phase_rad)
    step_cos, step_sin = math.cos(mean_radps * SAMPLE_S), math.sin(mean_radps * SAMPLE_S)
    for index in range(len(out)):
        cos, sin = rotate(cos, sin, step_cos, step_sin)
        blade_cos, blade_sin = cos, sin
        for _ in range(mount.blades - 1):
            blade_cos, blade_sin = rotate(blade_cos, blade_sin, cos, sin)
        tones = imbalance * cos + 2 * second * cos * sin + blade_cos * (blade + 2 * overtone * blade_sin)
        mount.flow = 0.6 * mount.flow + 0.8 * normal(mount.flow_noise)
        speed += speed_step
        force = speed * speed * (tones + mount.flow * (flow + burst * (0.5 + 0.5 * cos) ** 2))
        ringing = advance_resonator(mount.resonance, free_response(mount.resonance) + mount.resonance_gain * force)
        out[index] = 0.5 * force + ringing
    mount.shaft_radps = shaft_radps
    mount.phase_rad = (mount.phase_rad + mean_radps * tick_s) % math.tau


@inline
def _measure(mount: MountState, radiated: np.ndarray, ambient_mps2: float, out: np.ndarray) -> None:
    for index in range(len(out)):
        mount.ambient = 0.96 * mount.ambient + 0.28 * normal(mount.ambient_noise)
        reading = ambient_mps2 * mount.ambient + SENSOR_NOISE_MPS2 * normal(mount.sensor_noise)
        for source in range(len(radiated)):
            reading += mount.coupling[source] * radiated[source, index]
        out[index] = reading


@kernel
def _sample(states: Records[VibrationState], drivers: np.ndarray, readings: np.ndarray) -> None:
    _, propellers, _, ticks = drivers.shape
    per_tick = readings.shape[2] // ticks
    radiated = np.empty((propellers, per_tick))
    for run, state in enumerate(states):
        for tick in range(ticks):
            start, stop = tick * per_tick, (tick + 1) * per_tick
            if math.isnan(drivers[run, 0, 0, tick]):
                readings[run, :, start:stop] = np.nan
                continue
            for index in range(propellers):
                damage = drivers[run, index, 1, tick] + FOULING_AS_DAMAGE * drivers[run, index, 2, tick]
                _radiate(state.mounts[index], drivers[run, index, 0, tick], damage, radiated[index])
            for index in range(propellers):
                _measure(state.mounts[index], radiated, state.ambient_mps2, readings[run, index, start:stop])
            for fault in state.faults.each[: state.faults.count]:
                channel = readings[run, fault.channel]
                for index in range(per_tick):
                    t_s = (state.samples + index) * SAMPLE_S
                    channel[start + index] = apply_sensor_fault(fault, channel[start + index], t_s)
            state.samples += per_tick
