"""The check that comes with any detector on a boat: does each shaft do as it is told?

It follows the command through the thruster's nominal limits and lag, and compares the tachometer with that. A lasting
mismatch could as well be the tachometer's, so the thruster is only suspected until its power has been cut:
a real shaft then stops, and a false reading does not.
"""

import math

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import clip
from limphome.core.records import Record, Records, fill
from limphome.detectors.streaming import Alarm, Assessment
from limphome.dynamics.parts import Vehicle
from limphome.health import Condition, Health, all_healthy

TOLERANCE = 0.05  # of full speed
SLOWEST_FOULED = 0.6  # a fouled shaft turns slowly, and is left to the vibration detectors
PERSISTENCE_S = 0.3
SPIN_DOWN_LAGS = 5.0


class WatchedShaft(Record):
    low: float  # the limits of its command, in rad/s like every speed here
    high: float
    keep: float  # the share of its speed that the lag keeps in a tick
    tolerance: float
    slack_ticks: float  # how old a reading may be
    patience_s: float  # how long a mismatch or a silence must last
    spin_down_s: float
    has_noise: bool  # so that a repeated reading is a frozen one
    kill_switch: bool
    expected: float
    moving: float  # the recent peak of the expected change in a tick
    last_reading: float
    mismatch_s: float
    silence_s: float
    unpowered_s: float


class ShaftWatch:
    """A Monitor whose targets are the nominal vehicle's thrusters, then their tachometers. It may have none."""

    def __init__(self, vehicle: Vehicle, runs: int, rate_hz: float) -> None:
        driven = [part for part in vehicle.actuators if part.propeller]
        tachometers = [sensor for sensor in vehicle.bus_sensors if sensor.role == "tachometer"]
        pairs = [(part, sensor) for part, sensor in zip(driven, tachometers, strict=True) if part.role == "thruster"]
        self.channels = [part.command_channel for part, _ in pairs] + [sensor.signals[0].name for _, sensor in pairs]
        self.targets = [part.name for part, _ in pairs] + [sensor.name for _, sensor in pairs]
        self.health = all_healthy(runs, len(self.targets))
        self._shafts, self._rate_hz, self._samples = np.zeros((runs, len(pairs)), WatchedShaft.dtype), rate_hz, 0
        for shafts, (thruster, tachometer) in zip(self._shafts.T, pairs, strict=True):
            noise, period_s = tachometer.signals[0].noise, 1 / tachometer.rate_hz
            age_s = period_s + thruster.delay_s + tachometer.latency_s  # of the command behind a reading
            fill(
                shafts,
                low=np.float32(thruster.low),  # rounded as the samples are
                high=np.float32(thruster.high),
                keep=math.exp(-1 / (rate_hz * thruster.lag_s)),
                tolerance=TOLERANCE * thruster.high + 4 * noise,
                slack_ticks=1 + age_s * rate_hz,
                patience_s=PERSISTENCE_S + period_s + age_s,
                spin_down_s=SPIN_DOWN_LAGS * thruster.lag_s + age_s,
                has_noise=noise > 0,
                kill_switch=getattr(thruster.propeller, "kill_switch", False),
            )

    def update(self, samples: np.ndarray) -> Assessment:
        t_s = (self._samples + np.arange(1, samples.shape[2] + 1)) / self._rate_hz
        scores, raised = np.empty(samples.shape, np.float32), np.zeros(samples.shape, np.int8)
        alarms = []
        if _watch(self._shafts, self.health, np.ascontiguousarray(samples), t_s, 1 / self._rate_hz, scores, raised):
            for run, target, at in np.argwhere(raised).tolist():
                alarms.append(Alarm(run, float(t_s[at]), self.targets[target], Condition(raised[run, target, at])))
        self._samples += len(t_s)
        return Assessment(t_s, scores, alarms)


@kernel
def _watch(
    shafts: Records[WatchedShaft],
    health: Records[Health],
    samples: np.ndarray,
    t_s: np.ndarray,
    dt_s: float,
    scores: np.ndarray,
    raised: np.ndarray,
) -> bool:
    runs, count = len(shafts), samples.shape[1] // 2
    any_raised = False
    for run in range(runs):
        for index in range(count):
            shaft, thruster, tachometer = shafts[run, index], health[run, index], health[run, count + index]
            for at in range(len(t_s)):
                command, reading = samples[run, index, at], samples[run, count + index, at]
                before = thruster.condition, tachometer.condition
                if not math.isnan(command) and tachometer.condition == Condition.HEALTHY:
                    _compare(shaft, command, reading, dt_s)
                    _conclude(shaft, thruster, tachometer, reading)
                scores[run, index, at] = shaft.mismatch_s / shaft.patience_s
                scores[run, count + index, at] = shaft.silence_s / shaft.patience_s
                for target, earlier in ((index, before[0]), (count + index, before[1])):
                    if health[run, target].condition > earlier:
                        health[run, target].since_s, raised[run, target, at] = (t_s[at], health[run, target].condition)
                        any_raised = True
    return any_raised


@inline
def _compare(shaft: WatchedShaft, command: float, reading: float, dt_s: float) -> None:
    is_silent = math.isnan(reading) or (shaft.has_noise and reading == shaft.last_reading)
    shaft.silence_s = shaft.silence_s + dt_s if is_silent else 0.0
    if not is_silent:
        slowest = SLOWEST_FOULED * shaft.expected
        excess = max(reading - max(shaft.expected, slowest), min(shaft.expected, slowest) - reading)
        is_off = excess > shaft.tolerance + shaft.slack_ticks * shaft.moving
        shaft.mismatch_s = min(max(shaft.mismatch_s + (dt_s if is_off else -dt_s), 0.0), 2 * shaft.patience_s)
    shaft.last_reading = reading
    shaft.unpowered_s = shaft.unpowered_s + dt_s if command == 0 else 0.0
    step = (clip(command, shaft.low, shaft.high) - shaft.expected) * (1 - shaft.keep)
    shaft.expected += step
    shaft.moving = max(abs(step), shaft.moving * shaft.keep)


@inline
def _conclude(shaft: WatchedShaft, thruster: Health, tachometer: Health, reading: float) -> None:
    has_spun_down = thruster.condition == Condition.SUSPECT and shaft.unpowered_s >= shaft.spin_down_s
    is_standing = abs(reading) < shaft.tolerance
    if shaft.silence_s >= shaft.patience_s or (has_spun_down and abs(reading) >= shaft.tolerance):
        tachometer.condition = Condition.FAILED
        if thruster.condition == Condition.SUSPECT:
            thruster.condition = Condition.HEALTHY
    elif has_spun_down and is_standing:
        thruster.condition = Condition.STUCK
    elif thruster.condition == Condition.HEALTHY and shaft.mismatch_s >= shaft.patience_s:
        thruster.condition = Condition.SUSPECT if shaft.kill_switch else Condition.STUCK
    if thruster.condition == Condition.STUCK and abs(reading - thruster.estimate) > shaft.tolerance / 2:
        thruster.estimate = reading
