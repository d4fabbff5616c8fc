"""A trained detector, and its file: a zip archive of a JSON header, NumPy arrays and ONNX networks."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, PositiveFloat, ValidationError

from limphome.core.errors import InputError
from limphome.core.output import make_way
from limphome.detectors.methods import implementation
from limphome.detectors.streaming import Monitor

SUFFIX = ".detector"
SHIPPED = Path(__file__).parent / "shipped"  # VEHICLE.METHOD.detector, for the built-in vehicles
SHIPPED_BY_NAME = {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}
FORMAT_VERSION = 1
_HEADER = "detector.json"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Detector:
    """All that a method has learnt. It holds no state: `start` gives a monitor, which does.

    Attributes:
        channels, units: what `Monitor.update` takes, in order, at `rate_hz`.
        targets: the parts that it can name.
        vehicle: identifies the simulated vehicle that it was trained on. Empty for recordings.
        settings: the method's own choices and thresholds, as plain JSON values.
        arrays, networks: the method's own numbers, and its ONNX graphs.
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

    def start(self, runs: int = 1) -> Monitor:
        """Begin to watch `runs` streams at once."""
        return implementation(self.method).start(self, runs)

    def summary(self) -> dict[str, Any]:
        """All but the arrays and networks, as plain values."""
        return {name: getattr(self, name) for name in _Header.model_fields}

    def save(self, path: str | Path) -> Path:
        """Write the one file. The same detector always gives the same bytes."""
        header = {"format_version": FORMAT_VERSION} | self.summary()
        members = {_HEADER: json.dumps(header, indent=2).encode()}
        members |= {f"{name}.npy": _npy(array) for name, array in self.arrays.items()}
        members |= {f"{name}.onnx": graph for name, graph in self.networks.items()}
        with zipfile.ZipFile(make_way(Path(path)), "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return Path(path)


class _Header(BaseModel):
    method: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: PositiveFloat
    targets: tuple[str, ...]
    vehicle: str
    settings: dict[str, Any]


def load_detector(path: str | Path) -> Detector:
    """Read a file that `Detector.save` wrote. Nothing in the file is run as Python.

    If its method is a user's "module:NAME", that module is imported.
    """
    content = Path(path).read_bytes()
    try:
        detector = _unpack(content)
        detector.start()  # finds a missing part now, while the file can still be named
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except _UNREADABLE as error:
        cause = "its header is not valid" if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is damaged, or is not a detector file ({cause}).") from error
    return detector


def _unpack(content: bytes) -> Detector:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        header = json.loads(archive.read(_HEADER))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"This file has format {header['format_version']}, and this limphome reads up to "
                f"{FORMAT_VERSION}. Upgrade limphome, or train the detector again."
            )
        members = {Path(member.filename): archive.read(member) for member in archive.infolist()}
    return Detector(
        **dict(_Header.model_validate(header)),
        arrays={name.stem: np.load(io.BytesIO(raw)) for name, raw in members.items() if name.suffix == ".npy"},
        networks={name.stem: raw for name, raw in members.items() if name.suffix == ".onnx"},
    )


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()
