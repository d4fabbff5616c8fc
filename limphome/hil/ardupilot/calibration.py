"""Detectors that have learnt what healthy telemetry looks like, with its filters, delays and rounding."""

import logging
from collections.abc import Callable
from itertools import cycle
from typing import Any

from limphome.core.output import progress
from limphome.detectors import Detector, fit
from limphome.hil.ardupilot.itinerary import origin_of
from limphome.recordings import Recording
from limphome.scenarios.scenario import Scenario
from limphome.simulation import calibration
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kinds.aircraft import CALIBRATION_AIR
from limphome.simulation.loading import as_nominal, load_scenario

FLIGHTS, FLIGHT_S = 4 * len(CALIBRATION_AIR), 90.0
UNPACED_SPEEDUP = 200

Fly = Callable[[Job, RunOptions], Outcome]

log = logging.getLogger(__name__)


def detector_under_ardupilot(method: str, scenario: Scenario, fly: Fly) -> Detector:
    """The usual detector if it reads only sensors of its own, or else one calibrated once on telemetry."""
    scenario = as_nominal(scenario)
    usual, physics = calibration.detector_for(method, scenario), scenario.ardupilot.physics
    if all("." in channel for channel in usual.channels):
        return usual
    latitude_deg, longitude_deg = (round(each) for each in origin_of(scenario))  # for the earth's field
    key = f"{scenario.vehicle.identity}.telemetry-{physics}-{latitude_deg}-{longitude_deg}"
    if not (path := calibration.cache_path(method, key)).exists():
        log.info("Calibrating %s on %d healthy flights under ArduPilot. This is done once.", method, FLIGHTS)
        calibration.save_whole(fit(method, healthy_telemetry(scenario, fly), vehicle=scenario.vehicle.identity), path)
    return calibration.cached_load(path)


def healthy_telemetry(scenario: Scenario, fly: Fly) -> list[Recording]:
    """Random routes, speeds, weather and airframes, on seeds kept for training."""
    physics, origin = scenario.ardupilot.physics, origin_of(scenario)
    table = {"physics": physics} | ({"speedup": UNPACED_SPEEDUP} if physics == "ardupilot" else {})
    plain = load_scenario(
        scenario,
        {"ardupilot": table, "rig": None, "faults": [], "route.speed_mps": 0.1, "rate_hz": None, "model_error": None},
    )
    seeds = range(calibration.FIRST_CALIBRATION_SEED, calibration.FIRST_CALIBRATION_SEED + FLIGHTS)
    recordings: list[Recording] = []
    with progress("Calibrating", FLIGHTS) as advance:
        for each, air in zip(calibration.manoeuvres(plain, seeds, FLIGHT_S), cycle(CALIBRATION_AIR)):
            changes: dict[str, Any] = {"route.waypoints_m": each.route.waypoints_m[:20], "ardupilot.origin_deg": origin}
            if scenario.vehicle.kind == "aircraft":  # in turn, since so few draws could leave out calm air
                changes["weather.turbulence"], changes["excitation_deg"] = air
            outcome = fly(Job(load_scenario(each, changes), "healthy"), RunOptions(trace=True, advance=advance))
            if (outcome.scores.get("stall_margin_deg") or 0) >= 0:  # a stall would be learnt as healthy flight
                recordings.append(calibration.recording_of(outcome, f"healthy flight {len(recordings)}"))
    return recordings
