import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import OneClassSVM

from limphome.detectors.methods.cae_svdd.svdd import best_radius, hinge_svdd, mean_distance, zero_one_svdd

FRESH = np.random.default_rng(1).normal(size=(1000, 2))


def inside(sphere, rows):
    return sphere.distances(rows) <= sphere.radius


def contaminated(count):
    rows = np.random.default_rng(0).normal(size=(count, 2))
    rows[::20] += [9, 0]
    return rows


def test_the_hinge_model_agrees_with_scikit_learn():
    rows = contaminated(300)
    expected = OneClassSVM(gamma=1 / (2 * 1.5**2), nu=0.1).fit(rows).predict(2 * FRESH) > 0
    assert np.mean(inside(hinge_svdd(rows, 1.5, 10), 2 * FRESH) == expected) > 0.995


def test_with_no_point_given_up_it_is_the_least_enclosing_sphere():
    """Under a wide kernel that is the least circle: here about the origin, though most points lie to one side."""
    angles = np.r_[np.linspace(-0.5, 0.5, 50), 2.2, -2.2]
    sphere = zero_one_svdd(np.column_stack([np.cos(angles), np.sin(angles)]), 10.0, 50)
    assert sphere.radius * 10 == pytest.approx(1, abs=0.06)


def test_outliers_move_the_hinge_boundary_and_not_the_zero_one():
    rows = contaminated(400)
    robust, hinge = (solve(rows, 2 * mean_distance(rows), 10) for solve in (zero_one_svdd, hinge_svdd))
    assert inside(robust, FRESH).mean() > 0.97 > inside(hinge, FRESH).mean()
    assert not inside(robust, rows[::20]).any()


def test_the_low_rank_form_agrees_with_the_exact_one():
    rows = contaminated(600)
    exact, low = (zero_one_svdd(rows, 2 * mean_distance(rows), 5, rank) for rank in (600, 30))
    assert np.mean(inside(exact, 2 * FRESH) == inside(low, 2 * FRESH)) > 0.97


@given(st.lists(st.floats(0, 2), min_size=1, max_size=30), st.floats(0.001, 1))
def test_the_best_radius_is_that_of_a_full_search(distances, price):
    outside = {each: sum(other > each for other in distances) for each in distances}
    least = min(each + price * count for each, count in outside.items() if count <= len(distances) // 2)
    assert best_radius(np.array(distances), price)[1] == pytest.approx(least)
