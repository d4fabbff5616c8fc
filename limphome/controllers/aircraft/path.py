"""The aircraft's outer loops: from the route, or a landing, to bank, pitch and throttle."""

import math

from limphome.controllers.aircraft.estimator import FlightEstimate, speeding_up_mps2
from limphome.controllers.aircraft.landing import (
    TOUCHDOWN_SINK_MPS,
    Landing,
    choose_site,
    guide_landing,
)
from limphome.controllers.aircraft.supervisor import FlightSupervisor
from limphome.controllers.guidance import Action, Leg, RouteProgress, is_circling, point_ahead, point_round, track
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, approach, clip, length, wrap
from limphome.core.records import Record, Records
from limphome.core.vectors import angle_of
from limphome.dynamics.aircraft.performance import GLIDING_BANK_RAD, Performance, climb_limits_mps
from limphome.dynamics.bus import Bus, Mayday

LOOKAHEAD_S, LOOKAHEAD_UP_TO_MPS = 3.0, 17.0  # any faster, and it grows with the radius of a turn
FLARE_M, FLARE_S = 4.0, 3.0  # the flare starts at that height, or that long before the ground if that is sooner
BANK_RAD, STEEPEST_BANK_RAD = math.radians(38), math.radians(55)
LONE_ELEVON_BANK_RAD = math.radians(29)
BANK_RATE_RADPS, GLIDING_BANK_RATE_RADPS = 1.0, 0.5
HEIGHT_LAG_S, SPEED_LAG_S, TRIM_LAG_S = 2.5, 1.5, 6.0
STEEPEST_PITCH_RAD = math.radians(25)
# With no pitch control: the phugoid's damping (per second), the gain on climb rate, and the climb that a turn's
# extra load is worth, as a share of the speed.
PHUGOID_DAMPING, CLIMB_GAIN, TURN_COST = 1.0, 0.8, 0.16
THRUST_LEAD_S = 0.33  # makes up for some of the lag of the thrust
SLIP_S, LASTING_SLIP_S = 0.6, 2.2  # the second, since banking against each swing would feed the Dutch roll
ZOOM_LOAD = 1.6
STEEP_DIVE = 0.7  # the sine of a dive to which thrust would only add
RECOVERY_CLIMB_MPS = 0.5
POWER_TEST_S, POWER_TEST_EVERY_S = 3.0, 9.0  # in a glide, to see whether a weak engine has picked up
APPROACH_SPEED = 1.15  # times the gliding speed, which leaves a margin for the gusts near the ground
# At its starting gains the roll loop lags and overshoots. These shares of the lookahead and the bank allow for that.
ROLL_LAG_SHARE, ROLL_OVERSHOOT_SHARE = 0.1, 0.13
LOOKAHEAD_RADII = 1.5  # the most on a circle
PLANNED_SINK_MPS, FLARE_RATE_PER_S = 0.6, 0.6  # of a landing under power: at the ground, and more for each metre up
ROTATION_SPEED, SPOOL_UP_S = 1.3, 1.5  # times the stall speed; a throttle opened at once would roll it with its torque
LEAST_CLIMB_RAD, CLIMB_OUT_PITCH_RAD = math.radians(3), math.radians(13)


class Lead(Record):
    """Another autopilot's roll and pitch, which stand in for those that the route would ask for."""

    is_on: bool
    roll_rad: float
    pitch_rad: float


class FlightPath(Record):
    route_speed_mps: float
    roll_command_rad: float
    roll_quickening: float  # the share of its lag that the roll loop has learnt away
    pitch_command_rad: float
    airspeed_command_mps: float
    altitude_command_m: float
    throttle: float
    throttle_trim: float  # the energy loop's integrator
    pitch_trim_rad: float  # the climb loop's integrator
    settled_mps: float  # the airspeed, low-pass filtered, as are the next five
    pitching_radps: float
    side_force_mps2: float
    lift_mps2: float
    energy_rate_mps: float  # of total energy, as a climb rate
    glide_sink_mps: float
    runway_rad: float  # the heading to hold on the ground
    clear_m: float  # the height at which a take-off ends
    is_taking_off: bool
    is_on_runway: bool
    is_landing: bool
    progress: RouteProgress
    landing: Landing
    lead: Lead


