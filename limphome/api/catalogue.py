"""Listing what is built in."""

from pathlib import Path
from typing import Any

from limphome.core.output import write_json
from limphome.core.typed_files import read_toml
from limphome.detectors import METHODS
from limphome.detectors.detector import SHIPPED_BY_NAME
from limphome.dynamics.faults import kinds_of
from limphome.dynamics.vehicle_files import checked_vehicle
from limphome.scenarios.catalogue import SCENARIOS, VEHICLES


def list_built_in(*, out: str | Path | None = None) -> dict[str, Any]:
    """The built-in scenarios, vehicles (with the faults that each part can have), methods and detectors."""
    vehicles = {name: checked_vehicle(read_toml(path), path) for name, path in VEHICLES.items()}
    built_in = {
        "scenarios": {name: read_toml(path)["description"] for name, path in SCENARIOS.items()},
        "vehicles": {
            name: {
                "description": each.description,
                "parts": {part.name: kinds_of(part) for part in each.parts.values()},
            }
            for name, each in vehicles.items()
        },
        "methods": {name: method.description for name, method in METHODS.items()},
        "detectors": list(SHIPPED_BY_NAME),
    }
    if out is not None:
        write_json(built_in, Path(out))
    return built_in
