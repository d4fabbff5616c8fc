"""Finding loud damage in a frame or a few, where the speed comes from the signal.

The usual evidence first takes a median over 2.4 s, since a knock or a stray line can fill any one frame. Here each
frame answers for itself. Its once-a-turn line counts only as far as it lasts through the whole frame, and against the
noise that lies beside it in that frame. The axes are those on which the mount's noise is least.
"""

from typing import NamedTuple

import numpy as np

from limphome.detectors.vibration.baseline import (
    BAND,
    FEATURES,
    LEVEL,
    PLAUSIBLE_LEVEL,
    SPEED,
    TAIL,
    VibrationBaseline,
    least_distances,
)
from limphome.detectors.vibration.order_tracker import OrderFrames
from limphome.detectors.vibration.tracking import HALVES

SUDDEN_FRAMES = (1, 2, 4)  # in a row, with a threshold for each count
STEEPNESS = 3.0  # near a resonance, a line may grow with this many more powers of the speed than two


class SuddenFrames(NamedTuple):
    whole: np.ndarray  # as a baseline takes them, with the first order on each quiet axis as the features
    lasting: np.ndarray  # (rows, axes): the least of that amplitude over the frame and its halves
    noise: np.ndarray  # (rows, axes)


def sudden_frames(tracked: OrderFrames, quiet_axes: np.ndarray, is_settled: np.ndarray) -> SuddenFrames:
    """NaN unless the speed `is_settled`."""
    on_sensor_axes = np.concatenate([tracked.orders[:, :, :1], tracked.probes], axis=2)
    amplitudes = np.abs((quiet_axes[tracked.part, :, :, None] * on_sensor_axes[:, None]).sum(axis=2))
    whole = np.log(np.column_stack([tracked.speed_hz, tracked.level, amplitudes[:, :, 0] + 1e-30]))
    whole[~is_settled] = np.nan
    lines, beside = amplitudes[:, :, : 1 + HALVES], amplitudes[:, :, 1 + HALVES :]
    return SuddenFrames(whole, lines.min(axis=2), np.sqrt(np.mean(beside**2, axis=2)))


def sudden_distances(baseline: VibrationBaseline, part: np.ndarray, frames: SuddenFrames) -> np.ndarray:
    """As `VibrationBaseline.distances`, at the speeds that were learnt. Only a rise counts."""
    row, pattern, step = baseline.pairs(part, frames.whole[:, SPEED])
    centre, spread = baseline.centre[pattern], baseline.spread[pattern, FEATURES:]
    usual = np.exp(centre[:, FEATURES:] + 2 * np.maximum(step, 0)[:, None])
    scatter = np.hypot(np.maximum(usual * spread, frames.noise[row]), usual * STEEPNESS * step[:, None])
    surprise = np.log1p((np.maximum(frames.lasting[row] - usual, 0) / scatter) ** 2 / TAIL).sum(axis=1)
    louder = frames.whole[row, LEVEL] - centre[:, LEVEL]
    is_known = (np.abs(step) < BAND) & (louder > PLAUSIBLE_LEVEL[0]) & (louder < PLAUSIBLE_LEVEL[1])
    return least_distances(len(part), row[is_known], surprise[is_known])
