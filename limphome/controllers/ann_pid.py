"""The ANN-PID: one tanh neuron whose weights are the three PID gains, trained as it runs.

The output is u = tanh(kp·e + ki·∫e + kd·ė), from -1 to 1. The weights descend, in normalised steps, towards those
that give the identified plant the response of a reference model: as quick as its lag allows, and well damped.
Each step is scaled by how much the loop is excited and how well the plant is known, so noise moves nothing.
If the output hunts, raised gains also fall back at once. With `learns` off, this is a plain PID under the same tanh.
"""

import math
from collections.abc import Sequence

import numpy as np

from limphome.controllers.identification import EXCITING_MOVE, LEAST_FIT, PlantEstimate, forget_plant, identify
from limphome.core.compiled import inline
from limphome.core.maths import approach, clip
from limphome.core.records import Record, Records, fill

LOWEST_GAIN, HIGHEST_GAIN = 0.2, 16.0  # of kp, as multiples of its start
RISING_RATE, FALLING_RATE = 1.0, 0.3  # for each response time; disturbances bias the estimate towards low gains
GOOD_FIT = 0.85
LARGEST_STEP = 3.0  # no step aims further than this multiple of the present kp
# The reference model. Its bandwidth is 1 / (lag + margin), and the rest is in multiples of that.
LAG_MARGIN = 0.11  # in response times
RATE_CROSSOVER, ANGLE_CROSSOVER, INTEGRAL_CORNER = 0.95, 0.33, 0.02
DAMPING_CREDIT = 0.45  # the plant's own damping allows a quicker angle loop
# The output's mean swing about its trend: from the first it excites the plant, and from the second the gains fall.
EXCITING_SWING, HUNTING_SWING = 0.1, 0.2
BACK_OFF = 4.0


class Pid(Record):
    kp: float
    ki: float
    kd: float
    start_kp: float
    start_ki: float
    start_kd: float
    response_s: float  # about the rise time with the starting gains
    highest_gain: float
    learns: bool
    integral: float
    output: float
    trend: float  # the output, low-pass filtered
    swing: float  # the output's mean distance from its trend
    plant: PlantEstimate


def set_up_pid(
    pid: Pid, gains: Sequence[float], band: float, response_s: float, damping_per_s: float, learns: bool
) -> None:
    """A move of the command that is well within `band` is taken for noise."""
    kp, ki, kd = gains
    fill(pid, kp=kp, ki=ki, kd=kd, start_kp=kp, start_ki=ki, start_kd=kd, response_s=response_s, learns=learns)
    pid["highest_gain"] = HIGHEST_GAIN
    fill(pid["plant"], least_move=EXCITING_MOVE * band, damping_per_s=max(damping_per_s, 0.0))


def gain_channels(pids: Records[Pid], loop: str) -> dict[str, np.ndarray]:
    return {f"{loop}_pid.{gain}": pids[gain] for gain in ("kp", "ki", "kd")}


@inline
def restart_pid(pid: Pid) -> None:
    pid.kp, pid.ki, pid.kd, pid.integral = pid.start_kp, pid.start_ki, pid.start_kd, 0.0
    forget_plant(pid.plant)


@inline
def calm_pid(pid: Pid, dt_s: float) -> None:
    """In place of training, where what was learnt does not hold: raised gains go back to their start."""
    if pid.kp > pid.start_kp:
        _descend(pid, (pid.start_kp, pid.start_ki, pid.start_kd), dt_s / pid.response_s)


@inline
def quickening(pid: Pid) -> float:
    """From 0 at the starting gains, towards 1 as they grow."""
    return 1 - pid.start_kp / pid.kp if pid.kp > pid.start_kp else 0.0


@inline
def step_pid(pid: Pid, error: float, error_rate: float, shortfall: float, dt_s: float) -> float:
    """`shortfall` is the part of the last output that the actuators could not deliver."""
    is_saturated = shortfall * error > 0 or (abs(pid.output) > 0.95 and pid.output * error > 0)
    if not is_saturated:
        pid.integral += error * dt_s
    total = pid.kp * error + pid.ki * pid.integral + pid.kd * error_rate
    pid.output = 1 - 2 / (1 + math.exp(2 * clip(total, -20.0, 20.0)))  # tanh, at half its cost
    return pid.output


@inline
def train_pid(pid: Pid, command_rad: float, rate_radps: float, shortfall: float, dt_s: float) -> None:
    """Learn from what the last output did. Call it before each step."""
    if not pid.learns:
        return
    plant, pace = pid.plant, dt_s / pid.response_s
    pid.trend = approach(pid.trend, pid.output, dt_s, pid.response_s)
    pid.swing = approach(pid.swing, abs(pid.output - pid.trend), dt_s, 4 * pid.response_s)
    hunting = clip((pid.swing - EXCITING_SWING) / (HUNTING_SWING - EXCITING_SWING), 0.0, 1.0)
    identify(plant, command_rad, pid.output - shortfall, rate_radps, hunting, pid.response_s, dt_s)
    trust = plant.excitation * min((plant.fit - LEAST_FIT) / (GOOD_FIT - LEAST_FIT), 1.0)
    if pid.swing > HUNTING_SWING and pid.kp > pid.start_kp:
        _descend(pid, (pid.start_kp, pid.start_ki, pid.start_kd), pace * BACK_OFF * (pid.swing - HUNTING_SWING))
    if trust > 0:
        aim = _reference_gains(plant, pid.response_s)
        _descend(pid, aim, pace * trust * (RISING_RATE if aim[0] > pid.kp else FALLING_RATE))


@inline
def _reference_gains(plant: PlantEstimate, response_s: float) -> tuple[float, float, float]:
    bandwidth_radps = 1 / (plant.lag_s + LAG_MARGIN * response_s)
    kd = RATE_CROSSOVER * bandwidth_radps / plant.gain
    kp = kd * (ANGLE_CROSSOVER * bandwidth_radps + DAMPING_CREDIT * min(plant.damping_per_s, 2 * bandwidth_radps))
    return kp, INTEGRAL_CORNER * bandwidth_radps * kp, kd


@inline
def _descend(pid: Pid, aim: tuple[float, float, float], step: float) -> None:
    """Within the bounds, and with no jump in the integral's share of the output."""
    kp, ki, kd = aim
    bounded = clip(kp, LOWEST_GAIN * pid.start_kp, min(pid.highest_gain * pid.start_kp, LARGEST_STEP * pid.kp))
    scale, held, step = bounded / (kp + 1e-30), pid.ki * pid.integral, min(step, 1.0)
    pid.kp += step * (bounded - pid.kp)
    pid.ki += step * (scale * ki - pid.ki)
    pid.kd += step * (scale * kd - pid.kd)
    pid.integral = held / (pid.ki + 1e-30)
