"""The aircraft's autopilot: path following, energy control, roll and pitch ANN-PIDs, and allocation.

The throttle sets the total energy, and pitch shares it between height and speed: it holds the height while the
speed allows, and the speed when it does not. With no pitch control left, the throttle holds the height alone.
"""

import math

import numpy as np

from limphome.controllers.aircraft.estimator import FlightEstimate, estimate_flight
from limphome.controllers.aircraft.path import FlightPath, plan_flight
from limphome.controllers.aircraft.probing import square_wave, surface_probe_rad, throttle_probe
from limphome.controllers.aircraft.responses import review_engine, review_surface, undo_unless_proven
from limphome.controllers.aircraft.supervisor import (
    SPENT_SINK_MPS,
    FlightSupervisor,
    is_faulty,
    replan_engines,
    replan_surfaces,
    watch_flight,
)
from limphome.controllers.aircraft.surfaces import PITCH, ROLL, YAW
from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.ann_pid import Pid, calm_pid, gain_channels, quickening, restart_pid, step_pid, train_pid
from limphome.controllers.guidance import Leg
from limphome.controllers.readings import command_for, reach_of
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, approach, clip, wrap
from limphome.core.records import Record, Records
from limphome.core.vectors import StoredVector, dot, load, store
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import Performance
from limphome.dynamics.bus import Bus
from limphome.health import Condition, Health

PLANNING_S = 0.1
LEAST_DIRECT_ROLL = 0.1  # of the ailerons' authority
DUTCH_ROLL_DAMPING = 3.0  # times the usual gain against skidding
RUDDER_ROLL_GAIN = 0.45  # rolling through sideslip is slower
STALL_GAIN = 1.5
YAW_TRIM_RATE = 0.5  # of the authority a second, for each radian of sideslip
RUNWAY_ROLL_GAIN = 4.0  # to hold the upwind wing down
STEERING_GAIN, STEERING_LEAD_S = 8.0, 0.3  # of the rudder's reach, for each radian off the runway
TOLERATED_RAD = (0.2, 0.09, 0.15)  # in roll, pitch and sideslip: an error that grows past this puts a response in doubt
DEFIED_DEMAND, FULL_DEMAND, DEFYING_RADPS = 0.4, 0.8, 0.1  # at full demand, not to turn at all is defiance too
TRIM_LAG_S = 10.0
LONE_ELEVON_ROLL, ELEVON_TRIM_RATE = 0.45, 1.0  # of the authority, and per second


class FlightAutopilot(Record):
    next_plan_s: float
    stall_rad: float
    roll_per_yaw: float  # the roll that a yaw demand gives once the sideslip has settled
    yaw_damping: float  # the yaw demand that matches the airframe's own damping, for each rad/s
    yaw_trim: float
    elevon_trim: float  # the yaw demand that unloads a lone elevon
    rudder_reach: float  # the most yaw demand that the rudders can meet
    excitation_rad: float  # of the square waves that a calibration adds
    roll_shortfall_nm: float
    pitch_shortfall_nm: float
    yaw_shortfall_nm: float
    demand: StoredVector  # roll, pitch and yaw, as shares of the authority
    planned_rates_radps: StoredVector  # at the last plan
    pitch_trim: float  # the pitch loop's integral share, from before any alarm
    authority_nm_per_mps2: StoredVector  # for each unit of airspeed squared
    atmosphere: Atmosphere
    density_ratio: float  # that which `performance` and the estimate's figures are for
    performance: Performance
    estimate: FlightEstimate
    path: FlightPath
    roll_pid: Pid
    pitch_pid: Pid
    supervisor: FlightSupervisor
    allocator: Allocator


def flight_autopilot_channels(pilots: Records[FlightAutopilot], vehicle: Aircraft) -> dict[str, np.ndarray]:
    """The fields that a trace shows, by channel name."""
    axes, probes = ("roll", "pitch", "yaw"), pilots["supervisor"]["responses"]["probe"]
    commands = ("roll_command_rad", "pitch_command_rad", "airspeed_command_mps", "altitude_command_m")
    return (
        {f"{axis}_rad": pilots["estimate"]["euler_rad"][:, index] for index, axis in enumerate(axes)}
        | {f"estimated.{name}": pilots["estimate"][name] for name in ("alpha_rad", "beta_rad")}
        | {name: pilots["path"][name] for name in commands}
        | {f"{axis}_shortfall_nm": pilots[f"{axis}_shortfall_nm"] for axis in axes}
        | {
            f"{each.name}.probe_{'throttle' if each.propeller else 'rad'}": probes[:, slot]
            for slot, each in enumerate(vehicle.actuators)
        }
        | gain_channels(pilots["roll_pid"], "roll")
        | gain_channels(pilots["pitch_pid"], "pitch")
    )


