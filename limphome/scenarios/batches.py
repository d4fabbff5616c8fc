"""Running any mix of jobs: those that can share a loop go through it together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

from limphome.errors import InputError, suggest
from limphome.output import progress
from limphome.scenarios.jobs import Job, Outcome
from limphome.scenarios.loading import load_scenario
from limphome.scenarios.loop import simulate
from limphome.scenarios.replay import RecordedFeed
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.scenarios.wiring import check_detector_names, listeners_for

BATCH_SIZE = 128  # enough to hide Python's share of each span, and small enough for the processor's cache


def run_batch(scenarios: Iterable[str | Path | Scenario], variant: str = "aided") -> list[dict[str, Any]]:
    """The scores of one variant of each scenario, in order. They equal those of `run`, without its traces."""
    if variant not in VARIANTS:
        raise InputError(f"There is no variant '{variant}'. {suggest(variant, VARIANTS)}")
    return [outcome.scores for outcome in run_jobs([Job(load_scenario(each), variant) for each in scenarios])]


def run_jobs(jobs: Sequence[Job], keep_trace: bool = False, keep_vibration: bool = False) -> list[Outcome]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, job in enumerate(jobs):
        groups[_what_a_loop_shares(job)].append(index)
    for indices in groups.values():
        check_detector_names(jobs[indices[0]].scenario)
    batches = [
        group[start : start + BATCH_SIZE]
        for group in groups.values()
        for start in range(0, len(group), BATCH_SIZE)
    ]
    outcomes: dict[int, Outcome] = {}
    with progress("Simulating", len(batches)) as advance:
        for indices in batches:
            batch = [jobs[index] for index in indices]
            listeners = listeners_for(batch, keep_trace) if batch[0].is_watched else []
            finished = simulate(
                batch,
                listeners,
                keep_trace=keep_trace,
                keep_vibration=keep_vibration and batch[0].is_watched,
                advance=advance,
            )
            for playback in [
                each.feed for each in listeners if keep_vibration and isinstance(each.feed, RecordedFeed)
            ]:
                for run, outcome in enumerate(finished):
                    outcome.played |= playback.played(run, outcome.scores["time_s"])
            outcomes |= zip(indices, finished, strict=True)
    return [outcomes[index] for index in range(len(jobs))]


def _what_a_loop_shares(job: Job) -> Hashable:
    scenario = job.scenario
    detectors = (*scenario.detector, repr(scenario.recordings), scenario.source.parent)
    watching = scenario.vehicle.identity if job.is_watched else None
    return scenario.vehicle.kind, tuple(scenario.vehicle.parts), scenario.rate_hz, detectors, watching
