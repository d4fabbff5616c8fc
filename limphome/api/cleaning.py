"""Repairing the bad values of a table."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import InputError
from limphome.core.output import output_file, whole_file
from limphome.detectors import Detector, load_detector
from limphome.detectors.cleaning.cleaner import STARTS, Anomaly, Cleaning, NearMiss, clean_recording
from limphome.recordings import ReadOptions, Recording, formats, read
from limphome.recordings.rewriting import rewrite
from limphome.recordings.writing import as_plain_text, separator_for, spare, write


def clean(
    detector: str | Path | Detector,
    data: str | Path | Recording,
    *,
    out: str | Path | None = None,
    start: str = STARTS[0],
    longest_s: float | None = None,
    reading: ReadOptions | None = None,
) -> Cleaning:
    """Find and repair spikes, dropouts, frozen values and wrong flips, with an `lstm` detector or its file.

    Whatever is labelled as a fault is real, and is left as it is.

    Args:
        out: the repaired table, a .csv, .tsv or .parquet. The files of `files_beside` go with it. If `data` is a
            table's file, this is a copy of it in which only the repaired cells differ.
        start: how the first values are checked, "autoencoder" or "padding".
        longest_s: the longest bad stretch; what lasts longer is real. By default 30 s, or 300 samples if fewer.
    """
    inputs = [Path(data.source if isinstance(data, Recording) else data)]
    if not isinstance(detector, Detector):
        inputs.append(Path(detector))
        if not Path(detector).is_file():
            raise InputError(f"There is no detector file '{detector}'. Make one: limphome train lstm DATA --out FILE")
        detector = load_detector(detector)
    files = {} if out is None else files_beside(Path(out))
    for source, path in product(inputs, files.values()):
        spare(source, path)
    reading = reading or ReadOptions()
    with output_file(out), ExitStack() as stack:
        if isinstance(data, Recording):
            data = replace(data, rows=None)  # it may no longer be what its file holds
        else:
            data = read(data, replace(reading, whole_log=reading.whole_log is not False))
        cleaning = clean_recording(detector, data, start, longest_s)
        if files:
            scratch = {name: stack.enter_context(whole_file(path)) for name, path in files.items()}
            _save(cleaning, reading.sheet, scratch)  # none takes its place until all are written
    return cleaning


def default_out(data: Path) -> Path:
    """In the form of the data, where that can be written."""
    ending = formats.suffix(data) if formats.suffix(data) in (*formats.TEXT_SUFFIXES, ".parquet") else ".csv"
    return Path("results", f"{data.resolve().name.partition('.')[0]}-clean{ending}")


def files_beside(out: Path) -> dict[str, Path]:
    """All that `clean` writes, by what it holds."""
    separator_for(out)  # refuses a name that cannot be written
    stem = out.name[: out.name.lower().rfind(formats.suffix(out))]
    endings = {"anomalies": "-anomalies.csv", "near_misses": "-near-misses.csv", "plot": ".png"}
    return {"table": out} | {name: out.parent / (stem + ending) for name, ending in endings.items()}


def _save(cleaning: Cleaning, sheet: str | None, files: dict[str, Path]) -> None:
    from limphome.reports.cleaning import plot_cleaning

    if cleaning.after.rows:
        changed = {each.channel: cleaning.after.channels[each.channel] for each in cleaning.anomalies}
        rewrite(cleaning.after, changed, sheet, files["table"])
    else:
        write(cleaning.after, files["table"])
    _write_list(cleaning.anomalies, Anomaly._fields, files["anomalies"])
    _write_list(cleaning.level_changes + cleaning.near_misses, NearMiss._fields, files["near_misses"])
    files["plot"].write_bytes(plot_cleaning(cleaning))


def _write_list(rows: Sequence[tuple[Any, ...]], columns: Sequence[str], path: Path) -> None:
    plain = [(as_plain_text(channel), *others) for channel, *others in rows]
    pl.DataFrame(plain, list(columns), orient="row", infer_schema_length=None).write_csv(path)
