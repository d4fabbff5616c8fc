"""Loading scenarios and vehicles by name or path, with values overridden by dotted keys."""

import copy
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from limphome.dynamics.faults import KEYS_OF_KIND, OPTIONAL_KEYS
from limphome.dynamics.parts import Vehicle
from limphome.errors import InputError, suggest
from limphome.scenarios.catalogue import SCENARIOS, VEHICLES, find
from limphome.scenarios.kinds import KINDS
from limphome.scenarios.missions import read_mission
from limphome.scenarios.scenario import Origin, Scenario
from limphome.scenarios.user_code import find_class, name_of, names_a_class
from limphome.typed_files import read_toml, validate

Overrides = Mapping[str, Any]
PATH_KEYS = ("vehicle", "detector", "healthy", "damaged", "train_on", "file", "parameter_file", "replay")


def load_scenario(source: str | Path | Scenario, overrides: Overrides | None = None) -> Scenario:
    """Load a built-in name or a TOML path, or vary a scenario that is already loaded.

    `overrides` maps dotted keys to values, as in `{"faults.0.at_s": 30, "vehicle.hull.mass_kg": 300}`.
    None removes a key, and the index just past a list's end adds to it.
    """
    if isinstance(source, Scenario) and not overrides:
        return source
    before = source._origin if isinstance(source, Scenario) else None
    path = before.path if before else find(str(source), SCENARIOS, "scenario").absolute()
    values, classes = (
        copy.deepcopy(before.values) if before else read_toml(path),
        dict(before.classes if before else {}),
    )
    changes = {key: _anchored(key, _plain(value, classes)) for key, value in (overrides or {}).items()}
    for key, value in changes.items():
        _override(values, key, copy.deepcopy(value), path)

    filed = before[4:7] if before and "vehicle" not in changes else _filed_vehicle(values, path)
    vehicle_changes = {
        key.removeprefix("vehicle."): value for key, value in values.items() if key.startswith("vehicle.")
    }
    vehicle = _vehicle(filed[0], filed[1], vehicle_changes) if vehicle_changes else filed[2]
    own_values = {key: value for key, value in values.items() if not key.startswith("vehicle.")}
    if isinstance(route := values.get("route"), dict) and "file" in route:
        own_values["route"] = _route_from_file(route, path, vehicle)
    scenario = validate(KINDS[vehicle.kind].scenario_file, own_values | {"vehicle": vehicle}, path)
    for name in filter(names_a_class, [scenario.controller, *scenario.detector]):
        classes[name] = classes.get(name) or find_class(name, path.parent)
    if scenario.controller in classes and not hasattr(classes[scenario.controller], "step"):
        raise InputError(f"{path}: the controller {scenario.controller} needs a method step(self, signals, health).")
    given, earlier = (before.given, before.overrides) if before else (str(source), {})
    scenario._origin = Origin(
        given, path, values, {key: earlier[key] for key in earlier if key not in changes} | changes, *filed, classes
    )
    return scenario


def load_vehicle(source: str | Path, overrides: Overrides | None = None) -> Vehicle:
    """Load a built-in name or a TOML path."""
    path = find(source, VEHICLES, "vehicle")
    values, vehicle = _read_vehicle(path, path.read_bytes())
    return _vehicle(path, values, {key: _plain(each, {}) for key, each in overrides.items()}) if overrides else vehicle


def _filed_vehicle(values: dict[str, Any], source: Path) -> tuple[Path, dict[str, Any], Vehicle]:
    if not isinstance(name := values.get("vehicle"), str):
        raise InputError(f"{source}: 'vehicle' must name a vehicle file or a built-in one. {_vehicle_hint(values)}")
    try:
        path = find(name, VEHICLES, "vehicle", source.parent)
    except InputError as error:
        raise InputError(f"{source}: vehicle: {error}") from None
    return path, *_read_vehicle(path, path.read_bytes())


@lru_cache(maxsize=32)
def _read_vehicle(path: Path, content: bytes) -> tuple[dict[str, Any], Vehicle]:
    """The runs of a batch share one vehicle, for as long as its file has this content."""
    values = read_toml(path)
    return values, _vehicle(path, values, {})


def _vehicle(path: Path, values: dict[str, Any], overrides: Overrides) -> Vehicle:
    values = copy.deepcopy(values)
    for key, value in overrides.items():
        _override(values, key, value, path)
    if (kind := str(values.get("kind", ""))) not in KINDS:
        raise InputError(f"{path}: a vehicle's 'kind' cannot be '{kind}'. {suggest(kind, KINDS)}")
    return validate(KINDS[kind].vehicle_file, values, path)


def _route_from_file(route: dict[str, Any], source: Path, vehicle: Vehicle) -> dict[str, Any]:
    """A ground station's mission, under whatever else the `[route]` table says."""
    if "waypoints_m" in route:
        raise InputError(f"{source}: [route] takes 'file' or 'waypoints_m', not both.")
    mission = read_mission(source.parent / Path(str(route["file"])).expanduser())
    if vehicle.kind == "boat":
        mission["waypoints_m"] = [point[:2] for point in mission["waypoints_m"]]
        mission.pop("landing_sites_m", None)
    return _plain(mission, {}) | {key: value for key, value in route.items() if key != "file"}


def _vehicle_hint(values: dict[str, Any]) -> str:
    if "kind" in values:
        return "This looks like a vehicle file: name it as the 'vehicle' of a scenario."
    typos = [key for key in values if key not in Scenario.model_fields and key != "weather"]
    return f"Is the key '{typos[0]}' mistyped?" if typos else suggest("", VEHICLES)


def _plain(value: Any, classes: dict[str, Any]) -> Any:
    """The value as a TOML file would give it. A class becomes its name, and is added to `classes`."""
    if isinstance(value, type):
        classes[name_of(value)] = value
        return name_of(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each, classes) for each in value]
    if isinstance(value, Mapping):
        return {key: _plain(each, classes) for key, each in value.items()}
    return str(value) if isinstance(value, Path) else value


def _anchored(key: str, value: Any) -> Any:
    """A path in an override counts from the working folder, not from the scenario's."""
    if key.rpartition(".")[2] not in PATH_KEYS:
        return value
    if isinstance(value, list):
        return [_anchored(key, each) for each in value]
    if not isinstance(value, str) or names_a_class(value):
        return value
    is_path = key.endswith("replay") or Path(value).suffix or Path(value).name != value  # or else a built-in name
    return str(Path(value).expanduser().absolute()) if is_path else value


def _override(values: dict[str, Any], key: str, value: Any, source: Path) -> None:
    if key.startswith("vehicle."):  # kept whole, for the vehicle's file
        values[key] = value
        if value is None:
            del values[key]
        return
    *parents, last = key.split(".")
    holder: Any = values
    for step, following in zip(parents, [*parents[1:], last], strict=False):
        place = _place_in(holder, step, key, source)
        if isinstance(holder, dict):
            holder.setdefault(place, [] if following.isdecimal() else {})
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
