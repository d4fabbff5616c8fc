"""Routes with holds, loiters, repeats and landings, judged from the true track."""

import math
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.core.errors import InputError
from limphome.reports.timeline import events
from limphome.scenarios.boat import SeaRoute
from limphome.scenarios.legs import outline
from limphome.simulation.cross_track import CrossTrack, measure_cross_track

CALM = {"plane-healthy": {"turbulence": "none"}, "usv-healthy": {}}
CIRCUIT = [[0, 0, 60], [500, 0, 60], [500, 400, 60], [0, 400, 60]]
DEAD = [{"target": each, "kind": "dead", "at_s": 30} for each in ("port", "starboard", "bow")]


def scenario_with(waypoints_m, *at, route=(), **more):
    name, speed_mps = ("plane-healthy", 17) if len(waypoints_m[0]) == 3 else ("usv-healthy", 1)
    table = {"waypoints_m": waypoints_m, "speed_mps": speed_mps, "at": list(at), **dict(route)}
    plain = {"variants": ["unaided"], "detector": "none", "require": {}, "weather": CALM[name], "duration_s": 600}
    return limphome.load_scenario(name, plain | {"route": table} | more)


def flown(*arguments, **settings):
    result = limphome.run(scenario_with(*arguments, **settings))
    outcome = result.outcomes["unaided"]
    outcome.trace["place_m"] = (
        outcome.trace["true.north_m"] + 1j * outcome.trace["true.east_m"]
    )  # clockwise is positive
    return outcome.scores, outcome.trace, outcome.reached


@pytest.mark.parametrize(("stay", "turns"), [({"loiter_turns": 2}, 2), ({"loiter_s": 100}, 100 * 17 / (math.tau * 90))])
@pytest.mark.parametrize("sense", [1, -1])
def test_a_loiter_is_flown_at_its_radius_and_left_towards_the_next_waypoint(stay, turns, sense):
    loiter = {"waypoint": 1, "loiter_radius_m": 90, "anticlockwise": sense < 0} | stay
    scores, trace, [(left_s, _), *_] = flown(CIRCUIT, loiter)
    offsets_m = trace["place_m"][(trace["t_s"] > 35) & (trace["t_s"] < left_s)] - 500
    assert np.abs(offsets_m) == pytest.approx(90, abs=4)
    assert turns - 0.5 < sense * np.diff(np.unwrap(np.angle(offsets_m))).sum() / math.tau < turns + 1
    assert scores["completed"] and scores["cross_track_max_m"] < 25 and abs(scores["time_lost_s"]) < 6


def test_a_loiter_climbs_what_no_leg_could():
    waypoints_m = [[0, 0, 50], [300, 0, 250], [300, 500, 250]]
    with pytest.raises(InputError, match="too steep"):
        flown(waypoints_m)
    scores, trace, [(left_s, _), _] = flown(waypoints_m, {"waypoint": 1, "loiter_to_altitude": True})
    assert np.interp(left_s, trace["t_s"], trace["true.altitude_m"]) == pytest.approx(250, abs=5)
    assert scores["completed"] and scores["height_rms_m"] < 10


def test_each_leg_has_its_speed_and_is_scored_against_it():
    scores, trace, _ = flown(CIRCUIT, {"waypoint": 1, "speed_mps": 21}, {"waypoint": 2, "speed_mps": 14})
    assert np.interp([15, 42, 75], trace["t_s"], trace["true.airspeed_mps"]) == pytest.approx([17, 21, 14], abs=0.6)
    assert scores["time_s"] - scores["time_lost_s"] == pytest.approx(500 / 17 + 400 / 21 + 470 / 14)
    assert scores["airspeed_rms_mps"] < 1.5


def test_a_small_acceptance_radius_stops_the_corner_being_cut():
    cut, passed = (flown(CIRCUIT, *at)[1]["place_m"] for at in ([], [{"waypoint": 1, "acceptance_radius_m": 3}]))
    assert np.abs(passed - 500).min() < 3 < np.abs(cut - 500).min()


def test_a_hairpin_counts_as_reached_at_its_end():
    _, _, reached = flown([[0, 0], [30, 0]], {"waypoint": 1, "jump_to": 0, "repeats": 2})
    assert np.diff([t_s for t_s, _ in reached]) == pytest.approx([30, 30, 30, 30, 30], abs=4)


def test_a_take_off_that_overshoots_its_first_waypoint_goes_back_for_it():
    scores, trace, reached = flown([[0, 0, 0], [150, 0, 100], [150, 600, 100]], route={"takeoff_height_m": 100})
    is_climbing = trace["t_s"] < reached[0][0]
    assert trace["true.altitude_m"][is_climbing].max() > 97 and np.abs(trace["true.east_m"][is_climbing]).max() < 5
    assert np.abs(trace["place_m"][~is_climbing] - 150).min() < 50 and scores["completed"]


def test_the_manuals_route_ends_in_a_landing():
    text = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/routes.md").read_text("utf-8"), re.DOTALL)
    result = limphome.run(
        "plane-healthy", {"route": tomllib.loads(text[1])["route"], "variants": ["healthy"], "duration_s": 600}
    )
    scores = result.scores["healthy"]
    assert scores["completed"] and not scores["crashed"] and scores["false_alarms"] == 0
    assert scores["touchdown_miss_m"] < 40 and scores["touchdown_sink_mps"] < 1.5
    assert "".join(re.findall(r"done: waypoint (\d)", "\n".join(events(result)))) == "012312345"


def test_a_glide_that_falls_short_of_the_planned_landing_completes_nothing():
    dead = [{"target": "engine", "kind": "dead", "at_s": 2}]
    scores, _, _ = flown([[0, 0, 50], [1500, 0, 0]], {"waypoint": 1, "land": True}, faults=dead, variants=["unaided"])
    assert not scores["completed"] and scores["touchdown_miss_m"] > 500


