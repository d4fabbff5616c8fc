"""A trained detector, and its file: a zip archive of a JSON header, NumPy arrays and ONNX networks."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from limphome.core.errors import InputError
from limphome.core.output import whole_file
from limphome.detectors.command_limits import CommandLimits, SaturatedMonitor, limits_among
from limphome.detectors.linked_parts import LinkedMonitor
from limphome.detectors.methods import implementation, is_ours
from limphome.detectors.streaming import Monitor

if TYPE_CHECKING:
    from limphome.dynamics.parts import Actuator
    from limphome.recordings import Recording

SUFFIX = ".detector"
SHIPPED = Path(__file__).parent / "shipped"  # VEHICLE.METHOD.detector, for the built-in vehicles
FOR_LOGS = "flight-log"  # in place of a vehicle, for a detector that reads the logs of real aircraft
SHIPPED_BY_NAME = {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}
FORMAT_VERSION = 3
MOST_BYTES, MOST_HEADER_BYTES = 250_000_000, 10_000_000  # packed or unpacked
MOST_COUNT = 1_000_000  # for a whole number among the settings of our methods, such as a window's length
TRIAL_S, TRIAL_SAMPLES = 5.0, (300, 20_000)
_HEADER = "detector.json"
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, TokenError, MemoryError),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


@dataclass(frozen=True, eq=False)
class Detector:
    """All that a method has learnt. It holds no state: `start` gives a monitor, which does.

    Attributes:
        channels, units: what `Monitor.update` takes, in order, at `rate_hz`.
        targets: the parts that it can name.
        vehicle: identifies the simulated vehicle that it was trained on. Empty for recordings.
        settings: the method's own choices and thresholds, as plain JSON values.
        arrays, networks: the method's own numbers, and its ONNX graphs.
        command_limits: by channel, those of the simulated vehicle's actuators.
        stand_ins: by channel, those of a log that can take its place, each with the factor to its unit.
        links: for the last targets, the part that each moves with, and the sign of its movement.
    """

    method: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: float
    targets: tuple[str, ...]
    vehicle: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    networks: dict[str, bytes] = field(default_factory=dict, repr=False)
    command_limits: dict[str, CommandLimits] = field(default_factory=dict)
    stand_ins: dict[str, list[tuple[str, float]]] = field(default_factory=dict)
    links: dict[str, tuple[str, float]] = field(default_factory=dict)

    def start(self, runs: int = 1) -> Monitor:
        """Begin to watch `runs` streams at once."""
        if self.links:
            leading = replace(self, targets=self.targets[: -len(self.links)], links={})
            return LinkedMonitor(leading.start(runs), self.targets, self.links)
        monitor = implementation(self.method).start(self, runs)
        if not self.command_limits:
            return monitor
        return SaturatedMonitor(monitor, self.channels, self.command_limits, self.rate_hz, runs)

    def limited_to(self, actuators: Iterable["Actuator"]) -> "Detector":
        """The same detector, reading each command only as far and as fast as its actuator can follow."""
        return replace(self, command_limits=limits_among(self.channels, actuators))

    def suited_to(self, recording: "Recording") -> "tuple[Detector, Recording]":
        """The two as they are, unless its method chooses among a recording's channels."""
        suit = getattr(implementation(self.method), "suit", None) if is_ours(self.method) else None
        return suit(self, recording) if suit else (self, recording)

    @property
    def caveats(self) -> list[str]:
        """What its method knows that it cannot do."""
        explain = getattr(implementation(self.method), "caveats", None) if is_ours(self.method) else None
        return explain(self) if explain else []

    def summary(self) -> dict[str, Any]:
        """All but the arrays and networks, as plain values."""
        return {name: getattr(self, name) for name in _Header.model_fields}

    def save(self, path: str | Path) -> Path:
        """Write the one file, whole or not at all. The same detector always gives the same bytes."""
        header = {"format_version": FORMAT_VERSION} | self.summary()
        members = {_HEADER: json.dumps(header, indent=2).encode()}
        members |= {f"{name}.npy": _npy(array) for name, array in self.arrays.items()}
        members |= {f"{name}.onnx": graph for name, graph in self.networks.items()}
        _check_size(sum(map(len, members.values())), len(members[_HEADER]))
        with whole_file(Path(path)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return Path(path)


class _Header(BaseModel):
    method: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: Annotated[float, Field(gt=0, le=1e7)]
    targets: tuple[str, ...]
    vehicle: str
    settings: dict[str, Any]
    command_limits: dict[str, CommandLimits] = {}
    stand_ins: dict[str, list[tuple[str, FiniteFloat]]] = {}
    links: dict[str, tuple[str, FiniteFloat]] = {}


def load_detector(path: str | Path) -> Detector:
    """Read a file that `Detector.save` wrote. Nothing in the file is run as Python.

    If its method is a user's "module:NAME", that module is imported.
    """
    with Path(path).open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    try:
        _check_size(len(content))
        detector = _unpack(content)
        _try_out(detector)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _UNREADABLE as error:
        cause = "its header is not valid" if isinstance(error, ValidationError) else str(error)
        cause = f"it lacks {cause}" if type(error) is KeyError and " " not in cause else cause
        raise InputError(f"{path} is damaged, or is not a detector file ({cause}).") from error
    return detector


def method_in(path: Path) -> str:
    """The method that a detector file names, without importing it. Empty if `load_detector` will refuse the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(0, archive.getinfo(_HEADER).file_size)
            return str(json.loads(_read(archive, archive.getinfo(_HEADER)))["method"])
    except _UNREADABLE:
        return ""


def _unpack(content: bytes) -> Detector:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), archive.getinfo(_HEADER).file_size)
        header = json.loads(_read(archive, archive.getinfo(_HEADER)))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"This file has format {header['format_version']}, and this limphome reads up to "
                f"{FORMAT_VERSION}. Upgrade limphome, or train the detector again."
            )
        members = {Path(member.filename): _read(archive, member) for member in archive.infolist()}
    detector = Detector(
        **dict(_Header.model_validate(header)),
        arrays={name.stem: _array(raw) for name, raw in members.items() if name.suffix == ".npy"},
        networks={name.stem: raw for name, raw in members.items() if name.suffix == ".onnx"},
    )
    migrate = getattr(implementation(detector.method), "migrate", None)
    return migrate(detector, header["format_version"]) if migrate else detector


def _try_out(detector: Detector) -> None:
    """Find a missing or misshapen part now, while the file can still be named. A user's method is only started."""
    if len(detector.units) != len(detector.channels):
        raise ValueError("it has not one unit for each channel")
    if not is_ours(detector.method):
        detector.start()
        return
    _check_settings(detector.settings)
    for name, array in detector.arrays.items():
        if array.dtype.kind not in "bif" or (array.size and np.isnan(array).all()):
            raise ValueError(f"'{name}' holds no numbers")
    shape = 1, len(detector.channels), int(np.clip(TRIAL_S * detector.rate_hz, *TRIAL_SAMPLES))
    samples = np.random.default_rng(0).normal(300, 1, shape).astype(np.float32)  # so large that a shaft is running
    with np.errstate(all="ignore"):
        scores = detector.start().update(samples).scores
    if scores.shape[1] != len(detector.targets):
        raise ValueError("it has not one score for each target")


def _check_settings(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if isinstance(value, dict):
            _check_settings(value)
        elif isinstance(value, int | float) and not 0 <= value < (MOST_COUNT if isinstance(value, int) else math.inf):
            raise ValueError(f"its setting '{name}' is {value}")


def _check_size(total_bytes: int, header_bytes: int = 0) -> None:
    if total_bytes > MOST_BYTES or header_bytes > MOST_HEADER_BYTES:
        raise InputError(
            f"This is too large for a detector, which may take {MOST_BYTES / 1e6:g} MB unpacked, "
            f"and {MOST_HEADER_BYTES / 1e6:g} MB of that for its header."
        )


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than the size that it declares. `zipfile` keeps to that only for deflate, and only if given a count."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed by another method than deflate")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _array(raw: bytes) -> np.ndarray:
    """NumPy allocates what the header claims before it reads, so the claim is checked first."""
    file, npy = io.BytesIO(raw), np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    if (claimed := math.prod(shape) * max(dtype.itemsize, 1)) > len(raw):
        raise ValueError(f"an array of {len(raw)} bytes claims to hold {claimed}")
    return np.load(io.BytesIO(raw))


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
