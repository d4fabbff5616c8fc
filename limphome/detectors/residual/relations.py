"""The relations that healthy motion obeys: one measured quantity as a sum of terms with unknown coefficients.

Only their form comes from physics. An aircraft's accelerometer stands in for the angles of attack and sideslip,
which makes gusts all but invisible. A relation with no actuator in it can be upset by a sensor alone.
The measured side is the one that carries the noise, since noise in a term would bias its coefficient.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from limphome.core.maths import GRAVITY_MPS2

Values = Mapping[str, np.ndarray]

POWER_OF_THROTTLE = 1.7  # about how an electric motor's power grows with throttle
LOWEST_FLIGHT_M = 3.0
FASTEST_STEADY_RADPS = 1.2  # in a faster turn, a product of means is no longer the mean of the products


class Drive(NamedTuple):
    """One way in which an actuator moves the vehicle: `lever` times `position`, and any `other` terms of its own."""

    part: str
    position: np.ndarray
    lever: np.ndarray | float = 1.0
    other: tuple[np.ndarray, ...] = ()
    can_stick: bool = True
    can_weaken: bool = True
    exponent: float = 1.0  # `position` is the command to this power


@dataclass
class Relation:
    """`memory_s` is how long its coefficients last. `sensors` are those that it reads."""

    sensors: tuple[str, ...]
    measured: np.ndarray
    terms: list[np.ndarray]
    drives: list[Drive] = field(default_factory=list)
    echoes: list[np.ndarray] = field(default_factory=list)  # more terms, learnt only when the drives are
    extremes: tuple[np.ndarray, ...] = ()  # those of its terms that few healthy runs show, and a fault makes large
    memory_s: float = 600.0
    margin: float = 1.1  # on its thresholds
    is_slope: bool = False  # whether it measures the slope of a position, or of a heading
    holds: np.ndarray | None = None  # where it applies, if not everywhere
    strain: np.ndarray | None = None  # it is not trusted beyond the most of this that healthy runs showed


class Form(NamedTuple):
    """The relations of one kind of vehicle."""

    block_s: float
    sensors: dict[str, tuple[str, ...]]  # their channels
    commands: list[str]
    relations: Callable[[Values, Values], list[Relation]]  # from each channel's means and slopes
    wiggles: bool  # whether a suspect can be tested by moving it
    learns_drives: bool = True  # as it goes. A boat holds its throttle so steady that a loss would be learnt
    roughness: float = 0.08  # of how far each term has just moved: what the relations leave out
    quietest: float = 1.0  # the least noise variance, as a share of that of a quiet calibration run
    smoothing_s: float = 0.0  # a lag on every channel alike, against waves
    gauges: tuple[str, ...] = ()  # sensors of one channel, whose faults look much like an engine's

    @property
    def channels(self) -> list[str]:
        return [*(name for names in self.sensors.values() for name in names), *self.commands]


def form_for(channels: Sequence[str]) -> Form | None:
    """None where there are no commands to single actuators."""

    def parts_with(ending: str) -> list[str]:
        return [name.removesuffix(ending) for name in channels if name.endswith(ending)]

    if surfaces := parts_with(".command_rad"):
        return _aircraft(surfaces, parts_with(".throttle_command"))
    thrusters = parts_with(".command_radps")
    return _boat(thrusters) if thrusters else None


_RATES = ("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps")
_FORCES = ("specific_force_x_mps2", "specific_force_y_mps2", "specific_force_z_mps2")
_FIELDS = ("magnetic_x_t", "magnetic_y_t", "magnetic_z_t")
_VELOCITIES = ("velocity_north_mps", "velocity_east_mps", "velocity_down_mps")
_POSITIONS = ("north_m", "east_m", "gps_altitude_m")


def _gps_agrees_with_itself(mean: Values, slope: Values, axes: int) -> list[Relation]:
    """A position held between fixes lags, which the slope of the velocity makes up for."""
    pairs = list(zip(_POSITIONS, _VELOCITIES, strict=True))[:axes]
    return [Relation(("gps",), slope[place], [mean[speed], slope[speed]], is_slope=True) for place, speed in pairs]


def _aircraft(surfaces: list[str], engines: list[str]) -> Form:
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
        controls = [Drive(name, mean[f"{name}.command_rad"], pressure) for name in surfaces]
        propellers = [
            Drive(name, n * n, 1.0, (n * speed, each), can_stick=False)
            for name, n, each in zip(engines, shafts, askew, strict=True)
        ]
        tachometers = tuple(f"{name}_tachometer" for name in engines)
        inertial: tuple[str, ...] = ("gyro", "accelerometer", "pitot")
        # One engine's torque is close enough to its throttle. Several can also yaw the aircraft with their thrust.
        if len(engines) == 1:
            torques = [mean[f"{engines[0]}.throttle_command"]]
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
            throttle = np.maximum(mean[f"{name}.throttle_command"], 0.0)
            other = (throttle, throttle * slope[f"{name}.throttle_command"])
            motor = Drive(name, throttle**POWER_OF_THROTTLE, 1.0, other, can_weaken=False, exponent=POWER_OF_THROTTLE)
            load = [n * n * n, n * n * speed, n * pressure, load_askew, np.ones_like(n)]
            dynamic.append(Relation(("pitot", tachometer), n * slope[f"{name}.shaft_radps"], load, [motor], **flying))
        return dynamic + _aircraft_kinematics(mean, slope)

    sensors = {"gps": _POSITIONS + _VELOCITIES, "gyro": _RATES, "accelerometer": _FORCES, "magnetometer": _FIELDS}
    sensors |= {"barometer": ("altitude_m",), "pitot": ("airspeed_mps",)}
    sensors |= {f"{name}_tachometer": (f"{name}.shaft_radps",) for name in engines}
    commands = [f"{name}.throttle_command" for name in engines] + [f"{name}.command_rad" for name in surfaces]
    gauges = ("pitot", *(f"{name}_tachometer" for name in engines))
    return Form(0.2, sensors, commands, relations, wiggles=True, gauges=gauges)


def _aircraft_kinematics(mean: Values, slope: Values) -> list[Relation]:
    rates, forces, fields = ([mean[name] for name in names] for names in (_RATES, _FORCES, _FIELDS))
    north, east, down = (slope[name] for name in _VELOCITIES)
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
    ground_mps = np.sqrt(sum(mean[name] * mean[name] for name in _VELOCITIES)) + 1e-3
    wind = [mean[name] / ground_mps for name in _VELOCITIES[:2]]
    relations = [  # a lasting gust looks like a pitot's error, so the first is only a coarse check
        Relation(("pitot", "gps"), mean["airspeed_mps"] - ground_mps, [one, *wind], memory_s=60.0, margin=1.8),
        *turning,
        *_gps_agrees_with_itself(mean, slope, 3),
        Relation(("magnetometer",), strength, [one, fields[0], fields[1], smear]),
        Relation(("accelerometer", "gps"), np.sqrt(north * north + east * east + down * down), [felt, one]),
        Relation(("accelerometer", "gps", "magnetometer"), down, [along_field, north, east, one]),
        Relation(
            ("barometer", "gps"), slope["altitude_m"], [mean[_VELOCITIES[2]], slope[_VELOCITIES[2]]], is_slope=True
        ),
        Relation(
            ("barometer", "gps"), mean["altitude_m"] - mean[_POSITIONS[2]], [one, mean[_VELOCITIES[2]]], memory_s=20.0
        ),
    ]
    is_steady = rates[0] * rates[0] + rates[1] * rates[1] + rates[2] * rates[2] < FASTEST_STEADY_RADPS**2
    is_aloft = is_steady & (np.abs(mean["altitude_m"]) > LOWEST_FLIGHT_M)  # a bounce is too sharp for the magnetometer
    for index, relation in enumerate(relations):
        relation.holds = is_aloft if index <= len(turning) else is_steady
    return relations


def _boat(thrusters: list[str]) -> Form:
    def relations(mean: Values, slope: Values) -> list[Relation]:
        cos, sin, r = np.cos(mean["yaw_rad"]), np.sin(mean["yaw_rad"]), mean["yaw_rate_radps"]
        (u, v), (ax, ay) = (
            (north * cos + east * sin, east * cos - north * sin)
            for north, east in ([source[name] for name in _VELOCITIES[:2]] for source in (mean, slope))
        )
        thrusts = [mean[f"{name}.command_radps"] for name in thrusters]
        drives = [
            Drive(name, each, 1.0, (np.abs(each),), exponent=2.0) for name, each in zip(thrusters, thrusts, strict=True)
        ]
        # Wind and current keep their direction as the boat turns.
        weather = [cos, sin, u * cos, u * sin, r * cos, r * sin]
        surging = [u, u * np.abs(u), v * r, r * r]
        turning = [v, v * np.abs(v), r, r * np.abs(r), u * r, u * v]
        sideways = [*weather, v * cos, v * sin, cos * sin, cos * cos - sin * sin]
        speed2, swerve, one = u * u + v * v, u * ay - v * ax, np.ones_like(u)
        everything = ("gps", "compass", "gyro")
        return [
            Relation(everything, ax, [*weather, one], drives, surging),
            Relation(everything, ay, sideways, drives, turning),
            Relation(everything, slope["yaw_rate_radps"], sideways, drives, turning),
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
            *_gps_agrees_with_itself(mean, slope, 2),
        ]

    sensors = {"gps": _POSITIONS[:2] + _VELOCITIES[:2], "compass": ("yaw_rad",), "gyro": ("yaw_rate_radps",)}
    return Form(
        2.0,
        sensors,
        [f"{name}.command_radps" for name in thrusters],
        relations,
        wiggles=False,
        learns_drives=False,
        roughness=0.12,
        quietest=0.1,
        smoothing_s=1.5,
    )
