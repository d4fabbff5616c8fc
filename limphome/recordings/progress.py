"""Progress for the files that take long enough to need it."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from limphome.core.output import progress

log = logging.getLogger(__name__)

LARGE_BYTES = 20_000_000


@contextmanager
def reading(path: Path) -> Iterator[Callable[[int], None]]:
    """Call the yielded function with each count of bytes read. Without a terminal, each quarter logs a line."""
    size, done = path.stat().st_size, 0

    def log_quarters(count: int) -> None:
        nonlocal done
        if size >= LARGE_BYTES and done < size and 4 * (done + count) // size > 4 * done // size:
            log.info("Reading %s: %d%% of %d MB", path.name, min(100 * (done + count) // size, 100), size // 10**6)
        done += count

    if size >= LARGE_BYTES and sys.stderr.isatty():
        with progress(path.name, size) as advance:
            yield advance
    else:
        yield log_quarters
