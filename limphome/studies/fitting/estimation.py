"""From a rough vehicle to the likeliest one.

Each round runs a Kalman filter through the logs, and then moves the parameters so that predictions from its states are
better. Output error predicts over a horizon. With a short one, and a filter that just follows the log, it is equation
error in integral form, which needs no good guess. Filter error predicts one step and finds the noise too, so that
feedback and turbulence cause no bias.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from limphome.core.errors import DivergenceError, InputError
from limphome.dynamics.parts import Vehicle
from limphome.studies.fitting.kinds.kind import KindFitting
from limphome.studies.fitting.least_squares import Problem, improve
from limphome.studies.fitting.noise import (
    MAD_TO_DEVIATION,
    FilterNoise,
    first_noise,
    following_noise,
    likelier,
    roughness,
    white_noise,
)
from limphome.studies.fitting.parameters import Parameter, changed, values_at
from limphome.studies.fitting.replay import Candidate, Filtered, Replayer, in_parallel
from limphome.studies.fitting.shooting import Shots
from limphome.studies.fitting.stretches import LogStretch
from limphome.studies.fitting.whitening import Whitener

BLOCK_STEPS = 200
FIRST_WORTH, FULL_WORTH = 20.0, 150.0  # of a block. At first the priors count for more, which leaves fewer false minima
SETTLED = 0.5  # a round that moves no parameter further than this many deviations is the last
UNSHOWN = 0.8  # the share of its prior's deviation that is left to a parameter which the logs do not show
DISTRUST = 10.0  # times the process noise, so that a prediction starts from the logged motion and not the model's
NOISE_ROUNDS, NEW_LOG_ROUNDS = 5, 2
HUBER_DEVIATIONS = 1.5


def filter_all(
    replayer: Replayer, vehicle: Vehicle, stretches: Sequence[LogStretch], noise: FilterNoise
) -> list[Filtered]:
    """Those on which the filter keeps its hold."""
    candidate = replayer.candidate(vehicle)
    passes = in_parallel(lambda stretch: replayer.filter(candidate, stretch, noise), stretches)
    kept = [each for each in passes if all(np.isfinite(part).all() for part in (each.innovations, *each.evidence))]
    if sum(each.stretch.steps for each in kept) <= sum(each.steps for each in stretches) / 2:
        raise DivergenceError(
            "The vehicle's physics diverge on these logs. Check its masses, inertias and sizes, and the logs' units."
        )
    return kept


def filter_for_forecasts(
    replayer: Replayer, vehicle: Vehicle, stretches: Sequence[LogStretch], noise: FilterNoise
) -> list[Filtered]:
    """Twice, so that each state knows its stretch's sensor biases, but nothing else of what comes after it."""
    noise = noise._replace(states=noise.states * [1 if each.is_weather else DISTRUST for each in replayer.states])
    passes = filter_all(replayer, vehicle, stretches, noise)
    return in_parallel(lambda each: replayer.filter(each.candidate, each.stretch, noise, each), passes)


def are_smoothed(kind: KindFitting, stretches: Sequence[LogStretch]) -> bool:
    return kind.allows_output_error and not any(white_noise(stretches, each) for each in kind.headline)


def forecasting_noise(
    replayer: Replayer, vehicle: Vehicle, stretches: Sequence[LogStretch], horizon_s: float
) -> FilterNoise:
    """The likeliest. Smoothed logs make any current, wind or compass error look likely, so each must earn its place."""

    def miss(noise: FilterNoise) -> float:
        return Shots(replayer, filter_for_forecasts(replayer, vehicle, stretches, noise), horizon_s).miss(vehicle)

    noise = likeliest_noise(replayer, vehicle, stretches)
    if are_smoothed(replayer.kind, stretches):
        least = miss(noise)
        for doubted in sorted({each.doubted_with for each in replayer.states} - {""}):
            is_kept = np.array([each.doubted_with != doubted for each in replayer.states])
            without = noise._replace(first=noise.first * is_kept, states=noise.states * is_kept)
            if (other := miss(without)) < least:
                noise, least = without, other
    return noise


def likeliest_noise(replayer: Replayer, vehicle: Vehicle, stretches: Sequence[LogStretch]) -> FilterNoise:
    noise = first_noise(replayer.states, replayer.outputs, stretches)
    for _ in range(NOISE_ROUNDS):
        passes = filter_all(replayer, vehicle, stretches, noise)
        noise = likelier(noise, (each.evidence for each in passes), replayer.states)
    return noise


