import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import fsolve

from limphome import load_vehicle
from limphome.core.compiled import kernel
from limphome.dynamics.boat.physics import BoatState, set_up_boat, step_boat
from limphome.dynamics.bus import Bus
from limphome.dynamics.faults import Fault
from limphome.dynamics.weather import SeaWeather

KNOT_MPS = 1852 / 3600
NO_WINDAGE = {"hull.frontal_windage_m2": 0, "hull.side_windage_m2": 0}
STATE = ["north_m", "east_m", "yaw_rad", "surge_mps", "sway_mps", "yaw_rate_radps"]


@kernel
def _sail(boats, buses, ticks):
    for _ in range(ticks):
        step_boat(boats[0], buses[0])
        buses[0].t_s += buses[0].dt_s


class OpenLoop:
    def __init__(self, name, overrides=None, dt_s=0.05, faults=(), **weather):
        self._boats, self._buses = np.zeros(1, BoatState.dtype), np.zeros(1, Bus.dtype)
        self.boat, self._buses["dt_s"] = self._boats[0], dt_s
        self.shafts = self.boat["actuators"]["each"]
        faults = [Fault(**fault) for fault in faults]
        set_up_boat(self.boat, load_vehicle(name, overrides), SeaWeather(**weather), faults, 1, 0.0, dt_s)

    def sail(self, duration_s, *commands_radps):
        self._buses["command"][0, : len(commands_radps)] = commands_radps
        _sail(self._boats, self._buses, round(duration_s / self._buses["dt_s"][0]))
        return self.boat


def otter_rates(state, port_n, starboard_n):
    """The published reduced model, written apart from the simulator."""
    _, _, yaw, u, v, r = state
    mass = np.array([[85.5, 0, 0], [0, 162.5, 12.25], [0, 12.25, 42.65]])
    coriolis = np.array([[0, 0, -162.5 * v - 12.25 * r], [0, 0, 85.5 * u], [162.5 * v + 12.25 * r, -85.5 * u, 0]])
    damping = np.diag([77.55, 162.5, 42.65 * (1 + 10 * abs(r))])
    effort = np.array([port_n + starboard_n, 0, 0.395 * (port_n - starboard_n)])
    accelerations = np.linalg.solve(mass, effort - (coriolis + damping) @ [u, v, r])
    return [u * math.cos(yaw) - v * math.sin(yaw), u * math.sin(yaw) + v * math.cos(yaw), r, *accelerations]


@pytest.mark.parametrize(("name", "knots"), [("usv-3m", 4), ("otter", 6)])
def test_top_speed_is_the_published_one(name, knots):
    assert OpenLoop(name).sail(10, 1e3, 1e3)["surge_mps"] == pytest.approx(knots * KNOT_MPS, rel=0.015)


def test_thrust_follows_the_papers_equation_7():
    boat = OpenLoop("usv-3m").sail(10, 20 * math.tau, -10 * math.tau)
    per_rps2 = (1 - 0.6) * 1024 * 0.2**4 * 0.4
    assert boat["thrusters"]["thrust_n"][:2] == pytest.approx([per_rps2 * 400, -per_rps2 * 100])


def test_a_shaft_reaches_63_percent_in_one_lag():
    sailing = OpenLoop("usv-3m")
    sailing.sail(0.25, 100)
    assert sailing.shafts[0]["shaft_radps"] == pytest.approx(100 * (1 - math.exp(-1)))


def test_a_steady_turn_balances_the_published_forces():
    boat = OpenLoop("otter", NO_WINDAGE).sail(120, 70, -30)
    expected = fsolve(lambda nu: otter_rates([0, 0, 0, *nu], 0.01108 * 70**2, -0.006445 * 30**2)[3:], [1, 0, 0.3])
    assert [boat[name] for name in STATE[3:]] == pytest.approx(expected, rel=1e-3)


