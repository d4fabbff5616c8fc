"""What a user's code is offered and what it answers, whatever it is written in."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from limphome.core.errors import InputError, suggest
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.health import Condition
from limphome.scenarios.parameters import branches
from limphome.scenarios.scenario import Scenario

OWN_SIGNAL = "controller."  # what the name of a controller's own signal starts with
CONDITIONS = {each.name.lower(): each for each in Condition}
CONDITION_WORDS = {each.value: word for word, each in CONDITIONS.items()}
TAIL_LINES, TAIL_WIDTH = 12, 200


class RunFailure(BaseException):
    """The user's code has failed its run. The text goes on from "the controller". `except Exception` lets it pass."""


class Belief(NamedTuple):
    """What the detectors, or the oracle, say of a faulty part."""

    condition: str
    estimate: float
    since_s: float


class OutputTail:
    """The end of what some code has printed."""

    def __init__(self) -> None:
        self._pieces: deque[str] = deque(maxlen=20 * TAIL_LINES)

    def add(self, text: str) -> None:
        self._pieces.append(text[-TAIL_LINES * TAIL_WIDTH :])

    def __str__(self) -> str:
        lines = [line for line in "".join(self._pieces.copy()).splitlines() if line.strip()][-TAIL_LINES:]
        shown = ["".join(each if each.isprintable() else " " for each in line[:TAIL_WIDTH]) for line in lines]
        return "\n  ".join(["\nIts last output:", *shown]) if shown else ""


@dataclass(frozen=True)
class Offer:
    """To the controller or a detector of one run, or of all `runs` if it is a batched class."""

    role: str  # "controller" or "detector"
    name: str
    scenario: Scenario
    signals: list[str]  # all that it may read
    usual_signals: list[str]  # what a class reads unless it says otherwise
    outputs: list[str]
    runs: int

    @cached_property
    def inputs(self) -> list[str]:
        """What code that only knows numbers may read: a controller gets each belief as three more signals."""
        parts = self.scenario.nominal_vehicle.slots if self.role == "controller" else ()
        return self.signals + [f"{part}.{field}" for part in parts for field in Belief._fields]

    def input_for(self, given: str) -> str | None:
        return _match(given, self.inputs)

    def output_for(self, given: str) -> str | None:
        is_own = self.role == "controller" and given.startswith(OWN_SIGNAL)
        return _match(given, self.outputs) or (given if is_own else None)

    def unknown(self, what: str, given: str, choices: Iterable[str], advice: str = "") -> InputError:
        return InputError(f"{self.name} has the {what} '{given}', which is unknown. {advice}{suggest(given, choices)}")

    def setting(self, given: str, dt_s: float) -> Any:
        """A value, list or table of `[parameters]`, the nominal `vehicle` or the `route`; `dt_s`; or else None."""
        wanted, scenario = plain_name(given), self.scenario
        found = self._parameters.get(wanted, dt_s if wanted == "dt_s" else None)
        if found is None and wanted.partition("_")[0] in ("vehicle", "route"):
            found = self._constants.get(wanted)
        if found is None and (root := given.partition(".")[0]) in ("vehicle", "route"):
            table = scenario.route if root == "route" else scenario.nominal_vehicle
            raise self.unknown("setting", given, [name for name, _ in branches({root: table.model_dump(mode="json")})])
        return found

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        return _by_plain_name(self.scenario.parameters)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        tables = {"vehicle": self.scenario.nominal_vehicle, "route": self.scenario.route}
        return _by_plain_name({name: table.model_dump(mode="json") for name, table in tables.items()})


class Instance(ABC):
    """One run's copy of the user's code. Making one starts nothing, and `close` follows however the run ends.

    Attributes:
        inputs: the signals that it reads.
        settings: the names of those that it has taken.
        rate_hz: how often it wants to be asked, if it is a detector.
    """

    def __init__(self, offer: Offer) -> None:
        self.offer, self.tail = offer, OutputTail()
        self.inputs: list[str] = []
        self.settings: list[str] = []
        self.rate_hz: float = offer.scenario.rate_hz

    def prepare(self) -> None:  # noqa: B027
        """Do what is limphome's own part of starting it, which does not count against its time."""

    @abstractmethod
    def start(self) -> None:
        """Learn what it reads, and give it its settings."""

    @abstractmethod
    def bind(self, signals: Sequence[str]) -> None:
        """Each row will hold these signals, of which the first is `t_s`."""

    def post(self, row: list[float], health: Mapping[str, Belief]) -> None:  # noqa: B027
        """Let it work on what `answer` will be asked next, while the other runs are served."""

    @abstractmethod
    def answer(self, row: Any, health: Any) -> Any:
        """Its outputs by name, unchecked."""

    def stop(self, failure: RunFailure) -> bool:
        """From another thread: make the call that hangs raise this. False if it runs within this process."""
        return False

    def close(self) -> None:  # noqa: B027
        """Release all that it holds."""


class NumericInstance(Instance):
    """Code that takes and gives lists of numbers."""

    _wanted: list[str]  # the offer's inputs that it reads, in its own order

    def reads(self, wanted: list[str]) -> None:
        self._wanted, self.inputs = wanted, [name for name in wanted if name in self.offer.signals]

    def bind(self, signals: Sequence[str]) -> None:
        beliefs = [name for name in self._wanted if name not in signals]
        self._beliefs = [name.rpartition(".")[::2] for name in beliefs]
        self._when_healthy = [0.0] * len(beliefs)
        self._places = list(map([*signals, *beliefs].index, self._wanted))
        self._is_in_order = not beliefs and self._places == list(range(1, len(signals)))

    def numbers(self, row: list[float], health: Mapping[str, Belief]) -> list[float]:
        if self._is_in_order:
            return row[1:]
        if self._beliefs:
            row = row + ([_number(health, *each) for each in self._beliefs] if health else self._when_healthy)
        return [row[place] for place in self._places]


def check_rate(name: str, rate_hz: Any) -> None:
    if not isinstance(rate_hz, int | float) or not 0 < rate_hz <= VIBRATION_RATE_HZ:
        raise InputError(f"{name}.rate_hz must be above 0 and up to {VIBRATION_RATE_HZ}, not {rate_hz!r:.40}.")


def plain_name(name: str) -> str:
    """As C and Simulink can spell it. `port.shaft_radps` is `port_shaft_radps`, and Modelica's `k[1]` is `k_0`."""
    from_zero = re.sub(r"\[([\d, ]+)\]", lambda at: "".join(f".{int(i) - 1}" for i in re.findall(r"\d+", at[1])), name)
    return re.sub(r"\W", "_", from_zero)


def untaken(parameters: dict[str, Any], settings: Collection[str]) -> list[str]:
    """The parameters that none of these names takes, alone or within a table or a list."""
    taken, every = set(map(plain_name, settings)), list(branches(parameters))
    within = tuple(f"{name}." for name, _ in every if plain_name(name) in taken)
    values = [name for name, value in every if not isinstance(value, dict | list)]
    return [name for name in values if not f"{name}.".startswith(within)]


def _by_plain_name(values: dict[str, Any]) -> dict[str, Any]:
    return {plain_name(name): value for name, value in branches(values)}


def _match(given: str, names: list[str]) -> str | None:
    wanted = plain_name(given)
    return given if given in names else next((each for each in names if plain_name(each) == wanted), None)


def _number(health: Mapping[str, Belief], part: str, field: str) -> float:
    if part not in health:
        return 0.0
    return CONDITIONS[health[part].condition].value if field == "condition" else getattr(health[part], field)
