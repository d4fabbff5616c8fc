"""Looking for the mildest case that breaks a scenario's requirements."""

import json
import math
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

from limphome.api.rows import Row, run_points
from limphome.errors import InputError
from limphome.output import make_way, progress
from limphome.scenarios.loading import Overrides, load_scenario
from limphome.scenarios.saving import as_toml
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.space import MAX_RUNS, Axis, Space, Vary

FEWEST_RUNS = 16
PASSING, UNUSABLE = 10.0, 1e9  # the cost of a case that passes starts above that of any failure


@dataclass(frozen=True)
class Search:
    """What `search` returns. `values` and `worst` are None if nothing failed."""

    runs: int
    runs_to_first_failure: int | None
    values: dict[str, Any] | None
    unmet: str
    worst: Scenario | None

    def summary(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("runs", "runs_to_first_failure", "values", "unmet")}
        return json.loads(json.dumps({"found": self.worst is not None} | found, default=lambda each: each.__name__))


def search(
    scenario: str | Path | Scenario,
    vary: Vary,
    runs: int = 400,
    *,
    overrides: Overrides | None = None,
    search_seed: int = 0,
    out: str | Path | None = None,
) -> Search:
    """Use differential evolution, a batch a generation, first to reach a failure and then to make it milder.

    The mildest failure is the nearest to the scenario's own values, or to a range's low end where it has none.
    `search_seed` varies the search itself, and not the runs' noise.
    With `out`, the case is written to `worst.toml` in that folder.
    """
    scenario = load_scenario(scenario, overrides)
    if not scenario.require or not vary:
        raise InputError("A search needs a [require] table to break, and at least one value to vary.")
    if not FEWEST_RUNS <= runs <= MAX_RUNS:
        raise InputError(f"A search takes from {FEWEST_RUNS} to {MAX_RUNS:,} runs, not {runs:,}.")
    space = Space(load_scenario(scenario, {"variants": [scenario.judged_variant]}), vary)
    size = min(max(FEWEST_RUNS, 4 * len(space.axes), runs // 40), runs, 512)
    home, tried = (
        np.array([_own_share(axis, scenario) for axis in space.axes]),
        list[tuple[float, dict[str, Any], Row]](),
    )

    def costs(shares: np.ndarray) -> np.ndarray:
        points = [space.point(each) for each in shares.T]
        distances = np.sqrt(np.mean((shares.T - home) ** 2, axis=1))
        rows = run_points(space.scenario, points)
        found = [_cost(row, distance, scenario) for row, distance in zip(rows, distances, strict=True)]
        if min(found) == UNUSABLE and not tried:
            raise InputError(rows[0]["error"])
        tried.extend(zip(found, points, rows, strict=True))
        advance(len(points))
        return np.array(found)

    with progress("Searching", runs) as advance:
        settings = {"maxiter": runs // size - 1, "tol": 0, "atol": -1, "polish": False, "recombination": 0.9}
        bounds, start = [(0, 1)] * len(home), space.spread(0, size, search_seed)
        differential_evolution(
            costs, bounds, init=start, seed=search_seed, vectorized=True, updating="deferred", **settings
        )
    cost, values, row = min(tried, key=operator.itemgetter(0))
    if cost >= PASSING:
        return Search(len(tried), None, None, "", None)
    first = next(index for index, (cost, _, _) in enumerate(tried) if cost < PASSING)
    worst = load_scenario(scenario, values)
    if out is not None:
        make_way(Path(out, "worst.toml")).write_text(as_toml(worst, Path(out)), encoding="utf-8")
    return Search(len(tried), (first // size + 1) * size, values, row["unmet"] or row["error"].splitlines()[0], worst)


def _own_share(axis: Axis, scenario: Scenario) -> float:
    own: Any = scenario
    try:
        for step in axis.key.split("."):
            own = (
                own[int(step)] if isinstance(own, list) else own[step] if isinstance(own, dict) else getattr(own, step)
            )
    except (LookupError, AttributeError):
        own = None
    if not axis.is_range:
        return ((axis.values.index(own) if own in axis.values else 0) + 0.5) / len(axis.values)
    low, high = axis.values
    return min(max((own - low) / (high - low), 0.0), 1.0) if isinstance(own, int | float) else 0.0


def _cost(row: Row, distance: float, scenario: Scenario) -> float:
    """A failure costs its distance from home. A pass costs more, the further it is from its nearest limit."""
    if "ending" not in row:
        return UNUSABLE
    if not row["passed"]:
        return distance
    # A yes-or-no requirement, or a count, has no slope. Straying from the route stands in for nearing it.
    strayed_m = (row["cross_track_max_m"] or 0) + (row.get("height_rms_m") or 0)
    margins = [1 + 1 / (1 + math.log1p(strayed_m))]
    for name, wanted in scenario.require.items():
        for limit in (wanted.min, wanted.max) if name != "false_alarms" else ():
            margins += [] if limit is None else [abs(row[name] - limit) / (abs(limit) or 1)]
    return PASSING + min(margins) + 0.1 * float(np.mean(np.minimum(margins, 2)))
