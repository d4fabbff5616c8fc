"""What one failure does, in words, and the sizes of it that the vehicle stands."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from limphome.scenarios.score_table import SCORES
from limphome.studies.fmea.modes import Mode
from limphome.studies.harm import Rank, rank
from limphome.studies.rows import Row

NO_EFFECT = "No effect on the mission"
TRACKING_ERRORS = [name for name in SCORES if "_rms_" in name]
NOTICED_RATIO, NOTICED_MARGIN = 1.25, 1.0  # an error counts above this times the sound vehicle's, plus one of its unit
_VERBS = {
    "ran out of time": "does not finish in time",
    "stopped": "gives up and drifts",
    "touched down": "makes a forced landing",
}


def effect_of(rows: Sequence[Row], sound: Sequence[Row]) -> str:
    """The worst first. `sound` has the run with no failure for each of `rows`."""
    if not rows:
        return "Not tested: every run ended before the fault came"
    outcomes = Counter(_outcome(each) for each in sorted(rows, key=rank))
    words = [what + f" in {count} of {len(rows)} runs" * (count < len(rows)) for what, count in outcomes.items()]
    finished = [(row, other) for row, other in zip(rows, sound, strict=True) if rank(row) == Rank.FINISHED]
    if finished:
        words[-1] = ("otherwise " * (len(words) > 1)) + "finishes" + _worsening(finished)
    if stalls := sum(has_stalled(each) and rank(each) >= Rank.SURVIVED for each in rows):
        words.append(f"stalls in {stalls} of the runs that it survives")
    sentence = "; ".join(words)
    return NO_EFFECT if sentence == "finishes" else sentence[0].upper() + sentence[1:]


def has_stalled(row: Row) -> bool:
    """The model is rough past the stall, so what an aircraft gets away with there is not to be relied on."""
    return (row.get("stall_margin_deg") or 0) < 0


def sizes_held(modes: Sequence[Mode], sizes: Sequence[tuple[Any, ...]], held: Sequence[bool]) -> dict[str, Any] | None:
    """The tested sizes from `least` to `largest`, among which every run held. None if there are none.

    They lie round zero, or for a stuck part they are the longest such stretch of its travel.
    """
    if len(modes) != 1 or (mode := modes[0]).key is None:
        return None
    always = {
        size: all(is_held for (other,), is_held in zip(sizes, held, strict=True) if other == size) for (size,) in sizes
    }
    always |= {0.0: True} if mode.grows_from_zero else {}
    stretches = [list(each) for is_held, each in groupby(sorted(always), always.__getitem__) if is_held]
    if mode.grows_from_zero:
        stretches = [[size for size in each if size] for each in stretches if 0 in each]
    if not (stretch := max(stretches, key=len, default=None)):
        return None
    least, largest = stretch[0], stretch[-1]
    return {
        "key": mode.key,
        "least": least,
        "largest": largest,
        "words": mode.in_words(least, largest),
    }


def _outcome(row: Row) -> str:
    if rank(row) != Rank.SURVIVED:
        return {Rank.ERROR: "ends in an error", Rank.CRASHED: "crashes", Rank.FINISHED: "finishes"}[rank(row)]
    ending = row["ending"].partition(" (")[0]
    return _VERBS.get(ending, ending)


def _worsening(finished: Sequence[tuple[Row, Row]]) -> str:
    """The tracking error that stands out most from the sound vehicle's, if any does."""
    excesses = [
        (row[name] / (NOTICED_RATIO * sound[name] + NOTICED_MARGIN), name, row[name], sound[name])
        for row, sound in finished
        for name in TRACKING_ERRORS
        if row.get(name) is not None and sound[name] is not None
    ]
    excess, name, value, usual = max(excesses, default=(0, "", 0, 0))
    if excess <= 1:
        return ""
    what, _, unit = SCORES[name].label.removesuffix(")").partition(" (")
    unit = unit if unit == "°" else f" {unit}"
    return f", with {what[0].lower()}{what[1:]} up to {value:.1f}{unit} (healthy: {usual:.1f}{unit})"
