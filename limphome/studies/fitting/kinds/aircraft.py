"""Fitting an aircraft. Its mass, inertias and size are taken as measured, since logs show only ratios to them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import RAD_PER_DEG
from limphome.core.records import Records
from limphome.core.vectors import quaternion_of, rotation_of, to_body
from limphome.dynamics.actuators import set_up_actuators
from limphome.dynamics.aircraft import physics
from limphome.dynamics.aircraft.atmosphere import Atmosphere
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import performance_of
from limphome.dynamics.aircraft.physics import AircraftState
from limphome.recordings.logs import common
from limphome.studies.fitting.kinds.kind import KindFitting, Output, Series, State, first_of
from limphome.studies.fitting.parameters import Parameter, Priors, changed, twins, within
from limphome.studies.fitting.replay_kernel import compile_replay

POSITION, VELOCITY, ATTITUDE, RATES, FORCES = (
    each.split() for each in (common.POSITION, common.VELOCITY, common.ATTITUDE, common.RATES, common.SPECIFIC_FORCE)
)
TICK_S = 0.02
CLEARANCE_M = 2000.0  # the plant's ground is put this far down, since a log may go below where it started
LEAST_HEIGHT_M = 5.0  # above where it was last slow
THIN_AIR_M = 300.0  # above the sea, where the density is 3% down
LOWER_STALLS = (0.9, 0.8, 0.7, 0.6)
STEEPEST_RAD = math.radians(70)  # nearer the vertical, roll and yaw angles mean little

PITCHING, ROLLING, YAWING = (f"{surface} doublets" for surface in ("elevator", "aileron", "rudder"))
SPEEDS, POWER = "level flight from slow to fast, and glides", "throttle steps at several speeds"
DOUBLETS = {"roll": ROLLING, "pitch": PITCHING, "yaw": YAWING}


def _set_up(plant: AircraftState, vehicle: Aircraft, tick_s: float, ground_m: float) -> None:
    physics.set_up_airframe(plant, vehicle, 0, 0.0)
    set_up_actuators(plant["actuators"], vehicle, [], 0, 0.0, tick_s)
    plant["sensors"]["faults"]["first_onset_s"] = math.inf
    plant["air"]["atmosphere"] = Atmosphere(vehicle.airframe.atmosphere == "standard", ground_m - CLEARANCE_M)


def _states(plants: Records[AircraftState], vehicle: Aircraft) -> list[State]:
    air, shafts, speed_mps = (
        plants["air"],
        plants["actuators"]["each"]["shaft_radps"],
        vehicle.airframe.cruise_speed_mps,
    )
    roll_gust_s = 4 * vehicle.airframe.span_m / (math.pi * speed_mps)  # as in the Dryden model
    return [
        *(State(name, plants[name], 10.0, 0.1) for name in POSITION),
        *(State(f"attitude.{part}", plants["attitude"][:, part], 0.05, 1e-3) for part in range(4)),
        *(State(f"velocity.{axis}", plants["velocity_mps"][:, axis], 0.1 * speed_mps, 0.03) for axis in range(3)),
        *(State(name, plants["rates_radps"][:, axis], 0.3, 0.7) for axis, name in enumerate(RATES)),
        *(
            State(f"{each.name}.shaft_radps", shafts[:, slot], 0.2 * each.max_radps, 2e-4 * each.max_radps)
            for slot, each in enumerate(vehicle.engines)
        ),
        State("wind_north_mps", air["wind_mps"][:, 0], 0.15 * speed_mps, 0.05, is_weather=True),
        State("wind_east_mps", air["wind_mps"][:, 1], 0.15 * speed_mps, 0.05, is_weather=True),
        *(
            State(f"gust.{axis}", air["gust_mps"][:, axis], 1.0, 0.3, lag_s, is_weather=True)
            for axis, lag_s in enumerate((10, 6, 3))
        ),
        State("gust.roll", air["roll_gust_radps"], 0.05, 0.1, roll_gust_s, is_weather=True),
        *(  # without these, the filter would take every error of a force for a gust
            State(f"{name}.unexplained", None, 1.0, 2.0, 1.0, rate_of=plants["velocity_mps"][:, axis], felt_by=name)
            for axis, name in enumerate(FORCES)
        ),
        *(State(f"{name}.bias", None, 0.2 * RAD_PER_DEG, is_per_log=True) for name in RATES),
        *(State(f"{name}.bias", None, 0.1, is_per_log=True) for name in FORCES),
        State("airspeed_mps.scale", None, 0.05, is_per_log=True),  # which also turns true into indicated
    ]


def _outputs(plants: Records[AircraftState], vehicle: Aircraft) -> list[Output]:
    truth = plants["sensors"]["channels"]["truth"]

    def three(names: list[str], first: int, floor: float, *keys: Any, **more: Any) -> list[Output]:
        return [Output(name, truth[:, first + axis], floor, *keys, **more) for axis, name in enumerate(names)]

    accelerometer = "accelerometer", "accelerometer_noise_mps2"
    return [
        *three(RATES, physics.RATES, 1e-3, "gyro", "gyro_noise_degps"),
        *three(FORCES, physics.SPECIFIC_FORCE, 0.02, *accelerometer, lead_ticks=1 / 3),
        *three(VELOCITY, physics.VELOCITY, 0.03, "gps", "gps_noise_mps", least_step_s=0.1),
        *three(POSITION[:2], physics.POSITION, 0.5, "gps", "gps_noise_m", least_step_s=0.5),
        Output("altitude_m", truth[:, physics.ALTITUDE], 0.5, "barometer", "barometer_noise_m", least_step_s=0.5),
        *(
            Output(name, plants["euler_rad"][:, axis], floor_deg * RAD_PER_DEG, least_step_s=0.5, is_angle=True)
            for axis, (name, floor_deg) in enumerate(zip(ATTITUDE, (1.5, 1.5, 3), strict=True))
        ),
        Output("airspeed_mps", truth[:, physics.AIRSPEED], 0.05, "pitot", "pitot_noise_mps"),
        *(
            Output(
                f"{each.name}.shaft_radps",
                truth[:, physics.FIRST_SHAFT + slot],
                1.0,
                "tachometer",
                "tachometer_noise_rpm",
            )
            for slot, each in enumerate(vehicle.engines)
        ),
    ]


def _is_under_way(series: Series, vehicle: Aircraft) -> np.ndarray:
    """Flying: fast enough, and clear of the ground on which it stood."""
    cruise_mps, ground_mps = vehicle.airframe.cruise_speed_mps, np.hypot(series[VELOCITY[0]], series[VELOCITY[1]])
    is_slow = (ground_mps < 0.25 * cruise_mps) & ~(series.get("airspeed_mps", 0 * ground_mps) > 0.6 * cruise_mps)
    is_flying = ~is_slow & ~(np.abs(series.get("pitch_rad", 0 * ground_mps)) > STEEPEST_RAD)
    heights_m = series.get("altitude_m", np.nan * ground_mps)
    if len(known := np.flatnonzero(np.isfinite(heights_m + ground_mps))):
        # A flight log is cut during the take-off and landing runs, where it is low but no longer slow.
        ends = known[[0, -1]]
        runs = ends[
            (ground_mps[ends] < 0.8 * cruise_mps) & (heights_m[ends] < heights_m[known].min() + LEAST_HEIGHT_M / 2)
        ]
        if len(stood := np.r_[known[is_slow[known]], runs]):
            is_flying &= ~(np.abs(heights_m - np.median(heights_m[stood])) < LEAST_HEIGHT_M)
    return is_flying


def _first_state(series: Series, vehicle: Aircraft) -> dict[str, float]:
    north, east, down = (first_of(series, name) for name in VELOCITY)
    wind_north, wind_east = _mean_wind_mps(series, vehicle)
    path = 0.0, math.atan2(-down, math.hypot(north, east)), math.atan2(east - wind_east, north - wind_north)
    attitude = quaternion_of(*(first_of(series, name, guess) for name, guess in zip(ATTITUDE, path, strict=True)))
    shafts = {f"{each.name}.shaft_radps": 0.7 * each.max_radps for each in vehicle.engines}
    return {
        **{name: first_of(series, name) for name in POSITION + RATES},
        "altitude_m": first_of(series, "altitude_m", CLEARANCE_M),
        **{f"attitude.{part}": value for part, value in enumerate(attitude)},
        **{f"velocity.{axis}": each for axis, each in enumerate(to_body(rotation_of(attitude), (north, east, down)))},
        **{name: first_of(series, name, guess) for name, guess in shafts.items()},
        "wind_north_mps": wind_north,
        "wind_east_mps": wind_east,
    }


def _mean_wind_mps(series: Series, vehicle: Aircraft) -> tuple[float, float]:
    """The wind triangle by least squares, which needs no model. Without turns, it leans on the cruise speed."""
    north, east = series[VELOCITY[0]], series[VELOCITY[1]]
    heading = series.get("yaw_rad", np.arctan2(east, north))
    airspeed = series.get("airspeed_mps", np.full(len(north), vehicle.airframe.cruise_speed_mps))
    ground, air = north + 1j * east, airspeed * np.exp(1j * heading)
    if not (known := np.isfinite(ground + air)).any():
        return 0.0, 0.0
    ground, air = ground[known], air[known]
    turning, doubt = air - air.mean(), 0.05 * np.mean(np.abs(air) ** 2)
    scale = (np.mean(ground * turning.conj()).real + doubt) / (np.mean(np.abs(turning) ** 2) + doubt)
    wind = np.mean(ground - scale * air)
    return float(wind.real), float(wind.imag)


def _parameters(vehicle: Aircraft) -> Iterator[Parameter]:
    priors = Priors(vehicle)
    for manoeuvre, relative, additive in (
        (PITCHING, "lift_alpha pitch_alpha pitch_q", {"lift_q": 4.0}),
        (SPEEDS, "drag_least", {"lift_zero": 0.3, "pitch_zero": 0.1}),
        (ROLLING, "roll_p", {"side_p": 0.1, "yaw_p": 0.08}),
        (YAWING, "side_beta yaw_beta yaw_r", {"side_r": 0.2, "roll_beta": 0.08, "roll_r": 0.1}),
    ):
        yield from (priors.relative(f"aerodynamics.{key}", manoeuvre) for key in relative.split())
        yield from (priors.additive(f"aerodynamics.{key}", manoeuvre, spread) for key, spread in additive.items())
    yield priors.relative("aerodynamics.oswald_efficiency", SPEEDS, 0.3, high=1.0)
    yield priors.positive("aerodynamics.drag_beta2", "steady sideslips", 0.3)
    for surfaces in twins("surfaces", vehicle.surfaces):
        yield from _surface_parameters(priors, surfaces)
    for engines in twins("engines", vehicle.engines):
        yield priors.additive(within(engines, "z_m"), POWER, 0.15 * vehicle.airframe.chord_m)  # with the wash's moment
        yield from _engine_parameters(priors, engines, vehicle.engines[int(engines[0].partition(".")[2])])
    for sensor in ("gyro", "accelerometer"):
        yield priors.additive(f"sensors.{sensor}_latency_s", PITCHING, 0.02, 0.0, 2.0)
    for sensor in ("gps", "pitot"):
        yield priors.additive(f"sensors.{sensor}_latency_s", "quick turns and changes of speed", 0.1, 0.0, 2.0)


def _surface_parameters(priors: Priors, surfaces: list[str]) -> Iterator[Parameter]:
    """A surface keeps its mixing: it gains no effect out of the plane, or in it, that the rough file denies it."""
    sizes = {axis: abs(priors.rough(f"{surfaces[0]}.{axis}")) for axis in DOUBLETS}
    main = max(sizes, key=sizes.__getitem__)
    if not sizes[main]:
        return
    manoeuvre, lateral = DOUBLETS[main], max(("roll", "yaw"), key=sizes.__getitem__)
    if sizes["pitch"]:
        yield priors.relative(within(surfaces, "pitch"), PITCHING)
        yield priors.additive(within(surfaces, "lift"), PITCHING, 0.4 * sizes["pitch"])
    if sizes[lateral]:
        strength = priors.relative(within(surfaces, lateral), DOUBLETS[lateral])
        yield strength
        sides = [math.copysign(1, ratio) for ratio in strength.keys.values()]
        others = {"yaw": 0.25} if lateral == "roll" else {"roll": 0.4, "side": 1.5}
        for axis, share in others.items():
            coupling = priors.additive(within(surfaces, axis), DOUBLETS[lateral], share * sizes[lateral])
            yield coupling if coupling.rough else coupling._replace(keys=dict(zip(coupling.keys, sides, strict=True)))
        if not sizes["pitch"]:  # an elevator's neutral cannot be told from pitch_zero
            neutral = priors.additive(within(surfaces, "neutral_deg"), "straight and level flight", 3.0, -30.0, 30.0)
            yield neutral if neutral.rough else neutral._replace(keys=dict(zip(neutral.keys, sides, strict=True)))
    yield from priors.timing(surfaces, manoeuvre)
    yield priors.additive(within(surfaces, "backlash_deg"), f"small and large {manoeuvre}", 0.7, 0.0, 10.0)


def _engine_parameters(priors: Priors, engines: list[str], engine: Any) -> Iterator[Parameter]:
    """The propeller keeps its efficiency, which no log shows, and the motor's power still rises with the throttle."""
    full_w, power = sum(engine.power_of_throttle_w), engine.power_of_throttle_w
    for term in range(max(len(power) - 3, 0), len(power) - 1):
        low_w = min(power[term], 0) if term == len(power) - 2 else -math.inf
        yield priors.additive(within(engines, f"power_of_throttle_w.{term}"), POWER, 0.5 * full_w, low_w)
    curves = [
        name
        for key in ("thrust_coefficient_of_j", "power_coefficient_of_j")
        for term, value in enumerate(getattr(engine, key))
        for name in within(engines, f"{key}.{term}")
        if value
    ]
    yield priors.relative(curves, f"{POWER}, with a tachometer", 0.25)
    inertia = priors.relative(within(engines, "rotor_inertia_kgm2"), POWER, 0.5)
    least = max(
        inertia.rough / 3, 3 * full_w * 2 * TICK_S / engine.max_radps**2
    )  # a lighter one is too stiff for a tick
    yield inertia._replace(low=min(least, 0.9 * inertia.rough))
    yield from priors.timing(engines, POWER)


