"""The forces and moments on an aircraft, in body axes: from the air, the propellers and the ground."""

import math
from typing import Annotated

from limphome.core.compiled import inline
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2, clip
from limphome.core.records import Floats, Record
from limphome.core.vectors import ZERO, Rotation, StoredVector, Vector, add, cross, dot, to_body
from limphome.dynamics.aircraft.file import POLYNOMIAL_TERMS, Aerodynamics

STALL_WIDTH_RAD = math.radians(6)  # over which the flow leaves the wing
PLATE_FORCE = 1.5  # a stalled wing's normal force coefficient, square to the flow

# A tricycle undercarriage, in spans from the centre of mass, sprung to sag 2 cm.
GEAR_HEIGHT_SPANS = 0.12
WHEELS_SPANS = ((0.2, 0.0), (-0.05, -0.14), (-0.05, 0.14))
GEAR_RADPS, GEAR_DAMPING = 21.0, 0.4
ROLLING_FRICTION, SLIDING_FRICTION, FRICTION_GRIP_MPS = 0.05, 0.6, 0.3

Loads = tuple[Vector, Vector]


class AirframeConstants(Record):
    mass_kg: float
    ixx: float
    iyy: float
    izz: float
    ixz: float
    wing_area_m2: float
    span_m: float
    chord_m: float
    aerodynamic_centre_x_m: float
    induced_drag: float  # for each lift coefficient squared
    stall_rad: float
    max_sideslip_rad: float


class SurfaceCoefficients(Record):
    neutral_rad: float
    floats_with_alpha: float
    floats_with_beta: float
    force: StoredVector  # lift, drag and side force, per radian
    moment: StoredVector  # roll, pitch and yaw, per radian


class EngineState(Record):
    y_m: float
    z_m: float
    spin: float  # 1 for clockwise from behind, or -1
    diameter_m: float
    inertia_kgm2: float
    max_advance_ratio: float
    stopped_drag_share: float
    thrust_n: float
    power_w: Annotated[Floats, POLYNOMIAL_TERMS]  # of the throttle, in falling powers
    thrust_coefficient: Annotated[Floats, POLYNOMIAL_TERMS]  # of the advance ratio
    power_coefficient: Annotated[Floats, POLYNOMIAL_TERMS]


@inline
def air_loads(
    frame: AirframeConstants,
    aero: Aerodynamics,
    air_mps: Vector,
    rates_radps: Vector,
    surfaces: Loads,
    density_ratio: float,
) -> tuple[Vector, Vector, Vector]:
    """Force, moment, and (airspeed, alpha, beta). `surfaces` are the coefficients that the controls add."""
    u, v, w = air_mps
    forward_mps, airspeed = math.sqrt(u * u + w * w + 1e-6), math.sqrt(u * u + v * v + w * w + 1e-6)
    cos_a, sin_a, cos_b, sin_b = u / forward_mps, w / forward_mps, forward_mps / airspeed, v / airspeed
    # Snell's formula for an angle is within 0.01% up to 20°, and needs no arctangent.
    alpha, beta = 3 * w / (2 * forward_mps + u), 3 * v / (2 * airspeed + forward_mps)
    p, q, r = rates_radps
    p, q, r = (p * frame.span_m / (2 * airspeed), q * frame.chord_m / (2 * airspeed), r * frame.span_m / (2 * airspeed))
    (lift, drag, side), (roll, pitch, yaw) = surfaces

    lift += aero.lift_zero + aero.lift_alpha * alpha + aero.lift_q * q
    induced, roll_damping = frame.induced_drag * (lift - aero.drag_least_at_lift) ** 2, aero.roll_p * p
    if abs(alpha) > frame.stall_rad or u < 0:
        stalled = 1.0 if u < 0 else min((abs(alpha) - frame.stall_rad) / STALL_WIDTH_RAD, 1.0)
        stalled *= stalled * (3 - 2 * stalled)
        lift += stalled * (PLATE_FORCE * sin_a * cos_a - lift)
        induced += stalled * (PLATE_FORCE * sin_a * sin_a - induced)
        roll, roll_damping = roll * (1 - 0.7 * stalled), roll_damping * (1 - 0.7 * stalled)
    # Past 45° of sideslip, as when standing in a crosswind, only the flow along the chord lifts or pitches it,
    # and the fuselage's force grows no further.
    chordwise, beta_on_body = min(2 * cos_b * cos_b, 1.0), clip(beta, -math.pi / 4, math.pi / 4)
    lift, induced = lift * chordwise, induced * chordwise
    drag += aero.drag_least + induced + aero.drag_beta2 * beta_on_body * beta_on_body
    side += aero.side_beta * beta_on_body + aero.side_p * p + aero.side_r * r
    # A stalled fin gains half as much from more sideslip.
    beta_on_fin = (beta_on_body + clip(beta, -frame.max_sideslip_rad, frame.max_sideslip_rad)) / 2
    roll += aero.roll_beta * beta_on_fin + roll_damping + aero.roll_r * r
    pitch = (pitch + aero.pitch_zero + aero.pitch_alpha * alpha) * chordwise + aero.pitch_q * q
    yaw += aero.yaw_beta * beta_on_fin + aero.yaw_p * p + aero.yaw_r * r

    pressure_n = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2 * airspeed**2 * density_ratio
    backward = drag * cos_b + side * sin_b
    x, y, z = lift * sin_a - backward * cos_a, side * cos_b - drag * sin_b, -lift * cos_a - backward * sin_a
    arm_m = frame.aerodynamic_centre_x_m
    moment = roll * frame.span_m, pitch * frame.chord_m - arm_m * z, yaw * frame.span_m + arm_m * y
    return add(ZERO, (x, y, z), pressure_n), add(ZERO, moment, pressure_n), (airspeed, alpha, beta)


