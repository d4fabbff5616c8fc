"""CSV, TSV and their kin, plain or gzipped."""

import codecs
import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.recordings import limits, progress
from limphome.recordings.recording import printable
from limphome.recordings.tables.table import SAMPLE_ROWS, Header, RawTable, find_header, is_ros_export

BLOCK_BYTES = 1 << 23
MOST_COLUMNS, MOST_ROW_BYTES = 20_000, 20_000_000
_SEPARATORS = "\t;|, "  # commas come late because they may be decimal marks, and a space stands for any run of them
_NUMBER = re.compile(r"\s*([-+]?\d[\d:-]*([.,]\d+)?([eE][-+]?\d+)?)?\s*")
_GZIP = b"\x1f\x8b"
_BEST_GZIP_RATIO = 1032
_UNWRITTEN = re.compile(rb"\0{32,}")  # sectors that a card never got to write
_QUOTED = re.compile('"[^"]*"')
_CONTROL_BYTES = bytes([*range(9), *range(14, 27), *range(28, 32)])


def checked_size(path: Path, most: int, what: str) -> int:
    """A gzip file that may be large is counted: its own note of its size wraps at 4 GB, and is lost in a cut."""
    limits.check_size(size := path.stat().st_size, most, what)
    if size * _BEST_GZIP_RATIO > most / 2:  # a smaller one cannot pass the limit on values either
        with suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(path) as file:
            limits.check_size(size := file.seek(most + 1), most, f"{what}, unzipped")
    return size


def blocks(path: Path, losses: list[str]) -> Iterator[bytes]:
    """The file's bytes, unzipped if need be, as far as they can be read."""
    with path.open("rb") as raw, progress.reading(path) as advance:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
        block, shown = bytearray(), 0
        try:
            while piece := file.read1(1 << 16):
                block += piece
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block)
                    advance(raw.tell() - shown)
                    block, shown = bytearray(), raw.tell()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            if "CRC" in str(error):
                raise InputError("its gzip checksum fails, so none of its values can be trusted.") from error
            losses.append("The gzip file is cut short or damaged: lost its end, and the checksum of the rest.")
            del block[block.rfind(b"\n") + 1 or len(block) :]
        yield bytes(block)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(1 << 16)
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=31).decompress(head, 1 << 16) if head.startswith(_GZIP) else head
    return head


def is_text(head: bytes) -> bool:
    head = _UNWRITTEN.sub(b"", head).rstrip(b"\0")
    return len(head.translate(None, _CONTROL_BYTES)) >= 0.97 * len(head)


