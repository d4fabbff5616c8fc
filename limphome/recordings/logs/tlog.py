"""The packets of a MAVLink telemetry log, laid out by pymavlink's message definitions.

Each packet follows eight bytes of big-endian microseconds, the time at which the ground station got it.
"""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import import_extra
from limphome.recordings.logs import framing
from limphome.recordings.logs.messages import Messages

MAGIC_1, MAGIC_2 = 0xFE, 0xFD  # the first byte of a packet, in each version of the protocol
STAMP_BYTES = 8
_SIGNATURE_BYTES = 13


@dataclass
class Tlog:
    """A log's messages by (system, component, message number), and the wall-clock time of every packet."""

    messages: dict[tuple[int, int, int], Messages] = field(default_factory=dict)
    received_us: bytearray = field(default_factory=bytearray)
    losses: list[str] = field(default_factory=list)
    unknown: int = 0  # packets of messages that pymavlink does not define

    def take(self, data: np.ndarray, stop: int) -> tuple[np.ndarray, np.ndarray, int]:
        """A block, for `framing.scan`."""
        first_bytes = data[STAMP_BYTES : STAMP_BYTES + stop]
        starts = np.flatnonzero((first_bytes == MAGIC_1) | (first_bytes == MAGIC_2))
        starts = starts[data[starts] == 0]  # as it is in any stamp for 2,000 years
        head = framing.gather(data, starts + STAMP_BYTES, 10).astype(np.int64)
        is_new, sizes = head[:, 0] == MAGIC_2, head[:, 1]
        payloads = starts + STAMP_BYTES + np.where(is_new, 10, 6)
        ends = payloads + sizes + 2 + _SIGNATURE_BYTES * (is_new & (head[:, 2] & 1 == 1))
        senders = np.where(is_new, head[:, 5] << 8 | head[:, 6], head[:, 3] << 8 | head[:, 4])
        numbers = np.where(is_new, head[:, 7] | head[:, 8] << 8 | head[:, 9] << 16, head[:, 5])
        seeds = _checksum_seeds()[np.minimum(numbers, len(_checksum_seeds()) - 1)]
        is_good = (seeds >= 0) & _checksums_match(data, starts + STAMP_BYTES + 1, payloads + sizes, seeds)
        # The checksum of an unknown message cannot be tested, but a like stamp and a packet should follow it.
        is_foreign = (seeds < 0) & np.isin(data[ends + STAMP_BYTES], (MAGIC_1, MAGIC_2))
        stamp, next_stamp = (framing.gather(data, each[is_foreign], 4) for each in (starts, ends))
        is_foreign[is_foreign] = (stamp == next_stamp).all(axis=1)
        kept = np.flatnonzero(is_good | is_foreign)
        kept = kept[framing.without_overlaps(starts[kept], ends[kept])]
        good = kept[is_good[kept]]
        self.unknown += len(kept) - len(good)
        for key, rows in framing.groups(senders[good] << 24 | numbers[good]):
            messages = self._messages(key >> 32, key >> 24 & 0xFF, key & 0xFFFFFF)
            records = framing.gather(data, payloads[good[rows]], messages.dtype.itemsize)
            records[np.arange(records.shape[1]) >= sizes[good[rows], None]] = 0  # zeros at the end are not sent
            messages.add(records.view(messages.dtype)[:, 0], len(self.received_us) // 8 + rows)
        self.received_us += framing.gather(data, starts[good], STAMP_BYTES).tobytes()
        return starts[kept], ends[kept], stop

    def _messages(self, system: int, component: int, number: int) -> Messages:
        if (system, component, number) not in self.messages:
            definition = definitions()[number]
            self.messages[system, component, number] = Messages(definition.msgname, _dtype(definition))
        return self.messages[system, component, number]


def read_packets(path: Path) -> Tlog:
    log = Tlog()
    log.losses += framing.scan(path, log.take)
    return log


@cache
def definitions() -> dict[int, Any]:
    """pymavlink's class for each message number, in all the dialects that it knows."""
    return import_extra("pymavlink.dialects.v20.all", "logs").mavlink_map


def _dtype(definition: Any) -> np.dtype:
    codes = re.findall(r"(\d*)([a-zA-Z])", definition.unpacker.format)
    types = [
        f"S{count or 1}" if code in "sc" else (f"<{code}", int(count)) if count else f"<{code}" for count, code in codes
    ]
    return np.dtype(list(zip(definition.ordered_fieldnames, types, strict=True)))


@cache
def _checksum_seeds() -> np.ndarray:
    """The extra byte that goes into the checksum of each message number, or -1 for an unknown one."""
    seeds = np.full(max(definitions()) + 2, -1)
    seeds[list(definitions())] = [each.crc_extra for each in definitions().values()]
    return seeds


@cache
def _checksum_table() -> np.ndarray:
    """CRC-16/MCRF4XX of each byte."""
    table = np.arange(256, dtype=np.uint16)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint16(0x8408)
    return table


def _checksums_match(data: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Whether each packet's checksum holds. All advance a byte at a time, sorted so that short ones drop out."""
    table = _checksum_table()
    order = np.argsort((firsts - lasts).astype(np.int16), kind="stable")
    starts, lengths = firsts[order], (lasts - firsts)[order]
    sums = np.full(len(order), 0xFFFF, np.uint16)
    still_going = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0)))
    for offset, count in enumerate(still_going.tolist()):
        part = sums[:count]
        part[:] = (part >> 8) ^ table.take(part.astype(np.uint8) ^ data[offset:].take(starts[:count]))
    sums[order] = sums.copy()
    sums = (sums >> 8) ^ table[(sums ^ seeds) & 0xFF]
    return sums == data[lasts] | data[lasts + 1].astype(np.uint16) << 8
