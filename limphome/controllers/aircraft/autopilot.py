"""The aircraft's autopilot: path following, energy control, roll and pitch ANN-PIDs, and allocation.

The throttle sets the total energy, and pitch shares it between height and speed: it holds the height while the
speed allows, and the speed when it does not. With no pitch control left, the throttle holds the height alone.
"""

import math

import numpy as np

from limphome.controllers.aircraft.estimator import FlightEstimate, estimate_flight
from limphome.controllers.aircraft.path import FlightPath, plan_flight
from limphome.controllers.aircraft.supervisor import PITCH, ROLL, YAW, FlightSupervisor, replan_flight, watch_flight
from limphome.controllers.allocation import Allocator, allocate
from limphome.controllers.ann_pid import Pid, gain_channels, restart_pid, step_pid
from limphome.controllers.guidance import Leg
from limphome.controllers.readings import beliefs_digest, command_for, reach_of
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, approach, clip, wrap
from limphome.core.records import Record, Records
from limphome.core.vectors import StoredVector, load, store
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.file import Aircraft
from limphome.dynamics.aircraft.performance import Performance
from limphome.dynamics.bus import Bus
from limphome.health import Condition, Health

PLANNING_S = 0.1
RUDDER_ROLL_GAIN = 0.3  # rolling through sideslip is slower
YAW_TRIM_RATE = 0.5  # of the authority a second, for each radian of sideslip
RUNWAY_ROLL_GAIN = 4.0  # to hold the upwind wing down
STEERING_GAIN, STEERING_LEAD_S = 8.0, 0.3  # of the rudder's reach, for each radian off the runway
DOUBTFUL_ROLL, DOUBTFUL_ROLL_GAIN = 0.45, 2.0
PROBE_RAD, PROBE_S = math.radians(2.5), 0.4
MIRRORED_PROBE_RAD = math.radians(8)  # a sound pair of ailerons that move together cancel, so they can move far


