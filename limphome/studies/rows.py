"""Points of a space, run and turned into rows of scores. This is what a worker does."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.recordings import FaultLabel, write
from limphome.scenarios.overriding import plain
from limphome.scenarios.scenario import Scenario, as_typed
from limphome.simulation.batches import run_jobs
from limphome.simulation.calibration import recording_of
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.verdicts import deciding_variants, judge
from limphome.studies.harm import can_be_beaten, harm_done

Point = dict[str, Any]  # the varied values, by dotted key
Row = dict[str, Any]


def run_points(
    scenario: Scenario,
    variants: Sequence[str],
    points: Sequence[Point],
    first: int = 0,
    export: Path | None = None,
    seeks_harm: bool = False,
) -> list[Row]:
    """A row for each point and each of `variants`. A run that cannot be made gets a row that says why.

    With `seeks_harm`, an aided run that falls short is made unaided too, if its scenario has that variant.
    """
    try:
        varied = [load_scenario(scenario, point) for point in points]
        outcomes = _outcomes(varied, points, variants, with_recordings=bool(export))
        if seeks_harm:
            _add_unaided(varied, outcomes)
    except InputError as error:
        if len(points) == 1:
            return [
                _head(first, points[0], scenario, each) | {"passed": False, "error": str(error)} for each in variants
            ]
        half = len(points) // 2  # a run is the same in any batch, so halving finds the culprit and changes no other
        earlier = run_points(scenario, variants, points[:half], first, export, seeks_harm)
        return earlier + run_points(scenario, variants, points[half:], first + half, export, seeks_harm)
    rows = []
    for run, (point, each, by_variant) in enumerate(zip(points, varied, outcomes, strict=True), first):
        for variant in variants:
            rows.append(_head(run, point, scenario, variant) | _judged(each, by_variant, variant))
            if export:
                _export(Job(each, variant), by_variant[variant], run, export)
    return rows


def why_it_failed(row: Row) -> str:
    """One line. An error comes first, since it is what left the requirements unmet."""
    if row["error"]:
        return row["error"].splitlines()[0]
    return row["unmet"] + (f" ({row['unmet_when_healthy']} in the healthy run)" if row["unmet_when_healthy"] else "")


def _outcomes(
    scenarios: Sequence[Scenario], points: Sequence[Point], variants: Sequence[str], with_recordings: bool
) -> list[dict[str, Outcome]]:
    """By variant, with any healthy run that the verdict needs. Points that differ only in their faults share that."""
    jobs: dict[Hashable, Job] = {}
    keys: list[dict[str, Hashable]] = []
    for run, (scenario, point) in enumerate(zip(scenarios, points, strict=True)):
        faultless = repr({key: value for key, value in point.items() if key.partition(".")[0] != "faults"})
        needed = [*variants, *deciding_variants(scenario)]
        keys.append({each: (run, each) if each in variants else faultless for each in needed})
        jobs |= {key: Job(scenario, variant) for variant, key in keys[-1].items()}
    options = RunOptions(trace=with_recordings, vibration=with_recordings, is_quiet=True)
    outcomes = dict(zip(jobs, run_jobs(list(jobs.values()), options), strict=True))
    return [{variant: outcomes[key] for variant, key in each.items()} for each in keys]


def _add_unaided(scenarios: Sequence[Scenario], outcomes: Sequence[dict[str, Outcome]]) -> None:
    doubted = [
        (Job(scenario, "unaided"), each)
        for scenario, each in zip(scenarios, outcomes, strict=True)
        if "aided" in each and "unaided" not in each and "unaided" in scenario.variants and scenario.detector
        if can_be_beaten(scenario, each["aided"].scores)
    ]
    for (_, each), unaided in zip(
        doubted, run_jobs([job for job, _ in doubted], RunOptions(is_quiet=True)), strict=True
    ):
        each["unaided"] = unaided


def _judged(scenario: Scenario, outcomes: dict[str, Outcome], variant: str) -> Row:
    scores = {name: outcome.scores for name, outcome in outcomes.items()}
    judgement = judge(scenario, scores, variant)
    when_healthy = [each.score for each in judgement.verdicts if not each.passed and each.variant != variant]
    row = {name: value for name, value in scores[variant].items() if not isinstance(value, list)}
    if judgement.has_error and not row["error"]:
        row["error"] = f"In the healthy run: {scores['healthy']['error']}"
    if variant == "aided" and "unaided" in scores:
        row["harm"] = harm_done(scenario, scores["aided"], scores["unaided"])
    return row | {
        "passed": judgement.passed,
        "unmet": ", ".join(judgement.unmet),
        "unmet_when_healthy": ", ".join(when_healthy),
    }


def _export(job: Job, outcome: Outcome, run: int, folder: Path) -> None:
    path = folder / f"run-{run:06d}-{job.variant}.parquet"
    path.unlink(missing_ok=True)  # a chunk that was cut short writes its files again
    labels = tuple(FaultLabel(each.target, each.kind, each.at_s, each.end_s) for each in job.faults)
    write(replace(recording_of(outcome, path.name), faults=labels, group=f"run {run}"), path)


def _head(run: int, point: Point, scenario: Scenario, variant: str) -> Row:
    return {"run": run, "variant": variant, "seed": scenario.seed} | {key: cell(value) for key, value in point.items()}


def cell(value: Any) -> Any:
    """A varied value as a table holds it, and as `--set` takes it."""
    return value if isinstance(value, bool | int | float | str) else as_typed(plain(value, {}))
