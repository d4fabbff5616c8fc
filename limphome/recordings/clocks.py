"""Time stamps: their rate, their gaps, and causal resampling onto an even clock."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import numpy as np

from limphome.core.errors import InputError
from limphome.core.units import FULL_TURN
from limphome.recordings.limits import MOST_VALUES

TIE_S = 1e-9  # stamps closer than this are the same instant
GAP_STEPS = 2.5  # a silence of more than this many usual steps is a gap
MOST_DROPPED = 20  # samples in a row; a longer silence is a pause


def runs_of(flags: np.ndarray) -> np.ndarray:
    """(runs, 2): where each run of raised flags starts, and the place after its end."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def longest_step_s(t_s: np.ndarray) -> float:
    """The longest silence that is not a gap. The usual step is a high quantile, as samples come in bursts."""
    steps = np.diff(t_s)
    steps = steps[steps > 0]
    return GAP_STEPS * float(np.quantile(steps, 0.9, method="lower")) if len(steps) else 0.0


def rate_hz(t_s: np.ndarray) -> float | None:
    steps = np.diff(t_s)
    is_usual = steps <= longest_step_s(t_s)
    span_s = steps[is_usual].sum()
    return float(f"{(is_usual.sum() + dropped(t_s)[is_usual].sum()) / span_s:.9g}") if span_s > TIE_S else None


def dropped(t_s: np.ndarray) -> np.ndarray:
    """The samples missing after each stamp but the last. None are unless the steps are multiples of one period."""
    steps = np.diff(t_s)
    none = np.zeros(len(steps), np.int8)
    period_s = float(np.median(steps[:: len(steps) // 10_007 + 1])) if len(steps) > 10 else 0.0
    if not period_s or steps.max() < 1.5 * period_s:
        return none
    periods = np.where(steps < (MOST_DROPPED + 1.5) * period_s, steps / period_s, 1)
    missing = np.maximum(np.round(periods) - 1, 0)
    holes, unclear = np.count_nonzero(missing), np.count_nonzero(np.abs(periods - missing - 1) > 0.4)
    if not 5 * unclear < holes < 0.4 * len(steps):
        return none
    # 800 Hz stamped in whole milliseconds also steps by one period or two, but keeps to a straight line.
    if holes > 5 and abs(math.remainder(math.log10(period_s), 1)) < 1e-3:
        rows = np.arange(len(t_s))
        return none if np.ptp(t_s - np.polyfit(rows, t_s, 1)[0] * rows) < 1.05 * period_s else missing
    return missing


def wall_clock(unix_s: np.ndarray | float) -> datetime | None:
    """The median of some estimates of one moment. A clock that was never set tells of the 1970s, and is no estimate."""
    estimates_s = np.atleast_1d(unix_s)
    estimates_s = estimates_s[(estimates_s > 6e8) & (estimates_s < 4e9)]
    return datetime.fromtimestamp(np.median(estimates_s), UTC) if len(estimates_s) else None


def gaps_s(t_s: np.ndarray) -> np.ndarray:
    before = np.flatnonzero(np.diff(t_s) > longest_step_s(t_s))
    return np.column_stack([t_s[before], t_s[before + 1]])


def wrap(angle: np.ndarray, turn: float = 2 * math.pi) -> np.ndarray:
    """The same angle within half a turn of zero."""
    return angle - turn * np.round(angle / turn)


def resample(signals: Sequence[tuple[np.ndarray, np.ndarray, str]], rate_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """`Recording.resample` for (stamps, values, unit) triples."""
    if not 0 < rate_hz < math.inf:
        raise InputError(f"The rate must be above 0 Hz, not {rate_hz:g}.")
    start_s = max(float(t_s[0]) for t_s, _, _ in signals)
    span_s = max(float(t_s[-1]) for t_s, _, _ in signals) - start_s
    if span_s * rate_hz * len(signals) > MOST_VALUES:
        raise InputError(
            f"{len(signals)} channels for {span_s:g} s at {rate_hz:g} Hz make more than {MOST_VALUES:,} "
            "values. Choose fewer channels, a shorter span or a lower rate."
        )
    places = {id(t_s): t_s for t_s, _, _ in signals}  # channels that share a clock share this work
    places = {clock: _places(t_s, start_s, rate_hz) for clock, t_s in places.items()}
    ticks = np.arange(max(math.floor(each[-1] + 1e-6) for each in places.values()) + 1.0)
    result = np.empty((len(signals), len(ticks)))
    for clock, place in places.items():
        on_ticks = _sampler(place, ticks)
        for row, (t_s, values, unit) in zip(result, signals, strict=True):
            if id(t_s) == clock:
                row[:] = on_ticks(values.astype(float, copy=False), FULL_TURN.get(unit))
    return start_s + ticks / rate_hz, result


def _places(t_s: np.ndarray, start_s: float, rate_hz: float) -> np.ndarray:
    """Each stamp in ticks from the start. A clock that keeps step with the ticks has its jitter taken out."""
    places = (t_s - start_s) * rate_hz
    steps = np.maximum(np.round(np.diff(places)), 1)
    if len(steps) > 1 and np.median(steps) == 1:
        unbroken, with_gaps = np.arange(len(places)), np.concatenate([[0], np.cumsum(steps)])
        for whole in (unbroken, with_gaps):
            if np.ptp(places - whole) < 0.95:
                return math.ceil(places[0] - 1e-6) + whole
    return places


def _sampler(places: np.ndarray, ticks: np.ndarray) -> Callable[[np.ndarray, float | None], np.ndarray]:
    """A function from the values at `places`, and a full turn if they are angles, to the values at `ticks`."""
    if np.array_equal(places, ticks):
        return lambda values, turn: values
    seen = np.searchsorted(places, ticks + 1e-6)
    fresh = np.diff(seen, prepend=np.searchsorted(places, -1 + 1e-6))
    in_gap = (fresh == 0) & (ticks - places[seen - 1] > longest_step_s(places))

    def on_ticks(values: np.ndarray, turn: float | None) -> np.ndarray:
        result = values[seen - 1]
        if fresh.max() > 1:
            result[fresh > 0] = _means(values[seen[0] - fresh[0] : seen[-1]], fresh[fresh > 0], turn)
        result[in_gap] = np.nan
        return result

    return on_ticks


def _means(values: np.ndarray, counts: np.ndarray, turn: float | None) -> np.ndarray:
    """The mean of each run of `counts` values. Angles that cross the seam are taken the short way."""
    starts = np.cumsum(counts) - counts
    means = np.add.reduceat(values, starts) / counts
    if turn:
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        turns = np.round((values - np.repeat(high, counts)) / turn)
        means -= turn * np.add.reduceat(turns, starts) / counts
        seam = np.where(low < 0, turn / 2, turn)
        means[(high - low > turn / 2) & (high <= seam) & (means > seam)] -= turn
    return means
