import logging
import math
import re
from pathlib import Path

import pytest

import limphome
from limphome.dynamics.parts import warn_of_inertia
from limphome.simulation.calibration import manoeuvres

AIRFRAMES = Path(__file__).parents[4] / "shared" / "airframes"
TRIANGLE = [[0, 0, 50], [-500, 500, 50], [-500, 0, 50], [0, -100, 50]]
STALL_MPS = math.sqrt(2 * 1.959 * 9.81 / (1.225 * 0.3097 * (0.1068 + 4.58 * math.radians(13))))


def fly(waypoints_m=TRIANGLE, speed_mps=17, more=None):
    route = {"waypoints_m": waypoints_m, "speed_mps": speed_mps}
    overrides = {"route": route, "variants": ["healthy"], "detector": "none", "require": None} | (more or {})
    return limphome.run("plane-healthy", overrides).scores["healthy"]


def offered(pattern, *route):
    with pytest.raises(limphome.NoTrimError, match=pattern) as refusal:
        fly(*route)
    return float(re.search(pattern, str(refusal.value))[1])


def test_a_slow_route_is_refused_with_a_speed_that_flies_it_unstalled():
    least_mps = offered(r"least speed .* is ([\d.]+) m/s", TRIANGLE, 10)
    assert least_mps == pytest.approx(1.25 * STALL_MPS / math.sqrt(math.cos(math.radians(32))), abs=0.1)
    scores = fly(TRIANGLE, least_mps)
    assert scores["completed"]
    assert scores["stall_margin_deg"] > 0
    assert offered(r"is ([\d.]+) m/s", TRIANGLE, least_mps - 0.1) == least_mps


def test_a_straight_route_may_be_slower():
    assert offered(r"is ([\d.]+) m/s", TRIANGLE[:2], 5) == pytest.approx(1.25 * STALL_MPS, abs=0.1)


def test_a_fast_route_is_refused_with_the_top_speed():
    top_mps = offered(r"top speed is ([\d.]+) m/s", TRIANGLE, 60)
    assert limphome.trim("ultrastick", top_mps).controls["engine"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("verb", "side"), [("climbs", 1), ("descends", -1)])
def test_a_steep_route_is_refused_with_a_slope_that_it_can_follow(verb, side):
    steep = [[0, 0, 300], [100, 0, 300], [400, 0, 300 + side * 250]]
    metres_in_100 = offered(rf"{verb} 250 m .* waypoint 2.* is (\d+) m in 100 m", steep)
    assert fly([[0, 0, 300], [1000, 0, 300 + side * 10 * metres_in_100]])["height_rms_m"] < 15


def test_short_steep_legs_add_up_unless_level_ones_lie_between():
    assert fly([[50 * leg + 200 * (leg // 2), 0, 50 + 25 * ((leg + 1) // 2)] for leg in range(9)])["completed"]
    with pytest.raises(limphome.NoTrimError, match="too steep"):
        fly([[50 * leg, 0, 50 + 25 * leg] for leg in range(5)])


def test_the_route_is_judged_on_the_nominal_vehicle():
    assert fly(TRIANGLE, 13, {"vehicle.airframe.mass_kg": 2.4})["stall_margin_deg"] < 2


def test_no_calibration_route_is_refused():
    for scenario in manoeuvres("plane-healthy", range(40), 10):
        scenario.check_route()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("engines.0.max_advance_ratio", 0.4),
        ("engines.0.power_coefficient_of_j", [0.03]),
        ("engines.0.max_rpm", 1000),
        ("engines.0.power_of_throttle_w", [10, 0]),
        ("airframe.cruise_speed_mps", 8),
        ("airframe.cruise_speed_mps", 61),
        ("airframe.mass_kg", 1959),
        ("surfaces.2.travel_deg", 1),
        ("aerodynamics.lift_zero", -2),
    ],
)
def test_a_file_that_does_not_trim_names_the_key_at_fault(key, value):
    with pytest.raises(limphome.NoTrimError, match=key):
        fly(more={f"vehicle.{key}": value})


def test_a_light_rotor_trims():
    assert fly(more={"vehicle.engines.0.rotor_inertia_kgm2": 2.5e-5})["completed"]


@pytest.mark.parametrize(
    ("vehicle", "key", "value"),
    [
        ("ultrastick", "airframe.roll_inertia_kgm2", 0.3),
        ("ultrastick", "airframe.yaw_inertia_kgm2", 0.2),
        ("ultrastick", "airframe.cross_inertia_kgm2", 0.06),
        ("otter", "hull.yaw_inertia_kgm2", 1580),
    ],
)
def test_an_impossible_inertia_is_pointed_out_and_still_loads(vehicle, key, value, caplog):
    warn_of_inertia.cache_clear()
    with caplog.at_level(logging.WARNING):
        limphome.load_vehicle(vehicle, {key: value})
    assert f"No rigid body has this inertia: {key.partition('.')[2]}" in caplog.text


@pytest.mark.skipif(not AIRFRAMES.is_dir(), reason="needs ../shared/airframes")
@pytest.mark.parametrize("name", ["aerosonde", "c172", "x8", "x8-as-published"])
def test_published_airframes_load_and_only_the_impossible_one_is_pointed_out(name, caplog):
    warn_of_inertia.cache_clear()
    limphome.load_vehicle(AIRFRAMES / f"{name}.toml")
    assert ("No rigid body" in caplog.text) == (name == "x8-as-published")
