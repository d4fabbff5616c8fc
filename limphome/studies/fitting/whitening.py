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
    def __init__(self, passes: Sequence[Filtered]) -> None:
        outputs = np.concatenate([each.samples.output for each in passes])
        firsts = np.cumsum([0, *(each.stretch.steps for each in passes)])
        steps = np.concatenate([first + each.sample_steps for first, each in zip(firsts, passes, strict=False)])
        innovations, (present, columns) = (
            np.concatenate([each.innovations for each in passes]),
            np.unique(outputs, return_inverse=True),
        )
        self._shape, self._places = (firsts[-1], len(present)), steps * len(present) + columns
        self._past = np.empty((firsts[-1], len(present), LAGS + 1), np.float32)
        for column in range(len(present)):
            own = np.r_[np.zeros(LAGS), innovations[columns == column]]
            latest = np.searchsorted(steps[columns == column], np.arange(firsts[-1])) + LAGS - 1
            self._past[:, column, :LAGS] = own[latest[:, None] - np.arange(LAGS)]
            self._past[:, column, LAGS] = lfilter([SLOW_SAMPLES**-0.5], [1, 1 / SLOW_SAMPLES - 1], own)[latest]
        self._past = self._past.reshape(firsts[-1], -1)
        sampled = (self._past[steps[columns == column]].astype(float) for column in range(len(present)))
        self._inverses = np.array([np.linalg.inv(each.T @ each + np.eye(each.shape[1])) for each in sampled])

    def __call__(self, innovations: np.ndarray) -> np.ndarray:
        table = np.zeros(self._shape, np.float32)
        table.ravel()[self._places] = innovations
        weights = np.einsum("oij,jo->io", self._inverses, self._past.T @ table).astype(np.float32)
        return innovations - (self._past @ weights).ravel()[self._places]
