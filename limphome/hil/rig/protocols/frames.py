"""The binary frames that carry samples from a rig and commands to it. docs/rig.md has the layout."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.sources.source import NOTHING, Block

SYNC, VERSION = b"\xa5\x5a", 1
INTEGERS, FLOATS, COMMANDS = b"h", b"f", b"c"
MOST_PAYLOAD_BYTES = 1400  # so that a frame fits in one Ethernet packet
FULL_COMMAND = 10_000
LATE_SAMPLES = 4096  # a frame from less far back is a repeat, or was overtaken

_HEADER = struct.Struct("<2sBcBBI")  # sync, version, kind, columns, rows, number; then a check byte
_TYPES: dict[bytes, np.dtype] = {INTEGERS: np.dtype("<i2"), FLOATS: np.dtype("<f4"), COMMANDS: np.dtype("<i2")}
_WRAP = 1 << 32


class Frame(NamedTuple):
    kind: bytes
    number: int
    values: np.ndarray  # (rows, columns)


def encode(kind: bytes, number: int, values: np.ndarray) -> bytes:
    """The rows of `values` in as few frames as will hold them. `number` is that of the first row."""
    values = values.astype(_TYPES[kind])
    most_rows, frames = min(255, MOST_PAYLOAD_BYTES // (values.shape[1] * values.itemsize)), []
    for start in range(0, len(values), most_rows):
        rows = values[start : start + most_rows]
        header = _HEADER.pack(SYNC, VERSION, kind, rows.shape[1], len(rows), (number + start) % _WRAP)
        body = header + bytes([crc32(header) & 0xFF]) + rows.tobytes()
        frames.append(body + crc32(body).to_bytes(4, "little"))
    return b"".join(frames)


def encode_command(shares: Sequence[float], timeout_s: float, samples_heard: int) -> bytes:
    """Each actuator's share of its full travel, which the rig may hold for `timeout_s`."""
    return encode(COMMANDS, samples_heard, np.rint([[1000 * timeout_s, *np.multiply(shares, FULL_COMMAND)]]))


class FrameParser:
    """Finds whole frames in a stream that is split anywhere, and passes over all else."""

    def __init__(self) -> None:
        self._rest = b""

    def __call__(self, data: bytes) -> list[Frame]:
        return list(self._frames(self._rest + data))

    def _frames(self, data: bytes) -> Iterator[Frame]:
        position = 0
        while (start := data.find(SYNC, position)) >= 0 and (payload := start + _HEADER.size + 1) <= len(data):
            _, version, kind, columns, rows, number = _HEADER.unpack_from(data, start)
            size = rows * columns * _TYPES[kind].itemsize if kind in _TYPES else 0
            position = start + 1
            if not 0 < size <= MOST_PAYLOAD_BYTES or crc32(data[start : payload - 1]) & 0xFF != data[payload - 1]:
                continue
            if (end := payload + size) + 4 > len(data):
                break
            if crc32(data[start:end]) == int.from_bytes(data[end : end + 4], "little"):
                if version != VERSION:
                    raise InputError(f"its frames have version {version}, and this limphome reads {VERSION}.")
                yield Frame(kind, number, np.frombuffer(data[payload:end], _TYPES[kind]).reshape(rows, columns))
                position = end + 4
        self._rest = data[start if start >= 0 else max(position, len(data) - 1) :]


class FrameDecoder:
    """From frames to samples, numbered as the device counted them."""

    counts_samples = True

    def __init__(self, columns: Sequence[str], usual_columns: Sequence[str]) -> None:
        self.columns = columns or usual_columns
        if not self.columns:
            raise InputError("Frames carry no names. Give them with --columns, such as X,Y,Z.")
        self._parse = FrameParser()
        self._next: int | None = None

    def restart(self) -> None:
        self._parse = FrameParser()

    def __call__(self, data: bytes) -> Block:
        values, numbers = [], []
        for kind, number, rows in self._parse(data):
            self._next = number if self._next is None else self._next
            ahead = (number - self._next + _WRAP // 2) % _WRAP - _WRAP // 2
            if kind == COMMANDS or (number and -LATE_SAMPLES < ahead < 0):  # at 0, the device has restarted
                continue
            if rows.shape[1] != len(self.columns):
                raise wrong_width(rows.shape[1], self.columns)
            self._next += ahead + len(rows)
            values.append(rows)
            numbers.append(np.arange(self._next - len(rows), self._next))
        return Block(np.concatenate(values), np.concatenate(numbers)) if values else NOTHING


def wrong_width(width: int, columns: Sequence[str]) -> InputError:
    return InputError(
        f"it sends {width} values a sample, and {len(columns)} are expected ({', '.join(columns)}). "
        "Name every value with --columns; '-' skips one."
    )
