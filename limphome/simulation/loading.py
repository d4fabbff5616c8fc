"""Loading scenarios and vehicles by name or path, with values overridden by dotted keys."""

import math
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.typed_files import read_text, read_toml, validate
from limphome.detectors.detector import method_in
from limphome.dynamics.parts import Vehicle
from limphome.dynamics.vehicle_files import checked_vehicle
from limphome.scenarios.catalogue import SCENARIOS, VEHICLES, find
from limphome.scenarios.class_names import NamedClass, names_a_class
from limphome.scenarios.external_code import ExternalCode, find_external_code, names_external_code
from limphome.scenarios.missions import read_mission
from limphome.scenarios.overriding import Overrides, anchored, overridden, plain
from limphome.scenarios.scenario import Provenance, Scenario, VehicleFile
from limphome.simulation.kinds import KINDS
from limphome.simulation.users.classes import find_classes

PLACE_RATIO, DIRECTION_STEP_DEG = 1.2, 10.0  # between the layouts that are calibrated


def load_scenario(source: str | Path | Scenario, overrides: Overrides | None = None) -> Scenario:
    """Load a built-in name or a TOML path, or vary a scenario that is already loaded.

    `overrides` maps dotted keys to values, as in `{"faults.0.at_s": 30, "vehicle.hull.mass_kg": 300}`.
    None removes a key, and the index just past a list's end adds to it.
    """
    if isinstance(source, Scenario) and not overrides:
        return source
    before = source._origin if isinstance(source, Scenario) else None
    path = before.path if before else find(str(source), SCENARIOS, "scenario").absolute()
    classes = dict(before.classes if before else {})
    changes = {key: anchored(key, plain(value, classes)) for key, value in (overrides or {}).items()}
    values = overridden(before.values if before else read_toml(path), changes, path)

    filed = before.filed if before and "vehicle" not in changes else _filed_vehicle(values, path)
    own_values = {key: value for key, value in values.items() if not key.startswith("vehicle.")}
    vehicle = _varied(filed, {key.removeprefix("vehicle."): values[key] for key in values if key not in own_values})
    nominal = filed.vehicle if vehicle is filed.vehicle else vehicle.nominal_for(filed.vehicle)
    route = values.get("route")
    if isinstance(source, Scenario) and route is source.settings["route"] and _suits(source, nominal):
        own_values["route"] = source.route  # so that a sweep reads and checks a long route once
    elif isinstance(route, dict) and "file" in route:
        own_values["route"] = _route_from_file(route, path, nominal)
    scenario = validate(KINDS[vehicle.kind].scenario_file, own_values | {"vehicle": vehicle}, path)
    if not before or any(key.startswith(("controller", "detector")) for key in changes):
        classes |= _load_code(scenario, path, changes, classes)
    given, earlier = (before.given, before.overrides) if before else (str(source), {})
    kept = {key: value for key, value in earlier.items() if key not in changes}
    scenario._origin = Provenance(given, path, values, kept | changes, filed, nominal, classes)
    _check_code(scenario, changes)
    return scenario


def as_nominal(scenario: Scenario) -> Scenario:
    """The scenario as if its nominal vehicle were the true one, and what its file holds. Detectors learn from this."""
    origin = scenario._origin
    if scenario.vehicle is origin.nominal:
        return scenario
    nominal = scenario.model_copy(update={"vehicle": origin.nominal})
    values = {key: value for key, value in origin.values.items() if not key.startswith("vehicle.")}
    filed = VehicleFile(origin.filed.path, origin.nominal.model_dump(exclude_defaults=True), origin.nominal)
    nominal._origin = origin._replace(values=values, filed=filed)
    return nominal


def as_calibrated(scenario: Scenario) -> Scenario:
    """As `as_nominal`, but with the file's autopilot, and with overridden places and directions rounded.

    A detector allows for more model error than that rounding, so the runs of a sweep can share a few calibrations.
    """
    origin = scenario._origin
    if origin.nominal is (filed := origin.filed.vehicle):
        return as_nominal(scenario)
    values = origin.nominal.model_dump(exclude_defaults=True, exclude={"autopilot"})
    values["autopilot"] = filed.autopilot.model_dump(exclude_defaults=True)
    for parts in filed.part_lists:
        by_name = {part.name: part for part in getattr(filed, parts)}
        for part in values.get(parts, ()):
            for key in {"x_m", "y_m", "z_m", "direction_deg"} & part.keys():
                part[key] = _rounded(key, part[key], getattr(by_name.get(part["name"]), key, part[key]))
    rounded = scenario.model_copy()
    with suppress(InputError):  # the layout may be so near a limit that rounding takes it past
        rounded._origin = origin._replace(nominal=checked_vehicle(values, origin.filed.path))
    return as_nominal(rounded)


