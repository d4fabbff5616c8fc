import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink import mavextra, mavwp
from pymavlink.dialects.v20 import all as mavlink

from limphome.core.errors import InputError
from limphome.scenarios.missions import Origin, mission_origin, read_mission

HOME = (60.0, 10.0, 200.0)  # where a degree east is half a degree north
NORTH_DEG, EAST_DEG = 1000 / 111_319, 2000 / 111_319  # a kilometre each


def item(command, north_km=None, east_km=0, altitude_m=0, first=0, second=0, frame=3):
    place = (0, 0) if north_km is None else (HOME[0] + north_km * NORTH_DEG, HOME[1] + east_km * EAST_DEG)
    return frame, command, [first, second, 0, 0, *place, altitude_m]


def as_waypoints(folder, items):
    """Written by pymavlink, as MAVProxy would."""
    loader = mavwp.MAVWPLoader()
    for frame, command, values in [(0, 16, [0, 0, 0, 0, *HOME]), *items]:
        loader.add(mavlink.MAVLink_mission_item_message(0, 0, 0, frame, command, 0, 1, *values))
    loader.save(folder / "a.waypoints")
    return folder / "a.waypoints"


def simple_items(items):
    return [
        {"type": "SimpleItem", "doJumpId": number, "frame": frame, "command": command, "params": values}
        for number, (frame, command, values) in enumerate(items, 1)
    ]


def as_plan(folder, items, more=()):
    mission = {"plannedHomePosition": HOME, "cruiseSpeed": 15, "items": [*simple_items(items), *more]}
    (folder / "a.plan").write_text(json.dumps({"fileType": "Plan", "mission": mission}))
    return folder / "a.plan"


@pytest.fixture(params=[as_waypoints, as_plan])
def read(request, tmp_path):
    return lambda *items: read_mission(request.param(tmp_path, items))


def assert_route(route, expected_km):
    np.testing.assert_allclose(route["waypoints_m"], np.array(expected_km) * [1000, 1000, 1], atol=0.3)


def test_a_whole_flight(read):
    camera = item(206, first=25, frame=2)
    route = read(
        item(22, 5, 5, 30), item(178, second=18), item(16, 1, 0, 80), camera, item(16, 1, 1, 290, frame=0),
        item(16, 0, 1, 0), item(21, 0, 0.5), item(16, 9, 9, 50),
    )  # fmt: skip
    assert_route(route, [[0, 0, 0], [1, 0, 80], [1, 1, 90], [0, 1, 90]])
    assert route["speed_mps"] == 18
    np.testing.assert_allclose(route["landing_sites_m"], [[0, 500]], atol=0.3)


def test_jumps_are_unrolled_and_a_return_goes_home(read):
    route = read(item(16, 1, 0, 50), item(16, 1, 1, 60), item(177, first=1, second=1), item(20))
    assert_route(route, [[1, 0, 50], [1, 1, 60], [1, 0, 50], [1, 1, 60], [0, 0, 60]])
    assert list(route) == ["waypoints_m"]


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (item(177, first=1, second=-1), "repeats for ever"),
        (item(177, first=9, second=1), "leads to no item"),
        (item(177, first=1, second=1e9), "longer than"),
        (item(17, 2, 2, 50), "item 3 is MAV_CMD 17"),
        (item(16, 2, 2, 50, frame=1), "MAV_FRAME 1"),
        (item(16, 9000, 0, 50), "not on earth"),
    ],
)
def test_what_is_no_route_is_refused(read, bad, complaint):
    with pytest.raises(InputError, match=complaint):
        read(item(16, 1, 0, 50), item(16, 1, 1, 50), bad)


def test_surveys_and_landing_patterns_are_expanded(tmp_path):
    lines = {"Items": simple_items([item(16, 1, 0, 50), item(16, 1, 1, 50)])}
    survey = {"type": "ComplexItem", "complexItemType": "survey", "TransectStyleComplexItem": lines}
    landing = {"type": "ComplexItem", "complexItemType": "fwLandingPattern", "altitudesAreRelative": False}
    landing |= {"landingApproachCoordinate": item(16, 0, 1, 240)[2][4:], "landCoordinate": HOME}
    route = read_mission(as_plan(tmp_path, [], [survey, landing]))
    assert_route(route, [[1, 0, 50], [1, 1, 50], [0, 1, 40]])
    assert route["landing_sites_m"] == [[0, 0]]
    assert mission_origin(tmp_path / "a.plan") == HOME[:2]
    with pytest.raises(InputError, match="StructureScan"):
        read_mission(as_plan(tmp_path, [], [{"type": "ComplexItem", "complexItemType": "StructureScan"}]))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "QGC WPL 110"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60,1 10,2 0 1", "line 2 should be 12 numbers"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60.1 10.2 0", "line 2 should be 12 numbers"),
        ("QGC WPL 110\n1 1 0 16 0 0 0 0 60.1 10.2 0 1", "where item 0 should be"),
        ("QGC WPL 110\n0 1 0 16 0 0 0 0 60.1 10.2 0 1", "two waypoints"),
        ('{"fileType": "Plan"}', "not a whole QGroundControl plan"),
        ('{"fileType": ', "line 1"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, complaint):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=f"a.txt.*{complaint}"):
        read_mission(tmp_path / "a.txt")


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
