import sys
from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome import DivergenceError, InputError, load_scenario, run_batch
from limphome.detectors.detector import SHIPPED
from limphome.scenarios.catalogue import SCENARIOS

QUICK = {"detector": "orders", "duration_s": 60}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_built_in_scenario_meets_its_own_requirements(name):
    result = limphome.run(name, {"variants": ["aided"]})
    assert result.verdicts
    assert [verdict for verdict in result.verdicts if not verdict.passed] == []
    assert all(np.isfinite(values).all() for key, values in result.outcomes["aided"].trace.items() if "true." in key)


def test_a_run_is_the_same_alone_and_in_any_batch():
    varied = [{"seed": 5}, {"seed": 6, "duration_s": 45, "weather.wind_mps": 9}, {"seed": 7, "vehicle": "otter"}]
    scenarios = [load_scenario("usv-port-propeller", QUICK | each) for each in varied]
    alone = [limphome.run(scenario).scores["aided"] for scenario in scenarios]
    assert run_batch(scenarios) == alone
    assert run_batch(scenarios[::-1] * 2) == alone[::-1] * 2
    assert alone[0] != alone[1]


def test_the_variants_share_everything_until_the_onset():
    traces = [outcome.trace for outcome in limphome.run("usv-port-propeller", QUICK).outcomes.values()]
    for trace in traces[1:]:
        assert all(np.array_equal(trace[name][:800], traces[0][name][:800]) for name in trace)
        assert not np.array_equal(trace["true.east_m"], traces[0]["true.east_m"])


def test_scores_agree_with_the_trace_from_the_onset_on():
    for outcome in limphome.run("usv-port-propeller", QUICK).outcomes.values():
        trace, scores = outcome.trace, outcome.scores
        off_first_leg_m = np.abs(trace["true.east_m"][trace["t_s"] >= 40])
        assert scores["cross_track_rms_m"] == pytest.approx(np.sqrt(np.mean(off_first_leg_m**2)), rel=1e-4)
        assert scores["cross_track_max_m"] == pytest.approx(off_first_leg_m.max(), rel=1e-4)
        revolutions = np.sum(np.abs(trace["true.port.shaft_radps"]) * (trace["true.port.damage"] > 0)) / 20 / 2 / np.pi
        assert scores["damaged_revolutions"] == pytest.approx(revolutions, abs=1)


def test_a_fault_is_dormant_until_an_idle_thruster_is_next_driven():
    calm = {"weather": {}, "detector": "orders", "controller": "pid", "vehicle.autopilot.heading_gains": [1, 0.05, 1]}
    outcome = limphome.run("usv-bow-propeller", calm | {"variants": ["aided"], "duration_s": 100}).outcomes["aided"]
    is_driven = np.abs(outcome.trace["true.bow.shaft_radps"][800:]) >= 0.2 * 50 * np.pi
    driven_s = 40 + np.argmax(np.convolve(is_driven, np.ones(11), "valid") == 11) / 20
    assert driven_s > 41
    alarm_s = outcome.scores["alarms"][0]["t_s"]
    assert outcome.scores["detection_delay_s"] == pytest.approx(alarm_s - 40)
    assert outcome.scores["dormant_s"] == pytest.approx(min(driven_s, alarm_s) - 40, abs=0.06)


def test_a_missed_fault_has_no_delay_and_fails_a_requirement_on_it():
    result = limphome.run("usv-port-propeller", QUICK | {"faults.0.severity": 0.001})
    assert (result.scores["aided"]["detection_delay_s"], result.scores["aided"]["isolated"]) == (None, False)
    assert not next(verdict for verdict in result.verdicts if verdict.score == "detection_delay_s").passed


def test_divergence_is_an_error():
    with pytest.raises(DivergenceError, match="raise rate_hz"):
        limphome.run("usv-healthy", {"detector": "none", "vehicle.hull.yaw_damping_nms": 1e6})


def test_another_vehicles_detector_is_refused():
    with pytest.raises(InputError, match="trained for another vehicle"):
        limphome.run("otter-propeller", {"detector": SHIPPED / "usv-3m.orders.detector"})


def test_a_users_boat_is_calibrated_once_and_cached(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("LIMPHOME_CACHE", str(tmp_path))
    caplog.set_level("INFO")
    mine = limphome.new(tmp_path / "mine.toml", "usv-3m")
    mine.write_text(mine.read_text().replace("blades = 3", "blades = 5"))
    scenario = load_scenario("usv-port-propeller", QUICK | {"vehicle": mine})
    assert [run_batch([scenario])[0]["isolated"] for _ in range(2)] == [True, True]
    assert caplog.text.count("Calibrating") == 1


def test_a_real_damaged_propeller_makes_the_simulated_boat_reallocate(shared_data):
    example = Path(__file__).parents[2] / "examples" / "real-propeller.toml"
    result = limphome.run(example, {"detector": "orders", "recordings.0.detector": "orders"})
    assert result.passed
    assert result.scores["healthy"]["alarms"] == []
    assert [alarm["detector"] for alarm in result.scores["aided"]["alarms"]] == ["orders (recorded)"]
    probed, unaided = (result.scores[variant]["damaged_revolutions"] for variant in ("aided", "unaided"))
    assert probed < 0.1 * unaided


def test_a_trace_too_large_to_keep_is_refused_before_the_run():
    with pytest.raises(limphome.InputError, match=r"limit is 250 million\. Keep duration_s to"):
        limphome.run("usv-healthy", {"duration_s": 12 * 3600})


def test_without_pytorch_a_new_boat_is_told_of_the_methods_that_need_none(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "limphome.detectors.learning", raising=False)
    boat = limphome.new(tmp_path / "boat.toml", "usv-3m")
    boat.write_text(boat.read_text(encoding="utf-8").replace("mass_kg = 250", "mass_kg = 260"), encoding="utf-8")
    with pytest.raises(limphome.InputError, match=r'(?s)limphome\[train\].*detector = "orders"'):
        limphome.run("usv-port-propeller", {"vehicle": boat})
