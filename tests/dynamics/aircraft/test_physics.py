import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import limphome
from limphome.core import vectors
from limphome.core.compiled import kernel
from limphome.dynamics.aircraft.turbulence import Air, AirWeather, advance_air, set_up_air
from limphome.dynamics.bus import Bus
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.kernel import MOVE, SCORE, SENSE

ANGLES = st.tuples(st.floats(-3.1, 3.1), st.floats(-1.5, 1.5), st.floats(-3.1, 3.1))
STILL_AIR = {"weather": {"turbulence": "none"}, "detector": "none"}
IDEAL = {"vehicle": str(Path(__file__).parents[2] / "stored/1/aircraft.toml")}  # ultrastick with no delay or backlash


def open_loop(seconds, overrides=None, **changes):
    """The trace with the controls held at trim, plus these changes."""
    scenario = limphome.load_scenario("plane-healthy", STILL_AIR | IDEAL | (overrides or {}))
    batch = Batch([Job(scenario, "unaided")], RunOptions(trace=True))
    for name, change in changes.items():
        batch.runs["bus"]["command"][0, scenario.vehicle.slots[name]] += change
    for _ in range(round(seconds * 50) + 1):
        batch.run(SENSE | SCORE | MOVE)
        batch.take_span()
    return batch.trace.channels(0, batch.runs["tick"][0])


@given(ANGLES, st.tuples(*[st.floats(-3, 3)] * 3))
def test_attitude_agrees_with_scipy(angles, rates):
    theirs, ours = Rotation.from_euler("xyz", angles), vectors.quaternion_of(*angles)
    assert vectors.euler_of(vectors.rotation_of(ours)) == pytest.approx(angles, abs=2e-5)
    turned = theirs * Rotation.from_rotvec(np.multiply(rates, 0.02))
    assert np.array(vectors.rotation_of(vectors.turned(ours, rates, 0.02))) == pytest.approx(
        turned.as_matrix(), abs=1e-5
    )


def test_cruise_trim_has_the_published_elevator_and_shaft_speed():
    cruise = limphome.trim("ultrastick", 17)
    assert math.degrees(cruise.controls["elevator"]) - 4.4 == pytest.approx(-4, abs=0.3)
    assert cruise.shafts_radps["engine"] / math.tau == pytest.approx(130, rel=0.02)


@pytest.mark.parametrize(
    ("deflection_deg", "is_level"), [(0, False), (-2, False), (-3, True), (-11.5, True), (-14, False)]
)
def test_level_flight_needs_the_published_range_of_elevator(deflection_deg, is_level):
    try:
        found = limphome.trim(stuck={"elevator": math.radians(deflection_deg + 4.4)})
    except limphome.NoTrimError:
        found = None
    assert (found is not None) == is_level


def test_a_stuck_rudder_takes_the_published_sideslip_and_bank():
    published = limphome.load_vehicle("ultrastick", {"aerodynamics.drag_beta2": 0})
    left, right = (limphome.trim(published, 17, stuck={"rudder": math.radians(angle)}) for angle in (5, -5))
    assert math.degrees(left.beta_rad - right.beta_rad) / 2 == pytest.approx(3.3 * 5, rel=0.08)
    assert math.degrees(left.roll_rad - right.roll_rad) / 2 == pytest.approx(20, abs=4)
    with pytest.raises(limphome.NoTrimError):
        limphome.trim(stuck={"rudder": math.radians(25)})


def test_a_run_starts_in_trim_even_in_wind_and_off_nominal():
    trace = open_loop(5, {"model_error": 0.2, "weather.wind_mps": 6, "weather.wind_from_deg": 70})
    assert np.abs(trace["true.altitude_m"] - 100).max() < 0.02
    assert np.abs(trace["true.east_m"]).max() < 0.05
    assert trace["specific_force_z_mps2"].mean() == pytest.approx(-9.81, abs=0.15)


