"""A boat in surge, sway and yaw: M ν̇ + C(ν) ν + D(ν) ν = τ, with ν taken through the water (Fossen 2021)."""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import AIR_DENSITY_KGPM3, GRAVITY_MPS2, clip, rotate, wrap
from limphome.core.records import Integers, Record, Records, fill
from limphome.core.vectors import StoredVector, Vector, add, load, store
from limphome.dynamics.actuators import ActuatorBank, drive, set_up_actuators
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.hull import Effort, HullCoefficients, flow_speed_mps, hull_reaction, set_up_hull
from limphome.dynamics.boat.propulsion import (
    RudderLaw,
    ThrusterLaw,
    effect_of,
    rudder_load,
    thrust_n,
    washed_flow_m2ps2,
)
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.dynamics.faults import Fault
from limphome.dynamics.noise import Resonator, model_errors
from limphome.dynamics.sensors import SensorBank, sample, set_up_sensors
from limphome.dynamics.weather import Sea, SeaWeather, advance_sea, set_up_sea

# Channels on the bus, in the order of Boat.list_sensors.
NORTH, EAST, VELOCITY_NORTH, VELOCITY_EAST, YAW, YAW_RATE, FIRST_SHAFT = range(7)

TRAILING_RAD_PER_MPS = 0.3  # how far a flow across a floating thruster swings it, within its lag
WAVE_REFLECTION = 0.3  # the share of a wave's amplitude that a small hull sends back

Motion = tuple[float, float, float, float]  # yaw, then surge, sway and yaw rate


class Exposure(Record):
    """How wind and waves load the hull."""

    frontal_windage_m2: float
    side_windage_m2: float
    windage_centre_x_m: float
    windage_centre_shift_m: float
    wave_force_npm: float  # for each metre of elevation
    wave_moment_nmpm: float
    wave_drift_n: float
    wave_step_rad: float  # the waves' phase in a tick, if their spectrum is band-pass, and else zero


class ThrusterState(Record):
    law: ThrusterLaw
    max_power_w: float
    inflow_mps: float
    thrust_n: float


class BoatState(Record):
    north_m: float
    east_m: float
    yaw_rad: float
    surge_mps: float  # through the water
    sway_mps: float
    yaw_rate_radps: float
    acceleration: StoredVector  # of those three, over the last tick
    hull: HullCoefficients
    exposure: Exposure
    sea: Sea
    thruster_count: int
    rudder_count: int  # they have the last of the actuators' slots
    feels_flow: bool  # whether any actuator's force depends on the boat's motion
    thrusters: Annotated[Records[ThrusterState], MAX_ACTUATORS]
    rudders: Annotated[Records[RudderLaw], MAX_ACTUATORS]
    sensed_gears: Annotated[Integers, MAX_ACTUATORS]  # the slot that each angle sensor reads
    actuators: ActuatorBank
    sensors: SensorBank


