import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.dynamics.boat.hull import hull_reaction
from limphome.dynamics.boat.propulsion import rudder_load, shaft_radps_for, thrust_n

KVLCC2, FERRY = limphome.load_vehicle("kvlcc2"), limphome.load_vehicle("milliampere")
SPEEDS = st.floats(-2, 2)


@given(SPEEDS, SPEEDS, st.floats(-0.5, 0.5))
def test_derivatives_are_taken_as_published(u, v, r):
    """Pedersen's model, in Fossen's matrices."""
    coriolis = np.array([[0, 0, -2400 * v - 50 * r], [0, 0, 2400 * u], [2400 * v + 50 * r, -2400 * u, 0]])
    damping = [
        [27.6 + 110.1 * abs(u) + 14 * u * u, 0, 0],
        [0, 52.9 + 116.5 * abs(v) + 1540.4 * abs(r) + 24.3 * v * v, -24.7 - 572.1 * abs(v) + 115.5 * abs(r)],
        [0, -3.52 + 0.83 * abs(v) - 336.8 * abs(r), 122.9 + 122 * abs(v) + 874.4 * abs(r)],
    ]
    assert hull_reaction(FERRY.hull.coefficients, u, v, r) == pytest.approx(-(coriolis + damping) @ [u, v, r], abs=1e-6)


@given(SPEEDS, SPEEDS, st.floats(-0.5, 0.5))
def test_the_mmg_hull_is_finite_at_rest_and_its_own_mirror_astern(u, v, r):
    hull = limphome.load_vehicle("kvlcc2", {"hull.centre_of_mass_x_m": 0, "hull.mmg.drift_x_m": 0}).hull.coefficients
    x, y, n = hull_reaction(hull, u, v, r)
    assert hull_reaction(hull, -u, v, -r) == pytest.approx((-x, y, -n))
    assert hull_reaction(hull, 0, 0, 0) == (0, 0, 0)
    assert hull_reaction(hull, 0, 0, r)[2] * r <= 0


@pytest.mark.parametrize("surge_mps", [1.2, 0, -0.6])
def test_with_its_engine_stopped_the_tanker_comes_to_rest(surge_mps):
    trace = limphome.trim(KVLCC2, surge_mps).zig_zag(35, math.inf, 3000, shafts_radps={"propeller": 0})
    assert all(abs(trace[name][-1]) < 0.03 for name in ("surge_mps", "sway_mps", "yaw_rate_radps"))


def test_thrust_falls_with_inflow_by_the_published_curve():
    j, rps = 0.4, 15
    wanted_n = (1 - 0.22) * 1025 * rps**2 * 0.216**4 * (0.2931 - 0.2753 * j - 0.1385 * j**2)
    assert thrust_n(KVLCC2.thruster_laws[0], rps * math.tau, j * rps * 0.216) == pytest.approx(wanted_n)


@given(st.floats(-100, 100), SPEEDS)
def test_a_shaft_speed_is_found_for_any_thrust(wanted_n, inflow_mps):
    law = KVLCC2.thruster_laws[0]
    assert thrust_n(law, shaft_radps_for(law, wanted_n, inflow_mps), inflow_mps) == pytest.approx(wanted_n, abs=1e-6)


@given(st.floats(-0.6, 0.6), SPEEDS, SPEEDS)
def test_a_bare_rudder_only_ever_drags(angle_rad, along_mps, across_mps):
    law = KVLCC2.rudder_laws[0]._replace(drag_share=1.0, side_gain=1.0)
    surge_n, sway_n, _ = rudder_load(law, angle_rad, along_mps, across_mps)
    assert surge_n * along_mps - sway_n * across_mps <= 1e-9


def test_a_rudder_stalls():
    law = limphome.load_vehicle("kvlcc2", {"rudders.0.stall_angle_deg": 20}).rudder_laws[0]
    moments_nm = [rudder_load(law, math.radians(angle), 1.0, 0.0)[2] for angle in (10, 20, 30)]
    assert moments_nm[1] > 1.8 * moments_nm[0] > 0
    assert moments_nm[2] < 0.7 * moments_nm[1]


