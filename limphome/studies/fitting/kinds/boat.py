"""Fitting a boat. Its mass, yaw inertia and layout are taken as measured, since logs show only ratios to them."""

import math
from collections.abc import Iterator

import numpy as np

from limphome.core.maths import RAD_PER_DEG, rotate
from limphome.core.records import Records
from limphome.dynamics.boat import physics
from limphome.dynamics.boat.file import Boat
from limphome.dynamics.boat.physics import BoatState
from limphome.dynamics.weather import SeaWeather
from limphome.studies.fitting.kinds.kind import KindFitting, Output, Series, State, first_of
from limphome.studies.fitting.parameters import Parameter, Priors, twins, within
from limphome.studies.fitting.replay_kernel import compile_replay

POSITION, VELOCITY = ("north_m", "east_m"), ("velocity_north_mps", "velocity_east_mps")
SURGING, ASTERN = "straight runs at several speeds, each ending in a coast", "runs astern"
TURNING, ZIGZAGS = "tight and gentle turns both ways, slow and fast", "zig-zags"
DRIFTING, STEPS = "drifting on several headings in a measured wind", "steps of the command"

# The derivatives that a plain hull may gain: the manoeuvre, the spread on ½ρLd and its multiples of L, and whether it
# can only resist.
DERIVATIVES = {
    "Xuu": (ASTERN, 0.01, False),
    "Xuuu": (SURGING, 0.02, True),
    "Yuu": (SURGING, 0.01, False),
    "Nuu": (SURGING, 0.003, False),
    "Xvr": (TURNING, 0.15, False),
    "Xu|v|": (TURNING, 0.05, True),
    "Xu|r|": (TURNING, 0.02, True),
    "Y|u|v": (TURNING, 0.8, True),
    "Y|r|v": (TURNING, 0.3, True),
    "Yur": (TURNING, 0.1, False),
    "Yuv": (ASTERN, 0.1, False),
    "Y|u|r": (ASTERN, 0.05, False),
    "N|u|v": (ASTERN, 0.05, False),
    "Y|r|r": (TURNING, 0.03, False),
    "Nuv": (ZIGZAGS, 0.15, False),
    "N|v|v": (TURNING, 0.05, False),
    "N|u|r": (ZIGZAGS, 0.15, True),
    "N|v|r": (TURNING, 0.08, True),
}


def _set_up(plant: BoatState, vehicle: Boat, tick_s: float, ground_m: float) -> None:
    physics.set_up_boat(plant, vehicle, SeaWeather(), [], 0, 0.0, tick_s)
    plant["sea"]["gust"]["noise_gain"] = plant["sensors"]["count"] = plant["sensors"]["feels_vibration"] = 0


def _states(plants: Records[BoatState], vehicle: Boat) -> list[State]:
    sea = plants["sea"]
    return [
        *(State(name, plants[name], 3.0, 0.03) for name in POSITION),
        State("yaw_rad", plants["yaw_rad"], 0.1, 0.003, is_angle=True),
        *(State(name, plants[name], 0.3, 0.3) for name in ("surge_mps", "sway_mps")),
        State("yaw_rate_radps", plants["yaw_rate_radps"], 0.1, 0.3 / math.sqrt(vehicle.hull.length_m)),
        *(
            State(name, sea[name], 0.2, 3e-4, is_weather=True, is_per_log=True, doubted_with="current")
            for name in ("current_north_mps", "current_east_mps")
        ),
        *(
            State(name, sea[f"mean_{name}"], 3.0, 0.1, is_weather=True, doubted_with="wind")
            for name in ("wind_north_mps", "wind_east_mps")
        ),
        *(  # iron on board makes a compass's error go as the cosine and the sine of the heading
            State(f"yaw_rad.{error}", None, 3 * RAD_PER_DEG, is_per_log=True, doubted_with="compass")
            for error in ("bias", "deviation_cos", "deviation_sin")
        ),
        State("yaw_rate_radps.bias", None, 0.2 * RAD_PER_DEG, is_per_log=True),
    ]


