from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import limphome
from limphome.core.errors import InputError
from limphome.detectors import detect_in, fit, load_detector, samples_for
from limphome.detectors.evaluation import cross_validate
from limphome.detectors.methods.residual.attitude.checks import CHECKS
from limphome.detectors.methods.residual.attitude.cusum import CALMEST, FIRST_GUESS, Cusum
from limphome.detectors.methods.residual.attitude.signals import MOTION, Conditioner
from limphome.recordings import Channel, FaultLabel, Recording

ONSET_S = 60.0


def recording_of(rows):
    t_s = np.arange(len(rows)) / 10
    return Recording({name: Channel(t_s, values) for name, values in zip(MOTION, np.transpose(rows), strict=True)})


def toy_flight(seed, fault="", bank_rad=0.5, duration_s=90):
    """First-order roll, pitch and thrust under a proportional autopilot, in gusts."""
    random = np.random.default_rng(seed)
    roll = pitch = p = q = forward = side = 0.0
    phase, rows = random.uniform(0, 6), []
    for t_s in np.arange(0, duration_s, 0.1):
        broken = fault if t_s >= ONSET_S else ""
        roll_command = bank_rad * np.tanh(3 * np.sin(t_s / 2 + phase))
        pitch_command = 0.1 * np.sin(t_s / 1.3 + 2 * phase)
        gust = random.normal(size=5)
        rows.append([roll, pitch, p, q, 0, forward, side, -9.81 + 0.3 * gust[4], roll_command, pitch_command])
        p += 0.4 * ((0.7 if broken == "ailerons" else 1.4) * (roll_command - roll) - p) + 0.04 * gust[0]
        q += 0.4 * ((0.2 if broken == "elevator" else 1.5 * (pitch_command - pitch)) - q) + 0.01 * gust[1]
        forward += 0.3 * ((-1 if broken == "engine" else 0.4 + 4 * pitch_command) - forward) + 0.05 * gust[2]
        side += 0.4 * ((3 if broken == "rudder" else 0) - side) + 0.1 * gust[3]
        roll += 0.1 * p
        pitch += 0.1 * q
    faults = (FaultLabel(fault, "stuck", ONSET_S),) if fault else ()
    return replace(recording_of(rows), source=f"toy {seed}", faults=faults)


@pytest.fixture(scope="module")
def healthy():
    return [toy_flight(seed) for seed in range(8)]


@pytest.fixture(scope="module")
def detector(healthy):
    return fit("residual", healthy)


@pytest.mark.parametrize(("part", "within_s"), [("engine", 1), ("ailerons", 7), ("elevator", 1), ("rudder", 1)])
def test_names_a_fault_that_it_has_never_seen(detector, part, within_s):
    (alarm,) = detect_in(detector, toy_flight(100, part)).alarms
    assert alarm.target == part
    assert ONSET_S < alarm.t_s < ONSET_S + within_s


@pytest.mark.parametrize("bank_rad", [0.5, 1.0])
def test_keeps_to_its_false_alarm_rate_however_steep_the_commands(detector, bank_rad):
    hour = [toy_flight(seed, bank_rad=bank_rad) for seed in range(100, 140)]
    assert sum(len(detect_in(detector, each).alarms) for each in hour) <= detector.settings["false_alarms_per_hour"]


def test_learns_the_aircraft_that_made_the_data(detector):
    roll_error, roll_rate = detector.arrays["roll_authority.weights"][0, :6].reshape(2, 3).sum(axis=1)
    assert roll_error / (1 - roll_rate) == pytest.approx(1.4, rel=0.05)


def test_nothing_from_a_fault_or_the_second_before_its_label_is_learnt(healthy):
    def trained_with(part):
        late = replace(toy_flight(50, part), faults=(FaultLabel("", "late", ONSET_S + 0.9),))
        return fit("residual", [*healthy, late]).arrays

    one, other = trained_with("engine"), trained_with("rudder")
    assert all(np.array_equal(one[name], other[name]) for name in one)


def test_a_stated_false_alarm_rate_moves_the_threshold(healthy):
    loose, strict = (fit("residual", healthy, false_alarms_per_hour=rate) for rate in (3, 0.001))
    assert strict.arrays["roll_authority.threshold"][0] > loose.arrays["roll_authority.threshold"][0]


@settings(max_examples=8)
@given(st.lists(st.integers(0, 900), max_size=6))
def test_scores_do_not_depend_on_chunks_or_batch(detector, cuts):
    samples = np.stack([samples_for(detector, toy_flight(7, fault))[1] for fault in ("engine", "", "rudder")])
    samples[0, 3, 200:220] = np.nan
    alone, monitor = detector.start().update(samples[:1]), detector.start(3)
    pieces = [monitor.update(chunk) for chunk in np.split(samples, sorted(cuts), axis=2)]
    np.testing.assert_allclose(np.concatenate([each.scores for each in pieces], axis=2)[:1], alone.scores, atol=1e-9)
    assert [alarm for each in pieces for alarm in each.alarms if alarm.run == 0] == alone.alarms != []


def test_bridges_a_short_dropout_and_starts_afresh_after_a_long_one(detector):
    samples = samples_for(detector, toy_flight(102))[1][None]
    samples[0, 5, 100:103], samples[0, 5, 400:450] = np.nan, np.inf
    _, scores, alarms = detector.start().update(samples)
    assert np.isnan(scores[0, 0]).nonzero()[0].tolist() == [*range(31), *range(405, 481)]
    assert alarms == []


def test_gyros_bring_a_slow_attitude_up_to_date():
    t_s = np.arange(200) / 10
    samples = np.zeros((1, len(MOTION), len(t_s)))
    samples[0, 0], samples[0, 2] = np.sin(t_s[::4]).repeat(4), np.cos(t_s)
    assert Conditioner(MOTION, 1).signals(samples)["roll"][0] == pytest.approx(np.sin(t_s), abs=0.002)


def test_evidence_is_the_gaussian_log_likelihood_ratio():
    check = next(each for each in CHECKS if each.horizon > 1)
    total = Cusum(check, 1).add(np.array([[1.5]]), np.array([[2.0]]), np.array([[0.1]]))
    variance = 0.1 * (FIRST_GUESS + CALMEST)
    assert total.item() * check.horizon == pytest.approx((1.5**2 - (1.5 - 2) ** 2) / (2 * variance))


def test_one_long_flight_is_enough_and_the_file_keeps_it(tmp_path):
    trained, flight = fit("residual", [toy_flight(1, duration_s=400)]), toy_flight(103, "engine")
    loaded = load_detector(trained.save(tmp_path / "one.detector"))
    assert detect_in(loaded, flight).alarms == detect_in(trained, flight).alarms != []


def test_refuses_what_it_cannot_learn_from(healthy):
    with pytest.raises(InputError, match="needs 120 s of healthy flight"):
        fit("residual", healthy[:1])
    with pytest.raises(InputError, match="no channel 'pitch_command_rad'"):
        fit("residual", [each.select(MOTION[:-1]) for each in healthy])
    with pytest.raises(InputError, match="forward force never changes"):
        fit("residual", [recording_of(np.zeros((2000, len(MOTION))))])


def test_held_out_alfa_flights_meet_the_target(shared_data):
    evaluation = cross_validate("residual", limphome.read_all(shared_data / "alfa"))
    for each in (evaluation, evaluation.without_emergency_route):
        assert each.figures["share_right"].value >= 0.9
        assert each.figures["mean_delay_s"].value <= 2
    assert set(evaluation.channels) - set(MOTION) == {
        "mavros/nav_info/airspeed.measured",
        "mavros/nav_info/errors.aspd_error",
    }
