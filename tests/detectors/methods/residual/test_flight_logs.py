from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import limphome
from limphome.core.errors import InputError
from limphome.detectors import detect_in, fit, load_detector, samples_for
from limphome.detectors.evaluation import cross_validate
from limphome.detectors.methods.residual.flight_logs.signals import CONDITIONS, MOTION, Conditioner
from limphome.detectors.methods.residual.flight_logs.training import PRETRAINED
from limphome.health import Condition
from limphome.recordings import Channel, FaultLabel, Recording
from limphome.recordings.recording import Event

STORED = Path(__file__).parents[3] / "stored"
ONSET_S = 60.0


def recording_of(rows):
    t_s = np.arange(len(rows)) / 10
    return Recording({name: Channel(t_s, values) for name, values in zip(MOTION, np.transpose(rows), strict=True)})


def toy_flight(seed, fault="", bank_rad=0.5, duration_s=90, until_s=np.inf, second=""):
    """First-order roll, pitch and thrust under a proportional autopilot, in gusts. It owes nothing to the simulator."""
    random = np.random.default_rng(seed)
    roll = pitch = p = q = forward = side = 0.0
    phase, rows = random.uniform(0, 6), []
    for t_s in np.arange(0, duration_s, 0.1):
        broken = {fault if ONSET_S <= t_s < until_s else "", second if t_s >= ONSET_S + 15 else ""}
        roll_command = bank_rad * np.tanh(3 * np.sin(t_s / 2 + phase))
        pitch_command = 0.1 * np.sin(t_s / 1.3 + 2 * phase)
        gust = random.normal(size=5)
        rows.append(
            [roll, pitch, p, q, 0.001 * gust[4], forward, side, -9.81 + 0.3 * gust[4], roll_command, pitch_command]
        )
        p += 0.4 * ((0.7 if "ailerons" in broken else 1.4) * (roll_command - roll) - p) + 0.04 * gust[0]
        q += 0.4 * ((0.2 if "elevator" in broken else 1.5 * (pitch_command - pitch)) - q) + 0.01 * gust[1]
        forward += 0.3 * ((-1 if "engine" in broken else 0.4 + 4 * pitch_command) - forward) + 0.05 * gust[2]
        side += 0.4 * ((3 if "rudder" in broken else 0) - side) + 0.1 * gust[3]
        roll += 0.1 * p
        pitch += 0.1 * q
    faults = (FaultLabel(fault, "stuck", ONSET_S),) if fault else ()
    return replace(recording_of(rows), source=f"toy {seed}", faults=faults)


def slipping_flight(part, side):
    """Straight flight under an autopilot with an integrator and a rudder mix, until `part` goes slowly off centre."""
    random, rows = np.random.default_rng(0), []
    roll = p = trim = force = 0.0
    for t_s in np.arange(0, 240, 0.1):
        offset, gust = side * np.clip((t_s - ONSET_S) / 10, 0, 1), random.normal(size=5)
        rows.append([roll, 0, p, 0.01 * gust[1], 0, 0.4 + 0.05 * gust[2], force, -9.81 + 0.3 * gust[4], 0, 0])
        aileron = trim - 1.4 * roll
        trim += 0.1 * (-2 * roll - p)
        force += 0.4 * (3 * (aileron + offset * (part == "rudder")) - force) + 0.1 * gust[3]
        p += 0.4 * (aileron + offset * (part == "ailerons") + 0.15 * force - p) + 0.04 * gust[0]
        roll += 0.1 * p
    return recording_of(rows)


@pytest.fixture(scope="module")
def healthy():
    return [toy_flight(seed) for seed in range(8)]


@pytest.fixture(scope="module")
def detector(healthy):
    return fit("residual", healthy)


def blamed(found):
    return list(dict.fromkeys(alarm.target for alarm in found.alarms))


@pytest.mark.parametrize(("part", "within_s"), [("engine", 1.5), ("ailerons", 7), ("elevator", 1.5), ("rudder", 1.5)])
def test_names_a_fault_that_it_has_never_seen(detector, part, within_s):
    found = detect_in(detector, toy_flight(100, part))
    assert blamed(found) == [part]
    assert ONSET_S < found.alarms[0].t_s < ONSET_S + within_s
    assert found.summary()["targets"][part]["withdrawn_s"] is None


