"""The sequential test: Page's cumulative sum of the log-likelihood ratio of a fault to none.

It adapts in flight to the aircraft's trim and to the roughness of the air.
"""

import math

import numpy as np

from limphome.core.compiled import Record, inline, kernel, record
from limphome.detectors.attitude_residual.checks import CHECKS, Check

# Time constants, in samples.
TRIM = 200.0
ROUGHNESS = 40.0
MEMORY = 100.0  # of the evidence

CALMEST = 0.05  # the least variance, as a share of the usual
FIRST_GUESS = 5.0  # until the air is known, the variance is taken as so many times the usual, from as many samples
_LONGEST = max(check.horizon for check in CHECKS)
_STATE = record("trim variance total", "count", recent=(np.float64, _LONGEST))


class Evidence:
    """The running evidence of one check."""

    def __init__(self, check: Check, runs: int) -> None:
        self._horizon = check.horizon
        self._states = np.zeros(runs, _STATE)

    def add(self, residual: np.ndarray, if_faulty: np.ndarray, usual_variance: np.ndarray) -> np.ndarray:
        """The evidence after each residual. All are (runs, samples). After a NaN the test starts afresh."""
        totals = np.empty(residual.shape)
        _accumulate(self._states, residual, if_faulty, usual_variance, self._horizon, totals)
        return totals


@kernel
def _accumulate(
    states: np.ndarray,
    residuals: np.ndarray,
    if_faulty: np.ndarray,
    usual_variances: np.ndarray,
    horizon: int,
    totals: np.ndarray,
) -> None:
    for run in range(len(states)):
        state = states[run]
        for index in range(residuals.shape[1]):
            if math.isnan(residuals[run, index]):
                state.count, totals[run, index] = 0, math.nan
                continue
            usual = usual_variances[run, index]
            if state.count == 0:
                state.trim, state.variance, state.total = 0.0, FIRST_GUESS * usual, 0.0
            state.recent[state.count % horizon] = residuals[run, index]
            state.count += 1
            if state.count >= horizon:  # a step is judged against the air as it was before the step
                _adapt(state, state.recent[state.count % horizon])
            residual, shift = residuals[run, index] - state.trim, if_faulty[run, index]
            ratio = shift * (residual - shift / 2) / (state.variance + CALMEST * usual)
            state.total = max(0.0, state.total * (1 - 1 / MEMORY) + ratio / horizon)  # errors that overlap count once
            totals[run, index] = state.total


@inline
def _adapt(state: Record, residual: float) -> None:
    state.trim += (residual - state.trim) / min(TRIM, state.count + ROUGHNESS)
    state.variance += (residual**2 - state.variance) / min(ROUGHNESS, state.count + FIRST_GUESS)