@pytest.mark.parametrize(("behind", "turns"), [("propeller", True), (None, False)])
def test_from_rest_only_a_rudder_in_the_wash_turns_the_ship(behind, turns):
    ship = limphome.trim(limphome.load_vehicle("kvlcc2", {"rudders.0.behind": behind}), 0)
    trace = ship.zig_zag(35, math.inf, 4, shafts_radps={"propeller": 100})
    assert (trace["yaw_rate_radps"][-1] > 2e-3) == turns


def test_a_trim_balances_the_published_drag():
    shaft_radps = limphome.trim(limphome.load_vehicle("otter", {"hull.frontal_windage_m2": 0}), 2).controls["port"]
    assert 2 * 0.01108 * shaft_radps**2 == pytest.approx(2 * 77.55, rel=1e-3)


def test_the_linear_model_is_the_published_one():
    model = limphome.linearize(limphome.trim(limphome.load_vehicle("otter", {"hull.frontal_windage_m2": 0}), 1))
    assert model.states[:3] == ("surge_mps", "sway_mps", "yaw_rate_radps")
    assert model.a[0, 0] == pytest.approx(-77.55 / 85.5)
    assert model.b[0] == pytest.approx(2 * 0.01108 * math.sqrt(77.55 / 2 / 0.01108) / 85.5, rel=1e-3)


def test_the_tanker_is_unstable_on_a_straight_course_and_has_a_steady_turn():
    assert np.linalg.eigvals(limphome.linearize(limphome.trim(KVLCC2, 1.17)).a).real.max() > 0
    turn = limphome.trim(KVLCC2, 0.8, turn_radps=0.05)
    trace = turn.zig_zag(math.degrees(turn.controls["rudder"]), math.inf, 60)
    assert (trace["surge_mps"][-1], trace["yaw_rate_radps"][-1]) == pytest.approx((0.8, 0.05), rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"speed_mps": 3}, "propeller would pass the limit"),
        ({"stuck": {"rudder": 0.3}}, "no steady straight run"),
        ({"stuck": {"ruder": 0}}, "Did you mean 'rudder'"),
        ({"climb_mps": 1}, "takes turn_radps, and no climb_mps"),
    ],
)
def test_a_trim_that_cannot_be_says_why(settings, words):
    with pytest.raises(limphome.InputError, match=words):
        limphome.trim(KVLCC2, **settings)


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("kvlcc2", {"rudders.0.behind": "propellor"}, "Did you mean 'propeller'"),
        ("kvlcc2", {"rudders.0.height_m": 345}, "does not fit"),
        ("kvlcc2", {"hull.mmg": None}, "'added_mass_surge_kg' is missing"),
        ("milliampere", {"hull.derivatives.Yw": -3}, "'Yw' is no derivative"),
        ("milliampere", {"hull.derivatives.Xu": 27.6}, "It is negative"),
        ("milliampere", {"thrusters.0.steering.travel_deg": 90}, "either travel_deg"),
    ],
)
def test_a_slip_in_the_file_is_named(name, overrides, words):
    with pytest.raises(limphome.InputError, match=words):
        limphome.load_vehicle(name, overrides)


def test_a_ventilating_propeller_loses_only_its_thrust_astern_and_only_while_it_moves_ahead():
    otter = limphome.load_vehicle("otter", {"thrusters.0.astern_ventilation": math.log(2)})
    law, sound = otter.thruster_laws
    froude_1_mps = math.sqrt(9.81 * 0.2)
    for shaft_radps, inflow_mps, share in ((-50, froude_1_mps, 0.5), (-50, 0, 1), (-50, -1, 1), (50, 1, 1)):
        push_n = thrust_n(law, shaft_radps, inflow_mps)
        assert push_n == pytest.approx(share * thrust_n(sound, shaft_radps, inflow_mps), rel=1e-3)
        assert shaft_radps_for(law, push_n, inflow_mps) == pytest.approx(shaft_radps)
