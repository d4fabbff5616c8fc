"""The page that every report fills: one HTML file that needs nothing beside it, and no network."""

import json
import zlib
from base64 import b64encode
from collections.abc import Collection, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from limphome.reports import tables
from limphome.reports.charts import Chart
from limphome.reports.provenance import what_was_run
from limphome.scenarios.scenario import Scenario


def render_page(
    template: str,
    scenario: Scenario,
    charts: Sequence[Chart] = (),
    varied: Collection[str] = (),
    firmware: str | None = None,
    **values: Any,
) -> str:
    environment = Environment(loader=PackageLoader("limphome.reports", ""), autoescape=True, undefined=StrictUndefined)
    heading = {
        "vehicle": scenario.vehicle_name,
        "detector": ", ".join(scenario.detector) or "none",
        "controller": scenario.controller,
        "seed": scenario.seed,
    }
    figures = [{"data": chart.traces, "layout": chart.layout} for chart in charts]
    return environment.get_template(template).render(
        scenario=scenario,
        heading=heading | {key: "varied" for key in varied if key in heading},
        settings={key: json.dumps(value, ensure_ascii=False) for key, value in scenario.settings.items()},
        provenance=what_was_run(scenario, varied, firmware),
        charts=charts,
        figures=_packed(json.dumps(figures, separators=(",", ":"), allow_nan=False).encode()),
        plotly=_plotly,
        tables=tables,
        version=version("limphome"),
        **values,
    )


@cache
def _plotly() -> str:
    return _packed(files("plotly").joinpath("package_data", "plotly.min.js").read_bytes())


def _packed(content: bytes) -> str:
    """Deflated, which more than halves the page, and in Base64, which no user's text can break out of."""
    return b64encode(zlib.compress(content, 3)).decode()
