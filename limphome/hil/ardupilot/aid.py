"""Our supervisor, ANN-PID and allocator beside ArduPilot: they shadow it until an alarm, and then step in."""

from abc import abstractmethod

import numpy as np

from limphome.health import Condition
from limphome.hil.ardupilot.start_up import get_on_route, get_ready
from limphome.hil.ardupilot.world import World
from limphome.hil.mavlink.remedies import SENSOR_REMEDIES
from limphome.simulation.contracts import Controller
from limphome.simulation.jobs import Outcome
from limphome.simulation.monitors import MonitorBank

ADVICE_PERIOD_S = 0.1


class Aid(Controller):
    """ArduPilot as the loop's controller. `open` arms it and gets it to the start of the route."""

    def __init__(self, world: World, monitors: MonitorBank) -> None:
        super().__init__(world.batch)
        self._world, self._monitors, self._vehicle = world, monitors, world.scenario.nominal_vehicle
        self._pilot, self._bus = world.run["pilot"], world.run["bus"]
        self._commands = self._bus["command"][: len(self._vehicle.actuators)]
        self._conditions = world.run["health"]["condition"]
        self._known, self._legs = self._conditions.copy(), world.batch.legs
        self._has_servos, self._is_alert, self._done = False, False, set[str]()
        self._advice_ticks = round(ADVICE_PERIOD_S * world.scenario.rate_hz)
        self.batch.run(ticks=0)  # any compiling happens now, and not in mid-air

    def open(self) -> None:
        self._firmware = get_ready(self._world)
        get_on_route(self._world)
        self._station, self._telemetry = self._world.station, self._world.telemetry

    def step(self) -> None:
        if self._conditions.tobytes() != self._known.tobytes():
            self._is_alert = True
            self._take_in_news()
        elif self.batch.ticks % self._advice_ticks == 0:
            self._station.check()
            if self._is_alert and self.batch.ticks - self._news_tick >= self._advice_ticks:  # it has planned
                self._advise()
        self.steer(self._world.commands())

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

    def _take_in_news(self) -> None:
        for part, slot in self._vehicle.slots.items():
            if self._conditions[slot] != self._known[slot]:
                self._station.say(f"{part} {Condition(self._conditions[slot]).name.lower()}")
            if self._conditions[slot] == Condition.FAILED and part in SENSOR_REMEDIES:
                self._set_once(*SENSOR_REMEDIES[part])
        self._known, self._news_tick = self._conditions.copy(), self.batch.ticks
        wants_servos = self.batch.scenario.ardupilot.reaches_servos and self._needs_servos()
        if wants_servos != self._has_servos:
            self._has_servos = wants_servos
            self._announce("taking over the servos" if wants_servos else "handing the servos back")

    def _stages(self, stages: int) -> None:
        self.batch.run(stages, legs=self._legs)

    def _announce(self, text: str) -> None:
        self._station.say(text)
        self._world.events.append((round(float(self._bus["t_s"]), 6), f"limphome is {text}"))

    def _is_new(self, action: str) -> bool:
        """Announces an action the first time that it comes up."""
        if is_new := action not in self._done:
            self._done.add(action)
            self._announce(action)
        return is_new

    def _set_once(self, action: str, parameters: dict[str, float]) -> None:
        if self._is_new(action):
            self._station.set_parameters(parameters)
