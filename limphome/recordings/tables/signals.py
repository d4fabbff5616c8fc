"""From a table to recordings: its time, its channels, its fault labels, and a recording for each variant."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.recordings import clocks
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Channel, FaultLabel, Recording, Rows, find, printable
from limphome.recordings.tables import dates, timing
from limphome.recordings.tables.numbers import as_text, to_numbers
from limphome.recordings.tables.table import LABEL_NAMES, WALL_CLOCK, RawTable

_HEALTHY = re.compile("|0|false|no|none|ok|good|normal|nominal|healthy|no_failure|no fault", re.IGNORECASE)
_ANY_CELL = pl.any_horizontal(pl.all().is_not_null())


def recordings(table: RawTable, options: ReadOptions) -> list[Recording]:
    """One recording, or one for each value in a text column named `variant`."""
    name = _named(table, "variant")
    if not name or table.cells[name].dtype.is_numeric() or table.cells[name].has_nulls():
        return [_recording(table, options)]
    variants = as_text(table.cells[name]).fill_null("")
    found = []
    for variant in variants.unique(maintain_order=True):
        chosen = variants == variant
        cells, rows = table.cells.drop(name).filter(chosen), table.rows.filter(chosen)
        part = replace(table, cells=cells, rows=rows, notes=[*table.notes], losses=[*table.losses])
        found.append(replace(_recording(part, options), variant=variant))
    return found


def _named(table: RawTable, *names: str) -> str | None:
    return next((column for name in names for column in table.cells.columns if column.lower() == name), None)


def _recording(table: RawTable, options: ReadOptions) -> Recording:
    """The table is emptied on the way, so that memory need not hold it twice."""
    if table.cells.width and not (is_filled := table.cells.select(_ANY_CELL).to_series()).all():
        table.cells, table.rows = table.cells.filter(is_filled), table.rows.filter(is_filled)
    if table.cells.is_empty():
        raise InputError("it holds no rows of numbers.")
    names = table.cells.columns
    label = find(options.label, names, "it has no column") if options.label else _named(table, *LABEL_NAMES)
    time = timing.time_column(table, options)
    is_clock = time is not None and (dates.has_clock(table.cells[time]) or dates.has_date(table.cells[time]))
    skipped = {label, time, _date_column(table, time)} if is_clock else {label}
    skipped |= {name for name in names if name == WALL_CLOCK and dates.has_clock(table.cells[name])}
    numbers = to_numbers(table, options.decimal, skipped)
    stamps = numbers.pop(time, None) if time else None
    if not numbers:
        raise InputError(f"it has no column of numbers besides its time. {' '.join(table.notes)}".strip())

    origin_s, started_at = 0.0, None
    if options.rate_hz and not options.time:
        t_s = np.arange(table.cells.height) / options.rate_hz
    elif time is None:
        raise InputError(
            "no column is clearly its time. Name one with --time, or give the rows a second with --rate. "
            f"Its columns are: {', '.join(names[:30])}."
        )
    elif is_clock:
        t_s, started_at = _dated(table, time, slice(None))
    elif stamps is None:
        raise InputError(f"column '{time}' holds no times: it starts with '{table.cells[time][0]}'.")
    else:
        t_s, origin_s = timing.numbers_to_seconds(table, time, stamps.to_numpy(), options.time_unit)
        started_at = clocks.wall_clock(origin_s)
    rows = timing.in_order(table, t_s)
    first_s = float(t_s[rows][0])
    t_s = t_s[rows] - first_s
    if len(t_s) > 1 and not t_s[-1]:
        raise InputError(f"every row has the same time in column '{time}'. Use --time or --rate.")
    if max(column.null_count() for column in numbers.values()) < len(t_s) / 10:
        t_s = timing.spread_repeats(table, t_s)
        if not table.losses and (lost := clocks.dropped(t_s).sum()):
            table.losses.append(
                f"Its rate is a steady {clocks.rate_hz(t_s):.6g} Hz, but {lost:,.0f} row(s) are missing."
            )
    started_at = started_at + timedelta(0, first_s) if started_at else _start_beside(table, t_s, rows)

    faults = _faults(t_s, as_text(table.cells[label]).fill_null("")[rows]) if label else ()
    table.cells, stamps = pl.DataFrame(), None
    channels = {name: _channel(t_s, numbers.pop(name), rows, table.units[name]) for name in list(numbers)}
    channels = {name: each for name, each in channels.items() if len(each.t_s)}
    return Recording(
        channels,
        faults=faults,
        format=table.format,
        notes=tuple(table.notes),
        losses=tuple(table.losses),
        rows=Rows(t_s, table.rows.to_numpy()[rows], table.decimal, origin_s + first_s),
        started_at=started_at,
    )


def _start_beside(table: RawTable, t_s: np.ndarray, rows: np.ndarray | slice) -> datetime | None:
    """The wall-clock start, from a column of dates and times that is not the table's time."""
    first_rows = np.arange(table.cells.height, dtype=np.uint32)[rows][:1000]
    for column in filter(dates.has_clock, table.cells.get_columns()):
        with suppress(InputError, IndexError):  # the rows have their times, whatever this column holds
            seconds, start = _dated(table, column.name, first_rows)
            row = np.flatnonzero(np.isfinite(seconds))[0]
            return start and start + timedelta(0, seconds[row] - t_s[row])
    return None


def _dated(table: RawTable, time: str, rows: np.ndarray | slice) -> tuple[np.ndarray, datetime | None]:
    date = _date_column(table, time)
    return dates.to_seconds(table.cells[time][rows], table.cells[date][rows] if date else None)


def _date_column(table: RawTable, time: str | None) -> str | None:
    """The column with the dates that go with a column of times of day."""
    if time is None or dates.has_date(table.cells[time]):
        return None
    return next((column.name for column in table.cells.get_columns() if dates.has_date(column)), None)


def _channel(t_s: np.ndarray, column: pl.Series, rows: np.ndarray | slice, unit: str) -> Channel:
    """An empty cell is no sample, while NaN is a sample with no value."""
    values = column.to_numpy()[rows]
    if column.has_nulls() and not (is_there := column.is_not_null().to_numpy()[rows]).all():
        return Channel(t_s[is_there], values[is_there], unit)
    return Channel(t_s, values, unit)


def parse_label(text: str) -> list[tuple[str, str]]:
    """The (target, kind) of each fault in a label such as `healthy`, `icing` or `port:fouling + bow:dead`."""
    text = printable(text)
    if _HEALTHY.fullmatch(text):
        return []
    parts = (part.removeprefix("'").rpartition(":") for part in text.split(" + "))
    return [(target.strip(), kind.strip()) for target, _, kind in parts]


def _faults(t_s: np.ndarray, labels: pl.Series) -> tuple[FaultLabel, ...]:
    ended = []
    onsets_s: dict[tuple[str, str], float] = {}
    for row in labels.ne_missing(labels.shift()).arg_true():
        now_s, active = float(t_s[row]), parse_label(labels[row])
        ended += [FaultLabel(*fault, onset_s, now_s) for fault, onset_s in onsets_s.items() if fault not in active]
        onsets_s = {fault: onsets_s.get(fault, now_s) for fault in active}
    lasting = [FaultLabel(*fault, onset_s) for fault, onset_s in onsets_s.items()]
    return tuple(sorted([*ended, *lasting], key=lambda fault: fault.onset_s))
