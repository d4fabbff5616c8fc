"""Steady straight flight, and the linear model about it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.errors import InputError
from limphome.core.records import Records, fill
from limphome.core.vectors import Vector, load, quaternion_of, rotation_of, store, store_quaternion, to_body
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.physics import (
    AircraftState,
    engine_loads,
    motion,
    set_up_airframe,
    surface_coefficients,
)
from limphome.dynamics.bus import Bus
from limphome.dynamics.trimming import LinearModel, NoTrimError, central_differences, check_stuck

# A point is these, then each engine's shaft speed, then each actuator's position.
BODY_STATES = (
    *("u_mps", "v_mps", "w_mps", "p_radps", "q_radps", "r_radps"),
    *("roll_rad", "pitch_rad", "yaw_rad", "north_m", "east_m", "altitude_m"),
)
U, V, W, P, Q, R, ROLL, PITCH, YAW, NORTH, EAST, ALTITUDE, FIRST_SHAFT = range(13)
TOLERANCE = 1e-3  # in m/s², rad/s² and m/s
FIRST_SPEEDS = (1.0, 0.6, 0.8)  # times the cruise: from one alone, a search for the speed can run into its limits
SHAFT_SCALES = (1e2, 1e4)  # the shaft's rad/s² that count as one of those; a light rotor needs the second
MOST_BANK_RAD = math.radians(60)
_INSTANT_S = 1e-4


@dataclass(frozen=True)
class Trim:
    """Steady straight flight. `controls` has throttles from 0 to 1, and surfaces in radians from neutral."""

    airspeed_mps: float
    alpha_rad: float
    beta_rad: float
    roll_rad: float
    pitch_rad: float
    controls: dict[str, float]
    shafts_radps: dict[str, float]
    _aircraft: Records[AircraftState] = field(repr=False, compare=False)
    _point: np.ndarray = field(repr=False, compare=False)

    def linear_model(self) -> LinearModel:
        states = (*BODY_STATES, *(f"{name}.shaft_radps" for name in self.shafts_radps))
        return central_differences(partial(rates_at, self._aircraft), self._point, states, list(self.controls))


def trim_aircraft(
    aircraft: Records[AircraftState],
    vehicle: Aircraft,
    airspeed_mps: float | None,
    climb_mps: float | None,
    stuck: Mapping[str, float],
) -> Trim:
    """Trim one aircraft, with as little sideslip and control as will do. What is None is left free."""
    frame, engines, names = vehicle.airframe, len(vehicle.engines), [each.name for each in vehicle.actuators]
    cruise_mps, (stall, slip) = frame.cruise_speed_mps, aircraft["frame"][["stall_rad", "max_sideslip_rad"]][0].item()
    # The unknowns: airspeed, alpha, beta, roll, pitch, shaft speeds, positions. Each: start, low, high, penalty.
    unknowns: list[tuple[float, ...]] = [
        (cruise_mps, 0.2 * cruise_mps, 4 * cruise_mps, 1),
        (0.05, -stall, stall, 0),
        (0, -slip, slip, 10),
    ]
    unknowns += [(0, -MOST_BANK_RAD, MOST_BANK_RAD, 0), (0.05, -1.5, 1.5, 0)]
    unknowns += [(0.8 * each.max_radps, 0.05 * each.max_radps, 3 * each.max_radps, 0) for each in vehicle.engines]
    unknowns += [
        ((each.low + each.high) / 2, each.low, each.high, 0.01 if each.propeller else 1.0) for each in vehicle.actuators
    ]
    start, low, high, penalty = np.array(unknowns).T
    fixed = {} if airspeed_mps is None else {0: airspeed_mps}
    for name, position in stuck.items():
        fixed[5 + engines + check_stuck(name, position, vehicle.actuators)] = position
    for index, value in fixed.items():
        start[index] = low[index] = high[index] = value
    for speed_share, shaft_scale in product(FIRST_SPEEDS if airspeed_mps is None else [1.0], SHAFT_SCALES):
        start[0] = speed_share * (airspeed_mps or cruise_mps)
        found, worst = _solve(aircraft, start, low, high, penalty, climb_mps, shaft_scale)
        if worst < TOLERANCE:
            break
    else:
        labels = [
            "airspeed",
            "angle of attack",
            "sideslip",
            "bank",
            "pitch",
            *(f"{name} speed" for name in names[:engines]),
            *names,
        ]
        limits = [
            label
            for index, label in enumerate(labels)
            if index not in fixed and found[index] in (low[index], high[index])
        ]
        speed = "any speed" if airspeed_mps is None else f"{airspeed_mps:g} m/s"
        raise NoTrimError(
            f"There is no steady straight flight at {speed}"
            + (f": {' and '.join(limits)} would pass the limit." if limits else "."),
            limits,
        )
    shafts = dict(zip(names, found[5 : 5 + engines].tolist(), strict=False))
    controls = dict(zip(names, found[5 + engines :].tolist(), strict=True))
    return Trim(*found[:5].tolist(), controls, shafts, aircraft, _points(found[None])[0])  # type: ignore[call-arg]


def trim_at_altitude(
    vehicle: Aircraft,
    airspeed_mps: float | None,
    stuck: Mapping[str, float],
    seed: int,
    model_error: float,
    climb_mps: float | None = 0.0,
    altitude_m: float = 0.0,
) -> Trim:
    """What `limphome.trim` does with an aircraft."""
    if airspeed_mps is not None and not 0 < airspeed_mps < 1e3:
        raise InputError(f"The airspeed must be between 0 and 1000 m/s, not {airspeed_mps:g}.")
    if not -500 <= altitude_m <= 20_000:
        raise InputError(f"The altitude must be between -500 and 20,000 m, not {altitude_m:g}.")
    bare = bare_aircraft(vehicle, seed, model_error, density_ratio(Atmosphere(is_standard=True), altitude_m))
    return trim_aircraft(bare, vehicle, airspeed_mps, climb_mps, stuck)


def bare_aircraft(
    vehicle: Aircraft, seed: int = 0, model_error: float = 0.0, density_ratio: float = 1.0
) -> Records[AircraftState]:
    """One aircraft with only its physics, high up in still air."""
    aircraft = AircraftState.zeros(1)
    set_up_airframe(aircraft[0], vehicle, seed, model_error)
    aircraft["air"]["density_ratio"] = density_ratio
    return copy_in_still_air(aircraft[0])


def copy_in_still_air(aircraft: AircraftState) -> Records[AircraftState]:
    """A copy that a trim may pose, clear of the ground."""
    copy = AircraftState.zeros(1)
    copy[0] = aircraft
    copy["altitude_m"], copy["air"]["wind_mps"] = 1e3, 0.0
    return copy


def start_in(aircraft: AircraftState, bus: Bus, trim: Trim, course_rad: float) -> None:
    """Put a run's aircraft in this trim, crabbed so that it follows the course in its wind."""
    north_mps, east_mps, _ = aircraft["air"]["wind_mps"]
    crab = (east_mps * math.cos(course_rad) - north_mps * math.sin(course_rad)) / trim.airspeed_mps
    point = trim._point.copy()
    point[YAW] = course_rad - math.asin(min(max(crab, -0.9), 0.9))
    rates_at(trim._aircraft, point[None])
    posed, count = trim._aircraft[0], len(trim.controls)
    fill(aircraft, **{name: posed[name] for name in ("attitude", "flow", "specific_force_mps2")})
    aircraft["velocity_mps"] = point[U : W + 1] + to_body(rotation_of(posed["attitude"]), (north_mps, east_mps, 0.0))
    aircraft["actuators"]["each"]["shaft_radps"] = posed["actuators"]["each"]["shaft_radps"]
    aircraft["actuators"]["each"]["position"][:count] = bus["command"][:count] = list(trim.controls.values())


