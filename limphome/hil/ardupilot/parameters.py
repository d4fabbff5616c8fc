"""ArduPilot's parameters: files from Mission Planner, MAVProxy or QGroundControl, and those that a run needs."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from limphome.core.errors import InputError
from limphome.hil.ardupilot.mapping import HIGH_US, LOW_US, ArduPilotMapping, mapping_of
from limphome.scenarios.scenario import Scenario

Parameters = dict[str, float]

_NAME = re.compile(r"[A-Z][A-Z0-9_]{0,15}")


def read_parameters(path: Path) -> Parameters:
    """Lines of `NAME VALUE`, `NAME,VALUE` or `NAME=VALUE`. A later line replaces an earlier one."""
    values: Parameters = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if words := re.sub(r"[,=]|#.*|@READONLY", " ", line).split():
            is_qgroundcontrol = len(words) == 5 and words[0].isdecimal()  # system, component, name, value, type
            try:
                name, text = words[2:4] if is_qgroundcontrol else words
                values |= checked({name: int(text, 16) if text.startswith("0x") else float(text)})
            except ValueError:
                raise InputError(
                    f"{path}: line {number} should be a name and a number such as 'NAVL1_PERIOD 12.5', "
                    f"not {line.strip()!r:.80}."
                ) from None
    if not values:
        raise InputError(f"{path} holds no parameters.")
    return values


def checked(values: Mapping[str, float]) -> Parameters:
    for name, value in values.items():
        if not (_NAME.fullmatch(name.upper()) and math.isfinite(value) and abs(value) < 1e38):
            raise InputError(f"'{name} = {value}' cannot be an ArduPilot parameter.")
    return {name.upper(): value for name, value in values.items()}


def parameters_for(scenario: Scenario, tune: Parameters, wiring: Parameters) -> Parameters:
    """The scenario's own parameters replace those of the tune, and may not touch the wiring."""
    table = scenario.ardupilot
    own = read_parameters(scenario.locate(table.parameter_file)) if table.parameter_file else {}
    own |= checked(table.parameters)
    if clashes := [f"{name} = {value:g}" for name, value in wiring.items() if own.get(name, value) != value]:
        raise InputError(f"{scenario.source}: the simulation needs {', '.join(clashes)}. Leave those parameters out.")
    vehicle = scenario.nominal_vehicle
    return tune | mapping_of(vehicle.kind).route_parameters(vehicle, scenario.route) | own | wiring


def output_parameters(mapping: ArduPilotMapping, first_number: int = 1) -> Parameters:
    """What puts the outputs on ArduPilot's servos from that number on."""
    outputs = zip(mapping.functions.values(), mapping.rest_us, strict=True)
    return {
        f"SERVO{number}_{name}": value
        for number, (function, rest_us) in enumerate(outputs, first_number)
        for name, value in {"FUNCTION": function, "MIN": LOW_US, "TRIM": rest_us, "MAX": HIGH_US, "REVERSED": 0}.items()
    }


def accelerometers(count: int) -> Parameters:
    """To pass the pre-arm checks, each of the two that is fitted must look calibrated, and any other must not."""
    return {
        f"INS_ACC{name}{kind}_{axis}": usual + 0.001 * (number < count)
        for number, name in enumerate(("", "2"))
        for kind, usual in (("OFFS", 0), ("SCAL", 1))
        for axis in "XYZ"
    }


def parameter_text(values: Mapping[str, float]) -> str:
    return "".join(f"{name} {value:.10g}\n" for name, value in values.items())
