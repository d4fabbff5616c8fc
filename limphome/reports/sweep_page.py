"""The report of a sweep."""

from collections.abc import Callable
from operator import itemgetter

import polars as pl

from limphome.reports.page import render_page
from limphome.reports.study_charts import map_chart, rates_chart
from limphome.studies.plan import firmware_in
from limphome.studies.rows import Row, why_it_failed
from limphome.studies.sweep import Sweep

RUNS_SHOWN = 10


def render_sweep(swept: Sweep) -> str:
    judged, summary, scenario = swept.judged, swept.summary(), swept.space.scenario
    by_key = {axis.key: axis for axis in swept.space.axes}
    axes, varied = [by_key[key] for key in summary["influence"]], ["seed", *by_key]

    def first_few(runs: pl.DataFrame, reason: Callable[[Row], str]) -> list[tuple[str, str]]:
        rows = runs.head(RUNS_SHOWN).iter_rows(named=True)
        return [(reason(row), scenario.command({key: row[key] for key in varied})) for row in rows]

    return render_page(
        "sweep.html",
        scenario,
        map_chart(judged, axes) + rates_chart(judged, axes),
        varied,
        firmware_in(judged),
        summary=summary,
        failures=first_few(judged.filter(passed=False), why_it_failed),
        harmed=first_few(judged.drop_nulls("harm"), itemgetter("harm")),
    )
