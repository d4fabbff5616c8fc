"""Running a scenario over many values and seeds, resumably."""

import hashlib
import json
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from limphome.api.batches import run_batch
from limphome.api.rows import cell, run_points
from limphome.api.workers import Task, finish
from limphome.errors import DivergenceError, InputError
from limphome.output import make_way, progress
from limphome.scenarios.loading import Overrides, load_scenario
from limphome.scenarios.requirements import YES_OR_NO_SCORES
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.space import MAX_RUNS, Space, Vary
from limphome.scenarios.statistics import influences, wilson_interval

FORMAT_VERSION = 1
LARGEST_CHUNK, LARGEST_EXPORTING_CHUNK = 500, 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    """What `sweep` returns. `table` has a row for each run and variant."""

    space: Space
    table: pl.DataFrame

    @property
    def judged(self) -> pl.DataFrame:
        return self.table.filter(variant=self.space.scenario.judged_variant)

    def summary(self) -> dict[str, Any]:
        judged = self.judged
        passed = int(judged["passed"].sum())
        return {
            "format_version": FORMAT_VERSION,
            "runs": len(judged),
            "passed_runs": passed,
            "pass_rate_interval": [float(each) for each in wilson_interval(passed, len(judged))],
            "failed_to_run": int(judged["error"].is_not_null().sum()),
            "simulated_s": float(self.table["time_s"].sum()),
            "influence": influences(judged, self.space.axes),
        }


def sweep(
    scenario: str | Path | Scenario,
    vary: Vary | None = None,
    runs: int | None = None,
    *,
    overrides: Overrides | None = None,
    grid: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    export: str | Path | None = None,
) -> Sweep:
    """Run a scenario at many points. Run number i has the scenario's seed plus i, unless `seed` is varied.

    Args:
        vary: by dotted key, a range `(low, high)` or a list of choices.
        runs: how many points. Without it, every combination of the choices is run once.
        grid: step evenly through each range, instead of sampling with a Sobol sequence.
        workers, scheduler: local processes (by default one a core), or the address of a Dask scheduler.
        out: a folder for `results.parquet` and `report.html`. A sweep that was cut short there goes on.
        export: a folder for each run's labelled recording, to train on.
    """
    scenario = load_scenario(scenario, overrides)
    space = Space(
        scenario if "variants" in scenario.settings else load_scenario(scenario, {"variants": ["aided"]}), vary or {}
    )
    if runs is not None and not 1 <= runs <= MAX_RUNS:
        raise InputError(f"A sweep takes from 1 to {MAX_RUNS:,} runs, not {runs:,}.")
    has_range = any(axis.is_range for axis in space.axes)
    if runs is None and (has_range or not space.axes):
        raise InputError("Say how many runs to make, with --runs.")
    is_grid = grid or (not has_range and (runs is None or runs >= math.prod(len(axis.values) for axis in space.axes)))
    shape = space.grid_shape(runs) if is_grid else None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(out or scratch)
        plan = _Plan(space, runs or math.prod(shape or ()), shape, Path(export).absolute() if export else None, folder)
        result = Sweep(
            space, plan.carry_out(1 if plan.chunks == 1 and not scheduler and workers is None else workers, scheduler)
        )
        if out is not None:
            from limphome.reports.page import render_sweep

            page = render_sweep(space, result.judged, result.summary())
            result.table.write_parquet(
                make_way(folder / "results.parquet"), metadata={"limphome_sweep_version": str(FORMAT_VERSION)}
            )
            make_way(folder / "report.html").write_text(page, encoding="utf-8")
        shutil.rmtree(plan.parts)
    return result


class _Plan:
    """The runs in chunks. Each finished chunk is a file in a folder named after all that decides the rows."""

    def __init__(self, space: Space, runs: int, shape: list[int] | None, export: Path | None, folder: Path) -> None:
        self._space, self._runs, self._shape, self._export, scenario = space, runs, shape, export, space.scenario
        self._size = min(LARGEST_EXPORTING_CHUNK if export else LARGEST_CHUNK, max(math.ceil(runs / 8), 16))
        self.chunks = math.ceil(runs / self._size)
        middle = load_scenario(scenario, space.point([0.5] * len(space.axes)))
        decisive = [
            version("limphome"),
            middle.fingerprint(),
            [(axis.key, list(map(cell, axis.values))) for axis in space.axes],
        ]
        digest = hashlib.sha256(json.dumps([decisive, runs, shape, str(export)]).encode()).hexdigest()[:12]
        self.parts = folder / f"unfinished-{digest}"
        if export and not self.parts.exists() and any(export.glob("run-*.parquet")):
            raise InputError(f"{export} already holds exported runs. Choose another folder, or empty it.")

    def carry_out(self, workers: int | None, scheduler: str | None) -> pl.DataFrame:
        self.parts.mkdir(parents=True, exist_ok=True)
        missing = [chunk for chunk in range(self.chunks) if not self._path(chunk).exists()]
        if len(missing) < self.chunks:
            log.info(
                "Going on from an earlier sweep, of which %d of %d parts are done.",
                self.chunks - len(missing),
                self.chunks,
            )
        self._try_out()
        with progress("Sweeping", len(missing)) as advance:
            for rows in finish(self._tasks(missing), workers, scheduler):
                path = self._path(rows[0]["run"] // self._size)
                pl.DataFrame(rows, self._schema()).write_parquet(path.with_suffix(".partial"))
                path.with_suffix(".partial").replace(path)
                advance(1)
        return pl.read_parquet([self._path(chunk) for chunk in range(self.chunks)])

    def _try_out(self) -> None:
        """A mistake that every run would meet is an error, and workers find the code compiled and calibrated."""
        brief = {"duration_s": 0.5, "faults": [], "require": None}
        scenario = load_scenario(self._space.scenario, self._space.point([0.5] * len(self._space.axes)))
        if scenario.controller != "ardupilot" and not scenario.rig:
            with suppress(DivergenceError):
                run_batch([load_scenario(scenario, brief)], scenario.judged_variant)

    def _path(self, chunk: int) -> Path:
        return self.parts / f"{chunk}.parquet"

    def _tasks(self, chunks: list[int]) -> Iterator[Task]:
        space = self._space
        for first in (chunk * self._size for chunk in chunks):
            count = min(self._size, self._runs - first)
            shares = (
                space.spread(first, count, space.scenario.seed)
                if self._shape is None
                else space.grid(self._shape, first, count)
            )
            points = [{"seed": space.scenario.seed + first + at} | space.point(each) for at, each in enumerate(shares)]
            yield run_points, (space.scenario, points, first, self._export)

    def _schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"run": pl.Int64, "variant": pl.String, "seed": pl.Int64}
        for axis in self._space.axes:
            values = [axis.at(0)] if axis.is_range else map(cell, axis.values)
            schema[axis.key] = pl.Series(list(values), strict=False).dtype
        schema |= {"passed": pl.Boolean, "unmet": pl.String}
        for name in self._space.scenario.score_names:
            schema[name] = (
                pl.Boolean if name in YES_OR_NO_SCORES else pl.Int64 if name == "false_alarms" else pl.Float64
            )
        return schema | {"ending": pl.String, "error": pl.String}