@pytest.mark.parametrize(
    "file",
    [PRETRAINED, STORED / "1/detectors/residual-attitude.detector", STORED / "3/detectors/residual-log.detector"],
)
@pytest.mark.parametrize("part", ["engine", "elevator", "rudder"])
def test_shipped_and_stored_detectors_name_a_fault_of_an_aircraft_that_they_never_saw(file, part):
    first = detect_in(load_detector(file), toy_flight(100, part)).alarms[0]
    assert (first.target, first.t_s) == (part, pytest.approx(ONSET_S + 1.5, abs=1.5))


@pytest.mark.parametrize("bank_rad", [0.5, 1.0])
def test_commands_that_are_obeyed_raise_no_alarm_however_steep(detector, bank_rad):
    flights = [samples_for(detector, toy_flight(seed, bank_rad=bank_rad))[1] for seed in range(100, 120)]
    assert detector.start(len(flights)).update(np.stack(flights)).alarms == []


def test_withdraws_an_alarm_when_the_part_recovers(detector):
    found = detect_in(detector, toy_flight(101, "rudder", until_s=70)).summary()["targets"]["rudder"]
    assert 69 < found["withdrawn_s"] < 80


@pytest.mark.parametrize("side", [-1.5, 1.5])
@pytest.mark.parametrize(("part", "other"), [("ailerons", "rudder"), ("rudder", "ailerons")])
def test_a_lasting_sideslip_is_blamed_on_its_cause_in_any_chunks(part, other, side):
    detector, flight = load_detector(PRETRAINED).suited_to(slipping_flight(part, side))
    samples, monitor = samples_for(detector, flight)[1][None], detector.start()
    alarms = [alarm for chunk in np.array_split(samples, 37, axis=2) for alarm in monitor.update(chunk).alarms]
    assert alarms == detector.start().update(samples).alarms
    assert {alarm.target for alarm in alarms} == {part}
    believed = dict(zip(detector.targets, monitor.health["condition"][0], strict=True))
    assert (believed[part], believed[other]) == (Condition.OFFSET, Condition.HEALTHY)


def test_names_a_second_part(detector):
    assert blamed(detect_in(detector, toy_flight(101, "rudder", second="engine"))) == ["rudder", "engine"]


def test_nothing_is_judged_in_manual_flight_nor_the_engine_under_a_pilots_throttle(detector):
    def found(part, mode):
        events = Event(0, "Mode AUTO"), Event(50, f"Mode {mode}")
        return detect_in(detector, replace(toy_flight(100, part), events=events))

    assert blamed(found("rudder", "MANUAL")) == blamed(found("engine", "FBWA")) == []
    assert blamed(found("rudder", "FBWA")) == ["rudder"]
    manual = found("rudder", "MANUAL").summary()["targets"]["rudder"]
    assert (manual["verdict"], manual["judged_s"]) == ("no alarm", pytest.approx(50, abs=2))
    assert "by hand" in next(iter(manual["unjudged_reasons"]))


def test_a_logged_throttle_tells_a_pilots_cut_from_a_failure():
    flight = toy_flight(100, "engine")
    pitch = flight.channel("pitch_command_rad")

    def blamed_with(is_cut):
        throttle = Channel(pitch.t_s, (0.5 + 0.5 * pitch.values) * ~(is_cut & (pitch.t_s > ONSET_S)))
        logged = replace(flight, channels=flight.channels | {"throttle_command": throttle})
        return blamed(detect_in(load_detector(PRETRAINED), logged))

    assert (blamed_with(is_cut=True), blamed_with(is_cut=False)) == ([], ["engine"])


def test_nothing_from_a_fault_or_the_second_before_its_label_is_learnt(healthy):
    def trained_with(part):
        late = replace(toy_flight(50, part), faults=(FaultLabel("", "late", ONSET_S + 0.9),))
        return fit("residual", [healthy[0], late]).arrays

    one, other = trained_with("engine"), trained_with("rudder")
    assert all(np.array_equal(one[name], other[name]) for name in one)


def test_a_rate_a_hundred_times_rarer_takes_a_hundred_times_the_odds(healthy):
    loose, strict = (fit("residual", healthy[:2], false_alarms_per_hour=rate) for rate in (0.1, 0.001))
    assert strict.settings["doubts"]["ailerons"] - loose.settings["doubts"]["ailerons"] == pytest.approx(np.log(100))


