"""WitMotion's serial packets: 0x55, a type, four little-endian int16 and an 8-bit sum."""

import struct
from collections.abc import Sequence

import numpy as np

from limphome.hil.rig.sources.source import NOTHING, Block

START, ACCELERATION, PACKET_BYTES = 0x55, 0x51, 11
G_PER_COUNT = 16 / 32768
COLUMNS = ("X [g]", "Y [g]", "Z [g]")


class WitMotionDecoder:
    """Takes the acceleration packets. They have no counter, so only one with a wrong sum is known to be lost."""

    counts_samples = False
    columns: Sequence[str] = COLUMNS

    def __init__(self, columns: Sequence[str], usual_columns: Sequence[str]) -> None:
        self._rest, self._count = b"", 0

    def restart(self) -> None:
        self._rest = b""

    def __call__(self, data: bytes) -> Block:
        data, position, rows, numbers = self._rest + data, 0, [], []
        while 0 <= (start := data.find(START, position)) <= len(data) - PACKET_BYTES:
            *body, check = data[start : start + PACKET_BYTES]
            is_whole = body[1] >> 4 == 5 and sum(body) & 0xFF == check
            if body[1] == ACCELERATION:
                if is_whole:
                    rows.append(struct.unpack_from("<3h", data, start + 2))
                    numbers.append(self._count)
                self._count += 1
            position = start + (PACKET_BYTES if is_whole else 1)
        self._rest = data[start:] if start >= 0 else b""
        return Block(np.array(rows) * G_PER_COUNT, np.array(numbers)) if rows else NOTHING


def encode_packets(accelerations_g: np.ndarray) -> bytes:
    counts = np.clip(np.rint(accelerations_g / G_PER_COUNT), -32768, 32767).astype(int)
    bodies = (struct.pack("<BB4h", START, ACCELERATION, *row, 0) for row in counts)
    return b"".join(body + bytes([sum(body) & 0xFF]) for body in bodies)
