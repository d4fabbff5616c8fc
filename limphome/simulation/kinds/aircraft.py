"""Aircraft in the loop: their set-up, scores and plots."""

import math
from dataclasses import astuple
from typing import Any

import numpy as np

from limphome.controllers.aircraft import autopilot
from limphome.controllers.aircraft.design import set_up_flight_autopilot
from limphome.controllers.aircraft.path import leg_airspeed_mps
from limphome.controllers.guidance import Action, Leg, distance_to_end, point_ahead
from limphome.core.compiled import inline
from limphome.core.maths import clip, length
from limphome.core.records import Record, Records, fill
from limphome.detectors.methods.residual.kinds.aircraft import AIRCRAFT_RELATIONS
from limphome.dynamics.actuators import throttle_reach
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import Performance, climb_limits_mps, performance_of, spare_throttle
from limphome.dynamics.aircraft.physics import AircraftState, aircraft_truth, sense_aircraft, step_aircraft
from limphome.dynamics.aircraft.set_up import place_aircraft, set_up_aircraft
from limphome.dynamics.aircraft.trimming import trim_at_altitude
from limphome.dynamics.faults import Fault
from limphome.scenarios.aircraft import FlightScenario
from limphome.scenarios.missions.plane import AIRBORNE_M
from limphome.simulation.kernel import Run, compile_loop
from limphome.simulation.kinds.kind import Comparison, KindPlots, VehicleKind
from limphome.simulation.scorecard import CORNER_S, Ending, score_track
from limphome.simulation.scores import root_mean_square, time_lost_s

CRASH_SINK_MPS = 3.0
CRASH_BANK_RAD = math.radians(30)
# Probing the surfaces in still air shows their effect; the rest shows what healthy flight can look like.
CALIBRATION_AIR = (("none", 2), ("none", 2), ("none", 0), ("light", 0), ("light", 0), ("light", 2), ("moderate", 0))


class FlightTally(Record):
    route_altitude_m: float
    route_airspeed_mps: float
    height_m2: float  # the sum of the squared errors
    airspeed_mps2: float  # likewise
    most_alpha_rad: float
    has_flown: bool
    flown_ticks: int  # of those that are scored
    performance: Performance


class FlightRun(Run):
    plant: AircraftState
    pilot: autopilot.FlightAutopilot
    tally: FlightTally


def _set_up(run: FlightRun, scenario: FlightScenario, faults: list[Fault]) -> None:
    vehicle, route, aircraft, start = scenario.vehicle, scenario.route, run["plant"], scenario.route.legs[0]
    course_rad, learns = math.atan2(start["east"], start["north"]), scenario.controller != "pid"
    true, error = scenario.plant_vehicle()
    set_up_aircraft(aircraft, true, scenario.weather, faults, scenario.seed, error, scenario.dt_s)
    with scenario.naming_trim_errors():
        fill(run["tally"], performance=astuple(performance_of(vehicle)), most_alpha_rad=-math.inf)
        place_aircraft(aircraft, run["bus"], vehicle, start.item()[:3], course_rad, start["speed_mps"])
        set_up_flight_autopilot(
            run["pilot"],
            scenario.nominal_vehicle,
            route.legs,
            start["speed_mps"],
            learns,
            scenario.dt_s,
            atmosphere=scenario.weather.atmosphere_for(scenario.nominal_vehicle),
            attitude=aircraft["attitude"],
            landing_sites_m=route.emergency_sites_m,
            excitation_rad=math.radians(scenario.excitation_deg),
        )
    run["card"]["corner_m"] = CORNER_S * route.legs["speed_mps"].max()
    run["tally"]["route_altitude_m"] = start["altitude_m"]


