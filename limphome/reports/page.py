"""The reports of a run and of a sweep: each one HTML file that needs nothing beside it."""

import json
from base64 import b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.metadata import version
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from limphome.reports import run_plots, tables
from limphome.reports.figures import canvas, png
from limphome.scenarios.requirements import why_it_failed
from limphome.scenarios.scenario import Scenario
from limphome.simulation.result import Result
from limphome.studies.space import Space

Drawings = Mapping[str, Callable[..., None]]  # by title; each one's docstring is its caption

RUN_DRAWINGS = {
    "Track": run_plots.draw_tracks,
    "Height": run_plots.draw_heights,
    "Errors": run_plots.draw_errors,
    "Detection": run_plots.draw_detection,
    "Vibration": run_plots.draw_spectrogram,
    "Actuators": run_plots.draw_efforts,
    "Controller gains": run_plots.draw_gains,
}
MEANINGS = {
    "healthy": "no fault, detector on",
    "unaided": "fault, no detector",
    "aided": "fault, detector on",
    "oracle": "fault, told at once",
}
FAILURES_SHOWN = 10


def render_report(result: Result) -> str:
    has_ticks = all(len(outcome.trace["t_s"]) > 1 for outcome in result.outcomes.values())
    plots = _plots(RUN_DRAWINGS if has_ticks else {}, result)
    return _render("report.html", result.scenario, plots, result=result, meanings=MEANINGS)


def render_sweep(space: Space, judged: pl.DataFrame, summary: Mapping[str, Any]) -> str:
    from limphome.reports.sweep_plots import draw_map, draw_rates

    scenario, by_key = space.scenario, {axis.key: axis for axis in space.axes}
    axes = [by_key[key] for key in summary["influence"]]
    failures = [
        (why_it_failed(row), scenario.command({key: row[key] for key in ("seed", *by_key)}))
        for row in judged.filter(passed=False).head(FAILURES_SHOWN).iter_rows(named=True)
    ]
    plots = _plots({"What survives": draw_map, "Pass rates": draw_rates}, judged, axes)
    return _render("sweep.html", scenario, plots, ["seed", *by_key], summary=summary, failures=failures)


def _plots(drawings: Drawings, *shown: Any) -> Iterator[dict[str, str]]:
    """A drawing that has nothing to show leaves its figure empty, and is left out."""
    for title, draw in drawings.items():
        with canvas(3) as figure:
            draw(figure, *shown)
            if figure.axes:
                yield {"title": title, "caption": draw.__doc__ or "", "image": b64encode(png(figure)).decode()}


def _render(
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
