import numpy as np
import pytest

import limphome


def fly(variant="oracle", faults=(), **overrides):
    faults = [{"target": target, "kind": kind, "at_s": 20, **settings} for target, kind, settings in faults]
    common = {"variants": [variant], "detector": "none", "faults": faults, "require": None}
    return limphome.run("plane-healthy", common | overrides).outcomes[variant]


def test_the_estimate_follows_the_true_attitude():
    trace = fly().trace
    for axis in ("roll", "pitch", "yaw"):
        error = np.angle(np.exp(1j * (trace[f"{axis}_rad"] - trace[f"true.{axis}_rad"])))
        assert np.degrees(np.sqrt(np.mean(error**2))) < 1.5


def test_it_takes_off_and_climbs_to_the_route():
    outcome = fly(**{"route.waypoints_m": [[0, 0, 0], [400, 0, 50], [800, 200, 50]]})
    assert outcome.scores["completed"]
    assert outcome.trace["true.altitude_m"][-1] == pytest.approx(50, abs=3)


@pytest.mark.parametrize("sensor", ["gyro", "accelerometer", "magnetometer", "barometer", "pitot"])
def test_it_flies_the_route_without_any_one_sensor(sensor):
    scores = fly(faults=[(sensor, "bias", {})]).scores
    assert scores["completed"]
    assert (scores["cross_track_rms_m"] < 6, scores["height_rms_m"] < 2, scores["airspeed_rms_mps"] < 2.5) == (
        True,
    ) * 3


def test_the_other_aileron_stands_in_for_one_that_is_stuck():
    trace = fly(faults=[("left_aileron", "stuck", {"angle_deg": 15})]).trace
    assert np.degrees(trace["right_aileron.command_rad"][1500:].mean()) == pytest.approx(15, abs=3)


def test_the_throttle_holds_the_height_with_a_stuck_elevator():
    faults = [("elevator", "stuck", {"angle_deg": -3})]
    assert fly(faults=faults).scores["height_rms_m"] < 0.2 * fly("unaided", faults).scores["height_rms_m"]


def test_a_damaged_propeller_is_throttled_back():
    speeds = [
        fly(each, [("engine", "propeller_damage", {"severity": 0.5})]).trace["true.engine.shaft_radps"]
        for each in ("oracle", "unaided")
    ]
    assert speeds[0][1500:3000].mean() < 0.85 * speeds[1][1500:3000].mean()


def test_without_power_it_glides_to_the_site_that_the_wind_favours():
    sites = {"route.landing_sites_m": [[340, -280], [340, 320]], "weather.wind_mps": 5}
    outcome = fly(faults=[("engine", "dead", {})], **sites)
    assert (outcome.scores["crashed"], outcome.scores["touchdown_miss_m"] < 30) == (False, True)
    assert outcome.trace["true.east_m"][-1] > 0
    assert np.median(outcome.trace["true.airspeed_mps"][1500:]) == pytest.approx(13.6, abs=0.7)


@pytest.mark.parametrize(("surface", "angle_deg"), [("rudder", 10), ("elevator", 2.5)])
def test_beyond_the_range_that_trims_it_says_that_control_is_lost(surface, angle_deg):
    scores = fly(faults=[(surface, "stuck", {"angle_deg": angle_deg})]).scores
    assert scores["crashed"]
    assert "control authority lost" in scores["ending"]


def variant_of_ultrastick(**tables):
    return {f"vehicle.{name}": value for name, value in tables.items()}


def test_a_flying_wing_flies_on_two_elevons():
    servo = {"travel_deg": 25, "lag_s": 0.02, "rate_degps": 150, "neutral_deg": -4.4, "lift": 0.05, "pitch": -0.42}
    elevons = [
        servo | {"name": "left", "roll": 0.08, "yaw": -0.01},
        servo | {"name": "right", "roll": -0.08, "yaw": 0.01},
    ]
    scores = fly(**variant_of_ultrastick(surfaces=elevons)).scores
    assert (scores["completed"], scores["cross_track_rms_m"] < 8, scores["height_rms_m"] < 2) == (True,) * 3


def test_a_twin_finishes_the_route_on_one_engine():
    engine = limphome.load_vehicle("ultrastick").engines[0].model_dump()
    engines = [engine | {"name": "left", "y_m": -0.2}, engine | {"name": "right", "y_m": 0.2, "turns": "anticlockwise"}]
    scores = fly(faults=[("left", "dead", {})], **variant_of_ultrastick(engines=engines)).scores
    assert (scores["completed"], scores["height_rms_m"] < 3) == (True, True)


@pytest.mark.parametrize(("vehicle", "most_drift_m"), [("ultrastick", 8), ("aerosonde", 15), ("x8", 35)])
def test_it_takes_off_in_a_wind_of_5_mps_from_any_side(vehicle, most_drift_m):
    route = {"route.waypoints_m": [[0, 0, 0], [700, 0, 80]], "route.speed_mps": 20, "duration_s": 20}
    base = limphome.load_scenario("plane-healthy", route | {"vehicle": vehicle, "detector": "none"})
    sides = enumerate([*range(0, 360, 15), *[90, 270] * 12])
    winds = [{"seed": seed, "weather.wind_mps": 5, "weather.wind_from_deg": deg} for seed, deg in sides]
    runs = limphome.run_batch([limphome.load_scenario(base, each) for each in winds], "healthy")
    assert not any(run["crashed"] for run in runs)
    assert max(run["height_rms_m"] for run in runs) < 10
    assert np.median([run["cross_track_max_m"] for run in runs]) < most_drift_m
