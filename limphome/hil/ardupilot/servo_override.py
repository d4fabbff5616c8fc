"""Our supervisor, ANN-PID and allocator beside ArduPilot: they shadow it, and step in while a belief lasts."""

import math
from abc import abstractmethod
from collections import ChainMap
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from limphome.health import Condition
from limphome.hil.ardupilot.plant import SitlPlant
from limphome.hil.ardupilot.start_up import get_on_route, get_ready
from limphome.hil.mavlink.station import LinkError
from limphome.simulation.contracts import Controller
from limphome.simulation.jobs import Outcome

ADVICE_PERIOD_S = 0.1
RELEARNING_S = 20.0  # an EKF that has learnt a sensor's bias needs as long to learn that it has gone

Responses = dict[str, dict[str, float]]  # by announcement, the parameters that it sets


class Remedy(NamedTuple):
    """What ArduPilot is told about a failed sensor. It saves parameters for good, so this is for SITL only."""

    announcement: str
    parameters: dict[str, float]
    lingers_s: float = 0.0  # after the alarm has been withdrawn
    is_urgent: bool = False  # it is made on suspicion, and meanwhile the EKF keeps the compass, which it needs


# An EKF that has been led astray would reject the sound sensors, and ArduPlane would fall back on its simpler filter.
_BELIEVE_THE_OTHERS = {"EK3_MAG_I_GATE": 1000, "AHRS_OPTIONS": 3} | {
    f"EK3_{x}_I_GATE": 2000 for x in ("VEL", "POS", "HGT")
}
# By role. The EKF cannot do without its IMU, so it trusts that less and lets its estimate of the bias move fast.
SENSOR_REMEDIES = {
    "pitot": Remedy("ignoring the pitot", {"ARSPD_USE": 0}),
    **dict.fromkeys(("magnetometer", "compass"), Remedy("ignoring the compass", {"COMPASS_USE": 0})),
    "barometer": Remedy("taking height from the GPS", {"EK3_SRC1_POSZ": 3}, RELEARNING_S),
    "gyro": Remedy(
        "relearning the gyro's bias",
        {"EK3_GBIAS_P_NSE": 1.0, "EK3_GYRO_P_NSE": 0.3, **_BELIEVE_THE_OTHERS},
        RELEARNING_S,
        is_urgent=True,
    ),
    "accelerometer": Remedy(
        "relearning the accelerometer's bias",
        {"EK3_ABIAS_P_NSE": 1.0, "EK3_ACC_P_NSE": 1.0, "EK3_ACC_BIAS_LIM": 5.0},
        RELEARNING_S,
    ),
}


class ServoOverride(Controller):
    """ArduPilot as the loop's controller. `open` arms it and gets it to the start of the route."""

    def __init__(self, plant: SitlPlant) -> None:
        super().__init__(plant.batch)
        self._plant, self._vehicle = plant, plant.scenario.nominal_vehicle
        self._pilot, self._bus = plant.run["pilot"], plant.run["bus"]
        self._commands = self._bus["command"][: len(self._vehicle.actuators)]
        self._conditions = plant.run["health"]["condition"]
        self._known, self._legs = self._conditions.copy(), plant.batch.legs
        self._has_servos, self._belief_tick, self._responses = False, math.inf, Responses()
        roles = {slot: self._vehicle.parts[name].role for name, slot in self._vehicle.slots.items()}
        self._remedies = {slot: SENSOR_REMEDIES[role] for slot, role in roles.items() if role in SENSOR_REMEDIES}
        self._remedied_until_s: dict[int, float] = {}
        self._advice_ticks = round(ADVICE_PERIOD_S * plant.scenario.rate_hz)
        self.batch.run(ticks=0)  # any compiling happens now, and not in mid-air

    def open(self) -> None:
        self._firmware = get_ready(self._plant)
        get_on_route(self._plant)
        self._station, self._telemetry = self._plant.station, self._plant.telemetry
        self._usual = dict(self._station.parameters)
        self._remedies = {
            slot: each for slot, each in self._remedies.items() if each.parameters.keys() <= self._usual.keys()
        }
        if self.batch.scenario.ardupilot.address:
            self._plant.resources.callback(self._undo_responses)  # while the link is still open

    def step(self) -> None:
        if self._conditions.tobytes() != self._known.tobytes():
            self._respond_to_beliefs()
        elif self.batch.ticks % self._advice_ticks == 0:
            self._station.check()
            if self.batch.ticks - self._belief_tick >= self._advice_ticks:  # the supervisor has planned
                self._advise()
                self._keep_to(self._sensor_responses() | self._actuator_responses())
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
        """Pass on what the supervisor has decided, where that takes a command."""

    @abstractmethod
    def _actuator_responses(self) -> Responses:
        """The parameters that its decisions call for now. `_usual` has their values without any."""

    def _respond_to_beliefs(self) -> None:
        for name, slot in self._vehicle.slots.items():
            if self._conditions[slot] != self._known[slot]:
                self._station.say(f"{name} {Condition(self._conditions[slot]).name.lower()}")
        self._keep_to(self._responses | self._sensor_responses())  # an EKF has no time to lose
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

    def _sensor_responses(self) -> Responses:
        t_s, conditions = float(self._bus["t_s"]), self._conditions
        urgent = [slot for slot, remedy in self._remedies.items() if remedy.is_urgent and conditions[slot]]
        for slot, remedy in self._remedies.items():
            is_barred = urgent and "COMPASS_USE" in remedy.parameters
            if slot in urgent or (conditions[slot] == Condition.FAILED and not is_barred):
                self._remedied_until_s[slot] = t_s + remedy.lingers_s
        return dict(self._remedies[slot][:2] for slot, until_s in self._remedied_until_s.items() if t_s <= until_s)

    def _undo_responses(self) -> None:
        """Leave the user's SITL with its own parameters, if it still answers."""
        with suppress(LinkError, OSError):
            self._station.set_parameters({name: self._usual[name] for name in ChainMap(*self._responses.values())})
            self._station.settle()

    def _keep_to(self, responses: Responses) -> None:
        """Make the responses that are new, and undo those whose cause has gone."""
        if responses == self._responses:
            return
        for text in (each for each in self._responses if each not in responses):
            self._announce(f"no longer {text}")
        for text in (each for each in responses if each not in self._responses):
            self._announce(text)
        before, now = (dict(ChainMap(*each.values())) for each in (self._responses, responses))
        wanted = {name: self._usual[name] for name in before} | now
        self._station.set_parameters({name: value for name, value in wanted.items() if before.get(name) != value})
        self._responses = responses
