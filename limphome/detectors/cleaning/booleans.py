"""Channels of 0 and 1: a classifier says which value the other channels imply."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from limphome.recordings import Recording

UNLIKELY = 0.05  # a recorded value with less chance than this is in doubt
FARTHEST = 10.0  # deviations


class Switch(NamedTuple):
    """A logistic regression on other channels, each with its own mean and deviation."""

    name: str
    others: list[str]
    means: list[float]
    deviations: list[float]
    weights: list[float]
    bias: float

    def chance_of_one(self, recording: Recording, t_s: np.ndarray) -> np.ndarray:
        log_odds = self._terms(_at(recording, self.others, t_s)) @ np.array(self.weights) + self.bias
        return (1 + np.tanh(log_odds / 2)) / 2

    def _terms(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.nan_to_num((values - self.means) / self.deviations), -FARTHEST, FARTHEST)


def is_boolean(recordings: Sequence[Recording], name: str) -> bool:
    values = np.concatenate([each.channel(name).values for each in recordings])
    return set(np.unique(values[np.isfinite(values)])) == {0, 1}


def learn_switch(recordings: Sequence[Recording], name: str, others: Sequence[str]) -> Switch:
    from sklearn.linear_model import LogisticRegression

    states = np.concatenate([each.channel(name).values for each in recordings])
    values = np.concatenate([_at(each, others, each.channel(name).t_s) for each in recordings])[np.isfinite(states)]
    means, deviations = np.nanmean(values, axis=0), np.nanstd(values, axis=0) + 1e-12
    switch = Switch(name, list(others), means.tolist(), deviations.tolist(), [], 0.0)
    # Balanced, or a rare state such as a warning would be in doubt for its rarity alone.
    model = LogisticRegression(class_weight="balanced").fit(switch._terms(values), states[np.isfinite(states)])
    return switch._replace(weights=model.coef_[0].tolist(), bias=float(model.intercept_[0]))


def doubtful_stretches(states: np.ndarray, chance_of_one: np.ndarray, longest: int) -> list[slice]:
    """The brief flips that the classifier disbelieves. An early or late switch is no flip, and is kept."""
    edges = np.flatnonzero(np.diff(states)) + 1
    chances = np.where(states == 1, chance_of_one, 1 - chance_of_one)
    flips = [slice(first, last) for first, last in pairwise(edges) if last - first <= longest]
    return [each for each in flips if chances[each].mean() < UNLIKELY]


def _at(recording: Recording, names: Sequence[str], t_s: np.ndarray) -> np.ndarray:
    channels = map(recording.channel, names)
    return np.column_stack([np.interp(t_s, each.t_s, each.values, np.nan, np.nan) for each in channels])