@inline
def _score(run: FlightRun, legs: Records[Leg]) -> None:
    aircraft, card, tally = run.plant, run.card, run.tally
    is_scored = score_track(card, legs, run.bus, (aircraft.north_m, aircraft.east_m, aircraft.altitude_m))
    leg, altitude_m = legs[card.progress.leg], point_ahead(card.progress, legs, 0.0)[2]
    if leg.action == Action.CLIMB or leg.waits_for_altitude:  # the route says how high, and leaves the rate open
        most_sink_mps, most_climb_mps = climb_limits_mps(tally.performance)
        most_climb_mps = tally.performance.best_climb_mps if leg.action == Action.CLIMB else most_climb_mps
        rise_m, dt_s = altitude_m - tally.route_altitude_m, run.bus.dt_s * tally.has_flown
        altitude_m = tally.route_altitude_m + clip(rise_m, -most_sink_mps * dt_s, most_climb_mps * dt_s)
    tally.route_altitude_m, tally.route_airspeed_mps = altitude_m, leg_airspeed_mps(leg, tally.performance)
    if card.ending == Ending.ARRIVED and not _has_finished(run, altitude_m if card.is_endless else leg.end_altitude_m):
        card.ending = Ending.OUT_OF_TIME if run.bus.t_s >= card.duration_s else Ending.RUNNING
    tally.has_flown |= aircraft.altitude_m > AIRBORNE_M
    if is_scored and tally.has_flown:
        tally.flown_ticks += 1
        tally.height_m2 += (aircraft.altitude_m - tally.route_altitude_m) ** 2
        tally.airspeed_mps2 += (aircraft.flow[0] - tally.route_airspeed_mps) ** 2
        tally.most_alpha_rad = max(tally.most_alpha_rad, aircraft.flow[1])
    is_banked = abs(aircraft.euler_rad[0]) > CRASH_BANK_RAD
    if aircraft.altitude_m <= 0 and (tally.has_flown or is_banked):
        is_hard = aircraft.sink_mps > CRASH_SINK_MPS or is_banked
        is_planned = leg.action == Action.LAND
        card.ending = Ending.CRASHED if is_hard or not (is_planned or _meant_to_land(run)) else Ending.LANDED
        is_there = distance_to_end(card.progress, aircraft.north_m, aircraft.east_m) <= card.corner_m
        if card.ending == Ending.LANDED and is_planned and is_there:
            card.ending = Ending.ARRIVED


@inline
def _has_finished(run: FlightRun, last_altitude_m: float) -> bool:
    """At the end, it must also be near the route's altitude, and able and willing to stay up."""
    tolerance_m = last_altitude_m / 2 if run.card.is_endless else min(run.card.arrival_radius_m, last_altitude_m / 2)
    is_level = abs(run.plant.altitude_m - last_altitude_m) <= tolerance_m
    return is_level and not run.bus.mayday and _has_power(run.plant, run.tally.performance)


@inline
def _meant_to_land(run: FlightRun) -> bool:
    """It had to, its autopilot said so, or a fault has brought it down on a landing site."""
    aircraft, landing = run.plant, run.pilot.path.landing
    is_on_site = False
    for site_m in landing.sites_m[: landing.site_count]:
        is_on_site |= length(site_m[0] - aircraft.north_m, site_m[1] - aircraft.east_m) <= run.card.arrival_radius_m
    has_fault = run.bus.t_s >= min(aircraft.actuators.faults.first_onset_s, aircraft.sensors.faults.first_onset_s)
    return run.bus.mayday != 0 or not _has_power(aircraft, run.tally.performance) or (is_on_site and has_fault)


@inline
def _has_power(aircraft: AircraftState, performance: Performance) -> bool:
    """Whether the engines could still hold level flight."""
    spare = 0.0
    for slot in range(aircraft.engine_count):
        engine = aircraft.actuators.each[slot]
        spare += spare_throttle(performance, throttle_reach(engine), engine.effectiveness)
    return spare >= 0


def _scores(run: FlightRun, scenario: FlightScenario) -> dict[str, Any]:
    aircraft, card, tally = run["plant"], run["card"], run["tally"]
    has_landed_as_planned = card["ending"] == Ending.ARRIVED and scenario.route.legs[-1]["action"] == Action.LAND
    is_down = card["ending"] in (Ending.LANDED, Ending.CRASHED) or has_landed_as_planned
    sites_m = scenario.route.waypoints_m[-1:] if has_landed_as_planned else scenario.route.emergency_sites_m
    limits_mps = climb_limits_mps(performance_of(scenario.vehicle))
    misses_m = [math.dist(site[:2], (aircraft["north_m"], aircraft["east_m"])) for site in sites_m]
    margin_deg = math.degrees(aircraft["frame"]["stall_rad"] - tally["most_alpha_rad"])
    return {
        **({} if tally["has_flown"] else {"cross_track_rms_m": None, "cross_track_max_m": None}),
        "time_lost_s": time_lost_s(run, scenario.route, _ground_speeds_mps(scenario), limits_mps),
        "height_rms_m": root_mean_square(tally["height_m2"], tally["flown_ticks"]),
        "airspeed_rms_mps": root_mean_square(tally["airspeed_mps2"], tally["flown_ticks"]),
        "stall_margin_deg": margin_deg if math.isfinite(margin_deg) else None,
        "touchdown_miss_m": min(misses_m) if is_down and misses_m else None,
        "touchdown_sink_mps": float(aircraft["sink_mps"]) if is_down else None,
    }


