"""Ending in good order on Ctrl-C or `kill`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """A list that gets each request. Only the main thread hears them."""
    requests: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    before = {each: signal.signal(each, lambda number, frame: requests.append(number)) for each in numbers}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
