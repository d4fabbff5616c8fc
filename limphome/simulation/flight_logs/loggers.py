"""A flight as a log would hold it: fewer channels than a trace, each on a slow and uneven clock of its own."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from limphome.core.units import unit_in_name
from limphome.recordings import Channel
from limphome.recordings.logs.common import ATTITUDE, RATES, SPECIFIC_FORCE, VELOCITY

OUTPUTS = ("aileron_command", "elevator_command", "rudder_command", "throttle_command")
CLOCK_ERROR = 0.002  # the deviation of a message's rate, by which samples slip past a detector's ticks


class Logger(NamedTuple):
    """Rates are in Hz. A message is stamped up to `jitter_s` after its values were taken."""

    imu_hz: float
    attitude_hz: float
    commands_hz: float
    position_hz: float
    surfaces_hz: float  # this and the next are 0 for commands that are not logged
    throttle_hz: float
    jitter_s: float


LOGGERS = {
    "alfa": Logger(10, 2.5, 10, 4, 0, 0, 0.06),  # a companion computer that listens to telemetry
    "telemetry": Logger(10, 10, 5, 3, 0, 5, 0.03),
    "slow telemetry": Logger(4, 4, 4, 2, 0, 4, 0.03),
    "onboard": Logger(25, 25, 25, 10, 25, 25, 0.0),
}


def logged(
    trace: Mapping[str, np.ndarray], style: str, has_pitot: bool, random: np.random.Generator
) -> dict[str, Channel]:
    """`trace` has the common channels, and the airspeed that the autopilot went by as `used_airspeed_mps`."""
    logger, t_s = LOGGERS[style], trace["t_s"]

    def message(rate_hz: float, values: Mapping[str, np.ndarray]) -> dict[str, Channel]:
        taken_s = np.arange(random.uniform(0, 1 / rate_hz), t_s[-1], (1 + random.normal(0, CLOCK_ERROR)) / rate_hz)
        ticks, stamps_s = t_s.searchsorted(taken_s), taken_s + random.uniform(0, logger.jitter_s, len(taken_s))
        return {name: Channel(stamps_s, each[ticks], unit_in_name(name)) for name, each in values.items()}

    def of(*names: str) -> dict[str, np.ndarray]:
        return {name: trace[name] for name in names}

    used_mps, wanted_mps = trace["used_airspeed_mps"], trace["airspeed_command_mps"]
    airspeed = {"airspeed_mps": used_mps} if has_pitot else {}
    commands = of("roll_command_rad", "pitch_command_rad", "airspeed_command_mps")
    if style == "alfa":
        commands |= {
            "mavros/nav_info/airspeed.measured": used_mps * has_pitot,
            "mavros/nav_info/errors.aspd_error": 100 * (wanted_mps - used_mps),
            "mavros/nav_info/errors.alt_error": random.uniform(-30, 30)
            + trace["altitude_command_m"]
            - trace["altitude_m"],
        }
    else:
        commands |= of("altitude_command_m")
    return (
        message(logger.imu_hz, of(*RATES.split(), *SPECIFIC_FORCE.split()))
        | message(logger.attitude_hz, of(*ATTITUDE.split()) | airspeed)
        | message(logger.commands_hz, commands)
        | message(logger.position_hz, of("north_m", "east_m", "altitude_m", *VELOCITY.split()))
        | (message(logger.surfaces_hz, of(*OUTPUTS[:3])) if logger.surfaces_hz else {})
        | (message(logger.throttle_hz, of(OUTPUTS[3])) if logger.throttle_hz else {})
    )
