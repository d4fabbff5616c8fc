"""An aircraft's estimate of its own motion and of the wind, from whichever sensors can still be trusted.

Gyro and accelerometer are integrated, and pulled towards the slower sensors. A tilt shows as a velocity error
against the GPS, and a heading error against the magnetometer. Without the gyro or the accelerometer, the
attitude comes from two directions instead: the earth's field, and the path through the air. Without the
pitot, airspeed is ground speed less the wind; without the GPS, it is the other way round.
"""

import math

import numpy as np

from limphome.controllers.readings import is_usable
from limphome.core.compiled import Record, inline, record
from limphome.core.maths import GRAVITY_MPS2, approach, clip
from limphome.core.vectors import (
    VECTOR,
    ZERO,
    Vector,
    add,
    cross,
    dot,
    euler_of,
    load,
    rotation_of,
    store,
    to_body,
    to_earth,
    turned,
)
from limphome.dynamics.aircraft import physics as on_bus
from limphome.dynamics.aircraft.file import EARTH_FIELD_T
from limphome.dynamics.aircraft.physics import attitude_of, set_attitude
from limphome.health import Condition

STALE_S = 0.5  # a sensor that has been silent for longer is done without
VELOCITY_GAIN, TILT_GAIN, HEADING_GAIN = 1.5, 0.6, 0.3  # per second
WITHOUT_GYRO_GAIN, WITHOUT_ACCELEROMETER_GAIN = 8.0, 0.7
POSITION_LAG_S, WIND_LAG_S, AIRSPEED_LAG_S = 1.0, 6.0, 0.15
SENSORS = 6

# The three `per` figures give alpha and beta from the accelerometer, by the nominal lift and side force.
# A stall hides from that, so `path_alpha_rad` is taken from the attitude and the path instead.
FLIGHT_ESTIMATE = record(
    "north_m east_m altitude_m airspeed_mps alpha_rad beta_rad path_alpha_rad "
    "alpha_at_no_lift_rad alpha_per_load beta_per_load",
    attitude=(np.float64, 4),
    euler_rad=VECTOR,
    down=VECTOR,  # the earth's vertical in body axes
    rates_radps=VECTOR,
    specific_force_mps2=VECTOR,
    velocity_mps=VECTOR,
    velocity_error_mps=VECTOR,
    wind_mps=VECTOR,
    heard_s=(np.float64, SENSORS),
)


@inline
def _hears(
    estimate: Record, bus: Record, health: np.ndarray, sensor: int, first_channel: int, channels: int
) -> tuple[bool, float]:
    """Whether the sensor is alive, and the time that a new reading from it stands for, or zero without one."""
    gap_s = bus.t_s + bus.dt_s - estimate.heard_s[sensor - on_bus.GPS]
    if is_usable(bus, health, sensor, first_channel, channels):
        estimate.heard_s[sensor - on_bus.GPS] = bus.t_s + bus.dt_s
        return True, min(gap_s, STALE_S)
    return gap_s < STALE_S and health[sensor].condition != Condition.FAILED and not math.isnan(
        bus.sensed[first_channel]
    ), 0.0


