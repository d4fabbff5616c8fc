"""Noticing that a call of the user's code has hung."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from limphome.simulation.users.interface import RunFailure

POLL_S = 0.1
SHARE_AFTER_A_HANG = 0.1
MARGIN_OVER_SLOWEST = 3


@dataclass
class Patience:
    """What some runs have shown so far. Once one has hung, the others are not each waited for in full."""

    has_hung: bool = False
    slowest_s: float = 0.0  # of the calls that did return

    def limit_s(self, timeout_s: float) -> float:
        shortened_s = max(SHARE_AFTER_A_HANG * timeout_s, MARGIN_OVER_SLOWEST * self.slowest_s, min(timeout_s, 1.0))
        return min(shortened_s, timeout_s) if self.has_hung else timeout_s


def can_interrupt() -> bool:
    """Whether a call in this thread can be broken off. That takes a signal, which Python gives to the main thread."""
    return hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()


@contextmanager
def interruptible(handle: Callable[[], None]) -> Iterator[None]:
    """Within this block, `interrupt` makes the main thread call `handle`, even if it is asleep."""
    before = signal.signal(signal.SIGUSR2, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR2, before)


def interrupt() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR2)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a write that must not be cut in two."""
    if not can_interrupt():
        yield
        return
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR2])


@contextmanager
def watching(
    under_way: Callable[[], int],
    stop: Callable[[int, RunFailure], None],
    timeout_s: float,
    patience: Patience,
    grace_s: float = 0.0,
) -> Iterator[None]:
    """A thread that stops any call that lasts too long, and goes on trying to until it has ended.

    `under_way` gives a number for the present call, or 0 between calls. Time is counted in polls, so that a suspended
    command has not hung when it wakes.
    """

    def watch() -> None:
        watched, polls, failure = 0, 0, None
        while not done.wait(POLL_S):
            call = under_way()
            if call != watched:
                if watched and not failure:
                    patience.slowest_s = max(patience.slowest_s, (polls + 1) * POLL_S)
                watched, polls, failure = call, 0, None
            elif call:
                polls, limit_s = polls + 1, patience.limit_s(timeout_s)
                if failure or polls * POLL_S >= limit_s + grace_s:
                    failure = failure or RunFailure(f"hung: it gave no answer in time (timeout_s = {timeout_s:g})")
                    patience.has_hung = True
                    stop(call, failure)

    done, thread = threading.Event(), threading.Thread(target=watch, daemon=True)
    if timeout_s:
        thread.start()
    try:
        yield
    finally:
        done.set()
        if timeout_s:
            thread.join()
