"""A landing without power: glide to the site that costs least height, circle it, and turn in when low enough."""

import math
from typing import Annotated

from limphome.controllers.aircraft.estimator import FlightEstimate
from limphome.core.compiled import inline
from limphome.core.maths import GRAVITY_MPS2, clip, length, wrap
from limphome.core.records import Floats, Record
from limphome.core.vectors import angle_of
from limphome.dynamics.aircraft.performance import GLIDING_BANK_RAD, Performance

MAX_SITES = 16
CIRCLE_TURN_RADII = 3.5
HEIGHT_MARGIN = 1.3  # extra speed sheds spare height on the final approach, and nothing makes up for too little
TOUCHDOWN_SINK_MPS = 1.2
HOPELESS_SHARE, SPARE_SHARE = 0.7, 1.4  # of the height that a site needs: in between, each second counts
LEAST_GLIDE_S = 15.0  # to turn into the wind and settle


class Landing(Record):
    north_m: float  # the chosen site
    east_m: float
    side: float  # 1 to circle it anticlockwise, or -1
    is_short: bool  # whether it has no height to spare
    is_final: bool  # whether it has turned in
    site_count: int
    sites_m: Annotated[Floats, MAX_SITES, 2]


@inline
def _turn_radius_m(airspeed_mps: float) -> float:
    return airspeed_mps**2 / (GRAVITY_MPS2 * math.tan(GLIDING_BANK_RAD))


@inline
def _time_to_reach(estimate: FlightEstimate, north_m: float, east_m: float, airspeed_mps: float) -> float:
    """Straight through the wind, and a share of the time to turn towards it."""
    north_m, east_m = north_m - estimate.north_m, east_m - estimate.east_m
    distance_m = max(length(north_m, east_m), 1e-3)
    following = (estimate.wind_mps[0] * north_m + estimate.wind_mps[1] * east_m) / distance_m
    crossing = (estimate.wind_mps[1] * north_m - estimate.wind_mps[0] * east_m) / distance_m
    ground_mps = max(following + math.sqrt(max(airspeed_mps**2 - crossing**2, 0.0)), 1.0)
    turn_rad = abs(wrap(angle_of(east_m, north_m) - angle_of(estimate.velocity_mps[1], estimate.velocity_mps[0])))
    return distance_m / ground_mps + (turn_rad - math.sin(turn_rad)) * _turn_radius_m(airspeed_mps) / airspeed_mps


@inline
def _nearest_site(landing: Landing, estimate: FlightEstimate, airspeed_mps: float) -> tuple[float, float, float]:
    """The time to the site that can be reached soonest, and its place."""
    nearest = math.inf, 0.0, 0.0
    for index in range(landing.site_count):
        north_m, east_m = landing.sites_m[index, 0], landing.sites_m[index, 1]
        time_s = _time_to_reach(estimate, north_m, east_m, airspeed_mps)
        if time_s < nearest[0]:
            nearest = time_s, north_m, east_m
    return nearest


@inline
def can_wait(landing: Landing, estimate: FlightEstimate, performance: Performance) -> bool:
    """Whether it can glide on along the route for now, at no cost to its landing."""
    aloft_s = estimate.altitude_m / performance.glide_sink_mps
    needed_s = _nearest_site(landing, estimate, performance.glide_mps)[0]
    return aloft_s > LEAST_GLIDE_S and not HOPELESS_SHARE * needed_s < aloft_s < SPARE_SHARE * needed_s


@inline
def choose_site(landing: Landing, estimate: FlightEstimate, airspeed_mps: float) -> None:
    _, landing.north_m, landing.east_m = _nearest_site(landing, estimate, airspeed_mps)
    landing.is_final = False
    north_m, east_m = landing.north_m - estimate.north_m, landing.east_m - estimate.east_m
    landing.side = math.copysign(1.0, estimate.velocity_mps[1] * north_m - estimate.velocity_mps[0] * east_m)


@inline
def guide_landing(
    landing: Landing, estimate: FlightEstimate, glide_mps: float, sink_mps: float
) -> tuple[float, float, float]:
    """The course to fly, its rate of turn, and the sink rate that meets the site: negative for the flattest glide."""
    if landing.site_count == 0:  # into the wind, unless there is none to speak of
        is_calm = length(estimate.wind_mps[0], estimate.wind_mps[1]) < 1
        towards = estimate.velocity_mps if is_calm else estimate.wind_mps
        return angle_of(towards[1], towards[0]) + (0.0 if is_calm else math.pi), 0.0, -1.0
    north_m, east_m = landing.north_m - estimate.north_m, landing.east_m - estimate.east_m
    bearing_rad, distance_m = angle_of(east_m, north_m), length(north_m, east_m)
    time_s = _time_to_reach(estimate, landing.north_m, landing.east_m, glide_mps)
    radius_m = CIRCLE_TURN_RADII * _turn_radius_m(glide_mps)
    is_low = landing.is_short = estimate.altitude_m < HEIGHT_MARGIN * sink_mps * time_s + 1
    landing.is_final |= is_low and distance_m < 1.3 * radius_m
    if landing.is_final:
        closing_mps = (estimate.velocity_mps[0] * north_m + estimate.velocity_mps[1] * east_m) / max(distance_m, 1e-3)
        has_passed = closing_mps < 0 and distance_m < 0.5 * radius_m
        return bearing_rad, 0.0, math.inf if has_passed else estimate.altitude_m / max(time_s - 0.5, 0.3)
    if is_low:
        return bearing_rad, 0.0, -1.0
    outside = clip((distance_m - radius_m) / (0.7 * radius_m), -1.0, 1.0)
    ground_mps = length(estimate.velocity_mps[0], estimate.velocity_mps[1])
    turn_radps = -landing.side * (1 - abs(outside)) * ground_mps / radius_m
    return bearing_rad + landing.side * math.pi / 2 * (1 - outside), turn_radps, -1.0
