"""Boats in the loop: their set-up, scores and plots."""

import math
from typing import Any

import numpy as np

from limphome.controllers.boat import autopilot
from limphome.controllers.guidance import Action, Leg, distance_to_end
from limphome.core.compiled import inline
from limphome.core.maths import RADPS_PER_RPM, wrap
from limphome.core.records import Record, Records, fill
from limphome.detectors.methods.residual.kinds.boat import BOAT_RELATIONS
from limphome.detectors.shaft_watch import ShaftWatch
from limphome.detectors.steering_watch import SteeringWatch
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.physics import BoatState, boat_truth, sense_boat, set_up_boat, step_boat
from limphome.dynamics.boat.trimming import trim_boat
from limphome.dynamics.faults import Fault
from limphome.scenarios.boat import BoatScenario
from limphome.simulation.kernel import Run, compile_loop
from limphome.simulation.kinds.kind import Channels, Comparison, KindPlots, VehicleKind
from limphome.simulation.scorecard import CORNER_S, Ending, score_track
from limphome.simulation.scores import root_mean_square, time_lost_s


class BoatTally(Record):
    heading_rad2: float  # the sum of the squared errors
    station_m2: float
    worst_station_m: float
    station_ticks: int
    closing_m: float  # while it is still closing on its station; zero once it has stopped doing so


class BoatRun(Run):
    plant: BoatState
    pilot: autopilot.BoatAutopilot
    tally: BoatTally


def _set_up(run: BoatRun, scenario: BoatScenario, faults: list[Fault]) -> None:
    vehicle, route, boat = scenario.vehicle, scenario.route, run["plant"]
    true, error = scenario.plant_vehicle()
    set_up_boat(boat, true, scenario.weather, faults, scenario.seed, error, scenario.dt_s)
    start = route.legs[0]
    fill(boat, north_m=start["north_m"], east_m=start["east_m"], yaw_rad=math.atan2(start["east"], start["north"]))
    learns = scenario.controller != "pid"
    autopilot.set_up_boat_autopilot(run["pilot"], scenario.nominal_vehicle, route.legs, route.speed_mps, learns)
    run["card"]["corner_m"] = max(3 * vehicle.hull.length_m, CORNER_S * route.legs["speed_mps"].max())


@inline
def _score(run: BoatRun, legs: Records[Leg]) -> None:
    boat, bus = run.plant, run.bus
    if score_track(run.card, legs, bus, (boat.north_m, boat.east_m, 0.0)):
        run.tally.heading_rad2 += wrap(run.pilot.yaw_command_rad - boat.yaw_rad) ** 2
    _score_station(run, legs[run.card.progress.leg])
    if run.card.ending == Ending.OUT_OF_TIME and bus.mayday:
        run.card.ending = Ending.STOPPED


@inline
def _score_station(run: BoatRun, leg: Leg) -> None:
    """A hold begins some way off its point, so it counts from when the boat first stops closing on that."""
    tally, progress = run.tally, run.card.progress
    if leg.action != Action.HOLD or not progress.is_staying:
        tally.closing_m = math.inf
        return
    distance_m = distance_to_end(progress, run.plant.north_m, run.plant.east_m)
    tally.closing_m = distance_m if distance_m < tally.closing_m else 0.0
    if tally.closing_m == 0 and run.bus.t_s >= run.card.from_s:
        tally.station_m2, tally.station_ticks = tally.station_m2 + distance_m**2, tally.station_ticks + 1
        tally.worst_station_m = max(tally.worst_station_m, distance_m)


def _scores(run: BoatRun, scenario: BoatScenario) -> dict[str, Any]:
    tally = run["tally"]
    return {
        "time_lost_s": time_lost_s(run, scenario.route, scenario.route.legs["speed_mps"]),
        "heading_rms_deg": root_mean_square(tally["heading_rad2"] * math.degrees(1) ** 2, run["card"]["ticks"]),
        "station_rms_m": root_mean_square(tally["station_m2"], tally["station_ticks"]),
        "station_max_m": float(tally["worst_station_m"]) if tally["station_ticks"] else None,
    }


