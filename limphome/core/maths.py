"""Small pieces of arithmetic that the compiled parts share."""

import math

from limphome.core.compiled import inline

GRAVITY_MPS2 = 9.80665
AIR_DENSITY_KGPM3 = 1.225
RADPS_PER_RPM = math.tau / 60
RAD_PER_DEG = math.pi / 180
FOOT_M = 0.3048
KNOT_MPS = 1852 / 3600


@inline
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def wrap(angle_rad: float) -> float:
    """The same direction within ±π, so that every turn goes the short way."""
    return angle_rad - math.tau * math.floor(angle_rad / math.tau + 0.5)


@inline
def length(x: float, y: float) -> float:
    return math.sqrt(x * x + y * y)


@inline
def rotate(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    """Turn a vector from x towards y: body to earth with the heading's sine, earth to body with minus it."""
    return x * cos - y * sin, x * sin + y * cos


@inline
def cos_sin(angle_rad: float) -> tuple[float, float]:
    """Of an angle within ±π, to 3e-4, at a fraction of the library's cost: Taylor series of the half angle."""
    square = angle_rad * angle_rad / 4
    sin = angle_rad / 2 * (1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72))))
    cos = 1 - square / 2 * (1 - square / 12 * (1 - square / 30 * (1 - square / 56)))
    return cos * cos - sin * sin, 2 * sin * cos


@inline
def approach(value: float, target: float, dt_s: float, lag_s: float) -> float:
    """One step of a first-order low-pass filter."""
    return value + (target - value) * dt_s / (lag_s + dt_s)


@inline
def steady_speed(force: float, linear: float, quadratic: float) -> float:
    """The speed v at which a resistance of linear·v + quadratic·v² matches a force."""
    return 2 * force / (linear + math.sqrt(linear**2 + 4 * quadratic * force))
