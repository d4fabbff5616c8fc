"""The charts of a run's report, with those that bear on its fault first."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from limphome.core.units import unit_in_name
from limphome.dynamics.parts import Actuator, Sensor
from limphome.reports.charts import Chart, Trace, numbers
from limphome.reports.colours import ALARM_COLOUR, INK, PART_COLOURS, PINNED_COLOUR, VARIANT_COLOURS
from limphome.reports.panels import as_shown
from limphome.reports.spectrogram import spectrogram_panels
from limphome.reports.time_chart import Panel, end_s, judged_last, line, rule, shown_places, time_chart
from limphome.reports.track_chart import track_chart
from limphome.scenarios.requirements import Requirement
from limphome.simulation.jobs import Outcome, ScoreTrace
from limphome.simulation.kinds import KINDS
from limphome.simulation.kinds.kind import Comparison, KindPlots
from limphome.simulation.result import Result
from limphome.simulation.users.interface import OWN_SIGNAL

CROSS_TRACK = Comparison(
    "Distance from the route (m)", "true.cross_track_m", scores=("cross_track_rms_m", "cross_track_max_m")
)
SCORE_TICKS = np.array([0, 0.5, 1, 10, 100, 1e3, 1e4])


def run_charts(result: Result, pinned: Mapping[str, Any]) -> list[Chart]:
    """`pinned` has a baseline's scores of the judged variant."""
    if any(len(outcome.trace["t_s"]) < 2 for outcome in result.outcomes.values()):
        return []
    derive = _plots(result).derived
    outcomes = {
        name: replace(each, trace=each.trace | derive(each.trace, result.scenario))
        for name, each in result.outcomes.items()
    }
    result = replace(result, outcomes=outcomes)
    vehicle, plots, judged = result.scenario.vehicle, _plots(result), result.scenario.judged_variant
    faulty = [vehicle.parts[name] for name in dict.fromkeys(fault.target for fault in result.scenario.faults)]
    sound = [each for each in vehicle.actuators if each.name not in {part.name for part in faulty}]
    sections = [
        (
            "The fault",
            f"What each faulty part was told and did, or what it read, in the {judged} run.",
            [each._replace(height=1.3) for part in faulty for each in _part(result, part)],
        ),
        (
            "Detection",
            f"Each part's score in the {judged} run. In a gap the part told nothing, like an idle propeller.",
            _detection(result),
        ),
        (
            "Vibration",
            f"The accelerometer in the {judged} run, in dB from its loudest. Lines that follow the throttle are the "
            "shaft's and the blades' orders.",
            spectrogram_panels(result),
        ),
        (
            "Errors",
            "True errors, scored from the first onset on. Level lines are limits from [require], and pinned scores.",
            [
                _error(result, each, pinned)
                for each in (CROSS_TRACK, *plots.errors)
                if _has(result, each.true, each.wanted)
            ],
        ),
        *(
            (
                title,
                f"True values, with the commands of the {judged} run.",
                [_state(result, each) for each in states if _has(result, each.true)],
            )
            for title, states in plots.states.items()
        ),
        (
            "Actuators",
            f"What each sound actuator was told to give in the {judged} run, and what it gave.",
            [each for part in sound for each in _part(result, part)] + _shortfalls(result),
        ),
        (
            "Controller gains",
            f"In the {judged} run, as multiples of their start. A fixed PID's stay at 1.",
            _gains(result),
        ),
        ("Controller signals", "The signals that your controller gives of its own.", _own_signals(result)),
    ]
    return [track_chart(result), *(chart for section in sections for chart in time_chart(result, *section))]


def _part(result: Result, part: Actuator | Sensor) -> list[Panel]:
    return _actuator(result, part) if isinstance(part, Actuator) else _sensor(result, part)


