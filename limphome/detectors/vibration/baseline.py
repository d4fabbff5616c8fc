"""What healthy vibration is like at each shaft speed, and how far a frame is from it.

A frame is a row of logarithms: its shaft speed, its level, and then a method's features. The baseline holds
a few patterns for each band of speed, since two healthy propellers can differ more than damage changes one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel

SPEED, LEVEL, FEATURES = 0, 1, 2  # the columns of a frame

BAND = 0.1  # of log speed
FEWEST_FRAMES = 12  # for a pattern
MOST_PATTERNS = 4  # in a band
LEAST_SPREAD = 0.07  # no mount repeats its amplitudes better from day to day
MEASURED_SPREAD = 0.2  # added for a tachometer, whose errors blur the orders
SHARED_WITHIN = 0.25  # of log speed
KNOWN_WITHIN = 0.07  # of log speed; further from a pattern, the mount may have a resonance
RESONANCE_SLOPE, RESONANCE_SPREAD = 10.0, 0.6  # how doubt grows from there, and its limit
QUIETER = 0.6  # what a fall counts beside a rise: damage may cancel some of the imbalance that was there
OUTGROWN = 2.0  # a rise counts up to this many times what it has gained on the level
SURE_SPEED, SURE_RISE = math.log(13), math.log(2)  # from 13 rev/s, a line this much louder is no error of speed
TOO_QUIET = 2.5  # spreads of the level; further down, the shaft is slower than its tachometer says
NOISE_SPREAD = 0.55  # of the logarithm of an amplitude that is only noise
TAIL = 4.0  # the degrees of freedom of Student's t, so that one stray line cannot outweigh all else
PLAUSIBLE_LEVEL = (math.log(1 / 4), math.log(40))  # beyond these the sensor is loose, or in another unit


class VibrationBaseline(NamedTuple):
    """The healthy patterns of every part. They must be `in_order`."""

    part: np.ndarray  # (patterns,)
    centre: np.ndarray  # (patterns, columns)
    spread: np.ndarray  # (patterns, columns)

    def in_order(self) -> "VibrationBaseline":
        """By part, and then by speed."""
        order = np.lexsort([self.centre[:, SPEED], self.part])
        return VibrationBaseline(*(each[order] for each in self))

    def distances(
        self, part: np.ndarray, frames: np.ndarray, ceilings: np.ndarray, weights: np.ndarray, measured: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's distance from the nearest pattern of its part, or NaN, and the gap to the nearest speed.

        A `measured` speed may be wrong, which would make lines go missing or everything seem loud. Then only
        features that have grown count, and only if they have outgrown the level. And none counts for more than
        it stands out from the noise, which is its place in `ceilings` (rows, features).
        """
        starts = np.searchsorted(self.part, np.arange(part.max(initial=0) + 2))
        speeds, (distances, gaps) = self.centre[:, SPEED].copy(), np.empty((2, len(frames)))
        _distances(part, frames, ceilings, starts, speeds, self.centre, self.spread, weights, measured, distances, gaps)
        return distances, gaps

    def steps(self, part: np.ndarray, speed: np.ndarray) -> np.ndarray:
        """(rows, patterns): each log speed less each pattern's, or infinity for the patterns of other parts."""
        return np.where(part[:, None] == self.part, speed[:, None] - self.centre[:, SPEED], np.inf)

    def pairs(self, part: np.ndarray, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row with each of the patterns that are about nearest to its log speed: row, pattern and step."""
        steps = self.steps(part, speed)
        gaps = np.abs(steps)
        row, pattern = np.nonzero(gaps < gaps.min(axis=1, keepdims=True, initial=np.inf) + KNOWN_WITHIN)
        return row, pattern, steps[row, pattern]


def least_distances(rows: int, row: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """From the surprise of `pairs`, the distance of each row."""
    least = np.full(rows, np.nan)
    np.fmin.at(least, row, surprise)
    return _as_distance(least)


def learn_baseline(part: np.ndarray, frames: np.ndarray, source: np.ndarray, measured: bool) -> VibrationBaseline:
    """The baseline of healthy `frames`, given the part and the number of the recording of each."""
    known = ~np.isnan(frames).any(axis=1)
    part, frames, source = part[known], frames[known], source[known]
    cells = np.column_stack([part, np.floor(frames[:, SPEED] / BAND)])
    parts, centres, spreads = [], [], []
    for cell in np.unique(cells, axis=0):
        inside = (cells == cell).all(axis=1)
        for alike in _kinds(frames[inside], source[inside]):
            low, middle, high = np.quantile(alike, [0.16, 0.5, 0.84], axis=0)
            parts.append(cell[0])
            centres.append(middle)
            spreads.append(np.hypot((high - low) / 2, LEAST_SPREAD))
    shape = (len(parts), frames.shape[1])
    baseline = VibrationBaseline(np.array(parts, int), np.reshape(centres, shape), np.reshape(spreads, shape))
    return (_with_shared_spreads(baseline) if measured else baseline).in_order()


def _with_shared_spreads(baseline: VibrationBaseline) -> VibrationBaseline:
    """Single frames scatter mostly by noise, which neighbouring patterns tell better together than alone."""
    speed, shared = baseline.centre[:, SPEED], baseline.spread.copy()
    for pattern, part in enumerate(baseline.part):
        near = (baseline.part == part) & (np.abs(speed - speed[pattern]) < SHARED_WITHIN)
        shared[pattern] = np.median(baseline.spread[near], axis=0)
    return baseline._replace(spread=np.hypot(shared, MEASURED_SPREAD))


def _kinds(frames: np.ndarray, source: np.ndarray) -> list[np.ndarray]:
    """The frames of one band, with the recordings that vibrate alike put together."""
    numbers, which = np.unique(source, return_inverse=True)
    kind = np.arange(len(numbers))
    if len(numbers) > MOST_PATTERNS:
        from scipy.cluster.hierarchy import fcluster, linkage  # which takes longer than most training

        typical = [np.median(frames[which == each], axis=0) for each in range(len(numbers))]
        kind = fcluster(linkage(typical, "ward"), MOST_PATTERNS, "maxclust")
    kinds = [frames[kind[which] == each] for each in np.unique(kind)]
    if min(map(len, kinds)) < FEWEST_FRAMES:
        kinds = [each for each in kinds if len(each) >= FEWEST_FRAMES] or [frames]
    return [each for each in kinds if len(each) >= FEWEST_FRAMES]


@kernel
def _distances(
    part: np.ndarray,
    frames: np.ndarray,
    ceilings: np.ndarray,
    starts: np.ndarray,
    speeds: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
    weights: np.ndarray,
    measured: bool,
    distances: np.ndarray,
    gaps: np.ndarray,
) -> None:
    for row in range(len(frames)):
        first, last = starts[part[row]], starts[part[row] + 1]
        distances[row], gaps[row] = _nearest(
            frames[row], ceilings[row], speeds[first:last], centres[first:last], spreads[first:last], weights, measured
        )


@inline
def _nearest(
    frame: np.ndarray,
    ceilings: np.ndarray,
    speeds: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
    weights: np.ndarray,
    measured: bool,
) -> tuple[float, float]:
    speed, least = frame[SPEED], math.inf
    if math.isnan(speed) or len(speeds) == 0:
        return np.nan, np.nan
    above = _count_below(speeds, speed)
    gap = min(abs(speed - speeds[max(above - 1, 0)]), abs(speed - speeds[min(above, len(speeds) - 1)]))
    doubt = min(RESONANCE_SLOPE * max(gap - KNOWN_WITHIN, 0.0), RESONANCE_SPREAD)
    reach = gap + KNOWN_WITHIN * (2 if measured else 1)
    pattern = _count_below(speeds, speed - reach)
    while least > 0 and pattern < len(speeds) and speeds[pattern] <= speed + reach:
        surprise = _surprise(frame, ceilings, centres[pattern], spreads[pattern], doubt, weights, measured, least)
        least = min(least, surprise)
        pattern += 1
    return _as_distance(least) if least < math.inf else np.nan, gap


@inline
def _count_below(values: np.ndarray, limit: float) -> int:
    """Of so few values, this is quicker than a search."""
    count = 0
    for index in range(len(values)):
        count += values[index] < limit
    return count


@inline
def _as_distance(surprise: Any) -> Any:
    return surprise * (1 + surprise)  # on this scale, healthy peaks fall off about exponentially


@inline
def _surprise(
    frame: np.ndarray,
    ceilings: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    doubt: float,
    weights: np.ndarray,
    measured: bool,
    enough: float,
) -> float:
    """How surprising the features are beside one pattern, up to `enough`, or infinity if the level is implausible."""
    # Forces go with the square of speed. Far below the speeds learnt, noise would stop the fall.
    by_speed = 2 * max(frame[SPEED] - centre[SPEED], -BAND)
    louder = frame[LEVEL] - centre[LEVEL] - by_speed
    if not PLAUSIBLE_LEVEL[0] < louder < PLAUSIBLE_LEVEL[1]:
        return math.inf
    if measured and louder < -TOO_QUIET * spread[LEVEL]:
        return math.inf
    surprise = 0.0
    for column in range(FEATURES, len(frame)):
        change = frame[column] - centre[column] - by_speed
        # A line with half of all the power cannot outgrow the level, but a wrong speed would have missed it.
        floor = max(change - SURE_RISE, 0.0) if frame[column] > frame[LEVEL] and frame[SPEED] > SURE_SPEED else 0.0
        change = max(min(change, OUTGROWN * (change - louder)), floor) if measured else max(change, -QUIETER * change)
        ceiling, weight = ceilings[column - FEATURES], weights[column - FEATURES]
        if min(change, ceiling, weight) > 0:
            squared = min(change**2 / (spread[column] ** 2 + doubt**2), (ceiling / NOISE_SPREAD) ** 2)
            surprise += weight * math.log(1 + squared / TAIL)
            if surprise >= enough:
                break
    return surprise
