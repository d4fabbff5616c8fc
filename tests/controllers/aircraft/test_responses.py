"""What the aircraft makes of beliefs that are right, wrong, or out of date."""

import math
from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome.reports.timeline import events

ROUTE = {"route.waypoints_m": [[0, 0, 100], [600, 0, 100], [600, 500, 100]], "duration_s": 120, "require": None}


def saying(part, belief, from_s=10.0, until_s=math.inf):
    class Insists:
        rate_hz, channels = 5, ()

        def update(self, signals):
            return {part: belief if from_s <= signals["t_s"] < until_s else "healthy"}

    return Insists


def fly(variant, *faults, **overrides):
    settings = ROUTE | {"variants": [variant], "faults": list(faults), "detector": "none"} | overrides
    return limphome.run("plane-healthy", settings)


def between(trace, channel, from_s, until_s=math.inf):
    return trace[channel][(trace["t_s"] >= from_s) & (trace["t_s"] < until_s)]


@pytest.mark.parametrize(
    ("vehicle", "part", "belief"),
    [
        ("ultrastick", "elevator", ("stuck", 0.3)),
        ("ultrastick", "elevator", ("weak", 0.02)),
        ("ultrastick", "elevator", ("offset", -0.15)),
        ("ultrastick", "elevator", "reversed"),
        ("ultrastick", "left_aileron", ("stuck", -0.4)),
        ("ultrastick", "left_aileron", "reversed"),
        ("ultrastick", "rudder", ("stuck", 0.2)),
        ("ultrastick", "engine", ("stuck", 0.0)),
        ("ultrastick", "engine", "reversed"),
        ("ultrastick", "engine", ("offset", 0.7)),
        ("x8", "right_elevon", ("stuck", -0.45)),
    ],
)
def test_a_sound_aircraft_finishes_whatever_it_is_told(vehicle, part, belief):
    scores = fly("aided", vehicle=vehicle, detector=saying(part, belief)).scores["aided"]
    assert scores["ending"] == "finished the route"


def test_a_surface_that_is_called_stuck_is_not_held_there_and_is_probed():
    result = fly("aided", detector=saying("left_aileron", ("stuck", math.radians(20))))
    angles_deg = np.degrees(between(result.outcomes["aided"].trace, "true.left_aileron.position_rad", 12, 25))
    assert abs(np.mean(angles_deg)) < 10
    assert np.ptp(angles_deg) > 3
    assert any("probe: testing left_aileron" in line for line in events(result))


def test_a_brief_engine_stop_leaves_it_on_the_route():
    stop = {"target": "engine", "kind": "dead", "at_s": 10, "end_s": 13.5}
    oracle, unaided = (fly(variant, stop).scores[variant] for variant in ("oracle", "unaided"))
    assert oracle["completed"]
    assert oracle["cross_track_rms_m"] == pytest.approx(unaided["cross_track_rms_m"], abs=0.5)


@pytest.mark.parametrize("until_s", [31.0, math.inf], ids=["withdrawn", "never withdrawn"])
def test_it_takes_up_the_route_from_a_glide_when_the_engine_picks_up(until_s):
    stop = {"target": "engine", "kind": "dead", "at_s": 10, "end_s": 30}
    outcome = fly("aided", stop, detector=saying("engine", ("stuck", 0.0), 10.5, until_s)).outcomes["aided"]
    assert between(outcome.trace, "true.cross_track_m", 10, 35).max() > 50  # it had turned for the site
    assert outcome.scores["ending"] == "finished the route"


def test_it_finishes_after_the_elevator_floats_for_three_seconds():
    floating = {"target": "elevator", "kind": "floating", "at_s": 20, "end_s": 23}
    scenarios = [
        limphome.load_scenario("plane-healthy", ROUTE | {"faults": [floating], "seed": seed}) for seed in range(6)
    ]
    for variant in ("aided", "oracle"):
        assert all(scores["completed"] for scores in limphome.run_batch(scenarios, variant))


@pytest.mark.parametrize("part", ["elevator", "left_aileron", "engine"])
@pytest.mark.parametrize("fault", [{"kind": "reversed"}, {"kind": "offset", "severity": 0.8}], ids=str)
def test_a_part_that_is_known_to_be_misrigged_flies_like_a_sound_one(part, fault):
    fault = fault | {"target": part, "at_s": 10}
    oracle, healthy = (fly(variant, fault).scores[variant] for variant in ("oracle", "healthy"))
    assert oracle["cross_track_rms_m"] == pytest.approx(healthy["cross_track_rms_m"], abs=1)
    assert oracle["height_rms_m"] < healthy["height_rms_m"] + 1


def test_a_flying_wing_steers_by_one_elevon():
    stuck = {"target": "left_elevon", "kind": "stuck", "at_s": 10, "angle_deg": -2}
    assert fly("oracle", stuck, vehicle="x8").scores["oracle"]["completed"]


@pytest.mark.parametrize("case", ["gps-jump", "pitot-blamed-on-engine", "x8-elevon", "c172-aileron", "c172-rudder"])
def test_the_aid_does_no_harm_in_a_shared_case(case):
    if not (path := Path(__file__).resolve().parents[4] / "shared" / "cases" / "harm" / f"{case}.toml").exists():
        pytest.skip(f"{path} is absent.")
    (unaided,), (aided,) = (limphome.run_batch([path], variant) for variant in ("unaided", "aided"))
    assert aided["completed"]
    assert aided["cross_track_rms_m"] < 1.25 * unaided["cross_track_rms_m"] + 1


def batch(variant, fault, seeds, **overrides):
    settings = ROUTE | {"faults": [fault], "model_error": 0.15, "weather.turbulence": "light"} | overrides
    return limphome.run_batch([limphome.load_scenario("plane-healthy", settings | {"seed": n}) for n in seeds], variant)


def test_a_reversed_elevator_is_turned_round_before_it_does_harm():
    runs = batch("aided", {"target": "elevator", "kind": "reversed", "at_s": 15}, range(12), detector="residual")
    assert all(run["completed"] and run["isolated"] for run in runs)


def test_the_throttle_damps_the_phugoid_of_a_flying_wing_with_one_elevon():
    fault = {"target": "left_elevon", "kind": "floating", "at_s": 10}
    runs = batch("oracle", fault, range(24), vehicle="x8", detector="none")
    assert not any(run["crashed"] for run in runs)


def test_the_throttle_holds_the_height_through_the_change_of_speed_that_a_stuck_elevator_brings():
    fault = {"target": "elevator", "kind": "stuck", "angle_deg": -3, "at_s": 10}
    unaided, oracle = (batch(variant, fault, range(6), detector="none") for variant in ("unaided", "oracle"))
    assert np.median([run["height_rms_m"] for run in oracle]) < np.median([run["height_rms_m"] for run in unaided]) / 2


def test_the_rudder_sets_off_no_dutch_roll_for_an_aileron_that_is_hard_over():
    trace = fly("oracle", {"target": "left_aileron", "kind": "hard_over", "at_s": 5}).outcomes["oracle"].trace
    assert np.degrees(between(trace, "true.beta_rad", 15, 25)).std() < 1.5


def test_a_glide_is_flown_on_the_starting_gains():
    trace = fly("oracle", {"target": "engine", "kind": "dead", "at_s": 40}).outcomes["oracle"].trace
    gains = trace["roll_pid.kp"]
    assert gains.max() > 1.2 * gains[0]
    assert gains[-1] == pytest.approx(gains[0], rel=0.01)