def _actuator(result: Result, part: Actuator) -> list[Panel]:
    for effort in _plots(result).efforts:
        if _has(result, command := f"{part.name}.{effort.wanted}", true := f"true.{part.name}.{effort.true}"):
            lines = [
                _judged_line(result, "commanded", command, PART_COLOURS[3], effort.scale),
                _judged_line(result, "delivered", true, PART_COLOURS[0], effort.scale),
            ]
            return [Panel(f"{part.name} {effort.label}", lines, 0.8)]
    return []


def _sensor(result: Result, part: Sensor) -> list[Panel]:
    """The channels that a fault changes, beside the truth where the trace has that."""
    named = {fault.channel for fault in result.scenario.faults if fault.target == part.name}
    panels = []
    for signal in part.signals:
        if named & {None, signal.name} and _has(result, signal.name):
            name, unit, scale = as_shown(signal.name, unit_in_name(signal.name))
            sources = [("reading", signal.name, PART_COLOURS[3]), ("true", f"true.{signal.name}", PART_COLOURS[0])]
            lines = [_judged_line(result, *each, scale) for each in sources if _has(result, each[1])]
            panels.append(Panel(f"{part.name}: {name} ({unit})", lines, 0.8))
    return panels


def _detection(result: Result) -> list[Panel]:
    """Parts often share a score, so those that were named lie on top, in the clearest colours."""
    scenario, outcome = result.scenario, _judged(result)
    last_alarm_s = {alarm["target"]: alarm["t_s"] for alarm in outcome.scores["alarms"]}
    traces = [each for each in outcome.detector_scores if (each.scores > 0).any()]
    traces.sort(key=lambda each: last_alarm_s.get(each.target, -1))
    colours = dict(zip(dict.fromkeys(each.target for each in traces[::-1]), cycle(PART_COLOURS), strict=False))
    limits_s = {name: each.max for name, each in scenario.require.items() if name.endswith("_delay_s") and each.max}
    panels = []
    for detector in dict.fromkeys(each.detector for each in outcome.detector_scores):
        if own := [each for each in traces if each.detector == detector]:
            top = 0.1 + max(1.3, *(float(np.nanmax(_squeezed(each.scores))) for each in own))
            lines = [_score_line(result, each, colours[each.target]) for each in own]
            lines.append(rule("threshold", [0, end_s(result)], [1, 1], INK, "dot"))
            for name, limit_s in limits_s.items():
                due_s = [scenario.first_onset_s + limit_s] * 2
                lines.append(rule(name.replace("_delay_s", " is due"), due_s, [0, top], PINNED_COLOUR, "dot"))
            ticks = {"tickvals": _squeezed(SCORE_TICKS).tolist(), "ticktext": [f"{each:g}" for each in SCORE_TICKS]}
            panels.append(Panel(detector, lines, 1.5, ticks | {"range": [0, top]}))
    return panels


def _score_line(result: Result, trace: ScoreTrace, colour: str) -> Trace:
    heights = _squeezed(trace.scores)
    hover = {"customdata": numbers(trace.scores[shown_places(result, trace.t_s, heights)])}
    return line(result, trace.target, trace.t_s, heights, colour) | hover | {"hovertemplate": "%{customdata:.3~g}"}


def _squeezed(scores: np.ndarray) -> np.ndarray:
    """Linear up to the threshold, and logarithmic above it."""
    return np.minimum(scores, 1) + np.log10(np.clip(scores, 1, SCORE_TICKS[-1])) / 2


def _error(result: Result, error: Comparison, pinned: Mapping[str, Any]) -> Panel:
    lines = []
    for variant in judged_last(result, result.outcomes):
        trace = result.outcomes[variant].trace
        values = trace[error.true] - (trace[error.wanted] if error.wanted else 0)
        values = _wrapped(values) if error.true.endswith("_rad") else values
        lines.append(line(result, variant, trace["t_s"], error.scale * values, VARIANT_COLOURS[variant]))
    for score in error.scores:
        what, dash = ("RMS", "dash") if "_rms_" in score else ("peak", "solid")
        required = result.scenario.require.get(score, Requirement())
        levels = [("limit", required.max, ALARM_COLOUR), ("pinned", pinned.get(score), PINNED_COLOUR)]
        for name, level, colour in levels:
            sides = [] if level is None else [level, -level] if error.wanted else [level]
            span_s = [result.scenario.first_onset_s, end_s(result)]
            lines += [rule(f"{what}, {name}", span_s, [side, side], colour, dash) for side in sides]
    return Panel(error.label, lines, 1.2)


