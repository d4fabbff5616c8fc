"""A fixed-wing aircraft's relations.

The accelerometer stands in for the angles of attack and sideslip, which makes gusts all but invisible.
"""

from typing import Any

import numpy as np

from limphome.core.maths import GRAVITY_MPS2
from limphome.detectors.methods.residual.relations import (
    POSITIONS,
    VELOCITIES,
    ActuatorEffect,
    CommandedPart,
    Relation,
    RelationSet,
    Values,
    VehicleRelations,
    gps_agrees_with_itself,
)

POWER_OF_THROTTLE = 1.7  # about how an electric motor's power grows with throttle
LOWEST_FLIGHT_M = 3.0
FASTEST_STEADY_RADPS = 1.2  # in a faster turn, a product of means is no longer the mean of the products

_RATES = ("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps")
_FORCES = ("specific_force_x_mps2", "specific_force_y_mps2", "specific_force_z_mps2")
_FIELDS = ("magnetic_x_t", "magnetic_y_t", "magnetic_z_t")


def _aircraft(parts: list[CommandedPart]) -> RelationSet:
    engines, surfaces = ([part.name for part in parts if part.role == role] for role in ("engine", "surface"))
    command = {part.name: part.channel for part in parts}

    def relations(mean: Values, slope: Values) -> list[Relation]:
        (p, q, r), (fx, fy, fz) = ([mean[name] for name in names] for names in (_RATES, _FORCES))
        speed = np.maximum(mean["airspeed_mps"], 1.0)
        pressure, shafts = speed * speed, [np.maximum(mean[f"{name}.shaft_radps"], 1.0) for name in engines]
        lift, side = fz / pressure, fy / pressure
        slipping, skidding, askew = fy * side, fy * side * side, [n * speed * side * side for n in shafts]
        loads_askew = [n * each for n, each in zip(shafts, askew, strict=True)]
        flying: dict[str, Any] = {
            "holds": np.abs(mean["altitude_m"]) > LOWEST_FLIGHT_M,
            "strain": np.abs(lift),
            "extremes": (slipping, skidding, *askew, *loads_askew),
        }
        controls = [ActuatorEffect(name, mean[command[name]], pressure) for name in surfaces]
        propellers = [
            ActuatorEffect(name, n * n, 1.0, (n * speed, each), can_stick=False)
            for name, n, each in zip(engines, shafts, askew, strict=True)
        ]
        tachometers = tuple(f"{name}_tachometer" for name in engines)
        inertial: tuple[str, ...] = ("gyro", "accelerometer", "pitot")
        # One engine's torque is close enough to its throttle. Several can also yaw the aircraft with their thrust.
        if len(engines) == 1:
            torques = [mean[command[engines[0]]]]
        else:
            torques = [term for each in propellers for term in (each.position, each.other[0])]
            inertial += tachometers
        yawing = [pressure, fy, slope[_FORCES[1]], skidding, speed * r, speed * p, slope[_RATES[0]], q]
        pitching = [pressure, fz, slope[_FORCES[2]], speed * q, p * r, r, fx, slipping]
        dragging = [
            pressure,
            fz,
            fz * lift,
            slipping,
            speed * q,
            *(np.abs(each.position) * pressure for each in controls),
        ]
        dynamic = [
            Relation(inertial, speed * p, [pressure, fy, speed * r, *torques], controls, [slope[_RATES[0]]], **flying),
            Relation(inertial, slope[_RATES[1]], pitching, controls, **flying),
            Relation(inertial, slope[_RATES[2]], [*yawing, p * q, *torques], controls, **flying),
            Relation(("accelerometer", "pitot", *tachometers), fx, dragging, propellers, **flying),
        ]
        for name, n, tachometer, load_askew in zip(engines, shafts, tachometers, loads_askew, strict=True):
            throttle = np.maximum(mean[command[name]], 0.0)
            other = (throttle, throttle * slope[command[name]])
            motor = ActuatorEffect(
                name, throttle**POWER_OF_THROTTLE, 1.0, other, can_weaken=False, exponent=POWER_OF_THROTTLE
            )
            load = [n * n * n, n * n * speed, n * pressure, load_askew, np.ones_like(n)]
            dynamic.append(Relation(("pitot", tachometer), n * slope[f"{name}.shaft_radps"], load, [motor], **flying))
        return dynamic + _aircraft_kinematics(mean, slope)

    sensors = {"gps": POSITIONS + VELOCITIES, "gyro": _RATES, "accelerometer": _FORCES, "magnetometer": _FIELDS}
    sensors |= {"barometer": ("altitude_m",), "pitot": ("airspeed_mps",)}
    sensors |= {f"{name}_tachometer": (f"{name}.shaft_radps",) for name in engines}
    gauges = ("pitot", *(f"{name}_tachometer" for name in engines))
    return RelationSet(0.2, sensors, parts, relations, probes=True, gauges=gauges)


