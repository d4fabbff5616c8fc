import numpy as np
import pytest

import limphome


def fault(target, kind, at_s=30, **settings):
    return {"target": target, "kind": kind, "at_s": at_s, **settings}


def oracle(name, *faults, **overrides):
    settings = {"variants": ["oracle"], "detector": "none", "require": None, "faults": list(faults)}
    return limphome.run(name, settings | overrides).outcomes["oracle"]


def test_a_mayday_is_lifted_when_the_thruster_comes_back():
    outcome = oracle("otter-dead-thruster", fault("port", "dead", end_s=50))
    assert outcome.trace["speed_command_mps"][45 * 20] == 0
    assert outcome.scores["ending"] == "finished the route"


def test_a_boat_goes_on_when_its_gps_returns():
    outcome = oracle("usv-healthy", fault("gps", "cut", end_s=70))
    assert outcome.trace["speed_command_mps"][65 * 20] == 0
    assert outcome.scores["ending"] == "finished the route"


def test_a_cut_thruster_is_probed_every_few_seconds_and_a_runaway_never_spins_up():
    outcome = oracle("usv-healthy", fault("bow", "runaway"))
    probed_s = outcome.trace["t_s"][outcome.trace["bow.probe_radps"] != 0]
    assert np.diff([30, *probed_s, outcome.scores["time_s"]]).max() < 6
    assert np.abs(outcome.trace["true.bow.thrust_n"][32 * 20 :]).mean() < 0.03 * 164
    assert outcome.scores["cross_track_rms_m"] < 0.5


def test_a_thruster_stuck_at_a_useful_speed_runs_on_if_the_boat_needs_it():
    assert oracle("otter-dead-thruster", fault("port", "stuck", speed_rpm=600)).scores["completed"]


def test_the_speed_of_a_cut_runaway_is_learnt_in_case_it_can_be_used():
    settings = {"variants": ["aided"], "detector": "orders", "require": None}
    faults = [fault("port", "runaway", severity=0.65)]
    assert limphome.run("otter-dead-thruster", settings | {"faults": faults}).scores["aided"]["completed"]


@pytest.mark.parametrize("kind", ["reversed", "offset"])
def test_a_badly_rigged_thruster_is_compensated(kind):
    scores = oracle("otter-dead-thruster", fault("port", kind)).scores
    assert scores["completed"]
    assert scores["cross_track_rms_m"] < 1


class CriesReversed:
    def update(self, signals):
        return {"port": "reversed"} if signals["t_s"] > 30 else {}


def test_a_response_that_loses_the_boat_its_steering_is_undone():
    settings = {"variants": ["aided"], "detector": CriesReversed, "faults": [], "require": None}
    assert limphome.run("otter-dead-thruster", settings).scores["aided"]["completed"]


@pytest.mark.parametrize("direction_deg", [0.05, 1.3, 2, 4, 10])
def test_with_thrusters_nearly_in_line_it_finishes_or_says_that_it_cannot_steer(direction_deg):
    layout = {f"vehicle.thrusters.{at}.y_m": 0 for at in (0, 1)} | {"vehicle.thrusters.1.direction_deg": direction_deg}
    scores = oracle("usv-healthy", fault("bow", "dead"), duration_s=600, **layout).scores
    assert scores["completed"] or "cannot hold a course" in scores["ending"]
