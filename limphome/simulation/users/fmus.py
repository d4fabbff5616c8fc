"""A user's FMI 2 or 3 co-simulation unit, loaded by FMPy."""

import ctypes
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from itertools import count, groupby, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError, import_extra, suggest
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.scenarios.external_code import Fmu
from limphome.scenarios.scenario import Scenario
from limphome.simulation.users.interface import OWN_SIGNAL, Belief, NumericInstance, Offer, RunFailure

STATUSES = ("ok", "warning", "discard", "error", "fatal", "pending")
REAL_TYPES = {"Real": ctypes.c_double, "Float64": ctypes.c_double, "Float32": ctypes.c_float}
WHOLE_TYPES = {f"{sign}Int{bits}": f"c_{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
NUMBER_TYPES = (*REAL_TYPES, *WHOLE_TYPES, "Integer", "Enumeration", "Boolean")
SI_PER_UNIT = {"deg": math.pi / 180, "deg/s": math.pi / 180, "rpm": math.pi / 30}  # for a unit that is only named


class UnpackedFmu(NamedTuple):
    folder: Path
    description: Any  # FMPy's ModelDescription
    library: Path
    copies: Iterator[int]

    @property
    def version(self) -> int:
        return int(self.description.fmiVersion[0])


def check_fmus(scenario: Scenario) -> None:
    """Refuse one that cannot be read, and a key of `[connections]` that none of them has."""
    descriptions = [_description_of(each) for each in scenario.user_code.values() if isinstance(each, Fmu)]
    if descriptions and scenario.connections:
        variables = [variable for each in descriptions for variable in each.modelVariables]
        open_ones = [each for each in variables if each.causality in ("input", "output", "parameter")]
        names = [each.name for each in open_ones if each.causality != "output"] + [
            name for name, _ in _elements(open_ones)
        ]
        for name in (each for each in scenario.connections if each not in names):
            raise InputError(f"[connections] names '{name}', which is no variable of the FMU. {suggest(name, names)}")


def is_once_per_process(fmu: Fmu) -> bool:
    return bool(_description_of(fmu).coSimulation.canBeInstantiatedOnlyOncePerProcess)


def _description_of(fmu: Fmu) -> Any:
    fmpy = import_extra("fmpy", "fmu")
    try:
        description = fmpy.read_model_description(fmu.file, validate=False)
    except Exception as error:  # FMPy raises the bare class
        raise InputError(f"{fmu.file} is damaged, or is no FMU: {error}") from error
    if description.fmiVersion[0] not in "23" or not description.coSimulation:
        raise InputError(f"{fmu.file} is not for co-simulation in FMI 2 or 3. Export it again as that.")
    return description


@contextmanager
def unpacked(fmu: Fmu, within: Path | None) -> Iterator[UnpackedFmu]:
    fmpy, description = import_extra("fmpy", "fmu"), _description_of(fmu)
    with tempfile.TemporaryDirectory(prefix="limphome-fmu-", dir=within, ignore_cleanup_errors=True) as name:
        try:
            fmpy.extract(fmu.file, name)
        except Exception as error:
            raise InputError(f"{fmu.file} cannot be unpacked: {error}") from error
        platform = fmpy.platform if description.fmiVersion[0] == "2" else fmpy.platform_tuple
        file = description.coSimulation.modelIdentifier + fmpy.sharedLibraryExtension
        if not (library := Path(name, "binaries", platform, Path(file).name)).is_file():
            held = ", ".join(fmpy.supported_platforms(name)) or "none"
            raise InputError(
                f"{fmu.file} has no binary for {platform}, only: {held}. Export it on this system, "
                "or if it holds its C code, build that with 'fmpy compile'."
            )
        yield UnpackedFmu(Path(name), description, library, count())


class FmuInstance(NumericInstance):
    """Each tick sets the inputs, steps to the next tick, and gets the outputs.

    It loads its own copy of the library, since generated code often keeps its state in global variables.
    """

    def __init__(self, fmu: UnpackedFmu, offer: Offer) -> None:
        super().__init__(offer)
        self._fmu, self._resources, self._tick, self._is_sound = fmu, ExitStack(), 0, False

    def start(self) -> None:
        offer, description = self.offer, self._fmu.description
        step_s = description.defaultExperiment and description.defaultExperiment.stepSize
        if offer.role == "detector" and step_s and float(step_s) > 0:
            self.rate_hz = min(1 / float(step_s), VIBRATION_RATE_HZ)
        settable = [each for each in description.modelVariables if each.causality in ("parameter", "input")]
        settings = {each: offer.setting(self._our_name(each.name), 1 / self.rate_hz) for each in settable}
        settings = {each: value for each, value in settings.items() if value is not None}
        self.settings = [self._our_name(each.name) for each in settable]
        inputs = _by_type([each for each in settable if each.causality == "input" and each not in settings])
        outputs = _by_type([each for each in description.modelVariables if each.causality == "output"])
        self._connect(inputs, outputs)
        with self._reporting():
            self._instantiate()
            for variable, value in settings.items():
                self._set(variable, value)
            if self._fmu.version == 2:
                self._slave.setupExperiment(startTime=0.0)
            self._slave.enterInitializationMode()
        self._setters, self._getters = self._transfers("Set", inputs), self._transfers("Get", outputs)
        self._prepare_step()

    def answer(self, row: list[float], health: Mapping[str, Belief]) -> dict[str, float]:
        """The library is called directly, as FMPy's own wrappers take several times as long as a controller does."""
        values, self._is_sound = self.numbers(row, health), False
        for place, factor, offset in self._input_units:
            values[place] = (values[place] - offset) / factor
        for call, buffer, places, is_whole in self._setters:
            buffer[:] = (
                [round(each) if math.isfinite(each) else 0 for each in values[places]] if is_whole else values[places]
            )
            if (status := call()) > 1:
                raise _refusal("set its inputs", status)
        if not self._tick:
            with self._reporting():
                self._slave.exitInitializationMode()
        self._time_s.value, self._tick = self._tick / self.rate_hz, self._tick + 1
        if (status := self._step()) > 1:
            raise _refusal("step", status)
        if self._wants_to_end:
            raise RunFailure("asked to end the simulation")
        values = []
        for call, buffer, _, _ in self._getters:
            if (status := call()) > 1:
                raise _refusal("get its outputs", status)
            values += buffer[:]
        for place, factor, offset in self._output_units:
            values[place] = values[place] * factor + offset
        self._is_sound = True
        return dict(zip(self._outputs, values))  # noqa: B905

    def close(self) -> None:
        with self._resources, self._reporting():
            if self._is_sound:
                self._slave.terminate()

    def _our_name(self, name: str) -> str:
        return self.offer.scenario.connections.get(name, name)

    def _connect(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        offer, table, wanted = self.offer, self.offer.scenario.connections, []
        for name, _ in _elements(inputs):
            wanted.append(offer.input_for(self._our_name(name)) or "")
            if not wanted[-1]:
                advice = "Name its signal in [connections], or give it a fixed value in [parameters]. "
                raise offer.unknown("input", self._our_name(name), offer.inputs, advice)
        self.reads(wanted)
        self._outputs = []
        for name, _ in _elements(outputs):
            self._outputs.append(offer.output_for(self._our_name(name)) or OWN_SIGNAL + name)
            if name in table and not offer.output_for(table[name]):
                raise offer.unknown("output", table[name], offer.outputs)
        if set(self._outputs).isdisjoint(offer.outputs):
            raise InputError(
                f"No output of {offer.name} ({', '.join(name for name, _ in _elements(outputs))}) is one that a "
                f"{offer.role} gives. Rename them, or match them in [connections]. {suggest('', offer.outputs)}"
            )
        self._input_units = self._conversions(inputs)
        self._output_units = [each for each in self._conversions(outputs) if self._outputs[each[0]] in offer.outputs]

    def _conversions(self, variables: Sequence[Any]) -> list[tuple[int, float, float]]:
        """The places of the values that are not in SI units, with their factors and offsets."""
        units = {name: (factor, 0.0) for name, factor in SI_PER_UNIT.items()}
        defined = [each for each in self._fmu.description.unitDefinitions if each.baseUnit]
        units |= {each.name: (float(each.baseUnit.factor), float(each.baseUnit.offset)) for each in defined}
        named = [each.unit or (each.declaredType and each.declaredType.unit) for _, each in _elements(variables)]
        return [(place, *units[unit]) for place, unit in enumerate(named) if units.get(unit, (1, 0)) != (1, 0)]

    def _instantiate(self) -> None:
        fmu, version = self._fmu, self._fmu.version
        binding = import_extra(f"fmpy.fmi{version}", "fmu")
        library = Path(shutil.copy(fmu.library, fmu.library.with_stem(f"{fmu.library.stem}-{next(fmu.copies)}")))
        try:
            with chdir("."):  # FMPy stays in the library's folder if it cannot load it
                self._slave = getattr(binding, f"FMU{version}Slave")(
                    guid=fmu.description.guid,
                    modelIdentifier=library.stem,
                    unzipDirectory=str(fmu.folder),
                    instanceName=fmu.library.stem,
                )
        except Exception as error:
            raise InputError(f"{self.offer.name} cannot be loaded: {error}") from error
        self._slave.instantiate()
        self._resources.callback(self._slave.freeInstance)

    def _set(self, variable: Any, value: Any) -> None:
        values, size = np.array(value, object).ravel().tolist(), math.prod(variable.shape or ())
        kinds = {"String": str, "Boolean": bool | int}.get(variable.type, int | float)
        is_whole = variable.type not in (*REAL_TYPES, "String")
        if len(values) != size or not all(isinstance(each, kinds) and not (is_whole and each % 1) for each in values):
            wanted = f"{size} values" if size > 1 else "a value"
            raise InputError(
                f"'{variable.name}' of {self.offer.name} takes {wanted} of type {variable.type}, not {value!r:.60}."
            )
        setter = getattr(self._slave, f"set{self._transfer_type(variable.type)[0]}")
        setter([variable.valueReference], list(map(int, values)) if is_whole else values)

    def _transfer_type(self, name: str) -> tuple[str, Any]:
        """The ending of the functions that set and get a type of variable, and its type in C."""
        if self._fmu.version == 2:
            return name.replace("Enumeration", "Integer"), REAL_TYPES.get(name, ctypes.c_int)
        name = name.replace("Enumeration", "Int64")
        return name, REAL_TYPES.get(name) or getattr(ctypes, WHOLE_TYPES.get(name, "c_bool"))

    def _transfers(self, verb: str, variables: Sequence[Any]) -> list[tuple[Callable[[], int], Any, slice, bool]]:
        """For each type: the call, its buffer, its part of all the values, and whether they are whole numbers."""
        transfers, first = [], 0
        for name, group in groupby(variables, lambda each: each.type):
            own, (ending, c_type) = list(group), self._transfer_type(name)
            references = (ctypes.c_uint32 * len(own))(*(each.valueReference for each in own))
            buffer = (c_type * len(_elements(own)))()
            sizes = [ctypes.c_size_t(len(buffer))] * (self._fmu.version == 3)
            call = self._function(verb + ending, references, ctypes.c_size_t(len(own)), buffer, *sizes)
            transfers.append((call, buffer, slice(first, first := first + len(buffer)), name not in REAL_TYPES))
        return transfers

    def _prepare_step(self) -> None:
        self._time_s, self._wants_to_end = ctypes.c_double(), ctypes.c_bool()
        results: list[Any] = [ctypes.c_bool(), self._wants_to_end, ctypes.c_bool(), ctypes.c_double()]
        pointers = map(ctypes.byref, results) if self._fmu.version == 3 else ()
        self._step = self._function("DoStep", self._time_s, ctypes.c_double(1 / self.rate_hz), 1, *pointers)

    def _function(self, name: str, *arguments: Any) -> Callable[[], int]:
        function = self._slave.dll[f"fmi{self._fmu.version}{name}"]
        return partial(function, ctypes.c_void_p(self._slave.component), *arguments)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # FMPy raises the bare class
            raise RunFailure(f"reported an error: {error}") from error


def _by_type(variables: Sequence[Any]) -> list[Any]:
    return sorted((each for each in variables if each.type in NUMBER_TYPES), key=lambda each: each.type)


def _elements(variables: Sequence[Any]) -> list[tuple[str, Any]]:
    """An array of FMI 3 gives `u[1]`, `u[2]` and so on, which is how FMI 2 lists one."""
    return [
        (each.name + (f"[{','.join(map(str, indices))}]" if indices else ""), each)
        for each in variables
        for indices in product(*(range(1, size + 1) for size in each.shape or ()))
    ]


def _refusal(deed: str, status: int) -> RunFailure:
    return RunFailure(f"failed to {deed}, with the status '{STATUSES[status] if status < len(STATUSES) else status}'")
