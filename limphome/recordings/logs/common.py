"""The common channels (docs/channels.md): their names, and the ways in which a log's fields become them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from limphome.core.maths import RAD_PER_DEG
from limphome.core.units import unit_in_name
from limphome.recordings.clocks import longest_step_s, wrap
from limphome.recordings.logs.messages import Messages
from limphome.recordings.recording import Channel

GAUSS = 1e-4
VTOL_MODES = range(17, 24)  # ArduPlane's QSTABILIZE to QACRO
_TRIMS = {"PTCH_TRIM_DEG": RAD_PER_DEG, "TRIM_PITCH_CD": RAD_PER_DEG / 100}

POSITION = "north_m east_m altitude_m"
VELOCITY = "velocity_north_mps velocity_east_mps velocity_down_mps"
ATTITUDE = "roll_rad pitch_rad yaw_rad"
RATES = "roll_rate_radps pitch_rate_radps yaw_rate_radps"
SPECIFIC_FORCE = "specific_force_x_mps2 specific_force_y_mps2 specific_force_z_mps2"
MAGNETIC = "magnetic_x_t magnetic_y_t magnetic_z_t"
TILT_COMMAND = "roll_command_rad pitch_command_rad"
ATTITUDE_COMMAND = f"{TILT_COMMAND} yaw_command_rad"
SURFACE_COMMANDS = "aileron_command elevator_command rudder_command"
COMMON_CHANNELS = tuple(
    f"{POSITION} {VELOCITY} {ATTITUDE} {RATES} {SPECIFIC_FORCE} {MAGNETIC} airspeed_mps {ATTITUDE_COMMAND} "
    f"airspeed_command_mps altitude_command_m {SURFACE_COMMANDS} throttle_command".split()
)


def axes(template: str, each: Iterable[object] = range(3)) -> str:
    """Fields such as `q[0] q[1] q[2]`, from a template with {} for the axis."""
    return " ".join(map(template.format, each))


class Common:
    """Builds the common channels from a log's own. Of several ways to a channel, the first that works wins.

    Names and fields are given as space-separated words.
    """

    def __init__(self, own: Mapping[str, Channel]) -> None:
        self.own = own
        self.made: dict[str, Channel] = {}

    def fields(self, message: str, fields: str) -> list[Channel]:
        """These fields of a message, or nothing unless it has them all, on one clock."""
        found = [self.own[key] for field in fields.split() if (key := f"{message}.{field}") in self.own]
        is_whole = len(found) == len(fields.split()) and len({len(each.t_s) for each in found}) == 1
        return found if is_whole else []

    def put(self, name: str, t_s: np.ndarray, values: np.ndarray) -> None:
        unit = unit_in_name(name)
        self.made.setdefault(name, Channel(t_s, wrap(values) if unit == "rad" else values, unit))

    def take(self, names: str, message: str, fields: str, scale: float | Sequence[float] = 1) -> None:
        """Channels that are fields times a scale."""
        scales = scale if isinstance(scale, Sequence) else [scale] * len(names.split())
        for name, field, factor in zip(names.split(), self.fields(message, fields), scales, strict=False):
            if name not in self.made:
                values = field.values.astype(np.result_type(field.values, np.float32), copy=False)
                self.put(name, field.t_s, values if factor == 1 else values * factor)

    def take_quaternion(self, names: str, message: str, wxyz: str, *, ros_axes: bool = False) -> None:
        """Euler angles. With `ros_axes`, the quaternion turns forward-left-up into east-north-up."""
        if fields := self.fields(message, wxyz):
            w, x, y, z = (field.values.astype(float) for field in fields)
            roll = np.arctan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z)
            pitch = np.arcsin(np.clip(2 * (w * y - z * x), -1, 1))
            yaw = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
            angles = (roll, -pitch, math.pi / 2 - yaw) if ros_axes else (roll, pitch, yaw)
            for name, angle in zip(names.split(), angles, strict=True):
                self.put(name, fields[0].t_s, angle)

    def take_demand(self, name: str, measured: str, message: str, error: str, scale: float = 1) -> None:
        """A command that is logged only as an error: the error plus the latest measurement."""
        reading = self.made.get(measured) or self.own.get(measured)
        if reading and name not in self.made and (fields := self.fields(message, error)):
            demand = latest(reading, fields[0].t_s) + fields[0].values * scale
            known = np.isfinite(demand)
            if known.any():
                self.put(name, fields[0].t_s[known], demand[known])

    def take_servos(self, message: str, field: str, parameters: Mapping[str, float]) -> None:
        """ArduPlane's surface commands from pulse widths. `field` has {} for the output's number."""
        for name, function, usual in zip(SURFACE_COMMANDS.split(), (4, 19, 21), (1, 2, 4), strict=True):
            outputs = [n for n in range(1, 17) if parameters.get(f"SERVO{n}_FUNCTION") == function]
            if outputs:
                output, prefix = outputs[0], f"SERVO{outputs[0]}"
                sign = 1 - 2 * parameters.get(f"{prefix}_REVERSED", math.nan)
            elif parameters.get("ELEVON_MIXING") == 0 and not any(map(parameters.get, _OLD_MIXERS)):
                output, prefix = usual, f"RC{usual}"
                sign = parameters.get(f"{prefix}_REV", math.nan)
            else:
                continue
            low, trim, high = (parameters.get(f"{prefix}_{end}", math.nan) for end in ("MIN", "TRIM", "MAX"))
            for pulses in self.fields(message, field.format(output)):
                if low < trim < high and abs(sign) == 1:
                    command = sign * np.interp(pulses.values, [low, trim, high], [-1, 0, 1])
                    self.put(name, pulses.t_s, np.where(pulses.values > 0, command, np.nan))

    def add_pitch_trim(self, name: str, trim: Channel | None, is_hovering: Channel | None) -> None:
        """ArduPlane counts some pitches from level flight, not from the body axis, except in a hover."""
        if trim and (pitch := self.made.get(name)):
            offset = _held(trim, pitch.t_s) * (~_held(is_hovering, pitch.t_s) if is_hovering else 1)
            self.made[name] = Channel(pitch.t_s, (pitch.values + offset).astype(pitch.values.dtype), pitch.unit)

    def channels(self) -> dict[str, Channel]:
        """The common channels, then the log's own. Readings that are always zero mean that no sensor is there."""
        for names in ("airspeed_mps", MAGNETIC):
            if not any(self.made[name].values.any() for name in names.split() if name in self.made):
                self.made = {name: each for name, each in self.made.items() if name not in names.split()}
        return {name: self.made[name] for name in COMMON_CHANNELS if name in self.made} | dict(self.own)


