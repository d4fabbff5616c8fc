"""The expected values are from ArduPilot's AP_Mission.cpp, commands_logic.cpp and mode_auto.cpp."""

import json
import math
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavextra, mavwp
from pymavlink.dialects.v20 import all as mavlink

import limphome
from limphome.controllers.guidance import Action
from limphome.core.errors import InputError
from limphome.scenarios.legs import legs_in_turn
from limphome.scenarios.missions import Origin, read_mission

HOME = (60.0, 10.0, 200.0)  # where a degree east is half a degree north
NORTH_DEG, EAST_DEG = 1000 / 111_319, 2000 / 111_319  # a kilometre each


def item(command, north_km=None, east_km=0, altitude_m=0, first=0, second=0, third=0, fourth=0, frame=3):
    place = (0, 0) if north_km is None else (HOME[0] + north_km * NORTH_DEG, HOME[1] + east_km * EAST_DEG)
    return frame, command, [first, second, third, fourth, *place, altitude_m]


def as_waypoints(folder, items, home=HOME):
    """Written by pymavlink, as MAVProxy would."""
    loader = mavwp.MAVWPLoader()
    for frame, command, values in [(0, 16, [0, 0, 0, 0, *home]), *items]:
        loader.add(mavlink.MAVLink_mission_item_message(0, 0, 0, frame, command, 0, 1, *values))
    loader.save(folder / "a.waypoints")
    return folder / "a.waypoints"


def simple_items(items):
    return [
        {"type": "SimpleItem", "doJumpId": number, "frame": frame, "command": command, "params": values}
        for number, (frame, command, values) in enumerate(items, 1)
    ]


def as_plan(folder, items, home=HOME, more=()):
    mission = {"plannedHomePosition": home, "cruiseSpeed": 15, "items": [*simple_items(items), *more]}
    (folder / "a.plan").write_text(json.dumps({"fileType": "Plan", "mission": mission}))
    return folder / "a.plan"


def route_of(path, scenario="plane-healthy", **keys):
    return limphome.load_scenario(scenario, {"route": {"file": str(path), **keys}}).route


@pytest.fixture(params=[as_waypoints, as_plan])
def plane(request, tmp_path):
    return lambda *items, home=HOME, **keys: route_of(request.param(tmp_path, items, home), **keys)


@pytest.fixture
def boat(tmp_path):
    return lambda *items, **keys: route_of(as_waypoints(tmp_path, items), "usv-healthy", **keys)


def assert_route(route, expected_km):
    scale = [1000, 1000, 1][: route.dimensions]
    np.testing.assert_allclose(route.waypoints_m, np.array(expected_km) * scale, atol=0.3)


def order(route, count=100):
    return [int(route.legs[index]["number"]) for index in islice(legs_in_turn(route.legs), count)]


A, B, C = item(16, 1, 0, 50), item(16, 1, 1, 50), item(16, 0, 1, 50)


def test_a_whole_flight(plane):
    camera = item(206, first=25, frame=2)
    route = plane(
        item(22, 5, 5, 30), item(16, 1, 0, 80), camera, item(178, second=20), item(16, 1, 1, 290, frame=0),
        item(178, second=-2), item(16, 0, 1, 60, frame=10), item(21, 0, 0.5), item(16, 9, 9, 50),
    )  # fmt: skip
    assert route.legs["action"].tolist() == [Action.CLIMB, Action.PASS, Action.PASS, Action.PASS, Action.LAND]
    assert route.legs["end_altitude_m"].tolist() == [30, 80, 90, 60, 0]
    assert route.legs["speed_mps"].tolist() == [17, 17, 20, 17, 17]
    assert route.waypoints_m[0] == [0, 0, 0] and route.legs[0]["north"] == pytest.approx(1)
    np.testing.assert_allclose(route.landing_sites_m, [[0, 500]], atol=0.3)
    assert route.notes == [
        "Mission item 3: DO_SET_CAM_TRIGG_DIST is not simulated.",
        "Mission item 7: the terrain is taken as flat, and as high as home.",
        "Mission item 9: never reached.",
    ]


