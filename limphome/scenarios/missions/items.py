"""A mission as MAVLink has it: numbered items, at places on earth."""

import math
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

METRES_PER_DEGREE = 111318.845  # on ArduPilot's sphere, so that a route goes back to it unchanged


class Command(IntEnum):
    """The MAV_CMDs that bear on where a vehicle goes, or that ground stations often write."""

    WAYPOINT = 16
    LOITER_UNLIM = 17
    LOITER_TURNS = 18
    LOITER_TIME = 19
    RETURN_TO_LAUNCH = 20
    LAND = 21
    TAKEOFF = 22
    CONTINUE_AND_CHANGE_ALT = 30
    LOITER_TO_ALT = 31
    SPLINE_WAYPOINT = 82
    ALTITUDE_WAIT = 83
    VTOL_TAKEOFF = 84
    VTOL_LAND = 85
    GUIDED_ENABLE = 92
    DELAY = 93
    PAYLOAD_PLACE = 94
    CONDITION_DELAY = 112
    CONDITION_DISTANCE = 114
    DO_JUMP = 177
    DO_CHANGE_SPEED = 178
    DO_SET_HOME = 179
    DO_SET_RELAY = 181
    DO_SET_SERVO = 183
    DO_FLIGHTTERMINATION = 185
    DO_RETURN_PATH_START = 188
    DO_LAND_START = 189
    DO_SET_REVERSE = 194
    DO_DIGICAM_CONTROL = 203
    DO_SET_CAM_TRIGG_DIST = 206
    DO_FENCE_ENABLE = 207
    DO_PARACHUTE = 208
    DO_INVERTED_FLIGHT = 210
    DO_GRIPPER = 211
    SET_YAW_SPEED = 213
    DO_SPRAYER = 216
    DO_GUIDED_LIMITS = 222
    DO_ENGINE_CONTROL = 223
    JUMP_TAG = 600
    DO_JUMP_TAG = 601
    DO_VTOL_TRANSITION = 3000
    SCRIPT_TIME = 42702
    ATTITUDE_TIME = 42703


class AltitudeFrame(IntEnum):
    """What an altitude counts from, as a MAV_FRAME."""

    SEA = 0
    HOME = 3
    TERRAIN = 10


LAST_NAVIGATION = 95
PLACED_COMMANDS = (179, 188, 189, 191, 195, 201)  # those that do not navigate, and have a place all the same
FENCES_AND_RALLY_POINTS = range(5000, 5101)
FRAMES = {
    **dict.fromkeys((0, 2, 5), AltitudeFrame.SEA),
    **dict.fromkeys((3, 6), AltitudeFrame.HOME),
    **dict.fromkeys((10, 11), AltitudeFrame.TERRAIN),
}
_NAMES = {each.value: each.name for each in Command}


class Origin(NamedTuple):
    """Where on earth a route's north and east count from."""

    latitude_deg: float
    longitude_deg: float

    def metres_to(self, latitude_deg: float, longitude_deg: float) -> tuple[float, float]:
        east_deg = (longitude_deg - self.longitude_deg + 180) % 360 - 180
        north_m = (latitude_deg - self.latitude_deg) * METRES_PER_DEGREE
        return north_m, east_deg * self._metres_per_degree_east(latitude_deg)

    def degrees_at(self, north_m: float, east_m: float) -> tuple[float, float]:
        latitude_deg = self.latitude_deg + north_m / METRES_PER_DEGREE
        longitude_deg = self.longitude_deg + east_m / self._metres_per_degree_east(latitude_deg)
        return latitude_deg, (longitude_deg + 180) % 360 - 180

    def _metres_per_degree_east(self, latitude_deg: float) -> float:
        return METRES_PER_DEGREE * math.cos(math.radians(self.latitude_deg + latitude_deg) / 2)


class MissionItem(NamedTuple):
    command: int
    latitude_deg: float = 0.0
    longitude_deg: float = 0.0
    altitude_m: float = 0.0
    parameters: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    frame: int = AltitudeFrame.HOME
    number: int = 0  # what jumps and messages call it

    @property
    def name(self) -> str:
        return _NAMES.get(self.command, f"MAV_CMD {self.command}")

    @property
    def navigates(self) -> bool:
        return self.command <= LAST_NAVIGATION or self.command in (
            Command.SET_YAW_SPEED,
            Command.SCRIPT_TIME,
            Command.ATTITUDE_TIME,
        )

    @property
    def has_place(self) -> bool:
        return bool(self.latitude_deg or self.longitude_deg)

    @property
    def is_on_earth(self) -> bool:
        return abs(self.latitude_deg) <= 90 and abs(self.longitude_deg) <= 180 and math.isfinite(self.altitude_m)


class Mission(NamedTuple):
    """`home` and its altitude above the sea are None where the file does not give them."""

    path: Path
    home: Origin | None
    home_altitude_m: float | None
    items: list[MissionItem]
    has_fence: bool = False

    @property
    def origin(self) -> Origin:
        """A mission that was planned with no home counts from the first place that it goes to."""
        placed = (each for each in self.items if each.navigates and each.has_place and each.is_on_earth)
        first = next(placed, MissionItem(Command.WAYPOINT))
        return self.home or Origin(first.latitude_deg, first.longitude_deg)
