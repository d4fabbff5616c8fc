"""Saving a recording as Parquet, which keeps all of it, or as a CSV table."""

import gzip
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.core.output import output_file, progress, whole_file
from limphome.core.units import split_heading
from limphome.recordings import formats, parquet
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Channel, FaultLabel, Recording
from limphome.recordings.summary import read_whole
from limphome.recordings.tables.table import FORMULA_STARTS, WALL_CLOCK

MOST_CELLS = 1_000_000_000
_CELLS_AT_ONCE = 4_000_000


def convert(
    source: str | Path,
    target: str | Path,
    options: ReadOptions | None = None,
    resample_hz: float | None = None,
) -> Recording:
    """Read one recording, save it with `write`, and return it. `resample_hz` puts it on one even clock first."""
    separator_for(Path(target))  # a slip in the name shows before the log is read
    spare(Path(source), Path(target))
    with output_file(target):
        recording, *others = read_whole(source, options)
        if others:
            raise InputError(f"{source} holds {len(others) + 1} recordings. Convert one, such as {recording.source}.")
        if resample_hz is not None:
            t_s, rows = recording.resample(list(recording.channels), resample_hz)
            pairs = zip(recording.channels.items(), rows, strict=True)
            recording = replace(recording, channels={name: Channel(t_s, row, old.unit) for (name, old), row in pairs})
        write(recording, target)
    return recording


def write(recording: Recording, path: str | Path) -> None:
    """Save as .parquet, .csv or .tsv; the last two may end in .gz. A file already there moves to `earlier/`."""
    separator = separator_for(Path(path))
    spare(Path(recording.source), Path(path))
    with whole_file(Path(path)) as scratch:
        if separator is None:
            parquet.write(recording, scratch)
        else:
            with open_text(scratch) as file:
                _write_table(recording, file, separator)


def open_text(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path, "wb", compresslevel=3) if path.suffix.lower() == ".gz" else path.open("wb"))


def separator_for(path: Path) -> str | None:
    """What goes between the cells of a file to be written, or None for Parquet."""
    if path.suffix.lower() == ".parquet":
        return None
    if formats.suffix(path) not in formats.TEXT_SUFFIXES:
        raise InputError(f"The name {path} must end in .parquet, .csv, .tsv, .csv.gz or .tsv.gz.")
    return "," if formats.suffix(path) == ".csv" else "\t"


def spare(source: Path, target: Path) -> None:
    is_within = source.is_dir() and source.name and target.resolve().is_relative_to(source.resolve())
    if target.exists() and source.exists() and (target.samefile(source) or is_within):
        raise InputError(f"{target} is an input, which is never overwritten. Give another name.")


def _write_table(recording: Recording, file: IO[bytes], separator: str) -> None:
    """A row for each instant at which any channel has a sample, and empty cells for the channels that have none."""
    clocks = parquet.by_clock(recording)
    t_s, rows = _merge([recording.channels[names[0]].t_s for names in clocks])
    if len(t_s) * len(recording.channels) > MOST_CELLS:
        raise InputError(
            f"{len(recording.channels):,} channels at {len(t_s):,} instants make more than {MOST_CELLS:,} cells. "
            "Write Parquet, or use --channels or --resample."
        )
    rows_of = {name: each for names, each in zip(clocks, rows, strict=True) for name in names}
    step = _CELLS_AT_ONCE // len(recording.channels) + 1
    with progress("Writing", len(t_s)) as advance:
        for first in range(0, len(t_s), step):
            times = t_s[first : first + step]
            columns = [pl.Series("t_s", times)]
            for name, channel in recording.channels.items():
                part = slice(*np.searchsorted(rows_of[name], [first, first + step]))
                values = channel.values[part]
                cells = pl.Series(
                    _heading(name, channel.unit), values.astype(float) if values.dtype == "f2" else values
                )
                if len(cells) < len(times):
                    cells = cells.clear(len(times)).scatter(rows_of[name][part] - first, cells)
                columns.append(cells)
            if recording.faults:
                columns.append(_labels(recording.faults, times))
            if start := recording.started_at:
                elapsed = pl.Series(WALL_CLOCK, np.round(times * 1e6).astype("m8[us]"))
                columns.append(pl.select((start + pl.lit(elapsed)).alias(WALL_CLOCK)).to_series())
            file.write(pl.DataFrame(columns).write_csv(include_header=not first, separator=separator).encode())
            advance(len(times))


def _merge(clocks: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """All instants, repeated as often as any one clock repeats them, and the rows of each clock among them."""
    instants = np.unique(np.concatenate(clocks))
    places = [np.searchsorted(instants, t_s) for t_s in clocks]
    repeats = [np.arange(len(t_s)) - np.searchsorted(t_s, t_s) for t_s in clocks]
    counts = np.ones(len(instants), int)
    np.maximum.at(counts, np.concatenate(places), np.concatenate(repeats) + 1)
    firsts = np.cumsum(counts) - counts
    return np.repeat(instants, counts), [firsts[place] + n for place, n in zip(places, repeats, strict=True)]


def as_plain_text(text: str) -> str:
    """Keep a spreadsheet from running it as a formula."""
    return "'" + text if text.startswith(FORMULA_STARTS) else text


def _heading(name: str, unit: str) -> str:
    if name in ("t_s", "fault", WALL_CLOCK):  # the table's own columns
        name += "_2"
    return as_plain_text(name if not unit or split_heading(name) == (name, unit) else f"{name} [{unit}]")


def _labels(faults: tuple[FaultLabel, ...], t_s: np.ndarray) -> pl.Series:
    texts = np.full(len(t_s), "", object)
    for fault in faults:
        rows = slice(*t_s.searchsorted([fault.onset_s, np.inf if fault.end_s is None else fault.end_s]))
        texts[rows] += " + " + f"{fault.target}:{fault.kind}".removeprefix(":")
    labels = pl.Series("fault", texts.tolist(), pl.String)
    return labels.replace({each: as_plain_text(each.removeprefix(" + ") or "none") for each in labels.unique()})
