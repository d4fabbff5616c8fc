"""Text with a sample on each line, as a sketch prints it: `12,-3,250`, with tabs or spaces, or `x:12 y:-3`."""

import re
from collections.abc import Sequence

import numpy as np

from limphome.errors import InputError
from limphome.hil.rig.frames import wrong_width
from limphome.hil.rig.source import NOTHING, Block

LONGEST_LINE = 2048
MISFITS = 100  # so many lines in a row with another count of numbers are no accident

_SPACED = bytes.maketrans(b",;_", b"  ?")  # Python would read 1_0 as ten
_LABEL = re.compile(rb"([A-Za-z][\w.]*) ?[:=]")
_HEADING = re.compile(r"[^\W\d][^\x00-\x1f\ufffd]*")


class LineDecoder:
    """Once samples have begun, a line that cannot be read counts as a lost one. Comments and headers do not."""

    counts_samples = False

    def __init__(self, columns: Sequence[str], usual_columns: Sequence[str]) -> None:
        self.columns, self._usual = columns, usual_columns
        self._header: list[str] = []
        self._rest, self._count, self._misfits = b"", 0, 0

    def restart(self) -> None:
        self._rest = b""

    def __call__(self, data: bytes) -> Block:
        *lines, rest = (self._rest + data).replace(b"\r", b"\n").split(b"\n")
        self._rest = rest[: LONGEST_LINE + 1]
        rows, numbers = [], []
        for line in lines:
            if not line.strip() or line.startswith(b"#"):
                continue
            row = _numbers(line)
            if row and self._fits(row, line):
                rows.append(row)
                numbers.append(self._count)
            elif header := _headings(line):
                self._header = header
                continue
            elif not self._count:
                continue
            self._count += 1
        return Block(np.array(rows), np.array(numbers)) if rows else NOTHING

    def _fits(self, row: list[float], line: bytes) -> bool:
        if not self.columns:
            labels = [each.decode() for each in _LABEL.findall(line)]
            self.columns = next((each for each in (labels, self._header, self._usual) if len(each) == len(row)), ())
        self._misfits = 0 if len(row) == len(self.columns) else self._misfits + 1
        if self._misfits >= MISFITS:
            if expected := self.columns or self._usual:
                raise wrong_width(len(row), expected)
            raise InputError(f"it sends {len(row)} values a line, and no header. Name them with --columns.")
        return not self._misfits


def _numbers(line: bytes) -> list[float]:
    if len(line) > LONGEST_LINE:
        return []
    try:
        return list(
            map(float, (_LABEL.sub(b" ", line) if b":" in line or b"=" in line else line).translate(_SPACED).split())
        )
    except ValueError:
        return []


def _headings(line: bytes) -> list[str]:
    cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", line.decode("utf-8-sig", "replace").strip())]
    return cells if len(line) <= LONGEST_LINE and all(map(_HEADING.fullmatch, cells)) else []


def encode_lines(values: np.ndarray) -> bytes:
    line = ",".join(["%.12g"] * values.shape[1]) + "\n"
    return (line * len(values) % tuple(values.ravel().tolist())).encode()
