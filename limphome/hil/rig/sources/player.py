"""Standing in for a rig: a recording, served in real time through a pseudo-terminal or UDP."""

import logging
import os
import select
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.inputs import ACCELERATION_UNITS
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.protocols.lines import encode_lines
from limphome.hil.rig.protocols.witmotion import encode_packets
from limphome.hil.rig.sources.links import UdpLink, check_format
from limphome.hil.rig.sources.playback import Playback
from limphome.hil.stopping import stop_requests

MOST_BACKLOG_BYTES = 1 << 20  # a board's own buffer; what does not fit is lost
DATAGRAM_VALUES = 400  # as text they stay within the 9216 bytes that macOS allows
DRAIN_S = 2.0

Encoder = Callable[[np.ndarray, np.ndarray], bytes]  # from unbroken values and their numbers

log = logging.getLogger(__name__)


class PseudoTerminal:
    """The far end of a serial port. `link` is a path that leads to it for as long as it lasts."""

    def __init__(self, link: Path | None) -> None:
        if not hasattr(os, "openpty"):
            raise InputError("This system has no pseudo-terminals. Play to udp:PORT instead.")
        import tty

        if link and (link.exists() or (link.is_symlink() and not str(link.readlink()).startswith("/dev/"))):
            raise InputError(f"{link} exists already. Give the port another name.")
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self._device, self._link, self._backlog = os.ttyname(slave), link, bytearray()
        os.close(slave)
        os.set_blocking(self._master, False)
        if link:
            link.unlink(missing_ok=True)
            link.symlink_to(self._device)
        self.address = f"serial:{link or self._device}"

    @property
    def is_open(self) -> bool:
        """Whether a program has the near end open."""
        poll = select.poll()
        poll.register(self._master, select.POLLHUP)
        return not poll.poll(0)

    def write(self, data: bytes) -> None:
        has_room = len(self._backlog) < MOST_BACKLOG_BYTES and self.is_open
        self._backlog += data * has_room
        with suppress(BlockingIOError):
            while self._backlog:
                del self._backlog[: os.write(self._master, self._backlog)]
        if not has_room:
            raise BlockingIOError

    def read(self, wait_s: float) -> bytes:
        with suppress(OSError):
            return os.read(self._master, 4096) if select.select([self._master], [], [], wait_s)[0] else b""
        return b""

    def close(self) -> None:
        """Hanging up throws away what is unread, so the reader gets time to take it."""
        until_s = time.perf_counter() + DRAIN_S
        while time.perf_counter() < until_s and self.is_open:
            with suppress(BlockingIOError):
                self.write(b"")
            time.sleep(0.05)
            if not self._backlog and not self._unread_bytes():
                break
        if self._link:
            self._link.unlink(missing_ok=True)
        os.close(self._master)

    def _unread_bytes(self) -> int:
        import fcntl
        import termios

        with os.fdopen(os.open(self._device, os.O_RDONLY | os.O_NOCTTY), "rb", buffering=0) as slave:
            return struct.unpack("i", fcntl.ioctl(slave, termios.FIONREAD, bytes(4)))[0]


def play(
    playback: Playback, to: str, format: str, *, seconds: float, repeat: bool, timed: bool, speed: float
) -> dict[str, Any]:
    """A pseudo-terminal starts when its port is opened. Commands that come back are counted."""
    encode, header = _encoder(playback, check_format(format), timed)
    most_rows = DATAGRAM_VALUES // (len(playback.columns) + timed) if to.startswith("udp") else len(playback.values)
    greeting = header
    parse, commands, last_command, sent, unsent = frames.FrameParser(), 0, None, 0, 0
    with stop_requests() as stop, closing(_open(to)) as link:
        address = link.address if isinstance(link, PseudoTerminal) else to
        log.info("Serving %s at %g Hz as %s on %s", ", ".join(playback.columns), playback.rate_hz, format, address)
        while isinstance(link, PseudoTerminal) and not link.is_open and not stop:
            time.sleep(0.02)
        for values, numbers in playback.blocks(repeat, speed):
            assert numbers is not None
            if stop or (len(numbers) and numbers[0] >= seconds * playback.rate_hz):
                break
            for rows in _unbroken(numbers, most_rows):
                try:
                    link.write(greeting + encode(values[rows], numbers[rows]))
                    sent, greeting = sent + len(numbers[rows]), b""
                except BlockingIOError:  # whoever opens the port next needs the header too
                    unsent, greeting = unsent + len(numbers[rows]), header
            for frame in parse(link.read(0)):
                commands, last_command = commands + 1, (frame.values[0, 1:] / frames.FULL_COMMAND).tolist()
    counts = {"samples": sent, "dropped_samples": unsent, "commands": commands, "last_command": last_command}
    return {"address": address, "columns": playback.columns, "rate_hz": playback.rate_hz, **counts}


def _unbroken(numbers: np.ndarray, most: int) -> Iterator[slice]:
    for start, end in pairwise([0, *np.flatnonzero(np.diff(numbers) > 1) + 1, len(numbers)]):
        yield from (slice(first, min(first + most, end)) for first in range(start, end, most))


def _open(to: str) -> PseudoTerminal | UdpLink:
    kind, _, place = to.partition(":")
    if kind == "pty":
        return PseudoTerminal(Path(place) if place else None)
    if kind != "udp":
        raise InputError(f"Cannot play to '{to}'. Give pty, pty:PATH, udp:PORT or udp:HOST:PORT.")
    link = UdpLink(place, listens=False)
    link.open()
    return link


def _encoder(playback: Playback, format: str, timed: bool) -> tuple[Encoder, bytes]:
    if timed and format != "text":
        raise InputError("Only text can be given a column of times.")
    if format == "frames":
        values = playback.values[~np.isnan(playback.values).all(axis=1)]
        kind = frames.INTEGERS if ((values == np.rint(values)) & (np.abs(values) < 2**15)).all() else frames.FLOATS
        return lambda values, numbers: frames.encode(kind, int(numbers[0]), values), b""
    if format == "witmotion":
        if len(playback.units) != 3 or not set(playback.units) <= set(ACCELERATION_UNITS):
            raise InputError("WitMotion packets hold three accelerations. Choose them with --channels and --units.")
        to_g = np.array([ACCELERATION_UNITS[unit] / ACCELERATION_UNITS["g"] for unit in playback.units])
        return lambda values, numbers: encode_packets(np.nan_to_num(values) * to_g), b""
    header = (",".join(["t_us"] * timed + playback.columns) + "\n").encode()
    if not timed:
        return lambda values, numbers: encode_lines(values), header
    return lambda values, numbers: encode_lines(np.c_[np.rint(numbers * 1e6 / playback.rate_hz), values]), header
