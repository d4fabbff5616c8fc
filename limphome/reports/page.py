"""A run's report: one HTML file that needs nothing beside it."""

import json
from base64 import b64encode
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from limphome.reports import tables
from limphome.reports.run_plots import plots_of
from limphome.scenarios.result import Result

MEANINGS = {
    "healthy": "no fault, detector on",
    "unaided": "fault, no detector",
    "aided": "fault, detector on",
    "oracle": "fault, told at once",
}


def render_report(result: Result) -> str:
    environment = Environment(loader=PackageLoader("limphome.reports", ""), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html").render(
        result=result,
        scenario=result.scenario,
        tables=tables,
        meanings=MEANINGS,
        plots=[(plot, b64encode(plot.png).decode()) for plot in plots_of(result)],
        settings={key: json.dumps(value, ensure_ascii=False) for key, value in result.scenario.settings.items()},
        version=version("limphome"),
    )