@inline
def plan_flight(
    path: FlightPath,
    estimate: FlightEstimate,
    supervisor: FlightSupervisor,
    performance: Performance,
    bus: Bus,
    legs: Records[Leg],
    dt_s: float,
) -> None:
    airspeed_mps, climb_mps = max(estimate.airspeed_mps, 1.0), -estimate.velocity_mps[2]
    path.energy_rate_mps = approach(
        path.energy_rate_mps, climb_mps + airspeed_mps * speeding_up_mps2(estimate) / GRAVITY_MPS2, dt_s, 0.5
    )
    slip_lag_s = LASTING_SLIP_S if supervisor.damps_dutch_roll else SLIP_S
    path.side_force_mps2 = approach(path.side_force_mps2, estimate.specific_force_mps2[1], dt_s, slip_lag_s)
    path.lift_mps2 = approach(path.lift_mps2, -estimate.specific_force_mps2[2], dt_s, 0.3)
    pitching_radps = estimate.rates_radps[1] * estimate.down[2] - estimate.rates_radps[2] * estimate.down[1]
    path.pitching_radps = approach(path.pitching_radps, pitching_radps, dt_s, 0.2)
    path.is_taking_off &= estimate.altitude_m < path.clear_m
    path.is_landing &= bus.mayday == Mayday.NO_THRUST
    if bus.mayday:
        turn_radps, bank_rad, wanted_climb_mps, slowest_mps = _land(path, estimate, supervisor, performance, bus, dt_s)
    else:
        turn_radps, wanted_climb_mps = _follow_route(path, estimate, supervisor, performance, legs, dt_s)
        usual_rad = BANK_RAD * (1 + ROLL_OVERSHOOT_SHARE * path.roll_quickening)
        bank_rad = usual_rad if airspeed_mps > 1.15 * performance.glide_mps else GLIDING_BANK_RAD
        if legs[path.progress.leg].action == Action.LAND:  # keep a wing tip off the ground
            bank_rad *= clip(estimate.altitude_m / (2 * FLARE_M), 0.25, 1.0)
        slowest_mps = min(0.95 * performance.glide_mps, path.airspeed_command_mps - 0.5)
        _set_throttle(path, estimate, supervisor, performance, wanted_climb_mps, dt_s)
    if path.lead.is_on and not bus.mayday:
        turning_rad = path.lead.roll_rad if supervisor.holds_pitch else clip(path.lead.roll_rad, -bank_rad, bank_rad)
        path.pitch_command_rad = path.lead.pitch_rad + _pitch_lost_to_slip(estimate)
    else:
        ground_mps = length(estimate.velocity_mps[0], estimate.velocity_mps[1])
        turning_rad = clip(angle_of(turn_radps * ground_mps, GRAVITY_MPS2), -bank_rad, bank_rad)
        _set_pitch(path, estimate, performance, wanted_climb_mps, slowest_mps, dt_s)
    _set_bank(path, estimate, supervisor, turning_rad, dt_s)
    if path.is_taking_off:
        _take_off(path, estimate, performance, bus, legs, dt_s)
    else:
        path.is_on_runway = False


@inline
def _take_off(
    path: FlightPath, estimate: FlightEstimate, performance: Performance, bus: Bus, legs: Records[Leg], dt_s: float
) -> None:
    """Run along the first leg until it is fast enough, then climb as steeply as the speed allows."""
    path.throttle, path.throttle_trim = min(bus.t_s / SPOOL_UP_S, 1.0), 0.0
    path.is_on_runway &= estimate.airspeed_mps < ROTATION_SPEED * performance.stall_mps
    north_m, east_m, _ = point_ahead(path.progress, legs, 2 * LOOKAHEAD_S * performance.stall_mps)
    path.runway_rad = angle_of(east_m - estimate.east_m, north_m - estimate.north_m)
    _set_pitch(path, estimate, performance, climb_limits_mps(performance)[1], 0.95 * performance.glide_mps, dt_s)
    least_rad = _level_alpha_rad(estimate, max(estimate.airspeed_mps, performance.stall_mps)) + LEAST_CLIMB_RAD
    climbing_rad = min(max(path.pitch_command_rad, least_rad), CLIMB_OUT_PITCH_RAD)
    path.pitch_command_rad, path.pitch_trim_rad = 0.0 if path.is_on_runway else climbing_rad, 0.0


