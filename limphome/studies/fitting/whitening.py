"""Taking out of innovations whatever the latest innovations would have foretold.

A filter's noise model is never exact, so its innovations are slightly correlated from one sample to the next. Left to
itself, a fit would bend the coefficients to whiten them. This frees the filter's gain instead.
"""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from limphome.studies.fitting.replay import Filtered

LAGS = 3
SLOW_SAMPLES = 15  # the memory of one more term, for forces that the equations lack


class Whitener:
    """A vector autoregression on the innovations. A candidate's are filtered by it, and it is then fitted afresh."""

    def __init__(self, passes: Sequence[Filtered]) -> None:
        outputs = np.concatenate([each.samples.output for each in passes])
        firsts = np.cumsum([0, *(each.stretch.steps for each in passes)])
        steps = np.concatenate([first + each.sample_steps for first, each in zip(firsts, passes, strict=False)])
        present, columns = np.unique(outputs, return_inverse=True)
        self._shape, self._places = (firsts[-1], len(present)), steps * len(present) + columns
        self._samples = [np.flatnonzero(columns == column) for column in range(len(present))]
        self._counts = [np.searchsorted(steps[each], np.arange(firsts[-1])) for each in self._samples]
        self._own = np.concatenate([each.innovations for each in passes])
        self._past = self._past_of(self._own)
        sampled = (self._past[:, steps[each]].astype(float) for each in self._samples)
        self._inverses = np.array([np.linalg.inv(each @ each.T + np.eye(len(each))) for each in sampled])
        self._weights = self._regression(self._own)
        self._whitened = self._own - self._foretold(self._past, self._weights)

    def __call__(self, innovations: np.ndarray) -> np.ndarray:
        change = innovations - self._own  # apart, since single precision could not resolve it beside the rest
        change -= self._foretold(self._past_of(change), self._weights)
        return self._whitened + change - self._foretold(self._past, self._regression(change))

    def _past_of(self, innovations: np.ndarray) -> np.ndarray:
        """(terms, steps): each output's latest few samples before each step, and their slow mean."""
        past = np.empty((len(self._samples), LAGS + 1, self._shape[0]), np.float32)
        for rows, samples, counts in zip(past, self._samples, self._counts, strict=True):
            own = np.r_[np.zeros(LAGS), innovations[samples]]
            for lag in range(LAGS):
                rows[lag] = own[lag:][counts]
            rows[LAGS] = lfilter([SLOW_SAMPLES**-0.5], [1, 1 / SLOW_SAMPLES - 1], own)[LAGS - 1 :][counts]
        return past.reshape(-1, self._shape[0])

    def _regression(self, innovations: np.ndarray) -> np.ndarray:
        table = np.zeros(self._shape, np.float32)
        table.ravel()[self._places] = innovations
        return np.einsum("oij,jo->io", self._inverses, self._past @ table).astype(np.float32)

    def _foretold(self, past: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (past.T @ weights).ravel()[self._places]