def test_smaller_steps_converge_on_an_adaptive_solver():
    def rates(t_s, state):
        spin = (1 - math.exp(-t_s / 0.1)) ** 2
        return otter_rates(state, 0.01108 * 90**2 * spin, 0.01108 * 60**2 * spin)

    exact = solve_ivp(rates, (0, 10), np.zeros(6), rtol=1e-10, atol=1e-10).y[:2, -1]
    boats = [OpenLoop("otter", NO_WINDAGE, dt_s).sail(10, 90, 60) for dt_s in (0.1, 0.05, 0.025)]
    errors_m = [math.dist(exact, (boat["north_m"], boat["east_m"])) for boat in boats]
    assert errors_m[1] < 0.005
    assert errors_m[0] > 3 * errors_m[1] > 6 * errors_m[2]


@given(st.floats(-2, 2), st.floats(-1, 1), st.floats(-0.5, 0.5))
def test_a_coasting_hull_only_loses_energy(surge, sway, turn):
    sailing = OpenLoop("otter", NO_WINDAGE)
    sailing.boat["surge_mps"], sailing.boat["sway_mps"], sailing.boat["yaw_rate_radps"] = surge, sway, turn
    energies = []
    for _ in range(20):
        u, v, r = (sailing.boat[name] for name in STATE[3:])
        energies.append(85.5 * u**2 + 162.5 * v**2 + 2 * 12.25 * v * r + 42.65 * r**2)
        sailing.sail(0.25)
    assert all(np.diff(energies) <= 1e-12)


def test_speed_decays_with_the_time_constant_of_mass_over_damping():
    sailing = OpenLoop("otter", NO_WINDAGE)
    sailing.boat["surge_mps"] = 2.0
    assert sailing.sail(3)["surge_mps"] == pytest.approx(2 * math.exp(-3 * 77.55 / 85.5), rel=1e-5)


def test_an_idle_boat_goes_with_the_current_and_away_from_the_wind():
    carried = OpenLoop("usv-3m", NO_WINDAGE, current_mps=0.5, current_towards_deg=90).sail(20)
    assert (carried["north_m"], carried["east_m"]) == pytest.approx((0, 10), abs=1e-6)
    assert OpenLoop("usv-3m", wind_mps=8, wind_from_deg=0).sail(20)["north_m"] < -3


def test_the_sea_has_the_significant_height_and_period_that_were_asked_for():
    sailing = OpenLoop("usv-3m", wave_height_m=0.4, wave_period_s=3)
    elevation_m = np.array([sailing.sail(0.25)["sea"]["elevation"]["value"] for _ in range(20_000)])
    assert 4 * elevation_m.std() == pytest.approx(0.4, rel=0.06)
    assert 5000 / np.sum((elevation_m[:-1] < 0) & (elevation_m[1:] >= 0)) == pytest.approx(3, rel=0.1)


def faulty(kind, **settings):
    return OpenLoop("usv-3m", faults=[{"target": "port", "kind": kind, "at_s": 5, **settings}])


@pytest.mark.parametrize(
    ("kind", "settings", "shaft_radps", "effectiveness"),
    [
        ("dead", {}, 0, 1),
        ("stuck", {}, 100, 1),
        ("stuck", {"speed_rpm": -600}, -20 * math.pi, 1),
        ("runaway", {}, 50 * math.pi, 1),
        ("lost_effectiveness", {"severity": 0.75}, 60, 0.25),
        ("lost_effectiveness", {"ramp_s": 20}, 60, 0.5),
        ("fouling", {}, 42, 0.5),
        ("dead", {"end_s": 10}, 60, 1),
    ],
)
def test_each_thruster_fault_does_what_its_name_says(kind, settings, shaft_radps, effectiveness):
    sailing = faulty(kind, **settings)
    sailing.sail(6, 100)
    sailing.sail(9, 60)
    assert sailing.shafts[0]["shaft_radps"] == pytest.approx(shaft_radps, abs=0.01)
    assert sailing.shafts[0]["effectiveness"] == pytest.approx(effectiveness, abs=0.01)


def test_damage_rests_with_the_shaft_and_grows_exponentially_until_it_seizes():
    sailing = faulty("propeller_damage", severity=0.2)
    sailing.sail(60, 0)
    assert sailing.shafts[0]["damage"] == 0.2
    sailing.sail(15.5, 1e3)  # one life at full speed, and the spin-up
    assert sailing.shafts[0]["damage"] == pytest.approx(0.2 * math.e, rel=0.02)
    sailing.sail(30)
    assert abs(sailing.shafts[0]["shaft_radps"]) < 1e-6
