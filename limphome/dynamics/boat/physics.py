"""A boat in surge, sway and yaw: M ν̇ + C(ν) ν + D(ν) ν = τ, with ν taken through the water (Fossen 2021)."""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2, rotate, wrap
from limphome.core.records import Record, Records, fill
from limphome.dynamics.actuators import ActuatorBank, drive, set_up_actuators
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.dynamics.faults import Fault
from limphome.dynamics.noise import model_errors
from limphome.dynamics.sensors import SensorBank, sample, set_up_sensors
from limphome.dynamics.weather import Sea, SeaWeather, advance_sea, set_up_sea

# Channels on the bus, in the order of Boat.list_sensors.
NORTH, EAST, VELOCITY_NORTH, VELOCITY_EAST, YAW, YAW_RATE, FIRST_SHAFT = range(7)

WAVE_REFLECTION = 0.3  # the share of a wave's amplitude that a small hull sends back

Motion = tuple[float, float, float, float]  # yaw, then surge, sway and yaw rate
Effort = tuple[float, float, float]  # surge force, sway force and yaw moment


class HullCoefficients(Record):
    m11: float  # the mass matrix, with the added mass: surge
    m22: float  # sway
    m23: float  # sway with yaw
    m33: float  # yaw
    surge_damping: float  # linear in speed
    sway_damping: float
    yaw_damping: float
    surge_drag: float  # quadratic in speed
    sway_drag: float
    yaw_drag: float
    frontal_windage_m2: float
    side_windage_m2: float
    windage_centre_x_m: float
    wave_force_npm: float  # for each metre of elevation
    wave_moment_nmpm: float
    wave_drift_n: float


class ThrusterState(Record):
    ahead: float  # newtons for each (rad/s)²
    astern: float
    surge: float  # the force and moment for each newton of thrust
    sway: float
    yaw: float
    max_power_w: float
    thrust_n: float


class BoatState(Record):
    north_m: float
    east_m: float
    yaw_rad: float
    surge_mps: float  # through the water
    sway_mps: float
    yaw_rate_radps: float
    hull: HullCoefficients
    sea: Sea
    thrusters: Annotated[Records[ThrusterState], MAX_ACTUATORS]
    actuators: ActuatorBank
    sensors: SensorBank


def set_up_boat(
    boat: BoatState, vehicle: Boat, weather: SeaWeather, faults: list[Fault], seed: int, model_error: float, dt_s: float
) -> None:
    """Put the boat at rest in the water. Each coefficient is up to `model_error` off the file's."""
    set_up_actuators(boat["actuators"], vehicle, faults, seed, model_error, dt_s)
    set_up_sensors(boat["sensors"], vehicle, faults, seed, model_error, dt_s)
    set_up_sea(boat["sea"], weather, seed, dt_s)
    off = model_errors(seed, model_error)
    hull = vehicle.hull
    mass_share = off()
    mass_kg, inertia_kgm2 = hull.mass_kg * mass_share, hull.yaw_inertia_kgm2 * mass_share
    wave_number = boat["sea"]["wave_number_pm"]
    # A long wave tilts the water under the hull, and gravity pulls the hull down that slope.
    pull = GRAVITY_MPS2 * wave_number * math.exp(-wave_number * hull.draught_m)
    reflected_m = WAVE_REFLECTION * weather.significant_wave_height_m
    fill(
        boat["hull"],
        m11=mass_kg + hull.added_mass_surge_kg * off(),
        m22=mass_kg + hull.added_mass_sway_kg * off(),
        m23=mass_kg * hull.centre_of_mass_x_m,
        m33=inertia_kgm2 + hull.added_inertia_kgm2 * off(),
        surge_damping=hull.surge_damping_nspm * off(),
        sway_damping=hull.sway_damping_nspm * off(),
        yaw_damping=hull.yaw_damping_nms * off(),
        surge_drag=hull.surge_drag_ns2pm2 * off(),
        sway_drag=hull.sway_drag_ns2pm2 * off(),
        yaw_drag=hull.yaw_drag_nms2 * off(),
        frontal_windage_m2=hull.frontal_windage_m2 * off(),
        side_windage_m2=hull.side_windage_m2 * off(),
        windage_centre_x_m=hull.windage_centre_x_m,
        wave_force_npm=mass_kg * pull,
        wave_moment_nmpm=inertia_kgm2 * pull * wave_number,
        wave_drift_n=hull.water_density_kgpm3 * GRAVITY_MPS2 * reflected_m**2 * hull.length_m / 32,
    )
    for index, thruster in enumerate(vehicle.thrusters):
        ahead = thruster.thrust_per_radps2(hull.water_density_kgpm3) * off()
        astern = ahead * thruster.astern_thrust_ratio
        boat["thrusters"][index] = (ahead, astern, *thruster.effect, thruster.max_power_w, 0.0)


def boat_truth(boats: Records[BoatState], vehicle: Boat) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    names = ("north_m", "east_m", "yaw_rad", "surge_mps", "sway_mps", "yaw_rate_radps")
    thrusts = {
        f"{each.name}.thrust_n": boats["thrusters"]["thrust_n"][:, at] for at, each in enumerate(vehicle.thrusters)
    }
    return {name: boats[name] for name in names} | thrusts


