"""Ending in good order on Ctrl-C, `kill` or a closed terminal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests(interrupts: Callable[[], bool] = bool) -> Iterator[list[int]]:
    """A list that gets each request. Only the main thread gets them.

    While `interrupts` says so, the first request also raises KeyboardInterrupt.
    """
    requests: list[int] = []

    def take(number: int, frame: object) -> None:
        requests.append(number)
        if len(requests) == 1 and interrupts():
            raise KeyboardInterrupt

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup still holds
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {each: signal.signal(each, take) for each in numbers}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