@settings(max_examples=6, deadline=None)
@given(st.lists(st.integers(0, 900), max_size=6))
def test_scores_do_not_depend_on_chunks_or_batch(detector, cuts):
    samples = np.stack([samples_for(detector, toy_flight(7, fault))[1] for fault in ("engine", "", "rudder")])
    samples[0, 3, 200:220] = np.nan
    alone, monitor = detector.start().update(samples[:1]), detector.start(3)
    pieces = [monitor.update(chunk) for chunk in np.split(samples, sorted(cuts), axis=2)]
    np.testing.assert_allclose(np.concatenate([each.scores for each in pieces], axis=2)[:1], alone.scores, atol=1e-5)
    assert [alarm for each in pieces for alarm in each.alarms if alarm.run == 0] == alone.alarms != []


def test_dropouts_and_a_frozen_gyro_are_not_judged(detector):
    samples = samples_for(detector, toy_flight(102))[1][None]
    samples[0, 5, 100:103], samples[0, 5, 400:450], samples[0, 2:5, 600:650] = np.nan, np.inf, 0.3
    t_s, scores, alarms = detector.start().update(samples)
    is_judged = ~np.isnan(scores[0, 0])
    assert np.interp([10.2, 43, 50, 63, 70], t_s, is_judged).tolist() == [1, 0, 1, 0, 1]
    assert alarms == []


def test_gyros_bring_a_slow_attitude_up_to_date():
    t_s = np.arange(200) / 10
    samples = np.zeros((1, len(MOTION), len(t_s)))
    samples[0, 0], samples[0, 2] = 0.5 * np.sin(t_s[::4]).repeat(4), 0.5 * np.cos(t_s)
    error = Conditioner(MOTION, 1).signals(samples)[0, CONDITIONS.index("roll_demand")]
    assert -0.8 * error[10:] == pytest.approx(0.5 * np.sin(t_s[10:]), abs=0.002)


def test_half_a_minute_is_enough_and_the_file_keeps_it(tmp_path):
    trained, flight = fit("residual", [toy_flight(1, duration_s=30)]), toy_flight(103, "elevator")
    loaded = load_detector(trained.save(tmp_path / "one.detector"))
    assert detect_in(loaded, flight).alarms == detect_in(trained, flight).alarms != []


def test_refuses_what_it_cannot_learn_from(healthy):
    first = healthy[0]
    slow = {name: Channel(each.t_s[::5], each.values[::5]) for name, each in first.channels.items()}
    for recording, complaint in (
        (first.trim(0, 10), "needs 20 s of healthy flight"),
        (recording_of(np.zeros((2000, len(MOTION)))), "have 0 s"),
        (first.select(MOTION[:-1]), "no channel 'pitch_command_rad'"),
        (Recording(slow), "at 2 Hz"),
        (Recording(first.channels | {"CTUN.ThI": first.channel("roll_rad")}), "not the log of a fixed-wing"),
    ):
        with pytest.raises(InputError, match=complaint):
            fit("residual", [recording])


@pytest.mark.parametrize("ending", ["BIN", "tlog"])
@pytest.mark.parametrize(("log", "parts"), [("healthy", []), ("engine_cut", ["engine"])])
def test_one_short_log_of_arduplane_is_enough(shared_data, log, parts, ending):
    assert blamed(limphome.detect("residual", shared_data / f"logs/sitl/{log}.{ending}").each[0])[:1] == parts


@pytest.mark.parametrize("ending", ["BIN", "tlog"])
def test_arduplanes_stuck_aileron_is_not_taken_for_the_rudder_that_moves_with_it(shared_data, ending):
    assert blamed(limphome.detect("residual", shared_data / f"logs/sitl/stuck_aileron.{ending}").each[0]) == [
        "ailerons"
    ]


def test_a_px4_log_without_attitude_commands_says_why_it_is_not_judged(shared_data):
    log = shared_data / "logs/f16capstone/log_52_2021-5-22-12-42-56.ulg"
    with pytest.raises(InputError, match=r"no channel 'roll_command_rad'.*under its autopilot"):
        limphome.detect("residual", log)
    assert limphome.inspect(log)["diagnosis"] == []


def test_held_out_alfa_flights(shared_data):
    evaluation = cross_validate("residual", limphome.read_all(shared_data / "alfa"), folds=3)
    assert evaluation.figures["share_right"].value >= 0.8
    assert evaluation.figures["mean_delay_s"].value <= 3
    assert set(evaluation.channels) - set(MOTION) == {
        "mavros/nav_info/airspeed.measured",
        "mavros/nav_info/errors.aspd_error",
    }
