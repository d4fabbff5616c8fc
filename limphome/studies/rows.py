"""Points of a space, run and turned into rows of scores. This is what a worker does."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.recordings import FaultLabel, write
from limphome.scenarios.overriding import plain
from limphome.scenarios.scenario import Scenario, as_typed
from limphome.simulation.batches import run_jobs
from limphome.simulation.calibration import recording_of
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.verdicts import judge

Row = dict[str, Any]


def run_points(
    scenario: Scenario, points: Sequence[dict[str, Any]], first: int = 0, export: Path | None = None
) -> list[Row]:
    """A row for each point and variant. A run that cannot be made gets a row that says why."""
    try:
        varied = [load_scenario(scenario, point) for point in points]
        jobs = [Job(each, variant) for each in varied for variant in scenario.variants]
        outcomes = run_jobs(jobs, RunOptions(trace=bool(export), vibration=bool(export), is_quiet=True))
    except InputError as error:
        if len(points) == 1:
            return [
                _head(first, points[0], scenario, variant) | {"passed": False, "error": str(error)}
                for variant in scenario.variants
            ]
        half = len(points) // 2  # a run is the same in any batch, so halving finds the culprit and changes no other
        earlier = run_points(scenario, points[:half], first, export)
        return earlier + run_points(scenario, points[half:], first + half, export)
    rows = []
    for index, (job, outcome) in enumerate(zip(jobs, outcomes, strict=True)):
        run = index // len(scenario.variants)
        together = outcomes[run * len(scenario.variants) :][: len(scenario.variants)]
        by_variant = {variant: each.scores for variant, each in zip(scenario.variants, together, strict=True)}
        judgement = judge(job.scenario, by_variant, job.variant)
        verdict = {"passed": judgement.passed, "unmet": ", ".join(judgement.unmet)}
        scores = {name: value for name, value in outcome.scores.items() if not isinstance(value, list)}
        rows.append(_head(first + run, points[run], scenario, job.variant) | verdict | scores)
        if export:  # a chunk that was cut short writes its files again
            (path := export / f"run-{first + run:06d}-{job.variant}.parquet").unlink(missing_ok=True)
            labels = tuple(FaultLabel(each.target, each.kind, each.at_s, each.end_s) for each in job.faults)
            write(replace(recording_of(outcome, path.name), faults=labels, group=f"run {first + run}"), path)
    return rows


def _head(run: int, point: dict[str, Any], scenario: Scenario, variant: str) -> Row:
    return {"run": run, "variant": variant, "seed": scenario.seed} | {key: cell(value) for key, value in point.items()}


def cell(value: Any) -> Any:
    """A varied value as a table holds it, and as `--set` takes it."""
    return value if isinstance(value, bool | int | float | str) else as_typed(plain(value, {}))
