"""Serial ports and UDP sockets, and the source that decodes their bytes."""

import errno
import math
import os
import re
import select
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from limphome.core.errors import InputError, import_extra, suggest
from limphome.hil.mavlink.link import LOOPBACK
from limphome.hil.rig.protocols.frames import FrameDecoder
from limphome.hil.rig.protocols.lines import LineDecoder
from limphome.hil.rig.protocols.witmotion import WitMotionDecoder
from limphome.hil.rig.sources.source import WAIT_S, Block, Source, SourceOptions

DECODERS: dict[str, Any] = {"text": LineDecoder, "frames": FrameDecoder, "witmotion": WitMotionDecoder}
DEFAULT_BAUD = 115_200
GIBBERISH_S, GIBBERISH_BYTES = 3.0, 500  # how long, and how much, a device may talk before its first sample
PAUSE_S = 1.0  # after such a pause, as when it calibrates, it may do so again
MOST_BYTES = 1 << 20  # in a port's or a socket's buffer, and in one read
MOST_DATAGRAMS = 256  # in one read


class SerialLink:
    """`PORT[,BAUD]`."""

    def __init__(self, address: str, write_timeout_s: float | None = 0) -> None:
        device, _, baud = address.partition(",")
        if not device or (baud and not (baud.isdecimal() and 0 < int(baud) < 2**31)):
            raise InputError(
                f"'{address}' is no serial port. Give one such as serial:/dev/ttyACM0 or serial:COM3,921600."
            )
        serial = import_extra("serial", "hil")
        self._port = serial.Serial(
            None, int(baud or DEFAULT_BAUD), timeout=WAIT_S, write_timeout=write_timeout_s, exclusive=True
        )
        self._port.port, self._has_opened = device, False
        self._port._reset_input_buffer = lambda: None  # opening would throw away the samples that wait

    def open(self) -> None:
        try:
            self._port.open()
        except ValueError as error:  # a baud rate that the driver refuses
            raise OSError(str(error)) from error
        except OSError as error:
            if self._has_opened:  # nobody is told while it is unplugged, and listing the ports takes time
                raise
            raise OSError(_why_not_open(error)) from error
        self._has_opened = True
        if sys.platform == "win32":  # its 4 kB fill in a few hundredths of a second
            self._port.set_buffer_size(MOST_BYTES)

    def read(self) -> bytes:
        data = bytearray(self._port.read(1))
        with suppress(OSError):  # the next read tells of it, and these bytes are kept
            while 0 < len(data) < MOST_BYTES and (waiting := self._port.in_waiting):
                data += self._port.read(waiting)
        return bytes(data)

    def discard_input(self) -> None:
        self._port.read(self._port.in_waiting)

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()


def _why_not_open(error: OSError) -> str:
    if error.errno == errno.EACCES:
        return "permission is denied. On Linux, join the port's group, which is dialout or uucp"
    if error.errno in (errno.EAGAIN, errno.EBUSY):
        return "another program has it open, such as a serial monitor"
    ports = ", ".join(each.device for each in import_extra("serial.tools.list_ports", "hil").comports())
    return f"{os.strerror(error.errno) if error.errno else error}. This computer's serial ports are: {ports or 'none'}"


class UdpLink:
    """`[HOST:]PORT`, to listen on or to send to. A listener answers whoever sent to it last."""

    def __init__(self, address: str, listens: bool = True, carries_lines: bool = False) -> None:
        match = re.fullmatch(r"(?:([\w.-]+):)?(\d+)", address)
        if not match or not 0 < int(match[2]) < 65536:
            raise InputError(f"'{address}' is no UDP address. Give udp:PORT, or udp:HOST:PORT.")
        self._address = match[1] or LOOPBACK, int(match[2])
        self._listens, self._carries_lines = listens, carries_lines
        self._peer = None if listens else self._address

    def open(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * MOST_BYTES)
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


def check_format(format: str) -> str:
    if format not in DECODERS:
        raise InputError(f"There is no format '{format}'. {suggest(format, DECODERS)}")
    return format


class DecodedSource(Source):
    def __init__(self, kind: str, address: str, options: SourceOptions, usual_columns: Sequence[str]) -> None:
        self._format = check_format(options.format or "text")
        self._link = SerialLink(address) if kind == "serial" else UdpLink(address, True, self._format == "text")
        self._decode = DECODERS[self._format](options.columns, usual_columns)
        self.columns, self.counts_samples = self._decode.columns, self._decode.counts_samples
        self._has_decoded, self._talk = False, b""
        self._talked_from_s = self._talked_until_s = -math.inf

    def open(self) -> None:
        self._link.open()
        self._decode.restart()

    def read(self) -> Block:
        data = self._link.read()
        block = self._decode(data)
        self.columns = self._decode.columns
        self._has_decoded |= len(block.values) > 0
        if data and not self._has_decoded:
            self._refuse_gibberish(data)
        return block

    def _refuse_gibberish(self, data: bytes) -> None:
        now_s = time.perf_counter()
        if now_s > self._talked_until_s + PAUSE_S:
            self._talked_from_s, self._talk = now_s, b""
        self._talked_until_s, self._talk = now_s, (self._talk + data)[-GIBBERISH_BYTES:]
        if now_s > self._talked_from_s + GIBBERISH_S and len(self._talk) == GIBBERISH_BYTES:
            raise InputError(
                f"it sends {self._talk[-40:]!r}, which is no sample in the format '{self._format}'. "
                "Check the baud rate, --format and --columns."
            )

    def write(self, data: bytes) -> None:
        self._link.write(data)

    def close(self) -> None:
        self._link.close()
