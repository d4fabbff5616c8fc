"""Which column of a table is its time, in what unit, and the mending of its stamps."""

import re

import numpy as np
import polars as pl

from limphome.core.errors import InputError, suggest
from limphome.core.units import SECONDS_IN, standard
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import find
from limphome.recordings.tables import dates
from limphome.recordings.tables.table import RawTable

_TIME_WORDS = ("t", "time", "timestamp", "elapsed", "czas", "zeit", "temps", "tiempo", "tempo", "tid", "tijd")
_AXIS_NAMES = (["x", "value"], ["x", "axis"], ["tout"], ["reltime"])  # of LabVIEW, oscilloscopes and Simulink
_UNIT_WORDS = ("seconds", "sec", "secs", "millis", "ms", "micros", "us")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _stated_unit(table: RawTable, name: str) -> str:
    """The unit from the header, or from a name such as `TimeUS` or `millis`."""
    in_name = (standard(word) for word in _words(name) if len(word) > 1 or word == "s")
    return table.units[name] or next((unit for unit in in_name if unit in SECONDS_IN), "")


def time_column(table: RawTable, options: ReadOptions) -> str | None:
    """The column that says when each row is, if one does."""
    if options.time:
        return find(options.time, table.cells.columns, "it has no column")
    ranked = []
    for column in table.cells.get_columns():
        words, unit = _words(column.name), _stated_unit(table, column.name)
        rest = [word for word in words if word not in _UNIT_WORDS and word not in ("s", "ns", "stamp")]
        is_named = len(rest) == 1 and rest[0] in _TIME_WORDS
        if column.null_count() == len(column):
            continue
        if dates.has_clock(column):
            ranked.append((2, not is_named, column.name))
        elif unit in SECONDS_IN and (is_named or not rest):
            ranked.append((0, False, column.name))
        elif unit in SECONDS_IN:
            ranked += [(4, not {"time", "timestamp"} & set(words), column.name)] * _rises(column)
        elif not unit and is_named and (rest != ["t"] or _rises(column)):
            ranked.append((1 if _is_fractional(column) else 3, rest == ["t"], column.name))
        elif dates.has_date(column):
            ranked.append((6, False, column.name))
        elif not unit and (words in _AXIS_NAMES or set(words) & set(_TIME_WORDS[1:]) or column.name.endswith(".t")):
            ranked += [(5, False, column.name)] * _rises(column)  # such as `Time - Channel_0`
    if not ranked and not table.has_header and not options.rate_hz and _rises(table.cells[:, 0]):
        return table.cells.columns[0]
    best = [name for *rank, name in ranked if tuple(rank) == min(ranked)[:2]]
    if len(best) > 1 and all(table.cells[name].equals(table.cells[best[0]]) for name in best[1:]):
        table.cells = table.cells.drop(best[1:])  # DAQ software repeats it beside each channel
    elif len(best) > 1 and not options.rate_hz:
        raise InputError(f"its time may be in any of the columns {', '.join(best)}. Choose one with --time.")
    return best[0] if best else None


def _roughly(column: pl.Series) -> np.ndarray:
    """A column's first numbers, before the table's decimal mark is settled."""
    if column.dtype.is_nested():
        return np.empty(0)
    text = column.drop_nulls().head(2000).cast(pl.String, strict=False).str.strip_chars().str.replace(",", ".")
    numbers = text.cast(pl.Float64, strict=False).to_numpy()
    return numbers[np.isfinite(numbers)]


def _rises(column: pl.Series) -> bool:
    steps = np.diff(_roughly(column))
    return bool(len(steps) and (steps >= 0).mean() > 0.98 and (steps > 0).mean() > 0.3)


def _is_fractional(column: pl.Series) -> bool:
    return bool((_roughly(column) % 1 > 0).any())


def numbers_to_seconds(
    table: RawTable, name: str, numbers: np.ndarray, given_unit: str | None
) -> tuple[np.ndarray, float]:
    """The seconds since the first of the numbers, and that one in seconds."""
    unit = standard(given_unit or "") or _stated_unit(table, name) or _evident_unit(table, name, numbers)
    if unit not in SECONDS_IN:
        raise InputError(f"'{unit}' is no unit of time for column '{name}'. {suggest(unit, SECONDS_IN)}")
    known = np.isfinite(numbers)
    numbers = np.where(known, numbers, np.nan)
    if unit == "us" and known.any() and 2**31 < np.ptp(numbers[known]) < 2**32:
        numbers[known] = np.unwrap(numbers[known], period=2**32)  # a microcontroller's counter overflows
    first = float(numbers[np.argmax(known)])
    numbers -= first
    numbers /= round(1 / SECONDS_IN[unit]) if SECONDS_IN[unit] < 1 else 1 / SECONDS_IN[unit]
    return numbers, first * SECONDS_IN[unit]


