"""A small TOML file that says which of a user's columns are which of our channels."""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from limphome.core.errors import InputError, suggest
from limphome.core.maths import FOOT_M, KNOT_MPS, RAD_PER_DEG, RADPS_PER_RPM
from limphome.core.typed_files import Document, Positive, TomlTable, read_text, read_toml, validate
from limphome.core.units import STANDARD_GRAVITY_MPS2, standard, unit_in_name
from limphome.recordings.clocks import wrap
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Channel, Recording

EARTH_RADIUS_M, FLATTENING = 6_378_137.0, 1 / 298.257223563  # WGS 84
SIZES = {  # by our unit, that of each other
    "m": {"mm": 1e-3, "cm": 1e-2, "km": 1e3, "ft": FOOT_M},
    "m/s": {"cm/s": 1e-2, "mm/s": 1e-3, "km/h": 1 / 3.6, "ft/s": FOOT_M, "fpm": FOOT_M / 60, "mph": 0.44704}
    | dict.fromkeys(("kn", "kt", "kts", "knots"), KNOT_MPS),
    "m/s^2": {"g": STANDARD_GRAVITY_MPS2, "mg": STANDARD_GRAVITY_MPS2 / 1000, "ft/s^2": FOOT_M, "mm/s^2": 1e-3},
    "rad": {"deg": RAD_PER_DEG, "cdeg": RAD_PER_DEG / 100},
    "rad/s": {"deg/s": RAD_PER_DEG, "rpm": RADPS_PER_RPM} | dict.fromkeys(("rps", "rev/s", "hz"), math.tau),
    "deg": {"rad": 1 / RAD_PER_DEG},
    "T": {"ut": 1e-6, "gauss": 1e-4, "mgauss": 1e-7},
    "": {"%": 0.01},
}
_DIRECTIONS = ("roll_rad", "yaw_rad", "wind_from_rad", "course_rad")


class Column(TomlTable):
    column: str
    unit: str | None = None  # by default the heading's, or else the channel's own
    reversed: bool = False
    scale: float = 1.0
    offset: float = 0.0  # added last, in the channel's unit
    neutral_us: Positive | None = None
    range_us: Positive | None = None  # from neutral to full travel

    @model_validator(mode="after")
    def _pulses_are_whole(self) -> Self:
        if (self.neutral_us is None) != (self.range_us is None):
            raise ValueError("a pulse width needs both neutral_us and range_us.")
        return self


class ColumnMap(Document):
    time: str | None = None
    time_unit: str | None = None
    channels: Annotated[dict[str, Column], Field(min_length=1)]

    @field_validator("channels", mode="before")
    @classmethod
    def _in_full(cls, channels: Any) -> Any:
        """A bare name is a column. TOML reads an unquoted `port.command` as a table within a table."""
        if not isinstance(channels, dict):
            return channels
        full: dict[str, Any] = {}
        for name, entry in channels.items():
            if isinstance(entry, dict) and entry and not entry.keys() & Column.model_fields.keys():
                full |= {f"{name}.{key}": each for key, each in cls._in_full(entry).items()}
            else:
                full[name] = {"column": entry} if isinstance(entry, str) else entry
        return full


def with_time_of_map(options: ReadOptions) -> ReadOptions:
    if options.columns is None:
        return options
    columns = _load(options.columns)
    return replace(options, time=options.time or columns.time, time_unit=options.time_unit or columns.time_unit)


def mapped(recording: Recording, path: str | Path) -> Recording:
    """With the map's channels first, and then the columns that it does not use."""
    columns = _load(path).channels
    made = {name: _channel(recording, name, column, path) for name, column in columns.items()}
    used = {column.column.casefold() for column in columns.values()}
    others = {
        name: each for name, each in recording.channels.items() if name not in made and name.casefold() not in used
    }
    return replace(recording, channels=made | others | _earth_axes(made, others, path))


