"""`kvlcc2` beside ShipMMG, with the coefficients of Yasukawa and Yoshimura (2015) typed in apart from its file."""

import math
from functools import cache

import numpy as np
import pytest

import limphome

mmg = pytest.importorskip("shipmmg.mmg_3dof")

L, D, RHO, RPS, APPROACH_MPS, RATE_RADPS = 7.0, 0.46, 1025.0, 17.95, 1.17, math.radians(15.8)
MASS, UNIT = RHO * 3.27, 0.5 * RHO * L**2 * D
SHIP = mmg.Mmg3DofBasicParams(
    *(L, 1.27, D, 0.25, 0.216, MASS, MASS * (0.25 * L) ** 2, 0.0539, 0.216 / 0.345),
    *(0.022 * UNIT, 0.223 * UNIT, 0.011 * UNIT * L**2),
    *(2.747, 1.09, 0.387, -0.5 * L, 0.312, -0.464 * L, 0.395, 0.640, -0.710, 0.50, 0.220, 0.40, -0.690),
)
HULL = mmg.Mmg3DofManeuveringParams(
    *(0.2931, -0.2753, -0.1385, 0.022, -0.040, 0.002, 0.011, 0.771),
    *(-0.315, 0.083, -1.607, 0.379, -0.391, 0.008, -0.137, -0.049, -0.030, -0.294, 0.055, -0.013),
)
T_S = np.arange(0, 100, 0.01)
IDEAL_GEAR = {"rudders.0.lag_s": 1e-6, "rudders.0.delay_s": 0}


def turning_circle(north_m, east_m, yaw_rad):
    """The advance and the tactical diameter."""
    return np.interp(math.pi / 2, abs(yaw_rad), north_m), np.interp(math.pi, abs(yaw_rad), abs(east_m))


def overshoots_deg(yaw_rad, angle_deg):
    peaks = np.flatnonzero(np.diff(np.sign(np.diff(yaw_rad[100:])))) + 101
    return np.degrees(abs(yaw_rad[peaks[:2]])) - angle_deg


def their_circle(angle_deg):
    rudder_rad = np.sign(angle_deg) * np.minimum(RATE_RADPS * T_S, math.radians(abs(angle_deg)))
    run = mmg.simulate_mmg_3dof(SHIP, HULL, T_S, rudder_rad, np.full_like(T_S, RPS), u0=APPROACH_MPS, rtol=1e-8)
    return turning_circle(*run.sol(T_S)[3:6])


def their_zig_zag(angle_deg):
    angle_rad, shaft = math.radians(angle_deg), np.full_like(T_S, RPS)
    run = mmg.zigzag_test_mmg_3dof(SHIP, HULL, angle_rad, angle_rad, T_S, shaft, δ_rad_rate=RATE_RADPS, u0=APPROACH_MPS)
    return overshoots_deg(np.array(run[-1]), angle_deg)


@cache
def approach():
    return limphome.trim(limphome.load_vehicle("kvlcc2", IDEAL_GEAR), APPROACH_MPS)


def our_circle(angle_deg):
    trace = approach().zig_zag(angle_deg, math.inf, 100, shafts_radps={"propeller": RPS * math.tau})
    return turning_circle(trace["north_m"], trace["east_m"], trace["yaw_rad"])


def our_zig_zag(angle_deg):
    trace = approach().zig_zag(angle_deg, angle_deg, 100, dt_s=0.01, shafts_radps={"propeller": RPS * math.tau})
    return overshoots_deg(trace["yaw_rad"], angle_deg)


@pytest.mark.parametrize("angle_deg", [35, -35])
def test_both_turning_circles_match(angle_deg):
    assert our_circle(angle_deg) == pytest.approx(their_circle(angle_deg), rel=0.01)


@pytest.mark.parametrize("angle_deg", [10, 20])
def test_the_zig_zags_overshoots_match(angle_deg):
    assert our_zig_zag(angle_deg) == pytest.approx(their_zig_zag(angle_deg), abs=0.5)