class FlightAutopilot(Record):
    next_plan_s: float
    stall_rad: float
    roll_per_yaw: float  # the roll that a yaw demand gives once the sideslip has settled
    yaw_damping: float  # the yaw demand that matches the airframe's own damping, for each rad/s
    yaw_trim: float
    rudder_reach: float  # the most yaw demand that the rudders can meet
    excitation_rad: float  # of the square waves that a calibration adds
    roll_shortfall_nm: float
    pitch_shortfall_nm: float
    yaw_shortfall_nm: float
    demand: StoredVector  # roll, pitch and yaw, as shares of the authority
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
    axes = ("roll", "pitch", "yaw")
    commands = ("roll_command_rad", "pitch_command_rad", "airspeed_command_mps", "altitude_command_m")
    return (
        {f"{axis}_rad": pilots["estimate"]["euler_rad"][:, index] for index, axis in enumerate(axes)}
        | {f"estimated.{name}": pilots["estimate"][name] for name in ("alpha_rad", "beta_rad")}
        | {name: pilots["path"][name] for name in commands}
        | {f"{axis}_shortfall_nm": pilots[f"{axis}_shortfall_nm"] for axis in axes}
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
        beliefs = beliefs_digest(health, supervisor.engine_count + allocator.count)
        if beliefs != supervisor.beliefs:
            supervisor.beliefs = beliefs
            _reallocate(pilot, bus, health)
        watch_flight(supervisor, estimate, path, bus, PLANNING_S)
        plan_flight(path, estimate, supervisor, pilot.performance, bus, legs, PLANNING_S)
        for slot in range(supervisor.engine_count):
            throttle = min(path.throttle, supervisor.throttle_limits[slot])
            bus.command[slot] = clip(command_for(health[slot], throttle, 1.0), 0.0, 1.0)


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
    estimate, supervisor, allocator, path = pilot.estimate, pilot.supervisor, pilot.allocator, pilot.path
    airspeed_mps = max(estimate.airspeed_mps, pilot.performance.stall_mps)
    p, q, r = estimate.rates_radps[0], estimate.rates_radps[1], estimate.rates_radps[2]
    slowness = pilot.performance.cruise_mps / airspeed_mps
    roll_error = wrap(path.roll_command_rad - estimate.euler_rad[0])
    pitch_error = (path.pitch_command_rad - estimate.euler_rad[1]) * estimate.down[2]
    pitch_error = min(pitch_error, 2 * (pilot.stall_rad - estimate.path_alpha_rad))  # never pull into a stall
    pitch_radps = q * estimate.down[2] - r * estimate.down[1]
    if path.is_on_runway:  # the wheels hold the attitude, so the loops could only wind up
        restart_pid(pilot.roll_pid)
        restart_pid(pilot.pitch_pid)
        roll_error *= RUNWAY_ROLL_GAIN
    roll = step_pid(pilot.roll_pid, roll_error, -p, _blocked(allocator, ROLL), bus.dt_s)
    pitch = step_pid(pilot.pitch_pid, pitch_error, -pitch_radps, _blocked(allocator, PITCH), bus.dt_s)
    roll *= slowness * (RUDDER_ROLL_GAIN if supervisor.direct_roll_share < 0.1 else 1.0)
    # The rudder cancels the yaw damping of a steady turn, and doubles it against any other yaw.
    turn_radps = GRAVITY_MPS2 * estimate.down[1] / airspeed_mps
    skid_radps = turn_radps + estimate.specific_force_mps2[1] / airspeed_mps - r
    yaw = slowness * pilot.yaw_damping * (turn_radps + skid_radps) if supervisor.holds_yaw else 0.0
    if supervisor.holds_yaw and supervisor.engine_count > 1:  # and it trims out the sideslip of uneven thrust
        pilot.yaw_trim = clip(pilot.yaw_trim + YAW_TRIM_RATE * estimate.beta_rad * bus.dt_s, -0.5, 0.5)
        yaw += pilot.yaw_trim
    if path.is_on_runway:  # or a crosswind would swing its nose round
        off_runway_rad = wrap(path.runway_rad - estimate.euler_rad[2]) - STEERING_LEAD_S * r
        yaw = pilot.rudder_reach * clip(STEERING_GAIN * off_runway_rad, -1.0, 1.0)
    store(pilot.demand, (roll, pitch * slowness, yaw))


@inline
def _blocked(allocator: Allocator, axis: int) -> float:
    return allocator.shortfall[axis] if abs(allocator.shortfall[axis]) > 0.02 else 0.0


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
def _reallocate(pilot: FlightAutopilot, bus: Bus, health: Records[Health]) -> None:
    """Take in the new beliefs. What the roll loop had learnt of a fault, the allocator now knows."""
    supervisor, had_fault = pilot.supervisor, pilot.supervisor.has_surface_fault
    replan_flight(supervisor, pilot.allocator, pilot.performance, bus, health)
    if supervisor.has_surface_fault and not had_fault:
        restart_pid(pilot.roll_pid)


@inline
def command_surfaces(pilot: FlightAutopilot, bus: Bus, health: Records[Health]) -> None:
    allocator, first = pilot.allocator, pilot.supervisor.engine_count
    for index in range(allocator.count):
        effector, model = allocator.each[index], pilot.supervisor.surfaces[index]
        low, high = reach_of(health[first + index], -model.travel_rad, model.travel_rad, 0.0)
        effector.low, effector.high = clip(-model.reach_rad, low, high), clip(model.reach_rad, low, high)
        if health[first + index].condition == Condition.STUCK:
            effector.low = effector.high = clip(health[first + index].estimate, -model.travel_rad, model.travel_rad)
    roll, pitch, yaw = load(pilot.demand)
    if pilot.supervisor.doubts_ailerons:  # ask for more than they can give, so that the rudder joins in
        roll += DOUBTFUL_ROLL_GAIN * (roll - clip(roll, -DOUBTFUL_ROLL, DOUBTFUL_ROLL))
    allocate(allocator, (roll + pilot.roll_per_yaw * yaw, pitch, yaw))
    for index in range(allocator.count):
        model, command = pilot.supervisor.surfaces[index], allocator.each[index].setting
        is_suspect = health[first + index].condition == Condition.SUSPECT
        if is_suspect and model.is_mirrored:
            command += MIRRORED_PROBE_RAD * square_wave(bus.t_s, 0)
        elif is_suspect:
            command += PROBE_RAD * square_wave(bus.t_s, index + 1)
        elif pilot.excitation_rad:
            command += pilot.excitation_rad * square_wave(bus.t_s, index)
        move_surface(pilot, bus, index, command_for(health[first + index], command, 0.0))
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


@inline
def square_wave(t_s: float, index: int) -> float:
    """±1, with a period and phase for each surface that its neighbours' waves are orthogonal to."""
    half_periods = (t_s + 1e-6) / (PROBE_S * (1 + index // 2 % 3)) + index % 2 / 2
    return 1.0 if int(half_periods) % 2 else -1.0
