"""Running any mix of jobs: those that can share a loop go through it together, with the parts that they name."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.output import progress
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.calibration import detector_for
from limphome.simulation.contracts import BuiltInAutopilot, FreeClock, SimulatedPlant
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.loop import run_loop, simulate
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of
from limphome.simulation.users.classes import users_imports
from limphome.simulation.users.controllers import ClassController
from limphome.simulation.wiring import check_detector_names, monitors_for

BATCH_SIZE = 512  # enough to hide Python's share of each span, and small enough for the processor's cache


def run_batch(scenarios: Iterable[str | Path | Scenario], variant: str = "aided") -> list[dict[str, Any]]:
    """The scores of one variant of each scenario, in order. They equal those of `run`, without its traces."""
    if isinstance(scenarios, str | Path | Scenario):
        raise InputError("run_batch takes a list of scenarios. For one, use run.")
    if variant not in VARIANTS:
        raise InputError(f"There is no variant '{variant}'. {suggest(variant, VARIANTS)}")
    jobs = [Job(load_scenario(each), variant) for each in scenarios]
    return [outcome.scores for outcome in run_jobs(jobs, RunOptions())]


def run_jobs(jobs: Sequence[Job], options: RunOptions) -> list[Outcome]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    # The rig goes first: a mistake in it is told at once, and its motor does not wait.
    for index in sorted(range(len(jobs)), key=lambda index: not jobs[index].is_on_rig):
        job = jobs[index]
        groups[index if job.is_on_rig or job.is_under_ardupilot else _what_a_loop_shares(job)].append(index)
    for job in [jobs[indices[0]] for indices in groups.values()]:
        check_detector_names(job.scenario)
        if job.is_under_ardupilot:
            import_module("limphome.hil.ardupilot.assembly").check(job)
    batches = [group[at : at + BATCH_SIZE] for group in groups.values() for at in range(0, len(group), BATCH_SIZE)]
    outcomes: dict[int, Outcome] = {}
    with nullcontext(options.advance) if options.is_quiet else progress("Simulating", len(batches)) as advance:
        for indices in batches:
            with users_imports(jobs[indices[0]].scenario):
                finished = _run_together([jobs[index] for index in indices], options._replace(advance=advance))
            outcomes |= zip(indices, finished, strict=True)
    return [outcomes[index] for index in range(len(jobs))]


def _run_together(jobs: Sequence[Job], options: RunOptions) -> list[Outcome]:
    """The scenario's controller decides the plant and the controller, and its rig the clock and the live monitors."""
    job, scenario = jobs[0], jobs[0].scenario
    rig = import_module("limphome.hil.rig.assembly") if job.is_on_rig else None
    ardupilot = import_module("limphome.hil.ardupilot.assembly") if job.is_under_ardupilot else None
    live = rig.live_monitors(job) if rig else []
    live_parts = [part for monitor in live for part in monitor.propellers]
    find = ardupilot.detector_for if ardupilot else detector_for
    if rig:
        _warm_up(job, monitors_for(jobs, live_parts, find))
    monitors = monitors_for(jobs, live_parts, find) + live
    options = ardupilot.options_for(job, monitors, options) if ardupilot else options
    batch = Batch(jobs, options, channels_of(monitors))
    bank, clock = MonitorBank(batch, monitors), rig.clock_for(batch, live) if rig else FreeClock(batch)
    if ardupilot:
        plant, autopilot = ardupilot.plant_and_controller(batch, bank)
        return run_loop(plant, autopilot, bank, clock)
    controller = ClassController(batch) if scenario.user_class(scenario.controller) else BuiltInAutopilot(batch)
    return run_loop(SimulatedPlant(batch), controller, bank, clock)


def _warm_up(job: Job, monitors: Sequence[LoopMonitor]) -> None:
    """Load the compiled code on a spare run, so that a rig's first ticks are on time."""
    simulate(
        [job._replace(scenario=job.scenario.model_copy(update={"duration_s": 1.0}))],
        monitors,
        RunOptions(vibration=True),
    )


def _what_a_loop_shares(job: Job) -> Hashable:
    scenario, vehicle = job.scenario, job.scenario.nominal_vehicle
    parts = [scenario.user_class(name) or name for name in (scenario.controller, *scenario.detector)]
    shared = [vehicle.kind, *vehicle.parts, scenario.rate_hz, *parts, repr(scenario.recordings), scenario.source]
    if getattr(parts[0], "batched", False):  # its one instance is told of one vehicle and one route
        shared += [vehicle.identity, repr(vehicle.autopilot), scenario.route.digest]
    return *shared, vehicle.identity if job.is_watched else None
