"""A thread for each source, which does nothing but read, so that no busy detector or slow disk loses samples."""

import queue
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.hil.rig.sources.source import Source, as_block, open_or_explain

GATHER_S = 0.002  # the least time between reads, so that a sender of single lines does not cost a core
RETRY_S = 0.1
MOST_WAITING = 5000  # arrivals: ten seconds or more. Beyond that they are dropped, and show as lost.


class Arrival(NamedTuple):
    """The result of one read, at a time on `time.perf_counter`. It holds samples or an error."""

    at_s: float
    values: np.ndarray = np.empty((0, 0))
    numbers: np.ndarray = np.empty(0)
    error: Exception | None = None


class Reader:
    """Opens the source at once, and again whenever it is lost. `wake` is set at each arrival."""

    def __init__(self, source: Source, name: str, wake: threading.Event) -> None:
        open_or_explain(source.open, name)
        self.source, self._wake, self._count = source, wake, 0
        self._arrivals: queue.Queue[Arrival] = queue.Queue(MOST_WAITING)
        self._stop, self._connection = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self) -> list[Arrival]:
        return [self._arrivals.get() for _ in range(self._arrivals.qsize())]

    def write(self, data: bytes) -> None:
        if not self._connection.acquire(blocking=False):
            raise ConnectionError("it is unplugged")
        try:
            self.source.write(data)
        finally:
            self._connection.release()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(1.0)
        with suppress(OSError):
            self.source.close()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                arrival = self._read()
            except OSError as error:
                self._put(Arrival(time.perf_counter(), error=error))
                self._reconnect()
            except Exception as error:  # the main thread raises it
                self._arrivals.put(Arrival(time.perf_counter(), error=error))
                return self._wake.set()
            else:
                if len(arrival.values):
                    self._put(arrival)
                time.sleep(GATHER_S)
        return None

    def _read(self) -> Arrival:
        values, numbers = as_block(self.source.read())
        at_s, width = time.perf_counter(), len(self.source.columns)
        if not values.size:
            return Arrival(at_s)
        if values.shape[1:] != (width,):
            raise InputError(
                f"it has {width} columns, so must give rows of {width} values, not the shape {values.shape}."
            )
        self._count += len(values)
        return Arrival(at_s, values, np.arange(self._count - len(values), self._count) if numbers is None else numbers)

    def _put(self, arrival: Arrival) -> None:
        with suppress(queue.Full):
            self._arrivals.put_nowait(arrival)
        self._wake.set()

    def _reconnect(self) -> None:
        with self._connection:
            while not self._stop.is_set():
                with suppress(OSError, InputError):
                    self.source.close()  # at once, or the device comes back under another name
                time.sleep(RETRY_S)
                with suppress(OSError, InputError):
                    return self.source.open()
        return None
