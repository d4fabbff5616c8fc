"""A user's Python class in place of the whole autopilot, or of some of its loops."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.health import Condition
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Controller
from limphome.simulation.jobs import Outcome
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD
from limphome.simulation.scorecard import Ending
from limphome.simulation.users.classes import USERS_ERRORS, Signals, explain, instance_of

_CONDITIONS = {each.value: each.name.lower() for each in Condition}


class Belief(NamedTuple):
    """What the detectors, or the oracle, say of a faulty part."""

    condition: str
    estimate: float
    since_s: float


class ClassController(Controller):
    """One instance a run, or one for all if the class says `batched = True`."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        scenario, runs = batch.scenario, batch.runs
        self._class, self._slots = scenario.user_class(scenario.controller), scenario.vehicle.slots
        signals = {"t_s": runs["bus"]["t_s"]} | batch.trace.known
        self._names, self._columns = list(signals), batch.trace.columns(signals.values())
        self._endings, self._health, self._maydays = runs["card"]["ending"], runs["health"], runs["bus"]["mayday"]
        self._conditions, self._power_cut = self._health["condition"], runs["bus"]["power_cut"]
        actuators = [each.name for each in scenario.vehicle.actuators]
        self._actuators, self._loops = set(actuators), set(batch.kind.loops)
        if shared := self._actuators & self._loops:
            raise InputError(
                f"'{min(shared)}' names both a part of {scenario.vehicle_name} and a loop. Rename the part."
            )
        self._outputs = {name: runs["bus"]["command"][:, slot] for slot, name in enumerate(actuators)}
        self._outputs |= {f"{name}.power_cut": self._power_cut[:, slot] for slot, name in enumerate(actuators)}
        self._outputs |= {name: runs["pilot"]["demand"][:, axis] for name, axis in batch.kind.loops.items()}
        self._is_batched = getattr(self._class, "batched", False)
        self._is_whole: bool | None = None
        self._advice = self._maydays.copy()
        self._accepted: set[str] | None = None  # the names in the last answer that was checked
        self._commanded: set[str] = set()
        self._instances: dict[int, Any] = {}
        self._beliefs: dict[int, tuple[bytes, dict[str, Belief]]] = {}

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.trace = {name: values for name, values in outcome.trace.items() if not self._has_replaced(name)}

    def _has_replaced(self, channel: str) -> bool:
        """Whether this channel is the working of a part of our autopilot that the class has stood in for."""
        loop, is_gain, _ = channel.partition("_pid.")
        if is_gain:
            return bool(self._is_whole) or loop in self._commanded
        return bool(self._is_whole) and ("_shortfall_" in channel or channel.endswith(".thrust_command_n"))

    def step(self) -> None:
        if self._is_whole:
            self._maydays[:] = self._advice * (self._endings == Ending.RUNNING)
        self.batch.run(GUIDE | HOLD)
        values = self.batch.trace.words.take(self._columns, axis=1)
        if self._is_whole:
            self._power_cut[...] = 0
        if self._is_batched:
            health = {name: self._health[:, slot].copy() for name, slot in self._slots.items()}
            self._ask(0, Signals(zip(self._names, values.T, strict=True)), health)
        else:
            rows, is_faulty = values.tolist(), self._conditions.max(axis=1).tolist()
            for run, has_ended in enumerate(self._endings.tolist()):
                if not has_ended:
                    signals = Signals(zip(self._names, rows[run], strict=True))
                    self._ask(run, signals, self._faulty_parts(run) if is_faulty[run] else {})
        if self._is_whole:  # our supervisor goes on advising, but only the user's controller can give up
            self._advice, self._maydays[:] = self._maydays.copy(), 0
        else:
            self.batch.defer(ALLOCATE)

    def _faulty_parts(self, run: int) -> dict[str, Belief]:
        """Beliefs seldom change, and spelling them out takes longer than most controllers do."""
        held, beliefs = self._health[run].tobytes(), self._beliefs.get(run)
        if beliefs is None or beliefs[0] != held:
            records = self._health[run].tolist()
            faulty = {
                name: Belief(_CONDITIONS[condition], estimate, since_s)
                for name, slot in self._slots.items()
                for since_s, estimate, condition in [records[slot]]
                if condition
            }
            beliefs = self._beliefs[run] = held, faulty
        return beliefs[1].copy()

    def _ask(self, run: int, signals: Signals, health: Mapping[str, Any]) -> None:
        try:
            if run not in self._instances:
                scenario = self.batch.jobs[run].scenario
                offered = {"vehicle": scenario.nominal_vehicle, "route": scenario.route, "dt_s": scenario.dt_s}
                self._instances[run] = instance_of(self._class, **offered, runs=len(self._endings))
            commands = self._instances[run].step(signals, health)
        except InputError:
            raise
        except USERS_ERRORS as error:
            return self._fail(run, f"raised {explain(error)}")
        if not isinstance(commands, dict) or commands.keys() != self._accepted:
            if problem := self._problem_with(commands):
                if self._accepted is None:  # its very first answer, so no run could be made
                    raise InputError(f"{self._class.__name__} {problem}")
                return self._fail(run, problem)
            self._accepted, self._is_whole = set(commands), not commands.keys() <= self._loops
            self._commanded |= self._accepted
        for name, value in commands.items():
            try:
                self._write(run, name, value)
            except (TypeError, ValueError, OverflowError):
                wanted = "a number for each run" if self._is_batched else "a number"
                self._fail(run, f"gave {value!r:.60} for '{name}', which takes {wanted}")
        return None

    def _write(self, run: int, name: str, value: Any) -> None:
        output = self._outputs[name]
        if self._is_batched:
            output[:] = value
            for each in np.flatnonzero(~np.isfinite(output)).tolist():
                self.batch.fail(each, f"the controller gave {output[each]} for '{name}'")
        elif math.isfinite(value):
            output[run] = value
        else:
            self._fail(run, f"gave {value} for '{name}'")

    def _fail(self, run: int, deed: str) -> None:
        for each in range(len(self._endings)) if self._is_batched else [run]:
            self.batch.fail(each, f"the controller {deed}")

    def _problem_with(self, commands: Any) -> str | None:
        """It must command every actuator, or else only loops; and always the same of the two."""
        if not isinstance(commands, Mapping):
            return f"must return a dict of commands by name from step, not {commands!r:.60}."
        for key in commands.keys() - self._outputs.keys():
            return f"commands '{key}', which is no actuator or loop. {suggest(str(key), self._outputs)}"
        is_whole = not commands.keys() <= self._loops
        if is_whole and (commands.keys() & self._loops or self._actuators - commands.keys()):
            return (
                f"must command every actuator ({', '.join(sorted(self._actuators))}), "
                f"or else only loops ({', '.join(sorted(self._loops))}). It gave: {', '.join(commands)}."
            )
        if self._is_whole not in (None, is_whole):
            return "commands actuators at one time and loops at another."
        return None
