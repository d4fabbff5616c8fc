"""Changing a file's values by dotted keys."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.faults import KEYS_OF_KIND, OPTIONAL_KEYS
from limphome.scenarios.class_names import name_of, names_a_class
from limphome.scenarios.external_code import names_external_code

Overrides = Mapping[str, Any]
PATH_KEYS = ("vehicle", "detector", "healthy", "damaged", "train_on", "file", "parameter_file", "binary", "replay")
USERS_TABLES = ("parameters", "connections")  # whose keys mean nothing to limphome


def overridden(values: dict[str, Any], overrides: Overrides, source: Path) -> dict[str, Any]:
    """New values, which share with the old ones all that did not change."""
    values = values.copy()
    for key, value in overrides.items():
        _override(values, key, value, source)
    return values


def plain(value: Any, classes: dict[str, Any]) -> Any:
    """The value as a TOML file would give it. A class becomes its name, and is added to `classes`."""
    if isinstance(value, type):
        classes[name_of(value)] = value
        return name_of(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(each, classes) for each in value]
    if isinstance(value, Mapping):
        return {key: plain(each, classes) for key, each in value.items()}
    if callable(getattr(value, "step", None)):
        raise InputError(f"Give the class {type(value).__name__} itself, not an instance: each run makes its own.")
    return str(value) if isinstance(value, Path) else value


def anchored(key: str, value: Any) -> Any:
    """A path in an override counts from the working folder, not from the scenario's."""
    if key.rpartition(".")[2] not in PATH_KEYS or key.partition(".")[0] in USERS_TABLES:
        return value
    if isinstance(value, list):
        return [anchored(key, each) for each in value]
    if not isinstance(value, str) or names_a_class(value) or names_external_code(value):
        return value
    is_path = (
        key.endswith(("replay", "binary")) or Path(value).suffix or Path(value).name != value
    )  # or else a built-in name
    return str(Path(value).expanduser().absolute()) if is_path else value


def _override(values: dict[str, Any], key: str, value: Any, source: Path) -> None:
    is_for_vehicle = key.startswith("vehicle.")  # kept whole, for the vehicle's file
    if is_for_vehicle and value is None and key not in values:
        raise InputError(f"{source}: cannot remove '{key}'. Give it a value, or edit a copy of the vehicle's file.")
    *parents, last = [key] if is_for_vehicle else key.split(".")
    holder: Any = values
    for step, following in zip(parents, [*parents[1:], last], strict=False):
        place = _place_in(holder, step, key, source)
        if isinstance(holder, dict):
            holder.setdefault(place, [] if following.isdecimal() else {})
        holder[place] = copy(holder[place])
        holder = holder[place]
    place = _place_in(holder, last, key, source)
    if parents[:1] == ["faults"] and last == "kind" and holder.get("kind") and str(value) in KEYS_OF_KIND:
        for setting in OPTIONAL_KEYS - set(KEYS_OF_KIND[value]):  # they belonged to the kind that is replaced
            holder.pop(setting, None)
    if key in ("route.file", "route.waypoints_m"):  # each takes the other's place
        holder.pop("waypoints_m" if last == "file" else "file", None)
    holder[place] = value
    if value is None:
        del holder[place]


def _place_in(holder: Any, step: str, key: str, source: Path) -> Any:
    if isinstance(holder, dict):
        return step
    if not isinstance(holder, list):
        raise InputError(f"{source}: cannot set '{key}', since what comes before '{step}' is a plain value.")
    if not step.isdecimal() or int(step) > len(holder):
        raise InputError(f"{source}: cannot set '{key}': '{step}' must be a number from 0 to {len(holder)}.")
    if int(step) == len(holder):
        holder.append({})
    return int(step)