@inline
def lookahead_m(ground_mps: float) -> float:
    return LOOKAHEAD_S * ground_mps * max(ground_mps / LOOKAHEAD_UP_TO_MPS, 1.0)


@inline
def leg_airspeed_mps(leg: Leg, performance: Performance) -> float:
    """A landing is flown no faster than its approach speed."""
    return min(leg.speed_mps, APPROACH_SPEED * performance.glide_mps) if leg.action == Action.LAND else leg.speed_mps


@inline
def _follow_route(
    path: FlightPath,
    estimate: FlightEstimate,
    supervisor: FlightSupervisor,
    performance: Performance,
    legs: Records[Leg],
    dt_s: float,
) -> tuple[float, float]:
    """The rate of turn onto an arc through a point ahead (Park, Deyst and How 2004), and the climb rate."""
    ground_mps = max(length(estimate.velocity_mps[0], estimate.velocity_mps[1]), 0.5 * performance.glide_mps)
    progress, ahead_m = path.progress, lookahead_m(ground_mps) * (1 - ROLL_LAG_SHARE * path.roll_quickening)
    track(progress, legs, (estimate.north_m, estimate.east_m, estimate.altitude_m), ahead_m, dt_s)
    leg = legs[progress.leg]
    north_m, east_m, _ = point_ahead(progress, legs, ahead_m)
    if is_circling(progress, leg, estimate.north_m, estimate.east_m):
        ahead_m = min(ahead_m, LOOKAHEAD_RADII * abs(leg.radius_m))
        north_m, east_m = point_round(progress, abs(leg.radius_m), ahead_m / leg.radius_m)
    turn_radps = _turn_towards(
        estimate, angle_of(east_m - estimate.east_m, north_m - estimate.north_m), 2 * ground_mps / ahead_m
    )
    path.route_speed_mps = leg_airspeed_mps(leg, performance)
    path.altitude_command_m = point_ahead(path.progress, legs, 0.0)[2]
    coming_altitude_m = point_ahead(path.progress, legs, HEIGHT_LAG_S * ground_mps)[2]
    path.airspeed_command_mps = (
        min(path.route_speed_mps, 1.04 * performance.glide_mps) if supervisor.is_slow else path.route_speed_mps
    )
    climb_mps = (coming_altitude_m - estimate.altitude_m) / HEIGHT_LAG_S
    most_sink_mps, most_climb_mps = climb_limits_mps(performance)
    if leg.action == Action.CLIMB:  # with all the power that there is, and through its altitude
        most_climb_mps = performance.best_climb_mps
        climb_mps = math.copysign(max(abs(climb_mps), most_climb_mps / 2), leg.climb)
    elif leg.action == Action.LAND:  # down the slope, which does not level off, and then the flare
        below_m = progress.altitude_m + progress.along_m * progress.climb - estimate.altitude_m
        climb_mps = progress.climb * ground_mps + below_m / HEIGHT_LAG_S
        most_sink_mps = min(most_sink_mps, PLANNED_SINK_MPS + FLARE_RATE_PER_S * max(estimate.altitude_m, 0.0))
        climb_mps = climb_mps if max(progress.along_m, 0.0) < progress.length_m else -most_sink_mps
    return turn_radps, clip(climb_mps, -most_sink_mps, most_climb_mps)


@inline
def _turn_towards(estimate: FlightEstimate, course_rad: float, gain_per_s: float) -> float:
    off_course_rad = wrap(course_rad - angle_of(estimate.velocity_mps[1], estimate.velocity_mps[0]))
    return gain_per_s * clip(off_course_rad, -1.2, 1.2)


