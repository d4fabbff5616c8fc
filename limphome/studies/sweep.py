"""Running a scenario over many values and seeds, resumably."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import InputError
from limphome.core.intervals import wilson_interval
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.plan import Plan
from limphome.studies.rows import Point
from limphome.studies.sobol import sobol
from limphome.studies.space import MAX_RUNS, Space, Vary
from limphome.studies.statistics import main_effects

FORMAT_VERSION = 1
VERSION_KEY, JUDGING_KEY = "limphome_sweep_version", "limphome_judging"  # in the metadata of results.parquet


@dataclass(frozen=True)
class Sweep:
    """What `sweep` returns. `table` has a row for each run and variant."""

    space: Space
    table: pl.DataFrame

    @property
    def judged(self) -> pl.DataFrame:
        return self.table.filter(variant=self.space.scenario.judged_variant)

    def save(self, path: Path) -> None:
        """Write the table, with what it was judged by."""
        scenario = self.space.scenario
        require = {name: each.model_dump() for name, each in scenario.require.items()}
        judging = json.dumps({"variant": scenario.judged_variant, "require": require})
        self.table.write_parquet(path, metadata={VERSION_KEY: str(FORMAT_VERSION), JUDGING_KEY: judging})

    def summary(self) -> dict[str, Any]:
        judged = self.judged
        passed, errors = int(judged["passed"].sum()), judged["error"].drop_nulls()
        unmet = judged["unmet"].str.split(", ")
        named = [*self.space.scenario.require, *filter(None, unmet.explode().unique().sort())]
        return {
            "format_version": FORMAT_VERSION,
            "runs": len(judged),
            "passed_runs": passed,
            "pass_rate_interval": [float(each) for each in wilson_interval(passed, len(judged))],
            "unmet": {name: int(unmet.list.contains(name).sum()) for name in dict.fromkeys(named)},
            "failed_to_run": len(errors),
            "first_error": errors.first(),
            "simulated_s": float(self.table["time_s"].sum()),
            "harmed_runs": judged["harm"].count(),
            "left_out": self.space.misfits,
            "influence": main_effects(judged, self.space.axes),
        }


class SweepPlan(Plan):
    """Points that cover a space, each with a seed of its own."""

    def __init__(
        self, scenario: Scenario, vary: Vary | None, runs: int | None, grid: bool = False, export: Path | None = None
    ) -> None:
        variants = scenario.variants if "variants" in scenario.settings else ["aided"]
        if scenario.ardupilot.address:  # which flies one variant only
            scenario = load_scenario(scenario, {"variants": variants})
        space = Space(scenario, vary or {})
        has_range = any(axis.is_range for axis in space.axes)
        if runs is None and (has_range or not space.axes):
            raise InputError("Say how many runs to make, with --runs.")
        combinations = math.prod(space.choice_counts)
        runs = combinations if runs is None else runs
        if not 1 <= runs <= MAX_RUNS:
            raise InputError(f"A sweep takes from 1 to {MAX_RUNS:,} runs, not {runs:,}.")
        self._shape = space.grid_shape(runs) if grid or (not has_range and runs >= combinations) else None
        super().__init__(space, variants, runs, export)

    @contextmanager
    def run(self, folder: Path | None, workers: int | None, scheduler: str | None = None) -> Iterator[Sweep]:
        """The sweep's result. Its chunks stay in `folder`, to go on from, until the block has ended well."""
        with self._table(folder, workers, scheduler) as table:
            yield Sweep(self._space, table)

    def _points(self, first: int, count: int) -> list[Point]:
        space, seed = self._space, self._space.scenario.seed
        shares = (
            sobol(len(space.axes), first, count, seed) if self._shape is None else space.grid(self._shape, first, count)
        )
        return [{"seed": seed + first + at} | space.point(each) for at, each in enumerate(shares)]

    def _design(self) -> Any:
        return self._shape