def set_up_boat(
    boat: BoatState, vehicle: Boat, weather: SeaWeather, faults: list[Fault], seed: int, model_error: float, dt_s: float
) -> None:
    """Put the boat at rest in the water. Each coefficient is up to `model_error` off the file's."""
    set_up_actuators(boat["actuators"], vehicle, faults, seed, model_error, dt_s)
    set_up_sensors(boat["sensors"], vehicle, faults, seed, model_error, dt_s)
    set_up_sea(boat["sea"], weather, seed, dt_s)
    off, more_off = model_errors(seed, model_error), model_errors(seed, model_error, "derivatives and rudders")
    hull = vehicle.hull
    mass_share = off()
    mass_kg, inertia_kgm2 = hull.mass_kg * mass_share, hull.yaw_inertia_kgm2 * mass_share
    wave_number = boat["sea"]["wave_number_pm"]
    # A long wave tilts the water under the hull, and gravity pulls the hull down that slope.
    pull = GRAVITY_MPS2 * wave_number * math.exp(-wave_number * hull.draught_m)
    reflected_m = WAVE_REFLECTION * weather.significant_wave_height_m
    set_up_hull(boat["hull"], hull, mass_share, off, more_off)
    fill(
        boat["exposure"],
        frontal_windage_m2=hull.frontal_windage_m2 * off(),
        side_windage_m2=hull.side_windage_m2 * off(),
        windage_centre_x_m=hull.windage_centre_x_m,
        windage_centre_shift_m=hull.windage_centre_shift_m,
        wave_step_rad=math.tau / weather.wave_period_s * dt_s * (hull.wave_spectrum == "band-pass"),
        wave_force_npm=mass_kg * pull,
        wave_moment_nmpm=inertia_kgm2 * pull * wave_number,
        wave_drift_n=hull.water_density_kgpm3 * GRAVITY_MPS2 * reflected_m**2 * hull.length_m / 32,
    )
    for index, (thruster, law) in enumerate(zip(vehicle.thrusters, vehicle.thruster_laws, strict=True)):
        share = off()
        law = law._replace(**{key: getattr(law, key) * share for key in ("ahead", "astern", "slip", "drag")})
        boat["thrusters"][index] = (law, thruster.max_power_w, 0.0, 0.0)
    for index, rudder in enumerate(vehicle.rudder_laws):
        boat["rudders"][index] = rudder._replace(lift=rudder.lift * more_off())
    feels_flow = bool(vehicle.gears) or any(
        law.slip or law.drag or law.ventilation_s2pm2 for law in vehicle.thruster_laws
    )
    fill(boat, thruster_count=len(vehicle.thrusters), rudder_count=len(vehicle.rudders), feels_flow=feels_flow)
    boat["sensed_gears"][: len(vehicle.sensed_gears)] = vehicle.sensed_gears


def boat_truth(boats: Records[BoatState], vehicle: Boat) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    names = ("north_m", "east_m", "yaw_rad", "surge_mps", "sway_mps", "yaw_rate_radps")
    thrusts = {
        f"{each.name}.thrust_n": boats["thrusters"]["thrust_n"][:, at] for at, each in enumerate(vehicle.thrusters)
    }
    positions = boats["actuators"]["each"]["position"]
    angles = {
        f"{each.name}.angle_rad": positions[:, at] for at, each in enumerate(vehicle.actuators) if not each.propeller
    }
    return {name: boats[name] for name in names} | thrusts | angles


@inline
def sense_boat(boat: BoatState, bus: Bus) -> None:
    channels = boat.sensors.channels
    north_mps, east_mps = rotate(boat.surge_mps, boat.sway_mps, math.cos(boat.yaw_rad), math.sin(boat.yaw_rad))
    channels[NORTH].truth, channels[EAST].truth = boat.north_m, boat.east_m
    channels[VELOCITY_NORTH].truth = north_mps + boat.sea.current_north_mps
    channels[VELOCITY_EAST].truth = east_mps + boat.sea.current_east_mps
    channels[YAW].truth, channels[YAW_RATE].truth = boat.yaw_rad, boat.yaw_rate_radps
    for slot in range(boat.thruster_count):
        channels[FIRST_SHAFT + slot].truth = boat.actuators.each[slot].shaft_radps
    first_angle = FIRST_SHAFT + boat.thruster_count
    for channel in range(first_angle, boat.sensors.count):
        channels[channel].truth = boat.actuators.each[boat.sensed_gears[channel - first_angle]].position
    sample(boat.sensors, boat.actuators, bus)
    if not math.isnan(bus.sensed[YAW]):
        bus.sensed[YAW] = wrap(bus.sensed[YAW])


