"""How noisy the samples are and how far the motion strays from the model, by maximum likelihood."""

import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from limphome.studies.fitting.kinds.kind import Output, State
from limphome.studies.fitting.stretches import LogReadings, LogStretch

MOST_CHANGE = 30.0  # of a variance, in one round
LEAST_NOISE, MOST_NOISE, MOST_WEATHER = 1e-6, 1e3, 100.0  # of a state's noise, against what it started as
MOST_SPREAD = 10.0  # likewise, of a bias or a current among the logs
WHITE_ENOUGH = 0.85  # white noise is as large in differences of any order; a smoothed channel's is not
FOLLOWING = 100.0
MAD_TO_DEVIATION = 1.4826


class Evidence(NamedTuple):
    """For each variance in `FilterNoise`, its squared score and then what that should be."""

    first: np.ndarray
    states: np.ndarray
    samples: np.ndarray


class FilterNoise(NamedTuple):
    """Variances."""

    first: np.ndarray  # of each state at the start
    states: np.ndarray  # (causes, states): what a second adds, for each unit of each cause
    samples: np.ndarray  # of one reading of each output
    roughness: Mapping[str, float] = MappingProxyType({})  # by log: a factor on `states`, since some days are rougher


def first_noise(states: Sequence[State], outputs: Sequence[Output], stretches: Sequence[LogStretch]) -> FilterNoise:
    """Too much on the motion, since it is easier to come down."""
    scatters = [max(np.nan_to_num(scatter(stretches, each.channel)), each.floor) for each in outputs]
    return FilterNoise(np.square([each.deviation for each in states]), _wanders(states), np.square(scatters))


def following_noise(states: Sequence[State], outputs: Sequence[Output], stretches: Sequence[LogStretch]) -> FilterNoise:
    """For a filter that follows the log however wrong the model is. It blames only the motion and the gusts."""
    noise = first_noise(states, outputs, stretches)
    is_steady = np.array([each.is_per_log or (each.is_weather and math.isinf(each.lag_s)) for each in states])
    is_free = ~is_steady & [each.rate_of is None for each in states]
    return noise._replace(first=noise.first * is_free, states=FOLLOWING * noise.states * is_free)


def likelier(noise: FilterNoise, evidences: Iterable[Evidence], states: Sequence[State]) -> FilterNoise:
    """One step of MacKay's fixed point. A bias's prior counts as one more log."""
    first, of_states, of_samples = (np.sum(each, axis=0) for each in zip(*evidences, strict=True))
    priors = np.square([each.deviation for each in states])
    spreads = (noise.first**2 * first[0] + priors) / (noise.first * first[1] + 1)
    wanders, most = _wanders(states), np.where([each.is_weather for each in states], MOST_WEATHER, MOST_NOISE)
    return FilterNoise(
        np.where([each.is_per_log for each in states], np.minimum(spreads, MOST_SPREAD * priors), noise.first),
        np.clip(noise.states * _ratio(of_states), LEAST_NOISE * wanders, most * wanders),
        np.maximum(noise.samples * _ratio(of_samples), 1e-12),
        noise.roughness,
    )


def roughness(noise: FilterNoise, evidences: Iterable[tuple[str, Evidence]]) -> dict[str, float]:
    """The same step for each log's factor, less what the logs have in common."""
    totals: dict[str, np.ndarray] = {}
    for log, each in evidences:
        totals[log] = totals.get(log, 0.0) + (each.states * noise.states).sum(axis=(1, 2))
    common = _ratio(np.sum(list(totals.values()), axis=0)[:, None])[0]
    return {log: noise.roughness.get(log, 1.0) * _ratio(each[:, None])[0] / common for log, each in totals.items()}


def _wanders(states: Sequence[State]) -> np.ndarray:
    driven = [each.wander * (not each.is_weather) for each in states]
    return np.square([[each.wander for each in states], driven, driven])


def _ratio(evidence: np.ndarray) -> np.ndarray:
    found, expected = evidence
    ratio = np.divide(found, expected, out=np.ones_like(found), where=expected > 1e-12)
    return np.clip(ratio, 1 / MOST_CHANGE, MOST_CHANGE)


def white_noise(stretches: Sequence[LogStretch], channel: str) -> float | None:
    """Its deviation, or None if the channel has been smoothed or is absent."""
    coarse, fine = (scatter(stretches, channel, order) for order in (3, 6))
    return fine if fine > WHITE_ENOUGH * coarse > 0 else None


def scatter(stretches: Sequence[LogStretch], channel: str, order: int = 3) -> float:
    """The deviation of a channel's white noise, from differences of this order, which leave little of the motion."""
    own = [each.readings.get(channel, LogReadings(np.zeros(0), np.zeros(0))).values for each in stretches]
    differences = np.abs(np.concatenate([np.diff(each, order) for each in own]))
    if not len(differences):
        return math.nan
    return MAD_TO_DEVIATION * float(np.median(differences)) / math.sqrt(math.comb(2 * order, order))
