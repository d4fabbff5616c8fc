"""A boat's relations: surge, sway and yaw against its thrusters, and its GPS, compass and gyro against each other."""

import numpy as np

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


def _boat(thrusters: list[CommandedPart]) -> RelationSet:
    def relations(mean: Values, slope: Values) -> list[Relation]:
        cos, sin, r = np.cos(mean["yaw_rad"]), np.sin(mean["yaw_rad"]), mean["yaw_rate_radps"]
        (u, v), (ax, ay) = (
            (north * cos + east * sin, east * cos - north * sin)
            for north, east in ([source[name] for name in VELOCITIES[:2]] for source in (mean, slope))
        )
        effects = [
            ActuatorEffect(part.name, mean[part.channel], 1.0, (np.abs(mean[part.channel]),), exponent=2.0)
            for part in thrusters
        ]
        # Wind and current keep their direction as the boat turns.
        weather = [cos, sin, u * cos, u * sin, r * cos, r * sin]
        surging = [u, u * np.abs(u), v * r, r * r]
        turning = [v, v * np.abs(v), r, r * np.abs(r), u * r, u * v]
        sideways = [*weather, v * cos, v * sin, cos * sin, cos * cos - sin * sin]
        speed2, swerve, one = u * u + v * v, u * ay - v * ax, np.ones_like(u)
        everything = ("gps", "compass", "gyro")
        return [
            Relation(everything, ax, [*weather, one], effects, surging),
            Relation(everything, ay, sideways, effects, turning),
            Relation(everything, slope["yaw_rate_radps"], sideways, effects, turning),
            Relation(
                ("compass", "gyro"), slope["yaw_rad"], [r, slope["yaw_rate_radps"], np.ones_like(r)], is_slope=True
            ),
            # The track's own rate of turn is rough, but can settle a quarrel between compass and gyro.
            Relation(("gps", "gyro"), swerve - speed2 * r, [speed2], holds=speed2 > 0.1, is_slope=True, margin=4),
            Relation(
                ("gps", "compass"),
                swerve - speed2 * slope["yaw_rad"],
                [speed2],
                holds=speed2 > 0.1,
                is_slope=True,
                margin=4,
            ),
            *gps_agrees_with_itself(mean, slope, 2),
        ]

    sensors = {"gps": POSITIONS[:2] + VELOCITIES[:2], "compass": ("yaw_rad",), "gyro": ("yaw_rate_radps",)}
    return RelationSet(
        2.0,
        sensors,
        thrusters,
        relations,
        probes=False,
        learns_effects=False,
        roughness=0.12,
        quietest=0.1,
        smoothing_s=1.5,
        angles=("yaw_rad",),
        squared_roles=("thruster",),
    )


BOAT_RELATIONS = VehicleRelations("boat", {"thruster": ".command_radps"}, _boat)