@pytest.mark.parametrize(("duration_s", "completed"), [(60, False), (300, True)])
def test_an_endless_circuit_is_completed_once_it_has_been_flown_round(duration_s, completed):
    scores, _, reached = flown(CIRCUIT, {"waypoint": 3, "jump_to": 0, "repeats": "forever"}, duration_s=duration_s)
    assert (scores["time_s"], scores["completed"], scores["time_lost_s"]) == (duration_s, completed, None)
    assert [number for _, number in reached] == [each % 4 for each in range(len(reached))]
    assert len(reached) == pytest.approx(duration_s * 17 / 450 + 1, abs=1)


@pytest.mark.parametrize("point_m", [[10, 20], [10, 20, 60]])
def test_one_point_is_held_or_circled_until_the_time_is_up(point_m):
    scores, trace, _ = flown([point_m], duration_s=120)
    assert scores["completed"] and scores["time_s"] == 120
    assert np.abs(trace["place_m"][-500:] - (10 + 20j)) == pytest.approx(60 * (len(point_m) == 3), abs=2)


@pytest.mark.parametrize(
    ("waypoints_m", "at", "current_mps"),
    [([[0, 0]], [], 0.2), ([[0, 0], [8, 0]], [{"waypoint": 1, "jump_to": 0, "repeats": "forever"}], 0)],
)
def test_a_dead_boat_does_not_complete_an_endless_route(waypoints_m, at, current_mps):
    faults = [each | {"at_s": 100} for each in DEAD]
    settings = {"weather": {"current_mps": current_mps}, "duration_s": 200}
    assert flown(waypoints_m, *at, **settings)[0]["completed"]
    assert not flown(waypoints_m, *at, faults=faults, **settings)[0]["completed"]


def test_a_boat_holds_for_its_time_and_then_circles():
    hold, circle = {"waypoint": 1, "hold_s": 40}, {"waypoint": 2, "loiter_turns": 1}
    scores, trace, [_, (circled_s, _), _] = flown([[0, 0], [30, 0], [30, 60], [-20, 60]], hold, circle)
    assert np.sum(np.abs(trace["place_m"] - 30) < 2.5) / 20 == pytest.approx(43, abs=4)
    on_circle = (trace["t_s"] > circled_s - 110) & (trace["t_s"] < circled_s - 2)
    assert np.abs(trace["place_m"][on_circle] - (30 + 60j)) == pytest.approx(20, abs=0.7)
    assert scores["completed"] and abs(scores["time_lost_s"]) < 10


@given(st.integers(0, 10**6), st.integers(3, 25))
def test_cross_track_is_the_distance_to_the_nearest_line_or_circle(seed, count):
    random = np.random.default_rng(seed)
    waypoints_m = np.cumsum(random.normal(5, 15, (count, 2)), axis=0)
    at = [
        {"waypoint": int(each), "loiter_turns": random.uniform(0.1, 2), "loiter_radius_m": random.uniform(2, 40)}
        for each in random.choice(count, count // 2, replace=False)
    ]
    legs = SeaRoute.model_validate({"waypoints_m": waypoints_m.tolist(), "speed_mps": 1, "at": at}).legs
    drawn = outline(legs) @ [1, 1j]
    dense = (drawn[:-1, None] + np.diff(drawn)[:, None] * np.linspace(0, 1, 100)).ravel()
    state = np.zeros(1, CrossTrack.dtype).view(np.recarray)[0]
    for point in random.choice(waypoints_m) + np.cumsum(random.normal(1, 4, (15, 2)), axis=0):
        measure_cross_track(state, legs.view(np.recarray), *point)
        assert state.distance_m == pytest.approx(np.nanmin(np.abs(dense - complex(*point))), abs=0.5)


@pytest.mark.parametrize(
    ("waypoints_m", "at", "complaint"),
    [
        (CIRCUIT, {"waypoint": 4}, "no waypoint 4"),
        (CIRCUIT, {"waypoint": 1, "hold_s": 5}, "unknown key 'route.at.0.hold_s'"),
        (CIRCUIT, {"waypoint": 1, "loiter_s": "always"}, 'or "forever"'),
        (CIRCUIT, {"waypoint": 1, "loiter_s": 5, "loiter_turns": 1}, "one of loiter_s and loiter_turns"),
        (CIRCUIT, {"waypoint": 1, "loiter_radius_m": 80}, "needs a loiter"),
        (CIRCUIT, {"waypoint": 1, "repeats": 2}, "needs jump_to"),
        (CIRCUIT, {"waypoint": 3, "jump_to": 0, "repeats": 9000}, "longer than 10,000"),
        (CIRCUIT, {"waypoint": 3, "land": True}, "whose altitude is 0"),
        (CIRCUIT, {"waypoint": 1, "speed_mps": 10}, "route.at.0.speed_mps = 10 is too slow"),
        (CIRCUIT, {"waypoint": 1, "loiter_s": "forever"}, "never comes to waypoint 2"),
        ([[0, 0, 6e4], [500, 0, 6e4]], {"waypoint": 1}, "too high"),
        ([[0, 0, 0], [500, 0, 60]], {"waypoint": 1, "jump_to": 0}, "on the ground"),
        ([[0, 0], [50, 0]], {"waypoint": 1, "heading_deg": 90}, "needs hold_s"),
        ([[0, 0], [50, 0]], {"waypoint": 0, "speed_mps": 9}, "route.at.0.speed_mps = 9 is above"),
    ],
)
def test_a_route_that_makes_no_sense_is_refused(waypoints_m, at, complaint):
    with pytest.raises(InputError, match=complaint):
        flown(waypoints_m, at)