def _sea_noise_mps2(scenario: BoatScenario) -> float:
    return 0.015 + 0.1 * scenario.weather.significant_wave_height_m


def _manoeuvre(vehicle: Boat, random: np.random.Generator) -> dict[str, Any]:
    """Short legs and turns of every size, at any speed, in weather up to a fresh breeze."""
    speed_mps = random.uniform(0.25, 1.0) * vehicle.top_speed_mps
    headings = np.cumsum(random.uniform(-2.8, 2.8, 200))
    lengths_m = random.uniform(10, 35, 200) * max(speed_mps, vehicle.hull.length_m / 3)
    legs = lengths_m[:, None] * np.column_stack([np.cos(headings), np.sin(headings)])
    weather = {
        "current_mps": random.uniform(0, 0.4) * speed_mps,
        "current_towards_deg": random.uniform(0, 360),
        "wind_mps": random.uniform(0, 10),
        "wind_from_deg": random.uniform(0, 360),
    }
    return {"route": {"waypoints_m": np.cumsum(legs, axis=0), "speed_mps": speed_mps}, "weather": weather}


def _plotted_channels(trace: Channels, scenario: BoatScenario) -> Channels:
    weather, surge_mps, sway_mps = scenario.weather, trace["true.surge_mps"], trace["true.sway_mps"]
    following_mps = weather.current_mps * np.cos(trace["true.yaw_rad"] - math.radians(weather.current_towards_deg))
    is_under_way = np.hypot(surge_mps, sway_mps) > 0.1 * scenario.route.speed_mps
    sideslip_rad = np.where(is_under_way, np.arctan2(sway_mps, surge_mps), np.nan)
    return {"true.ground_surge_mps": surge_mps + following_mps, "true.beta_rad": sideslip_rad}


BOATS = VehicleKind(
    scenario_file=BoatScenario,
    run_state=BoatRun,
    set_up=_set_up,
    advance=compile_loop(
        sense_boat, autopilot.guide_boat, autopilot.hold_boat, autopilot.allocate_boat, _score, step_boat
    ),
    trim=trim_boat,
    truth=lambda runs, vehicle: boat_truth(runs["plant"], vehicle),
    intentions=autopilot.boat_autopilot_channels,
    scores=_scores,
    ambient_vibration_mps2=_sea_noise_mps2,
    manoeuvre=_manoeuvre,
    tallies={"heading_rms_deg": "heading_rad2", "station_rms_m": "station_m2", "station_max_m": "worst_station_m"},
    loops={"speed": 0, "surge": 0, "sway": 1, "heading": 2},
    calibration_runs=48,
    relations=BOAT_RELATIONS,
    shipped_methods=("orders", "lstm-ae", "residual"),
    standing_monitors={"shaft watch": ShaftWatch, "steering watch": SteeringWatch},
    ardupilot="limphome.hil.ardupilot.rover:ARDUROVER",
    fitting="limphome.studies.fitting.kinds.boat:BOAT_FITTING",
    plots=KindPlots(
        errors=(
            Comparison("Heading error (°)", "true.yaw_rad", "yaw_command_rad", math.degrees(1), ("heading_rms_deg",)),
        ),
        efforts=(
            Comparison("thrust (N)", "thrust_n", "thrust_command_n"),
            Comparison("angle (°)", "angle_rad", "command_rad", math.degrees(1)),
            Comparison("shaft (rpm)", "shaft_radps", "command_radps", 1 / RADPS_PER_RPM),
        ),
        states={
            "Heading and speed": (
                Comparison("Heading (°)", "true.yaw_rad", "yaw_command_rad", math.degrees(1)),
                Comparison("Speed ahead, over the ground (m/s)", "true.ground_surge_mps", "speed_command_mps"),
                Comparison("Sideslip through the water (°)", "true.beta_rad", None, math.degrees(1)),
            )
        },
        flows=lambda scenario: {
            "wind": (scenario.weather.wind_mps, scenario.weather.wind_from_deg + 180),
            "current": (scenario.weather.current_mps, scenario.weather.current_towards_deg),
        },
        derived=_plotted_channels,
    ),
)
