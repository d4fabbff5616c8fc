"""ArduPilot's parameters: those in a ground station's file or a log, and those that a run needs."""

import math
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from limphome.core.errors import InputError
from limphome.hil.ardupilot.dumps import Parameters as Parameters
from limphome.hil.ardupilot.dumps import sort_dump
from limphome.hil.ardupilot.mapping import mapping_of
from limphome.hil.ardupilot.servos import SERVO_PARAMETER
from limphome.hil.ardupilot.versions import Firmware, named_for, renamed
from limphome.hil.mavlink.station import LinkError, Station, is_same
from limphome.recordings.logs.stored import is_log, logged_parameters
from limphome.scenarios.scenario import Scenario
from limphome.simulation.jobs import Outcome

MOST_BYTES = 2_000_000
_NAME = re.compile(r"[A-Z][A-Z0-9_]*")


def read_parameters(path: Path) -> Parameters:
    """From a parameter file, or from a DataFlash or telemetry log."""
    if not path.is_file():
        raise InputError(f"There is no parameter file {path}.")
    if not (values := _from_log(path) if is_log(path) else _from_text(path)):
        raise InputError(f"{path} holds no parameters.")
    return values


def _from_log(path: Path) -> Parameters:
    return {name: value for name, value in logged_parameters(path).items() if _is_valid(name, value)}


def _from_text(path: Path) -> Parameters:
    """Lines of `NAME VALUE`, `NAME,VALUE` or `NAME=VALUE`. A later line replaces an earlier one.

    ArduPilot skips a name that is too long to be one of its own, and so do we.
    """
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB for a parameter file.")
    content, values = path.read_bytes(), Parameters()
    encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    for number, line in enumerate(content.decode(encoding, "replace").splitlines(), 1):
        if words := re.sub(r"[,=]|#.*|@READONLY", " ", line).split():
            is_qgroundcontrol = len(words) == 5 and words[0].isdecimal()  # system, component, name, value, type
            try:
                name, text = words[2:4] if is_qgroundcontrol else words
                values |= checked({name: int(text, 16) if text.startswith("0x") else float(text)}, longest=32)
            except ValueError:
                raise InputError(
                    f"{path}: line {number} should be a name and a number such as 'NAVL1_PERIOD 12.5', "
                    f"not {line.strip()!r:.80}."
                ) from None
    return values


def checked(values: Mapping[str, float], longest: int = 16) -> Parameters:
    for name, value in values.items():
        if not _is_valid(name.upper(), value) or len(name) > longest:
            raise InputError(f"'{name} = {value}' cannot be an ArduPilot parameter.")
    return {name.upper(): value for name, value in values.items()}


def _is_valid(name: str, value: float) -> bool:
    return bool(_NAME.fullmatch(name)) and abs(value) < 1e38


class RunParameters:
    """The tune, then the scenario's file, then its own `parameters`, which may not touch what the simulation needs.

    `servos` gives the outputs that the vehicle flies by, from all that the user has set.

    Attributes:
        values: all that ArduPilot is given, under the names of 4.7.
        filed: those that come from the file, which a firmware may lack.
        set_aside: the names in the file that are not flown by, for each reason.
    """

    def __init__(
        self, scenario: Scenario, tune: Parameters, needs: Parameters, servos: Callable[[Parameters], Parameters]
    ) -> None:
        table, mapping = scenario.ardupilot, mapping_of(scenario.vehicle.kind)
        tune = tune | mapping.route_parameters(scenario.nominal_vehicle, scenario.route)
        self._file = scenario.locate(table.parameter_file or "")
        dump = read_parameters(self._file) if table.parameter_file else {}
        filed, self.set_aside = sort_dump(dump, mapping.firmware, self._file)
        own = renamed(checked(table.parameters))
        given = renamed(filed) | own
        outputs = set(filter(SERVO_PARAMETER.fullmatch, given))
        self.values = tune | {name: given[name] for name in given if name not in outputs} | servos(given) | needs
        if clashes := [name for name in own if self.values.get(name) != own[name]]:
            needed = [f"{name} = {self.values[name]:g}" if name in self.values else f"no {name}" for name in clashes]
            raise InputError(
                f"{scenario.source}: the simulation needs {', '.join(needed)}. Leave those parameters out."
            )
        self.filed = {name for name, value in renamed(filed).items() if self.values.get(name) == value} - own.keys()
        if unused := list(outputs - self.filed - own.keys()):
            self.set_aside["These outputs move no part of the simulated vehicle, or its model wires them."] = unused

    def load_into(self, station: Station, firmware: Firmware) -> None:
        """Each of ours must be echoed. One from the file is set aside if this firmware will not have it."""
        held, filed = station.read_all_parameters(), named_for(firmware, dict.fromkeys(self.filed, 0.0))
        values = named_for(firmware, self.values)
        differing = {name: value for name, value in values.items() if not is_same(held.get(name, math.nan), value)}
        station.set_parameters({name: value for name, value in differing.items() if name in filed and name in held})
        with suppress(LinkError):
            station.settle()
        for name in filter(filed.__contains__, differing):
            if name not in held:
                self.set_aside["This firmware does not know them, or their feature is switched off."].append(name)
            elif not is_same(station.parameters[name], values[name]):
                self.set_aside["This firmware holds another value."].append(f"{name} ({station.parameters[name]:g})")
        station.set_parameters({name: value for name, value in differing.items() if name not in filed})
        station.settle()

    def annotate(self, outcome: Outcome) -> None:
        lists = [{"reason": reason, "names": sorted(names)} for reason, names in self.set_aside.items()]
        outcome.scores["parameters_set_aside"] = lists
        if count := sum(map(len, self.set_aside.values())):
            outcome.caveats.append(f"Set aside {count} of the parameters in {self._file.name}. The report lists them.")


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
