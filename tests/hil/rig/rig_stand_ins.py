"""Stand-ins for the far end of a rig."""

import socket
import threading
import time

import numpy as np

from limphome.hil.rig import Source

RATE_HZ = 1600
PATIENCE_S = 300  # only keeps a broken test from hanging


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition):
    until_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < until_s
        time.sleep(0.01)


class Listed(Source):
    """A source of one's own, which gives its samples as fast as they are read."""

    def __init__(self, values, columns=("X", "Y", "Z"), rate_hz=RATE_HZ):
        self.columns, self.rate_hz = columns, rate_hz
        self._pieces = np.array_split(values, 50)

    def read(self):
        if not self._pieces:
            raise EOFError
        return self._pieces.pop(0)


class Gated(Listed):
    """Gives its first pieces, and the rest once `is_open` says so."""

    def __init__(self, values, is_open, first=0, **options):
        super().__init__(values, **options)
        self._is_open, self._gate = is_open, len(self._pieces) - first

    def read(self):
        if len(self._pieces) == self._gate:
            wait_for(self._is_open)
        return super().read()


def typed_first(line):
    """The commands, and whether they have been taken."""
    is_taken = threading.Event()

    def commands():
        yield line
        is_taken.set()

    return commands(), is_taken.is_set
