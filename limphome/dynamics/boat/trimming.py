"""A boat's steady motion in calm water, the linear model about it, and the standard trials from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from limphome.core.compiled import kernel
from limphome.core.errors import InputError
from limphome.core.maths import wrap
from limphome.core.records import Records, fill
from limphome.core.vectors import load, store
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.physics import BoatState, actuator_loads, rates_of, set_up_boat, step_boat
from limphome.dynamics.bus import Bus
from limphome.dynamics.trimming import LinearModel, NoTrimError, central_differences, check_stuck
from limphome.dynamics.weather import SeaWeather

# A point is these, then each actuator's position.
STATES = ("surge_mps", "sway_mps", "yaw_rate_radps", "yaw_rad", "north_m", "east_m")
TOLERANCE = 1e-6  # of the best force or moment
MOST_TRIAL_TICKS = 10**7


@dataclass(frozen=True)
class BoatTrim:
    """`controls` has shafts in rad/s, and rudders and steering gear in radians."""

    surge_mps: float
    sway_mps: float
    yaw_rate_radps: float
    controls: dict[str, float]
    _vehicle: Boat = field(repr=False, compare=False)
    _errors: tuple[int, float] = field(repr=False, compare=False)  # the seed and the model error

    def linear_model(self) -> LinearModel:
        point = np.array([self.surge_mps, self.sway_mps, self.yaw_rate_radps, 0, 0, 0, *self.controls.values()])
        rates = partial(rates_at, _bare_boat(self._vehicle, *self._errors))
        return central_differences(rates, point, STATES, list(self.controls))

    def zig_zag(
        self,
        rudder_deg: float,
        reverse_at_deg: float,
        duration_s: float,
        *,
        dt_s: float = 0.05,
        shafts_radps: Mapping[str, float] | None = None,
    ) -> dict[str, np.ndarray]:
        """Put the helm over, and reverse it each time that the heading passes `reverse_at_deg` to that side.

        With an infinite `reverse_at_deg` it is a turning circle. The helm moves every rudder, and steers every thruster
        that can be. Gives `t_s`, the STATES, with the heading unwrapped, and `helm_rad`.
        """
        vehicle, controls = self._vehicle, self.controls | dict(shafts_radps or {})
        if not vehicle.gears:
            raise InputError("A zig-zag needs a rudder or a steerable thruster.")
        if not (
            dt_s > 0 and 1 <= duration_s / dt_s <= MOST_TRIAL_TICKS and reverse_at_deg > 0 and math.isfinite(rudder_deg)
        ):
            raise InputError(f"A zig-zag takes a positive reverse_at_deg, and 1 to {MOST_TRIAL_TICKS:,} steps of dt_s.")
        for name, position in controls.items():
            check_stuck(name, position, vehicle.actuators)
        boats, buses, positions = _bare_boat(vehicle, *self._errors, dt_s), Bus.zeros(1), list(controls.values())
        fill(boats, surge_mps=self.surge_mps, sway_mps=self.sway_mps, yaw_rate_radps=self.yaw_rate_radps)
        boats["actuators"]["each"]["position"][0, : len(positions)] = buses["command"][0, : len(positions)] = positions
        buses["dt_s"], rows = dt_s, np.empty((round(duration_s / dt_s), len(STATES) + 1))
        _zig_zag(boats, buses, np.array(vehicle.helm), math.radians(rudder_deg), math.radians(reverse_at_deg), rows)
        return {"t_s": np.arange(len(rows)) * dt_s} | dict(zip((*STATES, "helm_rad"), rows.T, strict=True))


def trim_boat(
    vehicle: Boat,
    speed_mps: float | None,
    stuck: Mapping[str, float],
    seed: int,
    model_error: float,
    turn_radps: float = 0.0,
) -> BoatTrim:
    """At this surge and rate of turn, with as little sway and control as will do."""
    from scipy.optimize import least_squares

    surge_mps = vehicle.top_speed_mps / 2 if speed_mps is None else speed_mps
    if not (abs(surge_mps) < 100 and abs(turn_radps) < 10):
        raise InputError(f"A boat cannot be trimmed at {surge_mps:g} m/s and {turn_radps:g} rad/s.")
    boats, hull = _bare_boat(vehicle, seed, model_error), vehicle.hull.coefficients
    reach_mps = max(abs(surge_mps), abs(turn_radps) * hull.length_m, 0.1)
    low, high = np.array([(-reach_mps, reach_mps), *((each.low, each.high) for each in vehicle.actuators)]).T
    shaft = math.copysign(math.sqrt(min(abs(surge_mps) / vehicle.top_speed_mps, 0.9)), surge_mps)
    found = np.zeros(len(low))
    found[1 : 1 + len(vehicle.thrusters)] = [shaft * each.effect[0] * each.max_radps for each in vehicle.thrusters]
    found, is_free = np.clip(found, low, high), np.ones(len(low), bool)
    for name, position in stuck.items():
        found[slot := 1 + check_stuck(name, position, vehicle.actuators)], is_free[slot] = position, False
    per_acceleration = np.array([hull.m11, hull.m22, hull.m33]) / vehicle.greatest_effort[[0, 0, 2]]

    def misses(shares: np.ndarray, thrift: float) -> np.ndarray:
        found[is_free] = shares * high[is_free]
        rates = rates_at(boats, np.array([[surge_mps, found[0], turn_radps, 0, 0, 0, *found[1:]]]))
        return np.append(rates[0, :3] * per_acceleration, thrift * shares * np.sqrt(0.1 + shares**2))

    shares, bounds = (found / high)[is_free], ((low / high)[is_free], 1)
    for thrift in (1e-2, 1e-5):
        shares = least_squares(misses, shares, bounds=bounds, args=(thrift,), gtol=1e-14, max_nfev=200).x
    names = [each.name for each in vehicle.actuators]
    if np.abs(misses(shares, 0)).max() > TOLERANCE:
        is_at_limit = is_free & (np.minimum(high - found, found - low) < 1e-3 * high)
        limits = [name for name, is_so in zip(["sway", *names], is_at_limit, strict=True) if is_so]
        motion = f"turn of {math.degrees(turn_radps):g}°/s" if turn_radps else "straight run"
        cause = f": {' and '.join(limits)} would pass the limit." if limits else "."
        raise NoTrimError(f"There is no steady {motion} at {surge_mps:g} m/s{cause}", limits)
    controls = dict(zip(names, found[1:].tolist(), strict=True))
    return BoatTrim(surge_mps, float(found[0]), turn_radps, controls, vehicle, (seed, model_error))


def _bare_boat(vehicle: Boat, seed: int, model_error: float, dt_s: float = 0.05) -> Records[BoatState]:
    """In still water and air."""
    boats = BoatState.zeros(1)
    set_up_boat(boats[0], vehicle, SeaWeather(), [], seed, model_error, dt_s)
    return boats


def rates_at(boats: Records[BoatState], points: np.ndarray) -> np.ndarray:
    """The states' rates of change at each point."""
    rates = np.empty((len(points), len(STATES)))
    _rates_at(boats, points, rates)
    return rates


