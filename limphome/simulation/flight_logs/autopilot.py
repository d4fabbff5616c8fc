"""A stock fixed-wing autopilot, of the sort whose logs users bring, with a random tune and mission for each run.

It has the usual cascade: L1 guidance (Park, Deyst and How), total energy control (Lambregts), and rate loops whose
demands are proportional to the attitude errors. Without a pitot, pitch holds the height and the throttle follows pitch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import Controller
from limphome.simulation.kernel import GUIDE

PLANNING_TICKS = 5
WAYPOINTS = 64
HEIGHT_LAG_S, SPEED_LAG_S, THROTTLE_SLEW_PER_S = 2.0, 1.0, 1.0
MOST_CLIMB_RAD, MOST_DIVE_RAD = 0.35, 0.43
TURN_SINK_MPS = 1.0  # that the throttle makes up for, for each unit of load factor squared
MOST_TRIM = 0.66  # of a surface's travel, that an integrator may hold


class Tune(NamedTuple):
    """Numbers for one run, or arrays of them for a batch."""

    has_pitot: float
    period_s: float  # of the guidance
    most_bank_rad: float
    bank_lag_s: float  # of its command, as when a companion computer guides
    attitude_lag_s: float
    most_rate_radps: float
    roll_forward: float  # as a share of the feed-forward that would give the demanded rate
    pitch_forward: float
    rate_gain: float  # this and the next are shares of that too
    rate_integral_per_s: float
    rudder_mix: float
    slip_gain: float  # of the rudder's travel, for each m/s² of side force
    energy_lag_s: float
    energy_damping: float
    climb_mps: float
    sink_mps: float
    throttle_trim: float  # as a share of what cruising takes
    known_wind: float  # the share of the wind that an airspeed without a pitot allows for
    scales_by_guess: float  # whether its gains follow that airspeed


class Sortie(NamedTuple):
    """By waypoint. One with a `stay_s` is given up after so long, as when a mode is changed or a new route is sent."""

    places_m: np.ndarray  # complex: north + j east
    altitudes_m: np.ndarray
    speeds_mps: np.ndarray
    stays_s: np.ndarray


def random_tune(random: np.random.Generator, has_pitot: bool) -> Tune:
    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    return Tune(
        has_pitot=has_pitot,
        period_s=between(9, 20),
        most_bank_rad=random.choice([0.6, 0.785, 0.785, 0.785, 1.0]),
        bank_lag_s=between(0.1, 1.5),
        attitude_lag_s=between(0.3, 0.6),
        most_rate_radps=between(1.0, 2.5),
        roll_forward=between(0.35, 1.1),
        pitch_forward=between(0.35, 1.1),
        rate_gain=between(0.04, 0.4),
        rate_integral_per_s=between(0.08, 0.8),
        rudder_mix=random.uniform(0.1, 0.7),
        slip_gain=random.choice([0.0, 0.0, 0.03]),
        energy_lag_s=between(3.5, 6),
        energy_damping=between(0.3, 0.8),
        climb_mps=between(2.5, 5),
        sink_mps=between(2, 5),
        throttle_trim=between(0.9, 1.25),
        known_wind=random.uniform(0.3, 1.1),
        scales_by_guess=random.random() < 0.7,
    )


def random_mission(random: np.random.Generator, altitude_m: float, speed_mps: float) -> Sortie:
    """Circuits over a field, with now and then a turn the other way, a new height or speed, or a leg cut short."""
    turns_rad = random.choice([-1, 1]) * random.choice([1.57, 1.57, 1.0, 2.4, -1.57, -0.6], WAYPOINTS)
    legs_m = random.uniform(6, 24, WAYPOINTS) * speed_mps * np.exp(1j * (np.cumsum(turns_rad) - turns_rad[0]))

    def now_and_then(share: float, most: float) -> np.ndarray:
        changes = np.flatnonzero(random.random(WAYPOINTS) < share)
        return np.r_[0, random.uniform(-most, most, len(changes))][changes.searchsorted(np.arange(WAYPOINTS), "right")]

    stays_s = np.where(random.random(WAYPOINTS) < 0.15, random.uniform(2, 8, WAYPOINTS), np.inf)
    speeds_mps = speed_mps * (1 + now_and_then(0.1, 0.12))
    return Sortie(np.cumsum(legs_m), altitude_m + now_and_then(0.3, 25), speeds_mps, stays_s)


class StockAutopilot(Controller):
    """Takes its attitude, position and velocity from the built-in estimator. It never reacts to a fault.

    Attributes:
        airspeeds_mps: for each tick, the airspeed that each run went by, whether measured or guessed.
    """

    def __init__(self, batch: Batch, tunes: Sequence[Tune], missions: Sequence[Sortie]) -> None:
        super().__init__(batch)
        self._tune = Tune(*np.array(tunes, float).T)
        self._mission = Sortie(*map(np.array, zip(*missions, strict=True)))
        self._vehicle: Aircraft = batch.scenario.nominal_vehicle
        self._estimate, self._path = batch.runs["pilot"]["estimate"], batch.runs["pilot"]["path"]
        self._commands, self._runs = batch.runs["bus"]["command"], np.arange(len(tunes))
        self._winds_mps = batch.runs["plant"]["air"]["wind_mps"] @ np.array([1, 1j, 0])
        self._mix, self._full_rates_radps = _mixer(self._vehicle)
        self._waypoint, self._start_m = np.zeros(len(tunes), int), np.zeros(len(tunes), complex)
        self._on_leg_s, self._bank_rad, self._pitch_rad, self._speed_gain_mps2 = np.zeros((4, len(tunes)))
        self._throttle_sum, self._pitch_sum = np.zeros((2, len(tunes)))
        self._height_m = self._estimate["altitude_m"].copy()
        self._ramped_m, self._throttle = self._height_m.copy(), self._commands[:, 0].copy()
        self._speed_mps = self._mission.speeds_mps[:, 0].copy()
        self._airspeed_mps, self._trims = self._speed_mps.copy(), np.zeros((2, len(tunes)))
        self._trims[1] = self._commands[:, 1 : 1 + self._mix.shape[1]] @ np.linalg.pinv(self._mix)[:, 1]
        self.airspeeds_mps: list[np.ndarray] = []

    def step(self) -> None:
        self.batch.run(GUIDE)
        dt_s = self.batch.scenario.dt_s
        if self.batch.ticks % PLANNING_TICKS == 0:
            velocity_mps = self._estimate["velocity_mps"] @ np.array([1, 1j, 0])
            self._steer(velocity_mps, PLANNING_TICKS * dt_s)
            self._manage_energy(velocity_mps, PLANNING_TICKS * dt_s)
        self._path["roll_command_rad"], self._path["pitch_command_rad"] = self._bank_rad, self._pitch_rad
        self._path["airspeed_command_mps"], self._path["altitude_command_m"] = self._speed_mps, self._height_m
        self.airspeeds_mps.append(self._airspeed_mps)
        self._commands[:, 0] = self._throttle
        self._commands[:, 1 : 1 + self._mix.shape[1]] = self._hold_attitude(dt_s).T @ self._mix

    def _steer(self, velocity_mps: np.ndarray, dt_s: float) -> None:
        tune, place_m = self._tune, self._estimate["north_m"] + 1j * self._estimate["east_m"]
        end_m, ground_mps = self._mission.places_m[self._runs, self._waypoint], np.abs(velocity_mps) + 0.1
        along, reach_m = np.exp(1j * np.angle(end_m - self._start_m)), 0.75 / np.pi * tune.period_s * ground_mps
        left_m = (end_m - place_m) / along
        wanted = along * np.exp(1j * np.arcsin(np.clip(left_m.imag / reach_m, -0.707, 0.707)))
        off_rad = np.clip(np.angle(wanted * velocity_mps.conjugate()), -np.pi / 2, np.pi / 2)
        bank_rad = np.arctan(2.25 * ground_mps**2 / reach_m * np.sin(off_rad) / GRAVITY_MPS2)
        bank_rad = self._bank_rad + (bank_rad - self._bank_rad) * dt_s / tune.bank_lag_s
        self._bank_rad = np.clip(bank_rad, -tune.most_bank_rad, tune.most_bank_rad)
        self._on_leg_s += dt_s
        is_given_up = self._on_leg_s > self._mission.stays_s[self._runs, self._waypoint]
        is_done = is_given_up | (left_m.real < reach_m / 2)
        self._start_m = np.where(is_given_up, place_m, np.where(is_done, end_m, self._start_m))
        self._waypoint, self._on_leg_s = (self._waypoint + is_done) % WAYPOINTS, self._on_leg_s * ~is_done

    def _manage_energy(self, velocity_mps: np.ndarray, dt_s: float) -> None:
        """Energies are in metres of height."""
        tune, estimate, flight = self._tune, self._estimate, performance_of(self._vehicle)
        guess_mps = np.abs(velocity_mps - tune.known_wind * self._winds_mps)
        speed_mps = np.maximum(np.where(tune.has_pitot, estimate["airspeed_mps"], guess_mps), 3.0)
        self._speed_gain_mps2 += ((speed_mps - self._airspeed_mps) / dt_s - self._speed_gain_mps2) * dt_s / SPEED_LAG_S
        self._airspeed_mps, leg = speed_mps, (self._runs, self._waypoint)
        self._speed_mps = self._speed_mps + np.clip(self._mission.speeds_mps[leg] - self._speed_mps, -dt_s, dt_s)
        self._ramped_m += np.clip(
            self._mission.altitudes_m[leg] - self._ramped_m, -tune.sink_mps * dt_s, tune.climb_mps * dt_s
        )
        climb_mps = (self._ramped_m - self._height_m) / HEIGHT_LAG_S
        self._height_m = self._height_m + climb_mps * dt_s
        too_low_m, too_slow_m = self._height_m - estimate["altitude_m"], self._speed_mps**2 - speed_mps**2
        too_slow_m *= tune.has_pitot / (2 * GRAVITY_MPS2)

        height_weight, per_m = 2 - tune.has_pitot, 1 / (speed_mps * tune.energy_lag_s)
        balance_m = height_weight * too_low_m - too_slow_m
        pitch_rad = per_m * (balance_m + height_weight * climb_mps * tune.energy_lag_s) + self._pitch_sum
        self._pitch_rad = np.clip(pitch_rad, -MOST_DIVE_RAD, MOST_CLIMB_RAD)
        self._pitch_sum += 0.1 * per_m * balance_m * dt_s * (pitch_rad == self._pitch_rad)

        trim, span_mps = tune.throttle_trim * flight.cruise_throttle, tune.climb_mps + 2.0
        turning = TURN_SINK_MPS * np.tan(np.clip(estimate["euler_rad"][:, 0], -1.2, 1.2)) ** 2 / span_mps
        gain_mps = speed_mps * self._speed_gain_mps2 / GRAVITY_MPS2 - estimate["velocity_mps"][:, 2]
        shortfall = (too_low_m + too_slow_m) / (tune.energy_lag_s * span_mps)
        damping = tune.energy_damping * (climb_mps - gain_mps) / (tune.energy_lag_s * span_mps)
        by_energy = climb_mps / span_mps + shortfall + damping + self._throttle_sum
        by_pitch = self._pitch_rad * np.where(self._pitch_rad > 0, (1 - trim) / MOST_CLIMB_RAD, trim / MOST_DIVE_RAD)
        throttle = trim + turning + np.where(tune.has_pitot, by_energy, by_pitch)
        self._throttle_sum += 0.1 * shortfall * dt_s * (np.abs(throttle - 0.5) < 0.5)
        most = THROTTLE_SLEW_PER_S * dt_s
        self._throttle = self._throttle + np.clip(np.clip(throttle, 0, 1) - self._throttle, -most, most)

    def _hold_attitude(self, dt_s: float) -> np.ndarray:
        """Aileron, elevator and rudder, as shares of their travel."""
        tune, (roll_rad, pitch_rad, _) = self._tune, self._estimate["euler_rad"].T
        speed_mps = np.where(tune.has_pitot + tune.scales_by_guess, self._airspeed_mps, self._speed_mps)
        slowness = np.clip(self._vehicle.airframe.cruise_speed_mps / speed_mps, 0.5, 2.0)
        demands = np.array([self._bank_rad - roll_rad, self._pitch_rad - pitch_rad]) / tune.attitude_lag_s
        demands = np.clip(demands, -tune.most_rate_radps, tune.most_rate_radps)
        bank_rad = np.clip(roll_rad, -1.4, 1.4)
        demands[1] += GRAVITY_MPS2 / self._airspeed_mps.clip(8) * np.tan(bank_rad) * np.sin(bank_rad)
        errors, per_radps = demands - self._estimate["rates_radps"].T[:2], slowness / self._full_rates_radps[:, None]
        self._trims = np.clip(self._trims + tune.rate_integral_per_s * errors * per_radps * dt_s, -MOST_TRIM, MOST_TRIM)
        forward = np.array([tune.roll_forward, tune.pitch_forward])
        aileron, elevator = (forward * demands + tune.rate_gain * errors) * per_radps + self._trims
        rudder = tune.rudder_mix * aileron - tune.slip_gain * self._estimate["specific_force_mps2"][:, 1]
        return np.clip([aileron, elevator, rudder], -1, 1)


def surface_mix(vehicle: Aircraft) -> np.ndarray:
    """(aileron, elevator and rudder, surfaces): the angle of each surface at a full command to roll right, pitch up or
    yaw right. Each surface serves the one axis on which it acts most."""
    effects = np.array([(each.roll, each.pitch, each.yaw) for each in vehicle.surfaces]).T
    travel_rad = np.radians([each.travel_deg for each in vehicle.surfaces])
    return np.sign(effects) * (np.abs(effects) == np.abs(effects).max(axis=0)) * travel_rad


def _mixer(vehicle: Aircraft) -> tuple[np.ndarray, np.ndarray]:
    """With the steady roll and pitch rates of a full command at the cruise speed."""
    frame, aero, mix = vehicle.airframe, vehicle.aerodynamics, surface_mix(vehicle)
    roll, pitch = np.diag(mix[:2] @ np.array([(each.roll, each.pitch) for each in vehicle.surfaces]))
    lift_per_mps2 = 0.5 * AIR_DENSITY_KGPM3 * frame.wing_area_m2 * aero.lift_alpha
    pitch_damping = -aero.pitch_alpha * frame.mass_kg / lift_per_mps2 - aero.pitch_q * frame.chord_m / 2
    return mix, frame.cruise_speed_mps * np.array([roll / (-aero.roll_p * frame.span_m / 2), pitch / pitch_damping])
