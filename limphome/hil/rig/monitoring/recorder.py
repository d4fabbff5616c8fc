"""Writing as it goes: the samples as CSV, and beside them what happened, as a JSON object a line."""

import csv
import io
import json
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.core.output import make_way
from limphome.recordings.writing import as_plain_text

FORMAT_VERSION = 1
EVENTS_SUFFIX = ".events"  # not .jsonl, which `train FOLDER` would take for a recording
FLUSH_S = 0.25
MOST_UNWRITTEN = 240  # pieces: a minute

Labels = tuple[tuple[float, str | None], ...]  # each from its time on

log = logging.getLogger(__name__)


class GrowingFile:
    """Pieces are made, written and synced on a thread of their own. After an error, it keeps the whole ones."""

    def __init__(self, path: Path) -> None:
        self.path, self.error = path, ""
        self._has_begun = False
        self._writer = ThreadPoolExecutor(1)
        self._unwritten: deque[Future[None]] = deque()

    def add(self, make: Callable[[], bytes], *, anew: bool = False) -> None:
        while self._unwritten and self._unwritten[0].done():
            self._unwritten.popleft().result()
        if len(self._unwritten) > MOST_UNWRITTEN:
            self._fail("the disk does not keep up")
        if not self.error:
            self._unwritten.append(self._writer.submit(self._write, make, anew))

    def close(self) -> None:
        self._writer.shutdown()
        for each in self._unwritten:
            each.result()

    def _write(self, make: Callable[[], bytes], anew: bool) -> None:
        if self.error:
            return
        try:
            if not self._has_begun:
                self._has_begun = bool(make_way(self.path))
            if anew:
                draft = self.path.with_name(f".{self.path.name}.unfinished")
                draft.unlink(missing_ok=True)
                _append(draft, make())
                draft.replace(self.path)
            else:
                _append(self.path, make())
        except OSError as error:
            self._fail(error.strerror or str(error))

    def _fail(self, cause: str) -> None:
        if not self.error:
            self.error = f"Cannot write {self.path}: {cause}. What was written before is kept."
            log.warning("%s", self.error)


def _append(path: Path, data: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        whole = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(whole)
            raise
        os.fsync(file.fileno())


def recording_path(out: str | Path) -> Path:
    """`out` if it is a CSV file, or else recording.csv in that folder."""
    path = Path(out)
    if path.suffix.lower() in (".parquet", ".gz", ".tsv", ".json", ".wav", ".bin", ".xlsx", ".txt"):
        raise InputError(f"A rig writes CSV, which survives a power cut. Name a folder or a .csv file, not {path}.")
    return path if path.suffix.lower() == ".csv" else path / "recording.csv"


class Recorder:
    """Nothing is written, and no earlier file is moved, until `begin`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._samples, self._events = GrowingFile(path), GrowingFile(path.with_suffix(EVENTS_SUFFIX))
        self._rows: list[tuple[int, np.ndarray]] = []
        self._labels: Labels = ((0.0, None),)
        self._lines: list[dict[str, Any]] = [{"kind": "start", "format_version": FORMAT_VERSION, "unix_s": time.time()}]
        self.rate_hz, self._flushed_s = 0.0, 0.0
        self._header = b""

    @property
    def error(self) -> str:
        return self._samples.error or self._events.error

    def begin(self, names: Sequence[str], units: Sequence[str], rate_hz: float) -> None:
        """Start the file afresh. What it held stays until the next flush replaces it."""
        headings = (f"{name} [{unit}]" if unit else name for name, unit in zip(names, units, strict=True))
        text = io.StringIO(f"# limphome rig recording {FORMAT_VERSION}\n")
        text.seek(0, io.SEEK_END)
        csv.writer(text, lineterminator="\n").writerow(["t_s", *map(as_plain_text, headings), "fault"])
        self._header, self.rate_hz, self._rows = text.getvalue().encode(), rate_hz, []

    def add(self, first: int, values: np.ndarray) -> None:
        self._rows.append((first, values))

    def label(self, from_s: float, fault: str | None) -> None:
        """What the column `fault` holds from this time on."""
        self._labels += ((max(from_s, self._labels[-1][0]), fault),)

    def note(self, event: dict[str, Any]) -> None:
        self._lines.append(event)

    def flush(self, *, now: bool = False) -> None:
        if not self.rate_hz or not (now or time.perf_counter() >= self._flushed_s + FLUSH_S):
            return
        self._flushed_s = time.perf_counter()
        if self._rows:
            make = partial(_table, self._header, self._rows, self.rate_hz, self._labels)
            self._samples.add(make, anew=bool(self._header))
            self._header, self._rows = b"", []
        if self._lines:
            self._events.add("".join(json.dumps(each) + "\n" for each in self._lines).encode)
            self._lines = []

    def close(self) -> None:
        self.flush(now=True)
        self._samples.close()
        self._events.close()


def _table(header: bytes, rows: list[tuple[int, np.ndarray]], rate_hz: float, labels: Labels) -> bytes:
    firsts, pieces = zip(*rows, strict=True)
    counts = np.array([len(each) for each in pieces])
    numbers = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    columns = [pl.Series("t_s", np.round(numbers / rate_hz, 8))]
    for place, values in enumerate(np.concatenate(pieces).T):
        is_whole = np.abs(values).max() < 2**31 and (values == np.rint(values)).all()
        columns.append(pl.Series(str(place), values.astype(np.int32) if is_whole else values))
    from_s, faults = zip(*labels, strict=True)
    columns.append(
        pl.Series("fault", faults, pl.String).gather(np.searchsorted(from_s, numbers / rate_hz, "right") - 1)
    )
    text = io.BytesIO()
    pl.DataFrame(columns).write_csv(text, include_header=False)
    return header + text.getvalue()


def read_events(recording: Path) -> list[dict[str, Any]]:
    """What was noted beside a recording, less a last line that is cut short."""
    path = recording.with_suffix(EVENTS_SUFFIX)
    try:
        events = [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
        version = events[0]["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by a rig.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this limphome reads up to {FORMAT_VERSION}. Upgrade it.")
    return events
