"""Running any mix of jobs: those that can share a loop go through it together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.output import progress
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.loop import simulate
from limphome.simulation.users.controllers import simulate_with_class
from limphome.simulation.wiring import check_detector_names, listeners_for

BATCH_SIZE = 512  # enough to hide Python's share of each span, and small enough for the processor's cache

Runner = Callable[[Sequence[Job], RunOptions], list[Outcome]]


def runner_for(scenario: Scenario) -> Runner:
    """What drives the loop: real ArduPilot, a rig on the wall clock, or the simulator alone."""
    if scenario.controller == "ardupilot":
        return import_module("limphome.hil.ardupilot").run
    if scenario.rig:
        return import_module("limphome.hil.rig").run
    drive = simulate_with_class if scenario.user_class(scenario.controller) else simulate
    return lambda jobs, options: drive(jobs, listeners_for(jobs, options.trace), options)


def run_batch(scenarios: Iterable[str | Path | Scenario], variant: str = "aided") -> list[dict[str, Any]]:
    """The scores of one variant of each scenario, in order. They equal those of `run`, without its traces."""
    if isinstance(scenarios, str | Path | Scenario):
        raise InputError("run_batch takes a list of scenarios. For one, use run.")
    if variant not in VARIANTS:
        raise InputError(f"There is no variant '{variant}'. {suggest(variant, VARIANTS)}")
    return [
        outcome.scores for outcome in run_jobs([Job(load_scenario(each), variant) for each in scenarios], RunOptions())
    ]


def run_jobs(jobs: Sequence[Job], options: RunOptions) -> list[Outcome]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        groups[_what_a_loop_shares(job)].append(index)
    for indices in groups.values():
        check_detector_names(jobs[indices[0]].scenario)
    batches = [group[at : at + BATCH_SIZE] for group in groups.values() for at in range(0, len(group), BATCH_SIZE)]
    outcomes: dict[int, Outcome] = {}
    with nullcontext(options.advance) if options.is_quiet else progress("Simulating", len(batches)) as advance:
        for indices in batches:
            batch = [jobs[index] for index in indices]
            finished = runner_for(batch[0].scenario)(batch, options._replace(advance=advance))
            outcomes |= zip(indices, finished, strict=True)
    return [outcomes[index] for index in range(len(jobs))]


def _what_a_loop_shares(job: Job) -> Hashable:
    scenario = job.scenario
    layout = scenario.vehicle.kind, tuple(scenario.vehicle.parts), scenario.rate_hz
    parts = (
        *(scenario.user_class(name) or name for name in (scenario.controller, *scenario.detector)),
        repr((scenario.recordings, scenario.rig)),
        scenario.source,
    )
    return layout, parts, scenario.filed_vehicle.identity if job.is_watched else None
