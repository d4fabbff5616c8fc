"""An aircraft's estimate of its own motion and of the wind, from whichever sensors can still be trusted.

Gyro and accelerometer are integrated, and pulled towards the slower sensors. A tilt shows as a velocity error
against the GPS, and a heading error against the magnetometer. Without the gyro or the accelerometer, the
attitude comes from two directions instead: the earth's field, and the path through the air. Without the
pitot, airspeed is ground speed less the wind; without the GPS, it is the other way round.

A failed sensor that still answers is used less the error that those stand-ins show in it.
A late reading is carried forward by its nominal latency, at the estimated rate of change.
"""

import math

from limphome.controllers.gps_track import GpsTrack, read_gps
from limphome.controllers.sensor_port import SensorPort, age_s, learn_error, read_sensor
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, approach, clip
from limphome.core.records import Record, Records
from limphome.core.vectors import (
    ZERO,
    Rotation,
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
from limphome.health import Health

STALE_S = 0.5  # a sensor that has been silent for longer is done without
VELOCITY_GAIN, TILT_GAIN, HEADING_GAIN = 1.5, 0.6, 0.3  # per second
WITHOUT_GYRO_GAIN, WITHOUT_ACCELEROMETER_GAIN = 8.0, 0.7
LEVELLING_S = 0.2  # without the GPS, the velocity error that a stray acceleration counts as
FAILED_GYRO_GAIN, FAILED_GYRO_TILT_GAIN = 4.0, 3.0
REALIGNING_S = 4.0  # after a fault of the gyro has ended, to mend the attitude that it spoilt
GYRO_ERROR_GAIN, ACCELEROMETER_ERROR_GAIN = 1.2, 3.0  # per second, and per second squared
FIELD_ERROR_LAG_S, AIR_ERROR_LAG_S = 0.3, 1.0
PITOT_GATE_MPS = 1.0  # how far a failed pitot may take the airspeed from the ground speed less the wind
POSITION_LAG_S, WIND_LAG_S, AIRSPEED_LAG_S, USUAL_AIRSPEED_LAG_S = 1.0, 6.0, 0.15, 20.0


class FlightEstimate(Record):
    north_m: float
    east_m: float
    altitude_m: float
    airspeed_mps: float
    usual_airspeed_mps: float
    alpha_rad: float  # from the accelerometer, by the nominal lift and side force
    beta_rad: float
    path_alpha_rad: float  # from the attitude and the path, since a stall hides from the accelerometer
    alpha_at_no_lift_rad: float
    alpha_per_load: float  # for each unit of specific force over airspeed squared
    beta_per_load: float
    realigning_s: float  # until the gyro is trusted again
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
    track: GpsTrack


@inline
def speeding_up_mps2(estimate: FlightEstimate) -> float:
    return estimate.specific_force_mps2[0] + GRAVITY_MPS2 * estimate.down[0]


@inline
def _poll(sensor: SensorPort, is_new: bool, bus: Bus) -> tuple[bool, float]:
    """Whether the sensor is alive, and the time that a new reading from it stands for, or zero without one."""
    gap_s = bus.t_s + bus.dt_s - sensor.last_s
    if is_new:
        sensor.last_s = bus.t_s + bus.dt_s
        return True, min(gap_s, STALE_S)
    return gap_s < STALE_S and not math.isnan(sensor.reading[0]), 0.0


@inline
def _read(sensor: SensorPort, bus: Bus, health: Records[Health]) -> tuple[bool, float]:
    return _poll(sensor, read_sensor(sensor, bus, health), bus)


@inline
def _carried_forward(sensor: SensorPort, first: int, rate: Vector, t_s: float) -> Vector:
    return add(load(sensor.reading, first), rate, min(age_s(sensor), t_s))


@inline
def estimate_flight(estimate: FlightEstimate, bus: Bus, health: Records[Health]) -> None:
    gps, gyro, accelerometer = estimate.gps, estimate.gyro, estimate.accelerometer
    if bus.t_s == 0 and not math.isnan(bus.sensed[gps.channel + 3] + bus.sensed[estimate.pitot.channel]):
        store(estimate.velocity_mps, load(bus.sensed, gps.channel + 3))
        estimate.airspeed_mps = bus.sensed[estimate.pitot.channel]
    dt_s, rotation = bus.dt_s, rotation_of(load_quaternion(estimate.attitude))
    has_gyro, gyro_s = _read(gyro, bus, health)
    has_accelerometer, accelerometer_s = _read(accelerometer, bus, health)
    last_rates, airspeed_mps = load(estimate.rates_radps), estimate.airspeed_mps
    rates = load(gyro.reading) if gyro_s else last_rates
    if accelerometer_s:
        store(estimate.specific_force_mps2, load(accelerometer.reading))
    elif not has_accelerometer:  # what a steady turn at these rates would give
        store(estimate.specific_force_mps2, add(cross(rates, (airspeed_mps, 0.0, 0.0)), rotation[2], -GRAVITY_MPS2))
        estimate.specific_force_mps2[1] = 0.0
    through_air = add(ZERO, to_earth(rotation, _direction_through_air(estimate, dt_s)), airspeed_mps)
    has_gps, fix_s = _poll(gps, read_gps(estimate.track, gps, bus, health, through_air), bus)
    estimate.realigning_s = REALIGNING_S if gyro.is_failed else estimate.realigning_s - dt_s
    trusts_gyro = has_gyro and estimate.realigning_s <= 0
    trusts_accelerometer = has_accelerometer and not accelerometer.is_failed
    is_inertial = trusts_gyro and trusts_accelerometer

    force = to_earth(rotation, load(estimate.specific_force_mps2))
    velocity = _estimate_velocity(estimate, bus, force, through_air, has_gps, fix_s, is_inertial)
    error = load(estimate.velocity_error_mps)
    if accelerometer_s and accelerometer.is_failed:
        change = add(ZERO, to_body(rotation, error), ACCELEROMETER_ERROR_GAIN * accelerometer_s)
        store(accelerometer.error, add(load(accelerometer.error), change, -1.0))

    # Each correction is a small turn, in earth axes.
    field_turn = _turn_to_field(estimate, bus, health, rotation, rates, is_inertial)
    tilt_mps = error
    if not has_gps:  # the path through the air turns with the body, and the rest of the force is gravity's
        turning = to_earth(rotation, cross(rates, to_body(rotation, through_air)))
        tilt_mps = add(ZERO, add(turning, (force[0], force[1], force[2] + GRAVITY_MPS2), -1.0), LEVELLING_S)
    tilt_turn = add(ZERO, cross(force, tilt_mps), dt_s / GRAVITY_MPS2**2)
    if is_inertial:
        turn = add((0.0, 0.0, 6 * HEADING_GAIN * field_turn[2]), tilt_turn, TILT_GAIN)
    else:
        path_turn = cross(through_air, add(velocity, load(estimate.wind_mps), -1.0))
        gain = WITHOUT_ACCELEROMETER_GAIN if trusts_gyro else FAILED_GYRO_GAIN if has_gyro else WITHOUT_GYRO_GAIN
        turn = add(ZERO, add(field_turn, path_turn, 0.4 * dt_s / max(airspeed_mps, 5.0) ** 2), gain)
        turn = add(turn, tilt_turn, FAILED_GYRO_TILT_GAIN * (has_gyro and trusts_accelerometer))
    turn = to_body(rotation, turn)
    if not has_gyro:
        rates = add(add(last_rates, last_rates, -dt_s / 0.3), turn, 1 / 0.3)
    elif gyro.is_failed:
        store(gyro.error, add(load(gyro.error), turn, -GYRO_ERROR_GAIN))
    attitude = turned(load_quaternion(estimate.attitude), add(add(turn, rates, dt_s / 2), last_rates, dt_s / 2), 1.0)
    store_quaternion(estimate.attitude, attitude)
    store(estimate.rates_radps, rates)
    store(estimate.euler_rad, euler_of(rotation_of(attitude)))
    store(estimate.down, rotation_of(attitude)[2])
    relative = to_body(rotation, add(velocity, load(estimate.wind_mps), -1.0))
    estimate.path_alpha_rad = relative[2] / max(relative[0], 5.0)
    _estimate_position(estimate, bus, health, has_gps, fix_s)
    _estimate_air(estimate, bus, health, through_air, has_gps, fix_s)


@inline
def _estimate_velocity(
    estimate: FlightEstimate,
    bus: Bus,
    force: Vector,
    through_air: Vector,
    has_gps: bool,
    fix_s: float,
    is_inertial: bool,
) -> Vector:
    acceleration, mean = (force[0], force[1], force[2] + GRAVITY_MPS2), load(estimate.acceleration_mps2)
    velocity = add(load(estimate.velocity_mps), acceleration, bus.dt_s)
    mean = add(mean, add(acceleration, mean, -1.0), approach(0.0, 1.0, bus.dt_s, age_s(estimate.gps) / 2))
    store(estimate.acceleration_mps2, mean)
    if fix_s:
        store(estimate.velocity_error_mps, add(_carried_forward(estimate.gps, 3, mean, bus.t_s), velocity, -1.0))
    elif not has_gps:
        reckoned = add(through_air, load(estimate.wind_mps), 1.0)
        store(estimate.velocity_error_mps, add(ZERO, add(reckoned, velocity, -1.0), 0.3))
    gain = VELOCITY_GAIN if is_inertial else 2.5 * VELOCITY_GAIN
    velocity = add(velocity, load(estimate.velocity_error_mps), gain * bus.dt_s)
    store(estimate.velocity_mps, velocity)
    return velocity


@inline
def _turn_to_field(
    estimate: FlightEstimate, bus: Bus, health: Records[Health], rotation: Rotation, rates: Vector, is_inertial: bool
) -> Vector:
    """A failed magnetometer learns its error while the inertial sensors can do without it, for when they cannot."""
    magnetometer = estimate.magnetometer
    _, field_s = _read(magnetometer, bus, health)
    if not field_s:
        return ZERO
    field = _carried_forward(magnetometer, 0, cross(load(magnetometer.reading), rates), bus.t_s)
    if magnetometer.is_failed and is_inertial:
        for axis, surprise_t in enumerate(add(field, to_body(rotation, EARTH_FIELD_T), -1.0)):
            learn_error(magnetometer, axis, surprise_t, field_s, FIELD_ERROR_LAG_S)
        return ZERO
    return add(ZERO, cross(to_earth(rotation, field), EARTH_FIELD_T), field_s / dot(EARTH_FIELD_T, EARTH_FIELD_T))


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
def _estimate_position(
    estimate: FlightEstimate, bus: Bus, health: Records[Health], has_gps: bool, fix_s: float
) -> None:
    north_mps, east_mps, down_mps = load(estimate.velocity_mps)
    estimate.north_m += north_mps * bus.dt_s
    estimate.east_m += east_mps * bus.dt_s
    estimate.altitude_m -= down_mps * bus.dt_s
    barometer = estimate.barometer
    has_barometer, barometer_s = _read(barometer, bus, health)
    prefers_gps = has_gps and (barometer.is_failed or not has_barometer)
    if barometer_s:
        altitude_m = barometer.reading[0] - down_mps * age_s(barometer)
        if prefers_gps:
            learn_error(barometer, 0, altitude_m - estimate.altitude_m, barometer_s, AIR_ERROR_LAG_S)
        else:
            estimate.altitude_m = approach(estimate.altitude_m, altitude_m, barometer_s, POSITION_LAG_S)
    if fix_s:
        north_m, east_m, altitude_m = _carried_forward(estimate.gps, 0, (north_mps, east_mps, -down_mps), bus.t_s)
        estimate.north_m = approach(estimate.north_m, north_m, fix_s, POSITION_LAG_S)
        estimate.east_m = approach(estimate.east_m, east_m, fix_s, POSITION_LAG_S)
        if prefers_gps:
            estimate.altitude_m = approach(estimate.altitude_m, altitude_m, fix_s, POSITION_LAG_S)


@inline
def _estimate_air(
    estimate: FlightEstimate, bus: Bus, health: Records[Health], through_air: Vector, has_gps: bool, fix_s: float
) -> None:
    pitot = estimate.pitot
    has_pitot, pitot_s = _read(pitot, bus, health)
    if pitot.has_just_failed or estimate.gps.has_just_failed:  # the fault has had less time to spoil the slower mean
        estimate.wind_mps[0], estimate.wind_mps[1] = estimate.track.axes[0].flow_mps, estimate.track.axes[1].flow_mps
    relative = add(load(estimate.velocity_mps), load(estimate.wind_mps), -1.0)
    relative_mps = math.sqrt(dot(relative, relative))
    if pitot_s:
        airspeed_mps = pitot.reading[0] + speeding_up_mps2(estimate) * age_s(pitot)
        if pitot.is_failed and has_gps:
            gated_mps = clip(airspeed_mps, relative_mps - PITOT_GATE_MPS, relative_mps + PITOT_GATE_MPS)
            pitot.error[0] += airspeed_mps - gated_mps
            learn_error(pitot, 0, gated_mps - relative_mps, pitot_s, AIR_ERROR_LAG_S)
            airspeed_mps = gated_mps
        estimate.airspeed_mps = approach(estimate.airspeed_mps, airspeed_mps, pitot_s, AIRSPEED_LAG_S)
    elif not has_pitot:  # with no GPS either, only changes can be felt
        estimate.airspeed_mps = relative_mps if has_gps else (relative_mps + estimate.usual_airspeed_mps) / 2
    if has_pitot or has_gps:
        lag_s = min(USUAL_AIRSPEED_LAG_S, bus.t_s)
        estimate.usual_airspeed_mps = approach(estimate.usual_airspeed_mps, estimate.airspeed_mps, bus.dt_s, lag_s)
    if fix_s:
        # Without the pitot only the crosswind shows, and turning brings the rest into view.
        scale = relative_mps / max(estimate.airspeed_mps, 1.0) if pitot.is_failed else 1.0
        for axis in range(2):
            surprise_mps = relative[axis] - scale * through_air[axis]
            estimate.wind_mps[axis] += approach(0.0, surprise_mps, fix_s, min(WIND_LAG_S, bus.t_s))
