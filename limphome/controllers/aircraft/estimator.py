"""An aircraft's estimate of its own motion and of the wind, from whichever sensors can still be trusted.

Gyro and accelerometer are integrated, and pulled towards the slower sensors. A tilt shows as a velocity error
against the GPS, and a heading error against the magnetometer. Without the gyro or the accelerometer, the
attitude comes from two directions instead: the earth's field, and the path through the air. Without the
pitot, airspeed is ground speed less the wind; without the GPS, it is the other way round.
A late reading is carried forward by its nominal latency, at the estimated rate of change.
"""

import math

from limphome.controllers.readings import SensorPort, is_usable
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, approach, clip
from limphome.core.records import Record, Records
from limphome.core.vectors import (
    ZERO,
    StoredQuaternion,
    StoredVector,
    Vector,
    add,
    cross,
    dot,
    euler_of,
    load,
    load_quaternion,
    rotation_of,
    store,
    store_quaternion,
    to_body,
    to_earth,
    turned,
)
from limphome.dynamics.aircraft.file import EARTH_FIELD_T
from limphome.dynamics.bus import Bus
from limphome.health import Condition, Health

STALE_S = 0.5  # a sensor that has been silent for longer is done without
VELOCITY_GAIN, TILT_GAIN, HEADING_GAIN = 1.5, 0.6, 0.3  # per second
WITHOUT_GYRO_GAIN, WITHOUT_ACCELEROMETER_GAIN = 8.0, 0.7
POSITION_LAG_S, WIND_LAG_S, AIRSPEED_LAG_S = 1.0, 6.0, 0.15


class FlightEstimate(Record):
    north_m: float
    east_m: float
    altitude_m: float
    airspeed_mps: float
    alpha_rad: float  # from the accelerometer, by the nominal lift and side force
    beta_rad: float
    path_alpha_rad: float  # from the attitude and the path, since a stall hides from the accelerometer
    alpha_at_no_lift_rad: float
    alpha_per_load: float  # for each unit of specific force over airspeed squared
    beta_per_load: float
    attitude: StoredQuaternion
    euler_rad: StoredVector
    down: StoredVector  # the earth's vertical in body axes
    rates_radps: StoredVector
    specific_force_mps2: StoredVector
    velocity_mps: StoredVector  # over the ground, in earth axes
    acceleration_mps2: StoredVector  # in earth axes, over about the GPS's latency
    velocity_error_mps: StoredVector  # against the last fix
    wind_mps: StoredVector
    gps: SensorPort
    gyro: SensorPort
    accelerometer: SensorPort
    magnetometer: SensorPort
    barometer: SensorPort
    pitot: SensorPort
    velocity_channel: int


@inline
def _poll(sensor: SensorPort, bus: Bus, health: Records[Health]) -> tuple[bool, float]:
    """Whether the sensor is alive, and the time that a new reading from it stands for, or zero without one."""
    gap_s = bus.t_s + bus.dt_s - sensor.last_s
    if is_usable(bus, health, sensor):
        sensor.last_s = bus.t_s + bus.dt_s
        return True, min(gap_s, STALE_S)
    is_trusted = health[sensor.slot].condition != Condition.FAILED
    return gap_s < STALE_S and is_trusted and not math.isnan(bus.sensed[sensor.channel]), 0.0


@inline
def _carried_forward(bus: Bus, channel: int, rate: Vector, latency_s: float) -> Vector:
    return add(load(bus.sensed, channel), rate, min(latency_s, bus.t_s)) if latency_s else load(bus.sensed, channel)


