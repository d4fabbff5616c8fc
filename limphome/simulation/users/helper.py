"""A second Python process that makes calls for this one, so that a crash or a hang there can be survived.

It is started afresh, as a fork would deadlock in libraries that have threads. It is kept for the next call.
"""

import atexit
import faulthandler
import io
import logging
import os
import pickle
import random
import re
import signal
import sys
import tempfile
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler
from pathlib import Path
from typing import IO, Any

import cloudpickle
import numpy as np

from limphome.core.start_up import collect_garbage_seldom
from limphome.simulation.users.classes import is_users
from limphome.simulation.users.interface import OutputTail, RunFailure
from limphome.simulation.users.processes import CAUGHT_UP, Child, ending_of
from limphome.simulation.users.watchdog import uninterrupted

_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; import {__name__} as helper; helper.serve()"
_STACK_FILE = "stack.txt"

_idle: list[Child] = []
_used = weakref.WeakSet[Child]()  # those that have run a user's code themselves


class HelperDied(RunFailure):
    """The text says how, with its last output."""


class Helper:
    """`folder` is scratch space that both processes can use, and that is removed even if the helper dies."""

    def __init__(self, child: Child, folder: Path) -> None:
        self._child, self.folder, self._failure, self.is_free = child, folder, "", True
        self._fork_id = 0

    def run(self, function: Callable[..., Any], *arguments: Any, listen: Callable[[Any], None] = print) -> Any:
        """Call a function that runs a user's code."""
        _used.add(self._child)
        return self.call(function, *arguments, listen=listen)

    def run_risky(self, function: Callable[..., Any], *arguments: Any, listen: Callable[[Any], None] = print) -> Any:
        """Likewise, where it may well die. A helper that has run no such code can safely fork, and so outlive it."""
        if sys.platform != "linux" or self._child in _used:
            return self.run(function, *arguments, listen=listen)
        return self.call(_call_in_fork, function, arguments, listen=listen)

    def call(self, function: Callable[..., Any], *arguments: Any, listen: Callable[[Any], None] = print) -> Any:
        """What it prints, logs or raises there comes out here. What it gives to `tell` goes to `listen`."""
        request, self.is_free = cloudpickle.dumps((function, arguments)), False
        with suppress(OSError):  # reading finds out why
            pickle.dump(request, self._child.input)
            self._child.input.flush()
        while True:
            try:
                kind, content = pickle.load(self._child.output)
            except (EOFError, pickle.UnpicklingError):
                raise self._death(self._child.ending()) from None
            if kind in ("stdout", "stderr"):
                self._child.tail.add(content)
                getattr(sys, kind).write(content)
            elif kind == "log":
                if (logger := logging.getLogger(content.name)).isEnabledFor(content.levelno):
                    logger.handle(content)
            elif kind == "told":
                listen(content)
            elif kind == "forked":
                self._fork_id = content
            elif kind == "fork died":
                self.is_free = True
                self._child.catch_up()
                raise self._death(ending_of(content))
            else:
                self.is_free = not self._failure
                if kind == "raised":
                    raise content
                return content

    def stop(self, failure: RunFailure) -> None:
        """From another thread. The first time it is asked where it is, and the second time killed."""
        was_asked, self._failure = bool(self._failure), str(failure)
        if self._fork_id:
            with suppress(ProcessLookupError):
                os.kill(self._fork_id, signal.SIGKILL if was_asked else signal.SIGTERM)
        elif was_asked:
            self._child.kill()
        else:
            self._child.terminate()

    def _death(self, ending: str) -> HelperDied:
        file = self.folder / _STACK_FILE
        stack = file.read_text(errors="replace") if file.exists() else ""
        frames = [
            line for line, name in re.findall(r'^(  File "(.*)", line .*)$', stack, re.MULTILINE) if is_users(name)
        ]
        frames = [each for each in frames if '"<string>", line 1 in <module>' not in each]  # that is _MAIN
        where = "\n".join(["\nIt was at:", *reversed(frames)]) if frames else ""
        return HelperDied(f"{self._failure or ending}{where}{self._child.tail}")