def _aircraft_kinematics(mean: Values, slope: Values) -> list[Relation]:
    rates, forces, fields = ([mean[name] for name in names] for names in (_RATES, _FORCES, _FIELDS))
    north, east, down = (slope[name] for name in VELOCITIES)
    down, one = down - GRAVITY_MPS2, np.ones_like(down)
    spin_up, drift = ([slope[name] for name in names] for names in (_RATES, _FIELDS))
    turning = [  # the earth's field turns against the body; the second term makes up for a magnetometer that lags
        Relation(
            ("gyro", "magnetometer"),
            drift[x],
            [
                rates[z] * fields[y] - rates[y] * fields[z],
                spin_up[z] * fields[y] - spin_up[y] * fields[z],
                rates[y],
                rates[z],
            ],
        )
        for x, y, z in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    ]
    felt, strength = (np.sqrt(x * x + y * y + z * z) for x, y, z in (forces, fields))
    smear = sum(each * each for each in drift) / strength  # a turning vector's mean is shorter
    along_field = forces[0] * fields[0] + forces[1] * fields[1] + forces[2] * fields[2]
    ground_mps = np.sqrt(sum(mean[name] * mean[name] for name in VELOCITIES)) + 1e-3
    wind = [mean[name] / ground_mps for name in VELOCITIES[:2]]
    relations = [  # a lasting gust looks like a pitot's error, so the first is only a coarse check
        Relation(("pitot", "gps"), mean["airspeed_mps"] - ground_mps, [one, *wind], memory_s=60.0, margin=1.8),
        *turning,
        *gps_agrees_with_itself(mean, slope, 3),
        Relation(("magnetometer",), strength, [one, fields[0], fields[1], smear]),
        Relation(("accelerometer", "gps"), np.sqrt(north * north + east * east + down * down), [felt, one]),
        Relation(("accelerometer", "gps", "magnetometer"), down, [along_field, north, east, one]),
        Relation(("barometer", "gps"), slope["altitude_m"], [mean[VELOCITIES[2]], slope[VELOCITIES[2]]], is_slope=True),
        Relation(
            ("barometer", "gps"), mean["altitude_m"] - mean[POSITIONS[2]], [one, mean[VELOCITIES[2]]], memory_s=20.0
        ),
    ]
    is_steady = rates[0] * rates[0] + rates[1] * rates[1] + rates[2] * rates[2] < FASTEST_STEADY_RADPS**2
    is_aloft = is_steady & (np.abs(mean["altitude_m"]) > LOWEST_FLIGHT_M)  # a bounce is too sharp for the magnetometer
    for index, relation in enumerate(relations):
        relation.holds = is_aloft if index <= len(turning) else is_steady
    return relations


AIRCRAFT_RELATIONS = VehicleRelations("aircraft", {"engine": ".throttle_command", "surface": ".command_rad"}, _aircraft)