@inline
def guide_aircraft(pilot: FlightAutopilot, bus: Bus, health: Records[Health], legs: Records[Leg]) -> None:
    estimate, supervisor, allocator, path = pilot.estimate, pilot.supervisor, pilot.allocator, pilot.path
    estimate_flight(estimate, bus, health)
    if bus.t_s > pilot.next_plan_s - 1e-6:
        if bus.t_s == 0:
            learn_trim(pilot, bus, 0.0)
        pilot.next_plan_s += PLANNING_S
        if pilot.atmosphere.is_standard:
            _follow_density(pilot)
        was_at_ease, supervisor.is_at_ease = supervisor.is_at_ease, True
        for slot in range(supervisor.engine_count + allocator.count):
            supervisor.is_at_ease &= health[slot].condition == Condition.HEALTHY
        if not (was_at_ease and supervisor.is_at_ease):
            _review_responses(pilot, health)
            replan_engines(supervisor, pilot.performance, health)
            replan_surfaces(supervisor, allocator)
        store(pilot.planned_rates_radps, load(estimate.rates_radps))
        if not supervisor.has_surface_fault:
            pitch_share = pilot.pitch_pid.ki * pilot.pitch_pid.integral
            pilot.pitch_trim = approach(pilot.pitch_trim, pitch_share, PLANNING_S, min(TRIM_LAG_S, bus.t_s))
        watch_flight(supervisor, estimate, path, pilot.performance, bus, PLANNING_S)
        path.roll_quickening = quickening(pilot.roll_pid)
        plan_flight(path, estimate, supervisor, pilot.performance, bus, legs, PLANNING_S)
        for slot in range(supervisor.engine_count):
            response = supervisor.responses[slot]
            response.probe = throttle_probe(health[slot], bus.t_s, slot)
            throttle = min(path.throttle, supervisor.throttle_limits[slot]) + response.probe
            bus.command[slot] = clip(command_for(response.assumed, throttle, 1.0), 0.0, 1.0)


@inline
def _follow_density(pilot: FlightAutopilot) -> None:
    """In thinner air the same dynamic pressure takes more true airspeed."""
    performance, estimate = pilot.performance, pilot.estimate
    ratio = density_ratio(pilot.atmosphere, clip(estimate.altitude_m, 0.0, 20_000.0))
    thinning, pilot.density_ratio = pilot.density_ratio / ratio, ratio
    estimate.alpha_per_load *= thinning
    estimate.beta_per_load *= thinning
    faster = math.sqrt(thinning)
    performance.stall_mps *= faster
    performance.glide_mps *= faster
    performance.glide_sink_mps *= faster
    performance.cruise_mps *= faster


@inline
def hold_attitude(pilot: FlightAutopilot, bus: Bus) -> None:
    """From the roll and pitch that are asked for, to shares of the surfaces' authority on each axis."""
    estimate, supervisor, path = pilot.estimate, pilot.supervisor, pilot.path
    airspeed_mps = max(estimate.airspeed_mps, pilot.performance.stall_mps)
    p, q, r = estimate.rates_radps[0], estimate.rates_radps[1], estimate.rates_radps[2]
    slowness = pilot.performance.cruise_mps / airspeed_mps
    roll_error = wrap(path.roll_command_rad - estimate.euler_rad[0])
    pitch_error = (path.pitch_command_rad - estimate.euler_rad[1]) * estimate.down[2]
    spare_rad = pilot.stall_rad - estimate.path_alpha_rad
    pitch_error = min(pitch_error, STALL_GAIN * spare_rad)  # never pull into a stall
    pitch_radps = q * estimate.down[2] - r * estimate.down[1]
    if path.is_on_runway:  # the wheels hold the attitude, so the loops could only wind up
        restart_pid(pilot.roll_pid)
        restart_pid(pilot.pitch_pid)
        roll_error *= RUNWAY_ROLL_GAIN
    if bus.mayday or spare_rad < 0:
        calm_pid(pilot.roll_pid, bus.dt_s)
        calm_pid(pilot.pitch_pid, bus.dt_s)
    else:
        train_pid(pilot.roll_pid, path.roll_command_rad, p, _blocked(pilot, ROLL), bus.dt_s)
        train_pid(pilot.pitch_pid, path.pitch_command_rad, pitch_radps, _blocked(pilot, PITCH), bus.dt_s)
    roll = step_pid(pilot.roll_pid, roll_error, -p, _blocked(pilot, ROLL), bus.dt_s)
    pitch = step_pid(pilot.pitch_pid, pitch_error, -pitch_radps, _blocked(pilot, PITCH), bus.dt_s)
    roll *= slowness * (RUDDER_ROLL_GAIN if supervisor.direct_roll_share < LEAST_DIRECT_ROLL else 1.0)
    # The rudder cancels the yaw damping of a steady turn, and doubles it against any other yaw.
    turn_radps = GRAVITY_MPS2 * estimate.down[1] / airspeed_mps
    skid_radps = turn_radps + estimate.specific_force_mps2[1] / airspeed_mps - r
    if supervisor.damps_dutch_roll and not supervisor.has_lone_ruddervator:
        skid_radps *= DUTCH_ROLL_DAMPING
    yaw = slowness * pilot.yaw_damping * (turn_radps + skid_radps)
    if supervisor.holds_yaw and supervisor.engine_count > 1:  # and it trims out the sideslip of uneven thrust
        pilot.yaw_trim = clip(pilot.yaw_trim + YAW_TRIM_RATE * estimate.beta_rad * bus.dt_s, -0.5, 0.5)
        yaw += pilot.yaw_trim
    if supervisor.has_lone_elevon:
        roll, yaw = _spare_lone_elevon(pilot, roll, yaw, slowness, bus.dt_s)
    else:
        pilot.elevon_trim = 0.0
    if path.is_on_runway:  # or a crosswind would swing its nose round
        off_runway_rad = wrap(path.runway_rad - estimate.euler_rad[2]) - STEERING_LEAD_S * r
        yaw = pilot.rudder_reach * clip(STEERING_GAIN * off_runway_rad, -1.0, 1.0)
    store(pilot.demand, (roll, pitch * slowness, yaw))


