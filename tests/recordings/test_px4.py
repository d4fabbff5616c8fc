"""ULog files, written here by the format's specification."""

import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

STAMPS_US = 1_000_000 + 100_000 * np.arange(20)
USUAL = {f"topic_{letter}": {"x": 1} for letter in "abc"}


def message(kind, body):
    return struct.pack("<Hc", len(body), kind) + body


def ulog(topics, stamps_us=None):
    """Each topic, `name` or `name 1` for an instance, has fields that keep one value or take one for each stamp."""
    content = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", 1_000_000)
    for topic, fields in topics.items():
        types = "".join(
            f"double{f'[{len(value)}]' if isinstance(value, list) else ''} {name};" for name, value in fields.items()
        )
        content += message(b"F", f"{topic.split()[0]}:uint64_t timestamp;{types}".encode())
    for number, (topic, fields) in enumerate(topics.items()):
        name, _, instance = topic.partition(" ")
        content += message(b"A", struct.pack("<BH", int(instance or 0), number) + name.encode())
        for row, stamp_us in enumerate((stamps_us or {}).get(topic, STAMPS_US)):
            values = np.hstack([each[row] if isinstance(each, np.ndarray) else each for each in fields.values()])
            content += message(b"D", struct.pack("<HQ", number, stamp_us) + values.astype("<f8").tobytes())
    return content


def commands(recording):
    return [recording.channels[f"{name}_command"].values[-1] for name in ("aileron", "elevator", "rudder", "throttle")]


@pytest.mark.parametrize(("is_vtol", "expected"), [(1, [0.1, 0.2, 0.3, 0.6]), (0, [0.7, 0.8, 0.9, 0.6])])
def test_a_vtols_surfaces_are_the_second_instance(read_text, is_vtol, expected):
    topics = {
        "vehicle_status": {"is_vtol": is_vtol},
        "vehicle_torque_setpoint": {"xyz": [0.7, 0.8, 0.9]},
        "vehicle_torque_setpoint 1": {"xyz": [0.1, 0.2, 0.3]},
        "vehicle_thrust_setpoint": {"xyz": [0.6, 0, 0]},
    }
    assert commands(read_text(ulog(topics), "a.ulg")) == expected


def test_an_older_vtols_surfaces_are_the_second_group(read_text):
    topics = {
        "actuator_controls_0": {"control": [0, 0, 0, 0]},
        "actuator_controls_1": {"control": [0.1, 0.2, 0.3, 0.6]},
    }
    assert commands(read_text(ulog(topics), "a.ulg")) == [0.1, 0.2, 0.3, 0.6]


@pytest.mark.parametrize(
    "tecs", [{"true_airspeed_sp": 24, "equivalent_airspeed_sp": 20}, {"true_airspeed_sp": 24}, {"airspeed_sp": 24}]
)
def test_the_airspeed_command_is_indicated_as_the_airspeed_is(read_text, tecs):
    topics = {"tecs_status": tecs, "airspeed": {"indicated_airspeed_m_s": 15, "true_airspeed_m_s": 18}}
    channels = read_text(ulog(topics), "a.ulg").channels
    assert_allclose(
        [channels[name].values for name in ("airspeed_mps", "airspeed_command_mps")], [[15] * 20, [20] * 20]
    )


@pytest.mark.parametrize(
    "last", [message(b"L", b"6" + bytes(8) + b"a" * 6000), message(b"F", b"late:float x;"), message(b"X", b"new")]
)
def test_only_a_cut_file_is_called_cut(read_text, last):
    assert not read_text(ulog(USUAL) + last, "a.ulg").losses
    for lost in (1, 2, len(last) - 1):
        assert "cut short" in read_text(ulog(USUAL) + last[:-lost], "a.ulg").losses[0]


@pytest.mark.parametrize("shift_us", [3_600_000_000, 1_700_000_000_000_000])
def test_a_topic_on_another_clock_is_no_damage(read_text, shift_us):
    recording = read_text(ulog(USUAL, {"topic_c": STAMPS_US + shift_us}), "a.ulg")
    assert (recording.losses, recording.duration_s, len(recording.channels["topic_c.x"].t_s)) == ((), 1.9, 20)
    assert "topic_c is stamped on another clock" in recording.notes[0]


def test_a_topic_that_outlasts_the_others_is_whole(read_text):
    topics = {f"topic_{number}": {"x": 1} for number in range(9)}
    recording = read_text(ulog(topics, {"topic_0": 1_000_000 * np.arange(1, 500)}), "a.ulg")
    assert (recording.losses, recording.duration_s) == ((), 498)


def test_one_wild_stamp_is_damage(read_text):
    recording = read_text(ulog(USUAL, {"topic_c": np.where(np.arange(20) == 7, 2**50, STAMPS_US)}), "a.ulg")
    assert (len(recording.losses), recording.duration_s, len(recording.channels["topic_c.x"].t_s)) == (1, 1.9, 19)


def test_a_topic_that_has_lost_its_stamps_costs_no_other(read_text):
    recording = read_text(ulog(USUAL).replace(b"timestamp", b"timestXmp", 1), "a.ulg")
    assert (list(recording.channels), len(recording.losses)) == (["topic_b.x", "topic_c.x"], 1)


def test_the_gps_gives_the_wall_clock_once_it_has_a_fix(read_text):
    utc_us = np.where(np.arange(20) < 12, 0, 1_700_000_000e6 + STAMPS_US - 1e6)
    recording = read_text(ulog({"vehicle_gps_position": {"time_utc_usec": utc_us}}), "a.ulg")
    assert recording.started_at == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
