from pathlib import Path

import numpy as np
import pytest

import limphome

CATAMARAN = Path(__file__).parents[3] / "examples" / "catamaran"
RUDDER = {"x_m": -1.45, "area_m2": 0.04, "height_m": 0.28, "lag_s": 0.1, "rate_degps": 40}
TWIN_SCREW = {
    "vehicle.thrusters": [
        each.model_dump() | {"x_m": -1.3, "y_m": 1.8 * each.y_m}
        for each in limphome.load_vehicle("usv-3m").thrusters[:2]
    ],
    "vehicle.rudders": [
        RUDDER | {"name": f"{side}_rudder", "behind": side, "y_m": y_m}
        for side, y_m in (("port", -0.45), ("starboard", 0.45))
    ],
}


def fault(target, kind, at_s=30, **settings):
    return {"target": target, "kind": kind, "at_s": at_s, **settings}


def oracle(name, *faults, **overrides):
    settings = {"variants": ["oracle"], "detector": "none", "require": None, "faults": list(faults)}
    return limphome.run(name, settings | overrides).outcomes["oracle"]


def test_a_single_screw_with_a_jammed_rudder_stops_and_says_why():
    outcome = oracle("kvlcc2-rudder-stuck", fault("rudder", "stuck", 60, angle_deg=10), weather={})
    assert "cannot hold a course" in outcome.scores["ending"]
    assert np.abs(outcome.trace["true.surge_mps"][120 * 20 :]).max() < 0.15
    assert np.abs(outcome.trace["propeller.command_radps"][120 * 20 :]).max() == 0


def test_it_goes_on_when_the_rudder_frees_itself():
    assert oracle("kvlcc2-healthy", fault("rudder", "stuck", 60, angle_deg=10, end_s=100), duration_s=600).scores[
        "completed"
    ]


@pytest.mark.parametrize("angle_deg", [0, -6, 25])
def test_a_twin_screw_with_jammed_rudders_steers_by_its_throttles(angle_deg):
    faults = [fault("port_rudder", "stuck", angle_deg=angle_deg), fault("starboard_rudder", "stuck", angle_deg=0)]
    scores = oracle("usv-healthy", *faults, duration_s=500, **TWIN_SCREW).scores
    assert scores["completed"]
    assert scores["cross_track_rms_m"] < 2


def test_a_twin_screw_that_can_only_turn_one_way_under_power_says_so():
    faults = [fault("port_rudder", "stuck", angle_deg=-25), fault("starboard_rudder", "stuck", angle_deg=0)]
    assert "cannot hold a course" in oracle("usv-healthy", *faults, **TWIN_SCREW).scores["ending"]


def test_a_twin_screw_with_one_engine_steers_by_its_rudders():
    assert oracle("usv-healthy", fault("port", "dead"), duration_s=500, **TWIN_SCREW).scores["completed"]


def test_a_jammed_azimuth_still_pushes():
    outcome = oracle("milliampere-hold-station", fault("aft_steering", "stuck", angle_deg=90))
    assert np.abs(outcome.trace["true.aft.thrust_n"][60 * 20 :]).mean() > 30
    assert outcome.scores["station_rms_m"] < 0.3


def test_the_catamaran_gets_home_with_an_outboard_hard_over():
    assert limphome.run(CATAMARAN / "outboard-hard-over.toml", {"variants": ["oracle"]}).passed


def test_the_ferry_holds_station_in_any_quarter_of_the_weather():
    random = np.random.default_rng(5)
    directions = [
        {"weather.wind_from_deg": a, "weather.current_towards_deg": b} for a, b in random.uniform(0, 360, (12, 2))
    ]
    healthy = {"faults": [], "detector": "none", "require": None}
    runs = [
        limphome.load_scenario("milliampere-hold-station", healthy | each | {"seed": seed})
        for seed, each in enumerate(directions)
    ]
    assert max(scores["station_rms_m"] for scores in limphome.run_batch(runs, "healthy")) < 0.3


@pytest.mark.parametrize("heading", [{}, {"heading_deg": 180}])
def test_a_boat_that_cannot_push_sideways_turns_into_the_weather(heading):
    route = {"waypoints_m": [[0, 0]], "speed_mps": 1, "at": [{"waypoint": 0, "hold_s": 150, **heading}]}
    outcome = oracle("otter-dead-thruster", route=route, weather={"current_mps": 0.3, "current_towards_deg": 270})
    assert np.degrees(outcome.trace["true.yaw_rad"][-600:].mean()) == pytest.approx(90, abs=10)
    assert outcome.scores["station_rms_m"] < 1


def test_the_station_is_scored_from_the_truth_and_only_while_it_is_held():
    outcome = oracle("milliampere-hold-station")
    distance_m = np.hypot(outcome.trace["true.north_m"], outcome.trace["true.east_m"])
    assert outcome.scores["station_rms_m"] == pytest.approx(np.sqrt(np.mean(distance_m**2)), rel=1e-3)
    assert outcome.scores["station_max_m"] == pytest.approx(distance_m.max(), rel=1e-3)
    assert oracle("milliampere-healthy").scores["station_max_m"] < 1.5  # the hold begins 3 m off
    assert oracle("usv-healthy").scores["station_rms_m"] is None


class SpringsToTheEast:
    """Position loops of a user's, which settle 2 m to starboard of the station."""

    def __init__(self):
        self.last = {"surge": 0.0, "sway": 2.0}
        self.rates = dict.fromkeys(self.last, 0.0)

    def step(self, signals, health):
        errors = {"surge": signals["surge_error_m"], "sway": signals["sway_error_m"] + 2}
        self.rates = {axis: 0.9 * self.rates[axis] + 2 * (errors[axis] - self.last[axis]) for axis in errors}
        self.last = errors
        return {axis: 0.05 * errors[axis] + 0.6 * self.rates[axis] for axis in errors}


def test_a_users_controller_replaces_the_position_loops():
    trace = oracle("milliampere-hold-station", controller=SpringsToTheEast, weather={}).trace
    assert (trace["true.north_m"][-1], trace["true.east_m"][-1]) == pytest.approx((0, 2), abs=0.2)