@inline
def polynomial(coefficients: Floats, x: float) -> float:
    value = 0.0
    for index in range(POLYNOMIAL_TERMS):
        value = value * x + coefficients[index]
    return value


@inline
def propeller_loads(
    engine: EngineState, shaft_radps: float, inflow_mps: float, density_ratio: float
) -> tuple[float, float]:
    """Thrust, and the torque that the air takes from the shaft."""
    turns_hz, diameter_m = shaft_radps / math.tau, engine.diameter_m
    # Past the polynomials' range, the blades are taken to meet the air as they do at its end.
    working_hz = max(turns_hz, inflow_mps / (engine.max_advance_ratio * diameter_m), 1e-6)
    advance_ratio = max(inflow_mps, 0.0) / (working_hz * diameter_m)
    scale_n = AIR_DENSITY_KGPM3 * working_hz**2 * diameter_m**4 * density_ratio
    swept = engine.stopped_drag_share + (1 - engine.stopped_drag_share) * turns_hz / working_hz
    thrust_n = swept * scale_n * polynomial(engine.thrust_coefficient, advance_ratio)
    return thrust_n, scale_n * diameter_m * polynomial(engine.power_coefficient, advance_ratio) / math.tau


@inline
def ground_loads(
    frame: AirframeConstants, altitude_m: float, rotation: Rotation, velocity_mps: Vector, rates_radps: Vector
) -> Loads:
    """Altitude is zero when the wheels just touch, with the aircraft level."""
    force = moment = ZERO
    height_m = GEAR_HEIGHT_SPANS * frame.span_m
    for x, y in WHEELS_SPANS:
        wheel_m = (x * frame.span_m, y * frame.span_m, height_m)
        depth_m = dot(rotation[2], wheel_m) - height_m - altitude_m
        if depth_m > 0:
            speed = add(velocity_mps, cross(rates_radps, wheel_m), 1.0)
            push_mps2 = GEAR_RADPS * (GEAR_RADPS * depth_m + 2 * GEAR_DAMPING * dot(rotation[2], speed))
            support_n = frame.mass_kg / 3 * clip(push_mps2, 0.0, 20 * GRAVITY_MPS2)
            rolling = -ROLLING_FRICTION * clip(speed[0] / (0.1 * FRICTION_GRIP_MPS), -1.0, 1.0)
            sliding = -SLIDING_FRICTION * clip(speed[1] / FRICTION_GRIP_MPS, -1.0, 1.0)
            push = add(to_body(rotation, (0.0, 0.0, -support_n)), (rolling, sliding, 0.0), support_n)
            force, moment = add(force, push, 1.0), add(moment, cross(wheel_m, push), 1.0)
    return force, moment