@inline
def _spare_lone_elevon(
    pilot: FlightAutopilot, roll: float, yaw: float, slowness: float, dt_s: float
) -> tuple[float, float]:
    """Each roll by one elevon pitches the aircraft too.

    A rudder can slowly add the sideslip against which the elevon then holds the angle that pitch needs. Without one,
    the rolls are kept gentle.
    """
    if pilot.supervisor.has_rudder:
        sign = math.copysign(1.0, pilot.supervisor.pitch_per_roll * pilot.roll_per_yaw)
        change = ELEVON_TRIM_RATE * sign * pilot.allocator.shortfall[PITCH] * dt_s
        pilot.elevon_trim = clip(pilot.elevon_trim - change, -0.3, 0.3)
        return roll - pilot.roll_per_yaw * pilot.elevon_trim, yaw + pilot.elevon_trim
    steady, most = pilot.roll_pid.ki * pilot.roll_pid.integral, LONE_ELEVON_ROLL * slowness**2
    return steady + most * math.tanh((roll - steady) / most), yaw


@inline
def _blocked(pilot: FlightAutopilot, axis: int) -> float:
    """A lone ruddervator always falls short, and only the integrator makes up for that."""
    shortfall = pilot.allocator.shortfall[axis]
    return shortfall if abs(shortfall) > 0.02 and not pilot.supervisor.has_lone_ruddervator else 0.0


@inline
def learn_trim(pilot: FlightAutopilot, bus: Bus, lag_s: float) -> None:
    """Bring the integrators towards the controls that the aircraft is already flying with."""
    roll = pitch = 0.0
    for index in range(pilot.allocator.count):
        effect, position = (pilot.supervisor.surfaces[index].effect, bus.command[pilot.supervisor.engine_count + index])
        roll, pitch = roll + effect[ROLL] * position, pitch + effect[PITCH] * position
    for pid, share in ((pilot.roll_pid, roll), (pilot.pitch_pid, pitch)):
        pid.integral = approach(pid.integral, share / max(pid.ki, 1e-9), bus.dt_s, lag_s)


