"""From a log's messages, in the order of the file, to channels on one steady clock."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from limphome.recordings.logs.framing import groups
from limphome.recordings.recording import Channel

RESTART_GAP_S = 10.0  # the pause put where the autopilot's clock starts again
_NEIGHBOURS = 64  # the stamps of this many records in a row say what time it is


@dataclass
class Messages:
    """All records of one type, kept by field so that each field can be handed on and freed by itself."""

    name: str
    dtype: np.dtype
    _places: bytearray = field(default_factory=bytearray)
    _fields: dict[str, bytearray] = field(default_factory=dict)

    def add(self, records: np.ndarray, places: np.ndarray) -> None:
        """Append records of `dtype`. Their places count the records of all types before them."""
        self._places += places.astype(np.uint32).data
        for name in self.dtype.names or ():
            self._fields.setdefault(name, bytearray()).extend(records[name].tobytes())

    @property
    def places(self) -> np.ndarray:
        return np.frombuffer(self._places, np.uint32)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.frombuffer(self._fields[name], self.dtype[name])

    def text(self, name: str) -> list[str]:
        return [each.partition(b"\0")[0].decode(errors="replace").strip() for each in self[name].tolist()]

    def has(self, *names: str) -> bool:
        return self._fields.keys() >= set(names)

    def drop(self, name: str) -> None:
        self._fields.pop(name, None)

    def drain(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each field in turn, which is then forgotten."""
        self._places = bytearray()
        for name in list(self._fields):
            yield name, self[name]
            self.drop(name)


def having(named: Mapping[str, Messages], name: str, *fields: str) -> Messages | None:
    """The messages of this name, if they have these fields. Firmware differs, and damage can rename a field."""
    return named[name] if name in named and named[name].has(*fields) else None


def to_channels(
    name: str,
    t_s: np.ndarray,
    fields: Iterator[tuple[str, np.ndarray]],
    units: Mapping[str, str],
    instances: np.ndarray | None = None,
) -> dict[str, Channel]:
    """Channels `NAME.field`, or `NAME[instance].field` for an instance other than 0.

    Records whose time is NaN and fields of text are left out. An array gives `field[0]`, `field[1]` and so on.
    """
    parts: list[tuple[str, np.ndarray, np.ndarray | slice]] = []
    for instance, rows in [(0, slice(None))] if instances is None else groups(instances):
        times = t_s[rows]
        if not (np.isfinite(times[0]) and (times[1:] >= times[:-1]).all()):
            order = np.argsort(times, kind="stable")[: np.isfinite(times).sum()]
            rows, times = np.arange(len(t_s))[rows][order], times[order]
        if len(times):
            parts.append((f"{name}[{instance}]" if instance else name, times, rows))
    channels = {}
    for field_name, values in fields:
        if values.dtype.kind not in "biuf":
            continue
        columns = [values] if values.ndim == 1 else values.T
        for index, column in enumerate(columns):
            label = field_name if values.ndim == 1 else f"{field_name}[{index}]"
            for prefix, times, rows in parts:
                channels[f"{prefix}.{label}"] = Channel(times, column[rows], units.get(field_name, ""))
    return channels


def steady_clock(stamps_s: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Mend stamps in file order, in place: wild ones become NaN, and a clock that restarts carries on.

    Returns them, and a note if the clock restarted. Stamps may be a little out of order, as records queue.
    """
    count = len(stamps_s) // _NEIGHBOURS
    if count < 2:
        stamps_s[np.abs(stamps_s - np.median(stamps_s)) > 86400] = np.nan
        return stamps_s, []
    rows = stamps_s[: count * _NEIGHBOURS].reshape(count, _NEIGHBOURS)
    usual = np.median(rows[:, ::7], axis=1)
    padded = np.concatenate([[usual[0] - 3600], usual, [usual[-1] + 3600]])
    around = np.stack([padded[:-2], usual, padded[2:]])
    low, high = around.min(axis=0) - 60, around.max(axis=0) + 60
    rows[(rows < low[:, None]) | (rows > high[:, None])] = np.nan
    rest = stamps_s[count * _NEIGHBOURS :]
    rest[np.abs(rest - usual[-1]) > 3600] = np.nan

    for end in (stamps_s[:_NEIGHBOURS], stamps_s[-2 * _NEIGHBOURS :]):  # where a pause looks like a wild stamp
        steps = np.abs(np.diff(end, prepend=np.inf, append=np.inf))
        end[np.fmin(steps[:-1], steps[1:]) > 60 + 10 * np.nanmedian(steps)] = np.nan

    restarts = []
    for row in np.flatnonzero(np.diff(usual) < -2):
        window = stamps_s[row * _NEIGHBOURS : (row + 2) * _NEIGHBOURS]
        is_old = window > (usual[row] + usual[row + 1]) / 2
        first_new = int(np.argmax(np.cumsum(np.where(is_old, 1, -1)))) + 1
        pause_s = np.nanmax(window[:first_new]) - np.nanmin(window) + RESTART_GAP_S
        restarts.append((row * _NEIGHBOURS + first_new, pause_s))
    shift_s = 0.0
    for (first, pause_s), (last, _) in zip(restarts, [*restarts[1:], (len(stamps_s), 0)], strict=False):
        shift_s += pause_s
        stamps_s[first:last] += shift_s
    note = (
        f"The autopilot's clock restarted {len(restarts)} time(s). "
        f"Each later part follows the one before, after a gap of {RESTART_GAP_S:g} s."
    )
    return stamps_s, [note] if restarts else []
