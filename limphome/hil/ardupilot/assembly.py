"""ArduPilot as parts of the loop: the plant behind it, and the controller that it is with our servo override."""

from collections.abc import Sequence
from typing import Any

from limphome.core.errors import InputError
from limphome.detectors import Detector
from limphome.hil.ardupilot.binaries import find_binary
from limphome.hil.ardupilot.calibration import detector_under_ardupilot
from limphome.hil.ardupilot.mapping import mapping_of
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.servo_override import ServoOverride
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import FreeClock
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loop import run_loop
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of


def check(job: Job) -> None:
    """Refuse what cannot be flown, before anything starts."""
    scenario, table = job.scenario, job.scenario.ardupilot
    if table.speedup and scenario.rig and not scenario.rig.replay:
        raise InputError(f"{scenario.source}: a rig keeps the wall clock's time, so drop ardupilot.speedup.")
    if table.address and len(scenario.variants) > 1:
        raise InputError(
            f'{scenario.source}: a running SITL can fly once. Choose one variant, as in variants = ["aided"].'
        )
    _physics_of(scenario).check(job)
    if not table.address:
        find_binary(mapping_of(scenario.vehicle.kind).firmware)


def options_for(job: Job, monitors: Sequence[LoopMonitor], options: RunOptions) -> RunOptions:
    if _physics_of(job.scenario).has_vibration:
        return options
    if any(each.signals[0].name in channels_of(monitors) for each in job.scenario.vehicle.vibration_sensors):
        raise InputError(
            f"{job.scenario.source}: ArduPilot's own models have no accelerometer of ours for a vibration detector. "
            'Set detector = "residual" or "none".'
        )
    return options._replace(vibration=False)


def plant_and_controller(batch: Batch, monitors: MonitorBank) -> tuple[SitlPlant, ServoOverride]:
    plant = _physics_of(batch.scenario)(batch)
    return plant, plant.mapping.servo_override(plant, monitors)


def detector_for(method: str, scenario: Scenario) -> Detector:
    return detector_under_ardupilot(method, scenario, _fly_unmonitored)


def _physics_of(scenario: Scenario) -> Any:
    return mapping_of(scenario.vehicle.kind).physics[scenario.ardupilot.physics]


def _fly_unmonitored(job: Job, options: RunOptions) -> Outcome:
    batch = Batch([job], options)
    monitors = MonitorBank(batch, [])
    return run_loop(*plant_and_controller(batch, monitors), monitors, FreeClock(batch))[0]
