"""Whole parameter dumps, and the user's own servo outputs."""

import math
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as mavlink

import limphome
from limphome.core.errors import InputError
from limphome.hil.ardupilot.dumps import sort_dump
from limphome.hil.ardupilot.parameters import RunParameters, parameter_text, read_parameters
from limphome.hil.ardupilot.servos import ServoMixer, completed_wiring

X8, ULTRASTICK = (limphome.load_vehicle(name) for name in ("x8", "ultrastick"))


def commands(vehicle, parameters, pulses_us):
    """By part, as a share of its travel. `pulses_us` is by output."""
    wired = parameters | completed_wiring(vehicle, parameters)
    widths_us = np.array([pulses_us.get(number, 0) for number in range(1, 17)], np.uint16)
    moved = zip(vehicle.actuators, ServoMixer(vehicle, wired).commands(widths_us), strict=True)
    return {part.name: command / part.high for part, command in moved}


def run_parameters(tmp_path, filed, own=None):
    (tmp_path / "own.param").write_text(parameter_text(filed))
    table = {"parameter_file": str(tmp_path / "own.param"), "parameters": own or {}}
    scenario = limphome.load_scenario("plane-healthy", {"ardupilot": table})
    return RunParameters(
        scenario, {"NAVL1_PERIOD": 11}, {"SCHED_LOOP_RATE": 100}, partial(completed_wiring, ULTRASTICK)
    )


def test_the_tune_limits_and_failsafes_stay_and_the_board_is_set_aside(tmp_path):
    kept = {"NAVL1_PERIOD": 15, "INS_GYRO_FILTER": 10, "FENCE_RADIUS": 900, "FS_LONG_ACTN": 1, "ARSPD_USE": 0}
    kept |= {"SERVO2_REVERSED": 1, "SERVO_AUTO_TRIM": 1, "STALL_PREVENTION": 0, "EK3_ALT_M_NSE": 3}
    board = ["SCHED_LOOP_RATE", "SERIAL1_PROTOCOL", "NET_ENABLE", "INS_ACCOFFS_X", "AHRS_ORIENTATION", "ARSPD_RATIO"]
    board += ["RC3_MIN", "TKOFF_THR_MINACC", "Q_ENABLE", "SIM_ENGINE_FAIL", "SERVO9_FUNCTION", "SERVO20_MIN"]
    parameters = run_parameters(tmp_path, kept | dict.fromkeys(board, 7))
    assert parameters.values.items() >= kept.items() and parameters.filed == kept.keys()
    assert sorted(name for names in parameters.set_aside.values() for name in names) == sorted(board)
    assert all(parameters.values.get(name) != 7 for name in board)


def test_the_scenarios_own_parameters_win_and_are_never_set_aside(tmp_path):
    parameters = run_parameters(tmp_path, {"GLIDE_SLOPE_MIN": 3, "BATT_MONITOR": 8}, {"BATT_MONITOR": 4})
    assert (parameters.values["ALT_SLOPE_MIN"], parameters.values["BATT_MONITOR"]) == (3, 4)
    with pytest.raises(InputError, match="needs SCHED_LOOP_RATE = 100"):
        run_parameters(tmp_path, {"THR_MAX": 80}, {"SCHED_LOOP_RATE": 50})


def test_an_old_dump_is_upgraded_as_arduplane_would():
    """The gains are those that ArduPilot's own frame files have for these defaults of 3.7."""
    old = {"TRIM_ARSPD_CM": 1250, "LIM_PITCH_MIN": -2500, "ARSPD_FBW_MIN": 9, "ELEVON_OUTPUT": 3}
    old |= {"RLL2SRV_P": 0.6, "RLL2SRV_I": 0.1, "RLL2SRV_D": 0.02, "RLL2SRV_IMAX": 3000}
    kept, set_aside = sort_dump(old, "plane", Path("old.param"))
    wanted = {"AIRSPEED_CRUISE": 12.5, "PTCH_LIM_MIN_DEG": -25, "AIRSPEED_MIN": 9, "RLL2SRV_TCONST": 0.5}
    wanted |= {"RLL_RATE_FF": 0.255, "RLL_RATE_I": 0.05, "RLL_RATE_P": 0.02, "RLL_RATE_D": 0, "RLL_RATE_IMAX": 2 / 3}
    assert kept == pytest.approx(wanted | {"SERVO1_FUNCTION": 77, "SERVO2_FUNCTION": 78}) and not set_aside


@pytest.mark.parametrize(("name", "owner"), [("ATC_RAT_RLL_P", "copter"), ("ATC_STR_RAT_P", "rover")])
def test_another_kind_of_vehicles_dump_is_refused(name, owner):
    with pytest.raises(InputError, match=f"parameters of a {owner}.*ArduPlane"):
        sort_dump({name: 0.1, "WP_RADIUS": 2}, "plane", Path("other.param"))