def _load(path: str | Path) -> ColumnMap:
    return _checked(Path(path), read_text(Path(path)))


@lru_cache(maxsize=8)
def _checked(path: Path, content: str) -> ColumnMap:
    return validate(ColumnMap, read_toml(path), path)


def _channel(recording: Recording, name: str, column: Column, path: str | Path) -> Channel:
    try:
        source = recording.channel(column.column)
    except InputError as error:
        raise InputError(f"{path}: {name}: {error}") from None
    values, unit = source.values.astype(float), unit_in_name(name)
    if column.neutral_us and column.range_us:
        if unit:
            raise InputError(
                f"{path}: {name}: a pulse width gives a share of the travel, which has no unit. "
                f"Call the channel {name.rpartition('_')[0]}."
            )
        values = np.where(values > 0, (values - column.neutral_us) / column.range_us, np.nan)
    else:
        sizes = {unit.lower(): 1.0} | SIZES.get(unit, {})
        given = standard(column.unit or source.unit or unit).lower()
        if given not in sizes and (column.unit or (unit and column.scale == 1)):
            raise InputError(
                f"{path}: {name} cannot come from a column in {given}. {suggest(given, filter(None, sizes))}"
            )
        values = values * sizes.get(given, 1.0)
    values = values * column.scale * (-1 if column.reversed else 1) + column.offset
    return Channel(source.t_s, wrap(values) if name in _DIRECTIONS else values, unit)


def _earth_axes(made: dict[str, Channel], others: dict[str, Channel], path: str | Path) -> dict[str, Channel]:
    """Velocities from body axes or from speed and course, and positions from latitude and longitude."""
    known, derived = others | made, {}

    def beside(base: str, name: str, is_needed: bool = True) -> np.ndarray:
        """A channel at the times of another."""
        if name not in known and is_needed:
            raise InputError(f"{path}: {base} needs {name} too.")
        if name not in known or not (is_known := np.isfinite(known[name].values)).any():
            return np.zeros(len(made[base].t_s))
        values = known[name].values[is_known]
        return np.interp(
            made[base].t_s, known[name].t_s[is_known], np.unwrap(values) if name in _DIRECTIONS else values
        )

    def put(base: str, names: str, *series: np.ndarray) -> None:
        for name, values in zip(names.split(), series, strict=False):
            derived[name] = Channel(made[base].t_s, values, unit_in_name(name))

    velocities = "velocity_north_mps velocity_east_mps velocity_down_mps"
    if (base := "surge_mps") in made:
        from scipy.spatial.transform import Rotation

        angles = [beside(base, "yaw_rad"), beside(base, "pitch_rad", False), beside(base, "roll_rad", False)]
        body = [made[base].values, beside(base, "sway_mps"), beside(base, "heave_mps", False)]
        earth = Rotation.from_euler("ZYX", np.column_stack(angles)).apply(np.column_stack(body))
        put(base, velocities, *earth.T[: 3 if "heave_mps" in known else 2])
    elif (base := "ground_speed_mps") in made:
        course = beside(base, "course_rad")
        put(base, velocities, made[base].values * np.cos(course), made[base].values * np.sin(course))
    if (base := "latitude_deg") in made:
        latitude, longitude = np.radians(made[base].values), np.radians(beside(base, "longitude_deg"))
        latitude[latitude == 0] = np.nan  # as a receiver says before its first fix
        first = np.argmax(np.isfinite(latitude))
        squared = FLATTENING * (2 - FLATTENING)
        across_m = EARTH_RADIUS_M / math.sqrt(bulge := 1 - squared * math.sin(latitude[first]) ** 2)
        north_m = (latitude - latitude[first]) * across_m * (1 - squared) / bulge
        put(base, "north_m east_m", north_m, wrap(longitude - longitude[first]) * across_m * np.cos(latitude))
    return {name: each for name, each in derived.items() if name not in made}
