"""Detectors that have learnt what healthy telemetry looks like, with its filters, delays and rounding."""

import math
from dataclasses import replace
from itertools import combinations, cycle
from typing import Any

from limphome.core.maths import RADPS_PER_RPM
from limphome.core.output import progress
from limphome.detectors import Detector, fit
from limphome.detectors.methods import is_ours
from limphome.hil.ardupilot.mapping import binary_for, mapping_of
from limphome.hil.ardupilot.mission import origin_of
from limphome.recordings import Recording
from limphome.scenarios.scenario import Scenario
from limphome.simulation import calibration
from limphome.simulation.batches import run_jobs
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import as_nominal, load_scenario

FLIGHTS, FLIGHT_S = 28, 90.0
UNPACED_SPEEDUP = 200


def detector_for(method: str, scenario: Scenario) -> Detector:
    """The usual detector if it reads only sensors of its own, or else one calibrated once on telemetry."""
    scenario, vehicle, physics = as_nominal(scenario), scenario.nominal_vehicle, scenario.ardupilot.physics
    usual = calibration.detector_for(method, scenario)
    on_shafts = [each for each in vehicle.bus_sensors if each.role == "tachometer"] + vehicle.vibration_sensors
    own = {each.signals[0].name for each in on_shafts} | {each.command_channel for each in vehicle.actuators}
    if own.issuperset(usual.channels):
        return usual
    latitude_deg, longitude_deg = (round(each) for each in origin_of(scenario))  # for the earth's field
    return calibration.trained_once(
        method,
        [vehicle, physics, latitude_deg, longitude_deg, binary_for(scenario)],
        f"Calibrating {method} on healthy flights under ArduPilot",
        lambda: fit_to_telemetry(method, scenario, healthy_telemetry(scenario)),
    )


def fit_to_telemetry(method: str, scenario: Scenario, flights: list[Recording]) -> Detector:
    vehicle, is_own_model = scenario.nominal_vehicle, scenario.ardupilot.physics == "ardupilot"
    links = _links(vehicle) if is_own_model and method == "residual" else {}
    ideal: dict[str, Any] = {"max_rate": math.inf} | (
        {"backlash": 0.0} if is_own_model else {}
    )  # a rate is learnt as a lag
    actuators = [each._replace(**ideal) for each in vehicle.actuators if each.name not in links]
    late = [] if is_own_model else [vehicle.sensor_of("gps")]  # the other sensors come through ArduPilot's filters
    sensors = [each if each in late else each._replace(latency_s=0.0) for each in vehicle.bus_sensors]
    options: dict[str, Any] = {"governed": True} if is_own_model and method == "residual" else {}
    detector = fit(
        method,
        flights,
        vehicle=vehicle.identity,
        relations=KINDS[vehicle.kind].relations,
        actuators=actuators,
        sensors=sensors,
        **options,
    )
    if not is_ours(method):
        return detector
    return replace(detector, stand_ins=_stand_ins(vehicle), links=links, targets=(*detector.targets, *links))


def _links(vehicle: Any) -> dict[str, tuple[str, float]]:
    """ArduPilot's own model has one part on each output, however many the file has."""
    rows = dict(zip((each.name for each in vehicle.actuators), mapping_of(vehicle.kind).mixer(vehicle), strict=True))
    alike = [
        (a, b, sign) for a, b in combinations(rows, 2) for sign in (1.0, -1.0) if (rows[a] == sign * rows[b]).all()
    ]
    return {part: (leader, sign) for leader, part, sign in reversed(alike)}


def _stand_ins(vehicle: Any) -> dict[str, list[tuple[str, float]]]:
    """For the log of a flight that we did not watch. What a mixed surface got depends on its MIXING_GAIN."""
    mapping, found = mapping_of(vehicle.kind), {"gps_altitude_m": [("altitude_m", 1.0)]}
    for part, shares in zip(vehicle.actuators, mapping.mixer(vehicle), strict=True):
        logged = [
            (name, float(share * part.high)) for name, share in zip(mapping.logged_as, shares, strict=False) if share
        ]
        found |= {part.command_channel: logged} if len(logged) == 1 else {}
    for number, sensor in enumerate((each for each in vehicle.bus_sensors if each.role == "tachometer"), 1):
        found[sensor.signals[0].name] = [(f"RPM.rpm{number}", RADPS_PER_RPM)]
    return found


def healthy_telemetry(scenario: Scenario) -> list[Recording]:
    """Random routes, speeds, weather and airframes, on seeds kept for training."""
    physics, origin, mapping = scenario.ardupilot.physics, origin_of(scenario), mapping_of(scenario.vehicle.kind)
    table: dict[str, Any] = {"physics": physics, "binary": str(binary_for(scenario))}
    table |= {"speedup": UNPACED_SPEEDUP} if physics == "ardupilot" else {}
    usual = dict.fromkeys(["rig", "rate_hz", "model_error"])
    plain = load_scenario(
        scenario, {"ardupilot": table, "detector": "none", "faults": [], "route.speed_mps": 0.1, **usual}
    )
    flights = round(FLIGHTS * mapping.physics[physics].calibration_share)
    seeds = range(calibration.FIRST_CALIBRATION_SEED, calibration.FIRST_CALIBRATION_SEED + flights)
    recordings: list[Recording] = []
    with progress("Calibrating", flights) as advance:
        for each, more in zip(calibration.manoeuvres(plain, seeds, FLIGHT_S), cycle(mapping.calibration_overrides)):
            changes = {"route.waypoints_m": each.route.waypoints_m[:20], "ardupilot.origin_deg": origin, **more}
            changes |= mapping.physics[physics].calibration_overrides
            job = Job(load_scenario(each, changes), "unaided")
            [outcome] = run_jobs([job], RunOptions(trace=True, is_quiet=True, advance=advance))
            if mapping.is_fit_to_learn(outcome.scores):
                recordings.append(calibration.recording_of(outcome, f"healthy flight {len(recordings)}"))
    return recordings
