"""The pre-trained networks, adapted on logs of seeds that they never learnt from."""

import logging
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import limphome
from limphome import FaultLabel, InputError
from limphome.detectors import detect_in, fit, load_detector, samples_for
from limphome.detectors.methods import PAIR
from limphome.simulation.calibration import healthy_recordings
from limphome.simulation.flight_logs import CARBON_Z, simulated_logs

SEED = 5_000_000
ON_LOGS = ["cae-svdd", "ts-mscnn", PAIR]


@cache
def logs(failure=None, count=3, first=SEED + 100):
    return list(simulated_logs(range(first, first + count), [failure], fleet=[CARBON_Z]))


@cache
def traces():
    return healthy_recordings("plane-healthy", runs=6, duration_s=30, vibration=False)


@cache
def adapted(method, source=lambda: logs(None, 16, SEED)):
    return fit(method, source())


@pytest.mark.parametrize("method", ON_LOGS)
@pytest.mark.parametrize(("failure", "part"), [("engine", "engine"), ("rudder_left", "rudder")])
def test_healthy_logs_are_enough_to_find_a_fault_and_name_its_part(method, failure, part):
    for log in logs(failure):
        alarms = detect_in(adapted(method), log).alarms
        assert 0 <= alarms[0].t_s - log.faults[0].onset_s < 5
        assert method == "cae-svdd" or next(each.target for each in alarms if each.target != "aircraft") == part


@pytest.mark.parametrize("method", [*ON_LOGS, "mlstm", "convlstm"])
@settings(max_examples=2)
@example(cuts=[7, 500], runs=3)
@given(cuts=st.lists(st.integers(0, 1000), max_size=6), runs=st.integers(1, 3))
def test_scores_do_not_depend_on_the_chunks_or_the_batch(method, cuts, runs):
    detector = adapted(method, traces)
    batch = np.stack([samples_for(detector, each)[1][:, :1000] for each in traces()[:runs]])
    batch[:, 0, 300:303], batch[:, -1, 500:] = np.nan, 0.3
    whole, monitor = detector.start().update(batch[-1:]), detector.start(runs)
    pieces = [monitor.update(each) for each in np.split(batch, sorted(cuts), axis=2)]
    np.testing.assert_array_equal(np.concatenate([each.scores[-1] for each in pieces], axis=1), whole.scores[0])
    alarms = [alarm._replace(run=0) for each in pieces for alarm in each.alarms if alarm.run == runs - 1]
    assert alarms == whole.alarms != []


def test_training_needs_no_pytorch(tmp_path):
    limphome.write(traces()[0], tmp_path / "flight.parquet")
    script = "import sys, limphome\nfor each in sys.argv[2:]: limphome.train(each, sys.argv[1])\n"
    command = [sys.executable, "-c", script + "assert 'torch' not in sys.modules"]
    done = subprocess.run([*command, tmp_path / "flight.parquet", PAIR, "convlstm"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_stricter_rate_of_false_alarms_raises_the_thresholds():
    strict = fit(PAIR, logs(None, 16, SEED), false_alarms_per_hour=0.001).settings
    usual = adapted(PAIR).settings
    assert strict["alarm_threshold"] > usual["alarm_threshold"]
    assert np.all(np.greater(strict["thresholds"], usual["thresholds"]))


@pytest.mark.parametrize(
    ("options", "label", "cause"),
    [({"epochs": 1}, "engine", "'epochs' was given"), ({}, "flap", "cannot name 'flap'")],
)
def test_what_the_network_was_not_made_for_is_learnt_from_scratch(monkeypatch, caplog, options, label, cause):
    monkeypatch.setattr("limphome.detectors.methods.ts_mscnn.EPOCHS", 1)
    flights = [replace(each, faults=(FaultLabel(label, "stuck", each.faults[0].onset_s),)) for each in logs("engine")]
    with caplog.at_level(logging.INFO, "limphome"):
        detector = fit("ts-mscnn", flights, **options)
    assert detector.targets == ("aircraft", label)
    assert "roll_command_rad" not in detector.channels  # they count as ALFA's
    assert cause in caplog.text


def test_an_aircraft_is_not_judged_on_the_ground_or_in_its_take_off():
    log = logs()[0]
    velocities = log.select(["velocity_*"]).channels
    parked = {name: replace(each, values=each.values * (each.t_s > 30)) for name, each in velocities.items()}
    found = detect_in(adapted(PAIR), replace(log, channels=log.channels | parked))
    assert 45 < found.t_s[~np.isnan(found.scores[0])][0] < 56


def test_a_lone_altitude_is_checked_against_the_sink_rate():
    *learnt, tested = (each.select([name for name in each.channels if name != "gps_altitude_m"]) for each in traces())
    altitude, detector = tested.channels["altitude_m"], fit("convlstm", learnt)
    drifting = replace(altitude, values=altitude.values + 2 * np.maximum(altitude.t_s - 12, 0))
    assert detect_in(detector, tested).alarms == []
    [alarm] = detect_in(detector, replace(tested, channels=tested.channels | {"altitude_m": drifting})).alarms
    assert (alarm.target, alarm.kind) == ("barometer", "drift")


@pytest.mark.parametrize("name", ["coefficients", "covariance", "persistence"])
def test_a_file_whose_weights_do_not_fit_its_equations_is_refused(tmp_path, name):
    detector = adapted("cae-svdd")
    replace(detector, arrays=detector.arrays | {name: detector.arrays[name][1:]}).save(tmp_path / "cut.detector")
    with pytest.raises(InputError, match="do not fit its equations"):
        load_detector(tmp_path / "cut.detector")
