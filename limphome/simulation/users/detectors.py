"""A user's plain Python class as a detector in the loop."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors.streaming import Alarm, Assessment
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.health import Condition, all_healthy
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.jobs import Job
from limphome.simulation.monitors import FedMonitor
from limphome.simulation.users.classes import USERS_ERRORS, Signals, explain, instance_of

_CONDITIONS = {each.name.lower(): each for each in Condition}


def monitor_for_class(users_class: Any, jobs: Sequence[Job]) -> FedMonitor:
    """It reads the class's `channels`, or else every sensor and command, at the loop's rate or its `rate_hz`."""
    scenario, vehicle = jobs[0].scenario, jobs[0].scenario.nominal_vehicle
    commands = [each.command_channel for each in vehicle.actuators]
    sensed = [signal.name for sensor in vehicle.bus_sensors for signal in sensor.signals]
    channels = list(dict.fromkeys([*commands, *getattr(users_class, "channels", sensed)]))
    rate_hz = getattr(users_class, "rate_hz", scenario.rate_hz)
    if not isinstance(rate_hz, int | float) or not 0 < rate_hz <= VIBRATION_RATE_HZ:
        raise InputError(
            f"{users_class.__name__}.rate_hz must be above 0 and up to {VIBRATION_RATE_HZ}, not {rate_hz!r}."
        )
    monitor, feed = _ClassMonitor(users_class, jobs, channels, rate_hz), SimulatedFeed(channels, rate_hz)
    parts = {name: name for name in vehicle.slots}
    attached = FedMonitor(users_class.__name__, monitor, feed, parts, vehicle.slots)
    attached.failures = monitor.failures
    return attached


class _ClassMonitor:
    def __init__(self, users_class: Any, jobs: Sequence[Job], channels: list[str], rate_hz: float) -> None:
        self._class, self._jobs, self._names, self._rate_hz = users_class, jobs, ["t_s", *channels], rate_hz
        self._parts, self._instances, self._taken = list(jobs[0].scenario.vehicle.slots), dict[int, Any](), 0
        self.health, self.failures = all_healthy(len(jobs), len(self._parts)), dict[int, str]()

    def update(self, samples: np.ndarray) -> Assessment:
        alarms, first, self._taken = list[Alarm](), self._taken, self._taken + samples.shape[2]
        for run, rows in enumerate(samples.transpose(0, 2, 1).tolist()):
            for number, row in enumerate(rows, first):
                if run not in self.failures and row[0] == row[0]:  # a run that has ended has no commands
                    signals = Signals(zip(self._names, [number / self._rate_hz, *row], strict=True))
                    for part, said in self._ask(run, signals).items():
                        self._believe(run, part, said, self._taken / self._rate_hz, alarms)
        return Assessment(np.empty(0), np.empty((*self.health.shape, 0)), alarms)

    def _ask(self, run: int, signals: Signals) -> dict[str, Any]:
        try:
            if run not in self._instances:
                vehicle = self._jobs[run].scenario.nominal_vehicle
                self._instances[run] = instance_of(self._class, vehicle=vehicle, dt_s=1 / self._rate_hz)
            said = self._instances[run].update(signals)
        except InputError:
            raise
        except USERS_ERRORS as error:
            self.failures[run] = f"the detector raised {explain(error)}"
            return {}
        if not isinstance(said, dict | None):
            raise InputError(f"{self._class.__name__}.update must return None or a dict by part, not {said!r:.60}.")
        return said or {}

    def _believe(self, run: int, part: str, said: Any, t_s: float, alarms: list[Alarm]) -> None:
        word, estimate = said if isinstance(said, tuple | list) and len(said) == 2 else (said, 0.0)
        for what, given, choices in (("part", part, self._parts), ("condition", word, list(_CONDITIONS))):
            if given not in choices:
                raise InputError(f"{self._class.__name__} names the {what} {given!r}. {suggest(str(given), choices)}")
        if not isinstance(estimate, Real) or not math.isfinite(estimate):
            self.failures[run] = f"the detector gave {estimate!s:.60} for '{part}'"
            return
        belief = self.health[run, self._parts.index(part)]
        if _CONDITIONS[word] not in (belief["condition"], Condition.HEALTHY):
            belief["since_s"] = t_s
            alarms.append(Alarm(run, t_s, part, _CONDITIONS[word]))
        belief["condition"], belief["estimate"] = _CONDITIONS[word], estimate
