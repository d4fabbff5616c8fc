"""Trimming a vehicle, for control design."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.dynamics.parts import Vehicle
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import load_vehicle


def trim(
    vehicle: str | Path | Vehicle = "ultrastick",
    speed_mps: float | None = None,
    *,
    stuck: Mapping[str, float] | None = None,
    model_error: float = 0.0,
    seed: int = 1,
    **conditions: float | None,
) -> Any:
    """Find an aircraft's steady straight flight, or a boat's steady run or turn, or raise NoTrimError.

    Args:
        speed_mps: the true airspeed, by default the nearest to cruise that will trim; or a boat's surge through the
            water, by default half its top speed. It may also be given as `airspeed_mps`.
        stuck: parts held in place: surfaces, rudders and steering gear in radians from neutral, throttles from 0 to 1,
            and thrusters in rad/s.
        model_error, seed: as in a scenario, to trim the very vehicle that its run has.
        climb_mps: of an aircraft. None leaves it free, which with a throttle stuck at 0 gives the glide.
        altitude_m: of an aircraft above sea level, in the standard atmosphere.
        turn_radps: a boat's rate of turn, positive to starboard.
    """
    vehicle = vehicle if isinstance(vehicle, Vehicle) else load_vehicle(vehicle)
    speed_mps, find = conditions.pop("airspeed_mps", speed_mps), KINDS[vehicle.kind].trim
    known = [name for name, each in inspect.signature(find).parameters.items() if each.default is not each.empty]
    for name in conditions.keys() - known:
        raise InputError(f"The trim of this {vehicle.kind} takes {' and '.join(known)}, and no {name}.")
    return find(vehicle, speed_mps, stuck or {}, seed, model_error, **conditions)
