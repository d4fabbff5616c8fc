"""The residuals that the pre-trained networks read, on a system whose weights are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from limphome import InputError
from limphome.detectors.flight.equations import Equation, Form, attitude_form
from limphome.detectors.flight.evidence import ResponseFitter
from limphome.detectors.flight.innovations import InnovationStream, RunningSums, TermStream
from limphome.detectors.flight.priors import learn_prior

LAG, GAIN, STEPS, ONSET = 0.6, 2.0, 900, 600
FORM = Form(
    "toy",
    ("rate", "command"),
    lambda values: values | {"flying": np.ones_like(values["rate"]), "surface gain": np.ones_like(values["rate"])},
    {"roll": Equation("rate", {"rate": (1, 2), "command": (1, 2)}, roughness=0.0)},
    {"surface": ("command",)},
)


def flight(seed, moved=lambda command: command, gain=GAIN, noise=0.05):
    random = np.random.default_rng(seed)
    command = lfilter([0.05], [1, -0.8], random.normal(size=STEPS))
    position = np.where(np.arange(STEPS) < ONSET, command, moved(command))
    return np.stack([lfilter([1], [1, -LAG], gain * np.r_[0, position[:-1]] + random.normal(0, noise, STEPS)), command])


@pytest.fixture(scope="module")
def prior():
    gains = GAIN + 0.3 * np.array([-1, 1] * 10)
    return learn_prior(FORM, [flight(seed, gain=gain) for seed, gain in enumerate(gains)])


def fit_of(prior, steps):
    found = InnovationStream(FORM, prior, 1).update(steps[None])
    parts = found.residual, found.doubt, found.gain[..., 0], found.commanded[..., 0]
    return ResponseFitter().add(*(each.swapaxes(1, 2)[None] for each in parts))


def test_calibration_finds_the_weights_and_how_they_vary_between_flights(prior):
    assert prior.coefficients[0] == pytest.approx([LAG, GAIN], rel=0.02)
    assert np.sqrt(prior.covariance[0, 1, 1]) == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(("gain", "noise"), [(1.6, 0.05), (2.4, 0.3)])
def test_healthy_evidence_has_one_scale_whatever_the_aircraft_and_the_air(prior, gain, noise):
    offsets = [fit_of(prior, flight(seed, gain=gain, noise=noise)).offset[0, 0, 0, 100:] for seed in range(100, 104)]
    assert 0.7 < np.std(offsets) < 1.4


@pytest.mark.parametrize(
    ("moved", "share"), [(lambda command: 0 * command + 0.1, -1), (np.negative, -2), (lambda command: command, 0)]
)
def test_a_fault_is_not_learnt_away_in_half_a_minute(prior, moved, share):
    assert fit_of(prior, flight(200, moved)).share[2, 0, 0, -1] == pytest.approx(share, abs=0.15)


def test_a_stuck_surfaces_position_is_estimated(prior):
    positions = fit_of(prior, flight(201, lambda command: 0 * command + 0.1)).estimates[0, 0, 0, ONSET // 2 + 10 :]
    assert positions.mean() == pytest.approx(0.1, abs=0.015)


def test_too_short_a_flight_is_refused():
    with pytest.raises(InputError, match="10 s of healthy flight"):
        learn_prior(FORM, [flight(0)[:, :80]])


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=30), st.integers(1, 29))
def test_running_sums_are_a_first_order_filter_however_they_are_cut(values, cut):
    sums, pieces = RunningSums(2.0), np.split(np.array(values), [min(cut, len(values) - 1)])
    expected = lfilter([1], [1, -np.exp(-0.1 / 2.0)], values)
    np.testing.assert_allclose(np.concatenate([sums.add(each)[0] for each in pieces]), expected, atol=1e-8)


def test_an_attitude_that_telemetry_repeats_is_carried_forward_by_the_gyro():
    form, t_s = attitude_form([]), np.arange(60) / 10
    steps = dict.fromkeys(form.channels, np.zeros(60)) | {"roll_rate_radps": 0.5 * np.cos(t_s)}
    steps["roll_rad"] = np.repeat(0.5 * np.sin(t_s[::4]), 4)
    signals = TermStream(form).update(np.array([list(steps.values())]))[1]
    np.testing.assert_allclose(signals["roll"][0], 0.5 * np.sin(t_s), atol=1e-3)