def test_without_a_take_off_it_starts_over_home_and_a_return_ends_there(plane):
    route = plane(A, item(16, 1, 1, 60), item(177, first=1, second=1), item(20), C)
    assert_route(route, [[0, 0, 50], [1, 0, 50], [1, 1, 60], [1, 0, 50], [1, 1, 60], [0, 0, 100]])


def test_zero_means_the_present_place_and_only_there_the_present_altitude(plane):
    route = plane(item(16, 1, 0, 80), item(16, 2, 0, 0), item(16, altitude_m=70), item(16), item(19, 2, 1, 0, first=9))
    assert route.legs["end_altitude_m"].tolist() == [80, 0, 70, 70, 70]
    assert route.legs["length_m"] == pytest.approx([1000, 1000, 0, 0, 1000], abs=1)
    assert "item 2: a height of 0 m is flown as written" in route.notes[0]


def test_loiters_keep_what_ardupilot_stores_of_them(plane):
    route = plane(
        item(19, 1, 0, 50, first=30.7, third=-150), item(18, 1, 1, 50, first=2.9, third=307),
        item(18, 2, 1, 50, first=0.5), item(31, 0, 1, 150, second=-80), item(17, 0, 0, 50, third=90), A,
        loiter_radius_m=70,
    )  # fmt: skip
    assert route.legs[["stay_s", "turns", "radius_m", "waits_for_altitude"]].tolist() == [
        (30, 0, -70, 0), (0, 2, 300, 0), (0, 0.5, 70, 0), (0, 0, -80, 1), (math.inf, 0, 90, 0),
    ]  # fmt: skip
    assert route.is_endless


def test_a_waypoint_has_a_radius_and_a_distance_to_pass_by(plane):
    legs = plane(item(16, 1, 0, 50, second=300), item(16, 2, 0, 50, third=100), B).legs
    assert legs["acceptance_m"][0] == 255 and legs["length_m"][1] == pytest.approx(1100, abs=0.3)


def test_an_inner_jump_counts_afresh_on_each_outer_lap(plane):
    route = plane(A, B, item(16, 2, 1, 50), item(177, first=2, second=1), C, item(177, first=1, second=1))
    assert order(route) == [1, 2, 3, 2, 3, 5] * 2


def test_an_endless_jump_keeps_the_speed_that_its_last_lap_left(plane):
    route = plane(A, item(600, first=7), B, item(178, second=14), C, item(601, first=7, second=-1), item(21, 0, 0))
    assert order(route, 8) == [1, 3, 5, 3, 5, 3, 5, 3]
    assert [route.legs[each]["speed_mps"] for each in islice(legs_in_turn(route.legs), 5)] == [17, 17, 14, 14, 14]
    assert route.landing_sites_m == [[0, 0]]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 99), st.integers(-1, 3)), min_size=1, max_size=9))
def test_any_jumps_give_the_order_of_stepping_through_them(tmp_path_factory, drawn):
    """The jumps lead to waypoints, and no two waypoints share a place."""
    numbers = [1, 2] + [number for number, (kind, _, _) in enumerate(drawn, 3) if kind]
    items = [A, B] + [
        item(16, number, 2, 50) if kind else item(177, first=numbers[target % len(numbers)], second=times)
        for number, (kind, target, times) in enumerate(drawn, 3)
    ]
    expected, number, counts = [], 1, {}
    while number <= len(items) and len(expected) < 300:
        _, command, (target, times, *_) = items[number - 1]
        if command == 16:
            expected.append(number)
        elif times == -1 or counts.get(number, 0) < times:
            counts[number], number = counts.get(number, 0) + 1, target - 1
        else:
            counts[number] = 0
        number += 1
    path = as_waypoints(tmp_path_factory.mktemp("jumps"), items)
    if len(expected) == 300 and len(set(expected[-100:])) == 1:
        with pytest.raises(InputError, match="without going anywhere"):
            route_of(path)
    else:
        assert order(route_of(path), 300) == expected


