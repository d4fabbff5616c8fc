"""One job under ArduPilot, from power-on to its scores."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from limphome.hil.ardupilot import itinerary
from limphome.hil.ardupilot.boat_aid import BoatAid
from limphome.hil.ardupilot.flight_aid import FlightAid
from limphome.hil.ardupilot.our_physics import OurPhysics
from limphome.hil.ardupilot.own_models import OwnModels
from limphome.hil.ardupilot.telemetry import Telemetry
from limphome.hil.ardupilot.tuning import named_for
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.station import LinkError, Station
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kernel import SCORE
from limphome.simulation.loop import LISTENING_SPAN_S, Loop
from limphome.simulation.monitors import Listener

READY_S = 120.0  # how long the pre-arm checks may take to pass; a minute is usual
ARMING_PAUSE_S = 3.0
WORLDS = {"limphome": OurPhysics, "ardupilot": OwnModels}
AIDS = {"aircraft": FlightAid, "boat": BoatAid}


def fly(job: Job, listeners: Sequence[Listener], options: RunOptions, logs: Path | None) -> Outcome:
    loop = Loop([job], listeners, options)
    loop.advance(loop.tape.blank(0))  # any compiling happens now, and not in mid-air
    with ExitStack() as stack:
        world = WORLDS[job.scenario.ardupilot.physics](loop, stack, logs)
        firmware = _get_ready(world)
        telemetry = Telemetry(world)
        telemetry.start()
        _get_on_route(world, telemetry)
        _follow_route(loop, world, telemetry)
    [outcome] = loop.outcomes()
    outcome.scores |= {"firmware": firmware} | dict.fromkeys(world.unknown_scores)
    outcome.events += [(0.0, f"{firmware} is on the route"), *world.events]
    return outcome


def _get_ready(world: World) -> str:
    """Wait for the pre-arm checks to pass, and return the firmware's name."""
    station, is_aircraft = world.station, world.scenario.vehicle.kind == "aircraft"
    station.greet()
    station.meet()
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


def _get_on_route(world: World, telemetry: Telemetry) -> None:
    station, scenario = world.station, world.scenario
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
            lambda: world.start.has_run_up(*telemetry.position_m),
            60 + 4 * world.start.run_up_m / scenario.route.speed_mps,
            "ArduPlane did not get from its take-off to the route.",
        )
    world.start_clock()


def _arm(station: Station) -> None:
    """A check that has passed can fail again for a while, as when the wind rocks the aircraft."""
    last_try_s = station.boot_s + READY_S
    while station.boot_s < last_try_s:
        with suppress(LinkError):
            return station.arm()
        station.pause(ARMING_PAUSE_S)
    return station.arm()


def _follow_route(loop: Loop, world: World, telemetry: Telemetry) -> None:
    scenario, bus, station = loop.scenario, world.run["bus"], world.station
    aid, heard = AIDS[scenario.vehicle.kind](loop, world, telemetry), list(station.latest.values())
    ticks = [loop.tape.blank(1) for _ in range(round(LISTENING_SPAN_S * scenario.rate_hz))]
    count, is_running = 0, True
    while is_running:
        for taped in ticks:
            if is_running:
                bus["t_s"] = count / scenario.rate_hz
                telemetry.read(heard)
                aid.steer(world.commands())
            is_running, count = bool(loop.advance(taped, SCORE)), count + 1
            if is_running:
                heard = world.advance()
        loop.listen(np.concatenate(ticks, axis=2))
        if is_running:
            aid.respond()
        station.check()
