"""A source of your own: limphome rig record python:examples/rig/own_source.py:Hum --seconds 8"""

import time

import numpy as np

from limphome.hil.rig import Source


class Hum(Source):
    """Stands in for a vendor's driver: a shaft at 40 Hz, sampled at 1 kHz."""

    columns = ("X [g]",)

    def open(self):
        self.start_s, self.count = time.perf_counter(), 0

    def read(self):
        time.sleep(0.01)
        t_s = np.arange(self.count, int(1000 * (time.perf_counter() - self.start_s))) / 1000
        self.count += len(t_s)
        return np.random.default_rng().normal(np.sin(2 * np.pi * 40 * t_s), 0.05)[:, None]
