"""The tracks of a run's variants on one map, and the poses through which the page's slider moves their vehicles."""

import math
from typing import Any

import numpy as np

from limphome.controllers.guidance import Action
from limphome.reports.charts import Chart, Trace, axis, label, layout, numbers
from limphome.reports.colours import ALARM_COLOUR, INK, VARIANT_COLOURS
from limphome.reports.panels import peaks
from limphome.reports.time_chart import SPANS, close_up_s, end_s, judged_last
from limphome.scenarios.legs import ends_of, outline
from limphome.simulation.kinds import KINDS
from limphome.simulation.result import Result

MOST_POSES, ARROW_PX = 4000, 34
CAPTION = "The true track of each variant, north up. The slider moves the vehicles, and a line across the plots below."


def track_chart(result: Result) -> Chart:
    scenario, variants = result.scenario, judged_last(result, result.outcomes)
    places = [each for each in _places(result) if each["x"]]
    tracks, poses = zip(*(_track(result, each) for each in variants), strict=True)
    vehicles = [
        {"x": pose["east"][-1:], "y": pose["north"][-1:], "name": each, "legendgroup": each, "showlegend": False}
        | {"mode": "markers", "hoverinfo": "skip", "marker": _vehicle(each, pose["heading"][-1])}
        for each, pose in zip(variants, poses, strict=True)
    ]
    north_m, east_m = _view_m(result)
    settings = {
        "xaxis": axis("East (m)", range=east_m, zeroline=False),
        "yaxis": axis("North (m)", range=north_m, zeroline=False, scaleanchor="x"),
        "annotations": _flows(result),
        "hovermode": "closest",
        "meta": {"poses": poses, "end_s": end_s(result), "close_up_s": close_up_s(result) * bool(scenario.faults)},
    }
    return Chart("Track", CAPTION, [_route(result), *tracks, *places, *vehicles], layout(520, 30, **settings), "track")


def _route(result: Result) -> Trace:
    north_m, east_m = outline(result.scenario.route.legs).T[:2]
    look = {"mode": "lines", "line": {"color": INK, "width": 1, "dash": "dash"}, "hoverinfo": "skip"}
    return {"x": numbers(east_m), "y": numbers(north_m), "name": "route"} | look


def _track(result: Result, variant: str) -> tuple[Trace, dict[str, list[float]]]:
    """Even steps in time, with the farthest excursions from the route."""
    trace = result.outcomes[variant].trace
    t_s = trace["t_s"]
    steps = np.arange(0, len(t_s), max(len(t_s) // MOST_POSES + 1, round(0.1 * result.scenario.rate_hz)))
    steps = np.union1d(steps, len(t_s) - 1)
    kept = np.union1d(steps, peaks(t_s, trace["true.cross_track_m"], SPANS // 4))
    track = {
        "x": numbers(trace["true.east_m"][kept]),
        "y": numbers(trace["true.north_m"][kept]),
        "customdata": numbers(t_s[kept]),
        "hovertemplate": "%{customdata:.1f} s: north %{y:.1f} m, east %{x:.1f} m",
        "mode": "lines",
        "line": {"color": VARIANT_COLOURS[variant], "width": 2},
    }
    pose = {"t_s": t_s, "north": trace["true.north_m"], "east": trace["true.east_m"]}
    pose["heading"] = np.degrees(trace["true.yaw_rad"])
    rounded = {name: np.nan_to_num(values[steps].astype(float)).round(2).tolist() for name, values in pose.items()}
    return track | {"name": variant, "legendgroup": variant}, rounded


def _vehicle(variant: str, heading_deg: float) -> dict[str, Any]:
    look = {"symbol": "arrow", "size": 18, "color": VARIANT_COLOURS[variant], "line": {"color": INK, "width": 1}}
    return look | {"angle": heading_deg}


def _places(result: Result) -> list[Trace]:
    scenario, route = result.scenario, result.scenario.route
    onsets = [
        (trace["true.north_m"][at], trace["true.east_m"][at])
        for variant, outcome in result.outcomes.items()
        for trace in [outcome.trace]
        for at in np.searchsorted(trace["t_s"], [fault.at_s for fault in scenario.faults])
        if variant != "healthy" and at < len(trace["t_s"])
    ]
    breaches = [(each.north_m, each.east_m) for each in result.breaches.values()]
    return [
        _markers("hold", ends_of(route.legs)[route.legs["action"] == Action.HOLD], "diamond-open", INK),
        _markers("landing site", getattr(route, "emergency_sites_m", ()), "square-open", INK),
        _markers("onset", onsets, "x", ALARM_COLOUR),
        _markers("requirement first broken", breaches, "circle-open", ALARM_COLOUR, size=18),
    ]


def _markers(name: str, places_m: Any, symbol: str, colour: str, size: int = 11) -> Trace:
    points = {"x": [float(each[1]) for each in places_m], "y": [float(each[0]) for each in places_m]}
    return points | {"name": name, "mode": "markers", "marker": {"symbol": symbol, "color": colour, "size": size}}


def _view_m(result: Result) -> list[list[float]]:
    """The route and the judged track, and the others as far as half their size beyond, lest a stray dwarf them."""
    tracks = {
        variant: np.column_stack([outcome.trace["true.north_m"], outcome.trace["true.east_m"]])
        for variant, outcome in result.outcomes.items()
    }
    sites_m = [each[:2] for each in getattr(result.scenario.route, "emergency_sites_m", ())]
    needed = np.vstack([outline(result.scenario.route.legs)[:, :2], tracks[result.scenario.judged_variant], *sites_m])
    low, high, every = np.nanmin(needed, axis=0), np.nanmax(needed, axis=0), np.vstack([needed, *tracks.values()])
    size_m = max((high - low).max(), 1.0)
    low = np.maximum(np.nanmin(every, axis=0), low - size_m / 2) - 0.07 * size_m
    high = np.minimum(np.nanmax(every, axis=0), high + size_m / 2) + 0.07 * size_m
    return np.column_stack([low, high]).tolist()


def _flows(result: Result) -> list[dict[str, Any]]:
    """An arrow for the wind and for any current, in the way that it goes."""
    flows = KINDS[result.scenario.vehicle.kind].plots.flows(result.scenario)
    notes = []
    for place, (name, (speed_mps, towards_deg)) in enumerate(each for each in flows.items() if each[1][0]):
        east, north = (ARROW_PX * each(math.radians(towards_deg)) for each in (math.sin, math.cos))
        y = 0.93 - 0.15 * place
        arrow = {"showarrow": True, "arrowhead": 2, "arrowwidth": 2, "arrowcolor": "#5b666c", "ax": -east, "ay": north}
        notes.append(label("", 0.06, y, xshift=east / 2, yshift=north / 2, **arrow))
        notes.append(
            label(f"{name} {speed_mps:.3g} m/s", 0.06, y, xanchor="center", yanchor="top", yshift=-ARROW_PX / 2)
        )
    return notes
