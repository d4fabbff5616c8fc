import math

import numpy as np
import pytest

from limphome import InputError, ReadOptions, read
from limphome.recordings import Channel
from limphome.recordings.logs import outputs

TABLE = "stamp,lat,lon,hdg,fwd,side,pwm,rev (rpm)\n1000,60,10,90,2,0,1900,60\n1100,60.001,10.002,180,2,1,1300,-120\n"


def mapped(tmp_path, channels):
    (tmp_path / "log.csv").write_text(TABLE)
    (tmp_path / "map.toml").write_text(f'time = "stamp"\ntime_unit = "ms"\n[channels]\n{channels}')
    return read(tmp_path / "log.csv", ReadOptions(columns=tmp_path / "map.toml"))


def test_units_signs_and_pulse_widths_are_converted(tmp_path):
    log = mapped(
        tmp_path,
        'port.command = { column = "pwm", neutral_us = 1500, range_us = 400, reversed = true }\n'
        '"port.shaft_radps" = "rev"\nairspeed_mps = { column = "FWD", unit = "knots" }',
    )
    assert log.channel("port.command").values == pytest.approx([-1, 0.5])
    assert log.channel("port.shaft_radps").values == pytest.approx([math.tau, -2 * math.tau])
    assert log.channel("airspeed_mps").values == pytest.approx([1.0289, 1.0289], abs=1e-4)
    assert log.channel("port.command").t_s == pytest.approx([0, 0.1])
    assert "pwm" not in log.channels and "side" in log.channels


def test_body_velocities_and_degrees_of_latitude_become_north_and_east(tmp_path):
    log = mapped(
        tmp_path,
        'yaw_rad = { column = "hdg", unit = "deg" }\nsurge_mps = "fwd"\nsway_mps = "side"\n'
        'latitude_deg = "lat"\nlongitude_deg = "lon"',
    )
    assert log.channel("velocity_north_mps").values == pytest.approx([0, -2])
    assert log.channel("velocity_east_mps").values == pytest.approx([2, -1])
    # At 60° a degree is 111,412 m of latitude and 55,800 m of longitude.
    assert [log.channel(name).values[1] for name in ("north_m", "east_m")] == pytest.approx([111.412, 111.6], abs=0.01)


@pytest.mark.parametrize(
    ("channels", "said"),
    [
        ('yaw_rad = "heading"', "has no channel 'heading'"),
        ('yaw_rad = { column = "hdg", unit = "m" }', "cannot come from a column in m"),
        ('yaw_rad = { column = "hdg", units = "deg" }', "units"),
        ('"port.command_radps" = { column = "pwm", neutral_us = 1500, range_us = 400 }', "port.command."),
        ('"port.command" = { column = "pwm", neutral_us = 1500 }', "needs both"),
        ('surge_mps = "fwd"', "needs yaw_rad"),
    ],
)
def test_a_wrong_map_names_its_fault(tmp_path, channels, said):
    with pytest.raises(InputError, match=said):
        mapped(tmp_path, channels)


def servos(*functions_and_pulses, can_reverse=False):
    own, parameters = {}, {}
    for number, (function, is_reversed, pulse_us) in enumerate(functions_and_pulses, 1):
        own[f"C{number}"] = Channel(np.zeros(1), np.array([pulse_us], np.uint16))
        settings = {"FUNCTION": function, "MIN": 1100, "TRIM": 1500, "MAX": 1900, "REVERSED": is_reversed}
        parameters |= {f"SERVO{number}_{key}": value for key, value in settings.items()}
    return {name: each.values[0] for name, each in outputs.of_ardupilot(own, "C{}", parameters, can_reverse).items()}


def test_ardupilots_elevons_and_v_tail_are_unmixed():
    # ArduPlane gives the left elevon elevator - aileron, and the left of a V-tail elevator + rudder.
    elevons = servos((77, 0, 1400), (78, 1, 1200), (70, 0, 1300))
    assert elevons == {"servo.aileron": 0.5, "servo.elevator": 0.25, "servo.throttle": 0.25}
    assert servos((79, 0, 1800), (80, 0, 1400)) == {"servo.elevator": 0.25, "servo.rudder": 0.5}


def test_a_rovers_throttles_rest_at_their_trim():
    assert servos((73, 1, 1300), (74, 0, 1100), can_reverse=True) == {
        "servo.throttle_left": 0.5,
        "servo.throttle_right": -1,
    }


def test_px4s_surfaces_follow_its_geometry():
    own = {
        f"actuator_servos.control[{at}]": Channel(np.zeros(1), np.array([each]))
        for at, each in enumerate((-0.25, 0.75))
    }
    own["actuator_motors.control[0]"] = Channel(np.zeros(1), np.array([0.4]))
    geometry = {"CA_SV_CS_COUNT": 2, "CA_SV_CS0_TRQ_R": -0.5, "CA_SV_CS1_TRQ_R": 0.5}
    made = outputs.of_px4(own, geometry | {"CA_SV_CS0_TRQ_P": 0.5, "CA_SV_CS1_TRQ_P": 0.5})
    assert {name: each.values[0] for name, each in made.items()} == {
        "servo.aileron": 0.5,
        "servo.elevator": 0.25,
        "servo.throttle": 0.4,
    }