def _repairs(vehicle: Aircraft) -> dict[str, float]:
    """The stall angle is a guess. With the fitted lift and elevator, a glide so near it may be out of reach."""
    try:
        performance_of(vehicle)
    except InputError:
        for share in LOWER_STALLS:
            lower = {"airframe.stall_angle_deg": round(share * vehicle.airframe.stall_angle_deg, 1)}
            with suppress(InputError):
                performance_of(changed(vehicle, lower))
                return lower
        raise
    return {}


AIRCRAFT_FITTING = KindFitting(
    plant=AircraftState,
    replay=compile_replay(physics.sense_aircraft, physics.step_aircraft),
    set_up=_set_up,
    tick_s=lambda vehicle: TICK_S,
    horizon_s=lambda vehicle: 2.0,
    states=_states,
    outputs=_outputs,
    wind=lambda plants: [],  # a vane on the ground does not know the wind aloft
    needs=(*((name,) for name in RATES), (VELOCITY[0], POSITION[0]), (VELOCITY[1], POSITION[1])),
    is_under_way=_is_under_way,
    origins=lambda series: {name: first_of(series, name) for name in POSITION[:2]} | {"altitude_m": -CLEARANCE_M},
    first_state=_first_state,
    parameters=_parameters,
    headline=tuple(RATES),
    manoeuvres="turns both ways, doublets on each control, and changes of throttle",
    repairs=_repairs,
    site_values=lambda vehicle, height_m: {"airframe.atmosphere": "standard"} if height_m > THIN_AIR_M else {},
)