_OLD_MIXERS = ("ELEVON_OUTPUT", "VTAIL_OUTPUT")


def parameters_in(
    logged: Messages | None, key: str, value: str, t_s: np.ndarray
) -> tuple[dict[str, float], Channel | None]:
    """The last value of each parameter, and the history of the pitch trim. `t_s` has the time of every record."""
    names, values, times = (logged.text(key), logged[value].tolist(), t_s[logged.places]) if logged else ([], [], [])
    return dict(zip(names, values, strict=True)), pitch_trim(names, values, times)


def pitch_trim(names: Iterable[str], values: Iterable[float], t_s: Iterable[float]) -> Channel | None:
    """ArduPlane's pitch in level flight, in radians, from each time that a parameter was logged."""
    logged = zip(names, values, t_s, strict=False)
    found = [(at_s, value * _TRIMS[name]) for name, value, at_s in logged if name in _TRIMS]
    return Channel(*np.nan_to_num(found).T) if found else None


def _held(setting: Channel, t_s: np.ndarray) -> np.ndarray:
    """A setting holds until it is logged again, and is taken to have held before it was first logged."""
    return setting.values[np.searchsorted(setting.t_s[1:], t_s, side="right")]


def latest(channel: Channel, t_s: np.ndarray) -> np.ndarray:
    """The channel's latest value at each time, and NaN before it starts or in a gap."""
    index = np.searchsorted(channel.t_s, t_s, side="right") - 1
    is_fresh = (index >= 0) & (t_s - channel.t_s[index] <= longest_step_s(channel.t_s))
    return np.where(is_fresh, channel.values[index], np.nan)
