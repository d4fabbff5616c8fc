"""The check that comes with any detector on a boat: does each shaft do as it is told?

It follows the command through the thruster's nominal lag, and compares the tachometer with that. A lasting
mismatch could as well be the tachometer's, so the thruster is only suspected until its power has been cut:
a real shaft then stops, and a false reading does not.
"""

import math
from collections.abc import Sequence

import numpy as np

from limphome.core.compiled import Record, inline, kernel, record
from limphome.core.maths import RADPS_PER_RPM
from limphome.core.records import fill
from limphome.detectors.streaming import Alarm, Assessment
from limphome.dynamics.boat.file import Boat
from limphome.health import Condition, all_healthy

TOLERANCE = 0.05  # of full speed
SLOWEST_FOULED = 0.6  # a fouled shaft turns slowly, and is left to the vibration detectors
PERSISTENCE_S = 0.3
SPIN_DOWN_LAGS = 5.0

SHAFT = record(
    "keep tolerance slack_ticks patience_s spin_down_s expected moving last_reading mismatch_s silence_s unpowered_s",
    "has_noise kill_switch",
)


class ShaftWatch:
    """A Monitor whose targets are the thrusters, then their tachometers."""

    def __init__(self, boats: Sequence[Boat], rate_hz: float) -> None:
        names = [thruster.name for thruster in boats[0].thrusters]
        self.channels = [f"{name}.{signal}_radps" for signal in ("command", "shaft") for name in names]
        self.targets = names + [f"{name}_tachometer" for name in names]
        self.health = all_healthy(len(boats), len(self.targets))
        self._shafts, self._rate_hz, self._samples = np.zeros((len(boats), len(names)), SHAFT), rate_hz, 0
        for shafts, boat in zip(self._shafts, boats, strict=True):
            noise, period_s = (boat.sensors.tachometer_noise_rpm * RADPS_PER_RPM, 1 / boat.sensors.tachometer_rate_hz)
            fill(
                shafts, has_noise=noise > 0, slack_ticks=1 + period_s * rate_hz, patience_s=PERSISTENCE_S + 2 * period_s
            )
            for shaft, thruster in zip(shafts, boat.thrusters, strict=True):
                fill(shaft, keep=math.exp(-1 / (rate_hz * thruster.lag_s)), kill_switch=thruster.kill_switch)
                fill(
                    shaft,
                    tolerance=TOLERANCE * thruster.max_radps + 4 * noise,
                    spin_down_s=SPIN_DOWN_LAGS * thruster.lag_s + period_s,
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
    shafts: np.ndarray,
    health: np.ndarray,
    samples: np.ndarray,
    t_s: np.ndarray,
    dt_s: float,
    scores: np.ndarray,
    raised: np.ndarray,
) -> bool:
    runs, count = shafts.shape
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
def _compare(shaft: Record, command: float, reading: float, dt_s: float) -> None:
    is_silent = math.isnan(reading) or (shaft.has_noise and reading == shaft.last_reading)
    shaft.silence_s = shaft.silence_s + dt_s if is_silent else 0.0
    if not is_silent:
        slowest = SLOWEST_FOULED * shaft.expected
        excess = max(reading - max(shaft.expected, slowest), min(shaft.expected, slowest) - reading)
        is_off = excess > shaft.tolerance + shaft.slack_ticks * shaft.moving
        shaft.mismatch_s = min(max(shaft.mismatch_s + (dt_s if is_off else -dt_s), 0.0), 2 * shaft.patience_s)
    shaft.last_reading = reading
    shaft.unpowered_s = shaft.unpowered_s + dt_s if command == 0 else 0.0
    step = (command - shaft.expected) * (1 - shaft.keep)
    shaft.expected += step
    shaft.moving = max(abs(step), shaft.moving * shaft.keep)


@inline
def _conclude(shaft: Record, thruster: Record, tachometer: Record, reading: float) -> None:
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
