"""Other people's recordings, against a plain pass of each format's library, against each other, and against physics."""

import csv
import gzip
import json
import shutil
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from limphome.core.errors import InputError
from limphome.recordings import ReadOptions, convert, read, read_all
from limphome.recordings.clocks import wrap
from limphome.recordings.logs.common import COMMON_CHANNELS

FLIGHT = "carbonZ_2018-10-18-11-08-24_no_failure"
BAG, ULOG = f"logs/alfa/{FLIGHT}.bag", "logs/f16capstone/log_52_2021-5-22-12-42-56.ulg"
SITL = ["logs/sitl/healthy", "logs/sitl/engine_cut", "logs/sitl/stuck_aileron"]
DATAFLASH = [
    *(f"{flight}.BIN" for flight in SITL),
    *("logs/ardusub/small.BIN", "logs/dronekit_la/log171.bin", "logs/pyflightcoach/center_0003.bin"),
    *(
        "logs/pymavlink/test.BIN",
        "logs/ardupilot_loganalyzer/mechanical_fail.log",
        "logs/ardupilot_loganalyzer/nan.log",
    ),
]
TLOGS = [
    *(f"{flight}.tlog" for flight in SITL),
    "logs/arduleader/test.tlog",
    "logs/ardusub/small.tlog",
    "logs/uavlogviewer/vtol.tlog",
]


@cache
def whole(path):
    return read(path, ReadOptions(whole_log=True))


