"""Both estimators get what they can from a sensor that has failed, and take back one that returns."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.controllers.sensor_port import SensorPort, despiked

PLANE, BOAT = "plane-healthy", "usv-healthy"


def saying_failed(sensor, from_s):
    class Late:
        rate_hz, channels = 5, ()

        def update(self, signals):
            return {sensor: "failed"} if signals["t_s"] >= from_s else None

    return Late


def outcomes(scenario, *faults, variants=("healthy", "oracle"), detector="none"):
    overrides = {"faults": list(faults), "variants": list(variants), "detector": detector, "require": None}
    overrides |= {"weather.turbulence": "none"} if scenario == PLANE else {}
    return limphome.run(scenario, overrides).outcomes


def port_after(readings, is_angle=False):
    port = SensorPort.zeros(1).view(np.recarray)[0]
    port.oldest[0], port.middle[0], port.newest[0] = readings
    port.is_angle = is_angle
    return port


@given(st.lists(st.integers(-1000, 1000), min_size=3, max_size=3, unique=True))
def test_the_despiked_reading_is_the_median(readings):
    assert despiked(port_after(readings), 0) == np.median(readings)


def test_headings_are_despiked_the_short_way_round():
    assert math.cos(despiked(port_after([3.1, 1.5, -3.1], is_angle=True), 0)) < -0.99
    assert despiked(port_after([3.1, -3.1, 3.0], is_angle=True), 0) == pytest.approx(3.1 - math.tau)


@pytest.mark.parametrize("readings", [(2.0, 2.0, 2.0), (1.0, 2.0, math.nan), (math.nan, 2.0, 3.0)])
def test_a_frozen_or_silent_channel_gives_nothing(readings):
    assert math.isnan(despiked(port_after(readings), 0))


@pytest.mark.parametrize("kind", ["bias", "drift", "impulse"])
@pytest.mark.parametrize(
    ("scenario", "sensor"),
    [(PLANE, each) for each in ("gps", "gyro", "accelerometer", "magnetometer", "barometer", "pitot")]
    + [(BOAT, each) for each in ("gps", "gyro", "compass")],
)
def test_a_sensor_that_errs_costs_little_once_that_is_known(scenario, sensor, kind):
    healthy, oracle = (
        each.scores for each in outcomes(scenario, {"target": sensor, "kind": kind, "at_s": 20}).values()
    )
    assert oracle["completed"]
    assert oracle["cross_track_rms_m"] < 1.25 * healthy["cross_track_rms_m"] + 1
    assert oracle.get("height_rms_m", 0) < healthy.get("height_rms_m", 0) + 2


@pytest.mark.parametrize("scenario", [PLANE, BOAT])
def test_a_jump_of_the_gps_is_undone_though_the_alarm_is_late(scenario):
    jump = {"target": "gps", "kind": "bias", "at_s": 20, "size": 10}
    unaided, aided = outcomes(scenario, jump, variants=("unaided", "aided"), detector=saying_failed("gps", 22)).values()
    off_first_leg_m = [np.interp(34, each.trace["t_s"], each.trace["true.east_m"]) for each in (unaided, aided)]
    assert off_first_leg_m == pytest.approx([-10, 0], abs=2)


@pytest.mark.parametrize("scenario", [PLANE, BOAT])
def test_the_fixes_are_kept_when_it_is_the_velocity_that_errs(scenario):
    bias = {"target": "gps", "kind": "bias", "at_s": 20, "channel": "velocity_east_mps", "size": 1.0}
    healthy, oracle = (each.scores for each in outcomes(scenario, bias).values())
    assert oracle["completed"]
    assert oracle["cross_track_rms_m"] < healthy["cross_track_rms_m"] + 3  # its integral would be 100 m off


@pytest.mark.parametrize("kind", ["cut", "freeze"])
def test_a_boat_dead_reckons_round_a_corner_and_takes_the_gps_back(kind):
    oracle = outcomes(BOAT, {"target": "gps", "kind": kind, "at_s": 75, "end_s": 90})["oracle"].scores
    assert oracle["completed"]
    assert oracle["cross_track_max_m"] < 3


def test_an_aircraft_keeps_its_attitude_without_the_gps():
    overrides = {"vehicle": "aerosonde", "route.speed_mps": 28, "faults": [{"target": "gps", "kind": "cut", "at_s": 5}]}
    trace = limphome.run(PLANE, overrides | {"variants": ["oracle"], "detector": "none"}).outcomes["oracle"].trace
    assert np.degrees(np.abs(trace["roll_rad"] - trace["true.roll_rad"])).max() < 8


def test_a_gyro_that_drifted_still_serves_when_the_magnetometer_is_biased_too():
    faults = {"target": "magnetometer", "kind": "bias", "at_s": 10}, {"target": "gyro", "kind": "drift", "at_s": 30}
    assert outcomes(PLANE, *faults)["oracle"].scores["completed"]


def test_a_boat_carries_on_when_the_gps_returns_after_an_alarm():
    gap = {"target": "gps", "kind": "cut", "at_s": 40, "end_s": 42}
    scores = outcomes(BOAT, gap, variants=["aided"], detector="residual")["aided"].scores
    assert scores["completed"]
    assert [each["target"] for each in scores["withdrawals"]] == ["gps"]
