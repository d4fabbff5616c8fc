"""The key of anything that is kept for later: a digest of all that shaped it, limphome's own code included."""

import hashlib
import re
import secrets
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from limphome.core.local_modules import LocalModules, pickled_with_local_modules

_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("numba", "numpy", "onnxruntime", "scipy")
_CLASS_ID = re.compile(rb"\x8c\x20[0-9a-f]{32}")  # cloudpickle draws one at random for each class


def fingerprint(*inputs: Any) -> str:
    """Equal only for equal inputs under the same limphome. A `Path` stands for what its file or folder holds."""
    return digest([_own_code(), inputs])


def code_of(imported: Any) -> list[Any]:
    """An input for a user's class, object or module that is already in memory, where it may differ from its files."""
    module = imported if isinstance(imported, ModuleType) else sys.modules.get(imported.__module__)
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""
    script = {f"{name}_file": file} if file.endswith(".py") and Path(file).is_file() else {}  # no import finds one
    pickled = pickled_with_local_modules(imported)
    return [_CLASS_ID.sub(b"", pickled) if pickled else unrepeatable(), LocalModules([], script).contents(name)]


def unrepeatable() -> str:
    """An input for what cannot be inspected, so that nothing that it shaped is used again."""
    return secrets.token_hex()


@cache
def _own_code() -> str:
    files = sorted(each for each in _PACKAGE.rglob("*.*") if "__pycache__" not in each.parts)
    return digest([files, [version(each) for each in _LIBRARIES]])


def digest(value: Any) -> str:
    """Of this value alone, under any limphome."""
    hashed = hashlib.sha256()
    for piece in _pieces(value):
        hashed.update(b"%d:" % len(piece) + piece)
    return hashed.hexdigest()[:24]


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, Path) and value.is_file():
        with value.open("rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
    elif isinstance(value, Path):
        yield from _pieces({str(each.relative_to(value)): each for each in sorted(value.rglob("*")) if each.is_file()})
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, BaseModel):
        yield from _pieces(value.model_dump())
    elif is_dataclass(value):
        yield from _pieces([getattr(value, each.name) for each in fields(value)])
    elif isinstance(value, Mapping | list | tuple):
        yield b"[%d" % len(value)
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(each)
    else:
        yield repr(value).encode()
