"""Running any mix of jobs: those that can share a loop go through it together, with the parts that they name."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.output import progress
from limphome.scenarios.external_code import ExternalCode, Fmu
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.calibration import detector_for
from limphome.simulation.contracts import BuiltInAutopilot, Clock, FreeClock, SimulatedPlant
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.loop import run_loop, warm_up
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of
from limphome.simulation.users.classes import users_imports
from limphome.simulation.users.controllers import UsersController
from limphome.simulation.users.fmus import check_fmus, is_once_per_process
from limphome.simulation.users.host import Host, Supervision
from limphome.simulation.users.isolation import run_isolated
from limphome.simulation.users.watchdog import Patience
from limphome.simulation.wiring import check_detector_names, monitors_for

BATCH_SIZE = 512  # enough to hide Python's share of each span, and small enough for the processor's cache
EXTERNAL_BATCH_SIZE = 32  # each run has a process, or a copy of a library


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
        groups[index if job.is_live else _what_a_loop_shares(job)].append(index)
    for job in [jobs[indices[0]] for indices in groups.values()]:
        check_detector_names(job.scenario)
        check_fmus(job.scenario)
        if job.is_under_ardupilot:
            import_module("limphome.hil.ardupilot.assembly").check(job)
    batches = [
        group[at : at + size]
        for group in groups.values()
        for size in [_batch_size(jobs[group[0]].scenario)]
        for at in range(0, len(group), size)
    ]
    outcomes, patience = dict[int, Outcome](), Patience()
    with nullcontext(options.advance) if options.is_quiet else progress("Simulating", len(batches)) as advance:
        for indices in batches:
            together = [jobs[index] for index in indices]
            finished = run_isolated(_run_hosted, together, options._replace(advance=advance), patience)
            outcomes |= zip(indices, finished, strict=True)
    return [outcomes[index] for index in range(len(jobs))]


def _batch_size(scenario: Scenario) -> int:
    external = [code for code in scenario.user_code.values() if isinstance(code, ExternalCode)]
    if any(isinstance(code, Fmu) and is_once_per_process(code) for code in external):
        return 1
    return EXTERNAL_BATCH_SIZE if external else BATCH_SIZE


def _run_hosted(jobs: Sequence[Job], options: RunOptions, supervision: Supervision) -> list[Outcome]:
    with users_imports(jobs[0].scenario), Host(jobs, supervision) as host:
        return _run_together(jobs, options, host)


def _run_together(jobs: Sequence[Job], options: RunOptions, host: Host) -> list[Outcome]:
    """The scenario's controller decides the plant and the controller, and its rig the clock and the live monitors."""
    job, scenario = jobs[0], jobs[0].scenario
    rig = import_module("limphome.hil.rig.assembly") if job.is_on_rig else None
    ardupilot = import_module("limphome.hil.ardupilot.assembly") if job.is_under_ardupilot else None
    live = rig.live_monitors(job) if rig else []
    live_parts = [part for monitor in live for part in monitor.propellers]
    find = ardupilot.finder_for(job, options) if ardupilot else detector_for
    if rig or job.is_on_serial_device:
        warm_up(job, monitors_for(jobs, live_parts, find))
    monitors = monitors_for(jobs, live_parts, find, host) + live
    options = ardupilot.options_for(job, monitors, options) if ardupilot else options
    batch = Batch(jobs, options, channels_of(monitors))
    bank, clock = MonitorBank(batch, monitors), _clock_for(batch, live)
    if ardupilot:
        plant, controller = ardupilot.plant_and_controller(batch, bank)
    else:
        is_users = scenario.controller in scenario.user_code
        plant, controller = SimulatedPlant(batch), UsersController(batch, host) if is_users else BuiltInAutopilot(batch)
    host.check_parameters()
    return run_loop(plant, controller, bank, clock)


def _clock_for(batch: Batch, live: Sequence[LoopMonitor]) -> Clock:
    if batch.jobs[0].is_on_rig or batch.jobs[0].is_on_serial_device:
        return import_module("limphome.hil.rig.assembly").clock_for(batch, live)
    return FreeClock(batch)


def _what_a_loop_shares(job: Job) -> Hashable:
    scenario, vehicle = job.scenario, job.scenario.nominal_vehicle
    parts = [
        scenario.user_class(name) or scenario.user_code.get(name, name)
        for name in (scenario.controller, *scenario.detector)
    ]
    shared = [vehicle.kind, *vehicle.parts, scenario.rate_hz, *parts, repr(scenario.recordings), scenario.source]
    if scenario.user_code:
        shared += [scenario.timeout_s, repr(scenario.connections)]
    if getattr(parts[0], "batched", False):  # its one instance is told of one vehicle, route and set of parameters
        shared += [vehicle.identity, repr(vehicle.autopilot), scenario.route.digest, repr(scenario.parameters)]
    return *shared, vehicle.identity if job.is_watched else None
