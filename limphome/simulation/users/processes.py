"""Child processes that end with us, and with all that they have started."""

import codecs
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from limphome.simulation.users.interface import OutputTail

LAST_WORDS_S = 1.0  # how long a process whose streams have closed may take to end
CAUGHT_UP = b"\0"

# It outlives us by a moment, even if we are killed outright, which is when its input ends with groups still listed.
_REAPER = """
import os, signal, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass
"""


class _Reaper:
    """A process that runs for as long as there are children."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._groups: set[int] = set()
        self._lock = threading.Lock()

    def toggle(self, group: int) -> None:
        with self._lock:
            if not self._groups:
                command = [sys.executable, "-I", "-S", "-c", _REAPER]
                quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                self._process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, start_new_session=True, **quiet)
            self._groups ^= {group}
            with suppress(BrokenPipeError):
                cast(IO[bytes], self._process.stdin).write(b"%d\n" % group)
            if not self._groups:
                with self._process:
                    self._process.kill()


_reaper = _Reaper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reaper.forget)


def ending_of(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"crashed: {signal.strsignal(-status)} (signal {-status})"


class Child:
    """We hold its standard input and output. Its standard error goes on to ours, and into `tail`."""

    def __init__(self, command: Sequence[str | Path], tail: OutputTail, folder: Path | None = None) -> None:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes)
        self.input, self.output = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        self.tail, self._is_closed, self._has_caught_up = tail, False, threading.Event()
        if os.name == "posix":
            _reaper.toggle(self._process.pid)
        self._relay = threading.Thread(target=self._relay_errors, args=(self._process.stderr,), daemon=True)
        self._relay.start()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        """Any thread may call this. Whoever waits on the streams then finds them closed."""
        if os.name == "posix" and not self._is_closed:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has only the dead
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def ending(self) -> str:
        """Why a stream has closed, in words that go on from "it". The process is gone afterwards."""
        status = self._wait(LAST_WORDS_S)
        self.close()
        return "closed its standard input or output" if status is None else ending_of(status)

    def catch_up(self) -> None:
        """Wait until `tail` has all of its standard error up to a CAUGHT_UP."""
        self._has_caught_up.wait(LAST_WORDS_S)
        self._has_caught_up.clear()

    def close(self, wait_s: float = 0.0) -> None:
        """End its input, give it this long to finish, and kill what is left."""
        if self._is_closed:
            return
        try:
            if wait_s:
                with suppress(OSError):
                    self.input.close()
                self._wait(wait_s)
        finally:
            self.kill()
            self._process.wait()
            self._is_closed = True
            if os.name == "posix":
                _reaper.toggle(self._process.pid)
            self._relay.join(LAST_WORDS_S)
            for stream in (self.input, self.output):
                with suppress(OSError):
                    stream.close()

    def _wait(self, wait_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        return self._process.returncode

    def _relay_errors(self, stream: Any) -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        with stream:
            while data := stream.read1():
                self.tail.add(text := decode(data.replace(CAUGHT_UP, b"")))
                if CAUGHT_UP in data:
                    self._has_caught_up.set()
                with suppress(OSError, ValueError):  # ours may be closed, and the child must not block for that
                    sys.stderr.write(text)
