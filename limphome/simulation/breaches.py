"""When and where a failed requirement was first broken: the first tick from which it could no longer be met."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limphome.scenarios.requirements import Requirement
from limphome.simulation.jobs import Job, Outcome

Trace = Mapping[str, np.ndarray]

DELAYS = ("dormant_s", "detection_delay_s", "isolation_delay_s")


class Breach(NamedTuple):
    """The time, and the vehicle's true place. A boat has no altitude."""

    t_s: float
    north_m: float
    east_m: float
    altitude_m: float | None

    def __str__(self) -> str:
        north = f"{abs(self.north_m):.1f} m {'south' if self.north_m < 0 else 'north'}"
        east = f"{abs(self.east_m):.1f} m {'west' if self.east_m < 0 else 'east'}"
        up = "" if self.altitude_m is None else f", {max(self.altitude_m, 0):.1f} m up"
        return f"at {self.t_s:g} s, {north}, {east}{up}"


def first_breach(score: str, wanted: Requirement, job: Job, outcome: Outcome) -> Breach | None:
    """Of a requirement that this run failed. What only the end can tell is broken there. None without a trace."""
    trace = outcome.trace
    if not len(trace.get("t_s", ())):
        return None
    t_s = _broken_s(score, wanted, job, outcome)
    tick = min(int(np.searchsorted(trace["t_s"], t_s - 1e-9)), len(trace["t_s"]) - 1)
    north_m, east_m = (round(float(trace[f"true.{axis}_m"][tick]), 3) for axis in ("north", "east"))
    altitude_m = round(float(trace["true.altitude_m"][tick]), 3) if "true.altitude_m" in trace else None
    if not math.isfinite(north_m + east_m + (altitude_m or 0)):
        return None
    is_past_trace = t_s > trace["t_s"][-1]  # a tick in which the user's code failed is not in it
    return Breach(outcome.scores["time_s"] if is_past_trace else float(trace["t_s"][tick]), north_m, east_m, altitude_m)


def _broken_s(score: str, wanted: Requirement, job: Job, outcome: Outcome) -> float:
    trace, value, limit = outcome.trace, outcome.scores.get(score), wanted.max
    t_s, onset_s = trace["t_s"], job.scenario.first_onset_s

    def first(is_broken: np.ndarray) -> float:
        return float(t_s[is_broken.argmax()]) if is_broken.any() else math.inf

    if score == "stall_margin_deg" and value is not None:
        most_alpha_deg = np.degrees(outcome.tallies[score])
        return math.inf if wanted.min is None else first(value + most_alpha_deg[-1] - most_alpha_deg < wanted.min)
    if score == "isolated" and wanted.equals:
        return min((each for each in outcome.false_alarms_s if each >= onset_s), default=math.inf)
    if score in DELAYS and limit is not None and job.faults and (value is None or value > limit):
        return _late_onset_s(score, limit, job, outcome) + limit
    if limit is None or value is None or value <= limit:
        return math.inf
    if score == "time_s":
        return first(t_s > limit)
    if score == "false_alarms":
        return outcome.false_alarms_s[math.floor(limit)] if limit >= 0 else 0.0
    total = _travelled(job, trace) if score == "actuator_activity_per_s" else outcome.tallies.get(score)
    share = (max(limit, 0) / (value or 1)) ** (2 if "_rms_" in score else 1)
    return math.inf if total is None else first(total > share * total[-1])


def _travelled(job: Job, trace: Trace) -> np.ndarray:
    """By the command of the busiest actuator, in its full travels."""
    totals, is_scored = [], trace["t_s"] >= job.scenario.first_onset_s
    for each in job.scenario.vehicle.actuators:
        command = np.clip(trace[each.command_channel].astype(float), each.low, each.high)
        totals.append(np.cumsum(is_scored * np.abs(np.diff(command, prepend=command[0]))) / (each.high - each.low))
    return max(totals, key=lambda total: total[-1])


def _late_onset_s(score: str, limit_s: float, job: Job, outcome: Outcome) -> float:
    """That of the first fault with no alarm on its part in time, or else of the first fault."""
    alarms = [
        each for each in outcome.scores["alarms"] if score != "isolation_delay_s" or each["condition"] != "suspect"
    ]
    late = [
        fault.at_s
        for fault in job.faults
        if not any(each["target"] == fault.target and 0 <= each["t_s"] - fault.at_s <= limit_s for each in alarms)
    ]
    return min(late, default=job.scenario.first_onset_s)
