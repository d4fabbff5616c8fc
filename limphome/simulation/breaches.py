"""When and where a failed requirement was first broken: the first tick from which it could no longer be met."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limphome.scenarios.aircraft import AIRBORNE_M
from limphome.scenarios.requirements import Requirement
from limphome.simulation.jobs import Job, Outcome

Trace = Mapping[str, np.ndarray]

ERRORS = {  # of each RMS score: the true channel, and what it should have been
    "cross_track_rms_m": ("true.cross_track_m", None),
    "heading_rms_deg": ("true.yaw_rad", "yaw_command_rad"),
    "height_rms_m": ("true.altitude_m", "true.route_altitude_m"),
    "airspeed_rms_mps": ("true.airspeed_mps", "airspeed_command_mps"),
}
TOTALS = {"energy_wh": "true.energy_j", "damaged_revolutions": "true.damaged_revolutions"}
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
    return Breach(float(trace["t_s"][tick]), north_m, east_m, altitude_m)


def _broken_s(score: str, wanted: Requirement, job: Job, outcome: Outcome) -> float:
    trace, value, limit = outcome.trace, outcome.scores.get(score), wanted.max
    t_s, onset_s = trace["t_s"], job.scenario.first_onset_s
    is_scored = t_s >= onset_s
    if score in ("height_rms_m", "airspeed_rms_mps", "stall_margin_deg"):
        is_scored &= np.maximum.accumulate(trace["true.altitude_m"]) > AIRBORNE_M

    def first(is_broken: np.ndarray) -> float:
        return float(t_s[is_broken.argmax()]) if is_broken.any() else math.inf

    if score == "stall_margin_deg" and value is not None and wanted.min is not None:
        alpha_deg = np.where(is_scored, np.degrees(trace["true.alpha_rad"]), -np.inf)
        return first(value + alpha_deg.max() - alpha_deg < wanted.min)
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
    if score == "cross_track_max_m":
        return first(is_scored & (trace["true.cross_track_m"] > limit))
    if score in ERRORS:
        total, share = np.cumsum(is_scored * _error(trace, *ERRORS[score]) ** 2), (max(limit, 0) / (value or 1)) ** 2
    elif score == "actuator_activity_per_s":
        total, share = _travelled(job, trace, is_scored), limit / (value or 1)
    elif score in TOTALS:
        total, share = trace[TOTALS[score]], limit / (value or 1)
    else:
        return math.inf
    return first(total > share * total[-1])


def _error(trace: Trace, true: str, wanted: str | None) -> np.ndarray:
    error = np.nan_to_num(trace[true].astype(float) - (trace[wanted] if wanted else 0))
    return (error + np.pi) % (2 * np.pi) - np.pi if true.endswith("_rad") else error


def _travelled(job: Job, trace: Trace, is_scored: np.ndarray) -> np.ndarray:
    """By the command of the busiest actuator, in its full travels."""
    totals = []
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
