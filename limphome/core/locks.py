"""One writer at a time. The lock is the operating system's, so it is released however its process ends."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from limphome.core.errors import InputError

_held: set[tuple[int, Path]] = set()  # by thread


@contextmanager
def locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """Hold `lock_file`, or refuse at once if another process or thread does. The holder may take it again."""
    key = threading.get_ident(), lock_file.resolve()
    if key in _held:
        yield
        return
    descriptor = os.open(lock_file, os.O_RDWR | os.O_CREAT, 0o666)
    if not _take(descriptor, lock_file):
        os.close(descriptor)
        raise InputError(f"Another limphome command is writing to {guarded}. Wait for it, or give another --out.")
    _held.add(key)
    try:
        yield
    finally:
        _held.remove(key)
        with suppress(OSError):  # Windows keeps a file that is open
            key[1].unlink()
        os.close(descriptor)


def _take(descriptor: int, lock_file: Path) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(descriptor), lock_file.stat())  # its last holder may just have removed it
    except (BlockingIOError, PermissionError, FileNotFoundError):
        return False
