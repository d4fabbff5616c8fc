"""Refusing a file: one that is damaged, or would take more memory than a laptop has."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from limphome.core.errors import InputError

MOST_BYTES = 2_000_000_000
MOST_CHUNK_BYTES = 500_000_000  # of a bag, unzipped; ROS closes a chunk once it has 768 kB
MOST_JSON_BYTES = 200_000_000  # parsed, JSON takes over ten times its size
MOST_WORKBOOK_BYTES = 100_000_000  # and ten times as many unzipped
MOST_VALUES = 500_000_000  # 4 GB of floats


def check_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise InputError(f"it is larger than {most // 10**6:,} MB, the limit for {what}. Split it into parts.")


def check_values(count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(f"it holds some {count:,} values, and the limit is {MOST_VALUES:,}. Split it into parts.")


@contextmanager
def refusing(complaint: str) -> Iterator[None]:
    """Turn whatever a parser raises on bad bytes into an InputError. A panic in Rust is not even an Exception."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, PermissionError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{complaint} ({cause!r}).") from error
