"""Drawing a vehicle from the uncertainty that a fit left in its file."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.typed_files import validate
from limphome.dynamics.noise import generator
from limphome.dynamics.parts import Vehicle
from limphome.scenarios.overriding import overridden

MOST_DEVIATIONS = 3.0
MOST_DRAWS = 20


def drawn_vehicle(vehicle: Vehicle, seed: int) -> Vehicle:
    """The values move together as the logs allow. A draw that is no possible vehicle is made again."""
    random, values = generator(seed, "fitted error"), vehicle.model_dump(exclude_none=True, exclude={"uncertainty"})
    assert vehicle.uncertainty
    for _ in range(MOST_DRAWS):
        normal = random.standard_normal(max(len(each.mix) for each in vehicle.uncertainty.unknowns))
        changes = {}
        for each in vehicle.uncertainty.unknowns:
            error = each.deviation * np.clip(normal[: len(each.mix)] @ each.mix, -MOST_DEVIATIONS, MOST_DEVIATIONS)
            for key, share in each.keys.items():
                value = value_at(values, key)
                moved = value * math.exp(error) if each.relative else value + share * error
                changes[key] = float(np.clip(moved, each.low, math.inf if each.high is None else each.high))
        with suppress(InputError):
            return validate(type(vehicle), overridden(values, changes, Path()), "")
    raise InputError('model_error = "fitted" draws no possible vehicle from its [uncertainty]. Fit it to more logs.')


def value_at(values: Any, key: str) -> float:
    try:
        for step in key.split("."):
            values = values[int(step) if isinstance(values, list) else step]
        return float(values)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"The vehicle's [uncertainty] names {key}, which is none of its values. Fit it again."
        ) from None
