"""From whichever channels a log has to the signals that its relations read.

What the autopilot works a command out from stands in for it: the attitude errors for the ailerons and elevator, and the
demand for energy for a throttle that is not logged. A command that is obeyed is therefore no evidence. Logged surface
commands would serve worse: at a log's rates they are mostly the rate loops' answers to gusts.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import GRAVITY_MPS2, approach, clip, wrap
from limphome.core.records import Floats, Record, Records
from limphome.recordings.logs.common import RATES, SPECIFIC_FORCE, TILT_COMMAND
from limphome.recordings.logs.control import Control

RATE_HZ, DT_S = 10.0, 0.1
MOTION = ("roll_rad", "pitch_rad", *f"{RATES} {SPECIFIC_FORCE} {TILT_COMMAND}".split())
COMMON_SPEED = ("airspeed_mps", "airspeed_command_mps")
ALFA_SPEED = ("mavros/nav_info/airspeed.measured", "mavros/nav_info/errors.aspd_error")  # m/s, and cm/s too slow
THROTTLE, CONTROL = "throttle_command", "control_command"
INPUTS = (*MOTION, *COMMON_SPEED, *ALFA_SPEED, THROTTLE, CONTROL)
ROLL, PITCH, P, Q, R, FORWARD, SIDE, DOWN, ROLL_COMMAND, PITCH_COMMAND = range(10)
AIRSPEED, AIRSPEED_COMMAND, ALFA_AIRSPEED, ALFA_ERROR, THROTTLE_COMMAND, IN_CONTROL = range(10, 16)
_COMMANDS = ("engine", "ailerons", "elevator", "rudder")
_PRESENT = (
    *("roll_rate", "pitch_rate", "yaw_rate", "forward_force", "side_force", "load"),
    *("overspeed", "speed_error", "turn_load", "roll_error_sum", "pitch_error_sum", "climb_demand"),
    *("roll_demand", "engine_is_trusted", "upset", "gustiness", "throttle_driver", "surface_driver"),
)
_DERIVED = (*_PRESENT, *_COMMANDS)
_EARLIER = ("forward_force", "load", "overspeed", "turn_load", "speed_error", "climb_demand", "engine")
_AGES = {  # in samples: a block ago, and before any sudden loss of thrust began
    **{f"last_{name}": (name, 2) for name in ("roll_rate", "pitch_rate", "load", "side_force", "roll_demand")},
    **{f"earlier_{name}": (name, 10) for name in _EARLIER},
}
CONDITIONS = (*_PRESENT, *_AGES)

LONGEST_HOLD = 5  # samples for which the last reading stands in for a missing one
LONGEST_REPEAT = 1  # of the gyro's readings, in what is judged
SETTLING = 5  # samples, after a start or a gap
ENGINE_SETTLING = 80  # likewise. An autopilot that takes over may close the throttle at once
TRUST = 0.6  # the share of the way to a fresh attitude reading that the estimate moves
FULL_ERROR_RAD = 0.8  # past this, autopilots limit the rate that they ask for
MOST_SPEED_ERROR_MPS, MOST_BANK_RAD, USUAL_SPEED_MPS = 7.0, 1.1, 18.0
ATTITUDE_LAG_S = 0.5  # the usual time constant of an attitude loop
LEVEL_THROTTLE, THROTTLE_PER_RAD, THROTTLE_PER_LOAD, THROTTLE_PER_MPS = 0.4, 1.2, 0.12, 0.05
USUAL_SPEED_LAG_S, SPEED_LAG_S, TRIM_LAG_S, CLIMB_LAG_S = 30.0, 6.0, 6.0, 2.0
GUST_LAG_S = 2.0


class Driver(IntEnum):
    """What is taken for a part's command."""

    UNKNOWN = 0  # a pilot moves it
    LOGGED = 1
    WITH_PITOT = 2  # the autopilot's demand. Its gains follow the airspeed, and its throttle the total energy
    WITHOUT_PITOT = 3  # likewise. Its throttle follows the pitch command


class Conditioning(Record):
    count: int  # of samples since a start or a gap
    stale: int  # for how many the gyro has said nothing new
    latest: Annotated[Floats, len(INPUTS)]
    before: Annotated[Floats, len(INPUTS)]
    missing: Annotated[Floats, len(INPUTS)]  # for how many samples
    roll_rad: float
    pitch_rad: float
    speed_gain_mps: float  # of late, by the accelerometer
    usual_surge_mps2: float
    roll_error_sum: float
    pitch_error_sum: float
    climb_demand_rad: float
    gust_variance: float
    upset_mps: float  # how far the speed error has lately been past what autopilots act on


