"""The report of a sweep."""

from limphome.reports.page import drawn, render_page
from limphome.reports.sweep_plots import draw_map, draw_rates
from limphome.studies.rows import why_it_failed
from limphome.studies.sweep import Sweep

FAILURES_SHOWN = 10


def render_sweep(swept: Sweep) -> str:
    space, judged, summary = swept.space, swept.judged, swept.summary()
    scenario, by_key = space.scenario, {axis.key: axis for axis in space.axes}
    axes = [by_key[key] for key in summary["influence"]]
    failures = [
        (why_it_failed(row), scenario.command({key: row[key] for key in ("seed", *by_key)}))
        for row in judged.filter(passed=False).head(FAILURES_SHOWN).iter_rows(named=True)
    ]
    harmed = [
        (row["harm"], scenario.command({key: row[key] for key in ("seed", *by_key)}))
        for row in judged.drop_nulls("harm").head(FAILURES_SHOWN).iter_rows(named=True)
    ]
    plots = drawn({"What survives": draw_map, "Pass rates": draw_rates}, judged, axes)
    return render_page(
        "sweep.html", scenario, plots, ["seed", *by_key], summary=summary, failures=failures, harmed=harmed
    )
