"""The report of a search."""

from limphome.reports.page import render_page
from limphome.reports.study_charts import trials_chart
from limphome.scenarios.scenario import Scenario
from limphome.studies.rows import cell
from limphome.studies.search import Search


def render_search(search: Search, scenario: Scenario) -> str:
    spans = {
        each.key: "{:g} to {:g}".format(*each.values)
        if each.is_range
        else ", ".join(str(cell(value)) for value in each.values)
        for each in search.axes
    }
    command = search.worst and search.worst.command()
    return render_page(
        "search.html", scenario, trials_chart(search), spans, summary=search.summary(), spans=spans, command=command
    )
