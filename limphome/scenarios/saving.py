"""Writing a scenario, overrides and all, as a file that runs from its new folder."""

import os
import sys
from pathlib import Path
from typing import Any

import tomli_w

from limphome.detectors import METHODS
from limphome.scenarios.catalogue import VEHICLES
from limphome.scenarios.overriding import PATH_KEYS
from limphome.scenarios.scenario import Scenario


def as_toml(scenario: Scenario, folder: Path) -> str:
    def moved(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: moved(name, each) for name, each in value.items()}
        if isinstance(value, list):
            return [moved(key, each) for each in value]
        if isinstance(value, str) and (users_class := scenario.user_class(value)):
            file = getattr(sys.modules.get(users_class.__module__), "__file__", None)
            is_installed = file is None or Path(file).is_relative_to(sys.prefix)
            return value if is_installed else f"{_relative(Path(str(file)), folder)}:{users_class.__name__}"
        is_path = key in PATH_KEYS and isinstance(value, str) and value not in (*VEHICLES, *METHODS, "none")
        return _relative(scenario.locate(value), folder) if is_path and scenario.locate(value).exists() else value

    return tomli_w.dumps({"format_version": 1} | moved("", scenario.settings))


def _relative(path: Path, folder: Path) -> str:
    """A path on another of Windows's drives stays whole."""
    path, folder = path.resolve(), folder.resolve()
    return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()
