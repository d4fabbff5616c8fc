"""The wiring between a vehicle and its controller: readings go one way, commands the other."""

from enum import IntEnum

import numpy as np

from limphome.core.compiled import record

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


BUS = record(
    "t_s dt_s",
    "mayday",
    sensed=(np.float64, MAX_CHANNELS),  # the latest reading of each channel; NaN when there is none
    fresh=(np.int8, MAX_CHANNELS),  # whether it arrived in this tick
    command=(np.float64, MAX_ACTUATORS),
    power_cut=(np.int8, MAX_ACTUATORS),
)
