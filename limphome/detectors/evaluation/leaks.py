"""The channels that a method under evaluation may see.

In ALFA, the servo outputs and the throttle are read after the fault is injected. Where there is an emergency
route, the roll and yaw commands and the route errors change at the onset. Position, pressure, temperature,
the magnetic field and message counters tell one flight from another. So only listed channels are let through.
"""

from dataclasses import replace
from fnmatch import fnmatchcase

from limphome.core.errors import InputError
from limphome.recordings import Recording
from limphome.recordings.logs.alfa import FLIGHT_NAME

ALFA_CHANNELS = (
    "velocity_*_mps",
    "roll_rad",
    "pitch_rad",
    "yaw_rad",
    "*_rate_radps",
    "specific_force_?_mps2",
    "airspeed_mps",
    "pitch_command_rad",
    "mavros/imu/data*.orientation.?",
    "mavros/imu/data*.angular_velocity.?",
    "mavros/imu/data*.linear_acceleration.?",
    "mavros/nav_info/roll.measured",
    "mavros/nav_info/pitch.commanded",
    "mavros/nav_info/pitch.measured",
    "mavros/nav_info/velocity.meas_?",
    "mavros/nav_info/airspeed.measured",
    "mavros/nav_info/errors.alt_error",
    "mavros/nav_info/errors.aspd_error",
)
ROLL_COMMAND = "roll_command_rad"


def is_alfa(recording: Recording) -> bool:
    """By its name, its group or its topics, since a copy or a manifest may keep only one of them."""
    return (
        bool(FLIGHT_NAME.search(recording.source + recording.group))
        or recording.group.startswith("ALFA")
        or any("mavros/nav_info/" in name for name in recording.channels)
    )


def has_emergency_route(recording: Recording) -> bool:
    return "with_emr_traj" in recording.source


def without_leaks(recording: Recording, keep_roll_command: bool) -> Recording:
    """Without what only a simulator knows, and for an ALFA flight with nothing but `ALFA_CHANNELS`."""
    allowed = ["*"] if not is_alfa(recording) else [*ALFA_CHANNELS, *[ROLL_COMMAND] * keep_roll_command]
    kept = {
        name: channel
        for name, channel in recording.channels.items()
        if not name.startswith("true.") and any(fnmatchcase(name, pattern) for pattern in allowed)
    }
    if not kept:
        raise InputError(
            f"Every channel chosen from {recording.name} gives its label away or identifies the flight: "
            f"{', '.join(recording.channels)}."
        )
    return replace(recording, channels=kept)
