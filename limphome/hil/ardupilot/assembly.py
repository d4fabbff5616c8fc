"""ArduPilot as parts of the loop: the plant behind it, and the controller that it is with our servo override."""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.detectors.detector import SUFFIX, Detector
from limphome.detectors.methods import is_ours
from limphome.hil.ardupilot.calibration import detector_for
from limphome.hil.ardupilot.input_log import InputLog
from limphome.hil.ardupilot.mapping import binary_for, mapping_of
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Controller, Plant
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of
from limphome.simulation.wiring import Finder


def check(job: Job) -> None:
    """Refuse what cannot be flown, before anything starts."""
    scenario, table, mapping = job.scenario, job.scenario.ardupilot, mapping_of(job.scenario.vehicle.kind)
    if table.speedup and scenario.rig and not scenario.rig.replay:
        raise InputError(f"{scenario.source}: a rig keeps the wall clock's time, so drop ardupilot.speedup.")
    if table.address and len(scenario.variants) > 1:
        raise InputError(
            f'{scenario.source}: a running SITL can fly once. Choose one variant, as in variants = ["aided"].'
        )
    mapping.physics[table.physics].check(job)
    if not table.address:
        binary_for(scenario)


def finder_for(job: Job, options: RunOptions) -> Finder:
    """Each detector of ours is kept beside the logs, as VARIANT.METHOD.detector."""
    kept = set[str]()

    def find(method: str, scenario: Scenario) -> Detector:
        detector = detector_for(method, scenario)
        if options.folder and is_ours(method) and method not in kept:
            kept.add(method)
            detector.save(options.folder / f"{job.variant}.{method}{SUFFIX}")
        return detector

    return find


def options_for(job: Job, monitors: Sequence[LoopMonitor], options: RunOptions) -> RunOptions:
    if job.scenario.ardupilot.physics == "limphome":
        return options
    if any(each.signals[0].name in channels_of(monitors) for each in job.scenario.vehicle.vibration_sensors):
        raise InputError(
            f"{job.scenario.source}: ArduPilot's own models have no accelerometer of ours for a vibration detector. "
            'Set detector = "residual" or "none".'
        )
    return options._replace(vibration=False)


def plant_and_controller(batch: Batch, monitors: MonitorBank) -> tuple[Plant, Controller]:
    mapping = mapping_of(batch.scenario.vehicle.kind)
    plant = mapping.physics[batch.scenario.ardupilot.physics](batch)
    if batch.options.folder and monitors.channels:
        monitors.recorders.append(InputLog(plant, monitors.channels))
    return plant, mapping.servo_override(plant)