@kernel
def _rates_at(boats: Records[BoatState], points: np.ndarray, out: np.ndarray) -> None:
    boat = boats[0]
    for row in range(len(points)):
        surge, sway, turn = load(points[row])
        for slot in range(boat.actuators.count):
            boat.actuators.each[slot].mean_position = points[row, len(STATES) + slot]
        loads = actuator_loads(boat, (surge, sway, turn))
        north_mps, east_mps, rates = rates_of(boat, (points[row, 3], surge, sway, turn), loads)
        store(out[row], (rates[1], rates[2], rates[3]))
        store(out[row, 3:], (rates[0], north_mps, east_mps))


@kernel
def _zig_zag(
    boats: Records[BoatState],
    buses: Records[Bus],
    helm: np.ndarray,
    helm_rad: float,
    reverse_rad: float,
    rows: np.ndarray,
) -> None:
    boat, bus, yaw_rad = boats[0], buses[0], 0.0
    for row in rows:
        yaw_rad += wrap(boat.yaw_rad - yaw_rad)
        if yaw_rad * math.copysign(1.0, helm_rad) >= reverse_rad:
            helm_rad = -helm_rad
        store(row, (boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps))
        store(row[3:], (yaw_rad, boat.north_m, boat.east_m))
        row[6] = helm_rad
        for slot in range(boat.thruster_count, boat.actuators.count):
            bus.command[slot] = helm[slot] * helm_rad
        step_boat(boat, bus)