def assert_same_values(recording, expected):
    """Records that were logged out of order are sorted by time, so those channels are compared as sets."""
    assert len(expected) > 50
    for name, values in expected.items():
        ours, theirs = recording.channels[name].values.astype(float), np.array(values, float)
        assert len(ours) == len(theirs), name
        if not np.allclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True):
            assert_allclose(np.sort(ours), np.sort(theirs), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("file", DATAFLASH)
def test_dataflash_agrees_with_pymavlink(shared_data, file):
    from pymavlink import mavutil

    log = mavutil.mavlink_connection(str(shared_data / file))
    expected, attitude_s = defaultdict(list), []
    while message := log.recv_msg():
        name, instance = message.get_type(), message.fmt.instance_field
        if name in ("FMT", "FMTU", "UNIT", "MULT", "PARM", "FILE", "MSG"):
            continue
        attitude_s += [message._timestamp] * (name == "ATT")
        clock = "TimeUS" if "TimeUS" in message.fmt.columns else "TimeMS" * (name != "GPS")
        prefix = f"{name}[{getattr(message, instance)}]".removesuffix("[0]") if instance else name
        for field in set(message.fmt.columns) - {instance, clock}:
            if isinstance(value := getattr(message, field), int | float):
                expected[f"{prefix}.{field}"].append(value)
    recording = whole(shared_data / file)
    assert_same_values(recording, {name: each for name, each in expected.items() if name != "MODE.Mode"})
    t_s = recording.channels["ATT.Roll"].t_s
    if recording.started_at and recording.started_at.year >= 2017:  # pymavlink knows only today's leap seconds
        assert recording.started_at.timestamp() + t_s[0] == pytest.approx(attitude_s[0], abs=0.5)
    assert recording.started_at or "sitl" not in file
    assert_allclose(t_s - t_s[0], np.array(attitude_s) - attitude_s[0], atol=1e-3 if "mechanical" not in file else 1)


@pytest.mark.parametrize("file", TLOGS)
def test_a_tlog_agrees_with_pymavlink(shared_data, file, monkeypatch):
    from pymavlink import mavutil

    monkeypatch.setenv("MAVLINK20", "1")
    log = mavutil.mavlink_connection(str(shared_data / file), dialect="all")
    expected = defaultdict(list)
    while message := log.recv_msg():
        name = message.get_type()
        if message.get_srcSystem() == 1 and not name.startswith("PARAM_"):
            instance = message.instance_field and getattr(message, message.instance_field)
            prefix = f"{name}@{message.get_srcComponent()}".removesuffix("@1") + f"[{instance}]" * bool(instance)
            for field, value in message.to_dict().items():
                if isinstance(value, int | float):
                    expected[f"{prefix}.{field}"].append(value)
    assert_same_values(whole(shared_data / file), expected)


def test_a_ulog_agrees_with_pyulog(shared_data):
    from pyulog import ULog

    expected = {
        f"{topic.name}[{topic.multi_id}]".removesuffix("[0]") + f".{field}": values
        for topic in ULog(str(shared_data / ULOG)).data_list
        for field, values in topic.data.items()
        if field != "timestamp"
    }
    assert_same_values(whole(shared_data / ULOG), expected)
    assert not whole(shared_data / ULOG).losses


def test_a_bag_agrees_with_rosbags(shared_data):
    from rosbags.highlevel import AnyReader

    expected = defaultdict(list)

    def collect(name, message):
        for field, value in vars(message).items():
            if isinstance(value, int | float) and not field.isupper():
                expected[f"{name}.{field}"].append(value)
            elif hasattr(value, "__msgtype__") and not hasattr(value, "nanosec"):
                collect(f"{name}.{field}", value)

    with AnyReader([shared_data / BAG]) as bag:
        for connection, _, raw in bag.messages():
            collect(connection.topic[1:], bag.deserialize(raw, connection.msgtype))
    assert_same_values(whole(shared_data / BAG), expected)


def test_alfas_bag_agrees_with_its_csv_files(shared_data):
    bag, files = whole(shared_data / BAG), whole(shared_data / "alfa" / FLIGHT)
    names = [name for name in files.channels if name in COMMON_CHANNELS or name.startswith("mavros/")]
    assert len(set(names) & set(COMMON_CHANNELS)) == 22
    for name in (name for name in names if not name.endswith("frame_id")):  # text, even where it is "1"
        assert_allclose(files.channels[name].t_s, bag.channels[name].t_s, atol=1e-6, err_msg=name)
        assert_allclose(files.channels[name].values, bag.channels[name].values, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("flight", SITL)
def test_the_bin_and_tlog_of_one_flight_agree(shared_data, flight):
    onboard, radio = whole(shared_data / f"{flight}.BIN"), whole(shared_data / f"{flight}.tlog")
    # The .bin starts at arming. Its magnetometer records also hold the time since boot.
    sampled, sent = onboard.channels["MAG.S"], radio.channels["ATTITUDE.time_boot_ms"]
    shift_s = np.median(sampled.values / 1e6 - sampled.t_s) - np.median(sent.values / 1e3 - sent.t_s)
    names = [name for name in COMMON_CHANNELS if name in radio.channels]
    assert len(names) == 25
    for name in names:
        ours, theirs = onboard.channels[name], radio.channels[name]
        error = ours.values - np.interp(ours.t_s + shift_s, theirs.t_s, theirs.values)
        error = wrap(error) if ours.unit == "rad" else error
        share = 0.03 if name == "airspeed_mps" else 0.02  # telemetry carries the pitot's reading filtered
        assert np.quantile(np.abs(error), 0.9) < share * np.ptp(ours.values), name
    assert onboard.flights_s[0][0] + shift_s == pytest.approx(radio.flights_s[0][0], abs=1.5)


ALFA_FLIGHT = "alfa/carbonZ_2018-07-18-15-53-31_1_engine_failure"
FLOWN = [
    "logs/sitl/healthy.BIN",
    "logs/sitl/healthy.tlog",
    "logs/dronekit_la/log171.bin",
    "logs/arduleader/test.tlog",
    "logs/uavlogviewer/vtol.tlog",
    ULOG,
    BAG,
    ALFA_FLIGHT,
]


def slope(x, y):
    """The median ratio where `x` is large, which an estimator's jumps do not sway."""
    is_large = np.abs(x) > np.nanquantile(np.abs(x), 0.7)
    return np.nanmedian(y[is_large] / x[is_large])


@pytest.mark.parametrize("file", FLOWN)
def test_signs_and_units_obey_physics(shared_data, file):
    recording = whole(shared_data / file).trim(0, 220 if "log171" in file else None)  # which then crashes

    def at(name, t_s):
        channel = recording.channels[name]
        return np.interp(t_s, channel.t_s, np.unwrap(channel.values) if channel.unit == "rad" else channel.values)

    t_s = np.arange(max(recording.flights_s[0][0] if recording.flights_s else 0, 0) + 0.5, recording.end_s - 0.5, 0.02)
    roll, pitch, yaw = (at(f"{axis}_rad", t_s) for axis in ("roll", "pitch", "yaw"))
    p, q, r = (at(f"{axis}_rate_radps", t_s) for axis in ("roll", "pitch", "yaw"))
    is_level = (np.abs(roll) < 0.15) & (np.abs(pitch) < 0.15)
    assert np.median(at("specific_force_z_mps2", t_s)[is_level]) == pytest.approx(-9.81, abs=1)
    turning = q * np.sin(roll) + r * np.cos(roll)
    rates = {
        "roll": (roll, p + turning * np.tan(pitch)),
        "pitch": (pitch, q * np.cos(roll) - r * np.sin(roll)),
        "yaw": (yaw, turning / np.cos(pitch)),
        "climb": (at("altitude_m", t_s), -at("velocity_down_mps", t_s)),
    }
    for axis in ("north", "east"):
        if f"{axis}_m" in recording.channels:
            rates[axis] = at(f"{axis}_m", t_s), at(f"velocity_{axis}_mps", t_s)
    for name, (value, rate) in rates.items():
        integral = np.cumsum(rate) * 0.02
        assert slope(value[50:] - value[:-50], integral[50:] - integral[:-50]) == pytest.approx(1, abs=0.3), name
    if "magnetic_x_t" in recording.channels and file not in (
        ULOG,
        BAG,
    ):  # those two compasses have large offsets
        x, y, z = (at(f"magnetic_{axis}_t", t_s) for axis in "xyz")
        forward = x * np.cos(pitch) + (y * np.sin(roll) + z * np.cos(roll)) * np.sin(pitch)
        heading = np.arctan2(z * np.sin(roll) - y * np.cos(roll), forward)
        assert 22e-6 < np.median(np.sqrt(x**2 + y**2 + z**2)) < 67e-6  # the range of the Earth's field
        assert abs(np.median(wrap(heading - yaw))) < 0.4  # the declination


@pytest.mark.parametrize("file", ["logs/sitl/healthy.BIN", "logs/arduleader/test.tlog", "logs/uavlogviewer/vtol.tlog"])
def test_surface_commands_push_towards_the_commanded_attitude(shared_data, file):
    for surface, axis in (("aileron", "roll"), ("elevator", "pitch")):
        names = [f"{surface}_command", f"{axis}_command_rad", f"{axis}_rad"]
        _, (command, wanted, actual) = read(shared_data / file).resample(names, 4)
        assert slope(wanted - actual - np.nanmedian(wanted - actual), command - np.nanmedian(command)) > 0.1


def test_dataflash_units_and_instances(shared_data):
    channels = whole(shared_data / "logs/sitl/healthy.BIN").channels
    names = ("IMU[1].AccZ", "MAG[2].MagX", "XKF1.Roll", "GPS.Lat", "RCOU.C1")
    assert [channels[name].unit for name in names] == ["m/s^2", "mGauss", "deg", "deg", "us"]


def test_alfas_labels_and_groups_agree_with_its_index(shared_data):
    with (shared_data / "alfa-index.csv").open() as file:
        index = list(csv.DictReader(file))
    flights = read_all(shared_data / "alfa")
    assert [each.source for each in flights] == [str(shared_data / "alfa" / row["sequence"]) for row in index]
    for flight, row in zip(flights, index, strict=True):
        parts = {fault.target.rpartition("_")[2].replace("engine", "engines") for fault in flight.faults}
        assert "+".join(sorted(parts)) == row["fault"].replace("none", "")
        assert (flight.faults[0].onset_s if parts else flight.end_s) == pytest.approx(float(row["pre_s"]), abs=0.25)
        assert ("airspeed_mps" in flight.channels) == (row["airspeed_valid"] == "1")
        assert not any("failure_status" in name or name == "throttle_command" for name in flight.channels)
        assert not flight.losses
    pairs = {(flight.group, row["group"]) for flight, row in zip(flights, index, strict=True)}
    assert len(pairs) == len({ours for ours, _ in pairs}) == len({theirs for _, theirs in pairs})


def test_an_alfa_flight_with_topics_missing(shared_data, tmp_path):
    for path in (shared_data / ALFA_FLIGHT).glob("*nav_info*"):
        shutil.copy(path, tmp_path)
    flight = read(tmp_path)
    assert {"roll_rad", "velocity_north_mps"} <= set(flight.channels)
    assert [(fault.kind, fault.onset_s) for fault in flight.faults] == [("unknown", 0)]
    with pytest.raises(InputError, match="no channel 'roll_rate_radps'"):
        flight.resample(["roll_rate_radps"], 10)


def test_real_tables_agree_with_the_standard_library(shared_data):
    for recording in read_all(shared_data / "propeller"):
        expected = np.loadtxt(recording.source, delimiter=",", skiprows=1)[:, 1:].T
        rate_hz = 3200 if "3200" in recording.source else 1600
        assert_array_equal(recording.resample(list(recording.channels), rate_hz)[1], expected)
    for recording in read_all(shared_data / "airliner"):
        with gzip.open(recording.source) as file:
            content = json.load(file)
        heights = content["altitude"].values() if isinstance(content, dict) else (row["altitude"] for row in content)
        assert recording.channels["altitude"].values.tolist() == [each for each in heights if each is not None]
    sensors = read(shared_data / "logs/witmotion")
    assert_array_equal(
        sensors.channels["AccZ1"].values, np.loadtxt(sensors.source, delimiter=",", skiprows=1, usecols=3)
    )


@pytest.mark.parametrize("file", ["logs/sitl/healthy.BIN", "logs/sitl/healthy.tlog", ULOG, BAG])
def test_a_crash_leaves_most_of_a_log(shared_data, tmp_path, file):
    content = bytearray((shared_data / file).read_bytes())
    third = len(content) // 3
    content[third : third + 2000] = np.random.default_rng(1).bytes(2000)
    (path := tmp_path / file.rpartition("/")[2]).write_bytes(content[: 2 * third + 5])
    damaged, intact = whole(path), whole(shared_data / file)
    rates = damaged.channels["roll_rate_radps"]
    assert len(rates.t_s) > 0.55 * len(intact.channels["roll_rate_radps"].t_s)
    assert np.isin(rates.values, intact.channels["roll_rate_radps"].values).mean() > 0.999
    assert damaged.duration_s < intact.duration_s
    assert len(damaged.losses) == 2


def test_a_converted_log_reads_back_whole(shared_data, tmp_path):
    original = convert(shared_data / "logs/sitl/healthy.BIN", tmp_path / "a.parquet")
    back = whole(tmp_path / "a.parquet")
    assert (list(back.channels), back.flights_s) == (list(original.channels), original.flights_s)
    for name, channel in original.channels.items():
        assert_array_equal(back.channels[name].t_s, channel.t_s)
        assert_array_equal(back.channels[name].values, channel.values, strict=True)
