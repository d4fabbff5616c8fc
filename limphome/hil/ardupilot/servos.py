"""From ArduPilot's servo outputs to the vehicle's own actuators, however many it has and however they are wired."""

import re
from collections.abc import Mapping

import numpy as np

from limphome.core.compiled import kernel
from limphome.core.errors import InputError
from limphome.core.records import Record, Records
from limphome.dynamics.parts import Vehicle
from limphome.hil.ardupilot.dumps import Parameters
from limphome.hil.ardupilot.mapping import HIGH_US, LOW_US, ArduPilotMapping, mapping_of

OUTPUTS = range(1, 17)  # those that the JSON backend carries
SERVO_PARAMETER = re.compile(r"SERVO(\d+)_(FUNCTION|MIN|TRIM|MAX|REVERSED)")


class ServoRange(Record):
    """The pulse widths for a level of -1, 0 and 1."""

    negative_us: float
    rest_us: float
    positive_us: float


def output_parameters(mapping: ArduPilotMapping, first_number: int = 1) -> Parameters:
    """What puts the usual outputs on ArduPilot's servos from that number on."""
    outputs = [
        _output(number, each, mapping, {}) for number, each in enumerate(mapping.functions.values(), first_number)
    ]
    return {name: value for output in outputs for name, value in output.items()}


def completed_wiring(vehicle: Vehicle, own: Mapping[str, float]) -> Parameters:
    """The user's outputs over the usual ones, less any whose function moves no part of this vehicle.

    A usual function that is then missing gets a free output.
    """
    mapping = mapping_of(vehicle.kind)
    usual = [function for function in mapping.functions.values() if function not in mapping.idle_functions(vehicle)]
    wanted, wiring = output_parameters(mapping) | dict(own), Parameters()
    known = {*usual, *(function for each in mapping.part_functions(vehicle) for function in each)}
    for number in OUTPUTS:
        if (function := wanted.get(f"SERVO{number}_FUNCTION", 0)) in known:
            wiring |= {name: own.get(name, value) for name, value in _output(number, function, mapping, own).items()}
    missing = [function for function in usual if not _numbers_with(wiring, function)]
    free = [number for number in OUTPUTS if f"SERVO{number}_FUNCTION" not in wiring]
    if len(missing) > len(free):
        raise InputError(f"No output up to SERVO{OUTPUTS[-1]} is free for the function {missing[-1]}.")
    for number, function in zip(free, missing, strict=False):
        wiring |= _output(number, function, mapping, own)
    return {f"SERVO{number}_FUNCTION": 0 for number in free} | wiring


class ServoMixer:
    """An output's range is its part's travel, and its direction is the one that moves that part the right way.

    A part follows an output that is meant for it alone, such as an elevon's, or else its share of the usual ones.
    """

    def __init__(self, vehicle: Vehicle, parameters: Mapping[str, float]) -> None:
        mapping = mapping_of(vehicle.kind)
        usual = [min(_numbers_with(parameters, function), default=1) for function in mapping.functions.values()]
        self._mixer, self._ranges = np.zeros((len(vehicle.actuators), len(OUTPUTS))), ServoRange.zeros(len(OUTPUTS))
        for row, shares, own in zip(self._mixer, mapping.mixer(vehicle), mapping.part_functions(vehicle), strict=True):
            found = [(number, sign) for each, sign in own.items() for number in _numbers_with(parameters, each)]
            for number, share in found[:1] or zip(usual, shares, strict=True):
                row[number - 1] += share
        for index in np.flatnonzero(self._mixer.any(axis=0)).tolist():
            self._ranges[index] = _range_of(parameters, index + 1, mapping)
        self._limits = np.array([(one.low, one.high) for one in vehicle.actuators])
        self._exponents = np.array([mapping.command_exponent if one.propeller else 1.0 for one in vehicle.actuators])

    def commands(self, pulses_us: np.ndarray) -> np.ndarray:
        """From the widths on all of `OUTPUTS`. A width of zero is an output that is switched off."""
        commands = np.empty(len(self._mixer))
        _mix(pulses_us, self._ranges, self._mixer, self._limits, self._exponents, commands)
        return commands


def _output(number: int, function: float, mapping: ArduPilotMapping, own: Mapping[str, float]) -> Parameters:
    rest_us = mapping.rest_us(function, own)
    values = {"FUNCTION": function, "MIN": LOW_US, "TRIM": rest_us, "MAX": HIGH_US, "REVERSED": 0}
    return {f"SERVO{number}_{name}": value for name, value in values.items()}


def _numbers_with(parameters: Mapping[str, float], function: int) -> list[int]:
    return [number for number in OUTPUTS if parameters.get(f"SERVO{number}_FUNCTION") == function]


def _range_of(parameters: Mapping[str, float], number: int, mapping: ArduPilotMapping) -> tuple[float, float, float]:
    """As in SRV_Channel::pwm_from_angle and pwm_from_range."""
    low, trim, high, function, is_reversed = (
        parameters[f"SERVO{number}_{name}"] for name in ("MIN", "TRIM", "MAX", "FUNCTION", "REVERSED")
    )
    first, last = (high, low) if is_reversed else (low, high)
    is_one_way = function in mapping.one_way_functions(parameters)
    if not (0 < low < high and (is_one_way or low < trim < high)):
        raise InputError(f"SERVO{number}_MIN, _TRIM and _MAX must rise in that order, not {low:g}, {trim:g}, {high:g}.")
    return (2 * first - last, first, last) if is_one_way else (first, trim, last)


@kernel
def _mix(
    pulses_us: np.ndarray,
    ranges: Records[ServoRange],
    mixer: np.ndarray,
    limits: np.ndarray,
    exponents: np.ndarray,
    out: np.ndarray,
) -> None:
    for slot in range(len(mixer)):
        level = 0.0
        for output in range(len(ranges)):
            if mixer[slot, output] and pulses_us[output]:
                servo = ranges[output]
                offset_us = pulses_us[output] - servo.rest_us
                share = offset_us / (servo.positive_us - servo.rest_us)
                level += mixer[slot, output] * (share if share > 0 else offset_us / (servo.rest_us - servo.negative_us))
        out[slot] = limits[slot, 1 if level > 0 else 0] * min(abs(level), 1.0) ** exponents[slot]
