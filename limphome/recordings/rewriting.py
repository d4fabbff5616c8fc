"""Saving a copy of a user's table in which some cells have new values, and all else is as it was."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from limphome.recordings import formats
from limphome.recordings.recording import Channel, Recording, Rows
from limphome.recordings.tables import delimited
from limphome.recordings.tables.numbers import as_text, to_numbers, typed_unit
from limphome.recordings.tables.table import RawTable, is_words
from limphome.recordings.writing import as_plain_text, open_text, separator_for

Cells = tuple[np.ndarray, np.ndarray]  # places in a column, and their new values
_CODE = r"^(0\d|\d{16,}$)"  # digits that a float would not give back


def rewrite(recording: Recording, changed: Mapping[str, Channel], sheet: str | None, path: Path) -> None:
    """Copy the table that `recording` was read from to `path`, with the values of the `changed` channels."""
    source, rows = Path(recording.source), recording.rows
    assert rows is not None
    table = formats.table_in(source, sheet, rows.decimal, keep_text=True)
    old = to_numbers(table, rows.decimal, set(table.cells.columns) - set(changed))
    places = np.searchsorted(table.rows.to_numpy(), rows.numbers)
    new = {name: _new_cells(old[name], channel, rows, places) for name, channel in changed.items()}
    if (separator := separator_for(path)) is None:
        _typed(table, _with_cells(table, new)).rename(table.headings).write_parquet(path, metadata=table.metadata)
        return
    is_same_form = table.separator and formats.suffix(path) == formats.suffix(source)
    with open_text(path) as file:
        file.write(
            _with_lines(source, table, new) if is_same_form else _as_csv(table, _with_cells(table, new), separator)
        )


def _new_cells(column: pl.Series, channel: Channel, rows: Rows, places: np.ndarray) -> Cells:
    """Where the channel differs from its column. Of rows that share a time, the filled ones hold its samples."""
    places = places[np.lexsort((column.is_null().to_numpy()[places], rows.t_s))]
    repeats = np.arange(len(channel.t_s)) - np.searchsorted(channel.t_s, channel.t_s)
    places = places[np.searchsorted(rows.t_s, channel.t_s) + repeats]
    is_new = (column.to_numpy()[places] != channel.values) & ~np.isnan(channel.values)
    return places[is_new], channel.values[is_new]


def _spelt(table: RawTable, name: str, values: np.ndarray) -> list[str]:
    """Numbers as a column of text writes them: with its decimal mark and its unit, or as true and false."""
    column = as_text(table.cells[name])
    if (word := column.drop_nulls()[0]).lower() in ("true", "false"):
        case = str.upper if word.isupper() else str.lower if word.islower() else str.title
        return [case(str(bool(each))) for each in values]
    unit = typed_unit(column)
    return [np.format_float_positional(each, trim="-").replace(".", table.decimal) + unit for each in values]


def _with_lines(source: Path, table: RawTable, new: Mapping[str, Cells]) -> bytes:
    """The bytes of a text file. Only the cells change, so titles, odd rows and the encoding pass through."""
    lines = b"".join(delimited.blocks(source, [])).splitlines(keepends=True)
    separator = table.separator.encode()
    between = b" +" if separator == b" " else re.escape(separator)
    cell = re.compile(rb"%b((?:%b[^%b])*)" % (between, b'"[^"]*"|' * table.is_quoted, re.escape(separator)))
    for name, (places, values) in new.items():
        column = table.cells.get_column_index(name)
        for number, text in zip(table.rows.gather(places), _spelt(table, name, values), strict=True):
            first = last = number - 1
            while table.is_quoted and lines[last].count(b'"') % 2:  # a cell holds a line break
                first -= 1
                lines[first], lines[last] = b"", lines[first] + lines[last]
            lines[last] = _with_cell(lines[last], cell, separator, column, text.encode())
    return b"".join(lines)


def _with_cell(line: bytes, cell: re.Pattern[bytes], separator: bytes, column: int, text: bytes) -> bytes:
    body = line.rstrip(b"\r\n")
    spans = [(each.start(1) - 1, each.end(1) - 1) for each in cell.finditer(separator + body)]
    if separator in text:
        text = b'"' + text + b'"'
    if column >= len(spans):
        return body + separator * (column + 1 - len(spans)) + text + line[len(body) :]
    start, end = spans[column]
    return line[:start] + text + line[end:]


def _with_cells(table: RawTable, new: Mapping[str, Cells]) -> pl.DataFrame:
    columns = []
    for name, (places, values) in new.items():
        column = table.cells[name].clone()
        if column.dtype.is_integer():
            limits = np.iinfo(column.clear().to_numpy().dtype)
            values = values.clip(limits.min, limits.max)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            columns.append(column.scatter(places, pl.Series(values).cast(column.dtype)))
        else:
            columns.append(column.cast(pl.String).scatter(places, _spelt(table, name, values)))
    return table.cells.with_columns(columns)


def _numbers_in(table: RawTable, cells: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns of text that hold nothing but numbers, as numbers."""
    texts = [as_text(column) for column in cells.select(pl.col(pl.String)).get_columns()]
    numbers = [text.str.replace(table.decimal, ".", literal=True).cast(pl.Float64, strict=False) for text in texts]
    return {
        text.name: number
        for text, number in zip(texts, numbers, strict=True)
        if number.null_count() == text.null_count() < len(text)
        and not (table.decimal == "," and text.str.contains(".", literal=True).any())  # a thousands mark
    }


def _typed(table: RawTable, cells: pl.DataFrame) -> pl.DataFrame:
    """A text file has no types, so its numbers get them here."""
    numbers = _numbers_in(table, cells) if table.separator else {}
    return cells.with_columns(each for name, each in numbers.items() if not cells[name].str.contains(_CODE).any())


def _as_csv(table: RawTable, cells: pl.DataFrame, separator: str) -> bytes:
    numbers = _numbers_in(table, cells)
    words = [
        pl.Series(name, [None if each is None else _harmless(str(each)) for each in cells[name].to_list()], pl.String)
        for name, dtype in cells.schema.items()
        if name not in numbers and not dtype.is_numeric() and dtype not in (pl.Boolean, pl.Datetime, pl.Date, pl.Time)
    ]
    cells = cells.with_columns(words).rename({name: as_plain_text(each) for name, each in table.headings.items()})
    return cells.write_csv(separator=separator).encode()


def _harmless(cell: str) -> str:
    return as_plain_text(cell) if is_words(cell) else cell
