"""What MAVROS topics mean. They come from a bag, or from ALFA's CSV exports of one.

ROS has earth axes east-north-up and body axes forward-left-up.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import RAD_PER_DEG
from limphome.recordings.clocks import wall_clock
from limphome.recordings.logs import alfa, common, flights
from limphome.recordings.logs.common import Common, axes
from limphome.recordings.recording import Channel, Recording, Span

Topics = dict[str, tuple[np.ndarray, ...]]  # for each `topic.field`, its stamps in ns and its values
_FLIP_Y_Z = (1, -1, -1)


def recording(topics: Topics, kind: str, title: str, losses: Sequence[str]) -> Recording:
    if not topics:
        raise InputError("it holds no message with numbers in it.")
    clocks = {id(stamps_ns): stamps_ns for stamps_ns, _ in topics.values()}
    middle_ns = np.median([np.median(stamps_ns) for stamps_ns in clocks.values()])
    rows = {key: _in_order(stamps_ns, middle_ns) for key, stamps_ns in clocks.items()}
    start_ns = min(clocks[key][order].min(initial=np.inf) for key, order in rows.items())
    times = {key: (clocks[key][order] - start_ns) / 1e9 for key, order in rows.items()}
    own = {
        name: Channel(times[id(stamps_ns)], values[rows[id(stamps_ns)]])
        for name, (stamps_ns, values) in topics.items()
        if len(times[id(stamps_ns)])
    }
    is_alfa = alfa.is_alfa(title, own)
    channels = _common_channels(own, is_alfa)
    result = Recording(channels, format=kind, losses=tuple(losses), started_at=wall_clock(start_ns / 1e9))
    return alfa.labelled(result, title, start_ns / 1e9) if is_alfa else replace(result, flights_s=_flights(channels))


def _flights(channels: dict[str, Channel]) -> tuple[Span, ...] | None:
    landed = next((each for name, each in channels.items() if name.endswith("extended_state.landed_state")), None)
    if landed and landed.values.all():  # 0 is undefined, and 1 on the ground
        return flights.from_flag(landed.t_s, landed.values > 1) or None
    return flights.from_motion(channels) or None  # what never flies may be a boat


def _in_order(stamps_ns: np.ndarray, middle_ns: float) -> np.ndarray | slice:
    """The rows that put stamps in order, without any that damage has moved by more than a week."""
    is_sane = np.abs(stamps_ns - middle_ns) < 7 * 86400e9
    if is_sane.all() and (np.diff(stamps_ns) >= 0).all():
        return slice(None)
    order = np.argsort(stamps_ns, kind="stable")
    return order[is_sane[order]]


def _common_channels(own: dict[str, Channel], is_alfa: bool) -> dict[str, Channel]:
    nodes = sorted({name.partition("mavros/")[0] + "mavros/" for name in own if "mavros/" in name})
    if len(nodes) != 1:  # with several vehicles in a bag, none has the common names
        return own
    made, node = Common(own), nodes[0]
    for topic in ("imu/data_raw", "imu/data"):
        made.take(common.RATES, node + topic, axes("angular_velocity.{}", "xyz"), _FLIP_Y_Z)
        made.take(common.SPECIFIC_FORCE, node + topic, axes("linear_acceleration.{}", "xyz"), _FLIP_Y_Z)
    for topic, field in (("imu/data", "orientation"), ("local_position/pose", "pose.orientation")):
        made.take_quaternion(common.ATTITUDE, node + topic, axes(field + ".{}", "wxyz"), ros_axes=True)
    if field_x := made.fields(node + "imu/mag", "magnetic_field.x"):
        # Early MAVROS multiplied ArduPilot's milligauss by 1000, and called the result tesla.
        tesla = 1e-10 if np.abs(field_x[0].values).max() > 1 else 1
        made.take(common.MAGNETIC, node + "imu/mag", axes("magnetic_field.{}", "xyz"), (tesla, -tesla, -tesla))
    made.take(common.POSITION, node + "local_position/pose", axes("pose.position.{}", "yxz"))
    made.take("altitude_m", node + "global_position/rel_alt", "data")
    for topic in ("local_position/velocity_local", "local_position/velocity"):
        made.take(common.VELOCITY, node + topic, axes("twist.linear.{}", "yxz"), (1, 1, -1))
    made.take("airspeed_mps", node + "vfr_hud", "airspeed")
    target = node + "setpoint_raw/target_attitude"
    made.take_quaternion(common.ATTITUDE_COMMAND, target, axes("orientation.{}", "wxyz"), ros_axes=True)
    # The nav_info topics are ALFA's additions to MAVROS, in degrees and north-east-down.
    for angle in ("roll", "pitch", "yaw"):
        made.take(f"{angle}_rad {angle}_command_rad", f"{node}nav_info/{angle}", "measured commanded", RAD_PER_DEG)
    made.take(common.VELOCITY, node + "nav_info/velocity", "meas_x meas_y meas_z")
    made.take("airspeed_mps airspeed_command_mps", node + "nav_info/airspeed", "measured commanded")
    if not is_alfa:  # ALFA's throttle is read after the fault is injected, so it is no command
        made.take("throttle_command", node + "vfr_hud", "throttle")
    return made.channels()
