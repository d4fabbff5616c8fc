"""Serial ports and UDP sockets, and the source that decodes their bytes."""

import re
import select
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from limphome.errors import InputError, import_extra, suggest
from limphome.hil.mavlink.link import LOOPBACK
from limphome.hil.rig.frames import FrameDecoder
from limphome.hil.rig.lines import LineDecoder
from limphome.hil.rig.source import WAIT_S, Block, Source, SourceOptions
from limphome.hil.rig.witmotion import WitMotionDecoder

DECODERS: dict[str, Any] = {"text": LineDecoder, "frames": FrameDecoder, "witmotion": WitMotionDecoder}
DEFAULT_BAUD = 115_200
GIBBERISH_S = 3.0  # how long bytes may keep coming before the first sample
MOST_DATAGRAMS = 256  # in one read


class SerialLink:
    """`PORT[,BAUD]`."""

    def __init__(self, address: str) -> None:
        device, _, baud = address.partition(",")
        if not device or (baud and not (baud.isdecimal() and 0 < int(baud) < 2**31)):
            raise InputError(
                f"'{address}' is no serial port. Give one such as serial:/dev/ttyACM0 or serial:COM3,921600."
            )
        serial = import_extra("serial", "hil")
        self._port = serial.Serial(None, int(baud or DEFAULT_BAUD), timeout=WAIT_S, write_timeout=0, exclusive=True)
        self._port.port = device
        self._port._reset_input_buffer = lambda: None  # opening would throw away the samples that wait

    def open(self) -> None:
        self._port.open()

    def read(self) -> bytes:
        first = self._port.read(1)
        return first and first + self._port.read(self._port.in_waiting)

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()


class UdpLink:
    """`[HOST:]PORT`, to listen on or to send to. A listener answers whoever sent to it last."""

    def __init__(self, address: str, listens: bool = True, carries_lines: bool = False) -> None:
        match = re.fullmatch(r"(?:([\w.-]+):)?(\d+)", address)
        if not match or not 0 < int(match[2]) < 65536:
            raise InputError(f"'{address}' is no UDP address. Give udp:PORT, or udp:HOST:PORT.")
        self._address, self._listens, self._carries_lines = (
            (match[1] or LOOPBACK, int(match[2])),
            listens,
            carries_lines,
        )
        self._peer = None if listens else self._address

    def open(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 21)
        if self._listens:
            self._socket.bind(self._address)

    def read(self, wait_s: float = WAIT_S) -> bytes:
        datagrams: list[bytes] = []
        if select.select([self._socket], [], [], wait_s)[0]:
            with suppress(BlockingIOError, ConnectionError):
                while len(datagrams) < MOST_DATAGRAMS:
                    data, sender = self._socket.recvfrom(65536)
                    self._peer = sender if self._listens else self._peer
                    datagrams.append(data + b"\n" if self._carries_lines and b"\n" not in data else data)
        return b"".join(datagrams)

    def write(self, data: bytes) -> None:
        if self._peer:
            self._socket.sendto(data, self._peer)

    def close(self) -> None:
        self._socket.close()


class DecodedSource(Source):
    def __init__(self, kind: str, address: str, options: SourceOptions, usual_columns: Sequence[str]) -> None:
        self._format = options.format or "text"
        if self._format not in DECODERS:
            raise InputError(f"There is no format '{self._format}'. {suggest(self._format, DECODERS)}")
        self._link = SerialLink(address) if kind == "serial" else UdpLink(address, True, self._format == "text")
        self._decode = DECODERS[self._format](options.columns, usual_columns)
        self.columns, self.counts_samples = self._decode.columns, self._decode.counts_samples
        self._gibberish_since_s: float | None = None
        self._has_decoded = False

    def open(self) -> None:
        self._link.open()
        self._decode.restart()

    def read(self) -> Block:
        data = self._link.read()
        block = self._decode(data)
        self.columns = self._decode.columns
        self._has_decoded |= len(block.values) > 0
        if data and not self._has_decoded:
            self._gibberish_since_s = self._gibberish_since_s or time.perf_counter()
            if time.perf_counter() > self._gibberish_since_s + GIBBERISH_S:
                raise InputError(
                    f"it sends {data[:40]!r}, which is no sample in the format '{self._format}'. "
                    "Check --format, --columns and the baud rate."
                )
        return block

    def write(self, data: bytes) -> None:
        self._link.write(data)

    def close(self) -> None:
        self._link.close()
