"""Delays, backlash, IMU vibration, thin air, model error and the rigging faults, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.core.maths import cos_sin
from limphome.dynamics.actuators import ActuatorBank, drive, reveal_actuators, set_up_actuators
from limphome.dynamics.aircraft.atmosphere import Atmosphere, density_ratio
from limphome.dynamics.aircraft.physics import AircraftState
from limphome.dynamics.aircraft.set_up import set_up_aircraft
from limphome.dynamics.aircraft.turbulence import AirWeather
from limphome.dynamics.bus import Bus
from limphome.dynamics.delay import DelayLine, delayed, push, set_up_delay
from limphome.dynamics.faults import Fault
from limphome.health import Condition, Health

STILL_AIR = {"weather": {"turbulence": "none"}}


def plain(record_type):
    """A record whose fields plain Python can read as compiled code does."""
    return record_type.zeros(1).view(np.recarray)[0]


def run(name, overrides, variant="healthy"):
    common = {"variants": [variant], "detector": "none", "require": None}
    return limphome.run(name, common | overrides).outcomes[variant]


def respond(vehicle, part, commands, dt_s=0.01, **fault):
    """The part's position after each command, and what the oracle then says of it."""
    bank, bus, slot, positions = plain(ActuatorBank), plain(Bus), vehicle.slots[part], []
    set_up_actuators(bank, vehicle, [Fault(target=part, at_s=0, **fault)] if fault else [], 1, 0.0, dt_s)
    bus.dt_s, health = dt_s, Health.zeros(16).view(np.recarray)
    for command in commands:
        bus.command[slot] = command
        drive(bank, bus)
        positions.append(bank.each[slot].position)
    reveal_actuators(bank, health)
    return np.array(positions), health[slot]


@given(st.floats(0.001, 0.3))
def test_a_delay_line_shifts_a_ramp_by_its_delay(delay_s):
    line = plain(DelayLine)
    set_up_delay(line, delay_s, 0.002)
    for tick in range(170):
        push(line, 5 + 0.002 * tick)
    assert delayed(line) == pytest.approx(5 + 0.002 * 169 - delay_s)


def test_a_servo_answers_a_step_after_its_delay_and_then_with_its_lag():
    vehicle = limphome.load_vehicle("ultrastick", {"surfaces.3.delay_s": 0.05, "surfaces.3.backlash_deg": 0})
    positions, _ = respond(vehicle, "rudder", [0] + [0.01] * 20)
    assert positions == pytest.approx(0.01 * -np.expm1(-np.maximum(np.arange(21) * 0.01 - 0.05, 0) / 0.02))


def test_backlash_gives_a_hysteresis_loop_of_its_width():
    vehicle = limphome.load_vehicle("ultrastick", {"surfaces.3.backlash_deg": 2})
    positions, _ = respond(vehicle, "rudder", np.radians(np.repeat([0.9, 5, 3.5, 0, -5, 0], 40)))
    assert np.degrees(positions[39::40]) == pytest.approx([0, 4, 4, 1, -4, -1], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "part", "fault", "command", "position", "estimate"),
    [
        ("ultrastick", "rudder", {"kind": "reversed"}, 0.2, -0.2, 0),
        ("ultrastick", "engine", {"kind": "reversed"}, 0.8, 0.2, 0),
        ("usv-3m", "port", {"kind": "reversed"}, 100, -100, 0),
        ("ultrastick", "rudder", {"kind": "offset", "angle_deg": -6}, 0.2, 0.2 - math.pi / 30, -math.pi / 30),
        ("ultrastick", "rudder", {"kind": "offset"}, 0.4, math.radians(25), math.radians(10)),
        ("ultrastick", "engine", {"kind": "offset", "throttle_percent": -30}, 1, 0.7, -0.3),
        ("usv-3m", "port", {"kind": "offset", "speed_rpm": 300}, 0, 10 * math.pi, 10 * math.pi),
    ],
)
def test_a_reversed_or_offset_actuator_moves_so_and_the_oracle_says_so(name, part, fault, command, position, estimate):
    vehicle = limphome.load_vehicle(name, {"surfaces.3.backlash_deg": 0} if part == "rudder" else {})
    positions, belief = respond(vehicle, part, [command] * 40, 0.1, **fault)
    assert positions[-1] == pytest.approx(position, abs=1e-3)
    assert (belief.condition, belief.estimate) == (Condition[fault["kind"].upper()], pytest.approx(estimate))


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("plane-healthy", {"target": "elevator", "kind": "reversed"}),
        ("plane-healthy", {"target": "engine", "kind": "reversed"}),
        ("plane-healthy", {"target": "left_aileron", "kind": "offset"}),
        ("plane-healthy", {"target": "engine", "kind": "offset", "throttle_percent": -20}),
        ("usv-healthy", {"target": "port", "kind": "reversed"}),
        ("usv-healthy", {"target": "bow", "kind": "offset"}),
    ],
)
def test_a_known_reversal_or_offset_is_undone(name, fault):
    healthy, oracle = (run(name, {"faults": [fault | {"at_s": 20}]}, each).scores for each in ("healthy", "oracle"))
    assert oracle["completed"]
    assert oracle["cross_track_rms_m"] < 1.25 * healthy["cross_track_rms_m"]


def test_an_offset_takes_the_unit_of_its_part():
    with pytest.raises(limphome.InputError, match="an offset surface takes 'angle_deg', not 'speed_rpm'"):
        run("plane-healthy", {"faults": [{"target": "rudder", "kind": "offset", "at_s": 1, "speed_rpm": 5}]})