@inline
def step_boat(boat: BoatState, bus: Bus) -> None:
    """One tick of the classical Runge-Kutta method, with the actuators' forces as at the middle of the tick."""
    drive(boat.actuators, bus)
    advance_sea(boat.sea)
    dt_s = bus.dt_s
    _turn_shafts(boat, dt_s)
    midway = add((boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps), load(boat.acceleration), dt_s / 2)
    thrust = actuator_loads(boat, midway)
    start = (boat.yaw_rad, boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps)
    rates = mean_rates = (0.0, 0.0, 0.0, 0.0)
    for reach, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
        north_mps, east_mps, rates = rates_of(boat, _euler_step(start, rates, reach * dt_s), thrust)
        mean_rates = _euler_step(mean_rates, rates, weight)
        boat.north_m += weight * dt_s * north_mps
        boat.east_m += weight * dt_s * east_mps
    yaw_rad, boat.surge_mps, boat.sway_mps, boat.yaw_rate_radps = _euler_step(start, mean_rates, dt_s)
    boat.yaw_rad = wrap(yaw_rad)
    store(boat.acceleration, (mean_rates[1], mean_rates[2], mean_rates[3]))


@inline
def _euler_step(state: Motion, rates: Motion, dt_s: float) -> Motion:
    yaw, surge, sway, turn = state
    return yaw + rates[0] * dt_s, surge + rates[1] * dt_s, sway + rates[2] * dt_s, turn + rates[3] * dt_s


@inline
def _turn_shafts(boat: BoatState, dt_s: float) -> None:
    for slot in range(boat.thruster_count):
        shaft, max_power_w = boat.actuators.each[slot], boat.thrusters[slot].max_power_w
        shaft.shaft_radps = shaft.position
        boat.actuators.energy_j += max_power_w * abs(shaft.mean_position / shaft.high) ** 3 * (1 + shaft.fouling) * dt_s


@inline
def actuator_loads(boat: BoatState, motion: Vector) -> Effort:
    """Of the thrusters and rudders at their `mean_position`, for this surge, sway and yaw rate."""
    speed_mps, drift_rad, total = 1.0, 0.0, (0.0, 0.0, 0.0)
    if boat.feels_flow:
        speed_mps = flow_speed_mps(boat.hull, *motion)
        drift_rad = -math.asin(clip((motion[1] + boat.hull.mmg.drift_x_m * motion[2]) / speed_mps, -1.0, 1.0))
    for slot in range(boat.thruster_count):
        total = add(total, _thruster_load(boat, slot, motion, speed_mps, drift_rad), 1.0)
    for index in range(boat.rudder_count):
        total = add(total, _rudder_load(boat, index, motion, speed_mps * drift_rad), 1.0)
    return total


@inline
def _thruster_load(boat: BoatState, slot: int, motion: Vector, speed_mps: float, drift_rad: float) -> Effort:
    shaft, thruster, (surge, sway, turn) = boat.actuators.each[slot], boat.thrusters[slot], motion
    law = thruster.law
    forward, right = law.forward, law.right
    if boat.feels_flow:
        ahead_mps, aside_mps = surge - turn * law.y_m, sway + turn * law.x_m
        if law.steering >= 0:
            gear = boat.actuators.each[law.steering]
            forward, right = rotate(forward, right, math.cos(gear.mean_position), math.sin(gear.mean_position))
            trailing = gear.position + TRAILING_RAD_PER_MPS * (forward * aside_mps - right * ahead_mps)
            gear.floating_position = trailing if gear.is_endless else clip(trailing, gear.low, gear.high)
        wake = law.wake_fraction
        if law.wake_lever_m:  # drift carries the wake away from the propeller
            wake *= math.exp(-4 * (drift_rad - law.wake_lever_m * turn / speed_mps) ** 2)
        thruster.inflow_mps = (1 - wake) * (forward * ahead_mps + right * aside_mps)
    push_n = thruster.thrust_n = shaft.effectiveness * thrust_n(law, shaft.mean_position, thruster.inflow_mps)
    walk_n = law.walk * abs(push_n) if shaft.mean_position < 0 else 0.0
    return effect_of(law, forward * push_n - right * walk_n, right * push_n + forward * walk_n)


