import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import qmc

from limphome.studies.sobol import sobol


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 15), st.integers(0, 4000), st.integers(1, 96), st.integers(0, 2**40))
def test_the_points_are_scipys_so_that_stored_sweeps_pair_with_new_ones(axes, first, count, seed):
    expected = qmc.Sobol(axes, seed=seed).random_base2(12)[first : first + count]
    assert np.array_equal(sobol(axes, first, count, seed), expected)
