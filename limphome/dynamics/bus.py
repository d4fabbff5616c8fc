"""The wiring between a vehicle and its controller: readings go one way, commands the other."""

from enum import IntEnum
from typing import Annotated

from limphome.core.records import Flags, Floats, Record

MAX_ACTUATORS = 16
MAX_CHANNELS = 16 + MAX_ACTUATORS  # the fixed sensors' channels, then a tachometer a shaft
FIRST_SENSOR = MAX_ACTUATORS  # in a list of parts, the actuators' slots come first
MAX_PARTS = FIRST_SENSOR + 8 + 2 * MAX_ACTUATORS


class Mayday(IntEnum):
    """Why a controller has given up the route."""

    NONE = 0
    NO_THRUST = 1
    NO_STEERING = 2
    NO_NAVIGATION = 3
    NO_CONTROL = 4


class Bus(Record):
    t_s: float
    dt_s: float
    mayday: int  # a Mayday
    sensed: Annotated[Floats, MAX_CHANNELS]  # the latest reading of each channel; NaN when there is none
    fresh: Annotated[Flags, MAX_CHANNELS]  # whether it arrived in this tick
    command: Annotated[Floats, MAX_ACTUATORS]
    power_cut: Annotated[Flags, MAX_ACTUATORS]