@inline
def estimate_flight(estimate: Record, bus: Record, health: np.ndarray) -> None:
    if bus.t_s == 0 and not math.isnan(bus.sensed[on_bus.VELOCITY] + bus.sensed[on_bus.AIRSPEED]):
        store(estimate.velocity_mps, load(bus.sensed, on_bus.VELOCITY))
        estimate.airspeed_mps = bus.sensed[on_bus.AIRSPEED]
    dt_s, rotation = bus.dt_s, rotation_of(attitude_of(estimate))
    has_gyro, gyro_s = _hears(estimate, bus, health, on_bus.GYRO, on_bus.RATES, 3)
    has_accelerometer, accelerometer_s = _hears(estimate, bus, health, on_bus.ACCELEROMETER, on_bus.SPECIFIC_FORCE, 3)
    has_gps, fix_s = _hears(estimate, bus, health, on_bus.GPS, on_bus.POSITION, 6)
    _, field_s = _hears(estimate, bus, health, on_bus.MAGNETOMETER, on_bus.FIELD, 3)
    last_rates, airspeed_mps = load(estimate.rates_radps), estimate.airspeed_mps
    rates = load(bus.sensed, on_bus.RATES) if gyro_s else last_rates
    if accelerometer_s:
        store(estimate.specific_force_mps2, load(bus.sensed, on_bus.SPECIFIC_FORCE))
    elif not has_accelerometer:  # what a steady turn at these rates would give
        store(estimate.specific_force_mps2, add(cross(rates, (airspeed_mps, 0.0, 0.0)), rotation[2], -GRAVITY_MPS2))
        estimate.specific_force_mps2[1] = 0.0
    nose = _direction_through_air(estimate, dt_s)
    through_air = add(ZERO, to_earth(rotation, nose), airspeed_mps)

    force = to_earth(rotation, load(estimate.specific_force_mps2))
    velocity = add(load(estimate.velocity_mps), (force[0], force[1], force[2] + GRAVITY_MPS2), dt_s)
    if fix_s:
        store(estimate.velocity_error_mps, add(load(bus.sensed, on_bus.VELOCITY), velocity, -1.0))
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
        field_turn = add(
            ZERO,
            cross(to_earth(rotation, load(bus.sensed, on_bus.FIELD)), EARTH_FIELD_T),
            field_s / dot(EARTH_FIELD_T, EARTH_FIELD_T),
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
    attitude = turned(attitude_of(estimate), add(add(turn, rates, dt_s / 2), last_rates, dt_s / 2), 1.0)
    set_attitude(estimate, attitude)
    store(estimate.rates_radps, rates)
    store(estimate.euler_rad, euler_of(rotation_of(attitude)))
    store(estimate.down, rotation_of(attitude)[2])
    relative = to_body(rotation, add(velocity, load(estimate.wind_mps), -1.0))
    estimate.path_alpha_rad = relative[2] / max(relative[0], 5.0)
    _estimate_position(estimate, bus, health, fix_s)
    _estimate_air(estimate, bus, health, through_air, fix_s)


@inline
def _direction_through_air(estimate: Record, dt_s: float) -> Vector:
    """In body axes, from the lift and the side force that the accelerometer feels."""
    per_pressure = 1 / max(estimate.airspeed_mps, 5.0) ** 2
    alpha_rad = estimate.alpha_at_no_lift_rad - estimate.alpha_per_load * estimate.specific_force_mps2[2] * per_pressure
    beta_rad = estimate.beta_per_load * estimate.specific_force_mps2[1] * per_pressure
    alpha = estimate.alpha_rad = approach(estimate.alpha_rad, clip(alpha_rad, -0.3, 0.3), dt_s, 0.1)
    beta = estimate.beta_rad = approach(estimate.beta_rad, clip(beta_rad, -0.6, 0.6), dt_s, 0.1)
    return 1 - (alpha**2 + beta**2) / 2, beta, alpha


@inline
def _estimate_position(estimate: Record, bus: Record, health: np.ndarray, fix_s: float) -> None:
    estimate.north_m += estimate.velocity_mps[0] * bus.dt_s
    estimate.east_m += estimate.velocity_mps[1] * bus.dt_s
    estimate.altitude_m -= estimate.velocity_mps[2] * bus.dt_s
    has_barometer, barometer_s = _hears(estimate, bus, health, on_bus.BAROMETER, on_bus.ALTITUDE, 1)
    if barometer_s:
        estimate.altitude_m = approach(estimate.altitude_m, bus.sensed[on_bus.ALTITUDE], barometer_s, POSITION_LAG_S)
    if fix_s:
        north_m, east_m, altitude_m = load(bus.sensed, on_bus.POSITION)
        estimate.north_m = approach(estimate.north_m, north_m, fix_s, POSITION_LAG_S)
        estimate.east_m = approach(estimate.east_m, east_m, fix_s, POSITION_LAG_S)
        if not has_barometer:
            estimate.altitude_m = approach(estimate.altitude_m, altitude_m, fix_s, POSITION_LAG_S)


@inline
def _estimate_air(estimate: Record, bus: Record, health: np.ndarray, through_air: Vector, fix_s: float) -> None:
    has_pitot, pitot_s = _hears(estimate, bus, health, on_bus.PITOT, on_bus.AIRSPEED, 1)
    relative = add(load(estimate.velocity_mps), load(estimate.wind_mps), -1.0)
    if pitot_s:
        estimate.airspeed_mps = approach(estimate.airspeed_mps, bus.sensed[on_bus.AIRSPEED], pitot_s, AIRSPEED_LAG_S)
    elif not has_pitot:
        estimate.airspeed_mps = math.sqrt(dot(relative, relative))
    if fix_s:
        # Without the pitot only the crosswind shows, and turning brings the rest into view.
        lag_s = min(WIND_LAG_S, bus.t_s)
        for axis in range(2):
            estimate.wind_mps[axis] += approach(0.0, relative[axis] - through_air[axis], fix_s, lag_s)
