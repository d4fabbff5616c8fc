"""Text with a sample on each line, as a sketch prints it: `12,-3,250`, `(12, -3, 250)` or `X: 1.2  Y: -0.3 m/s^2`."""

import io
import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.protocols.frames import wrong_width
from limphome.hil.rig.sources.source import NOTHING, Block

LONGEST_LINE = 2048
MANY_LINES = 16
AGREEING = 3  # so many lines of one shape are samples; fewer may be a banner, or a line that was cut
MISFITS = 100  # so many lines with another count of numbers are no accident

_SEPARATORS = b',;|:="()[]{}'
_SPOILERS = b"_\x1c\x1d\x1e\x1f"  # Python would read 1_0 as ten, and NumPy takes the others for spaces
_SPACED = bytes.maketrans(_SEPARATORS + _SPOILERS, b" " * len(_SEPARATORS) + b"?" * len(_SPOILERS))
_WORD = re.compile(rb"((?<![\w.])(?!(?:nan|inf)\b)[A-Za-z\xc2][\w./^\xb0-\xc2]*|(?<=\d)m?g\b)")  # with ², ° and µ
_LABEL = re.compile(rb'([A-Za-z][\w.]*(?: ?[(\[][\w/^]+[)\]])?)"? ?[:=]')
_HEADING = re.compile(r"[^\W\d][^\x00-\x1f\ufffd]*")


class Shape(NamedTuple):
    """What the lines of one kind share: their labels and units, and their count of numbers."""

    words: tuple[bytes, ...]
    width: int


class LineDecoder:
    """Once samples have begun, a line that cannot be read counts as a lost one. Comments and messages do not."""

    counts_samples = False

    def __init__(self, columns: Sequence[str], usual_columns: Sequence[str]) -> None:
        self.columns, self._usual = columns, usual_columns
        self._shape: Shape | None = None  # that of a sample
        self._early: deque[tuple[bytes, Shape]] = deque(maxlen=4 * MISFITS)  # the lines until that is known
        self._rest, self._count, self._misfits = b"", 0, 0

    def restart(self) -> None:
        self._rest = b""

    def __call__(self, data: bytes) -> Block:
        whole, _, rest = (self._rest + data).replace(b"\r", b"\n").rpartition(b"\n")
        self._rest = rest[: LONGEST_LINE + 1]
        lines = [line for line in whole.split(b"\n") if line.strip() and not line.startswith(b"#")]
        if not self._shape:
            lines = self._await_samples(lines)
        if self._shape and (values := _read_together(lines, self._shape)) is not None:
            self._count, self._misfits = self._count + len(values), 0
            return Block(values, np.arange(self._count - len(values), self._count))
        rows, numbers = [], []
        for line in lines:
            words, row = _read(line)
            if (words, len(row)) == self._shape:
                rows.append(row)
                numbers.append(self._count)
                self._count, self._misfits = self._count + 1, 0
            elif self._count:
                self._pass_over(line, words, len(row))
        return Block(np.array(rows), np.array(numbers)) if rows else NOTHING

    def _await_samples(self, lines: list[bytes]) -> list[bytes]:
        """No lines until the shape of a sample is known, and then all so far."""
        for place, line in enumerate(lines):
            words, row = _read(line)
            self._early.append((line, Shape(words, len(row))))
            if row and self._is_a_sample(*self._early[-1]):
                self._shape = self._early[-1][1]
                return [each for each, _ in self._early] + lines[place + 1 :]
        return []

    def _is_a_sample(self, line: bytes, shape: Shape) -> bool:
        shapes = [each for _, each in self._early]
        if shapes.count(shape) < AGREEING:
            return False
        labels = [each.decode() for each in _LABEL.findall(line)]
        headers = [_headings(each) for each, _ in reversed(self._early) if not _LABEL.search(each)]
        choices = [self.columns] if self.columns else [labels, *headers, self._usual]
        if not (columns := next((each for each in choices if len(each) == shape.width), ())):
            if shapes.count(shape) < MISFITS:
                return False
            if expected := self.columns or self._usual:
                raise wrong_width(shape.width, expected)
            raise InputError(f"it sends {shape.width} values a line, and no header. Name them with --columns.")
        for other, its in self._early:
            if its != shape and its.width == shape.width and shapes.count(its) >= AGREEING - 1:
                raise InputError(f"it sends two kinds of line, {other!r} and {line!r}. Print a sample on one line.")
        self.columns = columns
        return True

    def _pass_over(self, line: bytes, words: tuple[bytes, ...], width: int) -> None:
        assert self._shape
        self._misfits += width not in (0, self._shape.width)
        if self._misfits >= MISFITS:
            raise wrong_width(width, self.columns)
        is_a_message = words[:1] != self._shape.words[:1] if words else _headings(line)
        self._count += not is_a_message


def _read_together(lines: list[bytes], shape: Shape) -> np.ndarray | None:
    """The values of many lines, several times faster than one by one, if all are bare numbers of this shape."""
    if not shape.words and len(lines) >= MANY_LINES and max(map(len, lines)) <= LONGEST_LINE:
        with suppress(ValueError):
            text = b"\n".join(lines).translate(_SPACED).decode("ascii")
            values = np.loadtxt(io.StringIO(text), comments=None, ndmin=2)
            return values if values.shape == (len(lines), shape.width) else None
    return None


def _read(line: bytes) -> tuple[tuple[bytes, ...], list[float]]:
    """A line's words and numbers, or neither. Only a line with labels may have words."""
    if len(line) <= LONGEST_LINE:
        try:
            return (), list(map(float, line.translate(_SPACED).split()))
        except ValueError:
            if _LABEL.search(line):
                pieces = _WORD.split(line)
                with suppress(ValueError):
                    return tuple(pieces[1::2]), list(map(float, b" ".join(pieces[::2]).translate(_SPACED).split()))
    return (), []


def _headings(line: bytes) -> list[str]:
    cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", line.decode("utf-8-sig", "replace").strip())]
    return cells if len(line) <= LONGEST_LINE and all(map(_HEADING.fullmatch, cells)) else []


def encode_lines(values: np.ndarray) -> bytes:
    line = ",".join(["%.12g"] * values.shape[1]) + "\n"
    return (line * len(values) % tuple(values.ravel().tolist())).encode()
