"""What happened in a run, a line an event."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from limphome.controllers.guidance import Action
from limphome.recordings.clocks import runs_of
from limphome.scenarios.route import Route
from limphome.scenarios.steps import Waypoint
from limphome.simulation.result import Result

MOST_LINES = 40  # of waypoints, of alarms, of withdrawals and of probes
SAME_PROBE_S = 30.0  # a part that is probed again within this time is still being probed

_STAYS = {Action.HOLD: " (hold)", Action.CIRCLE: " (loiter)", Action.CLIMB: " (take-off)", Action.LAND: " (landing)"}

Event = tuple[float, str]


def events(result: Result) -> list[str]:
    """What happened in the judged run, in order, and how any other run fell short."""
    scenario = result.scenario
    outcome = result.outcomes[scenario.judged_variant]
    judged = outcome.scores
    faults = [] if scenario.judged_variant == "healthy" else scenario.faults
    faults = [fault for index, fault in enumerate(faults) if index not in judged["faults_never_came"]]
    timed = [(fault.at_s, f"fault: {fault.target}, {fault.kind.replace('_', ' ')}") for fault in faults]
    timed += [
        (end_s, f"fault ends: {each.target}") for each in faults if (end_s := each.end_s or math.inf) < judged["time_s"]
    ]
    alarms = _said(judged["alarms"], "alarm: {target} is {condition}, says {detector}")
    withdrawals = _said(judged["withdrawals"], "withdrawn: {target} is no longer {condition}, says {detector}")
    timed += _first_few(alarms, "alarms", "scores.json lists")
    timed += _first_few(withdrawals, "withdrawals", "scores.json lists")
    timed += _first_few(_probes(outcome.trace), "probes", "trace.parquet shows")
    timed += _first_few(
        _reached(scenario.route, outcome.reached), "waypoints", "true.legs_passed counts in trace.parquet"
    )
    timed += outcome.events
    timed.append((judged["time_s"], f"the {scenario.judged_variant} run {judged['ending']}"))
    others = {name: each for name, each in result.scores.items() if each is not judged and not each["completed"]}
    timed += [(each["time_s"], f"the {name} run {each['ending']}") for name, each in others.items()]
    return [f"{t_s:7.1f} s  {text}" for t_s, text in sorted(timed, key=lambda event: event[0])]


def _reached(route: Route, reached: Sequence[tuple[float, int]]) -> list[Event]:
    """A plain line through waypoints has nothing to tell."""
    if route.file:
        names = {each.number: f"item {each.number} ({each.name})" for each in route.file.mission.items}
    else:
        stays = {each.number: _STAYS.get(each.action, "") for each in route.steps if isinstance(each, Waypoint)}
        names = {number: f"waypoint {number}{stay}" for number, stay in stays.items()}
    return [] if route.is_plain else [(t_s, f"done: {names[number]}") for t_s, number in reached]


def _said(words: Sequence[Mapping[str, Any]], sentence: str) -> list[Event]:
    return [(each["t_s"], sentence.format_map(each)) for each in words]


def _first_few(timed: list[Event], what: str, source: str) -> list[Event]:
    later = timed[MOST_LINES:]
    return timed[:MOST_LINES] + [
        (t_s, f"{len(later)} more {what} from here on, which {source}") for t_s, _ in later[:1]
    ]


def _probes(trace: Mapping[str, np.ndarray]) -> list[Event]:
    """From the channels `PART.probe_UNIT`, which are zero but in a probe. Parts probed together share a line."""
    parts_by_spell = defaultdict(list)
    for channel, values in trace.items():
        part, is_probe, _ = channel.rpartition(".probe_")
        if is_probe and values.any():
            firsts, pasts = runs_of(values != 0).T
            starts_s, ends_s = trace["t_s"][firsts], trace["t_s"][pasts - 1]
            breaks = np.flatnonzero(starts_s[1:] - ends_s[:-1] > SAME_PROBE_S) + 1
            for starts, ends in zip(np.split(starts_s, breaks), np.split(ends_s, breaks), strict=True):
                parts_by_spell[round(starts[0], 1), round(ends[-1], 1), len(starts)].append(part)
    return [
        (start_s, f"probe: testing {', '.join(parts)}{f' {count} times' * (count > 1)}, until {end_s:.1f} s")
        for (start_s, end_s, count), parts in sorted(parts_by_spell.items())
    ]
