from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import limphome
from limphome.core.errors import InputError
from limphome.detectors import detect_in, fit, samples_for
from limphome.detectors.methods.rls import CHANNELS, FIRST_COVARIANCE, ORDER, SETTLING, Z_SCORE
from limphome.recordings import Channel, Recording


def flight(seed, samples=400, upset_from=None):
    random = np.random.default_rng(seed)
    commands = lfilter([0.1], [1, -0.9], random.normal(size=(2, samples)))
    angles = lfilter([0, 0.3], [1, -0.7], commands) + random.normal(0, 0.005, commands.shape)
    if upset_from:
        angles[1, upset_from:] += 0.1
    rows = [commands[0], angles[0], commands[1], angles[1]]
    return Recording({name: Channel(np.arange(samples) / 5, row) for name, row in zip(CHANNELS, rows, strict=True)})


@pytest.fixture(scope="module")
def detector():
    return fit("rls", [flight(0)])


def batch_z_score(command, angle):
    """The last sample's, with every error from a ridge regression on all the samples before it."""
    rows = np.hstack([sliding_window_view(each.astype(float), ORDER + 1) for each in (command, angle)])
    terms, wanted = rows[:, :-1], rows[:, -1]
    prior = np.eye(terms.shape[1]) / FIRST_COVARIANCE
    *earlier, last = (
        wanted[n] - terms[n] @ np.linalg.solve(terms[:n].T @ terms[:n] + prior, terms[:n].T @ wanted[:n])
        for n in range(SETTLING, len(rows))
    )
    return abs(last - np.mean(earlier)) / np.std(earlier)


def test_agrees_with_batch_least_squares(detector):
    samples = samples_for(detector, flight(1, 200))[1]
    expected = max(batch_z_score(*samples[:2]), batch_z_score(*samples[2:]))
    assert Z_SCORE * detector.start().update(samples[None]).scores[0, 0, -1] == pytest.approx(expected, rel=1e-5)


def test_alarms_at_an_upset_and_names_no_part(detector):
    assert detect_in(detector, flight(2)).alarms == []
    (alarm,) = detect_in(detector, flight(2, upset_from=300)).alarms
    assert (alarm.t_s, alarm.target) == (60, "aircraft")


@settings(max_examples=8)
@given(st.lists(st.integers(0, 400), max_size=6))
def test_scores_do_not_depend_on_chunks_or_batch_and_outlive_a_gap(detector, cuts):
    samples = np.stack([samples_for(detector, flight(seed))[1] for seed in (3, 4)])
    samples[1, :, 200] = np.nan
    monitor = detector.start(2)
    scores = np.concatenate([monitor.update(each).scores for each in np.split(samples, sorted(cuts), axis=2)], axis=2)
    np.testing.assert_array_equal(scores[1:], detector.start().update(samples[1:]).scores)
    assert np.isfinite(scores[1, 0, 201 + ORDER :]).all()


def test_a_stated_rate_sets_the_threshold():
    flights = [flight(seed, 2000) for seed in range(3)]
    loose, strict = (fit("rls", flights, false_alarms_per_hour=rate).settings["threshold"] for rate in (30, 0.01))
    assert 2.5 < loose < 4 < strict  # Gaussian errors pass 3.1 σ about 30 times an hour
    with pytest.raises(InputError, match="too little healthy flight"):
        fit("rls", [flight(0, 100)], false_alarms_per_hour=1)


def test_finds_a_stuck_elevator_in_the_closed_loop(detector, tmp_path):
    path = replace(detector, settings={"threshold": 10.0}).save(tmp_path / "rls.detector")
    scenario = limphome.load_scenario("plane-elevator-stuck", {"detector": str(path), "variants": ["aided"]})
    scores = limphome.run(scenario).scores["aided"]
    assert 0 < scores["detection_delay_s"] < 10
    assert (scores["false_alarms"], scores["isolated"]) == (0, False)
