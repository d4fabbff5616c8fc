"""When an aircraft hit the ground. Autopilots often take a wreck to be flying for a minute or more."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.core.units import STANDARD_GRAVITY_MPS2
from limphome.recordings.logs.common import SPECIFIC_FORCE, VELOCITY, latest
from limphome.recordings.logs.flights import is_fixed_wing
from limphome.recordings.recording import Recording

STEP_S = 0.1
HARD_SINK_MPS, HARD_BANK_RAD, HARD_JOLT_G = 3.0, math.radians(60), 6.0  # with any of these, it is no landing
GROUND_M, STOPPED_MPS = 3.0, 4.0  # a wreck is this near the take-off's height, or else it comes to a stop
SINKING_S, RESTING_S, STOPPING_S = 0.5, 2.0, 6.0
RESTING_M = 1.0  # how much further the height may seem to fall


def impacts_s(recording: Recording) -> list[float]:
    """The first in each flight: a hard arrival after which it falls no further, or at which the log ends."""
    if not (height := recording.channels.get("altitude_m")) or not recording.flights_s or len(height.t_s) < 2:
        return []
    t_s = np.arange(height.t_s[0], height.t_s[-1], STEP_S)
    height_m = np.interp(t_s, height.t_s, height.values)
    sink_mps = (np.interp(t_s - SINKING_S, height.t_s, height.values) - height_m) / SINKING_S
    if down := recording.channels.get("velocity_down_mps"):  # a height also jumps when its origin is reset
        sink_mps = np.fmin(sink_mps, latest(down, t_s - SINKING_S))
    is_jolted = _is_jolted(recording, t_s)
    is_hard = (sink_mps > HARD_SINK_MPS) | is_jolted
    if roll := recording.channels.get("roll_rad"):
        is_hard |= (np.abs(latest(roll, t_s)) > HARD_BANK_RAD) & (height_m < GROUND_M) & (sink_mps > 0)
    is_down = height_m < GROUND_M + sink_mps * (t_s > t_s[-1] - SINKING_S)  # a log loses its last moments
    has_stopped = _least_ahead(_speed_mps(recording, t_s), STOPPING_S) < STOPPED_MPS
    is_down |= has_stopped & (is_jolted | bool(is_fixed_wing(recording)))  # a multicopter can stop in the air
    is_resting = height_m - _least_ahead(height_m, RESTING_S) < RESTING_M
    found_s = t_s[is_hard & is_down & is_resting & (np.maximum.accumulate(height_m) > GROUND_M)]
    within = (found_s[(start_s < found_s) & (found_s <= end_s)] for start_s, end_s in recording.flights_s)
    return [round(float(each[0]), 2) for each in within if len(each)]


def until_impacts(recording: Recording) -> Recording:
    """With each flight ended at its impact, if it has one."""
    if not recording.flights_s:
        return recording
    hits_s = impacts_s(recording)
    flights_s = [
        (start_s, min([end_s, *(each for each in hits_s if each > start_s)])) for start_s, end_s in recording.flights_s
    ]
    return replace(recording, flights_s=tuple(flights_s))


def _least_ahead(values: np.ndarray, span_s: float) -> np.ndarray:
    count = round(span_s / STEP_S)
    return np.fmin.reduce(sliding_window_view(np.pad(values, (0, count), "edge"), count + 1), axis=1)


def _speed_mps(recording: Recording, t_s: np.ndarray) -> np.ndarray:
    """The greater of those over the ground and through the air. NaN if neither is known."""
    parts = [latest(each, t_s) for name in VELOCITY.split()[:2] if (each := recording.channels.get(name))]
    over_ground = np.hypot(*parts) if len(parts) == 2 else np.full(len(t_s), np.nan)
    airspeed = recording.channels.get("airspeed_mps")
    return np.fmax(over_ground, latest(airspeed, t_s) / 2) if airspeed else over_ground  # a wreck may lie in a wind


def _is_jolted(recording: Recording, t_s: np.ndarray) -> np.ndarray:
    """Within the last `SINKING_S`."""
    forces = [each for name in SPECIFIC_FORCE.split() if (each := recording.channels.get(name))]
    jolts_s = [each.t_s[np.abs(each.values) > HARD_JOLT_G * STANDARD_GRAVITY_MPS2] for each in forces]
    times_s = np.sort(np.concatenate([[], *jolts_s]))
    return times_s.searchsorted(t_s + STEP_S) > times_s.searchsorted(t_s - SINKING_S)
