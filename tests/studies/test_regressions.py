import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import limphome
from limphome.scenarios.requirements import Requirement
from limphome.studies.regressions import find_regressions
from limphome.studies.significance import sign_test

AT_MOST = {"miss_m": Requirement(max=100)}
QUICK = {"detector": "none", "route.waypoints_m": [[0, 0], [15, 0]], "duration_s": 60, "require.time_s": {"max": 50}}


def runs(miss_m, **columns):
    usual = {"variant": "aided", "passed": True, "crashed": False, "error": None}
    return pl.DataFrame({"run": range(len(miss_m)), "miss_m": miss_m} | usual | columns)


def worse_in(first, second, require=AT_MOST):
    return {each["score"] for each in find_regressions(first, second, "aided", require)}


@pytest.mark.parametrize("pairs", [5, 20, 100])
@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_noise_alone_is_called_worse_at_most_one_time_in_a_hundred(pairs, noise):
    draws = getattr(np.random.default_rng(pairs), noise)(size=(400, 2, pairs))
    alarms = sum(bool(worse_in(*map(runs, each), {"miss_m": Requirement(max=1)})) for each in draws)
    assert alarms <= stats.binom.ppf(0.99, 400, 0.01)


def test_the_requirement_says_which_way_is_worse():
    low = np.random.default_rng(0).uniform(1, 2, 20)
    low, high = runs(low), runs(1.1 * low)
    at_least, between = {"miss_m": Requirement(min=0)}, {"miss_m": Requirement(min=0, max=9)}
    assert [bool(worse_in(low, high, each)) for each in (AT_MOST, at_least, between, {})] == [True, False, False, False]
    assert [bool(worse_in(high, low, each)) for each in (AT_MOST, at_least, between)] == [False, True, False]


def test_a_steady_change_counts_despite_an_outlier_and_a_negligible_one_does_not():
    first = np.linspace(1, 2, 20)
    assert worse_in(runs(first), runs(np.append(1.2 * first[:-1], 90))) == {"miss_m"}
    assert not worse_in(runs(first), runs(1.001 * first))


@pytest.mark.parametrize(
    ("column", "usual", "bad"), [("crashed", False, True), ("error", None, "oops"), ("passed", True, False)]
)
def test_more_mishaps_count_though_nothing_is_required(column, usual, bad):
    often, once = (runs([1.0] * 30, **{column: [bad] * count + [usual] * (30 - count)}) for count in (10, 1))
    assert worse_in(runs([1.0] * 30), often, {}) == {column}
    assert not worse_in(runs([1.0] * 30), once, {})
    assert not worse_in(often, once, {})


def test_a_score_that_is_no_longer_measured_is_worse_and_not_left_out():
    assert worse_in(runs([1.0] * 30), runs([0.5] * 15 + [None] * 15)) == {"miss_m"}


def test_ending_early_earns_nothing():
    energy_wh, require = np.linspace(10, 11, 30), {"energy_wh": Requirement(max=99)}
    whole = runs([1.0] * 30, energy_wh=energy_wh, ended_early=False)
    short = runs([1.0] * 30, energy_wh=energy_wh / 2, ended_early=True)
    assert (worse_in(whole, short, require), worse_in(short, whole, require)) == ({"ended_early"}, set())


def test_the_sign_test_is_the_exact_binomial_one():
    assert sign_test(np.array([1] * 9 + [-1] + [0] * 5)) == pytest.approx(11 / 1024)


def test_the_command_exits_with_1_for_a_worse_sweep_and_says_why(tmp_path, limphome_command):
    for name, speed in (("slow", 0.8), ("fast", 1.2)):
        limphome.sweep("usv-healthy", {}, 8, overrides=QUICK | {"route.speed_mps": speed}, out=tmp_path / name)
    done = limphome_command("compare", "fast", "slow", "--json")
    assert done.returncode == 1
    assert "time_s" in [each["score"] for each in json.loads(done.stdout)["regressions"]]
    assert limphome.compare(tmp_path / "fast", tmp_path / "fast")["passed"]


def test_one_run_that_fails_is_worse_than_one_that_passed(tmp_path):
    for name, speed in (("slow", 0.2), ("fast", 1.2), ("usual", 1.0)):
        limphome.run("usv-healthy", QUICK | {"route.speed_mps": speed, "variants": ["aided"]}).save(tmp_path / name)
    assert [limphome.compare(tmp_path / "fast", tmp_path / each)["passed"] for each in ("usual", "slow")] == [
        True,
        False,
    ]


def test_the_first_releases_results_are_still_compared():
    stored = Path(__file__).parents[1] / "stored" / "1"
    results = [*stored.rglob("results.parquet"), *stored.rglob("scores.json")]
    assert results
    assert all(limphome.compare(each, each)["passed"] for each in results)
