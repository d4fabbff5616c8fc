"""Keeping the start of a process short: most of a small command is imports."""

import atexit
import gc
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` that loads each name on first use. `homes` has the module of each name, within the package."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


def collect_garbage_seldom() -> None:
    """For a process of our own. Imports make many objects and little garbage, and the end needs no search at all."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
