"""What a source of live samples is, and what a user can say about one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from limphome.core.errors import InputError

WAIT_S = 0.05  # how long a read waits for samples
SKIPPED = "-"  # as the name of a column
MOST_COLUMNS = 64
HIGHEST_RATE_HZ = 192_000
MOST_VALUES_A_SECOND = 2_000_000


class Block(NamedTuple):
    """Samples that arrived together. A jump in their `numbers` is a loss."""

    values: np.ndarray  # (samples, columns)
    numbers: np.ndarray | None = None  # (samples,)


NOTHING = Block(np.empty((0, 0)))


def as_block(given: Block | ArrayLike) -> Block:
    """What `Source.read` returned, with its values as floats."""
    values, numbers = given if isinstance(given, Block) else (given, None)
    return Block(np.asarray(values, float), numbers)


class Source:
    """A sensor. One of your own sets `columns` and defines `read`.

    Attributes:
        columns: the name of each value in a sample, with its unit if it has one: `X [g]`.
        rate_hz: the rate, if the source's own clock vouches for it. Otherwise it is measured.
        counts_samples: whether a block's numbers come from the device, and so run on through a silence.
    """

    columns: Sequence[str] = ()
    rate_hz: float | None = None
    counts_samples = False

    def open(self) -> None:
        """Connect. After an OSError from `read`, `close` and `open` are called until this succeeds."""

    def read(self) -> Block | ArrayLike:
        """The samples since the last call, a row each. Wait briefly if there are none; raise EOFError at the end."""
        raise InputError(f"{type(self).__name__} needs a method read().")

    def write(self, data: bytes) -> None:
        """Send commands to the rig, without waiting."""
        raise InputError(f"{type(self).__name__} cannot carry commands.")

    def close(self) -> None:
        """Disconnect."""


@dataclass(frozen=True)
class SourceOptions:
    """How to read a source.

    Attributes:
        columns: names for the values of a sample, in order, as a list or between commas. `-` skips one.
        format: text, frames or witmotion; for MAVLink, the IMU message to use.
        rate_hz: the nominal rate. A sound card or an autopilot is asked for it, and any source must keep it.
        units: units by column, where the names give none.
        esc: `N` or `N@ADDRESS` adds the column `rpm` from the MAVLink telemetry of ESC number N.
    """

    columns: Sequence[str] = ()
    format: str | None = None
    rate_hz: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    esc: str | None = None

    def __post_init__(self) -> None:
        if self.columns and isinstance(self.columns, str):
            object.__setattr__(self, "columns", [each.strip() or SKIPPED for each in self.columns.split(",")])
        if self.rate_hz is not None:
            check_rate(self.rate_hz, len(self.columns), "The rate")
        if len(self.columns) > MOST_COLUMNS:
            raise InputError(f"A source may have {MOST_COLUMNS} columns, not {len(self.columns)}.")


def check_rate(rate_hz: float, columns: int, subject: str) -> None:
    if not 0 < rate_hz <= HIGHEST_RATE_HZ:
        raise InputError(f"{subject} must be above 0 and at most {HIGHEST_RATE_HZ} Hz for a rig, not {rate_hz:g}.")
    if rate_hz * columns > MOST_VALUES_A_SECOND:
        limit = f"a rig takes at most {MOST_VALUES_A_SECOND:,} values a second"
        raise InputError(f"{subject} is {rate_hz:g} Hz on {columns} columns, and {limit}.")


def open_or_explain(open_link: Callable[[], None], name: str) -> None:
    try:
        open_link()
    except OSError as error:
        raise InputError(f"Cannot open {name}: {error.strerror or error}.") from error


def check_seconds(seconds: float | None) -> float:
    """A stated duration, or infinity."""
    if seconds is not None and not seconds > 0:
        raise InputError(f"The duration must be above 0 s, not {seconds:g}.")
    return seconds or math.inf
