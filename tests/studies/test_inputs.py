"""What a sweep may go on from, and what each run's code is."""

import logging
import sys

import numpy as np
import pytest

import limphome
from limphome.core.fingerprint import fingerprint
from limphome.detectors import Detector
from limphome.detectors.detector import SHIPPED_BY_NAME
from limphome.simulation import calibration
from limphome.studies.inputs import inputs_of
from limphome.studies.sweep import SweepPlan

SCENARIO = """
vehicle = "boat.toml"
detector = "none"
controller = "ctl.py:Mine"
variants = ["aided"]
duration_s = 40
route = { waypoints_m = [[0, 0], [8, 0], [8, 8]], speed_mps = 1.0 }
require = { completed = true, cross_track_rms_m = { max = 1.5 } }
"""
CONTROLLER = """
class Mine:
    batched = True

    def step(self, signals, health):
        import gains
        return {"heading": gains.KP * signals.yaw_error_rad - 4 * signals.yaw_rate_radps}

    def never_called(self):
        return open("tables" + "/" + "trim.csv")
"""
MISSION = "QGC WPL 110\n" + "".join(f"{at} 0 3 16 0 0 0 0 47.00{at} 8 0 1\n" for at in range(3))


def project(folder, kp=4):
    limphome.new(folder / "boat.toml", "usv-3m")
    (folder / "tables").mkdir()
    files = {"b.toml": SCENARIO, "ctl.py": CONTROLLER, "gains.py": f"KP = {kp}", "tables/trim.csv": "1"}
    for name, text in (files | {"m.waypoints": MISSION, "my.parm": "WP_RADIUS 2", "rover": "1"}).items():
        (folder / name).write_text(text)
    (folder / "rover").chmod(0o755)
    return folder / "b.toml"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def key_of(scenario, overrides=None):
    return fingerprint(inputs_of([limphome.load_scenario(scenario, overrides)]))


def test_a_helper_that_is_edited_between_two_runs_is_used(tmp_path):
    assert limphome.run(scenario := project(tmp_path)).passed
    edit(tmp_path / "gains.py", "4", "-4")
    assert not limphome.run(scenario).passed


def test_workers_keep_apart_the_helpers_of_the_controllers_that_are_varied(tmp_path):
    scenario, _ = project(tmp_path / "a"), project(tmp_path / "b", kp=-4)
    vary = {"controller": [f"{tmp_path / name / 'ctl.py'}:Mine" for name in "ab"]}
    assert limphome.sweep(scenario, vary, 34, workers=2).table["passed"].to_list() == [True, False] * 17


def test_compare_keeps_apart_the_helpers_of_its_controllers(tmp_path):
    scenario, _ = project(tmp_path / "a"), project(tmp_path / "b", kp=-4)
    good, bad = (f"{tmp_path / name / 'ctl.py'}:Mine" for name in "ab")
    assert not limphome.compare(good, bad, scenario=scenario, runs=4)["passed"]
    assert limphome.compare(bad, good, scenario=scenario, runs=4)["passed"]


def test_a_sweep_goes_on_only_while_nothing_has_changed(tmp_path, caplog):
    def interrupted():
        with pytest.raises(KeyboardInterrupt), SweepPlan(limphome.load_scenario(scenario), {}, 4).run(tmp_path, 1):
            raise KeyboardInterrupt

    scenario = project(tmp_path)
    caplog.set_level(logging.INFO, "limphome")
    interrupted()
    interrupted()
    assert "1 of 1 parts are done" in caplog.text
    edit(tmp_path / "gains.py", "4", "-4")
    assert limphome.sweep(scenario, {}, 4, out=tmp_path).summary()["passed_runs"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="a file's mode makes it a program")
@pytest.mark.parametrize(
    ("file", "old", "new", "overrides"),
    [
        ("tables/trim.csv", "1", "2", {}),
        ("boat.toml", "mass_kg = ", "mass_kg = 1", {}),
        ("m.waypoints", "47.002", "47.003", {"route.file": "m.waypoints"}),
        ("my.parm", "2", "3", {"controller": "ardupilot", "ardupilot.parameter_file": "my.parm"}),
        ("rover", "1", "2", {"controller": "ardupilot"}),
    ],
)
def test_each_file_that_shapes_a_run_is_in_the_fingerprint(tmp_path, monkeypatch, file, old, new, overrides):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LIMPHOME_ARDUROVER", str(tmp_path / "rover"))
    before = key_of(scenario := project(tmp_path), overrides)
    (tmp_path / "notes.py").write_text("unrelated = True")
    assert key_of(scenario, overrides) == before
    edit(tmp_path / file, old, new)
    assert key_of(scenario, overrides) != before


