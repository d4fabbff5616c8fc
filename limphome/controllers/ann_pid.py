"""The ANN-PID: one tanh neuron whose weights are the three PID gains, trained as it runs.

The output is u = tanh(kp·e + ki·∫e + kd·ė), from -1 to 1. Gradient descent on e²/2 moves each gain by
η · e · e_j · (1 - u²) · ∂m/∂u. The plant's Jacobian ∂m/∂u is taken by its sign, which is positive here. Since
u acts on the rate and not on the angle, e is looked ahead by that rate. Descent alone only ever raises the
gains, so they also leak back to their start, fall when the output starts to hunt, and stay within bounds.
With `learns` off, this is a plain PID under the same tanh.
"""

import math
from collections.abc import Sequence

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import approach, clip
from limphome.core.records import Record, Records, fill

LOWEST_GAIN, HIGHEST_GAIN = 0.4, 4.0  # as multiples of the start
LEARNING_RATE = 1.0  # per response time, for gains and errors scaled to their usual size
LEAK = 0.01  # per response time
HUNTING_LEVEL = 0.15  # the output's mean swing about its trend, beyond which the gains fall
BACK_OFF = 2.0


class Pid(Record):
    kp: float
    ki: float
    kd: float
    start_kp: float
    start_ki: float
    start_kd: float
    band: float  # the error within which the gains are held
    response_s: float  # about the loop's rise time
    learns: bool
    integral: float
    output: float
    trend: float  # the output, low-pass filtered
    swing: float  # the output's mean distance from its trend


def set_up_pid(pid: Pid, gains: Sequence[float], band: float, response_s: float, learns: bool) -> None:
    kp, ki, kd = gains
    fill(pid, kp=kp, ki=ki, kd=kd, start_kp=kp, start_ki=ki, start_kd=kd)
    fill(pid, band=band, response_s=response_s, learns=learns)


def gain_channels(pids: Records[Pid], loop: str) -> dict[str, np.ndarray]:
    return {f"{loop}_pid.{gain}": pids[gain] for gain in ("kp", "ki", "kd")}


@inline
def restart_pid(pid: Pid) -> None:
    pid.kp, pid.ki, pid.kd, pid.integral = pid.start_kp, pid.start_ki, pid.start_kd, 0.0


@inline
def step_pid(pid: Pid, error: float, error_rate: float, shortfall: float, dt_s: float) -> float:
    """`shortfall` has the sign of any output that the actuators could not deliver last time, or is zero."""
    is_saturated = shortfall * error > 0 or (abs(pid.output) > 0.95 and pid.output * error > 0)
    if not is_saturated:
        pid.integral += error * dt_s
    total = pid.kp * error + pid.ki * pid.integral + pid.kd * error_rate
    pid.output = 1 - 2 / (1 + math.exp(2 * clip(total, -20.0, 20.0)))  # tanh, at half its cost
    if pid.learns:
        _learn(pid, error, error_rate, is_saturated, dt_s)
    return pid.output


@inline
def _learn(pid: Pid, error: float, error_rate: float, is_saturated: bool, dt_s: float) -> None:
    pid.trend = approach(pid.trend, pid.output, dt_s, pid.response_s)
    pid.swing = approach(pid.swing, abs(pid.output - pid.trend), dt_s, 4 * pid.response_s)
    pace = dt_s / pid.response_s
    decay = 1 - pace * BACK_OFF * max(pid.swing - HUNTING_LEVEL, 0.0)
    is_outside_band = abs(error) > pid.band
    if decay == 1 and not is_outside_band:
        return
    descent = 0.0
    if is_outside_band and not is_saturated:
        coming_error = pid.start_kp * error + pid.start_kd * error_rate
        descent = pace * LEARNING_RATE * coming_error * (1 - pid.output**2)
    pid.kp = _move(pid.kp, pid.start_kp, descent * error, decay, pace)
    pid.kd = _move(pid.kd, pid.start_kd, descent * error_rate, decay, pace)
    # Less damping would make hunting worse, so kd keeps the damping ratio that the loop started with.
    pid.kd = max(pid.kd, pid.start_kd * math.sqrt(max(pid.kp / max(pid.start_kp, 1e-12), 1.0)))
    pid.ki = _move(pid.ki, pid.start_ki, descent * pid.integral, decay, pace)


@inline
def _move(gain: float, start: float, gradient: float, decay: float, pace: float) -> float:
    gain = gain * decay + start * start * gradient + pace * LEAK * (start - gain)
    return clip(gain, LOWEST_GAIN * start, HIGHEST_GAIN * start)
