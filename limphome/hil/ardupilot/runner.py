"""A batch under ArduPilot: what is refused before anything starts, and each job's detectors and logs."""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.hil.ardupilot.binaries import FIRMWARE_OF_KIND, find_binary
from limphome.hil.ardupilot.calibration import detector_under_ardupilot
from limphome.hil.ardupilot.flight import fly
from limphome.hil.ardupilot.injection import Schedule
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.monitors import Listener
from limphome.simulation.wiring import listeners_for


def run_in_turn(jobs: Sequence[Job], options: RunOptions) -> list[Outcome]:
    for job in jobs:
        _check(job)
    shared = options._replace(advance=lambda share: options.advance(share / len(jobs)))
    if jobs[0].scenario.ardupilot.physics == "ardupilot":
        shared = shared._replace(vibration=False)
    return [fly(job, _listeners(job, options), shared, options.folder and options.folder / job.variant) for job in jobs]


def _check(job: Job) -> None:
    scenario, table = job.scenario, job.scenario.ardupilot
    if scenario.rig:
        raise InputError(f"{scenario.source}: a scenario runs on a [rig] or under ArduPilot, and not both.")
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


def _listeners(job: Job, options: RunOptions) -> list[Listener]:
    listeners = listeners_for([job], options.trace, find=detector_under_ardupilot)
    hears_vibration = any(name.endswith(".vibration_mps2") for each in listeners for name in each.channels)
    if hears_vibration and job.scenario.ardupilot.physics == "ardupilot":
        raise InputError(
            f"{job.scenario.source}: ArduPilot's own models have no accelerometer of ours for a vibration detector. "
            'Set detector = "residual" or "none".'
        )
    return listeners
