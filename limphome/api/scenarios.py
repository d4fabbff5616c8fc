"""Running scenarios."""

from pathlib import Path

from limphome.core.output import output_folder, whole_files
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batches import run_jobs
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.result import FILES, Result
from limphome.simulation.trace_buffer import check_trace_size


def run(
    scenario: str | Path | Scenario, overrides: Overrides | None = None, *, out: str | Path | None = None
) -> Result:
    """Run each variant of a built-in scenario or a TOML file, with `overrides` by dotted key.

    With `out`, write `report.html`, `scores.json` and the traces to that folder.
    """
    scenario = load_scenario(scenario, overrides)
    check_trace_size(scenario, with_vibration=bool(scenario.detector))
    with output_folder(out) as folder:
        result = _run_variants(scenario, folder)
        if folder:
            write_results(result, folder)
    return result


def write_results(result: Result, folder: Path, baseline: Path | None = None) -> None:
    from limphome.reports.run_page import render_report

    with whole_files(folder, [*FILES, "report.html"]) as scratch:
        result.save(scratch)
        (scratch / "report.html").write_text(render_report(result, baseline), encoding="utf-8")


def _run_variants(scenario: Scenario, folder: Path | None) -> Result:
    options = RunOptions(trace=True, vibration=bool(scenario.detector), folder=folder)
    outcomes = run_jobs([Job(scenario, variant) for variant in scenario.variants], options)
    return Result(scenario, dict(zip(scenario.variants, outcomes, strict=True)))
