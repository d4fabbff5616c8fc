import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

from limphome.studies.fitting.kalman import Gains, Linearisation, explained, noise_evidence, propagate, weigh

STEPS, STATES, OUTPUTS = 5, 3, 2


def joint_covariance(transition, sensing, state_noise, sample_noise):
    """Of all the samples at once, from the model's definition. The first row of `state_noise` is the start's."""
    reach = np.block(
        [
            [
                sensing @ np.linalg.matrix_power(transition, max(step - cause, 0)) * (step >= cause)
                for cause in range(STEPS)
            ]
            for step in range(STEPS)
        ]
    )
    return reach * state_noise.ravel() @ reach.T + np.diag(sample_noise)


@given(st.integers(0, 1000))
def test_the_likelihood_and_its_slopes_are_those_of_the_joint_normal_distribution(seed):
    random, count = np.random.default_rng(seed), STEPS * OUTPUTS
    transition, sensing = random.normal(0, 0.5, (STATES, STATES)), random.normal(size=(OUTPUTS, STATES))
    state_noise, sample_noise = random.uniform(0.5, 2, (STEPS, STATES)), random.uniform(0.5, 2, count)
    samples = random.uniform(-0.3, 0.3, count)  # none is an outlier
    linear = Linearisation(np.tile(transition, (STEPS, 1, 1)), np.tile(sensing, (STEPS, 1)), np.zeros((count, STATES)))
    gains, innovations = Gains(np.zeros(count), np.zeros((count, OUTPUTS)), np.zeros((count, STATES))), np.zeros(count)
    state, covariance = np.zeros(STATES), np.diag(state_noise[0])
    for step, first in enumerate(range(0, count, OUTPUTS)):
        own = slice(first, first + OUTPUTS)
        for sample, error in enumerate(samples[own] - sensing @ state, first):
            weigh(covariance, linear, gains, innovations, step, first, sample, error, sample_noise[sample])
            innovations[sample] = (error - explained(gains, innovations, first, sample)) / gains.deviation[sample]
        state = transition @ state + innovations[own] @ gains.correction[own]
        propagate(covariance, transition, state_noise[(step + 1) % STEPS], np.zeros((STATES, STATES)))

    def likelihood(more_state=0, more_sample=0):
        joint = joint_covariance(transition, sensing, state_noise + more_state, sample_noise + more_sample)
        return multivariate_normal(cov=joint).logpdf(samples)

    assert -np.sum(innovations**2 + np.log(2 * np.pi * gains.deviation**2)) / 2 == pytest.approx(likelihood())
    of_states, of_samples = noise_evidence(linear, innovations, np.arange(0, count + 1, OUTPUTS))
    more_state, more_sample = random.normal(0, 1e-7, state_noise.shape), random.normal(0, 1e-7, count)
    foretold = (
        np.sum(np.subtract(*of_states) * more_state) + np.subtract(*of_samples) / gains.deviation**2 @ more_sample
    )
    assert likelihood(more_state, more_sample) - likelihood() == pytest.approx(foretold / 2, rel=1e-3, abs=1e-11)