def test_a_detector_file_is_in_the_fingerprint(tmp_path):
    keys = set()
    for name in ("usv-3m.orders", "usv-3m.residual"):
        (tmp_path / "my.detector").write_bytes(SHIPPED_BY_NAME[name].read_bytes())
        keys.add(key_of("usv-healthy", {"detector": tmp_path / "my.detector"}))
    assert len(keys) == 2


def test_a_class_that_is_passed_counts_with_the_values_that_it_holds():
    def controller(kp):
        class Mine:
            def step(self, signals, health):
                return {"heading": kp * np.sin(signals.yaw_error_rad)}

        return Mine

    first, same, other = (key_of("usv-healthy", {"controller": controller(kp)}) for kp in (4.0, 4.0, 5.0))
    assert first == same != other


def test_a_vehicle_is_calibrated_again_when_its_autopilot_or_limphome_changes(tmp_path, monkeypatch):
    calibrations, shipped = [], limphome.load_detector(SHIPPED_BY_NAME["usv-3m.orders"])
    monkeypatch.setattr(calibration, "train_on_scenario", lambda *_: calibrations.append(1) or shipped)
    scenario = project(tmp_path)
    edit(tmp_path / "boat.toml", "mass_kg = ", "mass_kg = 1")

    def count():
        assert isinstance(calibration.detector_for("orders", limphome.load_scenario(scenario)), Detector)
        return len(calibrations)

    assert (count(), count()) == (1, 1)
    (tmp_path / "boat.toml").write_text(
        (tmp_path / "boat.toml").read_text() + "\n[autopilot]\nheading_gains = [1, 0.1, 1]\n"
    )
    assert count() == 2
    monkeypatch.setattr("limphome.core.fingerprint._own_code", lambda: "another release")
    assert count() == 3


METHOD = """
import numpy as np
import limit
from limphome.detectors import Assessment, Detector
from limphome.detectors.streaming import latch
from limphome.health import Condition, all_healthy

class Method:
    def fit(recordings, training):
        return Detector(training.method, ("yaw_rate_radps",), ("rad/s",), 10.0, ("bow",), "", {"most": limit.TRAINED})

    class start:
        def __init__(self, detector, runs):
            self.health, self.most = all_healthy(runs, 1), min(detector.settings["most"], limit.RUNNING)

        def update(self, samples):
            alarms = latch(self.health, np.abs(samples[:, :, -1]) > self.most, Condition.SUSPECT, 0.0, ("bow",))
            return Assessment(np.zeros(samples.shape[2]), np.zeros_like(samples), alarms)
"""


@pytest.mark.parametrize(("detector", "limit"), [("method:Method", "TRAINED"), ("my.detector", "RUNNING")])
def test_a_method_of_ones_own_is_loaded_and_calibrated_afresh(tmp_path, monkeypatch, detector, limit):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(calibration, "healthy_recordings", lambda *_, **__: [limphome.Recording({})])
    (tmp_path / "method.py").write_text(METHOD)
    (tmp_path / "limit.py").write_text("TRAINED = 9\nRUNNING = 9\n")
    Detector("method:Method", ("yaw_rate_radps",), ("rad/s",), 10.0, ("bow",), "", {"most": 9}).save("my.detector")
    overrides = {"detector": detector, "duration_s": 3, "variants": ["aided"]}
    before = key_of("usv-healthy", overrides)
    assert limphome.run("usv-healthy", overrides).scores["aided"]["false_alarms"] == 0
    edit(tmp_path / "limit.py", f"{limit} = 9", f"{limit} = 0")
    assert limphome.run("usv-healthy", overrides).scores["aided"]["false_alarms"] == 1
    assert key_of("usv-healthy", overrides) != before


def test_a_sweep_under_a_program_never_goes_on_since_the_program_may_open_any_file():
    built_in, program = (
        limphome.load_scenario("usv-healthy", {"controller": each}) for each in ("pid", f"exec:'{sys.executable}'")
    )
    assert fingerprint(inputs_of([built_in])) == fingerprint(inputs_of([built_in]))
    assert fingerprint(inputs_of([program])) != fingerprint(inputs_of([program]))
