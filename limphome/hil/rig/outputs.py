"""Actuator commands back to the rig: limited, and neutral from the first trouble on."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.dynamics.parts import Vehicle
from limphome.hil.mavlink.link import mavutil
from limphome.hil.rig.protocols.frames import encode_command
from limphome.hil.rig.sources.links import SerialLink, UdpLink
from limphome.hil.rig.sources.source import open_or_explain
from limphome.hil.rig.sources.telemetry import MavlinkLink
from limphome.scenarios.rig_table import RigOutputs

GROUND_STATION = 255  # ArduPilot takes RC overrides from this system
AUTOPILOT = 1  # its component
RC_CHANNELS, UNCHANGED = 8, 65535
PARTING_COMMANDS = 3  # UDP and a noisy wire may lose one

Write = Callable[[bytes], None]


def slots_of(table: RigOutputs, vehicle: Vehicle) -> list[int]:
    names = [each.name for each in vehicle.actuators]
    for name in table.actuators:
        if name not in names:
            raise InputError(f"rig.outputs: the vehicle has no actuator '{name}'. {suggest(name, names)}")
    return [names.index(name) for name in table.actuators]


class Outputs:
    """`shared` are the sensors' links, by address. `halted_by` says why the commands have become neutral."""

    def __init__(self, table: RigOutputs, vehicle: Vehicle, shared: Mapping[str, Write]) -> None:
        self._table, self._slots, self.halted_by = table, slots_of(table, vehicle), ""
        actuators = [vehicle.actuators[slot] for slot in self._slots]
        self._full = np.array([max(each.high, -each.low) for each in actuators])
        self._is_one_way = np.array([each.low >= 0 for each in actuators])
        self._heard = 0
        kind, _, place = table.to.partition(":")
        self._mav = mavutil().mavlink.MAVLink(None, GROUND_STATION, 191) if kind == "mavlink" else None
        self._link: SerialLink | UdpLink | MavlinkLink | None = None
        if table.to in shared:
            self._write = shared[table.to]
            return
        self._link = (
            MavlinkLink(place) if self._mav else SerialLink(place) if kind == "serial" else UdpLink(place, False)
        )
        open_or_explain(self._link.open, table.to)
        self._write = self._link.write

    def halt(self, cause: str) -> None:
        """For good: a motor must not start by itself while someone mends a cable."""
        self.halted_by = self.halted_by or cause

    def send(self, bus: np.void, samples_heard: int) -> None:
        shares = bus["command"][self._slots] / self._full * (bus["power_cut"][self._slots] == 0)
        if not np.isfinite(shares).all():
            self.halt("a command is no number")
        self._heard, limit = samples_heard, self._table.limit
        try:
            self._send(np.zeros(len(shares)) if self.halted_by else np.clip(shares, -limit, limit))
        except OSError as error:
            self.halt(f"a command could not be sent ({error})")

    def close(self) -> None:
        for _ in range(PARTING_COMMANDS):
            with suppress(OSError):
                self._send(np.zeros(len(self._slots)))
            time.sleep(0.01)
        if self._link:
            self._link.close()

    def _send(self, shares: np.ndarray) -> None:
        if not self._mav:
            return self._write(encode_command(shares.tolist(), self._table.timeout_s, self._heard))
        if isinstance(self._link, MavlinkLink):
            self._link.read(0)  # a link that listens learns from this whom to answer
        pulses_us = np.full(RC_CHANNELS, UNCHANGED)
        widths_us = np.where(self._is_one_way, 1000 + 1000 * np.maximum(shares, 0), 1500 + 500 * shares)
        pulses_us[np.subtract(self._table.channels, 1)] = np.rint(widths_us)
        message = self._mav.rc_channels_override_encode(self._table.system, AUTOPILOT, *pulses_us.tolist())
        data, self._mav.seq = message.pack(self._mav), (self._mav.seq + 1) % 256
        return self._write(data)