def first_rows(head: bytes, decimal: str | None = None) -> tuple[list[list[str]], str]:
    """The cells of a file's first lines, and the separator that splits them best."""
    text = head.decode("utf-8-sig", errors="replace").replace("\0", "")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
    filled = [line for line in lines if line.strip()]
    lower = filled[min(len(filled) // 2, max(len(filled) - 3, 0)) :: len(filled) // 30 + 1]
    lower = [_QUOTED.sub("0", line).strip(" ") for line in lower]
    candidates = [each for each in _SEPARATORS if each != decimal or '"' in text]
    fits = {each: fit for each in candidates if (fit := _fit(lower, each))}
    separator = max(fits, key=lambda each: (each != " ", fits[each]), default="\t")
    if separator == " ":
        lines = [line.lstrip("# ").rstrip() for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if '"' in text or separator == " ":
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    else:
        rows = [line.split(separator) if line else [] for line in lines]
    return [list(map(str.strip, row)) for row in rows], separator


def _fit(lines: list[str], separator: str) -> tuple[float, float] | None:
    """The share of numbers among the cells, and of lines that have the separator. None if few have it."""
    rows = [line.split(separator) for line in lines if separator in line]
    if len(rows) <= len(lines) / 2:
        return None
    cells = [cell for row in rows for cell in row[:10]]
    return sum(map(bool, map(_NUMBER.fullmatch, cells))) / len(cells), len(rows) / len(lines)


@dataclass(frozen=True)
class _Layout:
    separator: str
    quote: str | None
    width: int
    fewest_cells: int  # in a row that is whole
    most_cells: int


def read(path: Path, decimal: str | None = None, *, header: Header | None = None, keep_text: bool = False) -> RawTable:
    """Read a table. `header` says where its header is, for a table whose cells may all be words.

    Columns of plain numbers come as floats, unless `keep_text` is set.
    """
    size = checked_size(path, limits.MOST_BYTES, "a table")
    losses: list[str] = []
    pieces = blocks(path, losses)
    head = next(pieces).removeprefix(codecs.BOM_UTF8)
    rows, separator = first_rows(head[: 1 << 21], decimal)
    is_typed = header is not None
    header = header or find_header(rows)
    counts = [len(row) for row in rows[header.first_data_row :] if any(row)]
    if not counts:
        raise InputError("it holds no rows of numbers." if any(map(any, rows)) else "it is empty.")
    if garbled := [each for each in (*header.headings, *header.units) if "\ufffd" in each]:
        raise InputError(f"its heading '{printable(garbled[0])}' is not UTF-8 text. Save the file as CSV UTF-8.")
    usual = max(Counter(counts).items(), key=lambda pair: pair[::-1])[0]
    width = max(usual, len(header.headings))
    if width > MOST_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Samples go in rows.")
    limits.check_values(size * head.count(b"\n") * width // len(head))  # if the rest is like its start
    # `rostopic echo -p` writes its header for the first message, and arrays change their length.
    is_ros = is_ros_export(header.headings)
    if is_ros:
        width = len(header.headings)
    else:
        _check_width(rows, header, usual, separator)
    is_ragged = is_typed or sum(count < usual for count in counts[:-1]) > len(counts) / 10
    quote = '"' if b'"' in head and re.search(rb'(^|[\n\t;|, ])"', head) else None
    layout = _Layout(separator, quote, width, 1 if is_ragged else usual, MOST_COLUMNS if is_ros else width)
    keep_text = keep_text or is_typed or separator == ";" or decimal == ","
    frames, numbers, damaged = [], [], []
    line = header.first_data_row + 1
    for block in _whole_lines(chain([head], pieces), header.first_data_row, layout, losses):
        frame, lines, broken = _parse(block, layout)
        frames.append(frame if keep_text else _compact(frame))
        numbers.append(pl.Series((line + lines).astype(np.uint32)))
        damaged += (line + broken).tolist()
        line += block.count(b"\n")
        limits.check_values(line * width)
    cells = pl.concat(frames, how="vertical_relaxed")
    if len(damaged) > (0 if is_typed else max(2, cells.height / 20)):
        raise InputError(f"{len(damaged):,} row(s) do not have {width} cells. The first is row {damaged[0]}.")
    if damaged:
        losses.append(f"Skipped {len(damaged):,} row(s) that do not have {usual} cells, from row {damaged[0]} on.")
    return header.table(cells, "table", pl.concat(numbers), separator=separator, is_quoted=bool(quote), losses=losses)


def _check_width(rows: list[list[str]], header: Header, usual: int, separator: str) -> None:
    """Rows wider than the line above them are what decimal commas between commas look like."""
    first = header.first_data_row
    above = header.headings or (rows[first - 1] if first and separator == "," else ())
    is_comment = not header.headings and bool(above) and above[0].startswith("#")
    wider = [row for row in rows[first:] if any(row[len(above) :])]
    if any(above) and not is_comment and len(above) < usual and wider:
        raise InputError(
            f"its header has {len(above)} name(s), but its rows have {usual} cells. "
            + ("If its commas are decimal marks, give --decimal , " if separator == "," else "")
            + "Each column needs a name, and one separator must stand between them."
        )


def _whole_lines(pieces: Iterator[bytes], skip: int, layout: _Layout, losses: list[str]) -> Iterator[bytes]:
    """Blocks that end with a row, after the first `skip` lines."""
    rest = recent = b""
    for piece in pieces:
        text = rest + piece
        if b"\0" in text:  # the rows on both sides of a hole must not pass for one whole row
            text = _UNWRITTEN.sub(layout.separator.encode() * (layout.width + 2), text).replace(b"\0", b"")
        if b"\r" in text:
            text = re.sub(rb"\r(?!\Z)", b"\n", text.replace(b"\r\n", b"\n"))
        if skip:
            text, skip = text.split(b"\n", skip)[-1], 0
        end = text.rfind(b"\n") + 1
        if layout.quote and text.count(b'"', 0, end) % 2:
            end = text.rfind(b"\n", 0, text.rfind(b'"', 0, end)) + 1
        rest = text[end:]
        limits.check_size(len(rest), MOST_ROW_BYTES, "a row, or a cell whose quotation mark is never closed")
        if end:
            recent = text[max(end - 8192, 0) : end]
            yield text[:end]
    if _is_cut_short(rest, recent, layout):
        losses.append(f"The last line is cut short, and was skipped: '{rest[:40].decode(errors='replace')}'.")
    elif rest.strip() or not recent:
        yield rest.rstrip(b"\r\n") + b"\n"


def _is_cut_short(line: bytes, recent: bytes, layout: _Layout) -> bool:
    """Whether a last line with no line end stops in a quote, or in a cell shorter than all those above it."""
    separator = layout.separator.encode()
    if layout.quote and line.count(b'"') % 2 and b"\n" not in line:
        return True
    above = [len(row.rpartition(separator)[2]) for row in recent.split(b"\n")[1:-1]]
    return bool(line.strip()) and len(above) >= 10 and len(line.rpartition(separator)[2]) < min(above)


def _parse(block: bytes, layout: _Layout) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The cells of the whole rows, the line of each, and the lines of the rows with too few or too many cells."""
    if layout.separator == " ":
        block = re.sub(rb"(?m)^ | $", b"", re.sub(rb" +", b" ", block))
    data = np.frombuffer(block, np.uint8)
    newlines, separators = np.flatnonzero(data == ord("\n")), np.flatnonzero(data == ord(layout.separator))
    row_lines = np.arange(len(newlines))
    if layout.quote and len(quotes := np.flatnonzero(data == ord('"'))):
        if len(quotes) % 2:
            raise InputError("it has a quotation mark that is never closed.")
        row_lines = row_lines[np.searchsorted(quotes, newlines) % 2 == 0]
        separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
    ends = newlines[row_lines] + 1
    lengths = np.diff(ends, prepend=0)
    cells = np.diff(np.searchsorted(separators, ends), prepend=0) + 1
    cells -= (cells > layout.most_cells) & (data[ends - 2] == ord(layout.separator))
    is_whole = (cells >= layout.fewest_cells) & (cells <= layout.most_cells) & (lengths > 1)
    is_blank = re.compile(rb"[\s,;|]*$|#|```").match
    damaged = [row for row in np.flatnonzero(~is_whole) if not is_blank(block, ends[row] - lengths[row], ends[row])]
    if not is_whole.all():
        block = data[np.repeat(is_whole, lengths)].tobytes()
    first_line = layout.separator.join(map(str, range(layout.width))).encode() + b"\n"
    dialect: dict[str, Any] = {"separator": layout.separator, "quote_char": layout.quote, "encoding": "utf8-lossy"}
    with limits.refusing("its quotation marks do not pair up"):
        frame = pl.read_csv(first_line + block, infer_schema=False, truncate_ragged_lines=True, **dialect)
    if frame.height != is_whole.sum():
        raise InputError("its quotation marks do not pair up.")
    return frame, row_lines[is_whole], row_lines[damaged]


def _compact(frame: pl.DataFrame) -> pl.DataFrame:
    """Columns of plain numbers as floats, which take half the memory of text."""
    floats = frame.cast(pl.Float64, strict=False)
    pairs = zip(frame.get_columns(), floats.get_columns(), strict=True)
    return pl.DataFrame([text if number.null_count() > text.null_count() else number for text, number in pairs])