@inline
def estimate_flight(estimate: FlightEstimate, bus: Bus, health: Records[Health]) -> None:
    if bus.t_s == 0 and not math.isnan(bus.sensed[estimate.velocity_channel] + bus.sensed[estimate.pitot.channel]):
        store(estimate.velocity_mps, load(bus.sensed, estimate.velocity_channel))
        estimate.airspeed_mps = bus.sensed[estimate.pitot.channel]
    dt_s, rotation = bus.dt_s, rotation_of(load_quaternion(estimate.attitude))
    has_gyro, gyro_s = _poll(estimate.gyro, bus, health)
    has_accelerometer, accelerometer_s = _poll(estimate.accelerometer, bus, health)
    has_gps, fix_s = _poll(estimate.gps, bus, health)
    _, field_s = _poll(estimate.magnetometer, bus, health)
    last_rates, airspeed_mps = load(estimate.rates_radps), estimate.airspeed_mps
    rates = load(bus.sensed, estimate.gyro.channel) if gyro_s else last_rates
    if accelerometer_s:
        store(estimate.specific_force_mps2, load(bus.sensed, estimate.accelerometer.channel))
    elif not has_accelerometer:  # what a steady turn at these rates would give
        store(estimate.specific_force_mps2, add(cross(rates, (airspeed_mps, 0.0, 0.0)), rotation[2], -GRAVITY_MPS2))
        estimate.specific_force_mps2[1] = 0.0
    nose = _direction_through_air(estimate, dt_s)
    through_air = add(ZERO, to_earth(rotation, nose), airspeed_mps)

    force = to_earth(rotation, load(estimate.specific_force_mps2))
    velocity = add(load(estimate.velocity_mps), (force[0], force[1], force[2] + GRAVITY_MPS2), dt_s)
    latency_s = estimate.gps.latency_s
    if latency_s:
        mean = load(estimate.acceleration_mps2)
        change = add((force[0], force[1], force[2] + GRAVITY_MPS2), mean, -1.0)
        store(estimate.acceleration_mps2, add(mean, change, approach(0.0, 1.0, dt_s, latency_s / 2)))
    if fix_s:
        fix_mps = _carried_forward(bus, estimate.velocity_channel, load(estimate.acceleration_mps2), latency_s)
        store(estimate.velocity_error_mps, add(fix_mps, velocity, -1.0))
    elif not has_gps:
        store(
            estimate.velocity_error_mps,
            add(ZERO, add(add(through_air, load(estimate.wind_mps), 1.0), velocity, -1.0), 0.3),
        )
    error, is_inertial = load(estimate.velocity_error_mps), has_gyro and has_accelerometer
    velocity = add(velocity, error, (VELOCITY_GAIN if is_inertial else 2.5 * VELOCITY_GAIN) * dt_s)
    store(estimate.velocity_mps, velocity)

    # Each correction is a small turn, in earth axes.
    field_turn = ZERO
    if field_s:
        field = estimate.magnetometer
        now = _carried_forward(bus, field.channel, cross(load(bus.sensed, field.channel), rates), field.latency_s)
        field_turn = add(
            ZERO, cross(to_earth(rotation, now), EARTH_FIELD_T), field_s / dot(EARTH_FIELD_T, EARTH_FIELD_T)
        )
    if is_inertial:
        turn = add(
            (0.0, 0.0, 6 * HEADING_GAIN * field_turn[2]), cross(force, error), TILT_GAIN * dt_s / GRAVITY_MPS2**2
        )
    else:
        path_turn = cross(through_air, add(velocity, load(estimate.wind_mps), -1.0))
        gain = WITHOUT_ACCELEROMETER_GAIN if has_gyro else WITHOUT_GYRO_GAIN
        turn = add(ZERO, add(field_turn, path_turn, 0.4 * dt_s / max(airspeed_mps, 5.0) ** 2), gain)
    turn = to_body(rotation, turn)
    if not has_gyro:
        rates = add(add(last_rates, last_rates, -dt_s / 0.3), turn, 1 / 0.3)
    attitude = turned(load_quaternion(estimate.attitude), add(add(turn, rates, dt_s / 2), last_rates, dt_s / 2), 1.0)
    store_quaternion(estimate.attitude, attitude)
    store(estimate.rates_radps, rates)
    store(estimate.euler_rad, euler_of(rotation_of(attitude)))
    store(estimate.down, rotation_of(attitude)[2])
    relative = to_body(rotation, add(velocity, load(estimate.wind_mps), -1.0))
    estimate.path_alpha_rad = relative[2] / max(relative[0], 5.0)
    _estimate_position(estimate, bus, health, fix_s)
    _estimate_air(estimate, bus, health, through_air, fix_s)