def _solve(
    aircraft: Records[AircraftState],
    start: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    penalty: np.ndarray,
    climb_mps: float | None,
    shaft_scale: float,
) -> tuple[np.ndarray, float]:
    """Gauss-Newton within limits. SciPy's solvers take longer than a whole run does, and every run needs a trim."""
    scale, found = np.maximum(np.abs(start), 1), start.copy()
    probes, weights = np.vstack([np.zeros(len(start)), 1e-5 * np.diag(scale)]), 1e-3 * penalty
    balanced = [U, V, W, P, Q, R, *range(FIRST_SHAFT, FIRST_SHAFT + aircraft["engine_count"][0])]
    balanced += [] if climb_mps is None else [ALTITUDE]
    for iteration in range(40):
        rates = rates_at(aircraft, _points(found + probes))
        rates[:, ALTITUDE] -= climb_mps or 0.0
        rates[:, FIRST_SHAFT:] /= shaft_scale
        errors = rates[0, balanced]
        slopes = (rates[1:, balanced] - errors) / 1e-5
        normal = slopes @ slopes.T + np.diag(weights**2 + 1e-12)
        # Preferences steer only the first steps, since a surface's drag has a kink that they would hunt around.
        descent = -slopes @ errors - (iteration < 3) * weights**2 * (found - start) / scale
        free, step = low < high, np.zeros(len(start))
        while True:  # drop each unknown that is at a limit and wants to pass it
            step[:] = 0
            step[free] = np.linalg.solve(normal[free][:, free], descent[free])
            blocked = ((found <= low) & (step < 0)) | ((found >= high) & (step > 0))
            if not blocked.any():
                break
            free &= ~blocked
        if (largest := np.abs(step).max()) < 1e-5:
            break
        found = np.clip(found + step * scale * min(1, 0.2 / largest), low, high)
    return found, np.abs(errors).max()


