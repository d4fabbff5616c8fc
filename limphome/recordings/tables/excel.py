"""Excel and OpenDocument workbooks, through fastexcel."""

from collections.abc import Callable, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from limphome.core.errors import InputError
from limphome.recordings.limits import MOST_WORKBOOK_BYTES, check_size
from limphome.recordings.recording import find
from limphome.recordings.tables.table import SAMPLE_ROWS, Header, RawTable, find_header

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def first_rows(path: Path, sheet: str | None) -> dict[str, list[list[str]]]:
    """The first rows of each sheet, or of the chosen one, as text."""
    check_size(path.stat().st_size, MOST_WORKBOOK_BYTES, "a workbook")
    try:
        book = fastexcel.read_excel(path)
        names = [find(sheet, book.sheet_names, "it has no sheet")] if sheet else book.sheet_names
        heads = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string")
            for name in names
        }
        return {
            name: [[(cell or "").strip() for cell in row] for row in head.to_polars().rows()]
            for name, head in heads.items()
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"it cannot be opened as a workbook ({str(error).splitlines()[0]}).") from error


def read(
    path: Path, sheet: str | None, find_header: Callable[[Sequence[Sequence[str]]], Header] = find_header
) -> RawTable:
    sheets = {name: (find_header(rows), len(rows)) for name, rows in first_rows(path, sheet).items()}
    headers = {name: header for name, (header, count) in sheets.items() if header.first_data_row < count}
    if not headers:
        raise InputError("it holds no rows of numbers.")
    if len(headers) > 1:
        raise InputError(f"it has data in several sheets: {', '.join(headers)}. Choose one with --sheet.")
    ((name, header),) = headers.items()
    book = fastexcel.read_excel(path)
    cells = book.load_sheet(name, header_row=None, skip_rows=header.first_data_row, schema_sample_rows=None).to_polars()
    units = header.columns(cells.width)
    cells.columns = list(units)
    rows = pl.int_range(cells.height, eager=True) + header.first_data_row + 1
    return RawTable(cells, rows, units, header.as_written(cells.width), "workbook", bool(header.headings))
