"""The records of an ArduPilot DataFlash log, binary or text.

A log describes itself: a FMT record gives a message's name, fields and their types, a letter each.
A binary record is the bytes A3 95, the message's number, then its fields. It has no checksum.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from limphome.core.errors import import_extra
from limphome.recordings import progress
from limphome.recordings.logs import framing
from limphome.recordings.logs.messages import Messages

MAGIC = b"\xa3\x95"
_FMT = re.compile(MAGIC + rb"\x80(.)(.)([\w\0]{4})([a-zA-Z\0]{16})([ -~\0]{64})", re.DOTALL)
_FMT_NUMBER, _FMT_LENGTH = 0x80, 89


@dataclass(frozen=True)
class Format:
    number: int
    name: str
    letters: str
    fields: tuple[str, ...]


@dataclass
class DataFlash:
    """A log's messages. In a text log, the scales that go with type letters are already applied."""

    is_text: bool
    messages: dict[Format, Messages] = field(default_factory=dict)
    records: int = 0
    losses: list[str] = field(default_factory=list)

    def scales(self, layout: Format) -> dict[str, float]:
        """The factor for each field that is stored in hundredths or the like."""
        pairs = zip(layout.fields, layout.letters, strict=True)
        return {name: scale for name, letter in pairs if (scale := _letters()[letter][1])}


@cache
def _letters() -> dict[str, tuple[np.dtype, float | None]]:
    """pymavlink's table of type letters, as NumPy types and scales."""
    table = import_extra("pymavlink.DFReader", "logs").FORMAT_TO_STRUCT
    types = {
        letter: (np.dtype(f"S{code[:-1]}" if code.endswith("s") else f"<{code}"), scale)
        for letter, (code, scale, _) in table.items()
    }
    return types | {"a": (np.dtype(("<i2", 32)), None)}


def _format(number: int, name: str, letters: str, labels: str) -> Format | None:
    """A message's format, or None if its letters are unknown. Fields that lack a name of their own get one."""
    if not name or not _letters().keys() >= set(letters):
        return None
    given = [label.strip() for label in labels.split(",")] + [""] * len(letters)
    fields = [
        label if label and label not in given[:index] else f"field{index + 1}"
        for index, label in enumerate(given[: len(letters)])
    ]
    return Format(number, name, letters, tuple(fields))


def read_binary(path: Path) -> DataFlash:
    reader = _BinaryReader(path.stat().st_size)
    reader.log.losses += framing.scan(path, reader.take)
    return reader.log


class _BinaryReader:
    def __init__(self, size: int) -> None:
        self.log = DataFlash(is_text=False)
        self.definitions: dict[int, re.Match[bytes]] = {}
        self.lengths = np.zeros(256, np.int64)
        self.lengths[_FMT_NUMBER] = _FMT_LENGTH
        self.known: dict[bytes, Messages | None] = {}
        self.bytes_left = size

    def take(self, data: np.ndarray, stop: int) -> tuple[np.ndarray, np.ndarray, int]:
        starts = np.flatnonzero(data[:stop] == MAGIC[0])
        starts = starts[data[starts + 1] == MAGIC[1]]
        numbers = data[starts + 2]
        stop = self._define(data, starts[numbers == _FMT_NUMBER], stop)
        ends = starts + self.lengths[numbers]
        # With no checksum, the sign of a whole record is that another one, or the end of the log, follows it.
        is_whole = (data[ends] == MAGIC[0]) & (data[ends + 1] == MAGIC[1])
        if self.bytes_left < len(data):
            is_whole |= ends >= len(data[: self.bytes_left].tobytes().rstrip(framing.PADDING + MAGIC[:1]))
        is_whole &= (ends > starts) & (starts < stop) & (ends <= self.bytes_left)
        starts, ends = starts[is_whole], ends[is_whole]
        kept = framing.without_overlaps(starts, ends)
        starts, ends = starts[kept], ends[kept]
        for number, rows in framing.groups(data[starts + 2]):
            if number != _FMT_NUMBER and (messages := self._messages(number)):
                records = framing.gather(data, starts[rows] + 3, messages.dtype.itemsize)
                messages.add(records.view(messages.dtype)[:, 0], self.log.records + rows)
        self.log.records += len(starts)
        self.bytes_left -= max(stop, int(ends[-1]) if len(ends) else 0)
        return starts, ends, stop

    def _define(self, data: np.ndarray, starts: np.ndarray, stop: int) -> int:
        """Learn from FMT records, up to one that gives a number a new meaning. Returns where that is."""
        for start in starts.tolist():
            if definition := _FMT.match(data[start : start + _FMT_LENGTH].tobytes()):
                number, length = ord(definition[1]), ord(definition[2])
                if number == _FMT_NUMBER or length < 3:
                    continue
                if start and self.definitions.get(number, definition)[0] != definition[0]:
                    return start
                self.definitions[number], self.lengths[number] = definition, length
        return stop

    def _messages(self, number: int) -> Messages | None:
        """Where the records of this number go, or None if their format makes no sense."""
        definition = self.definitions[number]
        if definition[0] not in self.known:
            self.known[definition[0]] = None
            name, letters, labels = (part.partition(b"\0")[0].decode() for part in definition.groups()[2:])
            layout = _format(number, name, letters, labels)
            types = [_letters()[letter][0] for letter in letters] if layout else []
            if layout and types and sum(each.itemsize for each in types) == self.lengths[number] - 3:
                dtype = np.dtype(list(zip(layout.fields, types, strict=True)))
                self.known[definition[0]] = self.log.messages.setdefault(layout, Messages(name, dtype))
            elif letters:
                self.log.losses.append(f"Skipped the {name} messages: their format, {letters}, does not fit.")
        return self.known[definition[0]]