@contextmanager
def helper_process() -> Iterator[Helper]:
    """It has our working folder, environment, import path and random state."""
    try:
        child = _idle.pop()
    except IndexError:
        child = None
    if child is None or child.has_ended:
        if child:
            child.close()
        child = Child([sys.executable, "-u", "-c", _MAIN, *map(str, sys.path)], OutputTail())
    child.tail = OutputTail()
    with tempfile.TemporaryDirectory(prefix="limphome-", ignore_cleanup_errors=True) as folder:
        helper = Helper(child, Path(folder))
        try:
            levels = [logging.getLogger(name).getEffectiveLevel() for name in ("", "limphome")]
            helper.call(_settle_in, helper.folder, Path.cwd(), dict(os.environ), sys.path, levels, _random_state())
            yield helper
        finally:
            try:
                if helper.is_free:
                    _set_random_state(helper.call(_move_out))
            except HelperDied:
                pass
            finally:
                _idle.append(child) if helper.is_free else child.close()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close(wait_s=1.0)  # so that it can flush the user's files


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _random_state() -> Any:
    return random.getstate(), np.random.get_state()


def _set_random_state(state: Any) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])


# The rest runs in the helper.

_replies: IO[bytes]
_stack: IO[str]
_sending = threading.RLock()


def tell(news: Any) -> None:
    _send("told", news)


def serve() -> None:
    """The standard streams carry the calls, so what C code prints goes to standard error."""
    global _replies
    collect_garbage_seldom()
    requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout, sys.stderr = _Relay("stdout"), _Relay("stderr")
    sys.breakpointhook = _refuse_breakpoint
    logging.getLogger().addHandler(_LogRelay(None))  # type: ignore[arg-type]
    while requests.peek(1):
        _answer(_call_pickled, pickle.load(requests))
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def _answer(function: Callable[..., Any], *arguments: Any) -> None:
    try:
        _send("returned", function(*arguments))
    except _ForkOutcome as outcome:
        _send(*outcome.args)
    except (Exception, RunFailure, KeyboardInterrupt) as error:
        if not type(error).__module__.startswith("limphome"):
            error.add_note("".join(traceback.format_exception(error)))
        _send("raised", error)


def _call_pickled(request: bytes) -> Any:
    function, arguments = pickle.loads(request)
    return function(*arguments)


class _ForkOutcome(Exception):
    """The kind and the content of the last message about a fork."""


def _call_in_fork(function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """Its messages go by a pipe of its own, since it may die in the middle of one."""
    global _replies
    reading, writing = os.pipe()
    if not (fork_id := os.fork()):
        try:
            _replies = os.fdopen(writing, "wb")
            _answer(function, *arguments)
        finally:
            os._exit(0)
    os.close(writing)
    _send("forked", fork_id)
    last = None
    with os.fdopen(reading, "rb") as messages, suppress(EOFError, pickle.UnpicklingError):
        while (message := pickle.load(messages))[0] not in ("returned", "raised"):
            _send(*message)
        last = message
    _send("forked", 0)
    status = os.waitstatus_to_exitcode(os.waitpid(fork_id, 0)[1])
    if not last:
        os.write(2, CAUGHT_UP)
    raise _ForkOutcome(*(last or ("fork died", status)))


def _send(kind: str, content: Any) -> None:
    message = pickle.dumps((kind, content), pickle.HIGHEST_PROTOCOL)
    with _sending, uninterrupted():
        _replies.write(message)
        _replies.flush()


def _settle_in(
    folder: Path, working_folder: Path, environment: dict[str, str], path: list[str], levels: list[int], state: Any
) -> None:
    global _stack
    os.chdir(working_folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path
    for name, level in zip(("", "limphome"), levels, strict=True):
        logging.getLogger(name).setLevel(level)
    _set_random_state(state)
    _stack = (folder / _STACK_FILE).open("w")
    faulthandler.enable(_stack, all_threads=False)
    if hasattr(faulthandler, "register"):
        faulthandler.register(signal.SIGTERM, _stack, all_threads=False, chain=True)


def _move_out() -> Any:
    _stack.close()
    faulthandler.disable()
    if hasattr(faulthandler, "unregister"):
        faulthandler.unregister(signal.SIGTERM)
    os.chdir(Path.cwd().anchor)
    return _random_state()


def _refuse_breakpoint(*_: Any, **__: Any) -> None:
    raise RuntimeError("A debugger needs your class in limphome's own process. Set timeout_s = 0 for that.")


class _Relay(io.TextIOWrapper):
    """Its `buffer` and its `fileno` are those of standard error."""

    def __init__(self, kind: str) -> None:
        super().__init__(io.FileIO(2, "w", closefd=False), "utf-8")
        self._kind = kind

    def write(self, text: str) -> int:
        _send(self._kind, str.__str__(text))
        return len(text)


class _LogRelay(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        _send("log", record)