def test_a_late_gps_gives_the_place_of_that_long_ago():
    exact = {f"vehicle.sensors.gps_{key}": 0 for key in ("noise_m", "wander_m")}
    trace = run("plane-healthy", STILL_AIR | exact | {"vehicle.sensors.gps_latency_s": 0.25, "duration_s": 10}).trace
    assert (trace["true.north_m"] - trace["north_m"])[50::10] == pytest.approx(17 * 0.25, rel=0.03)


def test_a_late_compass_is_sound_as_the_heading_passes_south():
    route = {"route.waypoints_m": [[0, 0], [-60, 0]], "vehicle.sensors.compass_latency_s": 0.125}
    trace = run("usv-healthy", route | {"weather": {"wind_mps": 3}}).trace
    assert np.count_nonzero(np.diff(np.sign(trace["true.yaw_rad"]))) > 2
    assert np.cos(trace["yaw_rad"] - trace["true.yaw_rad"]).min() > 0.99


def test_the_estimator_makes_up_for_the_latency_that_its_file_gives(tmp_path):
    text = limphome.new(tmp_path / "late.toml", "ultrastick").read_text(encoding="utf-8").partition("[sensors]")[0]
    errors = []
    for known_s in (0.4, 0):
        (tmp_path / "late.toml").write_text(f"{text}[sensors]\ngps_latency_s = {known_s}\n", encoding="utf-8")
        late = {"vehicle": str(tmp_path / "late.toml"), "vehicle.sensors.gps_latency_s": 0.4}
        trace = run("plane-healthy", late).trace
        errors.append(np.degrees(trace["roll_rad"] - trace["true.roll_rad"]).std())
    assert errors[0] < min(0.6 * errors[1], 1)


def test_the_imu_shakes_with_the_square_of_the_shaft_speed_and_with_damage():
    quiet = {"vehicle.sensors.gyro_noise_degps": 0, "vehicle.sensors.gyro_vibration_degps": 1, "duration_s": 8}
    damage = {"target": "engine", "kind": "propeller_damage", "at_s": 4, "severity": 0.25}
    trace = run("plane-healthy", quiet | {"faults": [damage], "vehicle.sensors.gyro_latency_s": 0}, "unaided").trace
    error_degps = np.degrees(trace["pitch_rate_radps"] - trace["true.pitch_rate_radps"])
    shaft_radps = trace["true.engine.shaft_radps"]
    amplitude = (shaft_radps / (10500 * math.pi / 30)) ** 2 * (1 + 12 * trace["true.engine.damage"])
    amplitude *= np.sinc(shaft_radps / math.tau / 50)  # the mean over a reading's 20 ms
    for span in (slice(0, 200), slice(200, 400)):
        assert error_degps[span].std() == pytest.approx(np.sqrt(np.mean(amplitude[span] ** 2) / 2), rel=0.1)


@pytest.mark.parametrize(("height_m", "kgpm3"), [(0, 1.225), (1000, 1.1116), (5000, 0.7361), (15_000, 0.1937)])
def test_density_is_that_of_the_standard_atmospheres_table(height_m, kgpm3):
    assert 1.225 * density_ratio(Atmosphere(True, 500), height_m - 500) == pytest.approx(kgpm3, abs=2e-4)


def test_thin_air_takes_more_speed_for_the_same_angle_of_attack():
    faster = 17 * math.sqrt(1.225 / 0.9091)
    low, high = limphome.trim("ultrastick", 17), limphome.trim("ultrastick", faster, altitude_m=3000)
    assert high.alpha_rad == pytest.approx(low.alpha_rad, abs=1e-4)
    route = {"weather.ground_elevation_m": 2900, "route.speed_mps": faster}
    outcome = run("plane-healthy", STILL_AIR | route)
    assert outcome.trace["true.alpha_rad"][0] == pytest.approx(low.alpha_rad, abs=1e-4)
    assert outcome.trace["estimated.alpha_rad"][:1000].mean() == pytest.approx(low.alpha_rad, abs=5e-3)
    with pytest.raises(limphome.NoTrimError, match=r"least speed .* is 14\.9 m/s"):
        run("plane-healthy", STILL_AIR | route | {"route.speed_mps": 14})


def test_model_error_moves_the_mass_the_stall_and_the_lags_within_its_share():
    vehicle, planes = limphome.load_vehicle("ultrastick", {"sensors.gps_latency_s": 0.1}), AircraftState.zeros(60)
    for seed, plane in enumerate(planes):
        set_up_aircraft(plane, vehicle, AirWeather(), [], seed, 0.2, 0.02)
    for shares in (
        planes["frame"]["mass_kg"] / 1.959,
        planes["frame"]["stall_rad"] / math.radians(13),
        -1 / np.log(planes["actuators"]["each"]["decay"][:, 1]),
        planes["sensors"]["channels"]["latency"]["ticks"][:, 0] / 5,
    ):
        assert 0.8 <= shares.min() < 0.85 < 1.15 < shares.max() <= 1.2


def test_a_delay_in_milliseconds_is_refused():
    with pytest.raises(limphome.InputError, match=r"sensors\.gps_latency_s = 120"):
        limphome.load_vehicle("otter", {"sensors.gps_latency_s": 120})


@given(st.floats(-math.pi, math.pi))
def test_the_quick_cosine_and_sine_are_the_librarys(angle_rad):
    assert cos_sin(angle_rad) == pytest.approx((math.cos(angle_rad), math.sin(angle_rad)), abs=3e-4)
