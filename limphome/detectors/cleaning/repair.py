"""Cleaning one channel: walk along it, and replace each bad stretch before predicting what follows.

A large error alone proves nothing, since aircraft do manoeuvre. A stretch is bad if the channel jumps away from
its prediction and soon jumps back. If it never does, its level has really changed, and the walk goes on from there.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.detectors.cleaning.freezes import frozen_repeats
from limphome.detectors.cleaning.predictor import OPENING, Predictor, rebuilt
from limphome.detectors.networks import Network
from limphome.recordings.clocks import runs_of

MARGIN = 3.0  # thresholds that a jump must pass, as real errors have far heavier tails than the normal law
AROUND = 20  # samples on each side, whose errors raise the threshold in rough air
ROUGH_QUANTILE, ROUGH_FACTOR = 0.8, 2.5  # for normal errors, these give about their mean + 3σ
BACK_SHARE = 0.5  # of the last bad value's error, within which the channel is back
SLOPE_SHARES = (0.3, 3.0)  # of a jump: the change beside it, on a slope
WILD = 10.0  # a score that no manoeuvre gives
ABSURD_RATIO, ABSURD_REACH = 5.0, 4  # a wild value so many times the last may take so many times as long to be back
LEAST_HOLD = 4  # repeats that may be a freeze
FREEZE_AROUND = 40
_BLOCK = 256
_MOST_DECIMALS = 10


class Stretch(NamedTuple):
    """The samples from `first` up to `end`, and what is wrong with them."""

    first: int
    end: int
    kind: str


def _bad(first: int, end: int) -> Stretch:
    return Stretch(first, end, "spike" if end - first < LEAST_HOLD else "dropout")


def _decimals(values: np.ndarray) -> int | None:
    """The decimal places to which a channel is written, if it is rounded at all."""
    known = values[np.isfinite(values)]
    return next((places for places in range(_MOST_DECIMALS + 1) if (known.round(places) == known).all()), None)


class Repair:
    """After `walk`, `values` are repaired, and `scores` has each kept value's error over what a jump must pass.

    Args:
        helping: (helpers, samples), the change of each helper up to each sample, over its usual one.
        longest: the most samples that a bad stretch may have.
        is_real: the samples of labelled faults. A stretch that holds one is kept.
    """

    def __init__(
        self, predictor: Predictor, values: np.ndarray, helping: np.ndarray, longest: int, is_real: np.ndarray
    ) -> None:
        self._is_real = is_real
        self._predictor, self._parameter, self._longest = predictor, predictor.parameter, longest
        self._raw, window = values, predictor.parameter.window
        self.values, self.scores = values.copy(), np.zeros(len(values))
        self.stretches: list[Stretch] = []
        self._helping = sliding_window_view(np.pad(helping, [(0, 0), (window - 1, 0)]), window, axis=1).swapaxes(0, 1)
        self._raw_changes = np.concatenate([[np.nan], self._parameter.changes(values)])
        self._changes = np.concatenate([np.zeros(window), self._raw_changes])  # padded with the first value
        self._histories = sliding_window_view(self._changes, window)
        self._thresholds = self._local_thresholds()
        self._holds = self._find_holds()
        self._lowest, self._highest, self._decimals = np.nanmin(values), np.nanmax(values), _decimals(values)

    def walk(self, opening: Network | None) -> "Repair":
        """Start with the `opening` autoencoder or, if there is none, by padding."""
        at = self._rebuild_opening(opening) if opening else self._pad_opening()
        while at < len(self.values):
            block = slice(at, min(at + _BLOCK, len(self.values)))
            errors = self._errors(block)
            self.scores[block] = np.abs(errors) / (MARGIN * self._thresholds[block])
            self.scores[block][self._is_real[block]] = 0
            is_lost = np.isnan(self._raw[block]) & ~np.isnan(self.values[block.start - 1 : block.stop - 1])
            at = block.stop
            for first in block.start + np.flatnonzero((self.scores[block] > 1) | is_lost | (self._holds[block] > 0)):
                if (stretch := self._examine(int(first))) and not self._is_real[stretch.first : stretch.end].any():
                    self._replace(stretch)
                    at = stretch.end
                    break
        return self

    def _errors(self, block: slice) -> np.ndarray:
        actual = self._changes[self._parameter.window :][block]
        return actual - self._predictor(self._histories[block], self._helping[block])

    def _local_thresholds(self) -> np.ndarray:
        """The trained threshold, or more where the changes on either side are rough."""
        roughness = np.pad(np.nan_to_num(np.abs(np.diff(self._raw_changes, prepend=np.nan))), AROUND + 1)
        sides = np.quantile(sliding_window_view(roughness, AROUND), ROUGH_QUANTILE, axis=1, method="lower") / np.sqrt(2)
        local = np.maximum(sides[: len(self._raw)], sides[AROUND + 3 :][: len(self._raw)])
        return np.maximum(ROUGH_FACTOR * local, max(self._parameter.threshold, self._parameter.resolution))

    def _find_holds(self) -> np.ndarray:
        """At the first of each run of repeated values, its length."""
        edges = runs_of(self._raw_changes == 0)
        holds = np.zeros(len(self._raw), int)
        holds[edges[:, 0]] = edges[:, 1] - edges[:, 0]
        return np.where((holds >= LEAST_HOLD) & (holds <= self._longest), holds, 0)

    def _examine(self, first: int) -> Stretch | None:
        if self._holds[first]:
            return self._freeze(first)
        gap = int(np.isnan(self._raw[first : first + self._longest + 1]).argmin())
        if np.isnan(self._raw[first + gap]) or (not gap and self._goes_on(first)):
            return None
        value, last = self._raw[first + gap], self.values[first - 1]
        is_absurd = abs(value) > ABSURD_RATIO * abs(last) > 0 and abs(value) > WILD * MARGIN * self._thresholds[first]
        forecast = self._forecast(
            first, min(first + self._longest * (ABSURD_REACH if is_absurd else 1) + 1, len(self._raw))
        )
        ahead = self._raw[first + gap : first + len(forecast)]
        misses = np.abs(self._parameter.difference(ahead, forecast[gap:]))
        if gap and misses[0] < np.sqrt(gap + 1) * MARGIN * self._thresholds[first]:
            return Stretch(first, first + gap, "missing")
        latest = np.maximum.accumulate(np.where(np.isnan(misses), 0, np.arange(len(misses))))[:-1]
        jumps = np.abs(self._parameter.difference(ahead[1:], ahead[latest]))
        is_back = (misses[1:] < BACK_SHARE * np.minimum(misses[latest], misses[0])) & (jumps > BACK_SHARE * misses[0])
        if is_back.any():
            return _bad(first, first + gap + int(is_back.argmax()) + 1)
        if gap and misses[0] < (gap + 1) * MARGIN * self._thresholds[first]:  # in a manoeuvre the errors all add up
            return Stretch(first, first + gap, "missing")
        # At the very end nothing can come back, so only a lone wild value or a run of zeros is taken for bad.
        rest = self._raw[first:]
        is_last = len(rest) <= self._longest and (len(rest) < LEAST_HOLD or not rest.any())
        return _bad(first, len(self._raw)) if is_last and self.scores[first] > WILD else None

    def _goes_on(self, first: int) -> bool:
        """Whether a jump is only part of a steep slope."""
        before, jump, after = np.append(self._changes[self._parameter.window :][first - 1 : first + 2], 0)[:3]
        return bool(any(SLOPE_SHARES[0] < each / jump < SLOPE_SHARES[1] for each in (before, after))) if jump else True

    def _freeze(self, first: int) -> Stretch | None:
        """A run of one value, if that is unlike the channel. A run of zeros has lost its first sample too."""
        end = first + int(self._holds[first])
        is_zero = bool(self._raw[first] == 0 and first > 1)
        start, following = first - is_zero, self._raw[end : end + LEAST_HOLD]
        is_alone = np.array_equal(self.values[start - 1 : first], self._raw[start - 1 : first])
        if not (is_alone and np.isfinite(following).sum() == LEAST_HOLD and following.any()):
            return None
        if not is_zero and self._raw[first] in (self._lowest, self._highest):  # at its stop
            return None
        changes, step = self._changes[self._parameter.window :], self._parameter.resolution
        sides = changes[end + 1 : end + 1 + FREEZE_AROUND], changes[max(start - FREEZE_AROUND, 1) : start][::-1]
        leaving = self._parameter.difference(following[:2], self._raw[first])
        lasting = min(leaving, key=abs)
        if abs(leaving[0]) > abs(lasting) + MARGIN * self._thresholds[end]:  # it ends in a spike, which comes first
            return None
        jumps = [lasting / step, changes[start] / step] if is_zero else [lasting / step]
        if not (frozen := frozen_repeats(end - first, jumps, [side / step for side in sides])):
            return None
        return Stretch(start if frozen == end - first else end - frozen, end, "dropout" if is_zero else "frozen")

    def _forecast(self, first: int, end: int) -> np.ndarray:
        """Values that each follow from the predictions before them."""
        window = self._parameter.window
        changes = np.concatenate([self._histories[first], np.zeros(end - first)])
        for step in range(end - first):
            history = changes[None, step : step + window]
            changes[window + step] = self._predictor(history, self._helping[first + step][None])[0]
        return self.values[first - 1] + np.cumsum(changes[window:])

    def _replace(self, stretch: Stretch) -> None:
        """Put in the forecast, bent to meet the next good value, and rounded as the channel is."""
        first, end = stretch.first, stretch.end
        forecast = self._forecast(first, min(end + 1, len(self.values)))
        if end < len(self.values) and np.isfinite(self._raw[end]):
            shares = np.arange(1, len(forecast) + 1) / len(forecast)
            forecast += shares * self._parameter.difference(self._raw[end], forecast[-1])
        last, step = self.values[first - 1], self._parameter.resolution
        self._put(stretch, last + step * np.round((forecast[: end - first] - last) / step))

    def _put(self, stretch: Stretch, values: np.ndarray) -> None:
        first, end, turn = stretch.first, stretch.end, self._parameter.turn
        if self._is_real[first:end].any():
            return
        if turn:
            lowest = -turn / 2 if self._lowest < 0 else 0.0
            is_wrapped = self._highest <= lowest + turn and self._lowest >= lowest
            values = (values - lowest) % turn + lowest if is_wrapped else values
        if self._decimals is not None:
            values = values.round(self._decimals)
        self.values[first:end], self.scores[first:end] = values, 0
        start = max(first, 1)
        self._changes[self._parameter.window :][start : end + 1] = self._parameter.changes(
            self.values[start - 1 : end + 1]
        )
        self.stretches.append(stretch)

    def _pad_opening(self) -> int:
        """The first value is its own past, unless those that follow disown it."""
        first = int(np.isnan(self._raw).argmin())
        following = self._raw[first + 1 : first + 2 + LEAST_HOLD]
        if np.isfinite(following).sum() > LEAST_HOLD:
            expected = following[0] - np.median(self._parameter.changes(following))
            is_steady = np.ptp(self._parameter.changes(following)) < MARGIN * self._thresholds[first]
            if (
                is_steady
                and abs(self._parameter.difference(self._raw[first], expected)) > 3 * MARGIN * self._thresholds[first]
            ):
                self._put(Stretch(first, first + 1, "spike"), np.array([expected]))
        return first + 1

    def _rebuild_opening(self, network: Network) -> int:
        """Replace the values that the autoencoder cannot rebuild, up to the first good one. The walk goes on there."""
        first = int(np.isnan(self._raw).argmin())
        raw = self._raw[first : first + OPENING]
        offsets, spread = self._parameter.opening_input(raw[None])
        errors = (offsets - rebuilt(network, offsets))[0]
        count = int(np.argmin(np.abs(errors) > MARGIN * max(self._parameter.opening_threshold, 1)))
        if count and abs(self._raw_changes[first + count]) > MARGIN * self._thresholds[first + count]:
            stretch = _bad(first, first + count)
            self._put(stretch, (raw - errors * spread[0])[:count])
            return stretch.end + 1
        return first + 1
