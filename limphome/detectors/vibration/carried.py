"""Judging the once-a-turn line at a speed that was not learnt.

Imbalance shakes with the square of the speed, so a pattern's line is carried along that law. The mount may have a
resonance on the way, which would pass for damage. Two things tell them apart: a resonance lifts the noise at its
frequency, even at other speeds, and it lifts some axes where imbalance lifts them all.
"""

import math

import numpy as np

from limphome.detectors.vibration.baseline import (
    FEATURES,
    LEVEL,
    NOISE_SPREAD,
    PLAUSIBLE_LEVEL,
    SPEED,
    TAIL,
    VibrationBaseline,
    least_distances,
)
from limphome.detectors.vibration.mount import STRETCH_S
from limphome.detectors.vibration.tracking import ORDERS

REACH = math.log(1.8)  # from a pattern's speed
FLOOR_RIPPLE = 0.15  # a rise of the noise that is well beyond this is a resonance
RESONANCE_DOUBT = 0.3  # of that rise
CLEAR_LINE = math.log(3)  # over the noise: an axis with a fainter line cannot vouch for the others
HEARD_LINE = math.log(2)  # likewise: with no order so clear, the shaft may not be where its tachometer says
UNEVEN = 0.7  # at a higher speed, an axis's rise counts up to this much more than the least
# Most mounts are stiff, and have their resonances above the speeds that they run at.
DOUBT_BELOW, DOUBT_ABOVE, DOUBT_ON_ONE_AXIS = 0.15, 0.25, 0.6
MEASURED_DOUBT = 3.0  # times that, as the thresholds that go with a tachometer are so much lower


def carried_distances(
    baseline: VibrationBaseline,
    floor: np.ndarray,
    part: np.ndarray,
    frames: np.ndarray,
    ceilings: np.ndarray,
    measured: bool,
) -> np.ndarray:
    """As `VibrationBaseline.distances`, for frames of the orders' amplitudes and the `floor` of `Mounts`."""
    is_heard = ceilings.max(axis=1) > HEARD_LINE
    if not is_heard.any():  # as in most of a boat's frames that come here, whose thruster is passing through
        return np.full(len(part), np.nan)
    row, pattern, step = baseline.pairs(part, np.where(is_heard, frames[:, SPEED], np.nan))
    frames, centre, spread, step = frames[row], baseline.centre[pattern], baseline.spread[pattern], step[:, None]
    first_orders = slice(FEATURES, None, ORDERS)

    def floor_at(speed: np.ndarray) -> np.ndarray:
        return floor[part[row], np.minimum(np.rint(np.exp(speed) * STRETCH_S).astype(int), floor.shape[1] - 1)]

    line, there, here = centre[:, first_orders], floor_at(centre[:, SPEED]), floor_at(frames[:, SPEED])
    resonance = np.maximum(here - there, 0) ** 2 / (np.abs(here - there) + FLOOR_RIPPLE)
    expected = np.maximum(line + 2 * step, np.minimum(line, there)) + resonance
    rise, is_clear = frames[:, first_orders] - expected, line - there > CLEAR_LINE
    least = np.min(rise, axis=1, keepdims=True, where=is_clear & (step > 0), initial=np.inf)
    rise = np.minimum(rise, least + UNEVEN)
    above = np.where(is_clear.sum(axis=1, keepdims=True) > 1, DOUBT_ABOVE, DOUBT_ON_ONE_AXIS)
    doubt = np.where(step > 0, above, DOUBT_BELOW) * (MEASURED_DOUBT if measured else 1)
    variance = spread[:, first_orders] ** 2 + doubt**2 + (RESONANCE_DOUBT * resonance) ** 2
    spreads = np.minimum(rise / np.sqrt(variance), ceilings[row, ::ORDERS] / NOISE_SPREAD)
    surprise = np.log1p(np.maximum(spreads, 0) ** 2 / TAIL).sum(axis=1)
    # The level may follow the square of speed, or hardly change.
    louder, slack = frames[:, LEVEL] - centre[:, LEVEL] - step[:, 0], np.abs(step[:, 0])
    is_plausible = (louder > PLAUSIBLE_LEVEL[0] - slack) & (louder < PLAUSIBLE_LEVEL[1] + slack)
    return least_distances(len(part), row[is_plausible], surprise[is_plausible])
