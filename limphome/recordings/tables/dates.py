"""Dates and times of day, as seconds."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.recordings.tables.numbers import as_text

_CLOCK = (
    r"(?i)(?:^|[ T_,])(?:(?P<hours>\d+):)?(?P<minutes>\d{1,2}):(?P<seconds>\d{1,2}(?:[.,]\d+)?)(?::(?P<ms>\d{1,3}))?"
    r"\s*(?P<half>[AP]M)?\s*(?:Z|UTC|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$"
)
_DATE = r"^(\d{1,4}[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}%m{mark}%Y" for mark in "-/."),
    *(f"%m{mark}%d{mark}%Y" for mark in "-/"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
_ZONE = r"(?i):\d.*(Z|UTC|[-+]\d\d:?(\d\d)?)$"
_DAY_S, _EPOCH = 86400, datetime(1970, 1, 1)


def _mostly(column: pl.Series, pattern: str) -> bool:
    if column.dtype != pl.String:
        return False
    cells = [cell.strip(' "') for cell in column.drop_nulls().head(50) if cell.strip()]
    return sum(bool(re.search(pattern, cell)) for cell in cells) > len(cells) / 2


def has_clock(column: pl.Series) -> bool:
    return column.dtype in (pl.Datetime, pl.Time, pl.Duration) or _mostly(column, _CLOCK)


def has_date(column: pl.Series) -> bool:
    return column.dtype in (pl.Datetime, pl.Date) or _mostly(column, _DATE)


def to_seconds(column: pl.Series, dates: pl.Series | None) -> tuple[np.ndarray, datetime | None]:
    """Seconds from some start, or NaN, and that start if it is sure. `dates` has the date, if the times lack it."""
    if column.dtype in (pl.Datetime, pl.Duration):
        first = column.drop_nulls()[0]
        seconds = _past_midnight((column - column.drop_nulls()[:1]).dt.total_nanoseconds().to_numpy() / 1e9)
        if column.dtype == pl.Duration or first.year < 1980:  # a spreadsheet's times of day are in 1899
            return seconds, None
        return seconds, first.astimezone(UTC) if first.tzinfo else first
    if column.dtype == pl.Time:
        column = column.dt.to_string("%H:%M:%S%.9f")
    text = as_text(column)
    if has_date(column) and has_clock(column) and not text.str.contains(r":\d+:").any():
        text = text.str.replace(r"(\d:\d\d)", "${1}:00")  # after a date, 10:30 is hours and minutes
    seconds = _time_of_day(text) if has_clock(text) else np.zeros(len(text))
    if has_date(column):
        dates = text
    if dates is None:
        return _past_midnight(seconds), None
    seconds, start = _with_dates(seconds, as_text(dates))
    return seconds, start.replace(tzinfo=UTC) if start and text.head(50).str.contains(_ZONE).any() else start


def _time_of_day(text: pl.Series) -> np.ndarray:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_uppercase()
    hours = pl.when(half.is_null()).then(number("hours")).otherwise(number("hours") % 12 + 12 * (half == "PM"))
    zone_minutes = (number("zone_hours") * 60 + number("zone_minutes")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    seconds = hours * 3600 + (number("minutes") - zone_minutes) * 60 + number("seconds") + number("ms") / 1e3
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(pl.when(pl.col("seconds").is_not_null()).then(seconds)).to_series().to_numpy()


def _past_midnight(seconds: np.ndarray) -> np.ndarray:
    """A time of day that falls by more than half a day has passed midnight."""
    known = np.isfinite(seconds)
    if known.any() and np.ptp(seconds[known]) <= _DAY_S:
        seconds = seconds.copy()
        seconds[known] = np.unwrap(seconds[known], period=_DAY_S)
    return seconds


def _with_dates(seconds: np.ndarray, text: pl.Series) -> tuple[np.ndarray, datetime | None]:
    """Only the time between rows counts, so 01/02/2024 is ambiguous only if its readings differ in that."""
    dates = text.str.extract(_DATE)
    readings = []  # each one's first day since 1970, and its seconds
    for spelling in (*_DATE_FORMATS, *(each.replace("%Y", "%y") for each in _DATE_FORMATS[3:])):
        days = dates.str.to_date(spelling, strict=False)
        if days.null_count() == dates.null_count() and ("%y" in spelling or (days.dt.year() > 999).all()):
            numbers = days.to_physical().cast(pl.Float64).to_numpy()
            readings.append((np.nanmin(numbers), (numbers - np.nanmin(numbers)) * _DAY_S + seconds))
    if not readings:
        raise InputError(f"the dates in column '{text.name}' cannot be read. Write them like 2024-01-31.")
    if not all(np.array_equal(t_s, readings[0][1], equal_nan=True) for _, t_s in readings):
        readings = [(day, t_s) for day, t_s in readings if np.abs(np.diff(t_s[np.isfinite(t_s)])).max() < _DAY_S]
    if not readings:
        raise InputError(
            f"'{dates.drop_nulls()[0]}' in column '{text.name}' may have the day or the month first. "
            "Write the dates like 2024-01-31."
        )
    day, t_s = readings[0]
    return t_s, _EPOCH + timedelta(day) if all(other == day for other, _ in readings) else None
