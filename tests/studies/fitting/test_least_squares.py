"""The optimiser's step, against SciPy's solution of the same linear problem."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from limphome.studies.fitting.least_squares import Problem, improve

ROWS, UNKNOWNS = 400, 12
BLOCKS = np.arange(0, ROWS, 10)
FREE = np.ones(UNKNOWNS, bool)


@pytest.mark.parametrize("seed", range(5))
def test_values_that_start_on_their_bounds_do_not_stall_the_rest(seed):
    random = np.random.default_rng(seed)
    slopes, truth = 30 * random.normal(size=(ROWS, UNKNOWNS)), random.normal(size=UNKNOWNS)
    limits = np.array([np.where(np.arange(UNKNOWNS) % 2, 0.0, -8), np.full(UNKNOWNS, 8.0)])
    measured = slopes @ truth + random.normal(size=ROWS)
    step = improve(Problem(lambda at: slopes @ at - measured, BLOCKS, np.inf), np.zeros(UNKNOWNS), limits, FREE)
    assert step.point == pytest.approx(lsq_linear(slopes, measured, limits).x, abs=0.02)


def test_a_block_counts_for_no_more_than_its_worth():
    slopes = np.random.default_rng(0).normal(size=(ROWS, UNKNOWNS))
    measured, limits = np.random.default_rng(1).normal(size=ROWS), np.outer([-8, 8], np.ones(UNKNOWNS))
    step = improve(Problem(lambda at: slopes @ at - measured, BLOCKS, 1.0), np.zeros(UNKNOWNS), limits, FREE)
    assert np.diag(step.covariance).mean() == pytest.approx(1 / (1 + len(BLOCKS)), rel=0.15)