class Conditioner:
    """Takes `channels`, which are `MOTION` and any others of `INPUTS`."""

    def __init__(self, channels: Sequence[str], runs: int) -> None:
        self._places, self._states = np.array([INPUTS.index(name) for name in channels]), Conditioning.zeros(runs)
        self._states["latest"] = np.nan
        self._recent = np.full((runs, len(_DERIVED), max(age for _, age in _AGES.values())), np.nan, np.float32)

    def signals(self, samples: np.ndarray) -> np.ndarray:
        """(runs, the channels of the relations, samples). They are NaN wherever the aircraft cannot be judged."""
        inputs = np.full((len(samples), samples.shape[2], len(INPUTS)), np.nan)
        inputs[:, :, self._places] = samples.swapaxes(1, 2)
        signals = np.full((len(samples), len(_DERIVED), samples.shape[2]), np.nan, np.float32)
        _condition(self._states, inputs, signals)
        stream, kept = np.dstack([self._recent, signals]), self._recent.shape[2]
        self._recent = stream[:, :, -kept:]
        aged = np.stack([stream[:, _DERIVED.index(name), kept - age : -age] for name, age in _AGES.values()], axis=1)
        return np.hstack([signals[:, : len(_PRESENT)], aged, signals[:, len(_PRESENT) :]])


@kernel
def _condition(states: Records[Conditioning], inputs: np.ndarray, signals: np.ndarray) -> None:
    for run in range(len(states)):
        state = states[run]
        for index in range(inputs.shape[1]):
            is_whole = _bridge_dropouts(state, inputs[run, index])
            state.count = state.count + 1 if is_whole and state.latest[IN_CONTROL] != Control.NONE.value else 0
            if state.count:
                _follow_attitude(state)
                _derive(state, signals[run, :, index])
            if state.count < SETTLING or state.stale > LONGEST_REPEAT:
                signals[run, :, index] = np.nan


@inline
def _bridge_dropouts(state: Conditioning, readings: np.ndarray) -> bool:
    """Returns whether all of `MOTION` is known."""
    is_whole = True
    for channel, reading in enumerate(readings):
        state.before[channel] = state.latest[channel]
        state.missing[channel] = state.missing[channel] + 1 if math.isnan(reading) or math.isinf(reading) else 0
        if not 0 < state.missing[channel] <= LONGEST_HOLD:
            state.latest[channel] = math.nan if state.missing[channel] else reading
        is_whole &= channel > PITCH_COMMAND or not math.isnan(state.latest[channel])
    is_new = state.latest[P] != state.before[P] or state.latest[Q] != state.before[Q]
    state.stale = 0 if is_new else state.stale + 1
    return is_whole and state.stale <= LONGEST_HOLD


@inline
def _follow_attitude(state: Conditioning) -> None:
    """The gyros bring slow attitude readings up to date."""
    now, before = state.latest, state.before
    if state.count == 1:
        state.roll_rad, state.pitch_rad = now[ROLL], now[PITCH]
        return
    p, q, r = (now[P] + before[P]) / 2, (now[Q] + before[Q]) / 2, (now[R] + before[R]) / 2
    sine, cosine = math.sin(state.roll_rad), math.cos(state.roll_rad)
    state.roll_rad += (p + (q * sine + r * cosine) * math.tan(state.pitch_rad)) * DT_S
    state.pitch_rad += (q * cosine - r * sine) * DT_S
    if now[ROLL] != before[ROLL] or now[PITCH] != before[PITCH]:
        state.roll_rad = wrap(state.roll_rad + TRUST * wrap(now[ROLL] - state.roll_rad))
        state.pitch_rad += TRUST * (now[PITCH] - state.pitch_rad)


@inline
def _smoothed(state: Conditioning, value: float, towards: float, lag_s: float) -> float:
    """A low-pass filter that starts as a plain mean."""
    return towards if state.count == 1 else approach(value, towards, DT_S, min(lag_s, state.count * DT_S))