@inline
def sense_boat(boat: BoatState, bus: Bus) -> None:
    channels = boat.sensors.channels
    north_mps, east_mps = rotate(boat.surge_mps, boat.sway_mps, math.cos(boat.yaw_rad), math.sin(boat.yaw_rad))
    channels[NORTH].truth, channels[EAST].truth = boat.north_m, boat.east_m
    channels[VELOCITY_NORTH].truth = north_mps + boat.sea.current_north_mps
    channels[VELOCITY_EAST].truth = east_mps + boat.sea.current_east_mps
    channels[YAW].truth, channels[YAW_RATE].truth = boat.yaw_rad, boat.yaw_rate_radps
    for slot in range(boat.actuators.count):
        channels[FIRST_SHAFT + slot].truth = boat.actuators.each[slot].shaft_radps
    sample(boat.sensors, boat.actuators, bus)
    if not math.isnan(bus.sensed[YAW]):
        bus.sensed[YAW] = wrap(bus.sensed[YAW])


@inline
def step_boat(boat: BoatState, bus: Bus) -> None:
    """One tick of the classical Runge-Kutta method, with the thrust at its mean over the tick."""
    drive(boat.actuators, bus)
    advance_sea(boat.sea)
    thrust, dt_s = _thrust(boat, bus.dt_s), bus.dt_s
    start = (boat.yaw_rad, boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps)
    rates = mean_rates = (0.0, 0.0, 0.0, 0.0)
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        north_mps, east_mps, rates = _rates(boat, _euler_step(start, rates, reach * dt_s), thrust)
        mean_rates = _euler_step(mean_rates, rates, weight)
        boat.north_m += weight * dt_s * north_mps
        boat.east_m += weight * dt_s * east_mps
    yaw_rad, boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps = _euler_step(start, mean_rates, dt_s)
    boat.yaw_rad = wrap(yaw_rad)


@inline
def _euler_step(state: Motion, rates: Motion, dt_s: float) -> Motion:
    yaw, surge, sway, turn = state
    return yaw + rates[0] * dt_s, surge + rates[1] * dt_s, sway + rates[2] * dt_s, turn + rates[3] * dt_s


@inline
def _thrust(boat: BoatState, dt_s: float) -> Effort:
    surge_n = sway_n = yaw_nm = 0.0
    for slot in range(boat.actuators.count):
        shaft, thruster = boat.actuators.each[slot], boat.thrusters[slot]
        shaft.shaft_radps, speed = shaft.position, shaft.mean_position
        law = thruster.ahead if speed > 0 else thruster.astern
        thruster.thrust_n = shaft.effectiveness * law * speed * abs(speed)
        boat.actuators.energy_j += thruster.max_power_w * abs(speed / shaft.high) ** 3 * (1 + shaft.fouling) * dt_s
        surge_n += thruster.surge * thruster.thrust_n
        sway_n += thruster.sway * thruster.thrust_n
        yaw_nm += thruster.yaw * thruster.thrust_n
    return surge_n, sway_n, yaw_nm


@inline
def _rates(boat: BoatState, state: Motion, thrust: Effort) -> tuple[float, float, Motion]:
    """The velocity over the ground, and the rates of change of the state."""
    hull, (yaw_rad, surge, sway, turn) = boat.hull, state
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    north_mps, east_mps = rotate(surge, sway, cos, sin)
    north_mps, east_mps = north_mps + boat.sea.current_north_mps, east_mps + boat.sea.current_east_mps
    water = _hull_reaction(hull, surge, sway, turn)
    wind = _wind_load(hull, *rotate(boat.sea.wind_north_mps - north_mps, boat.sea.wind_east_mps - east_mps, cos, -sin))
    waves = _wave_load(hull, boat.sea.elevation.value, *rotate(boat.sea.wave_north, boat.sea.wave_east, cos, -sin))
    surge_n = thrust[0] + water[0] + wind[0] + waves[0]
    sway_n = thrust[1] + water[1] + wind[1] + waves[1]
    yaw_nm = thrust[2] + water[2] + wind[2] + waves[2]
    determinant = hull.m22 * hull.m33 - hull.m23**2
    sway_mps2 = (hull.m33 * sway_n - hull.m23 * yaw_nm) / determinant
    turn_radps2 = (hull.m22 * yaw_nm - hull.m23 * sway_n) / determinant
    return north_mps, east_mps, (turn, surge_n / hull.m11, sway_mps2, turn_radps2)


@inline
def _hull_reaction(hull: HullCoefficients, surge: float, sway: float, turn: float) -> Effort:
    """Coriolis terms, the Munk moment among them, and damping."""
    surge_momentum, sway_momentum = hull.m11 * surge, hull.m22 * sway + hull.m23 * turn
    return (
        sway_momentum * turn - (hull.surge_damping + hull.surge_drag * abs(surge)) * surge,
        -surge_momentum * turn - (hull.sway_damping + hull.sway_drag * abs(sway)) * sway,
        surge_momentum * sway - sway_momentum * surge - (hull.yaw_damping + hull.yaw_drag * abs(turn)) * turn,
    )


@inline
def _wind_load(hull: HullCoefficients, forward_mps: float, right_mps: float) -> Effort:
    pressure_per_mps = 0.5 * AIR_DENSITY_KGPM3 * math.sqrt(forward_mps**2 + right_mps**2)
    sway_n = pressure_per_mps * hull.side_windage_m2 * right_mps
    return pressure_per_mps * hull.frontal_windage_m2 * forward_mps, sway_n, sway_n * hull.windage_centre_x_m


@inline
def _wave_load(hull: HullCoefficients, wave_m: float, forward: float, right: float) -> Effort:
    push_n = hull.wave_force_npm * wave_m + hull.wave_drift_n
    return push_n * forward, push_n * right, hull.wave_moment_nmpm * wave_m * forward * right