def _state(result: Result, state: Comparison) -> Panel:
    """Of the judged run, against what it should have been, and of the unaided one."""

    judged = result.scenario.judged_variant
    middle_rad = np.angle(np.exp(1j * np.nan_to_num(_judged(result).trace[state.true])).mean())

    def values(variant: str, channel: str) -> tuple[np.ndarray, np.ndarray]:
        """An angle wraps on the side that the run is least on, or a southerly heading would flicker."""
        trace = result.outcomes[variant].trace
        shown = middle_rad + _wrapped(trace[channel] - middle_rad) if channel.endswith("_rad") else trace[channel]
        return trace["t_s"], state.scale * shown

    variants = judged_last(result, [each for each in result.outcomes if each in (judged, "unaided")])
    lines = [line(result, each, *values(each, state.true), VARIANT_COLOURS[each]) for each in variants]
    if state.wanted and _has(result, state.wanted):
        colour = ALARM_COLOUR if state.wanted.startswith("true.") else INK
        lines.append(line(result, state.wanted_as, *values(judged, state.wanted), colour, width=0.8))
    return Panel(state.label, lines)


def _shortfalls(result: Result) -> list[Panel]:
    lines = []
    for name, colour in zip(
        (name for name in _judged(result).trace if "_shortfall_" in name), PART_COLOURS[4:], strict=False
    ):
        direction, _, unit = name.partition("_shortfall_")
        lines.append(_judged_line(result, f"{direction} ({'N' if unit == 'n' else 'N·m'})", name, colour))
    return [Panel("Demand that could not be delivered", lines, 0.8)] if lines else []


def _gains(result: Result) -> list[Panel]:
    trace, panels = _judged(result).trace, []
    for loop in [name.removesuffix("_pid.kp") for name in trace if name.endswith("_pid.kp")]:
        starts = {gain: float(trace[f"{loop}_pid.{gain}"][0]) for gain in ("kp", "ki", "kd")}
        lines = [
            _judged_line(result, gain, f"{loop}_pid.{gain}", colour, 1 / (start or 1))
            for (gain, start), colour in zip(starts.items(), PART_COLOURS, strict=False)
        ]
        panels.append(
            Panel(f"{loop} loop, from " + ", ".join(f"{gain} {start:.3g}" for gain, start in starts.items()), lines)
        )
    return panels


def _own_signals(result: Result) -> list[Panel]:
    lines = defaultdict(list)
    for variant in judged_last(result, result.outcomes):
        for name, values in (trace := result.outcomes[variant].trace).items():
            if name.startswith(OWN_SIGNAL):
                lines[name].append(line(result, variant, trace["t_s"], values, VARIANT_COLOURS[variant]))
    return [Panel(name.removeprefix(OWN_SIGNAL), each, 0.8) for name, each in lines.items()]


def _wrapped(angles_rad: np.ndarray) -> np.ndarray:
    return (angles_rad + np.pi) % (2 * np.pi) - np.pi


def _plots(result: Result) -> KindPlots:
    return KINDS[result.scenario.vehicle.kind].plots


def _judged(result: Result) -> Outcome:
    return result.outcomes[result.scenario.judged_variant]


def _has(result: Result, *channels: str | None) -> bool:
    return all(each in _judged(result).trace for each in channels if each)


def _judged_line(result: Result, name: str, channel: str, colour: str, scale: float = 1.0) -> Trace:
    trace = _judged(result).trace
    return line(result, name, trace["t_s"], scale * trace[channel], colour)