@inline
def _review_responses(pilot: FlightAutopilot, health: Records[Health]) -> None:
    """When a fault is named or withdrawn, the loops forget what they had learnt of it."""
    supervisor, estimate, path, pitch_pid = pilot.supervisor, pilot.estimate, pilot.path, pilot.pitch_pid
    p, q, r = load(estimate.rates_radps)
    roll_error = wrap(path.roll_command_rad - estimate.euler_rad[0])
    pitch_error = (path.pitch_command_rad - estimate.euler_rad[1]) * estimate.down[2]
    rolls_at_once = supervisor.direct_roll_share >= LEAST_DIRECT_ROLL  # by the rudder, large errors are usual
    worsening = (
        pilot.roll_pid.start_kp * _growing_excess(roll_error, p, TOLERATED_RAD[ROLL]) * rolls_at_once,
        pitch_pid.start_kp * _growing_excess(pitch_error, q, TOLERATED_RAD[PITCH]) * supervisor.holds_pitch,
        _growing_excess(estimate.beta_rad, r, TOLERATED_RAD[YAW]),
    )
    last = pilot.planned_rates_radps
    defied = (
        _if_defied(pilot.demand[ROLL], p, last[ROLL]),
        _if_defied(pilot.demand[PITCH], q, last[PITCH]),
        worsening[YAW],
    )
    for index in range(pilot.allocator.count):
        model, slot = supervisor.surfaces[index], supervisor.engine_count + index
        response, belief = supervisor.responses[slot], health[slot]
        if belief.condition != response.told and (is_faulty(belief.condition) or is_faulty(response.told)):
            restart_pid(pilot.roll_pid)
            if model.main_axis == PITCH:
                restart_pid(pitch_pid)
                pitch_pid.integral = pilot.pitch_trim / max(pitch_pid.ki, 1e-9)
        review_surface(response, model, belief, worsening, defied, PLANNING_S)
        if supervisor.is_out_of_hand:
            undo_unless_proven(response)
    is_going_wrong = path.throttle in (0.0, 1.0) and (1 - 2 * path.throttle) * path.energy_rate_mps > SPENT_SINK_MPS
    for slot in range(supervisor.engine_count):
        review_engine(supervisor.responses[slot], health[slot], is_going_wrong, PLANNING_S)


@inline
def _growing_excess(error_rad: float, rate_radps: float, tolerated_rad: float) -> float:
    is_closing = rate_radps * math.copysign(1.0, error_rad) > tolerated_rad  # for each second
    return 0.0 if is_closing else error_rad - clip(error_rad, -tolerated_rad, tolerated_rad)


@inline
def _if_defied(demand: float, rate_radps: float, last_radps: float) -> float:
    against = -math.copysign(1.0, demand)
    rate_radps, last_radps = against * rate_radps, against * last_radps
    is_yielding = rate_radps < last_radps - 0.1 * max(abs(last_radps), DEFYING_RADPS)
    is_defied = rate_radps > (DEFYING_RADPS if abs(demand) < FULL_DEMAND else -DEFYING_RADPS) and not is_yielding
    return demand if is_defied and abs(demand) > DEFIED_DEMAND else 0.0


@inline
def command_surfaces(pilot: FlightAutopilot, bus: Bus, health: Records[Health]) -> None:
    allocator, supervisor = pilot.allocator, pilot.supervisor
    for index in range(allocator.count):
        effector, model = allocator.each[index], supervisor.surfaces[index]
        assumed = supervisor.responses[supervisor.engine_count + index].assumed
        low, high = reach_of(assumed, -model.travel_rad, model.travel_rad, 0.0)
        effector.low, effector.high = clip(-model.reach_rad, low, high), clip(model.reach_rad, low, high)
        if assumed.condition == Condition.STUCK:
            effector.low = effector.high = assumed.estimate
    roll, pitch, yaw = load(pilot.demand)
    demand = roll + pilot.roll_per_yaw * yaw, pitch, yaw
    allocate(allocator, demand if supervisor.holds_yaw else (roll, pitch, 0.0))
    for index in range(allocator.count):
        model, command = supervisor.surfaces[index], allocator.each[index].setting
        response = supervisor.responses[supervisor.engine_count + index]
        if response.assumed.condition == Condition.STUCK:  # it is asked to do its share, in case it can
            command = clip(dot(load(model.mix_rad), demand), -model.reach_rad, model.reach_rad)
        if response.told == Condition.STUCK and response.turns % 2:
            command = -command
        response.probe = surface_probe_rad(health[supervisor.engine_count + index], bus.t_s, index, model)
        if pilot.excitation_rad and not response.probe:
            command += pilot.excitation_rad * square_wave(bus.t_s, index)
        move_surface(pilot, bus, index, command_for(response.assumed, command + response.probe, 0.0))
    pressure = pilot.density_ratio * pilot.estimate.airspeed_mps**2
    pilot.roll_shortfall_nm = allocator.shortfall[ROLL] * pilot.authority_nm_per_mps2[ROLL] * pressure
    pilot.pitch_shortfall_nm = allocator.shortfall[PITCH] * pilot.authority_nm_per_mps2[PITCH] * pressure
    pilot.yaw_shortfall_nm = allocator.shortfall[YAW] * pilot.authority_nm_per_mps2[YAW] * pressure


@inline
def move_surface(pilot: FlightAutopilot, bus: Bus, index: int, command_rad: float) -> None:
    """No further or faster than its servo can follow, so that a detector can take the command at its word."""
    model, slot = pilot.supervisor.surfaces[index], pilot.supervisor.engine_count + index
    command_rad, last_rad = clip(command_rad, -model.travel_rad, model.travel_rad), bus.command[slot]
    bus.command[slot] = clip(command_rad, last_rad - model.step_rad, last_rad + model.step_rad)
