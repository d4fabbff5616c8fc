"""A boat's relations: surge, sway and yaw against its thrusters, and its GPS, compass and gyro against each other.

Waves move a boat to and fro and take it nowhere, so in an acceleration they are noise that cancels over time.
"""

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


def _boat(parts: list[CommandedPart]) -> RelationSet:
    def relations(mean: Values, slope: Values) -> list[Relation]:
        cos, sin, r = np.cos(mean["yaw_rad"]), np.sin(mean["yaw_rad"]), mean["yaw_rate_radps"]
        (u, v), (ax, ay) = (
            (north * cos + east * sin, east * cos - north * sin)
            for north, east in ([source[name] for name in VELOCITIES[:2]] for source in (mean, slope))
        )
        thrusts = []
        for part in parts:
            n = mean[part.channel]
            thrust = mean[part.effectiveness] * n * np.abs(n)
            thrusts += [thrust, np.abs(thrust)]  # a propeller is weaker astern
        # Wind and current keep their direction as the boat turns.
        weather, one = [cos, sin, u * cos, u * sin, r * cos, r * sin], np.ones_like(u)
        surging = [*weather, one, u, u * np.abs(u), v * r, r * r]
        turning = [*weather, v * cos, v * sin, cos * sin, cos * cos - sin * sin]
        turning += [v, v * np.abs(v), r, r * np.abs(r), u * r, u * v]
        return [
            Relation("surge", ax, surging, thrusts, noise=WAVES),
            Relation("sway", ay, turning, thrusts, noise=WAVES),
            Relation("yaw", slope["yaw_rate_radps"], turning, thrusts, noise=WAVES_AND_GUSTS),
            follows_its_rate("heading", slope["yaw_rad"], [r, slope["yaw_rate_radps"], one]),
            *gps_agrees_with_itself(mean, slope, 2),
        ]

    sensors = {"gps": gps_channels(2), "compass": {"yaw_rad": 0.6}, "gyro": {"yaw_rate_radps": 0.25}}
    return RelationSet(0.5, sensors, parts, ROLES, relations, angles=("yaw_rad",))


BOAT_RELATIONS = VehicleRelations("boat", ROLES, _boat)
