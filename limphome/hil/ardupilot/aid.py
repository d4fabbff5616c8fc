"""Our supervisor, ANN-PID and allocator beside ArduPilot: they shadow it until an alarm, and then step in."""

from abc import ABC, abstractmethod

import numpy as np

from limphome.health import Condition
from limphome.hil.ardupilot.telemetry import Telemetry
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.remedies import SENSOR_REMEDIES
from limphome.simulation.loop import Loop


class Aid(ABC):
    """Call `steer` each tick, and `respond` after the detectors have listened."""

    def __init__(self, loop: Loop, world: World, telemetry: Telemetry) -> None:
        self._loop, self._world, self._telemetry, self._station = loop, world, telemetry, world.station
        self._vehicle, self._run = loop.scenario.vehicle, loop.runs[0]
        self._pilot, self._bus = self._run["pilot"], self._run["bus"]
        self._commands = self._bus["command"][: len(self._vehicle.actuators)]
        self._conditions = self._run["health"]["condition"]
        self._known, self._legs = self._conditions.copy(), loop.legs
        self._has_servos, self._is_alert, self._done = False, False, set[str]()
        self._no_tape = loop.tape.blank(1)

    @abstractmethod
    def steer(self, asked: np.ndarray) -> None:
        """Put ArduPilot's commands on the bus, or our own for its targets."""

    @abstractmethod
    def _needs_servos(self) -> bool: ...

    @abstractmethod
    def _advise(self) -> None:
        """Pass on what the supervisor has decided, over MAVLink."""

    def respond(self) -> None:
        if self._conditions.tobytes() != self._known.tobytes():
            self._is_alert = True
            self._take_in_news()
        elif self._is_alert:  # the supervisor has had time to plan
            self._advise()

    def _take_in_news(self) -> None:
        for part, slot in self._vehicle.slots.items():
            if self._conditions[slot] != self._known[slot]:
                self._station.say(f"{part} {Condition(self._conditions[slot]).name.lower()}")
            if self._conditions[slot] == Condition.FAILED and part in SENSOR_REMEDIES:
                self._set_once(*SENSOR_REMEDIES[part])
        self._known = self._conditions.copy()
        wants_servos = self._loop.scenario.ardupilot.reaches_servos and self._needs_servos()
        if wants_servos != self._has_servos:
            self._has_servos = wants_servos
            self._announce("taking over the servos" if wants_servos else "handing the servos back")

    def _stages(self, stages: int) -> None:
        tape = self._loop.tape
        self._loop.kind.advance(self._loop.runs, self._legs, tape.words, tape.taps, self._no_tape, stages)

    def _announce(self, text: str) -> None:
        self._station.say(text)
        self._world.events.append((round(float(self._bus["t_s"] + self._bus["dt_s"]), 6), f"limphome is {text}"))

    def _is_new(self, action: str) -> bool:
        """Announces an action the first time that it comes up."""
        if is_new := action not in self._done:
            self._done.add(action)
            self._announce(action)
        return is_new

    def _set_once(self, action: str, parameters: dict[str, float]) -> None:
        if self._is_new(action):
            self._station.set_parameters(parameters)
