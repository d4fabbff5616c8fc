"""Running a scenario over many values and seeds, resumably."""

import json
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import DivergenceError, InputError
from limphome.core.fingerprint import fingerprint
from limphome.core.output import output_folder, progress, whole_file
from limphome.detectors.evaluation.metrics import wilson_interval
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.score_table import SCORES
from limphome.simulation.batches import run_batch
from limphome.simulation.loading import load_scenario
from limphome.simulation.trace_buffer import MAX_KEPT_VALUES, check_trace_size, values_kept
from limphome.studies.inputs import inputs_of
from limphome.studies.rows import cell, run_points
from limphome.studies.space import MAX_RUNS, Space, Vary
from limphome.studies.statistics import main_effects
from limphome.studies.workers import Task, run_tasks

FORMAT_VERSION = 1
VERSION_KEY, JUDGING_KEY = "limphome_sweep_version", "limphome_judging"  # in the metadata of results.parquet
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
            "influence": main_effects(judged, self.space.axes),
        }


class SweepPlan:
    """The runs in chunks. Each finished chunk is a file in a folder named after all that decides the rows."""

    def __init__(
        self, scenario: Scenario, vary: Vary | None, runs: int | None, grid: bool = False, export: Path | None = None
    ) -> None:
        self._variants = scenario.variants if "variants" in scenario.settings else ["aided"]
        if scenario.ardupilot.address:  # which flies one variant only
            scenario = load_scenario(scenario, {"variants": self._variants})
        space = self._space = Space(scenario, vary or {})
        has_range = any(axis.is_range for axis in space.axes)
        if runs is None and (has_range or not space.axes):
            raise InputError("Say how many runs to make, with --runs.")
        combinations = math.prod(len(axis.values) for axis in space.axes)
        runs = combinations if runs is None else runs
        if not 1 <= runs <= MAX_RUNS:
            raise InputError(f"A sweep takes from 1 to {MAX_RUNS:,} runs, not {runs:,}.")
        self._shape = space.grid_shape(runs) if grid or (not has_range and runs >= combinations) else None
        self._runs, self._export = runs, export
        self._is_live = space.middle.controller == "ardupilot" or bool(space.middle.rig)
        self._size = self._chunk_size()

    @contextmanager
    def run(self, folder: Path | None, workers: int | None, scheduler: str | None = None) -> Iterator[Sweep]:
        """The sweep's result. Its chunks stay in `folder`, to go on from, until the block has ended well."""
        with tempfile.TemporaryDirectory() as scratch, output_folder(self._export):
            self._try_out()
            parts = Path(folder or scratch, f"unfinished-{self._fingerprint()}")
            if not parts.exists():
                self._start_afresh(parts)
            paths = [parts / f"{chunk}.parquet" for chunk in range(math.ceil(self._runs / self._size))]
            self._fill(paths, workers, scheduler)
            yield Sweep(self._space, pl.read_parquet(paths, glob=False))
            shutil.rmtree(parts)

    def _fingerprint(self) -> str:
        space = self._space
        axes = [(axis.key, axis.is_range, list(map(cell, axis.values))) for axis in space.axes]
        inputs = inputs_of([space.middle, *space.extremes])
        return fingerprint(inputs, space.scenario.seed, axes, self._runs, self._size, self._shape, str(self._export))

    def _start_afresh(self, parts: Path) -> None:
        if self._export and any(self._export.glob("run-*.parquet")):
            raise InputError(f"{self._export} already holds exported runs. Choose another folder, or empty it.")
        if any(parts.parent.glob("unfinished-*/*.parquet")):
            log.info("Starting afresh: the unfinished sweep in %s had other code, files or values.", parts.parent)
        parts.mkdir()

    def _fill(self, paths: list[Path], workers: int | None, scheduler: str | None) -> None:
        missing = [chunk for chunk, path in enumerate(paths) if not _is_whole(path)]
        if done := len(paths) - len(missing):
            log.info("Going on from an earlier sweep, of which %d of %d parts are done.", done, len(paths))
        with progress("Sweeping", len(missing)) as advance:
            for rows in run_tasks(map(self._task, missing), len(missing), workers, scheduler):
                with whole_file(paths[rows[0]["run"] // self._size], keep_earlier=False) as scratch:
                    pl.DataFrame(rows, self._schema()).write_parquet(scratch)
                advance(1)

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

    def _task(self, chunk: int) -> Task:
        space, seed, first = self._space, self._space.scenario.seed, chunk * self._size
        count = min(self._size, self._runs - first)
        shares = space.sobol(first, count, seed) if self._shape is None else space.grid(self._shape, first, count)
        points = [{"seed": seed + first + at} | space.point(each) for at, each in enumerate(shares)]
        return run_points, (space.scenario, self._variants, points, first, self._export)

    def _schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"run": pl.Int64, "variant": pl.String, "seed": pl.Int64}
        for axis in self._space.axes:
            values = [axis.at(0)] if axis.is_range else map(cell, axis.values)
            schema[axis.key] = pl.Series(list(values), strict=False).dtype
        schema |= {"passed": pl.Boolean, "unmet": pl.String}
        for name in self._space.scenario.score_names:
            schema[name] = SCORES[name].type
        return (
            schema | {"ended_early": pl.Boolean} | dict.fromkeys(["ending", "unmet_when_healthy", "error"], pl.String)
        )


def _is_whole(chunk: Path) -> bool:
    """A file that a power cut left short has no footer, and cannot be read."""
    try:
        return not pl.read_parquet(chunk, glob=False).is_empty()
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return False
