"""Our faults on the sensors that SITL makes for itself, which only its parameters can reach."""

import math
from collections.abc import Sequence

import numpy as np

from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import Vehicle
from limphome.hil.ardupilot.sim_faults import gps_names
from limphome.hil.mavlink.station import Station

NOISE_BAND = 5.0  # standard deviations by which an error must change to be sent again
MILLIGAUSS_PER_T = 1e7


class SitlSensorFaults:
    """A sensor's error becomes an offset, and its silence a switch."""

    def __init__(self, vehicle: Vehicle, faults: Sequence[Fault], errors: np.ndarray) -> None:
        faulty = {fault.target for fault in faults}
        signals = [(sensor, signal) for sensor in vehicle.bus_sensors for signal in sensor.signals]
        self._channels = [(at, sensor.role, each) for at, (sensor, each) in enumerate(signals) if sensor.name in faulty]
        self._errors, self._sent = errors, dict[str, float]()
        self._offsets: list[tuple[int, str, float, float, float]] = []  # channel, name, start, scale, band
        self._switches: dict[str, tuple[list[int], int]] = {}  # channels, and the value that cuts them

    def prepare(self, station: Station) -> None:
        if not self._channels:
            return
        gps_cut, gps_glitch = gps_names(station.firmware())
        switches = {"gps": gps_cut, "barometer": ("SIM_BARO_DISABLE", 1)}
        switches |= dict.fromkeys(("magnetometer", "compass"), ("SIM_MAG1_FAIL", 1))
        offsets = {"gps_altitude_m": (f"{gps_glitch}_Z", 1.0), "altitude_m": ("SIM_BARO_GLITCH", 1.0)}
        offsets |= {f"magnetic_{axis}_t": (f"SIM_MAG1_OFS_{axis.upper()}", -MILLIGAUSS_PER_T) for axis in "xyz"}
        for channel, role, signal in self._channels:
            if role in switches:
                name, cut = switches[role]
                self._switches.setdefault(name, ([], cut))[0].append(channel)
                self._sent[name] = 1 - cut
            if signal.name in offsets:
                name, scale = offsets[signal.name]
                start = self._sent[name] = station.read_parameters(name).get(name, 0.0)
                band = NOISE_BAND * abs(scale) * (signal.noise + signal.bias + signal.wander)
                self._offsets.append((channel, name, start, scale, band))

    def update(self, station: Station) -> None:
        for name, (channels, cut) in self._switches.items():
            self._send(station, name, cut if math.isnan(self._errors[channels].sum()) else 1 - cut, 0.5)
        for channel, name, start, scale, band in self._offsets:
            self._send(station, name, start + scale * self._errors[channel], band)

    def _send(self, station: Station, name: str, value: float, band: float) -> None:
        if abs(value - self._sent[name]) > band:
            self._sent[name] = value
            station.set_parameters({name: value})
