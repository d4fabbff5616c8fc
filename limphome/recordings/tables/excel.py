"""Excel and OpenDocument workbooks, through fastexcel."""

import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import fastexcel

from limphome.core.errors import InputError
from limphome.recordings import limits
from limphome.recordings.recording import find
from limphome.recordings.tables.table import SAMPLE_ROWS, Header, RawTable, find_header

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MOST_CELLS = 100_000_000  # the reader takes memory for the empty ones too


@limits.refusing("it cannot be opened as a workbook")
def first_rows(path: Path, sheet: str | None) -> dict[str, list[list[str]]]:
    """The first rows of each sheet, or of the chosen one, as text."""
    limits.check_size(path.stat().st_size, limits.MOST_WORKBOOK_BYTES, "a workbook")
    if zipfile.is_zipfile(path):
        _check_unzipped(path)
    book = fastexcel.read_excel(path)
    names = [find(sheet, book.sheet_names, "it has no sheet")] if sheet else book.sheet_names
    heads = (book.load_sheet(name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string") for name in names)
    return {head.name: [[(cell or "").strip() for cell in row] for row in head.to_polars().rows()] for head in heads}


def _check_unzipped(path: Path) -> None:
    """A part that is larger than the zip file says fails its checksum here."""
    with zipfile.ZipFile(path) as book:
        size = sum(part.file_size for part in book.infolist())
        limits.check_size(size, 10 * limits.MOST_WORKBOOK_BYTES, "a workbook, unzipped")
        for part in book.infolist():
            text = book.read(part)
            rows = max(map(int, re.findall(rb'<row r="(\d+)', text)), default=0)
            letters = max(set(re.findall(rb'<c r="([A-Z]{2,3})', text)), key=lambda each: int(each, 36), default=b"Z")
            if rows * sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) > MOST_CELLS:
                raise InputError(
                    f"a sheet reaches to {letters.decode()}{rows}, over {MOST_CELLS:,} cells. Delete stray cells."
                )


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
    return header.table(cells, "workbook")
