"""`kvlcc2` beside ShipMMG, with the coefficients of Yasukawa and Yoshimura (2015) typed in apart from its file."""

import math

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


@pytest.mark.parametrize("angle_deg", [35, -35])
def test_both_turning_circles_match(angle_deg):
    rudder_rad = np.sign(angle_deg) * np.minimum(RATE_RADPS * T_S, math.radians(35))
    theirs = mmg.simulate_mmg_3dof(SHIP, HULL, T_S, rudder_rad, np.full_like(T_S, RPS), u0=APPROACH_MPS, rtol=1e-8)
    ours = sea_trial(angle_deg, math.inf, 0.05)
    assert turning_circle(*ours) == pytest.approx(turning_circle(*theirs.sol(T_S)[3:6]), rel=0.01)


@pytest.mark.parametrize("angle_deg", [10, 20])
def test_the_zig_zags_overshoots_match(angle_deg):
    angle_rad, shaft = math.radians(angle_deg), np.full_like(T_S, RPS)
    *_, theirs = mmg.zigzag_test_mmg_3dof(
        SHIP, HULL, angle_rad, angle_rad, T_S, shaft, δ_rad_rate=RATE_RADPS, u0=APPROACH_MPS
    )
    *_, ours = sea_trial(angle_deg, angle_deg, 0.01)
    assert overshoots_deg(ours, angle_deg) == pytest.approx(overshoots_deg(np.array(theirs), angle_deg), abs=0.5)


def sea_trial(rudder_deg, reverse_at_deg, dt_s):
    start = limphome.trim(limphome.load_vehicle("kvlcc2", IDEAL_GEAR), APPROACH_MPS)
    trace = start.zig_zag(rudder_deg, reverse_at_deg, 100, dt_s=dt_s, shafts_radps={"propeller": RPS * math.tau})
    return trace["north_m"], trace["east_m"], trace["yaw_rad"]
