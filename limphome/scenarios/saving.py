"""Writing a scenario, overrides and all, as a file that runs from its new folder."""

import os
import sys
from pathlib import Path
from typing import Any

import tomli_w

from limphome.detectors import METHODS
from limphome.scenarios.catalogue import VEHICLES
from limphome.scenarios.class_names import NamedClass, names_a_class
from limphome.scenarios.external_code import Fmu, Program
from limphome.scenarios.overriding import PATH_KEYS, USERS_TABLES
from limphome.scenarios.scenario import Scenario


def as_toml(scenario: Scenario, folder: Path) -> str:
    def moved(key: str, value: Any) -> Any:
        if key in USERS_TABLES:
            return value
        if isinstance(value, dict):
            return {name: moved(name, each) for name, each in value.items()}
        if isinstance(value, list):
            return [moved(key, each) for each in value]
        code = scenario.user_code.get(value) if isinstance(value, str) else None
        if isinstance(code, Program):
            return code.name_with(lambda file: _relative(file, folder))
        if isinstance(code, Fmu):
            return _relative(code.file, folder)
        if isinstance(code, NamedClass | type) and names_a_class(value):
            file = _file_of(code)
            if file and not file.is_relative_to(sys.prefix):
                return f"{_relative(file, folder)}:{value.rpartition(':')[2]}"
        is_path = key in PATH_KEYS and isinstance(value, str) and value not in (*VEHICLES, *METHODS, "none")
        return _relative(scenario.locate(value), folder) if is_path and scenario.locate(value).exists() else value

    return tomli_w.dumps({"format_version": 1} | moved("", scenario.settings))


def _file_of(code: NamedClass | type) -> Path | None:
    if isinstance(code, NamedClass):
        return code.file
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    return Path(file) if file else None


def _relative(path: Path, folder: Path) -> str:
    """A path on another of Windows's drives stays whole."""
    path, folder = path.resolve(), folder.resolve()
    return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()
