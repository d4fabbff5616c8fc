"""The scenario file: what any vehicle's scenario holds, and the checks that it makes sense."""

import json
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, cast

from pydantic import Field, InstanceOf, ValidationInfo, field_validator, model_validator

from limphome.core.errors import suggest
from limphome.core.typed_files import Document, TomlTable
from limphome.dynamics.faults import MAX_FAULTS, Fault
from limphome.dynamics.parts import Vehicle
from limphome.scenarios.ardupilot_table import ArduPilotTable
from limphome.scenarios.class_names import NamedClass, names_a_class
from limphome.scenarios.external_code import ExternalCode, SerialDevice, names_external_code
from limphome.scenarios.fitted_error import drawn_vehicle
from limphome.scenarios.parameters import check_parameters
from limphome.scenarios.requirements import Requirement, check_requirements
from limphome.scenarios.rig_table import RigTable
from limphome.scenarios.route import Route
from limphome.scenarios.score_table import RIG_SCORES

MAX_DURATION_S = 12 * 3600
VARIANTS = ("healthy", "unaided", "aided", "oracle")
CONTROLLERS = ("ann-pid", "pid", "ardupilot")
VIBRATING_KINDS = ("propeller_damage", "fouling")


class RecordedSensor(TomlTable):
    """One `[[recordings]]` table: a propeller's accelerometer, played from files."""

    target: str
    """The thruster or engine."""
    healthy: str
    """The file that is played normally."""
    damaged: str | None = None
    """The file that is played during `propeller_damage` or `fouling`."""
    detector: str
    """A detector file, or a method to train on the files in `train_on`."""
    train_on: list[str] = Field(default_factory=list)


class VehicleFile(NamedTuple):
    """A vehicle as its file has it."""

    path: Path
    values: dict[str, Any]
    vehicle: Vehicle


class Provenance(NamedTuple):
    """What a scenario was made from, which is all that varying it needs, on any machine."""

    given: str  # the name or path, as the user gave it
    path: Path
    values: dict[str, Any]  # the file's, with the overrides
    overrides: dict[str, Any]
    filed: VehicleFile
    nominal: Vehicle
    classes: dict[str, Any]


