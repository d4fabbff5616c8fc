"""From ArduPilot's servo outputs to the vehicle's own actuators, however many it has."""

import numpy as np

from limphome.core.compiled import kernel
from limphome.dynamics.parts import Vehicle
from limphome.hil.ardupilot.mapping import HIGH_US, mapping_of


class ServoMixer:
    def __init__(self, vehicle: Vehicle) -> None:
        mapping = mapping_of(vehicle.kind)
        self._rest_us, self._exponent = np.array(mapping.rest_us), mapping.command_exponent
        self._mixer, self._limits = mapping.mixer(vehicle), np.array([(one.low, one.high) for one in vehicle.actuators])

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
        for output in range(len(rest_us)):
            if pulses_us[output]:
                level += mixer[slot, output] * (pulses_us[output] - rest_us[output]) / (HIGH_US - rest_us[output])
        out[slot] = limits[slot, 1 if level > 0 else 0] * min(abs(level), 1.0) ** exponent
