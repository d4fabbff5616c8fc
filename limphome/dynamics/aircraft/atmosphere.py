"""The density of the International Standard Atmosphere, up to 20 km."""

import math
from typing import NamedTuple

from limphome.core.compiled import inline

TROPOPAUSE_M = 11_000.0


class Atmosphere(NamedTuple):
    is_standard: bool = False  # or else it is sea-level air at every height
    ground_m: float = 0.0  # above sea level


@inline
def density_ratio(atmosphere: Atmosphere, altitude_m: float) -> float:
    """The density at this height above the ground, as a share of that at sea level."""
    if not atmosphere.is_standard:
        return 1.0
    above_sea_m = atmosphere.ground_m + altitude_m
    troposphere = (1 - 2.25577e-5 * min(above_sea_m, TROPOPAUSE_M)) ** 4.25588
    return troposphere * math.exp(-max(above_sea_m - TROPOPAUSE_M, 0.0) / 6341.6)
