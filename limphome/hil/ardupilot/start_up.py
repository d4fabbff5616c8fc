"""ArduPilot from power-on to the start of its route."""

from contextlib import suppress

from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.versions import OLDEST
from limphome.hil.mavlink.station import LinkError, Station

READY_S = 120.0  # how long the pre-arm checks may take to pass; a minute is usual
ARMING_PAUSE_S = 3.0


def get_ready(plant: SitlPlant) -> str:
    """Wait for the pre-arm checks to pass, and return the firmware's name."""
    station, scenario = plant.station, plant.scenario
    station.send_heartbeat()
    station.wait_heartbeat()
    if station.latest["HEARTBEAT"].type not in plant.mapping.mav_types:
        raise LinkError(f"This is not the firmware for the {scenario.vehicle.kind} {scenario.vehicle_name}.")
    station.require_simulation("fly a scenario")
    version = station.firmware()
    firmware = "Ardu{} {}.{}.{}{}".format(plant.mapping.firmware.title(), *version)
    if station.is_armed:
        raise LinkError("This vehicle is armed. A scenario starts on the ground: restart SITL.")
    if version[:2] < OLDEST:
        raise LinkError("This is {}, and limphome needs {}.{} or later.".format(firmware, *OLDEST))
    if version[:2] < plant.oldest_firmware:
        raise LinkError(
            "{} has no model of its own for this vehicle: that needs {}.{}. ".format(firmware, *plant.oldest_firmware)
            + 'Use physics = "limphome".'
        )
    plant.parameters.load_into(station, version)
    station.ask_for({"SYS_STATUS": 2, "EKF_STATUS_REPORT": 2, "SYSTEM_TIME": 10 if plant.has_radio else 1})
    names, latest = station.names, station.latest

    def is_ready() -> bool:
        status, filter_status = latest.get("SYS_STATUS"), latest.get("EKF_STATUS_REPORT")
        is_checked = status and status.onboard_control_sensors_health & names.MAV_SYS_STATUS_PREARM_CHECK
        return bool(is_checked and filter_status and filter_status.flags & names.EKF_POS_HORIZ_ABS)

    station.until(is_ready, READY_S, f"{firmware} had no position, or failed its pre-arm checks, for {READY_S:g} s.")
    plant.prepare()
    return firmware


def get_on_route(plant: SitlPlant) -> None:
    station, scenario = plant.station, plant.scenario
    plant.telemetry.start(min(plant.telemetry_hz, scenario.rate_hz))
    station.upload(plant.mission)
    station.set_mode(plant.mapping.arming_mode)
    station.settle()
    _arm(station)
    if plant.mapping.arming_mode != "AUTO":
        station.until(lambda: station.is_armed, 5, "ArduPilot did not stay armed.")
        station.set_mode("AUTO")
        station.settle()
    plant.release()
    if plant.start.run_up_m:
        station.until(
            lambda: plant.start.has_run_up(*plant.telemetry.position_m),
            60 + 4 * plant.start.run_up_m / scenario.route.speed_mps,
            "ArduPilot did not get to the start of the route.",
        )
    plant.start_clock()
    plant.messages = list(station.latest.values())


def _arm(station: Station) -> None:
    """A check that has passed can fail again for a while, as when the wind rocks the aircraft."""
    last_try_s = station.boot_s + READY_S
    while station.boot_s < last_try_s:
        with suppress(LinkError):
            return station.arm()
        station.pause(ARMING_PAUSE_S)
    return station.arm()
