"""A user's class, program or FMU as a detector in the loop."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition, all_healthy
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.monitors import FedMonitor
from limphome.simulation.trace_buffer import readable_channels
from limphome.simulation.users.host import FAILED, Host, Instances
from limphome.simulation.users.interface import CONDITION_WORDS, CONDITIONS, Offer


class UsersMonitor(FedMonitor):
    """It reads what the code asks for, at the loop's rate or its own."""

    def __init__(self, name: str, host: Host) -> None:
        scenario, runs = host.jobs[0].scenario, len(host.jobs)
        vehicle, users_class = scenario.nominal_vehicle, scenario.user_class(name)
        outputs = [f"{part}.{field}" for part in vehicle.slots for field in ("condition", "estimate")]
        sensed, signals = [each.name for each in vehicle.bus_signals], ["t_s", *readable_channels(scenario)]
        self._instances = host.start(Offer("detector", name, scenario, signals, sensed, outputs, runs))
        if len(rates_hz := self._instances.rates_hz or {scenario.rate_hz}) > 1:
            raise InputError(f"{name} asks for another rate_hz in each run.")
        rate_hz, title = min(rates_hz), users_class.__name__ if users_class else name
        # The first channel is a command, which is NaN once a run has ended. The row has the time in its place.
        feed = SimulatedFeed([vehicle.actuators[0].command_channel, *self._instances.signals[1:]], rate_hz)
        beliefs = _Beliefs(title, self._instances, list(vehicle.slots), rate_hz, is_numeric=not users_class)
        super().__init__(title, beliefs, feed, {part: part for part in vehicle.slots}, vehicle.slots)
        self.failures = self._instances.failures

    def close(self) -> None:
        self._instances.close()


class _Beliefs:
    def __init__(self, name: str, instances: Instances, parts: list[str], rate_hz: float, is_numeric: bool) -> None:
        self._name, self._instances, self._parts, self._rate_hz = name, instances, parts, rate_hz
        self._is_numeric, self._taken = is_numeric, 0
        self._last_numbers: dict[int, Any] = {}
        self.health = all_healthy(len(instances.each), len(parts))

    def update(self, samples: np.ndarray) -> Assessment:
        alarms, first, self._taken = list[Alarm](), self._taken, self._taken + samples.shape[2]
        instances = self._instances
        for run, rows in enumerate(samples.transpose(0, 2, 1).tolist()):
            for number, row in enumerate(rows, first):
                if run not in instances.failures and row[0] == row[0]:
                    row[0] = number / self._rate_hz
                    said = instances.call(run, number + 1, instances.each[run].answer, row, None)
                    for part, belief in self._by_part(run, said).items():
                        self._believe(run, part, belief, self._taken / self._rate_hz, alarms)
        return Assessment(np.empty(0), np.empty((*self.health.shape, 0)), alarms)

    def _by_part(self, run: int, said: Any) -> Mapping[str, Any]:
        if said is None or said is FAILED:
            return {}
        if not isinstance(said, dict):
            raise InputError(f"{self._name}.update must return None or a dict by part, not {said!r:.60}.")
        return self._from_numbers(run, said) if self._is_numeric else said

    def _from_numbers(self, run: int, numbers: dict[str, float]) -> dict[str, tuple[str, float]]:
        if numbers == self._last_numbers.get(run):
            return {}
        self._last_numbers[run] = numbers
        codes = {part: numbers[f"{part}.condition"] for part in self._parts if f"{part}.condition" in numbers}
        for part, code in codes.items():
            if code not in CONDITION_WORDS:
                most = max(CONDITION_WORDS)
                self._instances.fail(run, f"gave {code:g} for '{part}.condition', which takes 0 to {most}")
                return {}
        return {
            part: (CONDITION_WORDS[int(code)], numbers.get(f"{part}.estimate", 0.0)) for part, code in codes.items()
        }

    def _believe(self, run: int, part: str, said: Any, t_s: float, alarms: list[Alarm]) -> None:
        word, estimate = said if isinstance(said, tuple | list) and len(said) == 2 else (said, 0.0)
        for what, given, choices in (("part", part, self._parts), ("condition", word, list(CONDITIONS))):
            if given not in choices:
                raise InputError(f"{self._name} names the {what} {given!r}. {suggest(str(given), choices)}")
        if not isinstance(estimate, Real) or not math.isfinite(estimate):
            self._instances.fail(run, f"gave {estimate!s:.60} for '{part}'")
            return
        belief = self.health[run, self._parts.index(part)]
        if CONDITIONS[word] not in (belief["condition"], Condition.HEALTHY):
            belief["since_s"] = t_s
            alarms.append(Alarm(run, t_s, part, CONDITIONS[word]))
        belief["condition"], belief["estimate"] = CONDITIONS[word], estimate
