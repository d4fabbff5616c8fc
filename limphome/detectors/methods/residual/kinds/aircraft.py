"""A fixed-wing aircraft's relations.

The accelerometer stands in for the angles of attack and sideslip, which makes gusts all but invisible.
"""

from typing import Any

import numpy as np

from limphome.core.maths import GRAVITY_MPS2
from limphome.detectors.methods.residual.relations import (
    POSITIONS,
    SLOPE_NOISE,
    VELOCITIES,
    CommandedPart,
    NoiseShape,
    Relation,
    RelationSet,
    RoleTraits,
    Values,
    VehicleRelations,
    follows_its_rate,
    gps_agrees_with_itself,
    gps_channels,
)
from limphome.health import Condition

POWER_OF_THROTTLE = 1.7  # about how an electric motor's power grows with throttle
LOWEST_FLIGHT_M = 3.0
LEAST_SHARE_OF_GROUND = 0.4  # of the ground speed, that the airspeed is taken to be
SIDESLIP_STRAIN = 6.0  # how much more a side force strains the relations than lift does
FASTEST_STEADY_RADPS = 1.2  # in a faster turn, a product of means is no longer the mean of the products
GUSTS, SPIN_UP = NoiseShape(0.0, 0.95, 6.0), NoiseShape(0.5, 0.05)

_DOUBTS = {Condition.STUCK: 0.0, Condition.WEAK: 1.0, Condition.OFFSET: 1.5, Condition.REVERSED: 3.0}
ROLES = {
    "engine": RoleTraits(".throttle_command", (0.0, 1.0), 0.85, _DOUBTS, swaps_ends=True),
    # At full command a reversed surface looks like one hard over. If that is taken for reversed, it shows at once.
    "surface": RoleTraits(".command_rad", (-0.45, 0.45), 0.75, _DOUBTS | {Condition.REVERSED: 0.5}, weak_above=0.2),
}

_RATES = ("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps")
_FORCES = ("specific_force_x_mps2", "specific_force_y_mps2", "specific_force_z_mps2")
_FIELDS = ("magnetic_x_t", "magnetic_y_t", "magnetic_z_t")


def _aircraft(parts: list[CommandedPart]) -> RelationSet:
    engines, surfaces = ([part for part in parts if part.role == role] for role in ("engine", "surface"))
    sensors = {
        "gps": gps_channels(3),
        "gyro": dict.fromkeys(_RATES, 0.25),
        "accelerometer": dict.fromkeys(_FORCES, 2.0),
        "magnetometer": dict.fromkeys(_FIELDS, 1e-5),
        "barometer": {"altitude_m": 15.0},
        "pitot": {"airspeed_mps": 8.0},
    }
    sensors |= {f"{part.name}_tachometer": {f"{part.name}.shaft_radps": 200.0} for part in engines}
    return RelationSet(
        0.2, sensors, parts, ROLES, lambda *blocks: _dynamics(engines, surfaces, *blocks) + _kinematics(*blocks)
    )


def _ground_mps(mean: Values) -> np.ndarray:
    return np.sqrt(sum(mean[name] * mean[name] for name in VELOCITIES)) + 1e-3


def _is_aloft(mean: Values) -> np.ndarray:
    """By the barometer, or without that by the GPS."""
    return np.abs(np.where(np.isnan(mean["altitude_m"]), mean[POSITIONS[2]], mean["altitude_m"])) > LOWEST_FLIGHT_M


