"""What healthy vibration is like at each shaft speed, and how far a frame is from it.

A frame is a row of logarithms: its shaft speed, its level, and then a method's features. The baseline holds
a few patterns for each band of speed, since two healthy propellers can differ more than damage changes one.
"""

import math
from typing import NamedTuple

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
TAIL = 4.0  # the degrees of freedom of Student's t, so that one stray line cannot outweigh all else
PLAUSIBLE_LEVEL = (math.log(1 / 4), math.log(40))  # beyond these the sensor is loose, or in another unit


class VibrationBaseline(NamedTuple):
    """The healthy patterns of every part."""

    part: np.ndarray  # (patterns,), ascending
    centre: np.ndarray  # (patterns, columns)
    spread: np.ndarray  # (patterns, columns)

    def distances(self, part: np.ndarray, frames: np.ndarray, weights: np.ndarray, measured: bool) -> np.ndarray:
        """The distance of each frame from the nearest pattern of its part. NaN where it tells nothing.

        A `measured` speed may be wrong, which would make lines go missing or everything seem loud. Then only
        features that have grown count, and only if they have outgrown the level.
        """
        first, last = np.searchsorted(self.part, part), np.searchsorted(self.part, part, "right")
        return _distances(frames, first, last, self.centre, self.spread, weights, measured)

    def is_unlearnt(self, part: np.ndarray, speed_hz: np.ndarray) -> np.ndarray:
        """Whether each speed is over a band from every pattern of its part. Only gross damage shows there."""
        is_near = np.abs(np.log(speed_hz)[:, None] - self.centre[:, SPEED]) <= BAND
        return ~(is_near & (part[:, None] == self.part)).any(axis=1)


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
    return _with_shared_spreads(baseline) if measured else baseline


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
    frames: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
    weights: np.ndarray,
    measured: bool,
) -> np.ndarray:
    result = np.full(len(frames), np.nan)
    for row, frame in enumerate(frames):
        if math.isnan(frame[SPEED]):
            continue
        nearest = best = math.inf
        for pattern in range(first[row], last[row]):
            nearest = min(nearest, abs(frame[SPEED] - centres[pattern, SPEED]))
        doubt = min(RESONANCE_SLOPE * max(nearest - KNOWN_WITHIN, 0.0), RESONANCE_SPREAD)
        for pattern in range(first[row], last[row]):
            if abs(frame[SPEED] - centres[pattern, SPEED]) <= nearest + KNOWN_WITHIN * (2 if measured else 1):
                best = min(best, _distance(frame, centres[pattern], spreads[pattern], doubt, weights, measured))
        if best < math.inf:
            result[row] = best
    return result


@inline
def _distance(
    frame: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    doubt: float,
    weights: np.ndarray,
    measured: bool,
) -> float:
    """How surprising the features are beside one pattern, or infinity if the level is implausible."""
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
        surprise += weights[column - FEATURES] * math.log1p(change**2 / (spread[column] ** 2 + doubt**2) / TAIL)
    return surprise * (1 + surprise)  # on this scale, healthy peaks fall off about exponentially