@inline
def _follow_speed(state: Conditioning) -> tuple[float, float, bool]:
    """The airspeed's share over the usual, how far it is under its command, and whether a pitot says so."""
    now = state.latest
    surge_mps2 = now[FORWARD] - GRAVITY_MPS2 * math.sin(state.pitch_rad)
    state.usual_surge_mps2 = _smoothed(state, state.usual_surge_mps2, surge_mps2, USUAL_SPEED_LAG_S)
    gain_mps = (surge_mps2 - state.usual_surge_mps2) * SPEED_LAG_S
    state.speed_gain_mps = approach(state.speed_gain_mps, gain_mps, DT_S, SPEED_LAG_S) if state.count > 1 else 0.0
    airspeed_mps, error_mps = now[AIRSPEED], now[AIRSPEED_COMMAND] - now[AIRSPEED]
    if not math.isnan(now[ALFA_ERROR]):  # without a pitot, this is against the autopilot's own estimate
        airspeed_mps, error_mps = now[ALFA_AIRSPEED], now[ALFA_ERROR] / 100
    has_pitot = airspeed_mps > 0
    if not has_pitot:
        airspeed_mps = USUAL_SPEED_MPS + (state.speed_gain_mps if math.isnan(error_mps) else -error_mps)
    error_mps = -state.speed_gain_mps if math.isnan(error_mps) else error_mps
    excess_mps = max(abs(error_mps) - MOST_SPEED_ERROR_MPS, 0.0)
    state.upset_mps = max(_smoothed(state, state.upset_mps, excess_mps, GUST_LAG_S), excess_mps)
    overspeed = max(airspeed_mps / USUAL_SPEED_MPS - 1, -0.5)
    return overspeed, clip(error_mps, -MOST_SPEED_ERROR_MPS, MOST_SPEED_ERROR_MPS), has_pitot


@inline
def _derive(state: Conditioning, out: np.ndarray) -> None:
    now = state.latest
    overspeed, speed_error_mps, has_pitot = _follow_speed(state)
    bank_rad = clip(state.roll_rad, -MOST_BANK_RAD, MOST_BANK_RAD)
    turn_load = math.tan(bank_rad) ** 2  # the induced drag that a turn adds
    roll_error = clip(wrap(now[ROLL_COMMAND] - state.roll_rad) / FULL_ERROR_RAD, -1.0, 1.0)
    pitch_error = clip((now[PITCH_COMMAND] - state.pitch_rad) / FULL_ERROR_RAD, -1.0, 1.0)
    turn_radps = GRAVITY_MPS2 / (USUAL_SPEED_MPS * (1 + overspeed)) * math.tan(bank_rad) * math.sin(bank_rad)
    if state.count == 1:
        state.roll_error_sum = state.pitch_error_sum = 0.0
    state.roll_error_sum = approach(state.roll_error_sum, roll_error, DT_S, TRIM_LAG_S)
    state.pitch_error_sum = approach(state.pitch_error_sum, pitch_error, DT_S, TRIM_LAG_S)
    state.climb_demand_rad = _smoothed(state, state.climb_demand_rad, now[PITCH_COMMAND], CLIMB_LAG_S)
    jolt_mps2 = now[DOWN] - state.before[DOWN] if state.count > 1 else 1.0
    state.gust_variance = _smoothed(state, state.gust_variance, jolt_mps2**2, GUST_LAG_S)

    stand_in = Driver.WITH_PITOT.value if has_pitot else Driver.WITHOUT_PITOT.value
    throttle, throttle_driver = now[THROTTLE_COMMAND], Driver.LOGGED.value
    if math.isnan(throttle):
        throttle = LEVEL_THROTTLE + THROTTLE_PER_RAD * now[PITCH_COMMAND] + THROTTLE_PER_LOAD * turn_load
        throttle += THROTTLE_PER_MPS * speed_error_mps * has_pitot
        throttle_driver = Driver.UNKNOWN.value if now[IN_CONTROL] == Control.ATTITUDE.value else stand_in
    elevator = pitch_error + ATTITUDE_LAG_S * turn_radps / FULL_ERROR_RAD
    signals = (
        *(now[P], now[Q], now[R], now[FORWARD], now[SIDE], -now[DOWN] / GRAVITY_MPS2),
        *(overspeed, speed_error_mps, turn_load, state.roll_error_sum, state.pitch_error_sum, state.climb_demand_rad),
        *(
            roll_error,
            1.0 * (state.count > ENGINE_SETTLING),
            state.upset_mps,
            math.sqrt(state.gust_variance),
            float(throttle_driver),
            float(stand_in),
        ),
        *(clip(throttle, 0.0, 1.0), roll_error, elevator, 0.0),
    )
    for index, value in enumerate(signals):
        out[index] = value