def _rounded(key: str, value: float, filed: float) -> float:
    """To a whole number of steps from the file's value."""
    if key == "direction_deg":
        return filed + DIRECTION_STEP_DEG * round((value - filed) / DIRECTION_STEP_DEG)
    start = math.copysign(filed or 1.0, value)
    return value and start * PLACE_RATIO ** round(math.log(value / start, PLACE_RATIO))


def load_vehicle(source: str | Path, overrides: Overrides | None = None) -> Vehicle:
    """Load a built-in name or a TOML path."""
    path = find(source, VEHICLES, "vehicle")
    return _varied(_read_vehicle(path, read_text(path)), plain(overrides or {}, {}))


def _load_code(scenario: Scenario, source: Path, changes: Overrides, loaded: dict[str, Any]) -> dict[str, Any]:
    """What is not loaded yet. A program or an FMU counts from the working folder if an override names it."""
    found: dict[str, Any] = {}
    for key, names in (("controller", [scenario.controller]), ("detector", scenario.detector)):
        folder = Path.cwd() if any(each.partition(".")[0] == key for each in changes) else source.parent
        found |= {
            name: find_external_code(name, folder) for name in names if names_external_code(name) and name not in loaded
        }
    names = [name for name in (scenario.controller, *scenario.detector) if name not in loaded | found]
    return found | _load_classes(names, source)


def _load_classes(names: list[str], source: Path) -> dict[str, NamedClass]:
    """Those that the names stand for. A detector file stands for its method, if that is a user's."""
    meant = {
        name: name if names_a_class(name) else method_in(source.parent / Path(name).expanduser()) for name in names
    }
    found = find_classes(filter(names_a_class, meant.values()), source.parent)
    return {name: found[each] for name, each in meant.items() if each in found}


def _check_code(scenario: Scenario, changes: Overrides) -> None:
    keys = {key.partition(".")[0] for key in changes}
    if (
        "parameters" in keys
        and scenario.parameters
        and not scenario.user_code
        and not keys & {"controller", "detector"}
    ):
        raise InputError(
            f"{scenario.source}: [parameters] are for a controller or detector of your own, and it has none. "
            f"The gains of '{scenario.controller}' are set in the vehicle, as vehicle.autopilot.KEY."
        )
    for name, code in scenario.user_code.items():
        if isinstance(code, ExternalCode):
            continue
        found = scenario.user_class(name)
        if name == scenario.controller and not hasattr(found, "step"):
            raise InputError(f"{scenario.source}: the controller {name} needs a method step(self, signals, health).")
        if name in scenario.detector and not hasattr(found, "update") and not hasattr(found, "fit"):
            raise InputError(f"{scenario.source}: the detector {name} needs a method update(self, signals).")


def _filed_vehicle(values: dict[str, Any], source: Path) -> VehicleFile:
    if not isinstance(name := values.get("vehicle"), str):
        raise InputError(f"{source}: 'vehicle' must name a vehicle file or a built-in one. {_vehicle_hint(values)}")
    try:
        path = find(name, VEHICLES, "vehicle", source.parent)
    except InputError as error:
        raise InputError(f"{source}: vehicle: {error}") from None
    return _read_vehicle(path, read_text(path))


@lru_cache(maxsize=32)
def _read_vehicle(path: Path, content: str) -> VehicleFile:
    """The runs of a batch share one vehicle, for as long as its file has this content."""
    values = read_toml(path)
    return VehicleFile(path, values, checked_vehicle(values, path))


def _varied(filed: VehicleFile, overrides: Overrides) -> Vehicle:
    return checked_vehicle(overridden(filed.values, overrides, filed.path), filed.path) if overrides else filed.vehicle


def _route_from_file(route: dict[str, Any], source: Path, vehicle: Vehicle) -> dict[str, Any]:
    """A ground station's mission, under whatever else the `[route]` table says."""
    if "waypoints_m" in route:
        raise InputError(f"{source}: [route] takes 'file' or 'waypoints_m', not both.")
    table, home = KINDS[vehicle.kind].scenario_file.route_table(), route.get("home")
    if home is not None and not (
        isinstance(home, list) and [type(each) in (int, float) for each in home] == [True] * 3
    ):
        raise InputError(f"{source}: route.home is [latitude, longitude, altitude above the sea], not {home!r:.60}.")
    mission = read_mission(source.parent / Path(str(route["file"])).expanduser(), home)
    own = {key: value for key, value in route.items() if key != "file"}
    return table.keys_of_mission(mission, vehicle, route.get("speed_mps")) | own


def _suits(source: Scenario, nominal: Vehicle) -> bool:
    """Whether its route means the same to this vehicle. What a mission means depends on the speeds that it can do."""
    return nominal is source.nominal_vehicle or (nominal.kind == source.vehicle.kind and not source.route.file)


def _vehicle_hint(values: dict[str, Any]) -> str:
    if "kind" in values:
        return "This looks like a vehicle file: name it as the 'vehicle' of a scenario."
    typos = [key for key in values if key not in Scenario.model_fields and key != "weather"]
    return f"Is the key '{typos[0]}' mistyped?" if typos else suggest("", VEHICLES)