def test_the_linear_model_predicts_a_small_step_and_has_the_textbook_roll_mode():
    model = limphome.linearize(limphome.trim("ultrastick", 17))
    size = len(model.states)
    held = np.block([[model.a, model.b[:, [model.inputs.index("elevator")]]], [np.zeros((1, size + 1))]])
    pitch_rad = open_loop(3, elevator=-0.002)["true.pitch_rad"]
    assert pitch_rad[-1] - pitch_rad[0] == pytest.approx(
        -0.002 * expm(2.98 * held)[model.states.index("pitch_rad"), -1], rel=0.02
    )
    roll_damping = -0.4496 * 0.25 * 1.225 * 17 * 0.3097 * 1.27**2 / 0.07151
    assert np.linalg.eigvals(model.a).real.min() == pytest.approx(roll_damping, rel=0.1)


def test_full_up_elevator_stalls_the_wing():
    trace = open_loop(12, elevator=-1, engine=-1)
    assert np.degrees(trace["true.alpha_rad"][-100:].mean()) > 19
    assert (trace["true.altitude_m"][-100] - trace["true.altitude_m"][-1]) / 2 > 3


def test_servos_keep_to_their_rate_and_travel():
    angle_deg = np.degrees(open_loop(0.5, rudder=2)["true.rudder.position_rad"])
    assert (np.diff(angle_deg).max() * 50, angle_deg.max()) == pytest.approx((150, 25), rel=1e-3)


@pytest.mark.parametrize(
    ("fault", "angle_deg"),
    [({"kind": "hard_over", "towards": "negative"}, -25), ({"kind": "stuck", "angle_deg": 7}, 7)],
)
def test_a_faulty_surface_ignores_its_command(fault, angle_deg):
    trace = open_loop(0.6, {"faults": [{"target": "left_aileron", "at_s": 0.1, **fault}]}, left_aileron=0.05)
    assert np.degrees(trace["true.left_aileron.position_rad"][-1]) == pytest.approx(angle_deg, abs=0.01)


def test_a_floating_aileron_trails_in_the_flow():
    trace = open_loop(0.5, {"faults": [{"target": "left_aileron", "kind": "floating", "at_s": 0}]})
    assert trace["true.left_aileron.position_rad"][-1] == pytest.approx(-0.5 * trace["true.alpha_rad"][-1], rel=0.05)


def test_it_sits_still_on_its_wheels():
    trace = open_loop(5, {"route.waypoints_m": [[0, 0, 0], [500, 0, 50]]})
    assert trace["true.altitude_m"][-1] == pytest.approx(-9.81 / 21**2, abs=0.01)
    assert abs(trace["true.north_m"][-1]) < 0.05


@kernel
def _gusts(air, bus, out):
    for row in out:
        advance_air(air[0], 30.48, 100.0, 1.27, bus[0])
        row[:] = air[0].gust_mps


def test_light_turbulence_at_100_ft_has_the_standards_strength_and_scale():
    air, bus, gusts = np.zeros(1, Air.dtype), np.zeros(1, Bus.dtype), np.empty((400_000, 3))
    set_up_air(air[0], AirWeather(turbulence="light"), 1)
    bus["dt_s"] = 0.01  # a metre a tick
    _gusts(air, bus, gusts)
    vertical_mps = 0.1 * 15 * 1852 / 3600
    assert gusts.std(axis=0) == pytest.approx(np.array([1.716, 1.716, 1]) * vertical_mps, rel=0.06)
    assert np.corrcoef(gusts[154:, 0], gusts[:-154, 0])[0, 1] == pytest.approx(1 / math.e, abs=0.05)  # L = 505 ft


@pytest.mark.parametrize("vehicle", ["ultrastick", "aerosonde"])
def test_a_trim_at_any_speed_is_found_wherever_one_at_a_given_speed_is(vehicle):
    def trims(airspeed_mps, angle_deg):
        try:
            return bool(limphome.trim(vehicle, airspeed_mps, stuck={"rudder": math.radians(angle_deg)}))
        except limphome.NoTrimError:
            return False

    slow_mps = 0.8 * limphome.load_vehicle(vehicle).airframe.cruise_speed_mps
    angles_deg = [each for each in range(-20, 21, 2) if trims(slow_mps, each)]
    assert angles_deg and all(trims(None, each) for each in angles_deg)
