"""The report of a run, and the page that every report fills: one HTML file that needs nothing beside it."""

import json
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from limphome.reports import run_plots, tables
from limphome.reports.figures import canvas, png
from limphome.reports.timeline import events
from limphome.scenarios.scenario import Scenario
from limphome.simulation.result import Result

Drawings = Mapping[str, Callable[..., None]]  # by title; each one's docstring is its caption

RUN_DRAWINGS = {
    "Track": run_plots.draw_tracks,
    "Height": run_plots.draw_heights,
    "Errors": run_plots.draw_errors,
    "Detection": run_plots.draw_detection,
    "Vibration": run_plots.draw_spectrogram,
    "Actuators": run_plots.draw_efforts,
    "Controller gains": run_plots.draw_gains,
    "Controller signals": run_plots.draw_own_signals,
}
MEANINGS = {
    "healthy": "no fault, detector on",
    "unaided": "fault, no detector",
    "aided": "fault, detector on",
    "oracle": "fault, told at once",
}


def render_report(result: Result) -> str:
    has_ticks = all(len(outcome.trace["t_s"]) > 1 for outcome in result.outcomes.values())
    plots = drawn(RUN_DRAWINGS if has_ticks else {}, result)
    return render_page("report.html", result.scenario, plots, result=result, events=events(result), meanings=MEANINGS)


def drawn(drawings: Drawings, *shown: Any) -> Iterator[dict[str, str]]:
    """A drawing that has nothing to show leaves its figure empty, and is left out."""
    for title, draw in drawings.items():
        with canvas(3) as figure:
            draw(figure, *shown)
            if figure.axes:
                yield {"title": title, "caption": draw.__doc__ or "", "image": b64encode(png(figure)).decode()}


def render_page(
    template: str, scenario: Scenario, plots: Iterator[dict[str, str]], varied: Collection[str] = (), **values: Any
) -> str:
    environment = Environment(loader=PackageLoader("limphome.reports", ""), autoescape=True, undefined=StrictUndefined)
    settings = {key: json.dumps(value, ensure_ascii=False) for key, value in scenario.settings.items()}
    heading = {
        "vehicle": scenario.vehicle_name,
        "detector": ", ".join(scenario.detector) or "none",
        "controller": scenario.controller,
        "seed": scenario.seed,
    }
    heading |= {key: "varied" for key in varied if key in heading}
    common = {"scenario": scenario, "heading": heading, "plots": plots, "settings": settings, "tables": tables}
    return environment.get_template(template).render(**common, **values, version=version("limphome"))