def test_a_speed_that_it_cannot_fly_is_ignored_and_a_ground_speed_is_a_floor(plane):
    route = plane(item(178, second=5), A, item(178, first=1, second=14), B, item(178, first=1, second=21), C)
    assert route.legs["speed_mps"].tolist() == [17, 17, 21]
    assert "item 1: 5 m/s is outside the aircraft's" in route.notes[0]


@pytest.mark.parametrize(
    ("wait", "speeds_mps", "first_m"),
    [(item(112, first=10), [17, 20], 170), (item(114, first=300), [17, 20], 700), (item(112, first=90), [17], 1000)],
)
def test_a_condition_puts_off_a_change_of_speed(plane, wait, speeds_mps, first_m):
    legs = plane(wait, item(178, second=20), A).legs
    assert legs["speed_mps"].tolist() == speeds_mps and legs[0]["length_m"] == pytest.approx(first_m, abs=0.3)


def test_a_boat_starts_at_home_and_holds_where_ardurover_does(boat):
    route = boat(
        item(22, 0, 0, 30), item(16, 0.1, 0, 9e3, first=120, frame=0), item(20),
        item(93, first=5), item(18, 0, 0.1, first=1, third=-15), item(17),
        speed_mps=1,
    )  # fmt: skip
    assert_route(route, [[0, 0], [0.1, 0], [0, 0], [0, 0.1]])
    assert route.legs[["stay_s", "radius_m"]].tolist() == [(120, 0), (0, 0), (5, 0), (0, -15), (math.inf, 0)]
    assert "item 1: TAKEOFF is skipped" in route.notes[0]


def test_a_boat_loses_the_changes_of_speed_that_ardurover_loses(boat):
    """The first five speeds are those seen under ArduRover 4.7."""
    a, b, c, d, e = (item(178, second=each) for each in (0.7, 0.8, 1.6, 0.6, 50))
    items = a, item(16, 1, 0, first=5), b, B, c, item(18, 0, 1, first=1, third=10), d, A, item(20), e, e, C
    route = boat(*items, speed_mps=1.2)
    assert route.legs["speed_mps"].tolist() == [1.2, 1.2, 1.2, 1.6, 1.2, limphome.load_vehicle("usv-3m").top_speed_mps]
    assert "items 1, 3, 7, 10: ArduRover ignores" in route.notes[0]
    assert boat(*items).legs[0]["speed_mps"] == 0.7


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (item(177, first=9, second=1), "item 3 .* leads to no item"),
        (item(177, first=3, second=-1), "without going anywhere"),
        (item(177, first=1, second=1e9), "counts to 32,767"),
        (item(177, first=1, second=30_000), "longer than 10,000"),
        (item(42702, first=1), r"item 3 \(SCRIPT_TIME\) hands the vehicle to a Lua script"),
        (item(208, first=2), "releases a parachute"),
        (item(223), "stops the engine"),
        (item(82, 2, 2, 50), "ArduPlane refuses it"),
        (item(25, 2, 2, 50), "MAV_CMD 25"),
        (item(16, 2, 2, 50, frame=1), "MAV_FRAME 1"),
        (item(16, 9000, 0, 50), "not on earth"),
        (item(16, 2, 2, 60_000), "the limit is 20,000 m"),
        (item(16, -3000, 0, 50), "3,000 km from home"),
    ],
)
def test_what_cannot_be_flown_is_refused_by_name(plane, bad, complaint):
    with pytest.raises(InputError, match=complaint):
        plane(A, B, bad, C)


def test_nested_jumps_of_any_size_are_refused_without_being_counted_out(plane):
    with pytest.raises(InputError, match="longer than"):
        plane(A, item(206), *[item(177, first=2, second=32_000)] * 50, B)


