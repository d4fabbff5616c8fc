"""ArduPilot as parts of the loop: the plant behind it, and the controller that it is with our aid beside it."""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.detectors import Detector
from limphome.hil.ardupilot.aid import Aid
from limphome.hil.ardupilot.binaries import FIRMWARE_OF_KIND, find_binary
from limphome.hil.ardupilot.boat_aid import BoatAid
from limphome.hil.ardupilot.calibration import detector_under_ardupilot
from limphome.hil.ardupilot.flight_aid import FlightAid
from limphome.hil.ardupilot.injection import Schedule
from limphome.hil.ardupilot.our_physics import OurPhysics
from limphome.hil.ardupilot.own_models import OwnModels
from limphome.hil.ardupilot.world import World
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import FreeClock
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loop import run_loop
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of

WORLDS = {"limphome": OurPhysics, "ardupilot": OwnModels}
AIDS = {"aircraft": FlightAid, "boat": BoatAid}


def check(job: Job) -> None:
    """Refuse what cannot be flown, before anything starts."""
    scenario, table = job.scenario, job.scenario.ardupilot
    if table.speedup and scenario.rig and not scenario.rig.replay:
        raise InputError(f"{scenario.source}: a rig keeps the wall clock's time, so drop ardupilot.speedup.")
    if table.address and len(scenario.variants) > 1:
        raise InputError(
            f'{scenario.source}: a running SITL can fly once. Choose one variant, as in variants = ["aided"].'
        )
    if table.physics == "ardupilot":
        Schedule(job)
        if scenario.vehicle.kind == "boat" and scenario.detector:
            raise InputError(f'{scenario.source}: ArduPilot\'s own boat has no shaft sensors. Set detector = "none".')
    if not table.address:
        find_binary(FIRMWARE_OF_KIND[scenario.vehicle.kind])


def options_for(job: Job, monitors: Sequence[LoopMonitor], options: RunOptions) -> RunOptions:
    if job.scenario.ardupilot.physics != "ardupilot":
        return options
    if any(each.signals[0].name in channels_of(monitors) for each in job.scenario.vehicle.vibration_sensors):
        raise InputError(
            f"{job.scenario.source}: ArduPilot's own models have no accelerometer of ours for a vibration detector. "
            'Set detector = "residual" or "none".'
        )
    return options._replace(vibration=False)


def plant_and_controller(batch: Batch, monitors: MonitorBank) -> tuple[World, Aid]:
    world = WORLDS[batch.scenario.ardupilot.physics](batch)
    return world, AIDS[batch.scenario.vehicle.kind](world, monitors)


def detector_for(method: str, scenario: Scenario) -> Detector:
    return detector_under_ardupilot(method, scenario, _fly_unmonitored)


def _fly_unmonitored(job: Job, options: RunOptions) -> Outcome:
    batch = Batch([job], options)
    monitors = MonitorBank(batch, [])
    return run_loop(*plant_and_controller(batch, monitors), monitors, FreeClock(batch))[0]
