"""ArduPilot's JSON backend: servo pulses come in, and one state goes back for each frame, in lockstep."""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from limphome.compiled import inline, kernel
from limphome.hil.mavlink.link import LOOPBACK
from limphome.hil.mavlink.station import LinkError

FRAME_RATE_HZ = 400
PATIENCE_S, CHECK_EVERY_S = 10.0, 0.25

# A state is a row of these numbers. SITL finds keys by substring, and cannot skip spaces.
TIME, GYRO, ACCELEROMETER, POSITION, VELOCITY, QUATERNION, AIRSPEED, STATE_SIZE = 0, 1, 4, 7, 10, 13, 17, 18
_TEMPLATE = np.frombuffer(
    b'\n{"timestamp":#,"imu":{"gyro":[#,#,#],"accel_body":[#,#,#]},"position":[#,#,#],"velocity":[#,#,#],'
    b'"quaternion":[#,#,#,#],"airspeed":#}\n',
    np.uint8,
)
_DECIMALS = np.array([9, 5, 5, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4, 6, 6, 6, 6, 3])
_LONGEST_TEXT = 640
_SERVOS = struct.Struct("<HHI16H")  # magic, frame rate, frame count, pulse widths
_MAGICS = (18458, 29569)  # for 16 channels and for 32
_BLANK, _MINUS, _ZERO, _EXPONENT = b"#-0e"

Received = TypeVar("Received")


class Wire:
    """The physics' end. `on_silence` is called while SITL keeps it waiting, and may raise."""

    def __init__(self, frames: int, on_silence: Callable[[], None]) -> None:
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        # Python's own timeout would cost a second system call for each frame.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, int(CHECK_EVERY_S * 1e6)))
        self.port: int = self._socket.getsockname()[1]
        self._on_silence, self._packet = on_silence, b""
        self._texts, self._lengths = np.zeros((frames, _LONGEST_TEXT), np.uint8), np.zeros(frames, np.int64)
        self._views = [row.data for row in self._texts]

    def close(self) -> None:
        self._socket.close()

    @property
    def pulses_us(self) -> tuple[int, ...]:
        """The latest widths. An unused channel is zero."""
        return _SERVOS.unpack_from(self._packet)[3:]

    def meet(self) -> None:
        """Wait for the first servo packet, and from then on hear only its sender."""
        self._packet, sender = self._patiently(lambda: self._socket.recvfrom(128))
        if len(self._packet) < _SERVOS.size or _SERVOS.unpack_from(self._packet)[0] not in _MAGICS:
            raise LinkError("This program does not speak ArduPilot's JSON backend.")
        self._socket.connect(sender)

    def exchange(self, states: np.ndarray) -> None:
        """Answer a frame with each row, and wait until SITL has taken them all and asks for more.

        It takes one datagram a frame, so they can queue. It repeats a frame count only if it has been kept waiting,
        and nothing is lost on loopback, so that needs no second answer.
        """
        _write_states(states, self._texts, self._lengths)
        send, receive, packet = self._socket.send, self._socket.recv, self._packet
        last_count = (_SERVOS.unpack_from(packet)[2] + len(states)).to_bytes(4, "little")
        with suppress(ConnectionError):  # it has ended, which the silence will show
            for view, length in zip(self._views, self._lengths.tolist(), strict=True):
                send(view[:length])
        while packet[4:8] != last_count:
            try:
                packet = receive(128)
            except (BlockingIOError, ConnectionError):
                packet = self._patiently(lambda: receive(128))
        self._packet = packet

    def _patiently(self, receive: Callable[[], Received]) -> Received:
        for _ in range(round(PATIENCE_S / CHECK_EVERY_S)):
            try:
                return receive()
            except (BlockingIOError, ConnectionError):
                self._on_silence()
        raise LinkError(f"ArduPilot has hung: it asked for no physics for {PATIENCE_S:g} s.")


@kernel
def _write_states(states: np.ndarray, texts: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(len(states)):
        text, end, column = texts[row], 0, 0
        for character in _TEMPLATE:
            if character == _BLANK:
                end = _write_number(text, end, states[row, column], _DECIMALS[column])
                column += 1
            else:
                text[end] = character
                end += 1
        lengths[row] = end


@inline
def _write_number(text: np.ndarray, end: int, value: float, decimals: int) -> int:
    """As a whole number and an exponent: -1.5 to four decimals is -15000e-4. A dead sensor's NaN is zero."""
    scaled = abs(value) * 10.0**decimals + 0.5
    whole, digits = int(scaled) if scaled < 1e18 else 0, 1
    if value < 0:
        text[end] = _MINUS
        end += 1
    rest = whole // 10
    while rest:
        rest, digits = rest // 10, digits + 1
    for place in range(digits - 1, -1, -1):
        text[end + place], whole = _ZERO + whole % 10, whole // 10
    end += digits
    text[end], text[end + 1], text[end + 2] = _EXPONENT, _MINUS, _ZERO + decimals
    return end + 3