class Scenario(Document):
    """A checked scenario with its vehicle loaded. `load_scenario` makes one."""

    score_names: ClassVar[tuple[str, ...]]

    vehicle: InstanceOf[Vehicle]  # the true one, with every override, which is the plant's alone
    """A built-in name, or the path of a vehicle file."""
    detector: list[str] = Field(default_factory=lambda: ["orders"])
    """A method, a detector file, your own code, a list of these, or `"none"`."""
    controller: str = "ann-pid"
    """Or `"pid"` for fixed gains, `"ardupilot"`, or your own code."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Settings for your own controller and detectors."""
    connections: dict[str, str] = Field(default_factory=dict)
    """limphome's names for an FMU's variables."""
    timeout_s: Annotated[float, Field(ge=0)] = 10.0
    """How long your code may take for one answer. 0 sets no limit."""
    duration_s: Annotated[float, Field(gt=0, le=MAX_DURATION_S)] = 600.0
    """The longest that a run may last, up to 12 hours."""
    rate_hz: int
    """The rate of physics and control: 50, 100, 200, 500 or 1000, and for boats also 10, 20 or 40."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    """It decides all noise, weather and model error."""
    model_error: Annotated[float, Field(ge=0, le=0.5)] | Literal["fitted"] = 0.0
    """Each true coefficient, mass and lag is drawn within this share of the file's, up to 0.5. `"fitted"` draws from a
    fit's uncertainty."""
    variants: Annotated[list[Literal[VARIANTS]], Field(min_length=1)] = Field(  # type: ignore[valid-type]
        default_factory=lambda: list(VARIANTS)
    )
    route: Route
    """Give `waypoints_m` and `speed_mps`, or a mission `file`."""
    faults: Annotated[list[Fault], Field(max_length=MAX_FAULTS)] = Field(default_factory=list)
    """Up to eight."""
    recordings: list[RecordedSensor] = Field(default_factory=list)
    """Plays a propeller's accelerometer from real recordings, in a loop, whatever the simulated shaft does."""
    ardupilot: ArduPilotTable = Field(default_factory=ArduPilotTable)
    """For `controller = "ardupilot"`."""
    rig: RigTable | None = None
    """Live sensors and outputs."""
    require: dict[str, Requirement] = Field(default_factory=dict)
    """The scores that must hold: each is `true`, `false` or `{ min = …, max = … }`."""

    # Where it came from, set by `load_scenario`.
    _origin: Provenance

    @property
    def name(self) -> str:
        return self._origin.path.stem

    @property
    def source(self) -> Path:
        return self._origin.path

    @property
    def settings(self) -> dict[str, Any]:
        """What the file says, with the overrides."""
        return self._origin.values

    @property
    def overrides(self) -> dict[str, Any]:
        return self._origin.overrides

    @property
    def vehicle_name(self) -> str:
        return Path(self._origin.values["vehicle"]).stem

    @property
    def dt_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def first_onset_s(self) -> float:
        """Where scoring starts, in every variant."""
        return min((fault.at_s for fault in self.faults), default=0.0)

    @property
    def judged_variant(self) -> str:
        return "aided" if "aided" in self.variants else self.variants[-1]

    @property
    def nominal_vehicle(self) -> Any:
        """What controllers and detectors get: the vehicle's file, with only the overrides that change its design."""
        return self._origin.nominal

    def plant_vehicle(self) -> tuple[Any, float]:
        """What the plant is built from: a vehicle, and how far each of its coefficients may then be off."""
        if isinstance(self.model_error, str):
            return drawn_vehicle(self.vehicle, self.seed), 0.0
        return self.vehicle, self.model_error

    @classmethod
    def route_table(cls) -> type[Route]:
        return cast(type[Route], cls.model_fields["route"].annotation)

    def check_route(self) -> None:
        """Raise InputError if the nominal vehicle cannot follow the route. It is asked before each run."""

    @property
    def user_code(self) -> dict[str, NamedClass | type | ExternalCode]:
        """The user's classes, programs and FMUs that serve as its controller or detectors."""
        classes = self._origin.classes
        return {name: classes[name] for name in (*self.detector, self.controller) if name in classes}

    @property
    def stepped_code(self) -> list[str]:
        """The names of those that the loop calls itself, which leaves out a method that is trained."""
        is_method = {
            name: hasattr(each := self.user_class(name), "fit") and not hasattr(each, "update")
            for name in self.detector
        }
        return [name for name in self.user_code if name == self.controller or not is_method[name]]

    @property
    def has_serial_device(self) -> bool:
        return any(isinstance(each, SerialDevice) for each in self.user_code.values())

    def user_class(self, name: str) -> Any:
        """The class of the user's that the scenario calls by this name, or None."""
        code = self._origin.classes.get(name)
        return code.value if isinstance(code, NamedClass) else code if isinstance(code, type) else None

    def with_classes_of(self, others: Sequence["Scenario"]) -> Self:
        """A copy whose variations use the classes that `others` have loaded, and do not load them again."""
        classes = {name: code for each in others for name, code in each._origin.classes.items()}
        copy = self.model_copy()
        copy._origin = self._origin._replace(classes=classes | self._origin.classes)
        return copy

    def command(self, more: Mapping[str, Any] | None = None) -> str:
        """The shell command that runs this scenario, with its overrides and any more."""
        settings = {**self.overrides, **(more or {})}
        options = [word for key, value in settings.items() for word in ("--set", f"{key}={as_typed(value)}")]
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        return join(["limphome", "run", self._origin.given, *options])

    def locate(self, path: str) -> Path:
        """A path in a scenario file counts from that file's folder."""
        return self._origin.path.parent / Path(path).expanduser()

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self.vehicle_name} under {self.controller}, seed {self.seed}>"

    __str__ = __repr__

    @field_validator("model_error", mode="before")
    @classmethod
    def _is_a_share_or_fitted(cls, error: Any, known: ValidationInfo) -> Any:
        if error == "fitted" and "vehicle" in known.data and not known.data["vehicle"].uncertainty:
            raise ValueError('"fitted" needs a vehicle file with an [uncertainty] table, which limphome fit writes.')
        if error != "fitted" and not (isinstance(error, int | float) and 0 <= error <= 0.5):
            raise ValueError(f'it is a share from 0 to 0.5, or "fitted", and cannot be {error!r}.')
        return error

    @field_validator("detector", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _as_list(cls, detector: Any) -> Any:
        return [] if detector in ("none", ["none"]) else [detector] if isinstance(detector, str) else detector

    @field_validator("detector", "variants")
    @classmethod
    def _without_repeats(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("controller")
    @classmethod
    def _is_ours_or_the_users(cls, name: str) -> str:
        if name not in CONTROLLERS and not names_a_class(name) and not names_external_code(name):
            forms = ["module:Class", "FILE.fmu", "exec:PROGRAM", "serial:PORT"]
            raise ValueError(f"there is no controller '{name}'. {suggest(name, [*CONTROLLERS, *forms])}")
        return name

    @field_validator("parameters")
    @classmethod
    def _can_be_passed_on(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        return check_parameters(parameters)

    @field_validator("rate_hz")
    @classmethod
    def _fits_the_other_clocks(cls, rate_hz: int) -> int:
        if rate_hz not in (rates := (10, 20, 40, 50, 100, 200, 500, 1000)):
            raise ValueError(f"the loop cannot run at {rate_hz} Hz. {suggest(str(rate_hz), map(str, rates))}")
        return rate_hz

    @field_validator("require", mode="before")
    @classmethod
    def _as_requirements(cls, require: Any) -> Any:
        return check_requirements(require, (*cls.score_names, *RIG_SCORES))

    @model_validator(mode="after")
    def _faults_can_happen(self) -> Self:
        for index, fault in enumerate(self.faults):
            try:
                fault.check_against(self.vehicle)
                if fault.at_s >= self.duration_s:
                    raise ValueError(f"at_s = {fault.at_s:g} is not within duration_s = {self.duration_s:g}.")
            except ValueError as error:
                raise ValueError(f"faults.{index}: {error}") from None
        if self.require and "aided" not in self.variants and len(self.variants) > 1:
            raise ValueError("[require] is judged on the aided variant: add it, or keep only one variant.")
        return self

    @model_validator(mode="after")
    def _recordings_fit(self) -> Self:
        free = [propeller.name for propeller in self.vehicle.propellers]
        for index, recorded in enumerate(self.recordings):
            key, target = f"recordings.{index}", recorded.target
            if target not in free:
                raise ValueError(f"{key}: no propeller '{target}' is left to feed. {suggest(target, free)}")
            free.remove(target)
            if recorded.damaged is None and self.vibrating_faults(target):
                raise ValueError(f"{key}: '{target}' gets a fault that vibrates, so it needs a 'damaged' file.")
            if any(fault.target == f"{target}_vibration" for fault in self.faults):
                raise ValueError(f"{key}: a recorded sensor cannot also be given a sensor fault.")
        return self

    def vibrating_faults(self, target: str) -> list[Fault]:
        return [fault for fault in self.faults if fault.target == target and fault.kind in VIBRATING_KINDS]


def as_typed(value: Any, is_inner: bool = False) -> str:
    """A value as `--set` takes it: TOML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_typed(each, True)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(as_typed(each, True) for each in value) + "]"
    return "" if value is None else value if isinstance(value, str) and not is_inner else json.dumps(value)
