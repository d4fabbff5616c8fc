"""Scores that do not flatter."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.scenarios.boat import SeaRoute
from limphome.simulation.cross_track import CrossTrack, measure_cross_track

AIDED = {"variants": ["aided"], "require": {}}


def distance_to_polyline(waypoints, points):
    starts, steps = np.array(waypoints, float)[:-1, :2], np.diff(waypoints, axis=0)[:, :2]
    offsets = points[:, None] - starts
    shares = np.clip((offsets * steps).sum(axis=2) / (steps**2).sum(axis=1), 0, 1)
    return np.linalg.norm(offsets - shares[..., None] * steps, axis=2).min(axis=1)


@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(0.05, 3))
def test_cross_track_is_the_distance_to_the_nearest_point_of_the_route(seed, count, turn_rad):
    random = np.random.default_rng(seed)
    headings = np.cumsum(random.uniform(-turn_rad, turn_rad, count))
    waypoints = np.cumsum(random.uniform(1, 20, (count, 1)) * np.c_[np.cos(headings), np.sin(headings)], axis=0)
    points = random.choice(waypoints) + np.cumsum(random.normal(0.3, 1.5, (60, 2)), axis=0)
    route = SeaRoute(waypoints_m=waypoints.tolist(), speed_mps=1, arrival_radius_m=0.1)
    state, legs = np.zeros(1, CrossTrack.dtype).view(np.recarray)[0], route.legs.view(np.recarray)
    measured = [(measure_cross_track(state, legs, *point), state.distance_m)[1] for point in points]
    assert measured == pytest.approx(distance_to_polyline(waypoints, points))


def test_a_stopped_boat_drifts_on_until_its_time_is_up():
    result = limphome.run("otter-dead-thruster", AIDED | {"weather.current_mps": 0.4})
    scores, track = result.scores["aided"], result.trace.select("true.north_m", "true.east_m").to_numpy()
    assert scores["time_s"] == 300 and scores["ending"].startswith("stopped")
    true_m = distance_to_polyline(result.scenario.route.waypoints_m, track.astype(float))
    assert scores["cross_track_max_m"] == pytest.approx(true_m.max(), abs=1e-3) and true_m.max() > 30
    assert result.trace["true.cross_track_m"].to_numpy() == pytest.approx(true_m, abs=1e-3)


def test_passing_far_below_the_last_waypoint_does_not_finish_the_route():
    barometer = {"target": "barometer", "kind": "bias", "size": 60, "at_s": 1, "ramp_s": 20}
    low = {"route.waypoints_m": [[0, 0, 100], [900, 0, 100]], "faults": [barometer], "detector": "none"}
    result = limphome.run("plane-healthy", AIDED | low | {"duration_s": 70})
    assert result.trace["true.north_m"].max() > 880 and not result.scores["aided"]["completed"]


def test_a_gentle_landing_that_the_autopilot_chose_is_a_landing():
    class GivesUpOnTheEngine:
        def update(self, signals):
            return {"engine": ("stuck", 0.0)} if signals["t_s"] > 30.5 else None

    overrides = AIDED | {"detector": GivesUpOnTheEngine}
    touchdown_s = limphome.run("plane-engine-loss", overrides).scores["aided"]["time_s"]
    picks_up_too_late = {"faults.0.end_s": touchdown_s - 0.3}
    scores = limphome.run("plane-engine-loss", overrides | picks_up_too_late).scores["aided"]
    assert scores["ending"].startswith("touched down") and not scores["crashed"] and scores["touchdown_sink_mps"] < 3


def test_time_lost_is_what_slowing_down_costs():
    class Dawdles:
        def step(self, signals, health):
            return {"speed": 10.0}

    straight = AIDED | {"route.waypoints_m": [[0, 0], [32, 0]], "weather": {}, "detector": "none"}
    for controller in ("pid", Dawdles):
        scores = limphome.run("usv-healthy", straight | {"controller": controller}).scores["aided"]
        assert scores["time_lost_s"] == pytest.approx(scores["time_s"] - 30)
    windy = {"route.waypoints_m": [[0, 0, 100], [900, 0, 100], [900, 900, 100]], "weather.wind_mps": 7}
    assert abs(limphome.run("plane-healthy", AIDED | windy).scores["aided"]["time_lost_s"]) < 4


def test_a_command_that_chatters_over_a_tenth_of_its_travel_moves_two_travels_a_second():
    class Chatters:
        def __init__(self, vehicle):
            self.step_radps = (vehicle.actuators[0].high - vehicle.actuators[0].low) / 10

        def step(self, signals, health):
            return {"port": self.step_radps * (round(signals["t_s"] * 20) % 2), "starboard": 0, "bow": 0}

    overrides = {"controller": Chatters, "duration_s": 5, "require": {"actuator_activity_per_s": {"max": 1}}}
    result = limphome.run("usv-healthy", AIDED | overrides)
    assert result.scores["aided"]["actuator_activity_per_s"] == pytest.approx(2) and not result.passed


def detector_that_says(*sayings):
    """Each saying is a time, and what is believed from then on."""

    class Scripted:
        def update(self, signals):
            return next((said for from_s, said in reversed(sayings) if signals["t_s"] >= from_s - 0.03), None)

    return Scripted


def scored(*sayings, **overrides):
    overrides |= {"detector": detector_that_says(*sayings), "duration_s": 50}
    scores = limphome.run("plane-rudder-stuck", AIDED | overrides).scores["aided"]
    return [scores[name] for name in ("detection_delay_s", "isolation_delay_s", "isolated", "false_alarms")]


EVERY_PART = dict.fromkeys(limphome.load_vehicle("ultrastick").slots, "suspect")
EVERY_ACTUATOR = dict.fromkeys(("engine", "left_aileron", "right_aileron", "elevator", "rudder"), "suspect")


@pytest.mark.parametrize(
    ("sayings", "expected"),
    [
        ([(31, {"rudder": "suspect", "gyro": "suspect"}), (33, {"rudder": "stuck"})], [1, 3, True, 0]),
        ([(31, {"rudder": ("weak", 0.9)})], [1, None, False, 0]),
        ([(31, {"rudder": ("weak", 0.9)}), (32, {"rudder": "stuck"})], [1, 2, True, 0]),
        ([(31, {"rudder": "stuck"}), (32, {"rudder": "damaged"})], [1, None, False, 0]),
        ([(31, {"rudder": "stuck", "gps": "failed"})], [1, 1, False, 1]),
        ([(31, EVERY_PART)], [None, None, False, len(EVERY_PART) - 1]),
        ([(31, EVERY_ACTUATOR)], [None, None, False, 4]),
        ([(20, {"rudder": "stuck"})], [None, None, False, 1]),
    ],
)
def test_delays_count_from_the_onset_and_only_a_fitting_belief_earns_credit(sayings, expected):
    assert scored(*sayings) == expected


def test_an_alarm_long_after_a_fault_has_ended_is_false():
    assert scored((45, {"rudder": "stuck"}), **{"faults.0.end_s": 31}) == [None, None, False, 1]


def test_a_surface_stuck_where_it_is_lies_dormant_until_it_is_asked_to_move():
    overrides = {"faults.0.angle_deg": None, "weather.turbulence": "none", "detector": "none"}
    result = limphome.run("plane-rudder-stuck", AIDED | overrides)
    after = result.trace.filter(result.trace["t_s"] >= 30)
    departed = (after["rudder.command_rad"] - after["true.rudder.position_rad"]).abs() >= np.radians(1)
    assert 1 < result.scores["aided"]["dormant_s"] == pytest.approx(after.filter(departed)["t_s"][0] - 30, abs=0.05)
