"""Cross-validation by group: each recording is judged by a detector that has seen nothing of its group."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.output import progress
from limphome.detectors import training
from limphome.detectors.evaluation.leaks import without_leaks
from limphome.detectors.evaluation.metrics import Decisions, Figure, decision_figures, flight_figures
from limphome.detectors.evaluation.table import plain
from limphome.detectors.evaluation.trial import HEALTHY, NO_ALARM, Trial, run_trial
from limphome.detectors.methods import implementation
from limphome.recordings import Recording

FOLDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A trial for each recording, and the figures that follow. `channels` are those that the detectors read."""

    method: str
    channels: tuple[str, ...]
    trials: list[Trial]

    @cached_property
    def figures(self) -> dict[str, Figure]:
        return flight_figures(self.trials) | decision_figures(self.trials)

    @cached_property
    def always_normal(self) -> "Evaluation":
        """The same recordings, judged by a detector that never alarms."""
        silent = [
            replace(each, named=NO_ALARM, alarm_s=math.inf, scores=np.where(np.isnan(each.scores), np.nan, 0))
            for each in self.trials
        ]
        return Evaluation("always normal", (), silent)

    @cached_property
    def without_emergency_route(self) -> "Evaluation | None":
        """The ALFA flights whose route does not change at the onset, unless that is all or none of them."""
        kept = [each for each in self.trials if not each.emergency_route]
        return replace(self, trials=kept) if 0 < len(kept) < len(self.trials) else None

    @property
    def parts_named(self) -> Counter[tuple[str, str]]:
        """Recordings by what was wrong at the first alarm and the part that it named."""
        return Counter(
            (HEALTHY if each.outcome == "false alarm" else each.labelled, each.named) for each in self.trials
        )

    def totals(self) -> dict[str, Any]:
        """The counts and figures, as plain values."""
        outcomes, decisions = Counter(each.outcome for each in self.trials), Decisions(self.trials)
        return {
            "flights": len(self.trials),
            "flights_right": sum(each.is_right for each in self.trials),
            "missed": outcomes["missed"],
            "false_alarms": outcomes["false alarm"],
            "healthy_hours": sum(each.watched_s for each in self.trials) / 3600,
            **{name: plain(figure.value) for name, figure in self.figures.items()},
            "intervals": {name: [plain(each.low), plain(each.high)] for name, each in self.figures.items()},
            "confusion": {name: int(count) for name, count in decisions.confusion(decisions.counts()).items()},
        }

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        subset = self.without_emergency_route
        return {
            "method": self.method,
            "protocol": "held-out",
            "folds": len({each.fold for each in self.trials}),
            "groups": len({each.group for each in self.trials}),
            "channels": list(self.channels),
            **self.totals(),
            "always_normal": self.always_normal.totals(),
            **({"without_emergency_route": subset.totals()} if subset else {}),
            "parts_named": [
                {"labelled": labelled, "named": named, "flights": count}
                for (labelled, named), count in sorted(self.parts_named.items())
            ],
            "recordings": [each.summary() for each in self.trials],
        }


def cross_validate(method: str, recordings: Sequence[Recording], folds: int = FOLDS, **fit_options: Any) -> Evaluation:
    """Train on all folds but one and stream that one, in turn. `fit_options` are those of `fit`.

    A method's module sets `JUDGES_RESPONSE = True` if it uses commands only to predict what the vehicle does.
    No other method is shown ALFA's roll command.
    """
    judges_response = getattr(implementation(method), "JUDGES_RESPONSE", False)
    recordings = [
        replace(without_leaks(each, judges_response), group=each.group or each.source or f"recording {number}")
        for number, each in enumerate(recordings, 1)
        if _has_ground_truth(each)
    ]
    fold_of = _deal(recordings, folds)
    trials: dict[int, Trial] = {}
    channels: dict[str, None] = {}
    with progress("Folds", fold_of.max() + 1) as advance:
        for fold in range(fold_of.max() + 1):
            held_out = np.flatnonzero(fold_of == fold).tolist()
            seen = [each for each, its in zip(recordings, fold_of, strict=True) if its != fold]
            try:
                detector = training.fit(method, seen, **fit_options)
            except InputError as error:
                raise InputError(f"Training without fold {fold + 1}: {error}") from error
            trials |= {index: run_trial(detector, recordings[index], fold + 1) for index in held_out}
            channels |= dict.fromkeys(detector.channels)
            advance(1)
    return Evaluation(method, tuple(channels), [trials[index] for index in sorted(trials)])


def _has_ground_truth(recording: Recording) -> bool:
    if any(fault.kind == "unknown" for fault in recording.faults):
        log.warning("Left out %s, whose label does not say what failed or when.", recording.name)
        return False
    return True


def _deal(recordings: Sequence[Recording], folds: int) -> np.ndarray:
    """A fold for each recording. Groups are dealt in the order of their faults, which spreads each kind."""
    if folds < 2:
        raise InputError(f"There must be at least 2 folds, not {folds}.")
    if len({each.group for each in recordings}) < 2:
        raise InputError(
            "Nothing can be held out, as the data does not have two groups. "
            "Give more recordings, or other groups in a manifest."
        )
    faults = [sorted((fault.target, fault.kind) for fault in each.faults) for each in recordings]
    order = sorted(
        range(len(recordings)), key=lambda index: (not faults[index], faults[index], recordings[index].group)
    )
    return training.folds([recordings[index] for index in order], folds)[np.argsort(order)]
