"""From ArduPilot's four outputs to the vehicle's own actuators, however many it has."""

import numpy as np

from limphome.core.compiled import kernel
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.parts import Vehicle

LOW_US, MIDDLE_US, HIGH_US = 1000, 1500, 2000
OUTPUTS = 4
AILERON, ELEVATOR, THROTTLE, RUDDER = range(OUTPUTS)  # ArduPlane's usual order
LEFT, STEERING, RIGHT = range(3)
# The SERVOn_FUNCTION of each. A boat's last moves nothing, but ArduRover will not arm with steering and no throttle.
FUNCTIONS = {"aircraft": (4, 19, 70, 21), "boat": (73, 26, 74, 70)}
REST_US = {"aircraft": (MIDDLE_US, MIDDLE_US, LOW_US, MIDDLE_US), "boat": (MIDDLE_US,) * OUTPUTS}
LEAST_SHARE = 0.25  # of the strongest surface's effect on an axis: a weaker one, such as a flap, is not mixed in


def mixer_of(vehicle: Vehicle) -> np.ndarray:
    """(actuators, outputs): the share of each output that moves each actuator."""
    mixer = np.zeros((len(vehicle.actuators), OUTPUTS))
    if isinstance(vehicle, Aircraft):
        roll, pitch, yaw = np.array([(each.roll, each.pitch, each.yaw) for each in vehicle.surfaces]).T
        rolls, engines = np.abs(roll) > np.abs(yaw), len(vehicle.engines)
        effects = {AILERON: roll * rolls if rolls.any() else yaw, ELEVATOR: pitch, RUDDER: yaw * ~rolls}
        for output, effect in effects.items():
            mixer[engines:, output] = np.sign(effect) * (np.abs(effect) >= LEAST_SHARE * np.abs(effect).max())
        mixer[:engines, THROTTLE] = 1
    elif isinstance(vehicle, Boat):
        for row, thruster in zip(mixer, vehicle.thrusters, strict=True):
            surge, sway, yaw = thruster.effect
            if abs(sway) > abs(surge):
                row[STEERING] = np.sign(yaw)
            else:
                row[[LEFT, RIGHT]] = np.sign(surge) * (1 + np.sign(yaw * surge) * np.array([1, -1])) / 2
    return mixer


def output_parameters(kind: str, first_number: int = 1) -> dict[str, float]:
    """What puts the four outputs on ArduPilot's servos from that number on."""
    return {
        f"SERVO{number}_{name}": value
        for number, (function, rest_us) in enumerate(zip(FUNCTIONS[kind], REST_US[kind], strict=True), first_number)
        for name, value in {"FUNCTION": function, "MIN": LOW_US, "TRIM": rest_us, "MAX": HIGH_US, "REVERSED": 0}.items()
    }


class Servos:
    """A surface's angle and an engine's throttle follow the pulse width, and so does a thruster's thrust."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._rest_us, self._exponent = np.array(REST_US[vehicle.kind]), 0.5 if isinstance(vehicle, Boat) else 1.0
        self._mixer, self._limits = mixer_of(vehicle), np.array([(part.low, part.high) for part in vehicle.actuators])

    def commands(self, pulses_us: np.ndarray) -> np.ndarray:
        """A width of zero is an output that is switched off."""
        commands = np.empty(len(self._mixer))
        _mix(pulses_us, self._rest_us, self._mixer, self._limits, self._exponent, commands)
        return commands


@kernel
def _mix(
    pulses_us: np.ndarray, rest_us: np.ndarray, mixer: np.ndarray, limits: np.ndarray, exponent: float, out: np.ndarray
) -> None:
    for slot in range(len(mixer)):
        level = 0.0
        for output in range(OUTPUTS):
            if pulses_us[output]:
                level += mixer[slot, output] * (pulses_us[output] - rest_us[output]) / (HIGH_US - rest_us[output])
        out[slot] = limits[slot, 1 if level > 0 else 0] * min(abs(level), 1.0) ** exponent