@inline
def _land(
    path: FlightPath,
    estimate: FlightEstimate,
    supervisor: FlightSupervisor,
    performance: Performance,
    bus: Bus,
    dt_s: float,
) -> tuple[float, float, float, float]:
    """The rate of turn, the bank allowed, the climb rate and the least speed. It also sets the throttle."""
    if not path.is_landing and bus.mayday == Mayday.NO_THRUST:
        path.is_landing, path.glide_sink_mps = True, performance.glide_sink_mps
        choose_site(path.landing, estimate, performance.glide_mps)
    path.airspeed_command_mps = performance.glide_mps
    height_m = max(estimate.altitude_m, 0.0)
    gentlest_mps = TOUCHDOWN_SINK_MPS + 0.4 * height_m
    flare = max(1 - height_m / max(FLARE_M, FLARE_S * path.glide_sink_mps), 0.0)
    slowest_mps = (1 - flare) * performance.glide_mps + flare * 1.25 * performance.stall_mps
    if bus.mayday == Mayday.NO_CONTROL:  # wings level, and it comes down only if it cannot climb
        _set_throttle(path, estimate, supervisor, performance, RECOVERY_CLIMB_MPS, dt_s)
        return 0.0, 0.0, RECOVERY_CLIMB_MPS, slowest_mps
    path.altitude_command_m = estimate.altitude_m
    course_rad, turn_radps, sink_mps = guide_landing(path.landing, estimate, performance.glide_mps, path.glide_sink_mps)
    if not path.landing.is_final:
        path.glide_sink_mps = approach(path.glide_sink_mps, max(-path.energy_rate_mps, 0.3), dt_s, 15.0)
    if path.landing.is_final:  # any thrust that is left helps it to the site
        _set_throttle(path, estimate, supervisor, performance, -min(sink_mps, gentlest_mps), dt_s)
    else:  # an engine that has stopped is asked for thrust all the way
        wants_thrust = supervisor.has_stuck_engine or path.landing.is_short
        path.throttle, path.throttle_trim = 1.0 * (wants_thrust or bus.t_s % POWER_TEST_EVERY_S < POWER_TEST_S), 0.0
    if sink_mps < 0:
        sink_mps = path.glide_sink_mps - _climb_from_spare_speed(estimate, performance.glide_mps)
    bank_rad = GLIDING_BANK_RAD * max(1 - flare, 0.25)
    return (turn_radps + _turn_towards(estimate, course_rad, 0.9), bank_rad, -min(sink_mps, gentlest_mps), slowest_mps)


@inline
def _set_bank(
    path: FlightPath, estimate: FlightEstimate, supervisor: FlightSupervisor, turning_rad: float, dt_s: float
) -> None:
    """Bank for the turn, and against the side force of any lasting sideslip."""
    if supervisor.has_lone_elevon and not supervisor.has_rudder:
        turning_rad = clip(turning_rad, -LONE_ELEVON_BANK_RAD, LONE_ELEVON_BANK_RAD)
    wanted_rad = clip(
        turning_rad - clip(path.side_force_mps2 / GRAVITY_MPS2, -0.6, 0.6), -STEEPEST_BANK_RAD, STEEPEST_BANK_RAD
    )
    if path.is_taking_off:  # on the ground the side force is the wheels', and banking would tip it over
        wanted_rad *= estimate.altitude_m / (2 * path.clear_m)
    if not supervisor.holds_pitch and not supervisor.has_lone_elevon:
        # Stuck nose up, it would zoom and stall: tilt the spare lift aside until the speed has gone.
        spare = path.lift_mps2 / GRAVITY_MPS2 * (1 + 2 * max(-estimate.down[0] - 0.3, 0.0))
        if spare > ZOOM_LOAD and estimate.euler_rad[1] > max(0.2, path.pitch_command_rad + 0.1):
            wanted_rad = math.copysign(min(math.acos(1 / spare), 1.15), estimate.euler_rad[0])
    step_rad = (
        (GLIDING_BANK_RATE_RADPS if path.is_landing else BANK_RATE_RADPS) * dt_s * (1 if supervisor.holds_pitch else 3)
    )
    path.roll_command_rad += clip(wanted_rad - path.roll_command_rad, -step_rad, step_rad)