def _outputs(plants: Records[BoatState], vehicle: Boat) -> list[Output]:
    truth, positions = plants["sensors"]["channels"]["truth"], plants["actuators"]["each"]["position"]
    return [
        *(
            Output(name, truth[:, physics.NORTH + axis], 0.05, "gps", "gps_noise_m")
            for axis, name in enumerate(POSITION)
        ),
        *(
            Output(name, truth[:, physics.VELOCITY_NORTH + axis], 0.005, "gps", "gps_noise_mps")
            for axis, name in enumerate(VELOCITY)
        ),
        Output("yaw_rad", truth[:, physics.YAW], 0.003, "compass", "compass_noise_deg", is_angle=True),
        Output("yaw_rate_radps", truth[:, physics.YAW_RATE], 1e-3, "gyro", "gyro_noise_degps"),
        *(
            Output(
                f"{each.name}.shaft_radps", positions[:, slot], 0.002 * each.high, "tachometer", "tachometer_noise_rpm"
            )
            if each.propeller
            else Output(f"{each.name}.angle_rad", positions[:, slot], 0.002, "angle", "angle_noise_deg")
            for slot, each in enumerate(vehicle.actuators)
        ),
    ]


def _first_state(series: Series, vehicle: Boat) -> dict[str, float]:
    state = {name: first_of(series, name) for name in (*POSITION, "yaw_rad", "yaw_rate_radps")}
    north_mps, east_mps = (first_of(series, name) for name in VELOCITY)
    surge_mps, sway_mps = rotate(north_mps, east_mps, math.cos(state["yaw_rad"]), -math.sin(state["yaw_rad"]))
    return state | {"surge_mps": surge_mps, "sway_mps": sway_mps}


def _parameters(vehicle: Boat) -> Iterator[Parameter]:
    priors = Priors(vehicle)
    yield from _hull_parameters(priors, vehicle)
    for index in range(len(vehicle.thrusters)):  # twins differ enough in thrust to turn a boat
        yield priors.relative(f"thrusters.{index}.thrust_coefficient", SURGING)
    for thrusters in twins("thrusters", vehicle.thrusters):
        thruster = vehicle.thrusters[int(thrusters[0].partition(".")[2])]
        yield priors.relative(within(thrusters, "astern_thrust_ratio"), ASTERN, 0.4)
        yield priors.positive(within(thrusters, "astern_ventilation"), "stopping from full speed", 0.5)
        for key in ("thrust_coefficient_j", "thrust_coefficient_j2"):
            yield priors.additive(within(thrusters, key), SURGING, 0.6 * thruster.thrust_coefficient, high=0.0)
        if len(thrusters) == 1 and vehicle.rudders:
            yield priors.additive(
                within(thrusters, "propeller_walk"), "stopping with the propeller astern", 0.2, -1.0, 1.0
            )
        yield from priors.timing(thrusters, STEPS)
        if thruster.steering:
            yield from _gear_parameters(priors, within(thrusters, "steering"))
    for rudders in twins("rudders", vehicle.rudders):
        yield from _rudder_parameters(priors, rudders, vehicle)
    for sensor in ("gps", "compass", "tachometer"):
        yield priors.additive(f"sensors.{sensor}_latency_s", "quick turns and changes of speed", 0.1, 0.0, 2.0)


