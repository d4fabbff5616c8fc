"""Our faults on the sensors that SITL makes for itself, which only its parameters can reach."""

import math
from collections.abc import Collection

import numpy as np

from limphome.dynamics.parts import Vehicle
from limphome.hil.ardupilot.versions import named_for
from limphome.hil.mavlink.station import Station

NOISE_BAND = 5.0  # standard deviations by which an error must change to be sent again
# By role: the switch, and the value that cuts the sensor. By channel: the offset, and how many of its units make ours.
_SWITCHES = {"gps": ("SIM_GPS1_ENABLE", 0), "barometer": ("SIM_BARO_DISABLE", 1)}
_SWITCHES |= dict.fromkeys(("magnetometer", "compass"), ("SIM_MAG1_FAIL", 1))
_OFFSETS = {"gps_altitude_m": ("SIM_GPS1_GLTCH_Z", 1.0), "altitude_m": ("SIM_BARO_GLITCH", 1.0)}
_OFFSETS |= {f"magnetic_{axis}_t": (f"SIM_MAG1_OFS_{axis.upper()}", -1e7) for axis in "xyz"}


class SitlSensorFaults:
    """A faulty sensor's error becomes an offset, and its silence a switch."""

    def __init__(self, station: Station, vehicle: Vehicle, faulty: Collection[str]) -> None:
        self._station, self._firmware, self._sent = station, station.firmware(), dict[str, float]()
        self._switches: list[tuple[list[int], str, int]] = []  # channels, name, the value that cuts them
        self._offsets: list[tuple[int, str, float, float, float]] = []  # channel, name, start, scale, band
        for sensor in (each for each in vehicle.bus_sensors if each.name in faulty and each.role in _SWITCHES):
            channels, (name, cut) = [vehicle.bus_signals.index(each) for each in sensor.signals], _SWITCHES[sensor.role]
            self._switches.append((channels, name, cut))
            self._sent[name] = 1 - cut
            for channel, signal in zip(channels, sensor.signals, strict=True):
                if signal.name in _OFFSETS:
                    name, scale = _OFFSETS[signal.name]
                    [own_name] = named_for(self._firmware, {name: 0})
                    start = self._sent[name] = station.read_parameters(own_name).get(own_name, 0.0)
                    band = NOISE_BAND * abs(scale) * (signal.noise + signal.bias + signal.wander)
                    self._offsets.append((channel, name, start, scale, band))

    def update(self, errors: np.ndarray) -> None:
        for channels, name, cut in self._switches:
            self._send(name, cut if math.isnan(errors[channels].sum()) else 1 - cut, 0.5)
        for channel, name, start, scale, band in self._offsets:
            self._send(name, start + scale * errors[channel], band)

    def _send(self, name: str, value: float, band: float) -> None:
        if abs(value - self._sent[name]) > band:
            self._sent[name] = value
            self._station.set_parameters(named_for(self._firmware, {name: value}))