@dataclass(frozen=True)
class Estimate:
    replayer: Replayer
    rough: Vehicle
    parameters: Sequence[Parameter]
    noise: FilterNoise
    point: np.ndarray
    covariance: np.ndarray
    is_shown: np.ndarray
    is_settled: bool = False
    worth: float = FIRST_WORTH

    @classmethod
    def starting_at(
        cls, replayer: Replayer, rough: Vehicle, parameters: Sequence[Parameter], stretches: Sequence[LogStretch]
    ) -> Self:
        noise, count = following_noise(replayer.states, replayer.outputs, stretches), len(parameters)
        logged = {"", *(name for each in stretches for name in each.readings)}
        logged |= {"wind_mps" for each in stretches if np.isfinite(each.wind_mps).any()}
        is_shown = np.array([each.needs in logged for each in parameters])
        return cls(replayer, rough, parameters, noise, np.zeros(count), np.eye(count), is_shown)

    @property
    def vehicle(self) -> Vehicle:
        return changed(self.rough, values_at(self.parameters, self.point))

    def filtered(self, stretches: Sequence[LogStretch]) -> list[Filtered]:
        return filter_all(self.replayer, self.vehicle, stretches, self.noise)

    def by_filter_error(self, stretches: Sequence[LogStretch]) -> Self:
        """After a round that also finds the noise."""
        passes = self.filtered(stretches)
        whiten = Whitener(passes)
        improved = self._improved(lambda candidate: whiten(self._innovations(candidate, passes)), _blocks(passes))
        return replace(improved, noise=self._likelier(passes))

    def accustomed_to(self, stretches: Sequence[LogStretch]) -> Self:
        """With the noise of logs that it has not yet seen."""
        estimate = self
        for _ in range(NEW_LOG_ROUNDS):
            estimate = replace(estimate, noise=estimate._likelier(estimate.filtered(stretches)))
        return estimate

    def by_output_error(self, stretches: Sequence[LogStretch], horizon_s: float, refilter: bool = True) -> Self:
        """After a round on predictions that run from the filter's state to the horizon with no correction."""
        passes = filter_for_forecasts(self.replayer, self.vehicle, stretches, self.noise)
        shots = Shots(self.replayer, passes, horizon_s, refilter)
        if not shots:
            return replace(self, is_settled=True)
        now = np.abs(shots.errors(shots.passes[0].candidate))
        is_known, floors = np.isfinite(now), np.array([each.floor for each in self.replayer.outputs])
        usual = np.ma.median(np.ma.masked_invalid(now), axis=(0, 1)).filled(1.0)
        scales = np.maximum(MAD_TO_DEVIATION * usual, floors)
        weights = 1 / np.sqrt(scales * np.maximum(scales, now / HUBER_DEVIATIONS))[is_known]
        blocks = np.r_[0, np.cumsum(is_known.sum(axis=(1, 2)))][: -1 : max(2 * shots.steps // shots.stride, 2)]
        return self._improved(
            lambda candidate: shots.errors(candidate)[is_known] * weights,
            np.unique(blocks[blocks < len(weights)]),
        )

    def without_the_unshown(self) -> Self:
        """One at a time, since of several that the logs cannot tell apart, the last must carry their joint effect."""
        covariance, is_shown = self.covariance.copy(), self.is_shown.copy()
        while (doubts := np.diag(covariance) * is_shown * (np.abs(self.point) < 1)).max() > UNSHOWN**2:
            is_shown[worst := doubts.argmax()] = False
            covariance -= np.outer(covariance[worst], covariance[worst]) / covariance[worst, worst]
        return replace(self, is_shown=is_shown)

    def _likelier(self, passes: Sequence[Filtered]) -> FilterNoise:
        noise = likelier(self.noise, (each.evidence for each in passes), self.replayer.states)
        return noise._replace(roughness=roughness(self.noise, ((each.stretch.log, each.evidence) for each in passes)))

    def _innovations(self, candidate: Candidate, passes: Sequence[Filtered]) -> np.ndarray:
        return np.concatenate([self.replayer.refiltered(candidate, each, False).innovations for each in passes])

    def _improved(self, replayed: Callable[[Candidate], np.ndarray], blocks: np.ndarray) -> Self:
        def residuals(point: np.ndarray) -> np.ndarray:
            try:
                vehicle = changed(self.rough, values_at(self.parameters, point))
            except InputError:
                return np.array([np.inf])
            return replayed(self.replayer.candidate(vehicle))

        limits = np.array([each.limits for each in self.parameters]).T
        limits *= [is_shown or not each.needs for each, is_shown in zip(self.parameters, self.is_shown, strict=True)]
        with np.errstate(all="ignore"):
            step = improve(Problem(residuals, blocks, self.worth), self.point, limits, self.is_shown)
        return replace(self, point=step.point, covariance=step.covariance, is_settled=step.size < SETTLED)


def _blocks(passes: Sequence[Filtered]) -> np.ndarray:
    ends = np.cumsum([len(each.innovations) for each in passes])
    firsts = np.concatenate(
        [
            end - len(each.innovations) + each.samples.firsts[:-1:BLOCK_STEPS]
            for end, each in zip(ends, passes, strict=True)
        ]
    )
    return np.unique(firsts[firsts < ends[-1]])