@pytest.mark.parametrize(("home", "frame"), [((0, 0, 0), 0), ((0, 0, 0), 10), ((60, 10, 0), 0)])
def test_a_height_that_needs_an_unknown_home_is_refused(plane, home, frame):
    items = A, item(16, 1, 1, 260, frame=frame)
    with pytest.raises(InputError, match=r"item 2 .*route\.home"):
        plane(*items, home=home)


def test_the_scenario_can_give_the_home(tmp_path):
    path = as_waypoints(tmp_path, [item(16, 1, 1, 260, frame=0)], home=(0, 0, 0))
    assert_route(route_of(path, home=list(HOME)), [[0, 0, 60], [1, 1, 60]])


def test_version_120_lists_no_home(tmp_path):
    path = as_waypoints(tmp_path, [A, B, item(177, first=0, second=1)])
    path.write_text(path.read_text().replace("110", "120", 1).replace("0\t0\t0\t16", "0\t0\t3\t16"))
    assert_route(route_of(path), [[0, 0, 200], [1, 0, 50], [1, 1, 50]] * 2)


def test_surveys_and_landing_patterns_are_expanded(tmp_path):
    survey = {"type": "ComplexItem", "complexItemType": "survey"}
    survey["TransectStyleComplexItem"] = {"Items": simple_items([A, item(206, first=20, frame=2), B])}
    landing = {"type": "ComplexItem", "complexItemType": "fwLandingPattern", "altitudesAreRelative": False}
    landing |= {"landingApproachCoordinate": item(16, 0, 1, 240)[2][4:], "landCoordinate": HOME}
    landing |= {"useLoiterToAlt": True, "loiterRadius": 75, "loiterClockwise": False}
    route = route_of(as_plan(tmp_path, [], more=[survey, landing]))
    assert_route(route, [[0, 0, 50], [1, 0, 50], [1, 1, 50], [0, 1, 40], [0, 0, 0]])
    assert order(route) == [1, 3, 5, 6] and route.legs["radius_m"].tolist() == [0, 0, -75, 0]
    with pytest.raises(InputError, match="StructureScan"):
        read_mission(as_plan(tmp_path, [], more=[{"type": "ComplexItem", "complexItemType": "StructureScan"}]))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "QGC WPL 110"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60,1 10,2 0 1", "line 2 should be 12 numbers"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60.1 10.2 0", "line 2 should be 12 numbers"),
        ("QGC WPL 110\n1 1 0 16 0 0 0 0 60.1 10.2 0 1", "where item 0 should be"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60.1 10.2 0 1", "no waypoint"),
        ("QGC WPL 110\n0 1 0 5001 4 0 0 0 60.1 10.2 0 1", "a fence"),
        ('{"fileType": "Plan"}', "not a whole QGroundControl plan"),
        ('{"fileType": ', "line 1"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, complaint):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=f"a.txt.*{complaint}"):
        route_of(tmp_path / "a.txt")


@given(st.floats(-80, 80), st.floats(-180, 180), st.floats(0, 360), st.floats(0, 5000))
def test_metres_agree_with_pymavlinks_and_go_back(latitude_deg, longitude_deg, bearing_deg, distance_m):
    origin = Origin(latitude_deg, longitude_deg)
    end = mavextra.gps_newpos(*origin, bearing_deg, distance_m)
    # That follows a great circle, whose bearing turns as the meridians converge. Ours is the bearing halfway.
    turned_deg = ((end[1] - longitude_deg + 180) % 360 - 180) * math.sin(math.radians(latitude_deg))
    halfway_rad = math.radians(bearing_deg + turned_deg / 2)
    expected_m = distance_m * math.cos(halfway_rad), distance_m * math.sin(halfway_rad)
    assert origin.metres_to(*end) == pytest.approx(expected_m, abs=0.05)
    assert origin.metres_to(*origin.degrees_at(*expected_m)) == pytest.approx(expected_m, abs=1e-6)
