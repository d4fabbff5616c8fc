import math
import sys

import numpy as np
import pytest

import limphome
from limphome import Channel, InputError, Recording
from limphome.detectors.methods import METHODS, PAIR, register_method
from limphome.simulation.calibration import faulty_recordings

USERS_METHOD = """
import numpy as np
from limphome.detectors import Assessment, Detector
from limphome.detectors.streaming import latch
from limphome.health import Condition, all_healthy


class Limit:
    @staticmethod
    def fit(recordings, training):
        most = max(float(np.abs(each.channel("roll_rate_radps").values).max()) for each in recordings)
        reads = ("roll_rate_radps",), ("rad/s",), 10.0
        return Detector(training.method, *reads, ("aircraft",), training.vehicle, {"limit": 2 * most})

    @staticmethod
    def start(detector, runs):
        return Watch(detector, runs)


class Watch:
    def __init__(self, detector, runs):
        self.detector, self.health, self.taken = detector, all_healthy(runs, 1), 0

    def update(self, samples):
        t_s = (self.taken + np.arange(samples.shape[2])) / 10
        self.taken += len(t_s)
        scores, alarms = np.abs(samples) / self.detector.settings["limit"], []
        for at, now_s in enumerate(t_s):
            alarms += latch(self.health, scores[:, :, at] > 1, Condition.SUSPECT, now_s, self.detector.targets)
        return Assessment(t_s, scores, alarms)
"""


def rolling(*rates):
    return Recording({"roll_rate_radps": Channel(np.arange(len(rates)) / 10, np.array(rates), "rad/s")})


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    (tmp_path / "my_limits.py").write_text(USERS_METHOD)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("my_limits", None)
    METHODS.pop("limit", None)


def test_the_shipped_pair_names_the_rudder_and_meets_its_scenario():
    result = limphome.run(
        limphome.load_scenario("plane-cae-svdd-ts-mscnn", {"variants": ["healthy", "aided"]})
    ).summary()
    assert result["passed"]
    assert result["variants"]["aided"]["isolated"]
    assert result["variants"]["healthy"]["false_alarms"] == 0


def test_active_probing_tells_the_left_aileron_stuck_down_from_the_right_one_stuck_up():
    common = {"detector": "ts-mscnn", "duration_s": 40}
    faults = [
        {"faults.0.target": "left_aileron", "faults.0.angle_deg": 15},
        {"faults.0.target": "right_aileron", "faults.0.angle_deg": -15},
    ]
    runs = limphome.run_batch([limphome.load_scenario("plane-aileron-stuck", common | each) for each in faults])
    assert [run["alarms"][-1]["target"] for run in runs] == ["left_aileron", "right_aileron"]


def faulty_runs(detector, faults, duration_s=50):
    common = {"detector": detector, "duration_s": duration_s}
    return limphome.run_batch([limphome.load_scenario("plane-healthy", common | {"faults": [each]}) for each in faults])


def said(run, words="alarms"):
    return [(each["target"], each["condition"]) for each in run[words] if each["target"] != "aircraft"]


def test_the_pair_tells_how_a_part_is_faulty():
    faults = [
        {"target": "engine", "kind": "dead", "at_s": 20},
        {"target": "rudder", "kind": "reversed", "at_s": 20},
        {"target": "elevator", "kind": "offset", "at_s": 20, "angle_deg": 6},
    ]
    named = [said(run)[-1] for run in faulty_runs(PAIR, faults)]
    assert named == [("engine", "stuck"), ("rudder", "reversed"), ("elevator", "offset")]


@pytest.mark.parametrize(
    ("detector", "fault"),
    [
        (PAIR, {"target": "engine", "kind": "dead"}),
        (PAIR, {"target": "rudder", "kind": "stuck", "angle_deg": 4}),
        ("mlstm", {"target": "barometer", "kind": "bias"}),
        ("convlstm", {"target": "gps", "kind": "cut"}),
    ],
)
def test_a_part_that_recovers_is_taken_back_within_ten_seconds(detector, fault):
    [run] = faulty_runs(detector, [fault | {"at_s": 20, "end_s": 26}], duration_s=36)
    assert {target for target, _ in said(run)} == {fault["target"]}
    assert [target for target, _ in said(run, "withdrawals")] == [fault["target"]]


@pytest.mark.parametrize("detector", ["mlstm", "convlstm"])
def test_a_sensor_is_named_for_its_own_fault_and_not_for_a_surfaces(detector):
    faults = [{"target": "gps", "kind": "drift"}, {"target": "gyro", "kind": "impulse"}]
    faults.append({"target": "rudder", "kind": "stuck", "angle_deg": 5})
    runs = faulty_runs(detector, [each | {"at_s": 20} for each in faults])
    assert list(map(said, runs)) == [[("gps", "failed")], [("gyro", "failed")], []]


def test_faulty_runs_are_labelled_with_the_part_that_really_stuck():
    runs = faulty_recordings("plane-healthy", runs=6)
    assert sorted(fault.target for each in runs for fault in each.faults) == [
        "elevator", "engine", "left_aileron", "right_aileron", "rudder"
    ]  # fmt: skip
    for run, fault in [(each, fault) for each in runs for fault in each.faults if fault.kind == "stuck"]:
        position = run.channels[f"true.{fault.target}.position_rad"]
        assert np.ptp(position.values[position.t_s > fault.onset_s + 1]) < math.radians(0.01)


@pytest.mark.parametrize("name", ["my_limits:Limit", "limit"])
def test_a_users_method_is_trained_saved_and_run(users_module, name):
    register_method("limit", "my_limits:Limit")
    limphome.train(name, rolling(0.1, -0.2, 0.1), out="mine.detector")
    found = limphome.detect("mine.detector", rolling(0.1, 0.3, 0.5, 0.1)).summary()
    assert [alarm["t_s"] for alarm in found["alarms"]] == [0.2]


@pytest.mark.parametrize(
    ("name", "complaint"), [("no_such_module:X", "cannot be imported"), ("my_limits:Watch", "is no method")]
)
def test_a_wrong_name_for_a_users_method_is_explained(users_module, name, complaint):
    with pytest.raises(InputError, match=complaint):
        limphome.train(name, rolling(0.1, 0.2))