@inline
def _set_throttle(
    path: FlightPath,
    estimate: FlightEstimate,
    supervisor: FlightSupervisor,
    performance: Performance,
    climb_mps: float,
    dt_s: float,
) -> None:
    """Ask for the rate of total energy, as a climb rate, that the height and the speed need together."""
    airspeed_mps = max(estimate.airspeed_mps, performance.stall_mps)
    path.settled_mps = approach(path.settled_mps, airspeed_mps, dt_s, TRIM_LAG_S)
    climb_error_mps = climb_mps + estimate.velocity_mps[2]
    if supervisor.holds_pitch:
        steady_mps = path.airspeed_command_mps
        speeding_up_mps = airspeed_mps / GRAVITY_MPS2 * (steady_mps - airspeed_mps) / SPEED_LAG_S
        energy_mps, error_mps = climb_mps + speeding_up_mps, climb_error_mps + speeding_up_mps
    else:  # the elevator sets the speed, and a rising nose means speed beyond that, which is the phugoid
        steady_mps = path.airspeed_command_mps = path.settled_mps
        spare_mps = path.pitching_radps * airspeed_mps**2 / (2 * GRAVITY_MPS2)
        if supervisor.has_lone_elevon:  # each roll moves the nose too
            spare_mps = 0.9 * (estimate.airspeed_mps - steady_mps + THRUST_LEAD_S * speeding_up_mps2(estimate))
        turning_mps = TURN_COST * airspeed_mps * (1 / max(math.cos(path.roll_command_rad), 0.5) - 1)
        damping_mps = PHUGOID_DAMPING * steady_mps / GRAVITY_MPS2 * spare_mps
        energy_mps = 0.75 * climb_mps + CLIMB_GAIN * climb_error_mps + turning_mps - damping_mps
        error_mps = climb_error_mps / 2
    per_mps = (1 - performance.level_throttle) / performance.best_climb_mps
    faster = (steady_mps - performance.glide_mps) / max(performance.cruise_mps - performance.glide_mps, 1.0)
    level = performance.level_throttle + faster * (performance.cruise_throttle - performance.level_throttle)
    wanted = level + per_mps * energy_mps + path.throttle_trim
    is_diving = (
        estimate.down[0] > STEEP_DIVE and airspeed_mps > performance.cruise_mps
    )  # a spin is slow, and needs power
    path.throttle = 0.0 if is_diving and supervisor.has_surface_fault else clip(wanted, 0.0, 1.0)
    if (wanted - path.throttle) * error_mps <= 0:
        path.throttle_trim = clip(path.throttle_trim + per_mps * error_mps * dt_s / TRIM_LAG_S, -0.5, 0.6)


@inline
def _set_pitch(
    path: FlightPath,
    estimate: FlightEstimate,
    performance: Performance,
    climb_mps: float,
    slowest_mps: float,
    dt_s: float,
) -> None:
    airspeed_mps = max(estimate.airspeed_mps, performance.stall_mps)
    climb_mps = min(climb_mps, path.energy_rate_mps + _climb_from_spare_speed(estimate, slowest_mps))
    error_rad = (climb_mps + estimate.velocity_mps[2]) / airspeed_mps
    alpha_rad = _level_alpha_rad(estimate, airspeed_mps)
    slipping_rad = _pitch_lost_to_slip(estimate)
    wanted_rad = climb_mps / airspeed_mps + alpha_rad + slipping_rad + 0.5 * error_rad + path.pitch_trim_rad
    path.pitch_command_rad = clip(wanted_rad, -STEEPEST_PITCH_RAD, STEEPEST_PITCH_RAD)
    path.pitch_trim_rad = clip(path.pitch_trim_rad + error_rad * dt_s / TRIM_LAG_S * 2, -0.12, 0.12)


@inline
def _level_alpha_rad(estimate: FlightEstimate, airspeed_mps: float) -> float:
    return estimate.alpha_at_no_lift_rad + estimate.alpha_per_load * GRAVITY_MPS2 / airspeed_mps**2


@inline
def _pitch_lost_to_slip(estimate: FlightEstimate) -> float:
    """By how much a banked sideslip puts the path below the nose."""
    return estimate.beta_rad * estimate.down[1]


@inline
def _climb_from_spare_speed(estimate: FlightEstimate, wanted_mps: float) -> float:
    return (
        (estimate.airspeed_mps - wanted_mps)
        * max(estimate.airspeed_mps, 0.5 * wanted_mps)
        / (GRAVITY_MPS2 * SPEED_LAG_S)
    )
