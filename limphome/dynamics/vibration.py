"""The accelerometer on each propeller's mount, at 1 kHz, made from the true shaft speed.

Each propeller gives tones at the shaft's and the blades' orders, and broadband flow noise that swells while
the shaft accelerates. Its mount rings at one frequency. Each sensor also picks up the other propellers, the
sea or the airflow, and its own noise. Damage adds imbalance, and a burst of noise once a turn.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np
from numpy import float32 as single

from limphome.core.compiled import inline, kernel
from limphome.core.phasors import ONE, phasor
from limphome.core.records import Floats, Record, Records, fill
from limphome.dynamics.bus import MAX_ACTUATORS
from limphome.dynamics.faults import Fault, SensorFaults, fill_fault_list
from limphome.dynamics.noise import Resonator, generator, set_up_resonator, stream_key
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
FLOW_DECAY, FLOW_GAIN = 0.6, 0.8  # of a first-order filter of white noise, whose output has unit variance
AMBIENT_DECAY, AMBIENT_GAIN = 0.96, 0.28
DRIVERS = ("shaft_radps", "damage", "fouling")  # the actuator fields that `Vibration.sample` takes
VECTOR = 64  # samples that the processor works on at once, at most

_NORMAL_BITS = 12
_NORMALS = np.array([NormalDist().inv_cdf((cell + 0.5) / 2**_NORMAL_BITS) for cell in range(2**_NORMAL_BITS)], single)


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
    turns: float  # its angle
    flow: float  # the state of its filter
    ambient: float  # likewise
    random_bits: np.uint64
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
        scratch = np.empty((propellers + 1, readings.shape[2] + VECTOR), np.float32)
        _sample(self._states, np.ascontiguousarray(drivers), scratch[:-1], scratch[-1], readings)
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
        fill(mount, resonance_gain=0.5 * (1 - a1 + a2), turns=phase / 2)
        fill(mount, max_radps=propeller.max_radps, blades=propeller.blades, blade_mps2=levels.blade_mps2)
        fill(mount, flow_mps2=levels.flow_mps2, damage_mps2=levels.damage_mps2)
        mount["shaft_mps2"] = levels.shaft_mps2 * (1 + IMBALANCE_SPREAD * imbalance)
        mount["random_bits"] = stream_key(run.seed, f"{propeller.name} vibration noise")
        for index, other in enumerate(propellers):
            distance_m = math.hypot(other.x_m - propeller.x_m, other.y_m - propeller.y_m)
            share = 1 if other is propeller else levels.cross_talk * math.exp(-distance_m / CROSS_TALK_FADE_M)
            mount["coupling"][index] = share * (1 + GAIN_SPREAD * gain)


@inline
def _excite(
    mount: MountState, shaft_radps: float, damage: float, count: int, tones: np.ndarray, flow: np.ndarray
) -> None:
    """A tick of `count` samples, as the shaft goes from the last tick's speed to this one's.

    Fills in the force of the tones, and the size of the flow noise.
    """
    tick_s = count * SAMPLE_S
    mean_radps, change_radps = (mount.shaft_radps + shaft_radps) / 2, shaft_radps - mount.shaft_radps
    speed, speed_step = single(mount.shaft_radps / mount.max_radps), single(change_radps / mount.max_radps / count)
    imbalance = single(mount.shaft_mps2 + mount.damage_mps2 * damage)
    blade_radps = abs(mean_radps) * mount.blades
    blade = single(mount.blade_mps2 * (blade_radps < HIGHEST_TONE_RADPS))
    overtone = single(2 * 0.35 * blade * (2 * blade_radps < HIGHEST_TONE_RADPS))  # sin 2x is 2 sin x cos x
    second = single(2 * 0.3 * imbalance * (2 * abs(mean_radps) < HIGHEST_TONE_RADPS))
    swollen = single(FLOW_GAIN * mount.flow_mps2 * (1 + SWELL_S * abs(change_radps) / mount.max_radps / tick_s))
    burst = single(FLOW_GAIN * 0.6 * mount.damage_mps2 * damage / 4)
    turns, turns_step, blades = single(mount.turns), single(mean_radps * SAMPLE_S / math.tau), single(mount.blades)
    for index in range(_in_whole_vectors(count)):
        steps = single(np.int32(index + 1))
        angle, now = turns + steps * turns_step, speed + steps * speed_step
        (cos, sin), (blade_cos, blade_sin) = phasor(angle), phasor(blades * angle)
        tones[index] = now * now * (cos * (imbalance + second * sin) + blade_cos * (blade + overtone * blade_sin))
        flow[index] = now * now * (swollen + burst * (ONE + cos) * (ONE + cos))
    turned = mount.turns + mean_radps * tick_s / math.tau
    mount.shaft_radps, mount.turns = shaft_radps, turned - np.floor(turned)


@inline
def _in_whole_vectors(count: int) -> int:
    """A few samples too many cost less than a remainder that is worked out one by one."""
    return (count + VECTOR - 1) // VECTOR * VECTOR


@inline
def _ring(mount: MountState, ambient_mps2: float, force: np.ndarray, flow: np.ndarray, background: np.ndarray) -> None:
    """Turn the tones in `force` into what the mount radiates, and fill in its sensor's `background`.

    This loop cannot be vectorised, and is most of the cost. So one step of Knuth's congruential generator picks all
    three normal numbers, and each filter's gain is applied outside its recursion.
    """
    resonance, gain, sea = mount.resonance, single(mount.resonance_gain), single(ambient_mps2 * AMBIENT_GAIN)
    a1, a2, ringing, before = (
        single(resonance.a1),
        single(resonance.a2),
        single(resonance.value),
        single(resonance.last_value),
    )
    bits, turbulence, ambient = mount.random_bits, single(mount.flow), single(mount.ambient)
    for index in range(len(background)):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        turbulence = single(FLOW_DECAY) * turbulence + _normal(bits, 1)
        ambient = single(AMBIENT_DECAY) * ambient + _normal(bits, 2)
        background[index] = sea * ambient + single(SENSOR_NOISE_MPS2) * _normal(bits, 3)
        driving = force[index] + turbulence * flow[index]
        ringing, before = driving - a2 * before + a1 * ringing, ringing
        force[index] = single(0.5) * driving + gain * ringing
    mount.random_bits, mount.flow, mount.ambient = bits, float(turbulence), float(ambient)
    resonance.value, resonance.last_value = float(ringing), float(before)


@inline
def _normal(bits: np.uint64, nth: int) -> np.float32:
    """From the nth group of bits, counting from the top, where they are the most random."""
    return _NORMALS[(bits >> np.uint64(64 - nth * _NORMAL_BITS)) & np.uint64(len(_NORMALS) - 1)]


@inline
def _add(share: np.float32, source: np.ndarray, reading: np.ndarray) -> None:
    for index in range(len(reading)):
        reading[index] += share * source[index]


@inline
def _sample_run(
    state: VibrationState, drivers: np.ndarray, radiated: np.ndarray, flow: np.ndarray, readings: np.ndarray
) -> None:
    propellers, _, ticks = drivers.shape
    per_tick = readings.shape[1] // ticks
    while ticks and math.isnan(drivers[0, 0, ticks - 1]):  # the run has ended
        ticks -= 1
    count = ticks * per_tick
    for index in range(propellers):
        mount = state.mounts[index]
        for tick in range(ticks):
            damage, start = drivers[index, 1, tick] + FOULING_AS_DAMAGE * drivers[index, 2, tick], tick * per_tick
            _excite(mount, drivers[index, 0, tick], damage, per_tick, radiated[index, start:], flow[start:])
        _ring(mount, state.ambient_mps2, radiated[index], flow, readings[index, :count])
    for index in range(propellers):
        for source in range(propellers):
            _add(single(state.mounts[index].coupling[source]), radiated[source], readings[index, :count])
        for sample in range(count, readings.shape[1]):
            readings[index, sample] = np.nan
    for number in range(state.faults.count):
        fault = state.faults.each[number]
        for sample in range(count):
            t_s = (state.samples + sample) * SAMPLE_S
            readings[fault.channel, sample] = apply_sensor_fault(fault, readings[fault.channel, sample], t_s)
    state.samples += count


@kernel
def _sample(
    states: Records[VibrationState], drivers: np.ndarray, radiated: np.ndarray, flow: np.ndarray, readings: np.ndarray
) -> None:
    for run in range(len(states)):
        _sample_run(states[run], drivers[run], radiated, flow, readings[run])
