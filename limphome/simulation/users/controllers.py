"""A user's class, program or FMU in place of the whole autopilot, or of some of its loops."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.scenarios.external_code import Program
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Controller
from limphome.simulation.jobs import Outcome
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD
from limphome.simulation.scorecard import Ending
from limphome.simulation.users.host import FAILED, Host
from limphome.simulation.users.interface import CONDITION_WORDS, OWN_SIGNAL, Belief, Offer

MOST_OWN_SIGNALS = 64

_RUNNING = Ending.RUNNING.value


class UsersController(Controller):
    """One instance a run, or one for all if it is a class that says `batched = True`."""

    def __init__(self, batch: Batch, host: Host) -> None:
        super().__init__(batch)
        scenario, runs = batch.scenario, batch.runs
        users_class, self._host, self._slots = scenario.user_class(scenario.controller), host, scenario.vehicle.slots
        self._name = users_class.__name__ if users_class else scenario.controller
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
        self._is_batched = getattr(users_class, "batched", False)
        self._is_pipelined = len(runs) > 1 and isinstance(scenario.user_code[scenario.controller], Program)
        self._keeps_trace = batch.options.trace
        self._is_whole: bool | None = None
        self._advice = self._maydays.copy()
        self._accepted: set[str] | None = None  # the names in the last answer that was checked
        self._commanded: set[str] = set()
        self._own_signals: dict[str, dict[int, array]] = {}  # by name and run, up to the last tick that gave it
        self._last_answers: dict[int, Any] = {}
        self._held_conditions, self._faulty_runs = b"", list[int]()
        self._beliefs: dict[int, tuple[bytes, dict[str, Belief]]] = {}
        self._start()

    def _start(self) -> None:
        batch, scenario = self.batch, self.batch.scenario
        signals = {"t_s": batch.runs["bus"]["t_s"]} | batch.trace.known
        names, outputs = list(signals), list(self._outputs)
        offer = Offer("controller", scenario.controller, scenario, names, names, outputs, len(batch.runs))
        self._instances = self._host.start(offer, self._is_batched)
        self.resources.callback(self._instances.close)
        self._columns = batch.trace.columns(signals[name] for name in self._instances.signals)
        for run in list(self._instances.failures):
            self._end(run)

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.trace = {name: values for name, values in outcome.trace.items() if not self._has_replaced(name)}
        for name, by_run in self._own_signals.items() if outcome.trace else ():
            values = outcome.trace[name] = np.full(len(outcome.trace["t_s"]), np.nan, np.float32)
            given = by_run[run][: len(values)]
            values[: len(given)] = given

    def _has_replaced(self, channel: str) -> bool:
        """Whether this channel is the working of a part of our autopilot that the user's has stood in for."""
        loop, is_gain, _ = channel.partition("_pid.")
        if is_gain:
            return bool(self._is_whole) or loop in self._commanded
        return bool(self._is_whole) and ("_shortfall_" in channel or channel.endswith(".thrust_command_n"))

    def step(self) -> None:
        batch = self.batch
        if self._is_whole:
            self._maydays[:] = self._advice * (self._endings == _RUNNING)
        batch.run(GUIDE | HOLD)
        values = batch.trace.words.take(self._columns, 1)
        if self._is_whole:
            self._power_cut.fill(0)
        if not self._is_batched:
            self._ask_each(values.tolist())
        elif not self._instances.failures:
            health = {name: self._health[:, slot].copy() for name, slot in self._slots.items()}
            self._ask(0, values.T, health)
        if self._is_whole:  # our supervisor goes on advising, but only the user's controller can give up
            self._advice[:] = self._maydays
            self._maydays.fill(0)
        else:
            batch.defer(ALLOCATE)

    def _ask_each(self, rows: list[list[float]]) -> None:
        if (conditions := self._conditions.tobytes()) != self._held_conditions:
            self._held_conditions, self._faulty_runs = conditions, self._conditions.max(axis=1).tolist()
        if self._is_pipelined:
            self._post_each(rows)
        for run, has_ended in enumerate(self._endings.tolist()):
            if not has_ended:
                self._ask(run, rows[run], self._faulty_parts(run) if self._faulty_runs[run] else {})

    def _post_each(self, rows: list[list[float]]) -> None:
        """So that programs work side by side."""
        instances = self._instances
        for run, has_ended in enumerate(self._endings.tolist()):
            if not has_ended:
                health = self._faulty_parts(run) if self._faulty_runs[run] else {}
                if instances.call(run, self.batch.ticks + 1, instances.each[run].post, rows[run], health) is FAILED:
                    self._end(run)

    def _faulty_parts(self, run: int) -> dict[str, Belief]:
        """Beliefs seldom change, and spelling them out takes longer than most controllers do."""
        held, beliefs = self._health[run].tobytes(), self._beliefs.get(run)
        if beliefs is None or beliefs[0] != held:
            records = self._health[run].tolist()
            faulty = {
                name: Belief(CONDITION_WORDS[condition], estimate, since_s)
                for name, slot in self._slots.items()
                for since_s, estimate, condition in [records[slot]]
                if condition
            }
            beliefs = self._beliefs[run] = held, faulty
        return beliefs[1].copy()

    def _ask(self, run: int, row: Any, health: Mapping[str, Any]) -> None:
        instances = self._instances
        commands = instances.call(run, self.batch.ticks + 1, instances.each[run].answer, row, health)
        if commands is FAILED:
            return self._end(run)
        if not isinstance(commands, dict) or commands.keys() != self._accepted:
            if problem := self._problem_with(commands):
                if self._accepted is None:  # its very first answer, so no run could be made
                    raise InputError(f"{self._name} {problem}")
                return self._fail(run, problem)
            self._accept(commands)
        for name, value in commands.items():
            try:
                if (output := self._outputs.get(name)) is None:
                    if self._keeps_trace or type(value) is not float:
                        self._record(run, name, value)
                elif self._is_batched:
                    self._write_all(output, name, value)
                elif math.isfinite(value):
                    output[run] = value
                else:
                    return self._fail(run, f"gave {value} for '{name}'")
            except (TypeError, ValueError, OverflowError):
                wanted = "a number for each run" if self._is_batched else "a number"
                return self._fail(run, f"gave {value!r:.60} for '{name}', which takes {wanted}")
        self._last_answers[run] = commands
        return None

    def _write_all(self, output: np.ndarray, name: str, values: Any) -> None:
        output[:] = values
        for run in np.flatnonzero(~np.isfinite(output)).tolist():
            self.batch.fail(run, f"the controller gave {output[run]} for '{name}'")

    def _record(self, run: int, name: str, value: Any) -> None:
        """Its own signals are checked even where no trace is kept, so that a run fails alike in a sweep."""
        numbers = np.full(len(self._endings), value, float).tolist() if self._is_batched else [math.ldexp(value, 0)]
        for each, number in enumerate(numbers, run) if self._keeps_trace else ():
            kept = self._own_signals[name][each]
            kept.extend([math.nan] * (self.batch.ticks - len(kept)) + [number])

    def _fail(self, run: int, deed: str) -> None:
        self._instances.fail(run, deed)
        self._end(run)

    def _end(self, run: int) -> None:
        error = self._instances.failures[run]
        if (last := self._last_answers.get(run)) and not self._is_batched:
            error += f"\nIts last answer: {', '.join(f'{name} = {value!s:.24}' for name, value in last.items()):.400}"
        for each in range(len(self._endings)) if self._is_batched else [run]:
            self.batch.fail(each, error)

    def _accept(self, answer: Mapping[str, Any]) -> None:
        commands = answer.keys() & self._outputs.keys()
        self._accepted, self._is_whole = set(answer), not commands <= self._loops
        self._commanded |= commands
        for name in answer:
            if name not in commands:
                self._own_signals.setdefault(name, defaultdict(lambda: array("f")))

    def _problem_with(self, answer: Any) -> str | None:
        """It must command every actuator, or else only loops; and always the same of the two."""
        if not isinstance(answer, Mapping):
            return f"must return a dict of commands by name from step, not {answer!r:.60}."
        for key in (own := answer.keys() - self._outputs.keys()):
            if not str(key).startswith(OWN_SIGNAL):
                advice = f"A signal of its own is named as in '{OWN_SIGNAL}integral'."
                return f"commands '{key}', which is no actuator or loop. {suggest(str(key), self._outputs)} {advice}"
            if key in self.batch.trace.known:
                return f"gives the signal '{key}', which is one of limphome's."
        if len(own | self._own_signals.keys()) > MOST_OWN_SIGNALS:
            return f"gives over {MOST_OWN_SIGNALS} signals of its own."
        commands = answer.keys() - own
        is_whole = not commands <= self._loops
        if is_whole and (commands & self._loops or self._actuators - commands):
            return (
                f"must command every actuator ({', '.join(sorted(self._actuators))}), or else only loops "
                f"({', '.join(sorted(self._loops))}). It gave: {', '.join(map(str, answer))}."
            )
        if self._is_whole not in (None, is_whole):
            return "commands actuators at one time and loops at another."
        return None
