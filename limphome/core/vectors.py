"""Three-vectors and attitude quaternions as plain tuples, which compiled code keeps in registers."""

import math
from typing import Annotated

from limphome.core.compiled import inline
from limphome.core.records import Floats

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # scalar first, from body to earth axes
Rotation = tuple[Vector, Vector, Vector]  # the earth's north, east and down, each in body axes

StoredVector = Annotated[Floats, 3]  # as a record's field
StoredQuaternion = Annotated[Floats, 4]

ZERO = (0.0, 0.0, 0.0)


@inline
def load(array: Floats, first: int = 0) -> Vector:
    return array[first], array[first + 1], array[first + 2]


@inline
def store(array: Floats, vector: Vector) -> None:
    array[0], array[1], array[2] = vector


@inline
def load_quaternion(array: Floats) -> Quaternion:
    return array[0], array[1], array[2], array[3]


@inline
def store_quaternion(array: Floats, attitude: Quaternion) -> None:
    array[0], array[1], array[2], array[3] = attitude


@inline
def add(a: Vector, b: Vector, scale: float) -> Vector:
    """a + scale · b"""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def to_earth(rotation: Rotation, body: Vector) -> Vector:
    return dot(rotation[0], body), dot(rotation[1], body), dot(rotation[2], body)


@inline
def to_body(rotation: Rotation, earth: Vector) -> Vector:
    north = add(ZERO, rotation[0], earth[0])
    return add(add(north, rotation[1], earth[1]), rotation[2], earth[2])


@inline
def rotation_of(attitude: Quaternion) -> Rotation:
    w, x, y, z = attitude
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inline
def turned(attitude: Quaternion, rates_radps: Vector, dt_s: float) -> Quaternion:
    """The attitude after turning at these body rates, to third order in the angle, and kept at unit length."""
    w, x, y, z = attitude
    p, q, r = add(ZERO, rates_radps, dt_s / 2)
    half_angle2 = p * p + q * q + r * r
    unit = 1.5 - 0.5 * (w * w + x * x + y * y + z * z)
    cos, sinc = unit * (1 - half_angle2 / 2), unit * (1 - half_angle2 / 6)
    return (
        cos * w - sinc * (x * p + y * q + z * r),
        cos * x + sinc * (w * p + y * r - z * q),
        cos * y + sinc * (w * q + z * p - x * r),
        cos * z + sinc * (w * r + x * q - y * p),
    )


@inline
def quaternion_of(roll_rad: float, pitch_rad: float, yaw_rad: float) -> Quaternion:
    cr, sr = math.cos(roll_rad / 2), math.sin(roll_rad / 2)
    cp, sp = math.cos(pitch_rad / 2), math.sin(pitch_rad / 2)
    cy, sy = math.cos(yaw_rad / 2), math.sin(yaw_rad / 2)
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


@inline
def angle_of(y: float, x: float) -> float:
    """atan2 to within 1e-5 rad, at a fifth of its cost (Abramowitz and Stegun 4.4.47)."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-300)
    square = ratio * ratio
    angle = ratio * (
        0.9998660 + square * (-0.3302995 + square * (0.1801410 + square * (0.0208351 * square - 0.0851330)))
    )
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@inline
def euler_of(rotation: Rotation) -> Vector:
    """Roll, pitch and yaw."""
    north, east, down = rotation
    pitch_rad = angle_of(-down[0], math.sqrt(down[1] ** 2 + down[2] ** 2))
    return angle_of(down[1], down[2]), pitch_rad, angle_of(east[0], north[0])