@inline
def _rudder_load(boat: BoatState, index: int, motion: Vector, leeway_mps: float) -> Effort:
    law, (surge, _, turn) = boat.rudders[index], motion
    gear = boat.actuators.each[boat.actuators.count - boat.rudder_count + index]
    inflow_mps, jet_m2ps2 = surge - turn * law.y_m, 0.0
    if law.behind >= 0:
        ahead = boat.thrusters[law.behind]
        inflow_mps, jet_m2ps2 = ahead.inflow_mps, ahead.law.jet_m2ps2pn * ahead.thrust_n
    squared = washed_flow_m2ps2(law, inflow_mps, jet_m2ps2)
    along_mps, across_mps = math.copysign(math.sqrt(abs(squared)), squared), leeway_mps - law.flow_x_m * turn
    across_mps *= law.straightening_negative if across_mps < 0 else law.straightening_positive
    if boat.actuators.faults.count:
        gear.floating_position = clip(math.atan2(across_mps, along_mps), gear.low, gear.high)
    return add((0.0, 0.0, 0.0), rudder_load(law, gear.mean_position, along_mps, across_mps), gear.effectiveness)


@inline
def rates_of(boat: BoatState, state: Motion, thrust: Effort) -> tuple[float, float, Motion]:
    """The velocity over the ground, and the rates of change of the state."""
    hull, sea, (yaw_rad, surge, sway, turn) = boat.hull, boat.sea, state
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    north_mps, east_mps = rotate(surge, sway, cos, sin)
    north_mps, east_mps = north_mps + sea.current_north_mps, east_mps + sea.current_east_mps
    water, exposure = hull_reaction(hull, surge, sway, turn), boat.exposure
    wind = _wind_load(exposure, *rotate(sea.wind_north_mps - north_mps, sea.wind_east_mps - east_mps, cos, -sin))
    waves = _wave_load(exposure, sea.elevation, *rotate(sea.wave_north, sea.wave_east, cos, -sin))
    surge_n = thrust[0] + water[0] + wind[0] + waves[0]
    sway_n = thrust[1] + water[1] + wind[1] + waves[1]
    yaw_nm = thrust[2] + water[2] + wind[2] + waves[2]
    determinant = hull.m22 * hull.m33 - hull.m23 * hull.m32
    sway_mps2 = (hull.m33 * sway_n - hull.m23 * yaw_nm) / determinant
    turn_radps2 = (hull.m22 * yaw_nm - hull.m32 * sway_n) / determinant
    return north_mps, east_mps, (turn, surge_n / hull.m11, sway_mps2, turn_radps2)


@inline
def _wind_load(hull: Exposure, forward_mps: float, right_mps: float) -> Effort:
    pressure_per_mps = 0.5 * AIR_DENSITY_KGPM3 * math.sqrt(forward_mps**2 + right_mps**2)
    sway_n = pressure_per_mps * hull.side_windage_m2 * right_mps
    glancing_nm = 0.5 * AIR_DENSITY_KGPM3 * hull.side_windage_m2 * hull.windage_centre_shift_m * forward_mps * right_mps
    yaw_nm = sway_n * hull.windage_centre_x_m - glancing_nm
    return pressure_per_mps * hull.frontal_windage_m2 * forward_mps, sway_n, yaw_nm


@inline
def _wave_load(hull: Exposure, elevation: Resonator, forward: float, right: float) -> Effort:
    """A resonator passes low frequencies, which a sea lacks and a lightly damped hull follows. Its rate does not."""
    wave_m = (elevation.value - elevation.last_value) / hull.wave_step_rad if hull.wave_step_rad else elevation.value
    push_n = hull.wave_force_npm * wave_m + hull.wave_drift_n
    return push_n * forward, push_n * right, hull.wave_moment_nmpm * wave_m * forward * right