def read_text(path: Path) -> DataFlash:
    """A log as Mission Planner or MAVProxy writes it out: a record a line, with commas between its fields."""
    log = DataFlash(is_text=True)
    formats: dict[str, Format] = {}
    damaged = 0
    with (
        path.open(encoding="utf-8-sig", errors="replace") as file,
        progress.reading(path) as advance,
    ):
        while lines := file.readlines(framing.BLOCK_BYTES):
            advance(sum(map(len, lines)))
            if not lines[-1].endswith("\n"):
                log.losses.append(f"The file is cut short: lost its last line, '{lines.pop()[:40]}'.")
            by_name = defaultdict(list)
            for index, line in enumerate(lines):
                by_name[line.partition(",")[0]].append(index)
            for index in by_name.pop("FMT", ()):
                _, number, _, name, letters, labels = map(str.strip, (lines[index] + ",,,,").split(",", 5))
                if number.isdigit() and (layout := _format(int(number), name, letters, labels)):
                    formats[name] = layout
            for name, rows in by_name.items():
                if name not in formats:
                    is_preamble = not log.records and rows[0] < 10
                    damaged += 0 if is_preamble or name.isspace() else len(rows)
                elif formats[name].letters:
                    damaged += _add_lines(log, formats[name], lines, rows)
            log.records += len(lines)
    if damaged:
        log.losses.append(f"Skipped {damaged:,} damaged line(s).")
    return log


def _add_lines(log: DataFlash, layout: Format, lines: list[str], rows: list[int]) -> int:
    """Parse the lines of one message, and return how many could not be."""
    # Flight modes are written as words, and all numbers are taken as floats because some are written so.
    types = ["S64" if letter in "nNZM" else ("<f8", 32) if letter == "a" else "<f8" for letter in layout.letters]
    dtype = np.dtype(list(zip(layout.fields, types, strict=True)))
    messages = log.messages.setdefault(layout, Messages(layout.name, dtype))
    cells = len(layout.letters) + 31 * layout.letters.count("a")
    texts = [lines[row] for row in rows]
    if "a" in layout.letters:
        texts = [re.sub(r"[\s,\[\]]+", ",", text) for text in texts]
    elif set(layout.letters) & set("nNZM"):
        texts = [text.encode("ascii", "replace").decode() for text in texts]

    def add(first: int, last: int) -> int:
        try:
            columns = range(1, cells + 1)
            records = np.loadtxt(texts[first:last], dtype, None, ",", usecols=columns, ndmin=1)
        except ValueError:
            middle = (first + last) // 2
            return 1 if middle == first else add(first, middle) + add(middle, last)
        messages.add(records, log.records + np.array(rows[first:last]))
        return 0

    return add(0, len(rows))
