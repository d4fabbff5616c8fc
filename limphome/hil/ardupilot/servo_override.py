"""Our supervisor, ANN-PID and allocator beside ArduPilot: they shadow it until an alarm, and then step in."""

import math
from abc import abstractmethod

import numpy as np

from limphome.health import Condition
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.start_up import get_on_route, get_ready
from limphome.simulation.contracts import Controller
from limphome.simulation.jobs import Outcome
from limphome.simulation.monitors import MonitorBank

ADVICE_PERIOD_S = 0.1
# By role: the announcement, and the parameters that stop ArduPilot from using it. It saves them: for SITL only.
SENSOR_REMEDIES: dict[str, tuple[str, dict[str, float]]] = {
    "pitot": ("ignoring the pitot", {"ARSPD_USE": 0}),
    "magnetometer": ("ignoring the compass", {"COMPASS_USE": 0}),
    "compass": ("ignoring the compass", {"COMPASS_USE": 0}),
    "barometer": ("taking height from the GPS", {"EK3_SRC1_POSZ": 3}),
}


class ServoOverride(Controller):
    """ArduPilot as the loop's controller. `open` arms it and gets it to the start of the route."""

    def __init__(self, plant: SitlPlant, monitors: MonitorBank) -> None:
        super().__init__(plant.batch)
        self._plant, self._monitors, self._vehicle = plant, monitors, plant.scenario.nominal_vehicle
        self._pilot, self._bus = plant.run["pilot"], plant.run["bus"]
        self._commands = self._bus["command"][: len(self._vehicle.actuators)]
        self._conditions = plant.run["health"]["condition"]
        self._known, self._legs = self._conditions.copy(), plant.batch.legs
        self._has_servos, self._belief_tick, self._done = False, math.inf, set[str]()
        self._advice_ticks = round(ADVICE_PERIOD_S * plant.scenario.rate_hz)
        self.batch.run(ticks=0)  # any compiling happens now, and not in mid-air

    def open(self) -> None:
        self._firmware = get_ready(self._plant)
        get_on_route(self._plant)
        self._station, self._telemetry = self._plant.station, self._plant.telemetry

    def step(self) -> None:
        if self._conditions.tobytes() != self._known.tobytes():
            self._respond_to_beliefs()
        elif self.batch.ticks % self._advice_ticks == 0:
            self._station.check()
            if self.batch.ticks - self._belief_tick >= self._advice_ticks:  # the supervisor has planned
                self._advise()
        self.steer(self._plant.commands())

    def annotate(self, run: int, outcome: Outcome) -> None:
        outcome.scores["firmware"] = self._firmware
        outcome.events.insert(0, (0.0, f"{self._firmware} is on the route"))

    @abstractmethod
    def steer(self, asked: np.ndarray) -> None:
        """Put ArduPilot's commands on the bus, or our own for its targets."""

    @abstractmethod
    def _needs_servos(self) -> bool: ...

    @abstractmethod
    def _advise(self) -> None:
        """Pass on what the supervisor has decided, over MAVLink."""

    def _respond_to_beliefs(self) -> None:
        for name, slot in self._vehicle.slots.items():
            if self._conditions[slot] != self._known[slot]:
                self._station.say(f"{name} {Condition(self._conditions[slot]).name.lower()}")
            remedy = SENSOR_REMEDIES.get(self._vehicle.parts[name].role)
            if remedy and self._conditions[slot] == Condition.FAILED:
                self._set_once(*remedy)
        self._known, self._belief_tick = self._conditions.copy(), self.batch.ticks
        wants_servos = self.batch.scenario.ardupilot.reaches_servos and self._needs_servos()
        if wants_servos != self._has_servos:
            self._has_servos = wants_servos
            self._announce("taking over the servos" if wants_servos else "handing the servos back")

    def _stages(self, stages: int) -> None:
        self.batch.run(stages, legs=self._legs)

    def _announce(self, text: str) -> None:
        self._station.say(text)
        self._plant.events.append((round(float(self._bus["t_s"]), 6), f"limphome is {text}"))

    def _is_new(self, action: str) -> bool:
        """Announces an action the first time that it comes up."""
        if is_new := action not in self._done:
            self._done.add(action)
            self._announce(action)
        return is_new

    def _set_once(self, action: str, parameters: dict[str, float]) -> None:
        if self._is_new(action):
            self._station.set_parameters(parameters)
