"""A detector wired into the loop: it is fed its channels at its own rate, and its alarms are kept."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from limphome.detectors.streaming import Monitor
from limphome.simulation.scores import Finding


class Signals(NamedTuple):
    """Channels on one clock: `values` is (runs, rows, samples)."""

    values: np.ndarray
    rows: dict[str, int]
    rate_hz: int


class Span(NamedTuple):
    """What a batch's sensors and controllers put out between two times."""

    start_s: float
    end_s: float
    signals: list[Signals]


class ScoreTrace(NamedTuple):
    """One detector's score for one part, where 1 is the threshold."""

    detector: str
    target: str
    t_s: np.ndarray
    scores: np.ndarray


def sample_range(span: Span, rate_hz: float) -> np.ndarray:
    """The numbers of the samples at this rate that fall within the span."""
    return np.arange(math.ceil(span.start_s * rate_hz - 1e-6), math.ceil(span.end_s * rate_hz - 1e-6))


class Feed(ABC):
    """Where a detector's samples come from. `channels` are those of the simulation that it needs."""

    channels: Sequence[str] = ()

    @abstractmethod
    def __call__(self, span: Span) -> np.ndarray:
        """The next samples: float32 (runs, the detector's channels, samples)."""

    def played(self, run: int, end_s: float) -> dict[str, tuple[np.ndarray, float]]:
        """Real vibration that a run was fed, and its rate, by thruster."""
        return {}


class SimulatedFeed(Feed):
    """Holds the simulation's channels to a detector's rate."""

    def __init__(self, channels: Sequence[str], rate_hz: float) -> None:
        self.channels, self._rate_hz = channels, rate_hz
        self._routes: list[tuple[list[int], list[int]]] = []

    def __call__(self, span: Span) -> np.ndarray:
        self._routes = self._routes or self._find_routes(span.signals)
        numbers = sample_range(span, self._rate_hz)
        samples = np.empty((len(span.signals[0].values), len(self.channels), len(numbers)), np.float32)
        for signals, (places, rows) in zip(span.signals, self._routes, strict=True):
            values = signals.values.take(rows, axis=1)
            if signals.rate_hz != self._rate_hz:
                latest = (numbers * (signals.rate_hz / self._rate_hz) + 1e-6).astype(int)
                values = values.take(latest - round(span.start_s * signals.rate_hz), axis=2)
            if len(rows) == len(self.channels):
                return values
            samples[:, places] = values
        return samples

    def _find_routes(self, all_signals: list[Signals]) -> list[tuple[list[int], list[int]]]:
        places = [[at for at, name in enumerate(self.channels) if name in signals.rows] for signals in all_signals]
        return [
            (each, [signals.rows[self.channels[at]] for at in each])
            for each, signals in zip(places, all_signals, strict=True)
        ]


class Listener:
    """`parts` maps the monitor's targets, in order, to the vehicle's parts; None leaves a target unheard."""

    def __init__(
        self,
        name: str,
        monitor: Monitor,
        feed: Feed,
        parts: Mapping[str, str | None],
        slots: Mapping[str, int],
        keep_scores: bool,
    ) -> None:
        self.channels = feed.channels
        self.slots = [slots[part] for part in parts.values() if part and part in slots]
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        self._name, self._monitor, self.feed, self._parts = name, monitor, feed, parts
        self._columns = [column for column, part in enumerate(parts.values()) if part in slots]
        self._history: list[tuple[np.ndarray, np.ndarray]] | None = [] if keep_scores else None
        self.failures: dict[int, str] = {}  # by run: what went wrong in a user's detector
        self._beliefs = monitor.health.tobytes()

    @property
    def health(self) -> np.ndarray:
        """The beliefs about the parts in `slots`."""
        return self._monitor.health[:, self._columns]

    def hear(self, span: Span) -> bool:
        """Returns whether any belief has changed."""
        t_s, scores, alarms = self._monitor.update(self.feed(span))
        for alarm in alarms:
            if part := self._parts[alarm.target]:
                self.findings[alarm.run].append(Finding(round(alarm.t_s, 6), part, alarm.condition, self._name))
        if self._history is not None:
            self._history.append((t_s, scores))
        before, self._beliefs = self._beliefs, self._monitor.health.tobytes()
        return before != self._beliefs

    def score_traces(self, run: int, end_s: float) -> list[ScoreTrace]:
        if not self._history:
            return []
        t_s = np.concatenate([t_s for t_s, _ in self._history])
        scores = np.concatenate([scores[run] for _, scores in self._history], axis=1)[:, t_s <= end_s]
        named = zip(self._parts.values(), scores, strict=True)
        return [ScoreTrace(self._name, part, t_s[t_s <= end_s], each) for part, each in named if part]