@given(st.integers(900, 1300), st.integers(1400, 1600), st.integers(1700, 2100), st.booleans(), st.floats(-1, 1))
def test_any_range_and_direction_gives_what_ardupilot_asked_for(low, trim, high, is_reversed, asked):
    """The pulses are made as in SRV_Channel::pwm_from_angle and pwm_from_range."""
    ends = {"MIN": low, "TRIM": trim, "MAX": high, "REVERSED": is_reversed}
    parameters = {f"SERVO{number}_{name}": value for number in (1, 7) for name, value in ends.items()}
    parameters |= {"SERVO1_FUNCTION": 70, "SERVO2_FUNCTION": 0, "SERVO3_FUNCTION": 4, "SERVO7_FUNCTION": 19}
    angle, throttle = -asked if is_reversed else asked, 1 - abs(asked) if is_reversed else abs(asked)
    pulses_us = {1: round(low + throttle * (high - low)), 7: round(np.interp(angle, [-1, 0, 1], [low, trim, high]))}
    moved = commands(ULTRASTICK, parameters, pulses_us)
    assert (moved["engine"], -moved["elevator"]) == pytest.approx((abs(asked), asked), abs=0.006)


def test_with_reverse_thrust_the_throttle_is_centred():
    shares = [commands(ULTRASTICK, {"THR_MIN": -50}, {3: width_us})["engine"] for width_us in (1200, 1500, 1750)]
    assert shares == [0, 0, 0.5]


def test_each_elevon_follows_its_own_output():
    """ArduPlane rolls right by raising the right elevon, and a positive command here is trailing edge down."""
    parameters = {"SERVO5_FUNCTION": 77, "SERVO6_FUNCTION": 78, "SERVO6_REVERSED": 1}
    moved = commands(X8, parameters, {1: 2000, 2: 2000, 5: 1400, 6: 1250})
    assert (moved["left_elevon"], moved["right_elevon"]) == pytest.approx((0.2, -0.5))


def test_a_v_tail_follows_its_own_outputs():
    """Right rudder raises ArduPlane's left V-tail output and lowers its right."""
    halves = {
        f"surfaces.{index}.{key}": value
        for index, yaw in ((2, 0.03), (3, -0.03))
        for key, value in {"pitch": -0.5, "yaw": yaw, "roll": 0}.items()
    }
    vehicle = limphome.load_vehicle("ultrastick", halves)
    moved = commands(vehicle, {"SERVO2_FUNCTION": 79, "SERVO4_FUNCTION": 80}, {2: 1750, 4: 1250})
    moments = [sum(getattr(each, axis) * moved[each.name] for each in vehicle.surfaces) for axis in ("pitch", "yaw")]
    assert moments == pytest.approx([0, 0.03])


def test_a_missing_function_gets_a_free_output_and_an_impossible_range_is_refused():
    wiring = completed_wiring(X8, {"SERVO1_FUNCTION": 77, "SERVO2_FUNCTION": 78, "SERVO3_FUNCTION": 33})
    assert [wiring[f"SERVO{number}_FUNCTION"] for number in range(1, 8)] == [77, 78, 4, 21, 19, 70, 0]
    with pytest.raises(InputError, match="SERVO2_MIN, _TRIM and _MAX"):
        commands(ULTRASTICK, {"SERVO2_TRIM": 2100}, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.param").write_text("# für Böen\r\nWP_RADIUS,40\r\n", encoding=encoding)
    assert read_parameters(tmp_path / "a.param") == {"WP_RADIUS": 40}


def test_a_telemetry_log_gives_its_last_values_if_it_has_them_all(tmp_path):
    vehicle = mavlink.MAVLink(None, 1, 1)
    values = [(b"WP_RADIUS", 40, 0), (b"RLL_RATE_P", 0.1, 1), (b"WP_RADIUS", 55, 65535)]
    messages = [vehicle.heartbeat_encode(1, 3, 0, 0, 0)]
    messages += [vehicle.param_value_encode(name, value, 9, 2, index) for name, value, index in values]
    packets = [struct.pack(">Q", 10**15) + each.pack(vehicle) for each in messages]
    (tmp_path / "whole.tlog").write_bytes(b"".join(packets))
    (tmp_path / "part.tlog").write_bytes(b"".join(packets[:2]))
    assert read_parameters(tmp_path / "whole.tlog") == {"WP_RADIUS": 55, "RLL_RATE_P": 0.1}
    with pytest.raises(InputError, match="only 1 of the vehicle's 2 parameters"):
        read_parameters(tmp_path / "part.tlog")


def test_a_text_log_gives_its_parameters(tmp_path):
    lines = ["FMT, 129, 31, PARM, QNf, TimeUS,Name,Value", "PARM, 10, WP_RADIUS, 40", f"PARM, 11, ODD, {math.nan}"]
    (tmp_path / "a.log").write_text("\n".join(lines) + "\n")
    assert read_parameters(tmp_path / "a.log") == {"WP_RADIUS": 40}