def _hull_parameters(priors: Priors, vehicle: Boat) -> Iterator[Parameter]:
    hull, length_m = vehicle.hull, vehicle.hull.length_m
    scale, slow_mps = hull.water_density_kgpm3 * length_m * hull.draught_m / 2, 0.1 * vehicle.top_speed_mps

    def size(key: str, manoeuvre: str, spread_from_zero: float) -> Parameter:
        return (
            priors.relative(key, manoeuvre, 1.0)
            if priors.rough(key)
            else priors.positive(key, manoeuvre, spread_from_zero)
        )

    for key, manoeuvre in (
        ("added_mass_surge_kg", SURGING),
        ("added_mass_sway_kg", ZIGZAGS),
        ("added_inertia_kgm2", ZIGZAGS),
    ):
        if priors.rough(f"hull.{key}"):
            yield priors.relative(f"hull.{key}", manoeuvre)
    for linear, quadratic, manoeuvre, drag, lever_m in (
        ("surge_damping_nspm", "surge_drag_ns2pm2", SURGING, 0.03 * scale, 1.0),
        ("sway_damping_nspm", "sway_drag_ns2pm2", TURNING, 0.6 * scale, 1.0),
        ("yaw_damping_nms", "yaw_drag_nms2", TURNING, 0.03 * scale * length_m**3, length_m),
    ):
        yield size(f"hull.{linear}", manoeuvre, drag * slow_mps / lever_m)
        yield size(f"hull.{quadratic}", manoeuvre, drag)
    windage = [size(f"hull.{side}_windage_m2", DRIFTING, 0.05 * length_m**2) for side in ("frontal", "side")]
    yield from (each._replace(needs="wind_mps", spread=min(each.spread, 0.5)) for each in windage)
    for key in ("windage_centre_x_m", "windage_centre_shift_m"):
        yield priors.additive(f"hull.{key}", DRIFTING, 0.15 * length_m)._replace(needs="wind_mps")
    for name, value in hull.mmg or ():
        if value and name != "drift_x_m":
            yield priors.relative(f"hull.mmg.{name}", SURGING if name in ("mx", "R0") else TURNING)
    yield from (
        priors.relative(f"hull.derivatives.{name}", TURNING) for name, value in hull.derivatives.items() if value
    )
    if not hull.mmg:
        for name, (manoeuvre, spread, resists) in DERIVATIVES.items():
            if not hull.derivatives.get(name):
                spread *= scale * length_m ** (name.count("r") + name.startswith("N"))
                spread /= vehicle.top_speed_mps ** (len(name.replace("|", "")) - 3)
                yield priors.additive(f"hull.derivatives.{name}", manoeuvre, spread, high=0.0 if resists else math.inf)


def _gear_parameters(priors: Priors, gears: list[str]) -> Iterator[Parameter]:
    yield from priors.timing(gears, STEPS)
    yield priors.relative(within(gears, "rate_degps"), "putting it hard over")


def _rudder_parameters(priors: Priors, rudders: list[str], vehicle: Boat) -> Iterator[Parameter]:
    index = int(rudders[0].partition(".")[2])
    rudder, law = vehicle.rudders[index], vehicle.rudder_laws[index]
    slope = 2 * law.lift / (vehicle.hull.water_density_kgpm3 * rudder.area_m2)  # which the file may leave to a formula
    yield priors.relative(within(rudders, "lift_slope"), ZIGZAGS)._replace(rough=slope)
    if rudder.behind:
        yield priors.additive(
            within(rudders, "wash_gain"), "bursts ahead from rest with the rudder over", 0.2, 0.0, 1.0
        )
    yield priors.additive(within(rudders, "drag_deduction"), TURNING, 0.3, 0.0, 0.95)
    yield priors.positive(within(rudders, "hull_force_share"), ZIGZAGS, 0.3)
    yield from (priors.positive(within(rudders, f"straightening.{side}"), TURNING, 0.3) for side in (0, 1))
    yield from _gear_parameters(priors, rudders)


BOAT_FITTING = KindFitting(
    plant=BoatState,
    replay=compile_replay(physics.sense_boat, physics.step_boat),
    set_up=_set_up,
    tick_s=lambda vehicle: 0.05 * float(np.clip(round(0.8 * vehicle.hull.length_m / vehicle.top_speed_mps), 1, 5)),
    horizon_s=lambda vehicle: float(np.clip(10 * round(0.6 * vehicle.hull.length_m / vehicle.top_speed_mps), 10, 30)),
    states=_states,
    outputs=_outputs,
    wind=lambda plants: [plants["sea"][f"mean_wind_{axis}_mps"] for axis in ("north", "east")],
    needs=(("yaw_rad",), *zip(POSITION, VELOCITY, strict=True)),
    is_under_way=lambda series, vehicle: np.ones(len(series["yaw_rad"]), bool),
    origins=lambda series: {name: first_of(series, name) for name in POSITION},
    first_state=_first_state,
    parameters=_parameters,
    headline=("yaw_rate_radps",),
    manoeuvres="straight runs at several speeds, turns both ways, zig-zags and coasting",
    counts_coasting=False,
    allows_output_error=True,
)
