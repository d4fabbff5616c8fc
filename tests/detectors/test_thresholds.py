import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome.detectors.thresholds import for_false_alarm_rate, for_precision_recall


@pytest.mark.parametrize("per_hour", [0.05, 1.0])
def test_an_hour_of_exponential_scores_keeps_to_a_rarer_rate(per_hour):
    """An exponential score passes the level x with probability exp(-x)."""
    hours = np.random.default_rng(0).exponential(size=(100, 18_000))
    rates = 18_000 * np.exp([-for_false_alarm_rate(scores, 0.2, per_hour) for scores in hours])
    assert np.mean(rates <= per_hour) > 0.85
    assert np.median(rates) > per_hour / 30


@given(seed=st.integers(0, 99), rates=st.lists(st.floats(1e-3, 1e4), min_size=2, max_size=2))
def test_a_rarer_rate_never_lowers_the_threshold(seed, rates):
    scores = np.random.default_rng(seed).lognormal(size=2000)
    rare, common = (for_false_alarm_rate(scores, 0.2, rate) for rate in sorted(rates))
    assert rare >= common


def test_precision_recall_puts_the_threshold_between_two_separate_classes():
    assert for_precision_recall(np.array([1, 2, np.nan]), np.array([4.0, 5.0])) == 3
