"""From a log's channels to the signals that the checks read."""

import math
from collections.abc import Sequence

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.recordings import Recording

RATE_HZ = 10.0
MOTION = (
    "roll_rad",
    "pitch_rad",
    "roll_rate_radps",
    "pitch_rate_radps",
    "yaw_rate_radps",
    "specific_force_x_mps2",
    "specific_force_y_mps2",
    "specific_force_z_mps2",
    "roll_command_rad",
    "pitch_command_rad",
)
ROLL, PITCH, ROLL_RATE, PITCH_RATE, YAW_RATE = range(5)
ALFA_SPEED = ("mavros/nav_info/airspeed.measured", "mavros/nav_info/errors.aspd_error")  # m/s, and cm/s too slow
COMMON_SPEED = ("airspeed_mps", "airspeed_command_mps")

LONGEST_HOLD = 5  # samples for which the last reading stands in for a missing one
TRUST = 0.8  # the share of the way to a fresh attitude reading that the estimate moves
# Past these, autopilots limit the rate or the throttle that they ask for.
MOST_ATTITUDE_ERROR_RAD, MOST_SPEED_ERROR_MPS, MOST_BANK_RAD = 0.8, 8.0, 1.1

SignalArrays = dict[str, np.ndarray]  # each (runs, samples)


def channels_for(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """`MOTION`, and a pair for the airspeed if every recording has it."""
    pairs = (ALFA_SPEED, COMMON_SPEED)
    shared = (pair for pair in pairs if all(set(pair) <= set(each.channels) for each in recordings))
    return MOTION + next(shared, ())


class Conditioner:
    """Bridges short dropouts, brings slow attitude readings up to date with the gyros, and names the signals."""

    def __init__(self, channels: Sequence[str], runs: int) -> None:
        self._speed = tuple(channels[len(MOTION) :])
        self._latest = np.full((runs, len(channels)), np.nan)
        self._missing = np.zeros((runs, len(channels)), np.int64)
        self._attitude = np.full((runs, 2), np.nan)

    def signals(self, samples: np.ndarray) -> SignalArrays:
        values = samples.astype(np.float64, order="C")
        _condition(values, self._latest, self._missing, self._attitude)
        roll, pitch, p, q, r, forward, side, down, roll_command, pitch_command, *speed = values.swapaxes(0, 1)
        airspeed, too_slow = speed or np.zeros((2, *roll.shape))
        too_slow = too_slow / 100 if self._speed == ALFA_SPEED else too_slow - airspeed
        too_slow = _limited(too_slow, MOST_SPEED_ERROR_MPS)
        roll_error = _limited(roll_command - roll, MOST_ATTITUDE_ERROR_RAD)
        return {
            "roll_error": roll_error,
            "roll_error_by_speed": roll_error * too_slow,  # the ailerons' gain and effect change with speed
            "pitch_error": _limited(pitch_command - pitch, MOST_ATTITUDE_ERROR_RAD),
            "speed_error": too_slow,
            "pitch_command": pitch_command,
            "roll": roll,
            "pitch": pitch,
            "turn_load": np.tan(_limited(roll, MOST_BANK_RAD)) ** 2,  # the induced drag that a turn adds
            "roll_rate": p,
            "pitch_rate": q,
            "yaw_rate": r,
            "forward_force": forward,
            "side_force": side,
            "down_force": down,
            "has_pitot": (airspeed > 0).astype(float),
        }


def _limited(values: np.ndarray, most: float) -> np.ndarray:
    return np.clip(values, -most, most)


@kernel
def _condition(values: np.ndarray, latest: np.ndarray, missing: np.ndarray, attitude: np.ndarray) -> None:
    for run in range(len(values)):
        for index in range(values.shape[2]):
            now, before, angles = values[run, :, index], latest[run], attitude[run]
            for channel in range(len(now)):
                is_missing = math.isnan(now[channel]) or math.isinf(now[channel])
                missing[run, channel] = missing[run, channel] + 1 if is_missing else 0
                if is_missing:
                    now[channel] = before[channel] if missing[run, channel] <= LONGEST_HOLD else math.nan
            _follow_attitude(angles, now, before)
            before[:] = now
            now[ROLL], now[PITCH] = angles[ROLL], angles[PITCH]


@inline
def _follow_attitude(angles: np.ndarray, now: np.ndarray, before: np.ndarray) -> None:
    """Integrate the Euler rates, and correct by each reading that is new."""
    p = (now[ROLL_RATE] + before[ROLL_RATE]) / 2
    q = (now[PITCH_RATE] + before[PITCH_RATE]) / 2
    r = (now[YAW_RATE] + before[YAW_RATE]) / 2
    sine, cosine = math.sin(angles[ROLL]), math.cos(angles[ROLL])
    angles[ROLL] += (p + (q * sine + r * cosine) * math.tan(angles[PITCH])) / RATE_HZ
    angles[PITCH] += (q * cosine - r * sine) / RATE_HZ
    for axis in (ROLL, PITCH):
        if math.isnan(angles[axis]) or math.isnan(now[axis]):
            angles[axis] = now[axis]
        elif now[axis] != before[axis]:
            angles[axis] += TRUST * (now[axis] - angles[axis])
