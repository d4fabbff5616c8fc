"""An aircraft under ArduPlane."""

from limphome.controllers.guidance import Action
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of
from limphome.hil.ardupilot.mapping import ArduPilotMapping
from limphome.hil.ardupilot.mission import SETTLING_S, TAKEOFF_PITCH_DEG
from limphome.hil.ardupilot.plane import physics, servo_override, tuning
from limphome.scenarios.aircraft import AirRoute
from limphome.scenarios.missions import Command, MissionItem

TAKEOFF_HEIGHT_M = 10.0
CALIBRATION_AIR = (("none", 2), ("light", 2), ("none", 2), ("light", 0), ("none", 2), ("light", 2), ("moderate", 2))


def _run_up_s(vehicle: Aircraft, route: AirRoute) -> float:
    height_m = route.waypoints_m[0][2]
    return height_m and float(height_m / (0.55 * performance_of(vehicle).best_climb_mps) + SETTLING_S)


def _departure(route: AirRoute) -> list[MissionItem]:
    """A low take-off, unless the route has its own."""
    first = route.legs[0]
    if first["action"] == Action.CLIMB and first["altitude_m"] == 0:
        return []
    height_m = min(TAKEOFF_HEIGHT_M, float(first["altitude_m"] or first["end_altitude_m"]))
    return [MissionItem(Command.TAKEOFF, 0, 0, height_m, (TAKEOFF_PITCH_DEG, 0, 0, 0))]


ARDUPLANE = ArduPilotMapping(
    firmware="plane",
    mav_types=(1,),  # MAV_TYPE_FIXED_WING
    functions={"aileron": 4, "elevator": 19, "engine": 70, "rudder": 21},
    logged_as=("aileron_command", "elevator_command", "throttle_command", "rudder_command"),
    mixer=tuning.mixer,
    part_functions=tuning.part_functions,
    one_way_functions=tuning.one_way_functions,
    tune=tuning.tune,
    radio_failsafe="THR_FAILSAFE",
    physics={"limphome": physics.AircraftBehindSitl, "ardupilot": physics.SitlPlane},
    telemetry=servo_override.PlaneTelemetry,
    servo_override=servo_override.PlaneOverride,
    own_faults=("aileron", "elevator", "engine", "rudder", "airspeed"),
    run_up_s=_run_up_s,
    departure=_departure,
    route_parameters=tuning.route_parameters,
    # So few random draws could leave out calm air. Only excited flights tell surfaces that move together apart.
    calibration_overrides=[{"weather.turbulence": air, "excitation_deg": angle} for air, angle in CALIBRATION_AIR],
    is_fit_to_learn=lambda scores: (scores["stall_margin_deg"] or 0) >= 0,
)
