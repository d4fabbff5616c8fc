"""The sequential test: Page's cumulative sum of the log-likelihood ratio of a fault to none.

It adapts in flight to the aircraft's trim and to the roughness of the air.
"""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Floats, Record, Records
from limphome.detectors.methods.residual.attitude.checks import CHECKS, Check

# Time constants, in samples.
TRIM = 200.0
ROUGHNESS = 40.0
MEMORY = 100.0  # of the evidence

CALMEST = 0.05  # the least variance, as a share of the usual
FIRST_GUESS = 5.0  # until the air is known, the variance is taken as so many times the usual, from as many samples
_LONGEST = max(check.horizon for check in CHECKS)


class CusumState(Record):
    trim: float  # the residual's slow mean
    variance: float
    total: float  # the cumulative sum
    count: int  # of samples since the test began
    recent: Annotated[Floats, _LONGEST]  # a ring of the latest residuals


class Cusum:
    """The running evidence of one check."""

    def __init__(self, check: Check, runs: int) -> None:
        self._horizon = check.horizon
        self._states = CusumState.zeros(runs)

    def add(self, residual: np.ndarray, if_faulty: np.ndarray, usual_variance: np.ndarray) -> np.ndarray:
        """The evidence after each residual. All are (runs, samples). After a NaN the test starts afresh."""
        totals = np.empty(residual.shape)
        _accumulate(self._states, residual, if_faulty, usual_variance, self._horizon, totals)
        return totals


@kernel
def _accumulate(
    states: Records[CusumState],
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
def _adapt(state: CusumState, residual: float) -> None:
    state.trim += (residual - state.trim) / min(TRIM, state.count + ROUGHNESS)
    state.variance += (residual**2 - state.variance) / min(ROUGHNESS, state.count + FIRST_GUESS)
