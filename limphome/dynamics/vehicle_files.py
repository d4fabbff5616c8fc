"""From a vehicle file's `kind` to its model. Checking a file needs no autopilot, detector or loop."""

from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.typed_files import validate
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.parts import Vehicle

VEHICLE_FILES: dict[str, type[Vehicle]] = {"boat": Boat, "aircraft": Aircraft}


def checked_vehicle(values: dict[str, Any], source: Path) -> Vehicle:
    if "kind" not in values:
        raise InputError(f"{source} is no vehicle file, since it has no 'kind'. {suggest('', VEHICLE_FILES)}")
    if (kind := str(values["kind"])) not in VEHICLE_FILES:
        raise InputError(f"{source}: a vehicle's 'kind' cannot be '{kind}'. {suggest(kind, VEHICLE_FILES)}")
    return validate(VEHICLE_FILES[kind], values, source)
