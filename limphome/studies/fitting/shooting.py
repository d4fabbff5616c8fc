"""Multiple shooting: many short predictions, each from a filter's state, beside what was measured."""

from collections.abc import Sequence

import numpy as np

from limphome.dynamics.parts import Vehicle
from limphome.studies.fitting.replay import Candidate, Filtered, Replayer
from limphome.studies.fitting.validation import errors_of, windows_in

ENOUGH_WINDOWS = 400  # with fewer than this, they overlap
COMPARED_STEPS = 10  # in each window
DIVERGED = 1e3


class Shots:
    def __init__(
        self, replayer: Replayer, passes: Sequence[Filtered], horizon_s: float, refilter: bool = False
    ) -> None:
        """With `refilter`, each starts from where the filter would have put the vehicle that is tried. Otherwise the
        weather that the filter blamed for one vehicle's errors would hold the next to those errors.
        """
        self.replayer, self.passes, self._refilter = replayer, passes, refilter
        self.steps = steps = max(round(horizon_s / replayer.step_s), 1)
        total = sum(each.stretch.steps for each in passes)
        self.stride = int(np.clip(total / ENOUGH_WINDOWS, max(steps / 4, 1), steps))
        self._compared = np.unique(np.linspace(0, steps, COMPARED_STEPS + 1)[1:].astype(int).clip(1))
        self._shots = [
            (each, firsts, replayer.measured(each)[firsts[:, None] + self._compared])
            for each in passes
            if len(firsts := windows_in(replayer, each, steps, self.stride))
        ]

    def __bool__(self) -> bool:
        return bool(self._shots)

    def errors(self, candidate: Candidate) -> np.ndarray:
        """(windows, times, outputs). NaN where nothing was measured, and infinite where the prediction diverges."""
        errors = [np.zeros((0, len(self._compared), len(self.replayer.outputs)))]
        for each, firsts, measured in self._shots:
            start = self.replayer.refiltered(candidate, each) if self._refilter else each
            predicted = self.replayer.forecast(candidate, start, firsts, self.steps)[:, self._compared - 1]
            with np.errstate(all="ignore"):
                error = errors_of(self.replayer, predicted, measured)
            errors.append(np.where(np.isnan(error) & np.isfinite(measured), np.inf, error))
        return np.concatenate(errors)

    def misses(self, vehicle: Vehicle) -> np.ndarray:
        """(windows, outputs): the size of the errors."""
        return np.nansum(np.abs(self.errors(self.replayer.candidate(vehicle))).clip(max=DIVERGED), axis=1)

    def miss(self, vehicle: Vehicle) -> float:
        """The mean logarithm of the channels' errors."""
        sizes = self.misses(vehicle).sum(axis=0)
        return float(np.log(sizes[sizes > 0]).mean()) if sizes.any() else 0.0
