"""Looking for the mildest case that breaks a scenario's requirements."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.output import progress
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.simulation.verdicts import deciding_variants
from limphome.studies.rows import Point, Row, cell, run_points, why_it_failed
from limphome.studies.sobol import sobol
from limphome.studies.space import MAX_RUNS, Axis, Space, Vary

FEWEST_RUNS = 16
PASSING, UNTESTED = 10.0, 1e9  # the cost of a case that passes starts above that of any failure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    """What `search` returns. `values` and `worst` are None if nothing failed."""

    runs: int
    runs_to_first_failure: int | None
    values: dict[str, Any] | None
    unmet: str
    worst: Scenario | None
    untested_runs: int  # they could not be made, or their fault never came
    axes: list[Axis] = field(repr=False)
    trials: list[tuple[Point, bool | None]] = field(repr=False)  # each run's values, and whether it passed

    def summary(self) -> dict[str, Any]:
        return {
            "found": self.worst is not None,
            "runs": self.runs,
            "untested_runs": self.untested_runs,
            "runs_to_first_failure": self.runs_to_first_failure,
            "values": self.values and {key: cell(value) for key, value in self.values.items()},
            "unmet": self.unmet,
        }


def find_mildest_failure(scenario: Scenario, vary: Vary, runs: int, seed: int) -> Search:
    """Use differential evolution, a batch a generation, first to reach a failure and then to make it milder."""
    from scipy.optimize import differential_evolution

    if not vary:
        raise InputError("A search needs at least one value to vary.")
    if not FEWEST_RUNS <= runs <= MAX_RUNS:
        raise InputError(f"A search takes from {FEWEST_RUNS} to {MAX_RUNS:,} runs, not {runs:,}.")
    space = Space(load_scenario(scenario, {"variants": deciding_variants(scenario)}), vary)
    size = min(max(FEWEST_RUNS, 4 * len(space.axes), runs // 40), runs, 512)
    settings = {"maxiter": runs // size - 1, "tol": 0, "atol": -1, "polish": False, "recombination": 0.9}
    bounds, start = [(0, 1)] * len(space.axes), sobol(len(space.axes), 0, size, seed)
    with progress("Searching", runs) as advance:
        objective = _Objective(space, advance)
        try:
            differential_evolution(
                objective.costs, bounds, init=start, seed=seed, vectorized=True, updating="deferred", **settings
            )
        except RuntimeError as error:  # SciPy wraps any ValueError, as an InputError is
            raise error.__cause__ or error from None
    if objective.untested == objective.runs:
        raise InputError(f"None of the {objective.runs} runs tested anything. The first: {objective.first_untested}")
    if objective.untested:
        counts = objective.untested, objective.runs
        log.warning("%d of %d runs tested nothing. The first: %s", *counts, objective.first_untested)
    worst = None if objective.values is None else load_scenario(scenario, objective.values)
    found = objective.runs_to_first_failure, objective.values, objective.unmet, worst
    return Search(objective.runs, *found, objective.untested, space.axes, objective.trials)


class _Objective:
    """Runs each generation, and remembers the mildest failure so far."""

    def __init__(self, space: Space, advance: Callable[[float], None]) -> None:
        self._space, self._advance, self._least_cost = space, advance, PASSING
        self._home = np.array([_own_share(axis, space.scenario) for axis in space.axes])
        self.runs, self.untested, self.first_untested, self.unmet = 0, 0, "", ""
        self.runs_to_first_failure: int | None = None
        self.values: dict[str, Any] | None = None
        self.trials: list[tuple[Point, bool | None]] = []

    def costs(self, shares: np.ndarray) -> np.ndarray:
        """Of the points whose shares are the columns."""
        scenario, points = self._space.scenario, [self._space.point(each) for each in shares.T]
        distances = np.sqrt(np.mean((shares.T - self._home) ** 2, axis=1))
        rows = run_points(scenario, [scenario.judged_variant], points)
        costs = np.array([_cost(row, distance, scenario) for row, distance in zip(rows, distances, strict=True)])
        self.trials += zip(points, [None if each == UNTESTED else bool(each >= PASSING) for each in costs], strict=True)
        self.runs += len(points)
        self.untested += int(np.sum(costs == UNTESTED))
        if self.untested and not self.first_untested:
            self.first_untested = why_it_failed(rows[costs.argmax()])
        if self.untested == self.runs and not any("ending" in row for row in rows):  # a mistake that all runs meet
            raise InputError(rows[0]["error"])
        if costs[best := costs.argmin()] < self._least_cost:
            self._least_cost, self.values, self.unmet = costs[best], points[best], why_it_failed(rows[best])
            self.runs_to_first_failure = self.runs_to_first_failure or self.runs
        self._advance(len(points))
        return costs


def _own_share(axis: Axis, scenario: Scenario) -> float:
    own: Any = scenario
    try:
        for step in axis.key.split("."):
            if isinstance(own, list):
                own = own[int(step)]
            elif isinstance(own, dict):
                own = own[step]
            else:
                own = getattr(own, step)
    except (LookupError, AttributeError):
        own = None
    if not axis.is_range:
        return ((axis.values.index(own) if own in axis.values else 0) + 0.5) / len(axis.values)
    low, high = axis.values
    return min(max((own - low) / (high - low), 0.0), 1.0) if isinstance(own, int | float) else 0.0


def _tested_nothing(row: Row) -> bool:
    """Its fault never came, or it never got under way, and nothing that it did measure fails it."""
    unmet = row["unmet"].split(", ")
    has_failed = row["error"] or any(row.get(name) is not None for name in unmet)
    return not has_failed and not {"fault_never_came", "never_measured"}.isdisjoint(unmet)


def _cost(row: Row, distance: float, scenario: Scenario) -> float:
    """A failure costs its distance from home. A pass costs more, the further it is from its nearest limit."""
    if "ending" not in row or _tested_nothing(row):
        return UNTESTED
    if not row["passed"]:
        return distance
    # A yes-or-no requirement, or a count, has no slope. Straying from the route stands in for nearing it.
    strayed_m = (row["cross_track_max_m"] or 0) + (row.get("height_rms_m") or 0)
    margins = [1 + 1 / (1 + math.log1p(strayed_m))]
    for name, wanted in scenario.require.items():
        for limit in (wanted.min, wanted.max) if name != "false_alarms" else ():
            margins += [] if limit is None else [abs(row[name] - limit) / (abs(limit) or 1)]
    return PASSING + min(margins) + 0.1 * float(np.mean(np.minimum(margins, 2)))
