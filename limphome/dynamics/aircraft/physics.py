"""A rigid aircraft over a flat earth, in six degrees of freedom with a quaternion attitude."""

import math
from typing import Annotated

import numpy as np

from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2
from limphome.core.records import Record, Records, fill
from limphome.core.vectors import (
    ZERO,
    Quaternion,
    StoredQuaternion,
    StoredVector,
    Vector,
    add,
    cross,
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
from limphome.dynamics.actuators import SEIZING_DAMAGE, ActuatorBank, drive
from limphome.dynamics.aircraft.file import EARTH_FIELD_T, MAX_ENGINES, Aerodynamics, Aircraft
from limphome.dynamics.aircraft.loads import (
    AirframeConstants,
    EngineState,
    Loads,
    SurfaceCoefficients,
    air_loads,
    ground_loads,
    polynomial,
    propeller_loads,
)
from limphome.dynamics.aircraft.turbulence import Air, advance_air
from limphome.dynamics.bus import MAX_ACTUATORS, Bus
from limphome.dynamics.noise import model_errors
from limphome.dynamics.sensors import SensorBank, sample

# Channels on the bus, in the order of Aircraft.list_sensors.
POSITION, VELOCITY, RATES, SPECIFIC_FORCE, FIELD = 0, 3, 6, 9, 12
ALTITUDE, AIRSPEED, FIRST_SHAFT = 15, 16, 17


class AircraftState(Record):
    north_m: float
    east_m: float
    altitude_m: float
    attitude: StoredQuaternion
    velocity_mps: StoredVector  # over the ground, in body axes
    rates_radps: StoredVector
    sink_mps: float  # this and the next three follow from the state
    euler_rad: StoredVector
    flow: StoredVector  # airspeed, alpha and beta
    specific_force_mps2: StoredVector
    frame: AirframeConstants
    aero: Aerodynamics
    air: Air
    engine_count: int
    engines: Annotated[Records[EngineState], MAX_ENGINES]
    surfaces: Annotated[Records[SurfaceCoefficients], MAX_ACTUATORS]  # by actuator slot
    actuators: ActuatorBank
    sensors: SensorBank


def set_up_airframe(aircraft: AircraftState, vehicle: Aircraft, seed: int, model_error: float) -> None:
    """The mass, the stall angle and each coefficient and inertia are up to `model_error` off the file's."""
    off, frame, body = model_errors(seed, model_error), vehicle.airframe, aircraft["frame"]
    roll_off, pitch_off, yaw_off = off(), off(), off()
    mass_off, stall_off = (model_errors(seed, model_error, source)() for source in ("mass", "stall"))
    fill(
        body,
        mass_kg=frame.mass_kg * mass_off,
        ixx=frame.roll_inertia_kgm2 * roll_off,
        iyy=frame.pitch_inertia_kgm2 * pitch_off,
    )
    fill(body, izz=frame.yaw_inertia_kgm2 * yaw_off, ixz=frame.cross_inertia_kgm2 * min(roll_off, yaw_off))
    fill(body, wing_area_m2=frame.wing_area_m2, span_m=frame.span_m, chord_m=frame.chord_m)
    body["aerodynamic_centre_x_m"] = frame.aerodynamic_centre_x_m
    fill(
        body,
        stall_rad=math.radians(frame.stall_angle_deg) * stall_off,
        max_sideslip_rad=math.radians(frame.max_sideslip_deg),
    )
    aircraft["aero"] = tuple(getattr(vehicle.aerodynamics, name) * off() for name in Aerodynamics.model_fields)
    body["induced_drag"] = frame.wing_area_m2 / (math.pi * aircraft["aero"]["oswald_efficiency"] * frame.span_m**2)
    aircraft["engine_count"], aircraft["actuators"]["count"] = len(vehicle.engines), len(vehicle.actuators)
    for slot, each in enumerate(vehicle.engines):
        engine = aircraft["engines"][slot]
        fill(engine, y_m=each.y_m, z_m=each.z_m, spin=1 if each.turns == "clockwise" else -1)
        fill(engine, diameter_m=each.diameter_m, inertia_kgm2=each.rotor_inertia_kgm2)
        fill(engine, max_advance_ratio=each.max_advance_ratio, stopped_drag_share=each.stopped_drag_share)
        for field, curve in (
            ("power_w", each.power_of_throttle_w),
            ("thrust_coefficient", each.thrust_coefficient_of_j),
            ("power_coefficient", each.power_coefficient_of_j),
        ):
            engine[field][-len(curve) :] = np.multiply(curve, off())
        aircraft["actuators"]["each"][slot]["max_shaft_radps"] = each.max_radps
    for slot, part in enumerate(vehicle.surfaces, len(vehicle.engines)):
        surface = aircraft["surfaces"][slot]
        fill(surface, floats_with_alpha=part.floats_with_alpha, floats_with_beta=part.floats_with_beta)
        surface["neutral_rad"] = math.radians(part.neutral_deg)
        surface["force"] = part.lift * off(), part.drag * off(), part.side * off()
        surface["moment"] = part.roll * off(), part.pitch * off(), part.yaw * off()
    aircraft["actuators"]["each"]["effectiveness"], aircraft["air"]["density_ratio"] = 1.0, 1.0


def aircraft_truth(aircraft: Records[AircraftState], vehicle: Aircraft) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    truth = {name: aircraft[name] for name in ("north_m", "east_m", "altitude_m")}
    for field, names in (
        ("euler_rad", ("roll_rad", "pitch_rad", "yaw_rad")),
        ("rates_radps", ("roll_rate_radps", "pitch_rate_radps", "yaw_rate_radps")),
        ("flow", ("airspeed_mps", "alpha_rad", "beta_rad")),
    ):
        truth |= {name: aircraft[field][:, axis] for axis, name in enumerate(names)}
    for slot, part in enumerate(vehicle.actuators):
        quantity = "throttle" if part.propeller else "position_rad"
        truth[f"{part.name}.{quantity}"] = aircraft["actuators"]["each"]["position"][:, slot]
    return truth | {
        f"{each.name}.thrust_n": aircraft["engines"]["thrust_n"][:, slot] for slot, each in enumerate(vehicle.engines)
    }


@inline
def sense_aircraft(aircraft: AircraftState, bus: Bus) -> None:
    channels, rotation = aircraft.sensors.channels, rotation_of(load_quaternion(aircraft.attitude))
    velocity_mps = to_earth(rotation, load(aircraft.velocity_mps))
    store(aircraft.euler_rad, euler_of(rotation))
    aircraft.sink_mps = velocity_mps[2]
    for first, vector in (
        (POSITION, (aircraft.north_m, aircraft.east_m, aircraft.altitude_m)),
        (VELOCITY, velocity_mps),
        (RATES, load(aircraft.rates_radps)),
        (SPECIFIC_FORCE, load(aircraft.specific_force_mps2)),
        (FIELD, to_body(rotation, EARTH_FIELD_T)),
    ):
        channels[first].truth, channels[first + 1].truth, channels[first + 2].truth = vector
    channels[ALTITUDE].truth, channels[AIRSPEED].truth = aircraft.altitude_m, aircraft.flow[0]
    for slot in range(aircraft.engine_count):
        channels[FIRST_SHAFT + slot].truth = aircraft.actuators.each[slot].shaft_radps
    sample(aircraft.sensors, aircraft.actuators, bus)


@inline
def step_aircraft(aircraft: AircraftState, bus: Bus) -> None:
    """One tick of Heun's third-order method, with the controls and the gusts at their mean over the tick."""
    drive(aircraft.actuators, bus)
    advance_air(aircraft.air, aircraft.altitude_m, aircraft.flow[0], aircraft.frame.span_m, bus)
    dt_s, surfaces = bus.dt_s, surface_coefficients(aircraft)
    engines, rotor_momentum = engine_loads(aircraft, dt_s)
    start = load_quaternion(aircraft.attitude), load(aircraft.velocity_mps), load(aircraft.rates_radps)
    attitude, velocity, rates = start
    travel_m = turn_rad = gain_mps = gain_radps = ZERO
    for weight, next_reach in ((0.25, 1 / 3), (0.0, 2 / 3), (0.75, 1.0)):
        ground_mps, acceleration, spin_up = motion(
            aircraft, attitude, velocity, rates, surfaces, engines, rotor_momentum
        )
        travel_m, turn_rad = add(travel_m, ground_mps, weight * dt_s), add(turn_rad, rates, weight * dt_s)
        gain_mps, gain_radps = (add(gain_mps, acceleration, weight * dt_s), add(gain_radps, spin_up, weight * dt_s))
        attitude = turned(start[0], rates, next_reach * dt_s)
        velocity, rates = (add(start[1], acceleration, next_reach * dt_s), add(start[2], spin_up, next_reach * dt_s))
    store_quaternion(aircraft.attitude, turned(start[0], turn_rad, 1.0))
    store(aircraft.velocity_mps, add(start[1], gain_mps, 1.0))
    store(aircraft.rates_radps, add(start[2], gain_radps, 1.0))
    aircraft.north_m += travel_m[0]
    aircraft.east_m += travel_m[1]
    aircraft.altitude_m -= travel_m[2]


@inline
def surface_coefficients(aircraft: AircraftState) -> Loads:
    force = moment = ZERO
    for slot in range(aircraft.engine_count, aircraft.actuators.count):
        servo, surface = aircraft.actuators.each[slot], aircraft.surfaces[slot]
        trailing_rad = surface.floats_with_alpha * aircraft.flow[1] + surface.floats_with_beta * aircraft.flow[2]
        servo.floating_position = trailing_rad - surface.neutral_rad
        angle_rad = surface.neutral_rad + servo.effectiveness * servo.mean_position
        force = add(force, (surface.force[0], math.copysign(surface.force[1], angle_rad), surface.force[2]), angle_rad)
        moment = add(moment, load(surface.moment), angle_rad)
    return force, moment


@inline
def engine_loads(aircraft: AircraftState, dt_s: float) -> tuple[Loads, float]:
    """The engines' loads and their rotors' angular momentum, as the shafts turn on through `dt_s`."""
    thrust_n, moment, momentum = 0.0, ZERO, 0.0
    for slot in range(aircraft.engine_count):
        engine, throttle = aircraft.engines[slot], aircraft.actuators.each[slot]
        inflow_mps = aircraft.flow[0] * (1 - (aircraft.flow[1] ** 2 + aircraft.flow[2] ** 2) / 2)
        power_w = max(polynomial(engine.power_w, throttle.mean_position), 0.0)
        before_radps = after_radps = throttle.shaft_radps
        thrust = 0.0
        for reach in (0.5, 1.0):  # the midpoint method, on the rotor's energy, since its speed is stiff near rest
            thrust, load_nm = propeller_loads(engine, after_radps, inflow_mps, aircraft.air.density_ratio)
            gain_j = (power_w - load_nm * max(after_radps, 1.0)) * reach * dt_s
            after_radps = math.sqrt(max(before_radps**2 + 2 * gain_j / engine.inertia_kgm2, 0.0))
        is_seized = throttle.damage >= SEIZING_DAMAGE
        throttle.shaft_radps = 0.0 if is_seized else after_radps
        power_w *= not is_seized
        aircraft.actuators.energy_j += power_w * dt_s
        # The airframe feels the motor's torque, which its current limit holds steady at low speed.
        torque_nm = power_w / max((before_radps + after_radps) / 2, 0.3 * throttle.max_shaft_radps)
        engine.thrust_n = thrust * throttle.effectiveness if thrust > 0 else thrust
        thrust_n += engine.thrust_n
        moment = add(
            moment, (-engine.spin * torque_nm, engine.z_m * engine.thrust_n, -engine.y_m * engine.thrust_n), 1.0
        )
        momentum += engine.spin * engine.inertia_kgm2 * throttle.shaft_radps
    return ((thrust_n, 0.0, 0.0), moment), momentum


@inline
def motion(
    aircraft: AircraftState,
    attitude: Quaternion,
    velocity: Vector,
    rates: Vector,
    surfaces: Loads,
    engines: Loads,
    rotor_momentum: float,
) -> tuple[Vector, Vector, Vector]:
    """The velocity in earth axes, and the rates of change of the body's velocity and of its rates."""
    frame, air, rotation = aircraft.frame, aircraft.air, rotation_of(attitude)
    through_air = add(add(velocity, load(air.gust_mps), -1.0), to_body(rotation, load(air.wind_mps)), -1.0)
    p, q, r = rates
    force, moment, flow = air_loads(
        frame, aircraft.aero, through_air, (p - air.roll_gust_radps, q, r), surfaces, air.density_ratio
    )
    force, moment = add(force, engines[0], 1.0), add(moment, engines[1], 1.0)
    if aircraft.altitude_m < frame.span_m:
        support, tipping = ground_loads(frame, aircraft.altitude_m, rotation, velocity, rates)
        force, moment = add(force, support, 1.0), add(moment, tipping, 1.0)
    specific_force = add(ZERO, force, 1 / frame.mass_kg)
    store(aircraft.flow, flow)
    store(aircraft.specific_force_mps2, specific_force)
    acceleration = add(add(specific_force, rotation[2], GRAVITY_MPS2), cross(rates, velocity), -1.0)
    momentum = frame.ixx * p - frame.ixz * r + rotor_momentum, frame.iyy * q, frame.izz * r - frame.ixz * p
    roll, pitch, yaw = add(moment, cross(rates, momentum), -1.0)
    determinant = frame.ixx * frame.izz - frame.ixz**2
    spin_up = (
        (frame.izz * roll + frame.ixz * yaw) / determinant,
        pitch / frame.iyy,
        (frame.ixz * roll + frame.ixx * yaw) / determinant,
    )
    return to_earth(rotation, velocity), acceleration, spin_up
