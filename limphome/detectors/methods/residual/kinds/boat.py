"""A boat's relations: surge, sway and yaw against its actuators, and its GPS, compass and gyro against each other.

Waves move a boat to and fro and take it nowhere, so in an acceleration they are noise that cancels over time.
"""

from collections.abc import Sequence

import numpy as np

from limphome.detectors.methods.residual.relations import (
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

WAVES, WAVES_AND_GUSTS = NoiseShape(0.95, 0.01, 5.0), NoiseShape(0.9, 0.02, 5.0)

# A shaft that ignores its command is for the shaft watch to find. What only the hull's motion shows is lost thrust.
_DOUBTS = {Condition.WEAK: 0.0, Condition.STUCK: 5.0, Condition.OFFSET: 6.0, Condition.REVERSED: 6.0}
ROLES = {"thruster": RoleTraits(".command_radps", (-150.0, 150.0), 0.75, _DOUBTS, is_squared=True)}
# A gear with an angle sensor is the steering watch's. The relations read that sensor, and so check it against the hull.
_GEAR_DOUBTS = {Condition.STUCK: 0.0, Condition.OFFSET: 1.0, Condition.REVERSED: 1.0}
ROLES |= {
    "rudder": RoleTraits(".command_rad", (-0.6, 0.6), 0.7, _GEAR_DOUBTS | {Condition.WEAK: 1.0}),
    "steering": RoleTraits(".command_rad", (-0.6, 0.6), 0.7, _GEAR_DOUBTS),
    "sensed rudder": RoleTraits(".command_rad", (-0.6, 0.6), 0.7, {Condition.WEAK: 0.0}),
    "sensed steering": RoleTraits(".command_rad", (-0.6, 0.6), 0.7, {}),
}
TYPICAL_ANGLE_ERROR_RAD = 0.3


def _recast(parts: list[CommandedPart], channels: Sequence[str]) -> list[CommandedPart]:
    """Each gear once, as what its name and its channels make it."""
    thrusters = [part for part in parts if part.role == "thruster"]
    steerings, gears = {f"{part.name}_steering" for part in thrusters}, []
    for name, channel in {part.name: part.channel for part in parts if part.channel.endswith("_rad")}.items():
        role = "sensed " * (f"{name}.angle_rad" in channels) + ("steering" if name in steerings else "rudder")
        gears.append(CommandedPart(name, role, channel))
    return thrusters + gears if thrusters else []


def _angle_channel(gear: CommandedPart) -> str:
    return f"{gear.name}.angle_rad" if gear.role.startswith("sensed") else gear.channel


def _actuator_terms(
    parts: list[CommandedPart], mean: Values, u: np.ndarray
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those of the thrusters, and those of the rudders, which act in the flow and in any fixed thruster's wash."""
    by_name, thrusts, flows = {part.name: part for part in parts}, [], [u * np.abs(u), u, np.ones_like(u)]
    has_gear = any(part.role != "thruster" for part in parts)
    for part in (each for each in parts if each.role == "thruster"):
        n, share = mean[part.channel], mean[part.effectiveness]
        thrust = share * n * np.abs(n)
        own = [thrust, np.abs(thrust)]  # a propeller is weaker astern
        if gear := by_name.get(f"{part.name}_steering"):
            angle = mean[_angle_channel(gear)]
            own = [each * side for each in own for side in (np.cos(angle), np.sin(angle))]
        else:
            flows.append(np.maximum(thrust, 0))
        thrusts += own + [share * np.abs(n) * u] * has_gear  # such boats' thrust falls with inflow
    rudders = [part for part in parts if part.role.endswith("rudder")]
    lifts = [mean[part.effectiveness] * np.sin(2 * mean[_angle_channel(part)]) for part in rudders]
    return thrusts, [lift * flow for lift in lifts for flow in flows]


def _boat(parts: list[CommandedPart]) -> RelationSet:
    def relations(mean: Values, slope: Values) -> list[Relation]:
        cos, sin, r = np.cos(mean["yaw_rad"]), np.sin(mean["yaw_rad"]), mean["yaw_rate_radps"]
        (u, v), (ax, ay) = (
            (north * cos + east * sin, east * cos - north * sin)
            for north, east in ([source[name] for name in VELOCITIES[:2]] for source in (mean, slope))
        )
        thrusts, lifts = _actuator_terms(parts, mean, u)
        # Wind and current keep their direction as the boat turns.
        weather, one = [cos, sin, u * cos, u * sin, r * cos, r * sin], np.ones_like(u)
        surging = [*weather, one, u, u * np.abs(u), v * r, r * r]
        turning = [*weather, v * cos, v * sin, cos * sin, cos * cos - sin * sin]
        turning += [v, v * np.abs(v), r, r * np.abs(r), u * r, u * v]
        angles = [mean[_angle_channel(part)] for part in parts if part.role.endswith("rudder")]
        surging += [angle**2 * flow for angle in angles for flow in (one, u * np.abs(u))]  # their drag
        return [
            Relation("surge", ax, surging, thrusts, noise=WAVES),
            Relation("sway", ay, turning, thrusts + lifts, noise=WAVES),
            Relation("yaw", slope["yaw_rate_radps"], turning, thrusts + lifts, noise=WAVES_AND_GUSTS),
            follows_its_rate("heading", slope["yaw_rad"], [r, slope["yaw_rate_radps"], one]),
            *gps_agrees_with_itself(mean, slope, 2),
        ]

    sensors = {"gps": gps_channels(2), "compass": {"yaw_rad": 0.6}, "gyro": {"yaw_rate_radps": 0.25}}
    sensed = [part for part in parts if part.role.startswith("sensed")]
    sensors |= {f"{part.name}_angle_sensor": {_angle_channel(part): TYPICAL_ANGLE_ERROR_RAD} for part in sensed}
    steered = [
        name for part in parts if part.role.endswith("steering") for name in (part.channel, _angle_channel(part))
    ]
    return RelationSet(
        0.5, sensors, parts, ROLES, relations, angles=("yaw_rad", *steered), highest_levels=(1.6, 0.3), alarm_level=11.0
    )


BOAT_RELATIONS = VehicleRelations("boat", ROLES, _boat, _recast)
