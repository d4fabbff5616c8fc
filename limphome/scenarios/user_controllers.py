"""The loop with a user's Python class in place of the whole autopilot, or of some of its loops."""

import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from limphome.errors import InputError, suggest
from limphome.health import Condition
from limphome.scenarios.jobs import Job, Outcome, Wishes
from limphome.scenarios.listening import Listener
from limphome.scenarios.loop import Loop
from limphome.scenarios.scorecard import Ending
from limphome.scenarios.ticking import ACT, ALLOCATE, GUIDE, HOLD, SENSE
from limphome.scenarios.user_code import Signals, instance_of


class Belief(NamedTuple):
    """What the detectors, or the oracle, say of a faulty part."""

    condition: str
    estimate: float
    since_s: float


def simulate_with_class(jobs: Sequence[Job], listeners: Sequence[Listener], wishes: Wishes) -> list[Outcome]:
    loop, running = Loop(jobs, listeners, wishes), len(jobs)
    controllers, tick = _Controllers(loop), loop.tape.blank(1)
    while running:
        taped = loop.tape.blank(loop.span_ticks)
        taped[...] = np.nan
        for column in range(taped.shape[2]):
            loop.advance(tick, SENSE | GUIDE | HOLD)
            running = controllers.step(tick)
            taped[:, :, column] = tick[:, :, 0]
            if not running:
                break
        loop.listen(taped)
    return loop.outcomes()


class _Controllers:
    """One instance a run, or one for all if the class says `batched = True`."""

    def __init__(self, loop: Loop) -> None:
        self._loop, scenario, runs = loop, loop.scenario, loop.runs
        self._class, self._slots = scenario.user_class(scenario.controller), scenario.vehicle.slots
        self._names, self._columns = (
            ["t_s", *loop.tape.known],
            loop.tape.columns([runs["bus"]["t_s"], *loop.tape.known.values()]),
        )
        self._endings, self._health, self._maydays = runs["card"]["ending"], runs["health"], runs["bus"]["mayday"]
        self._conditions, self._power_cut = self._health["condition"], runs["bus"]["power_cut"]
        actuators = [each.name for each in scenario.vehicle.actuators]
        self._actuators, self._loops = set(actuators), set(loop.kind.loops)
        self._outputs = {name: runs["bus"]["command"][:, slot] for slot, name in enumerate(actuators)}
        self._outputs |= {f"{name}.power_cut": self._power_cut[:, slot] for slot, name in enumerate(actuators)}
        self._outputs |= {name: runs["pilot"]["demand"][:, axis] for name, axis in loop.kind.loops.items()}
        self._is_batched = getattr(self._class, "batched", False)
        self._is_whole: bool | None = None
        self._instances: dict[int, Any] = {}

    def step(self, tick: np.ndarray) -> int:
        """Ask for the commands, and finish the tick. Returns how many runs go on."""
        values, running = self._loop.tape.words.take(self._columns, axis=1), (self._endings == 0).nonzero()[0].tolist()
        if self._is_whole:
            self._power_cut[...] = 0
        if self._is_batched:
            health = {name: self._health[:, slot].copy() for name, slot in self._slots.items()}
            self._ask(0, slice(None), Signals(zip(self._names, values.T, strict=True)), health)
        else:
            is_faulty = self._conditions.max(axis=1).tolist()
            for run, row in zip(running, values[running].tolist(), strict=True):
                self._ask(
                    run,
                    run,
                    Signals(zip(self._names, row, strict=True)),
                    self._faulty_parts(run) if is_faulty[run] else {},
                )
        if not self._is_whole:
            return self._loop.advance(tick, ALLOCATE | ACT)
        # Our supervisor goes on advising, but only the user's controller can give up.
        advice, self._maydays[:] = self._maydays.copy(), 0
        count = self._loop.advance(tick, ACT)
        self._maydays[:] = advice * (self._endings == Ending.RUNNING)
        return count

    def _faulty_parts(self, run: int) -> dict[str, Belief]:
        beliefs = self._health[run].tolist()
        return {
            name: Belief(Condition(condition).name.lower(), estimate, since_s)
            for name, slot in self._slots.items()
            for since_s, estimate, condition in [beliefs[slot]]
            if condition
        }

    def _ask(self, first: int, runs: int | slice, signals: Signals, health: Mapping[str, Any]) -> None:
        try:
            if first not in self._instances:
                scenario = self._loop.jobs[first].scenario
                offered = {"vehicle": scenario.filed_vehicle, "route": scenario.route, "dt_s": scenario.dt_s}
                self._instances[first] = instance_of(self._class, **offered, runs=len(self._endings))
            commands = self._instances[first].step(signals, health)
            self._check(commands)
            for name, value in commands.items():
                output = self._outputs[name]
                output[runs] = value
                if self._is_batched:
                    for run in np.flatnonzero(~np.isfinite(output)).tolist():
                        self._loop.fail(run, f"the controller gave {output[run]} for '{name}'")
                elif not -np.inf < output[runs] < np.inf:
                    self._loop.fail(first, f"the controller gave {value} for '{name}'")
        except InputError:
            raise
        except Exception as error:
            theirs = "".join(
                traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
            )
            for run in np.arange(len(self._endings))[runs].reshape(-1).tolist():
                self._loop.fail(run, f"the controller raised {type(error).__name__}: {error}\n{theirs}")

    def _check(self, commands: Any) -> None:
        """Every actuator, or else only loops; and always the same of the two."""
        name = self._class.__name__
        if not isinstance(commands, Mapping):
            raise InputError(f"{name}.step must return a dict of commands by name, not {commands!r:.60}.")
        is_whole = not commands.keys() <= self._loops
        if is_whole and commands.keys() != self._actuators:
            for key in commands.keys() - self._outputs.keys():
                raise InputError(
                    f"{name} commands '{key}', which is no actuator or loop. {suggest(str(key), self._outputs)}"
                )
            if commands.keys() & self._loops or self._actuators - commands.keys():
                raise InputError(
                    f"{name} must command every actuator ({', '.join(sorted(self._actuators))}), "
                    f"or else only loops ({', '.join(sorted(self._loops))}). It gave: {', '.join(commands)}."
                )
        if self._is_whole not in (None, is_whole):
            raise InputError(f"{name} commands actuators at one time and loops at another.")
        self._is_whole = is_whole
