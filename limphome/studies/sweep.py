"""Running a scenario over many values and seeds, resumably."""

import hashlib
import json
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import DivergenceError, InputError
from limphome.core.output import progress
from limphome.detectors.evaluation.metrics import wilson_interval
from limphome.scenarios.requirements import YES_OR_NO_SCORES
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batches import run_batch
from limphome.simulation.loading import load_scenario
from limphome.simulation.trace_buffer import MAX_KEPT_VALUES, check_trace_size, values_kept
from limphome.studies.rows import cell, run_points
from limphome.studies.space import MAX_RUNS, Space, Vary
from limphome.studies.statistics import influences
from limphome.studies.workers import Task, finish

FORMAT_VERSION = 1
LARGEST_CHUNK, LARGEST_EXPORTING_CHUNK = 500, 16
SMALLEST_CHUNK = 32  # a batch costs as much Python as some thirty runs cost compiled code
SMALLEST_LIVE_CHUNK = 16  # under ArduPilot or a rig, where a batch saves nothing
FEWEST_CHUNKS = 8  # where there are runs enough: for the cores, the progress bar, and what a kill loses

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
        passed, errors = int(judged["passed"].sum()), judged["error"].drop_nulls()
        unmet = judged["unmet"].str.split(", ")
        return {
            "format_version": FORMAT_VERSION,
            "runs": len(judged),
            "passed_runs": passed,
            "pass_rate_interval": [float(each) for each in wilson_interval(passed, len(judged))],
            "unmet": {name: int(unmet.list.contains(name).sum()) for name in self.space.scenario.require},
            "failed_to_run": len(errors),
            "first_error": errors.first(),
            "simulated_s": float(self.table["time_s"].sum()),
            "influence": influences(judged, self.space.axes),
        }


def plan_sweep(
    scenario: Scenario, vary: Vary | None, runs: int | None, grid: bool = False, export: str | Path | None = None
) -> "Plan":
    """Check what is asked for, and divide it into chunks."""
    if "variants" not in scenario.settings:
        scenario = load_scenario(scenario, {"variants": ["aided"]})
    space = Space(scenario, vary or {})
    has_range = any(axis.is_range for axis in space.axes)
    if runs is None and (has_range or not space.axes):
        raise InputError("Say how many runs to make, with --runs.")
    combinations = math.prod(len(axis.values) for axis in space.axes)
    runs = combinations if runs is None else runs
    if not 1 <= runs <= MAX_RUNS:
        raise InputError(f"A sweep takes from 1 to {MAX_RUNS:,} runs, not {runs:,}.")
    shape = space.grid_shape(runs) if grid or (not has_range and runs >= combinations) else None
    return Plan(space, runs, shape, Path(export).absolute() if export else None)


class Plan:
    """The runs in chunks. Each finished chunk is a file in a folder named after all that decides the rows."""

    def __init__(self, space: Space, runs: int, shape: list[int] | None, export: Path | None) -> None:
        self._space, self._runs, self._shape, self._export = space, runs, shape, export
        self._is_live = space.middle.controller == "ardupilot" or bool(space.middle.rig)
        self._size = self._chunk_size()
        self._chunks = range(math.ceil(runs / self._size))
        fingerprints = [each.fingerprint() for each in (space.middle, *space.extremes)]
        axes = [(axis.key, list(map(cell, axis.values))) for axis in space.axes]
        decisive = [version("limphome"), fingerprints, axes, runs, self._size, shape, str(export)]
        self._name = f"unfinished-{hashlib.sha256(json.dumps(decisive).encode()).hexdigest()[:12]}"

    @contextmanager
    def carried_out(self, folder: Path | None, workers: int | None, scheduler: str | None = None) -> Iterator[Sweep]:
        """The sweep's result. Its chunks stay in `folder`, to go on from, until the block has ended well."""
        with tempfile.TemporaryDirectory() as scratch:
            self.parts = Path(folder or scratch, self._name)
            yield Sweep(self._space, self._run(workers, scheduler))
            shutil.rmtree(self.parts)

    def _run(self, workers: int | None, scheduler: str | None) -> pl.DataFrame:
        if self._export and not self.parts.exists() and any(self._export.glob("run-*.parquet")):
            raise InputError(f"{self._export} already holds exported runs. Choose another folder, or empty it.")
        self._try_out()
        self.parts.mkdir(exist_ok=True)
        missing = [chunk for chunk in self._chunks if not self._is_done(chunk)]
        if done := len(self._chunks) - len(missing):
            log.info("Going on from an earlier sweep, of which %d of %d parts are done.", done, len(self._chunks))
        with progress("Sweeping", len(missing)) as advance:
            for rows in finish(self._tasks(missing), len(missing), workers, scheduler):
                pl.DataFrame(rows, self._schema()).write_parquet(self._path(rows[0]["run"] // self._size))
                advance(1)
        return pl.read_parquet([self._path(chunk) for chunk in self._chunks], glob=False)

    def _chunk_size(self) -> int:
        if self._export:
            scenarios = [self._space.middle, *self._space.extremes]
            largest = max(scenarios, key=lambda each: values_kept(each, with_vibration=True))
            check_trace_size(largest, with_vibration=True)
            return min(LARGEST_EXPORTING_CHUNK, int(MAX_KEPT_VALUES / values_kept(largest, with_vibration=True)))
        smallest = SMALLEST_LIVE_CHUNK if self._is_live else SMALLEST_CHUNK
        chunks = min(math.ceil(self._runs / smallest), FEWEST_CHUNKS)
        return min(math.ceil(self._runs / chunks), LARGEST_CHUNK)

    def _try_out(self) -> None:
        """A mistake that every run would meet is an error, and workers find the code compiled and calibrated."""
        if not self._is_live:
            brief = load_scenario(self._space.middle, {"duration_s": 0.5, "faults": [], "require": None})
            with suppress(DivergenceError):
                run_batch([brief], brief.judged_variant)

    def _is_done(self, chunk: int) -> bool:
        """A file that a kill or a full disk cut short has no footer, and cannot be read."""
        try:
            return not pl.read_parquet(self._path(chunk), glob=False).is_empty()
        except (FileNotFoundError, pl.exceptions.PolarsError):
            return False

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
