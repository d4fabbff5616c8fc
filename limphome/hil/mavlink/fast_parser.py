"""A parser for the stream from a SITL of ours, where pymavlink's own would cost more than the physics.

Messages of plain numbers become named tuples, laid out by pymavlink's definitions and with no checksum tested.
The rest go through pymavlink.
"""

from collections import namedtuple
from collections.abc import Callable
from functools import cache
from typing import Any

from limphome.hil.mavlink.link import mavutil
from limphome.recordings.logs.tlog import MAGIC_1, MAGIC_2

_HEADER_BYTES, _CHECKSUM_BYTES, _OLD_HEADER_BYTES = 10, 2, 6


class FastParser:
    def __init__(self, mav: Any) -> None:
        self._mav, self._rest = mav, b""

    def __call__(self, data: bytes) -> list[Any]:
        """The messages that these bytes complete."""
        data, start, messages = self._rest + data, 0, []
        while start + 1 < len(data):
            if (magic := data[start]) not in (MAGIC_1, MAGIC_2):  # the banner that it prints as it boots
                start += 1
                continue
            end = start + data[start + 1] + _CHECKSUM_BYTES + (_HEADER_BYTES if magic == MAGIC_2 else _OLD_HEADER_BYTES)
            if end > len(data):
                break
            packet, start = data[start:end], end
            decode = _decoder(packet[7:10]) if magic == MAGIC_2 else None
            messages.append(decode(packet) if decode else self._mav.decode(bytearray(packet)))
        self._rest = data[start:]
        return messages


@cache
def _decoder(number: bytes) -> Callable[[bytes], Any] | None:
    definition = mavutil().mavlink.mavlink_map.get(int.from_bytes(number, "little"))
    if not definition or any(definition.array_lengths):
        return None
    unpack, size, make = definition.unpacker.unpack, definition.unpacker.size, tuple.__new__
    like_pymavlink = {
        "fieldnames": frozenset(definition.fieldnames),
        "get_type": lambda message: definition.msgname,
        "get_msgbuf": lambda message: message[-1],
        "get_srcSystem": lambda message: message[-1][5],
        "get_srcComponent": lambda message: message[-1][6],
    }
    fields = namedtuple("fields", [*definition.ordered_fieldnames, "packet"], rename=True)  # type: ignore[misc]
    message_type = type(definition.msgname, (fields,), like_pymavlink | {"__slots__": ()})

    def decode(packet: bytes) -> Any:
        payload = packet[_HEADER_BYTES:-_CHECKSUM_BYTES].ljust(size, b"\0")  # zeros at the end are not sent
        return make(message_type, (*unpack(payload[:size]), packet))

    return decode
