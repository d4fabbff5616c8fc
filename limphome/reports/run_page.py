"""The report of a run."""

from pathlib import Path

from limphome.core.errors import InputError
from limphome.reports.page import render_page
from limphome.reports.run_charts import run_charts
from limphome.reports.timeline import events
from limphome.simulation.result import Result
from limphome.studies.baselines import pinned_scores

MEANINGS = {
    "healthy": "no fault, detector on",
    "unaided": "fault, no detector",
    "aided": "fault, detector on",
    "oracle": "fault, told at once",
}


def render_report(result: Result, baseline: Path | None = None) -> str:
    """With the scores that are pinned in `baseline`, or else beside the scenario, if there are any."""
    scenario, pinned, notes = result.scenario, {}, []
    baseline = baseline or scenario.source.with_suffix(".baseline.json")
    if baseline.is_file():
        try:
            pinned = pinned_scores(result, baseline).get(scenario.judged_variant, {})
        except InputError as error:  # the run's own results are worth keeping
            notes.append(f"The baseline is not shown. {error}")
    return render_page(
        "report.html",
        scenario,
        run_charts(result, pinned),
        firmware=result.scores[scenario.judged_variant].get("firmware"),
        result=result,
        events=events(result),
        meanings=MEANINGS,
        pinned=pinned,
        baseline=baseline.name,
        notes=notes,
    )