def _ground_speeds_mps(scenario: FlightScenario) -> np.ndarray:
    """On each leg, by the wind triangle, and at least a tenth of the airspeed."""
    legs, (north, east) = scenario.route.legs, scenario.weather.wind_north_east_mps
    airspeed_mps = legs["speed_mps"].copy()
    airspeed_mps[-1] = leg_airspeed_mps(legs.view(np.recarray)[-1], performance_of(scenario.vehicle))
    following, crossing = north * legs["north"] + east * legs["east"], east * legs["north"] - north * legs["east"]
    return np.maximum(following + np.sqrt(np.maximum(airspeed_mps**2 - crossing**2, 0)), airspeed_mps / 10)


def _truth(runs: np.ndarray, vehicle: Aircraft) -> dict[str, np.ndarray]:
    of_route = {name: runs["tally"][name] for name in ("route_altitude_m", "route_airspeed_mps")}
    return aircraft_truth(runs["plant"], vehicle) | of_route | {"stall_rad": runs["plant"]["frame"]["stall_rad"]}


def _manoeuvre(vehicle: Aircraft, random: np.random.Generator) -> dict[str, Any]:
    """Turns, climbs and descents at any usual speed, in airframes up to a fifth off the file."""
    performance = performance_of(vehicle)
    speed_mps = random.uniform(
        1.05 * performance.glide_mps, max(1.12 * performance.cruise_mps, 1.1 * performance.glide_mps)
    )
    headings = np.cumsum(random.uniform(-2.4, 2.4, 200))
    legs = random.uniform(8, 25, (200, 1)) * speed_mps * np.column_stack([np.cos(headings), np.sin(headings)])
    waypoints_m = np.column_stack([np.cumsum(legs, axis=0), random.uniform(50, 130) + random.uniform(-20, 20, 200)])
    turbulence, excitation_deg = CALIBRATION_AIR[random.integers(len(CALIBRATION_AIR))]
    return {
        "route": {"waypoints_m": waypoints_m, "speed_mps": speed_mps, "arrival_radius_m": 45.0},
        "weather": {
            "wind_mps": random.uniform(0, 0.4) * speed_mps,
            "wind_from_deg": random.uniform(0, 360),
            "turbulence": turbulence,
        },
        "model_error": 0.2,
        "excitation_deg": excitation_deg,
    }


FLIGHTS = VehicleKind(
    scenario_file=FlightScenario,
    run_state=FlightRun,
    set_up=_set_up,
    advance=compile_loop(
        sense_aircraft,
        autopilot.guide_aircraft,
        autopilot.hold_attitude,
        autopilot.command_surfaces,
        _score,
        step_aircraft,
    ),
    trim=trim_at_altitude,
    truth=_truth,
    intentions=autopilot.flight_autopilot_channels,
    scores=_scores,
    ambient_vibration_mps2=lambda scenario: 0.3,
    manoeuvre=_manoeuvre,
    tallies={"height_rms_m": "height_m2", "airspeed_rms_mps": "airspeed_mps2", "stall_margin_deg": "most_alpha_rad"},
    loops={"roll": 0, "pitch": 1, "yaw": 2},
    calibration_runs=144,
    relations=AIRCRAFT_RELATIONS,
    shipped_methods=("orders", "residual", "cae-svdd", "ts-mscnn"),
    standing_monitors={},
    ardupilot="limphome.hil.ardupilot.plane:ARDUPLANE",
    fitting="limphome.studies.fitting.kinds.aircraft:AIRCRAFT_FITTING",
    plots=KindPlots(
        errors=(
            Comparison("Height error (m)", "true.altitude_m", "true.route_altitude_m", scores=("height_rms_m",)),
            Comparison(
                "Airspeed error (m/s)", "true.airspeed_mps", "true.route_airspeed_mps", scores=("airspeed_rms_mps",)
            ),
        ),
        efforts=(
            Comparison("(°)", "position_rad", "command_rad", math.degrees(1)),
            Comparison("throttle (%)", "throttle", "throttle_command", 100.0),
        ),
        states={
            "Attitude": (
                Comparison("Roll (°)", "true.roll_rad", "roll_command_rad", math.degrees(1)),
                Comparison("Pitch (°)", "true.pitch_rad", "pitch_command_rad", math.degrees(1)),
                Comparison(
                    "Angle of attack (°)", "true.alpha_rad", "true.stall_rad", math.degrees(1), wanted_as="stall"
                ),
                Comparison("Sideslip (°)", "true.beta_rad", None, math.degrees(1)),
            ),
            "Speed and height": (
                Comparison("Airspeed (m/s)", "true.airspeed_mps", "airspeed_command_mps"),
                Comparison("Height (m)", "true.altitude_m", "altitude_command_m"),
            ),
        },
        flows=lambda scenario: {"wind": (scenario.weather.wind_mps, scenario.weather.wind_from_deg + 180)},
    ),
)