def _points(unknowns: np.ndarray) -> np.ndarray:
    airspeed, alpha, beta = unknowns[:, :3].T
    points = np.zeros((len(unknowns), FIRST_SHAFT + unknowns.shape[1] - 5))
    forward = airspeed * np.cos(beta)
    points[:, U], points[:, V], points[:, W] = (
        forward * np.cos(alpha),
        airspeed * np.sin(beta),
        forward * np.sin(alpha),
    )
    points[:, ROLL : PITCH + 1], points[:, FIRST_SHAFT:] = unknowns[:, 3:5], unknowns[:, 5:]
    return points


def rates_at(aircraft: Records[AircraftState], points: np.ndarray) -> np.ndarray:
    """The states' rates of change at each point. The record is left posed at the last."""
    rates = np.empty((len(points), FIRST_SHAFT + aircraft["engine_count"][0]))
    _rates_at(aircraft, points, rates)
    return rates


@kernel
def _rates_at(aircraft: Records[AircraftState], points: np.ndarray, out: np.ndarray) -> None:
    craft = aircraft[0]
    for row in range(len(points)):
        point, rates, attitude = points[row], out[row], quaternion_of(*load(points[row], ROLL))
        store_quaternion(craft.attitude, attitude)
        for _ in range(2):  # the first pass gives the flow that the propellers meet
            for slot in range(craft.actuators.count):
                craft.actuators.each[slot].mean_position = point[FIRST_SHAFT + craft.engine_count + slot]
                craft.actuators.each[slot].shaft_radps = point[FIRST_SHAFT + slot] if slot < craft.engine_count else 0.0
            engines, momentum = engine_loads(craft, _INSTANT_S)
            ground_mps, acceleration, spin_up = motion(
                craft, attitude, load(point, U), load(point, P), surface_coefficients(craft), engines, momentum
            )
        store(rates[U:], acceleration)
        store(rates[P:], spin_up)
        store(rates[ROLL:], _euler_rates(point[ROLL], point[PITCH], load(point, P)))
        store(rates[NORTH:], (ground_mps[0], ground_mps[1], -ground_mps[2]))
        for slot in range(craft.engine_count):
            rates[FIRST_SHAFT + slot] = (
                craft.actuators.each[slot].shaft_radps - point[FIRST_SHAFT + slot]
            ) / _INSTANT_S


@inline
def _euler_rates(roll_rad: float, pitch_rad: float, rates: Vector) -> Vector:
    p, q, r = rates
    turn = q * math.sin(roll_rad) + r * math.cos(roll_rad)
    return (p + turn * math.tan(pitch_rad), q * math.cos(roll_rad) - r * math.sin(roll_rad), turn / math.cos(pitch_rad))
