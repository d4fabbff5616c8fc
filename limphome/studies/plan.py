"""Making many runs in chunks, on any workers, and going on from where a kill left them."""

import logging
import math
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import DivergenceError, InputError
from limphome.core.fingerprint import fingerprint
from limphome.core.output import output_folder, progress, whole_file
from limphome.scenarios.score_table import SCORES
from limphome.simulation.batches import run_batch
from limphome.simulation.loading import load_scenario
from limphome.simulation.trace_buffer import MAX_KEPT_VALUES, check_trace_size, values_kept
from limphome.studies.inputs import inputs_of
from limphome.studies.rows import Point, cell, run_points
from limphome.studies.space import Space
from limphome.studies.workers import Task, run_tasks

LARGEST_CHUNK, LARGEST_EXPORTING_CHUNK = 500, 16
SMALLEST_CHUNK = 32  # a batch costs as much Python as some thirty runs cost compiled code
SMALLEST_LIVE_CHUNK = 16  # under ArduPilot or a rig, where a batch saves nothing
FEWEST_CHUNKS = 8  # where there are runs enough: for the cores, the progress bar, and what a kill loses

log = logging.getLogger(__name__)


class Plan(ABC):
    """Numbered runs in a space. Each finished chunk is a file in a folder named after all that decides the rows."""

    def __init__(self, space: Space, variants: Sequence[str], runs: int, export: Path | None = None) -> None:
        self._space, self._variants, self._runs, self._export = space, variants, runs, export
        self._has_device = any(each.has_serial_device for each in (space.middle, *space.extremes))
        self._is_live = space.middle.controller == "ardupilot" or bool(space.middle.rig) or self._has_device
        self._size = self._chunk_size()

    @abstractmethod
    def _points(self, first: int, count: int) -> list[Point]:
        """The overrides of these runs."""

    @abstractmethod
    def _design(self) -> Any:
        """All that decides the points, beside the space and their number."""

    def _varied_columns(self) -> dict[str, Any]:
        values = {
            axis.key: [axis.at(0)] if axis.is_range else list(map(cell, axis.values)) for axis in self._space.axes
        }
        return {key: pl.Series(each, strict=False).dtype for key, each in values.items()}

    @contextmanager
    def _table(self, folder: Path | None, workers: int | None, scheduler: str | None) -> Iterator[pl.DataFrame]:
        """A row for each run and variant. The chunks stay in `folder` until the block has ended well."""
        with tempfile.TemporaryDirectory() as scratch, output_folder(self._export):
            self._try_out()
            parts = Path(folder or scratch, f"unfinished-{self._fingerprint()}")
            if not parts.exists():
                self._start_afresh(parts)
            paths = [parts / f"{chunk}.parquet" for chunk in range(math.ceil(self._runs / self._size))]
            self._fill(paths, workers, scheduler)
            yield pl.read_parquet(paths, glob=False)
            shutil.rmtree(parts)

    def _fingerprint(self) -> str:
        space = self._space
        axes = [(axis.key, axis.is_range, list(map(cell, axis.values))) for axis in space.axes]
        inputs = inputs_of([space.middle, *space.extremes])
        return fingerprint(inputs, space.scenario.seed, axes, self._runs, self._size, self._design(), str(self._export))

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
            if self._has_device:  # which serves one run at a time
                workers, scheduler = 1, None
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
        first = chunk * self._size
        points = self._points(first, min(self._size, self._runs - first))
        return run_points, (self._space.scenario, self._variants, points, first, self._export, not self._is_live)

    def _schema(self) -> dict[str, Any]:
        schema = {"run": pl.Int64, "variant": pl.String, "seed": pl.Int64} | self._varied_columns()
        schema |= {"passed": pl.Boolean, "unmet": pl.String}
        schema |= {name: SCORES[name].type for name in self._space.scenario.score_names}
        words = dict.fromkeys(["ending", "unmet_when_healthy", "harm", "error"], pl.String)
        if self._space.middle.controller == "ardupilot":
            words |= dict.fromkeys(["firmware", "firmware_sha256"], pl.String)
        return schema | {"ended_early": pl.Boolean} | words


def firmware_in(table: pl.DataFrame) -> str | None:
    return ", ".join(table["firmware"].drop_nulls().unique().sort()) if "firmware" in table else None


def _is_whole(chunk: Path) -> bool:
    """A file that a power cut left short has no footer, and cannot be read."""
    try:
        return not pl.read_parquet(chunk, glob=False).is_empty()
    except (FileNotFoundError, pl.exceptions.PolarsError):
        return False
