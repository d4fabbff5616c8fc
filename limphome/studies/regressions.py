"""Where the second of two sets of paired runs is clearly worse than the first: the gate of `compare`."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from limphome.scenarios.requirements import Requirement
from limphome.simulation.verdicts import LESS_IF_CUT_SHORT
from limphome.studies.significance import shift_test, sign_test

SIGNIFICANCE = 0.01  # for all the tests of a comparison together, by Bonferroni's correction
NEGLIGIBLE = 0.01  # of a score's mean
BETTER_IF_CUT_SHORT = {*LESS_IF_CUT_SHORT, "actuator_activity_per_s", "damaged_revolutions"}


class _Test(NamedTuple):
    score: str
    reason: str
    p_value: float
    is_total: bool = False  # it went wrong in every run of the second, and in none of the first


def find_regressions(
    first: pl.DataFrame, second: pl.DataFrame, variant: str, require: Mapping[str, Requirement]
) -> list[dict[str, Any]]:
    """The tables are paired row for row. A total change counts however few the pairs are, as two runs are one pair."""
    judged = first.filter(variant=variant), second.filter(variant=variant)
    errors = _count_test("error", "ended in an error", *map(_has_error, (first, second)))
    tests = [test for test in (errors, *_tests(*judged, require)) if test]
    return [
        {"score": test.score, "reason": test.reason, "p_value": test.p_value}
        for test in tests
        if test.is_total or test.p_value * len(tests) <= SIGNIFICANCE
    ]


def comparable(first: pl.DataFrame, second: pl.DataFrame, score: str) -> tuple[np.ndarray, np.ndarray]:
    """The score in the pairs that both measured it. Ending early must not improve it."""
    before, after = _numbers(first, score), _numbers(second, score)
    kept = ~np.isnan(before + after)
    if score in BETTER_IF_CUT_SHORT:
        kept &= (_numbers(first, "ended_early") != 1) & (_numbers(second, "ended_early") != 1)
    return before[kept], after[kept]


def _numbers(table: pl.DataFrame, score: str) -> np.ndarray:
    return table[score].cast(pl.Float64).to_numpy() if score in table else np.full(len(table), np.nan)


def _has_error(table: pl.DataFrame) -> np.ndarray:
    """For each run, in any of its variants."""
    return table.group_by("run", maintain_order=True).agg(pl.col("error").is_not_null().any())["error"].to_numpy()


def _tests(first: pl.DataFrame, second: pl.DataFrame, require: Mapping[str, Requirement]) -> Iterator[_Test | None]:
    def values(score: str) -> list[np.ndarray]:
        return [_numbers(first, score), _numbers(second, score)]

    yield _count_test("passed", "failed", *(each != 1 for each in values("passed")))
    if "crashed" not in require:
        yield _count_test("crashed", "crashed", *(each == 1 for each in values("crashed")))
    if not require.keys().isdisjoint(BETTER_IF_CUT_SHORT):  # which such runs would otherwise escape
        yield _count_test("ended_early", "ended early", *(each == 1 for each in values("ended_early")))
    for score, wanted in require.items():
        yield _count_test(score, "not measured", *map(np.isnan, values(score)))
        unmet = (np.array([np.isnan(value) or not wanted.is_met_by(value) for value in each]) for each in values(score))
        yield _count_test(score, "not met", *unmet)
        if wanted.min is not None or wanted.max is not None:
            yield _size_test(score, wanted, *comparable(first, second, score))


def _count_test(score: str, mishap: str, first: np.ndarray, second: np.ndarray) -> _Test | None:
    """None if no pair differs, so that it takes no share of the significance."""
    if np.array_equal(first, second):
        return None
    reason = f"{mishap} in {second.sum()} of {len(second)} runs, against {first.sum()}"
    return _Test(score, reason, sign_test(second.astype(int) - first), bool(second.all() and not first.any()))


def _size_test(score: str, wanted: Requirement, first: np.ndarray, second: np.ndarray) -> _Test | None:
    worsening = _badness(second, wanted) - _badness(first, wanted)
    if not worsening.any():
        return None
    reason = f"a mean of {second.mean():.4g}, against {first.mean():.4g} (required: {wanted})"
    return _Test(score, reason, shift_test(worsening, NEGLIGIBLE * np.abs(first).mean()))


def _badness(values: np.ndarray, wanted: Requirement) -> np.ndarray:
    """Under a `max` more is worse, and over a `min` less is. Between both, it is the distance outside them."""
    if wanted.min is None or wanted.max is None:
        return values if wanted.min is None else -values
    return np.abs(values - np.clip(values, wanted.min, wanted.max))
