"""Finding the records of a binary log a block at a time, with arrays in place of a loop over records."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.recordings import progress

BLOCK_BYTES = 1 << 22
PADDING = b"\x00\xff\x1a"  # what fills a log up to the end of a flash page or a download
LOOK_AHEAD = 1024  # more than any record, and the head of the next


def scan(path: Path, take: Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray, int]]) -> list[str]:
    """Hand a file to `take` block by block, and say which bytes it made nothing of.

    `take(data, stop)` handles records that start before `stop`. It returns their starts, their ends, and how
    far it has looked. `data` goes on for LOOK_AHEAD bytes after `stop`, with zeros past the end of the file.
    """
    size = path.stat().st_size
    offset = last_end = 0
    holes: list[np.ndarray] = []
    with path.open("rb") as file, progress.reading(path) as advance:
        while offset < size:
            stop = min(BLOCK_BYTES, size - offset)
            data = np.zeros(stop + LOOK_AHEAD, np.uint8)
            file.seek(offset)
            file.readinto(data.data)
            starts, ends, done = take(data, stop)
            if len(starts):
                before = np.concatenate([[last_end], offset + ends[:-1]])
                holes.append(np.column_stack([before, offset + starts])[offset + starts > before])
                last_end, done = offset + int(ends[-1]), max(done, int(ends[-1]))
            offset += done
            advance(done)
        file.seek(last_end)
        is_cut = bool(file.read(BLOCK_BYTES).strip(PADDING))
    return damage(np.concatenate(holes) if holes else np.empty((0, 2)), size - last_end if is_cut else 0)


def damage(holes: np.ndarray, cut_bytes: int) -> list[str]:
    """Words for unreadable stretches, given as (start, end) rows, and for an unreadable end."""
    losses = []
    if len(holes):
        lost = int(np.diff(holes).sum())
        places = f"{len(holes):,} place" + "s" * (len(holes) > 1)
        losses.append(f"Skipped {lost:,} damaged bytes in {places}, starting at byte {holes[0][0]:,}.")
    if cut_bytes:
        losses.append(f"The file is cut short or damaged at its end: lost the last {cut_bytes:,} bytes.")
    return losses


def without_overlaps(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A mask that drops each candidate record that starts inside an earlier one which is kept."""
    kept = np.ones(len(starts), bool)
    inside = np.flatnonzero(starts[1:] < np.maximum.accumulate(ends)[:-1]) + 1
    reach = 0
    for index in inside.tolist():
        if kept[index - 1]:
            reach = ends[index - 1]
        kept[index] = starts[index] >= reach
    return kept


def gather(data: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """A copy of `length` bytes from each start, with shape (starts, length)."""
    return sliding_window_view(data, length)[starts]


def groups(keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct key, with the indices at which it stands, in their order."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(keys)]
    return [(ordered[a].item(), order[a:b]) for a, b in pairwise(edges) if b > a]