def _evident_unit(table: RawTable, name: str, numbers: np.ndarray) -> str:
    """The unit that the numbers themselves show: time since 1970, or seconds with a fraction."""
    numbers = numbers[np.isfinite(numbers)][:10_000]
    if len(numbers) < 2:
        return "s"
    middle, step = np.median(numbers), float(np.abs(np.diff(numbers)).mean())
    for unit in ("s", "ms", "us", "ns"):
        if 6e8 < middle * SECONDS_IN[unit] < 4e9 and step * SECONDS_IN[unit] < 100:
            return unit
    may_be_days = 25_000 < middle < 80_000 and step < 1e-3  # as spreadsheets count them
    if name == "%time":
        return "ns"
    if (numbers % 1 > 0).any() and step < 5 and not may_be_days:
        table.notes.append(f"Column '{name}' has no unit, and is taken to be in seconds. --time-unit changes that.")
        return "s"
    units = ("s", "d") if may_be_days else ("s", "ms", "us")
    rates = ", ".join(f"{unit} for {1 / max(step * SECONDS_IN[unit], 1e-30):.4g} Hz" for unit in units)
    raise InputError(f"the time in column '{name}' has no unit. Give it with --time-unit: {rates}.")


def in_order(table: RawTable, t_s: np.ndarray) -> np.ndarray | slice:
    """The rows that have a time, from first to last."""
    if np.isfinite(t_s[0]) and (t_s[1:] >= t_s[:-1]).all():
        return slice(None)
    rows, untimed = np.flatnonzero(np.isfinite(t_s)), np.flatnonzero(~np.isfinite(t_s))
    if not len(rows):
        raise InputError("no row has a time.")
    if len(untimed):
        first = table.rows[int(untimed[0])]
        table.losses.append(f"Skipped {len(untimed):,} row(s) without a time, from row {first} on.")
    if t_s[rows[0]] > t_s[rows[-1]] and (np.diff(t_s[rows]) <= 0).all():
        return rows[::-1]
    times = t_s[rows]
    usual_step = np.quantile(np.abs(np.diff(times)), 0.9, method="lower") if len(rows) > 1 else 0
    strays = _strays(times, 10 * usual_step)
    if strays.any():
        first = table.rows[int(rows[strays][0])]
        table.losses.append(f"Skipped {strays.sum():,} row(s) whose time is far out of line, from row {first} on.")
        rows, times = rows[~strays], times[~strays]
    lag = np.maximum.accumulate(times) - times
    is_restart = lag > min(10 * usual_step, np.ptp(times) / 2)
    if is_restart.any():
        raise InputError(
            f"its time goes back by {lag[is_restart][0]:g} s in row {table.rows[int(rows[is_restart][0])]}. "
            "Give each run a file of its own, or tell the runs apart in a column named 'variant'."
        )
    if lag.any():
        table.notes.append(f"Put {np.count_nonzero(lag):,} row(s) back in the order of time.")
    return rows[np.argsort(times, kind="stable")]


def _strays(times: np.ndarray, reach_s: float) -> np.ndarray:
    """Single stamps that lie far outside two neighbours which agree, as when a serial line loses a digit."""
    before, middle, after = times[:-2], times[1:-1], times[2:]
    strays = np.zeros(len(times), bool)
    strays[1:-1] = (before <= after) & ((middle < before - reach_s) | (middle > after + reach_s))
    return strays


def spread_repeats(table: RawTable, t_s: np.ndarray) -> np.ndarray:
    """Give each row a time of its own where the clock is coarser than the rows."""
    is_new = np.r_[True, t_s[1:] > t_s[:-1]]
    if not 3 <= is_new.sum() <= 0.95 * len(t_s):
        return t_s
    firsts = np.flatnonzero(is_new)
    rows = np.arange(len(t_s))
    tick_s = np.median(np.diff(t_s[firsts]))
    # The first and last ticks may be only partly filled, so the line goes through the starts of the others.
    step_s, origin_s = np.polyfit(firsts[1:], t_s[firsts[1:]], 1)
    table.notes.append(f"The clock ticks every {tick_s:g} s, so rows that share a time are spread evenly over it.")
    if np.ptp(t_s - origin_s - step_s * rows) <= 1.05 * tick_s:
        return step_s * rows
    counts = np.diff(firsts, append=len(t_s))
    spans_s = np.minimum(np.diff(t_s[firsts], append=np.inf), 2 * tick_s)
    spans_s[-1] = tick_s
    return t_s + (rows - np.repeat(firsts, counts)) * np.repeat(spans_s / counts, counts)
