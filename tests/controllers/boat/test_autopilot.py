import numpy as np
import pytest

import limphome

CALM = {"weather": {}, "detector": "none"}


def aided(name, overrides=None):
    return limphome.run(name, {"variants": ["aided"], "detector": "orders"} | (overrides or {})).outcomes["aided"]


def fault(target, kind, at_s=40, **settings):
    return {"target": target, "kind": kind, "at_s": at_s, **settings}


def test_it_holds_the_track_in_a_cross_current_by_crabbing():
    route = {"waypoints_m": [[0, 0], [200, 0]], "speed_mps": 1}
    trace = aided(
        "usv-healthy", CALM | {"route": route, "weather": {"current_mps": 0.5, "current_towards_deg": 90}}
    ).trace
    assert abs(trace["true.east_m"][2000:].mean()) < 0.3
    assert trace["true.yaw_rad"][2000:].mean() == pytest.approx(-np.arctan(0.5), abs=0.05)


def test_a_course_across_south_turns_the_short_way():
    trace = aided("usv-healthy", CALM | {"route.waypoints_m": [[0, 0], [-40, 7], [-80, 0]]}).trace
    assert np.degrees(np.ptp(np.unwrap(trace["true.yaw_rad"]))) < 40


@pytest.mark.parametrize(
    "waypoints",
    [
        [[0, 0], [40, 0], [0, 0]],
        [[0, 0], [30, 0], [30, 30], [0, 30], [0, 0]],
        [[20 * np.sin(angle), 20 * np.cos(angle)] for angle in np.linspace(0, 2 * np.pi, 200)],
    ],
    ids=["out and back", "closed loop", "dense circle"],
)
def test_a_route_that_ends_at_its_start_is_sailed_whole(waypoints):
    scores = aided("usv-healthy", CALM | {"route.waypoints_m": waypoints}).scores
    length_m = np.linalg.norm(np.diff(waypoints, axis=0), axis=1).sum()
    assert scores["completed"]
    assert 0.9 * length_m < scores["time_s"] < 1.3 * length_m
    assert scores["cross_track_rms_m"] < 0.6


def test_a_damaged_thruster_that_can_be_spared_is_shut_off():
    outcome = aided("usv-port-propeller")
    assert outcome.scores["completed"]
    assert np.mean(np.abs(outcome.trace["true.port.shaft_radps"][1000:]) < 0.01) > 0.85  # but for its probes


def test_a_damaged_thruster_that_is_needed_runs_gently():
    scores = limphome.run("otter-propeller").scores
    assert scores["aided"]["completed"]
    assert not scores["unaided"]["completed"]


@pytest.mark.parametrize(
    ("name", "faults", "reason"),
    [
        ("otter-dead-thruster", [fault("port", "dead")], "cannot hold a course"),
        ("usv-healthy", [fault("port", "dead"), fault("starboard", "dead")], "no thrust"),
        ("usv-healthy", [fault("gps", "cut")], "navigation lost"),
    ],
)
def test_without_authority_it_stops_and_says_why(name, faults, reason):
    outcome = aided(name, {"faults": faults})
    assert not outcome.scores["completed"]
    assert reason in outcome.scores["ending"]
    assert np.abs(outcome.trace["true.starboard.shaft_radps"][-100:]).max() < 0.01


@pytest.mark.parametrize("first", ["propeller_damage", "dead"])
@pytest.mark.parametrize("second", ["starboard", "bow"])
def test_a_second_alarm_does_not_strand_the_boat(first, second):
    passing_noise = fault(second, "propeller_damage", 70, end_s=90, severity=0.4)
    scores = aided("usv-healthy", {"faults": [fault("port", first), passing_noise], "duration_s": 900}).scores
    assert {alarm["target"] for alarm in scores["alarms"]} == {"port", second}
    assert scores["completed"]


@pytest.mark.parametrize("name", ["usv-runaway", "usv-bow-dead"])
def test_reallocation_halves_the_error_of_a_bow_fault(name):
    scores = limphome.run(name).scores
    assert scores["aided"]["cross_track_rms_m"] < 0.5 * scores["unaided"]["cross_track_rms_m"]


def test_a_runaway_with_no_kill_switch_is_steered_against():
    scores = aided("usv-stern-runaway", {"vehicle.thrusters.0.kill_switch": False, "detector": "orders"}).scores
    assert scores["completed"]
    assert scores["isolated"]


@pytest.mark.parametrize("sensor", ["compass", "gyro"])
def test_either_heading_sensor_alone_gets_the_boat_home(sensor):
    scores = aided("usv-healthy", {"faults": [fault(sensor, "cut")], "detector": "none"}).scores
    assert scores["completed"]
    assert scores["cross_track_rms_m"] < 1


def test_a_hull_with_four_vectored_thrusters_loses_one_and_goes_on():
    unit = limphome.load_vehicle("usv-3m").thrusters[2].model_dump()
    corners = [(1.2, 0.5, -45), (1.2, -0.5, 45), (-1.2, 0.5, 45), (-1.2, -0.5, -45)]
    thrusters = [
        unit | {"name": f"t{i}", "x_m": x, "y_m": y, "direction_deg": d} for i, (x, y, d) in enumerate(corners)
    ]
    scenario = limphome.load_scenario("usv-healthy", {"vehicle.thrusters": thrusters, "faults": [fault("t2", "dead")]})
    (scores,) = limphome.run_batch([scenario], "oracle")
    assert scores["completed"]
    assert scores["cross_track_rms_m"] < 0.6


def test_thrusters_that_cannot_reverse_steer_under_way_until_one_dies():
    ahead_only = {f"vehicle.thrusters.{index}.max_astern_rpm": 0 for index in (0, 1)}
    scenario = limphome.load_scenario("otter-dead-thruster", ahead_only | {"detector": "none"})
    (sound,), (faulty,) = (limphome.run_batch([scenario], variant) for variant in ("healthy", "oracle"))
    assert sound["completed"]
    assert sound["cross_track_rms_m"] < 1
    assert "cannot hold a course" in faulty["ending"]
