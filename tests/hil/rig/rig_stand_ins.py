"""Stand-ins for the far end of a rig."""

import socket
import time

import numpy as np

from limphome.hil.rig import Source

RATE_HZ = 1600


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Listed(Source):
    """A source of one's own, which gives its samples as fast as they are read."""

    def __init__(self, values, columns=("X", "Y", "Z"), rate_hz=RATE_HZ):
        self.columns, self.rate_hz = columns, rate_hz
        self._pieces = np.array_split(values, 50)

    def read(self):
        if not self._pieces:
            raise EOFError
        return self._pieces.pop(0)


class Paced(Listed):
    """Takes a second over them."""

    def read(self):
        time.sleep(0.02)
        return super().read()
