"""ArduPilot from power-on to the start of its route."""

from contextlib import suppress

from limphome.hil.ardupilot import itinerary
from limphome.hil.ardupilot.tuning import named_for
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.station import LinkError, Station

READY_S = 120.0  # how long the pre-arm checks may take to pass; a minute is usual
ARMING_PAUSE_S = 3.0


def get_ready(world: World) -> str:
    """Wait for the pre-arm checks to pass, and return the firmware's name."""
    station, is_aircraft = world.station, world.scenario.vehicle.kind == "aircraft"
    station.send_heartbeat()
    station.wait_heartbeat()
    if station.is_aircraft != is_aircraft:
        raise LinkError(
            f"This is not the firmware for the {world.scenario.vehicle.kind} {world.scenario.vehicle_name}."
        )
    station.require_simulation("fly a scenario")
    version = station.firmware()
    firmware = "{} {}.{}.{}{}".format("ArduPlane" if is_aircraft else "ArduRover", *version)
    if station.is_armed:
        raise LinkError("This vehicle is armed. A scenario starts on the ground: restart SITL.")
    station.set_parameters(named_for(version, world.parameters))
    station.settle()
    station.ask_for({"SYS_STATUS": 2, "EKF_STATUS_REPORT": 2})
    names, latest = station.names, station.latest

    def is_ready() -> bool:
        status, filter_status = latest.get("SYS_STATUS"), latest.get("EKF_STATUS_REPORT")
        is_checked = status and status.onboard_control_sensors_health & names.MAV_SYS_STATUS_PREARM_CHECK
        return bool(is_checked and filter_status and filter_status.flags & names.EKF_POS_HORIZ_ABS)

    station.until(is_ready, READY_S, f"{firmware} had no position, or failed its pre-arm checks, for {READY_S:g} s.")
    world.prepare()
    return firmware


def get_on_route(world: World) -> None:
    station, scenario = world.station, world.scenario
    world.telemetry.start()
    station.upload(itinerary.mission_for(scenario, world.origin))
    station.set_mode("AUTO" if station.is_aircraft else "HOLD")
    station.settle()
    _arm(station)
    if not station.is_aircraft:  # a boat that goes to AUTO as it is armed may never move
        station.until(lambda: station.is_armed, 5, "ArduRover did not stay armed.")
        station.set_mode("AUTO")
        station.settle()
    world.release()
    if world.start.run_up_m:
        station.until(
            lambda: world.start.has_run_up(*world.telemetry.position_m),
            60 + 4 * world.start.run_up_m / scenario.route.speed_mps,
            "ArduPlane did not get from its take-off to the route.",
        )
    world.start_clock()
    world.heard = list(station.latest.values())


def _arm(station: Station) -> None:
    """A check that has passed can fail again for a while, as when the wind rocks the aircraft."""
    last_try_s = station.boot_s + READY_S
    while station.boot_s < last_try_s:
        with suppress(LinkError):
            return station.arm()
        station.pause(ARMING_PAUSE_S)
    return station.arm()