def _dynamics(
    engines: list[CommandedPart], surfaces: list[CommandedPart], mean: Values, slope: Values
) -> list[Relation]:
    (p, q, r), (fx, fy, fz) = ([mean[name] for name in names] for names in (_RATES, _FORCES))
    # Near the reading of a blocked pitot, the relations would say nothing of what the true airspeed does.
    speed = np.maximum(mean["airspeed_mps"], np.fmax(LEAST_SHARE_OF_GROUND * _ground_mps(mean), 1.0))
    pressure, one = speed * speed, np.ones_like(speed)
    lift, side = fz / pressure, fy / pressure
    slipping, skidding = fy * side, fy * side * side
    is_flying = _is_aloft(mean)
    controls = [mean[part.channel] * mean[part.effectiveness] * pressure for part in surfaces]
    thrusts, torques, motors, extremes = [], list[np.ndarray](), [], [slipping, skidding]
    for part in engines:
        n, throttle = np.maximum(mean[f"{part.name}.shaft_radps"], 1.0), np.maximum(mean[part.channel], 0.0)
        pulling, inflow = n * mean[part.effectiveness], speed * side * side
        thrust, load_askew = [pulling * n, pulling * speed, pulling * inflow, pulling], n * n * inflow
        thrusts += thrust
        extremes.append(thrust[2])
        # One engine's torque is close enough to its throttle. Several can also yaw the aircraft with their thrust.
        torques += [throttle] if len(engines) == 1 else thrust[:2]
        load = [n * n * n, n * n * speed, n * pressure, load_askew, one]
        power = [throttle**POWER_OF_THROTTLE, throttle, throttle * slope[part.channel]]
        spin_up, name = slope[f"{part.name}.shaft_radps"], f"{part.name} motor"
        motors += [  # the second is for a shaft that is governed, or too light for its inertia to show
            Relation(name, n * spin_up, load, power, extremes=(load_askew,), noise=SPIN_UP, holds=is_flying),
            Relation(name, n, [one, speed, spin_up], [np.sqrt(throttle), throttle], holds=is_flying),
        ]
    rolling = [pressure, fy, speed * r, *torques]
    pitching = [pressure, fz, slope[_FORCES[2]], speed * q, p * r, r, fx, slipping]
    yawing = [pressure, fy, slope[_FORCES[1]], skidding, speed * r, speed * p, slope[_RATES[0]], q, p * q, *torques]
    dragging = [pressure, fz, fz * lift, slipping, speed * q, *map(np.abs, controls)]
    strain = np.abs(lift) + SIDESLIP_STRAIN * np.abs(side)
    flying: dict[str, Any] = {"holds": is_flying, "strain": strain, "extremes": tuple(extremes)}
    return [
        Relation("roll", speed * p, rolling, controls, [slope[_RATES[0]]], roughness=0.06, **flying),
        Relation("pitch", slope[_RATES[1]], pitching, controls, noise=SPIN_UP, **flying),
        Relation("yaw", slope[_RATES[2]], yawing, controls, noise=SPIN_UP, **flying),
        Relation("thrust", fx, dragging, thrusts, **flying),
        *motors,
    ]


def _kinematics(mean: Values, slope: Values) -> list[Relation]:
    rates, forces, fields = ([mean[name] for name in names] for names in (_RATES, _FORCES, _FIELDS))
    north, east, down = (slope[name] for name in VELOCITIES)
    down, one = down - GRAVITY_MPS2, np.ones_like(down)
    spin_up, drift = ([slope[name] for name in names] for names in (_RATES, _FIELDS))
    turning = [  # the earth's field turns against the body; the second term makes up for a magnetometer that lags
        Relation(
            _FIELDS[x],
            drift[x],
            [
                rates[z] * fields[y] - rates[y] * fields[z],
                spin_up[z] * fields[y] - spin_up[y] * fields[z],
                rates[y],
                rates[z],
            ],
            noise=SLOPE_NOISE,
            roughness=0.04,
        )
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    ]
    felt, strength = (np.sqrt(x * x + y * y + z * z) for x, y, z in (forces, fields))
    smear = sum(each * each for each in drift) / strength  # a turning vector's mean is shorter
    along_field = forces[0] * fields[0] + forces[1] * fields[1] + forces[2] * fields[2]
    ground_mps = _ground_mps(mean)
    wind = [mean[name] / ground_mps for name in VELOCITIES[:2]]
    relations = [
        Relation("wind triangle", mean["airspeed_mps"] - ground_mps, [one, *wind], memory_s=120.0, noise=GUSTS),
        *turning,
        *gps_agrees_with_itself(mean, slope, 3),
        Relation("field strength", strength, [one, fields[0], fields[1], smear]),
        Relation("load", np.sqrt(north * north + east * east + down * down), [felt, one], noise=SLOPE_NOISE),
        Relation("load along the field", down, [along_field, north, east, one], noise=SLOPE_NOISE),
        follows_its_rate("climb", slope["altitude_m"], [mean[VELOCITIES[2]], slope[VELOCITIES[2]]]),
        Relation("height", mean["altitude_m"] - mean[POSITIONS[2]], [one, mean[VELOCITIES[2]]], memory_s=20.0),
    ]
    is_steady = rates[0] * rates[0] + rates[1] * rates[1] + rates[2] * rates[2] < FASTEST_STEADY_RADPS**2
    is_aloft = is_steady & _is_aloft(mean)  # a bounce is too sharp for the magnetometer
    for index, relation in enumerate(relations):
        relation.holds = is_aloft if index <= len(turning) else is_steady
    return relations


AIRCRAFT_RELATIONS = VehicleRelations("aircraft", ROLES, _aircraft)
