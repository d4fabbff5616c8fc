"""Actuator commands back to the rig: limited, and neutral from the first trouble on."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import TypeVar

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.dynamics.parts import Vehicle
from limphome.hil.rig.protocols.frames import encode_command
from limphome.hil.rig.rc_override import RcOverride
from limphome.hil.rig.sources.links import SerialLink, UdpLink
from limphome.hil.rig.sources.reader import Reader
from limphome.hil.rig.sources.source import open_or_explain
from limphome.hil.rig.sources.telemetry import MavlinkLink
from limphome.scenarios.rig_table import RigOutputs

PARTING_COMMANDS = 3  # UDP and a noisy wire may lose one
PARTING_S = 0.05  # between them: an autopilot reads its RC input only at 50 Hz, and holds the last that it read

Link = TypeVar("Link", SerialLink, UdpLink, MavlinkLink)


def slots_of(table: RigOutputs, vehicle: Vehicle) -> list[int]:
    names = [each.name for each in vehicle.actuators]
    for name in table.actuators:
        if name not in names:
            raise InputError(f"rig.outputs: the vehicle has no actuator '{name}'. {suggest(name, names)}")
    return [names.index(name) for name in table.actuators]


class Outputs:
    """`readers` are the sensors', by address, whose links it may share. `halted_by` says why it has gone neutral."""

    def __init__(self, table: RigOutputs, vehicle: Vehicle, readers: Mapping[str, Reader]) -> None:
        self._table, self._slots, self.halted_by = table, slots_of(table, vehicle), ""
        actuators = [vehicle.actuators[slot] for slot in self._slots]
        self._full = np.array([max(each.high, -each.low) for each in actuators])
        self._samples, self._override = 0, None
        kind, _, place = table.to.partition(":")
        with ExitStack() as self._resources:
            if kind == "mavlink":
                links = [link for each in readers.values() for link in getattr(each.source, "mavlink_links", ())]
                shared = next((link for link in links if link.address == place), None)
                link, is_one_way = shared or self._open(MavlinkLink(place)), [each.low >= 0 for each in actuators]
                self._override = RcOverride(link, bool(shared), table, is_one_way)
            elif table.to in readers:
                self._write = readers[table.to].write
            elif kind == "serial":
                self._write = self._open(SerialLink(place)).write
            else:
                self._write = self._open(UdpLink(place, listens=False)).write
            self._resources = self._resources.pop_all()

    def _open(self, link: Link) -> Link:
        open_or_explain(link.open, self._table.to)
        return self._resources.enter_context(closing(link))

    def halt(self, cause: str) -> None:
        """For good: a motor must not start by itself while someone mends a cable."""
        self.halted_by = self.halted_by or cause

    def send(self, bus: np.void, samples: int) -> None:
        shares = bus["command"][self._slots] / self._full * (bus["power_cut"][self._slots] == 0)
        if not np.isfinite(shares).all():
            self.halt("a command is no number")
        self._samples, limit = samples, self._table.limit
        try:
            self._send(np.zeros(len(shares)) if self.halted_by else np.clip(shares, -limit, limit))
        except OSError as error:
            self.halt(f"a command could not be sent ({error})")

    def close(self) -> None:
        """Neutral, and then an autopilot's channels go back to its pilot."""
        with self._resources:
            _repeat(lambda: self._send(np.zeros(len(self._slots))))
            if self._override:
                _repeat(self._override.release)

    def _send(self, shares: np.ndarray) -> None:
        if self._override:
            self._override.send(shares.tolist())
        else:
            self._write(encode_command(shares.tolist(), self._table.timeout_s, self._samples))


def _repeat(send: Callable[[], None]) -> None:
    for _ in range(PARTING_COMMANDS):
        with suppress(OSError):
            send()
        time.sleep(PARTING_S)
