import pytest

import limphome


class Silent:
    """Brings the standing watches, and nothing else."""

    def update(self, signals):
        return {}


GEARS = [("kvlcc2-healthy", "rudder"), ("milliampere-hold-station", "aft_steering")]


def watched(name, *faults, **overrides):
    settings = {"detector": Silent, "require": None, "duration_s": 60, "model_error": 0.15, "faults": list(faults)}
    return limphome.run_batch([limphome.load_scenario(name, settings | overrides)], "aided")[0]


@pytest.mark.parametrize(("name", "gear"), GEARS)
@pytest.mark.parametrize("kind", ["stuck", "hard_over", "floating", "reversed", "offset"])
def test_each_fault_is_named_and_taken_back(name, gear, kind):
    scores = watched(name, {"target": gear, "kind": kind, "at_s": 30, "end_s": 45})
    assert scores["isolation_delay_s"] < 10
    assert scores["false_alarms"] == 0
    assert 45 < scores["withdrawals"][-1]["t_s"] < 55
    assert scores["withdrawals"][-1]["t_s"] > scores["alarms"][-1]["t_s"]


def test_a_slow_steering_gear_is_weak():
    fault = {"target": "aft_steering", "kind": "lost_effectiveness", "severity": 0.6, "at_s": 20}
    assert watched("milliampere-hold-station", fault)["alarms"][-1]["condition"] == "weak"


@pytest.mark.parametrize(("name", "gear"), GEARS)
@pytest.mark.parametrize("kind", ["bias", "drift", "impulse", "freeze", "cut"])
def test_a_faulty_sensor_is_not_taken_for_its_gear(name, gear, kind):
    scores = watched(name, {"target": f"{gear}_angle_sensor", "kind": kind, "at_s": 30})
    assert scores["isolated"]


def test_lags_three_times_the_files_raise_no_alarm():
    slow = {f"vehicle.thrusters.{index}.steering.lag_s": 0.6 for index in (0, 1)}
    assert watched("milliampere-healthy", duration_s=150, **slow)["alarms"] == []
