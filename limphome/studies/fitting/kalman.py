"""The algebra of an extended Kalman filter that takes its samples one at a time.

A step's samples are predicted from the state at its start, so they correct that state, and the transition then carries
the correction on. What is kept of each sample is whitened: divided by its innovation's standard deviation.
"""

import math
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel

OUTLIER_DEVIATIONS = 3.0  # a sample further off than this pulls no harder (Huber's loss)


class Gains(NamedTuple):
    """All that a later replay needs in order to be corrected as the filter was. Each has a row a sample."""

    deviation: np.ndarray  # of the innovation
    overlap: np.ndarray  # how much of it each earlier sample of its step has explained
    correction: np.ndarray  # of the state at the end of the step


class Linearisation(NamedTuple):
    """What the backward pass needs of the forward one."""

    transition: np.ndarray  # (steps, states, states)
    sensitivity: np.ndarray  # (samples, states): of the sample to the state
    gain: np.ndarray  # (samples, states): the correction of the state at the start of the step


@inline
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for index in range(len(a)):
        total += a[index] * b[index]
    return total


@inline
def _sandwich(outer: np.ndarray, symmetric: np.ndarray, scratch: np.ndarray) -> None:
    """symmetric = outer · symmetric · outerᵀ"""
    for row in range(len(outer)):
        for column in range(len(outer)):
            scratch[row, column] = _dot(outer[row], symmetric[column])
    for row in range(len(outer)):
        for column in range(row + 1):
            symmetric[row, column] = symmetric[column, row] = _dot(scratch[row], outer[column])


@inline
def explained(gains: Gains, innovations: np.ndarray, first: int, sample: int) -> float:
    """The part of a sample's error that those from `first` on have already corrected."""
    total = 0.0
    for earlier in range(first, sample):
        total += gains.overlap[sample, earlier - first] * innovations[earlier]
    return total


@inline
def weigh(
    covariance: np.ndarray,
    linear: Linearisation,
    gains: Gains,
    innovations: np.ndarray,
    step: int,
    first: int,
    sample: int,
    error: float,
    variance: float,
) -> None:
    """Find a sample's gains from its sensitivity, and take what it tells out of the covariance."""
    sensitivity, gain = linear.sensitivity[sample], linear.gain[sample]
    for earlier in range(first, sample):
        gains.overlap[sample, earlier - first] = _dot(sensitivity, linear.gain[earlier])
    for state in range(len(gain)):
        gain[state] = _dot(covariance[state], sensitivity)
    variance += max(_dot(sensitivity, gain), 0.0)
    surprise = abs(error - explained(gains, innovations, first, sample)) / math.sqrt(variance)
    deviation = gains.deviation[sample] = math.sqrt(variance * max(surprise / OUTLIER_DEVIATIONS, 1.0))
    for state in range(len(gain)):
        gain[state] /= deviation
        sensitivity[state] /= deviation
    for row in range(len(gain)):
        gains.correction[sample, row] = _dot(linear.transition[step, row], gain)
        for column in range(len(gain)):
            covariance[row, column] -= gain[row] * gain[column]


@inline
def propagate(covariance: np.ndarray, transition: np.ndarray, added: np.ndarray, scratch: np.ndarray) -> None:
    _sandwich(transition, covariance, scratch)
    for state in range(len(added)):
        covariance[state, state] += added[state]


@kernel
def noise_evidence(linear: Linearisation, innovations: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The disturbance smoother (Durbin and Koopman), for the noise of each state at each step, and of each sample.

    Each has two numbers: its squared score, and what that should be on average. Where the first is the larger, more
    noise would be likelier.
    """
    steps, states = linear.transition.shape[:2]
    of_states, of_samples = np.zeros((2, steps, states)), np.zeros((2, len(innovations)))
    score, information, pull = np.zeros(states), np.zeros((states, states)), np.zeros(states)
    backward, scratch = np.zeros((states, states)), np.zeros((states, states))
    for step in range(steps - 1, -1, -1):
        for row in range(states):
            for column in range(states):
                backward[row, column] = linear.transition[step, column, row]
            pull[row] = _dot(backward[row], score)
        score, pull = pull, score
        _sandwich(backward, information, scratch)
        for sample in range(firsts[step + 1] - 1, firsts[step] - 1, -1):
            sensitivity, gain = linear.sensitivity[sample], linear.gain[sample]
            for row in range(states):
                pull[row] = _dot(information[row], gain)
            own, expected = innovations[sample] - _dot(gain, score), 1 + _dot(gain, pull)
            of_samples[0, sample], of_samples[1, sample] = own * own, expected
            for row in range(states):
                score[row] += sensitivity[row] * own
                along = expected * sensitivity[row] - pull[row]
                for column in range(states):
                    information[row, column] += along * sensitivity[column] - sensitivity[row] * pull[column]
        for state in range(states):
            of_states[0, step, state], of_states[1, step, state] = score[state] ** 2, information[state, state]
    return of_states, of_samples
