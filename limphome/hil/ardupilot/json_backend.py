"""ArduPilot's JSON backend: servo pulses come in, and one state goes back for each frame, in lockstep."""

import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from limphome.core.compiled import inline, kernel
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
_SERVOS = np.dtype([("magic", "<u2"), ("rate_hz", "<u2"), ("frame", "<u4"), ("pulses_us", "<u2", 16)])
_MAGICS = (18458, 29569)  # for 16 channels and for 32
_BLANK, _MINUS, _ZERO, _EXPONENT = b"#-0e"

# The C library's, so that a tick's datagrams cost no Python: (socket, buffer, length, flags), and the bytes moved.
_TRANSFER = types.intp(types.intc, types.voidptr, types.uintp, types.intc)
_send: Any = types.ExternalFunction("send", _TRANSFER)
_receive: Any = types.ExternalFunction("recv", _TRANSFER)


class JsonBackend:
    """The physics' end. `on_silence` is called while SITL keeps it waiting, and may raise.

    `pulses_us` holds the latest widths. An unused channel is zero.
    """

    def __init__(self, on_silence: Callable[[], None]) -> None:
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((LOOPBACK, 0))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, int(CHECK_EVERY_S * 1e6)))
        self.port: int = self._socket.getsockname()[1]
        self._text, self._packets = np.zeros(_LONGEST_TEXT, np.uint8), np.zeros(1, _SERVOS)
        self._on_silence, self._frame = on_silence, 0
        self.pulses_us = self._packets["pulses_us"][0]
        _exchange(0, np.empty((0, STATE_SIZE)), self._text, self._packets, 0)  # compiles it

    def close(self) -> None:
        self._socket.close()

    def wait_for_sitl(self) -> None:
        """Wait for the first servo packet, and from then on accept only its sender."""
        self._patiently(self._has_connected)

    def exchange(self, states: np.ndarray) -> None:
        """Answer a frame with each row, and wait until SITL has taken them all and asks for more.

        It takes one datagram a frame, so they can queue. It repeats a frame count only if it has been kept waiting,
        and nothing is lost on loopback, so that needs no second answer.
        """
        self._frame += len(states)
        if not _exchange(self._socket.fileno(), states, self._text, self._packets, self._frame):
            self._patiently(
                lambda: _exchange(self._socket.fileno(), states[:0], self._text, self._packets, self._frame)
            )

    def _has_connected(self) -> bool:
        try:
            size, sender = self._socket.recvfrom_into(self._packets.view(np.uint8).data)
        except BlockingIOError:
            return False
        if size < _SERVOS.itemsize or self._packets["magic"][0] not in _MAGICS:
            raise LinkError("This program does not speak ArduPilot's JSON backend.")
        self._socket.connect(sender)
        self._frame = int(self._packets["frame"][0])
        return True

    def _patiently(self, has_answered: Callable[[], bool]) -> None:
        for _ in range(round(PATIENCE_S / CHECK_EVERY_S)):
            if has_answered():
                return
            self._on_silence()
        raise LinkError(f"ArduPilot has hung: it asked for no physics for {PATIENCE_S:g} s.")


@kernel
def _exchange(descriptor: int, states: np.ndarray, text: np.ndarray, packets: np.ndarray, frame: int) -> bool:
    """Send the states, and receive until SITL asks for that frame. False if it falls silent first."""
    for state in states:
        _send(descriptor, text.ctypes, _write_state(state, text), 0)
    while packets[0].frame != frame:
        if _receive(descriptor, packets.ctypes, packets.itemsize, 0) < 0:
            return False
    return True


@inline
def _write_state(state: np.ndarray, text: np.ndarray) -> int:
    end = column = 0
    for character in _TEMPLATE:
        if character == _BLANK:
            end = _write_number(text, end, state[column], _DECIMALS[column])
            column += 1
        else:
            text[end] = character
            end += 1
    return end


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