@inline
def _direction_through_air(estimate: FlightEstimate, dt_s: float) -> Vector:
    """In body axes, from the lift and the side force that the accelerometer feels."""
    per_pressure = 1 / max(estimate.airspeed_mps, 5.0) ** 2
    alpha_rad = estimate.alpha_at_no_lift_rad - estimate.alpha_per_load * estimate.specific_force_mps2[2] * per_pressure
    beta_rad = estimate.beta_per_load * estimate.specific_force_mps2[1] * per_pressure
    alpha = estimate.alpha_rad = approach(estimate.alpha_rad, clip(alpha_rad, -0.3, 0.3), dt_s, 0.1)
    beta = estimate.beta_rad = approach(estimate.beta_rad, clip(beta_rad, -0.6, 0.6), dt_s, 0.1)
    return 1 - (alpha**2 + beta**2) / 2, beta, alpha


@inline
def _estimate_position(estimate: FlightEstimate, bus: Bus, health: Records[Health], fix_s: float) -> None:
    estimate.north_m += estimate.velocity_mps[0] * bus.dt_s
    estimate.east_m += estimate.velocity_mps[1] * bus.dt_s
    estimate.altitude_m -= estimate.velocity_mps[2] * bus.dt_s
    has_barometer, barometer_s = _poll(estimate.barometer, bus, health)
    north_mps, east_mps, down_mps = load(estimate.velocity_mps)
    if barometer_s:
        altitude_m = bus.sensed[estimate.barometer.channel] - down_mps * estimate.barometer.latency_s
        estimate.altitude_m = approach(estimate.altitude_m, altitude_m, barometer_s, POSITION_LAG_S)
    if fix_s:
        gps = estimate.gps
        north_m, east_m, altitude_m = _carried_forward(
            bus, gps.channel, (north_mps, east_mps, -down_mps), gps.latency_s
        )
        estimate.north_m = approach(estimate.north_m, north_m, fix_s, POSITION_LAG_S)
        estimate.east_m = approach(estimate.east_m, east_m, fix_s, POSITION_LAG_S)
        if not has_barometer:
            estimate.altitude_m = approach(estimate.altitude_m, altitude_m, fix_s, POSITION_LAG_S)


@inline
def _estimate_air(
    estimate: FlightEstimate, bus: Bus, health: Records[Health], through_air: Vector, fix_s: float
) -> None:
    has_pitot, pitot_s = _poll(estimate.pitot, bus, health)
    relative = add(load(estimate.velocity_mps), load(estimate.wind_mps), -1.0)
    if pitot_s:
        speeding_up_mps2 = estimate.specific_force_mps2[0] + GRAVITY_MPS2 * estimate.down[0]
        airspeed_mps = bus.sensed[estimate.pitot.channel] + speeding_up_mps2 * estimate.pitot.latency_s
        estimate.airspeed_mps = approach(estimate.airspeed_mps, airspeed_mps, pitot_s, AIRSPEED_LAG_S)
    elif not has_pitot:
        estimate.airspeed_mps = math.sqrt(dot(relative, relative))
    if fix_s:
        # Without the pitot only the crosswind shows, and turning brings the rest into view.
        lag_s = min(WIND_LAG_S, bus.t_s)
        for axis in range(2):
            estimate.wind_mps[axis] += approach(0.0, relative[axis] - through_air[axis], fix_s, lag_s)
