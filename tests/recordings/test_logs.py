"""Logs made here, with known content and known damage."""

import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pymavlink.dialects.v10 import common as mavlink_1
from pymavlink.dialects.v20 import ardupilotmega
from pymavlink.dialects.v20 import common as mavlink_2
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from limphome.core.errors import InputError
from limphome.recordings import ReadOptions, read, read_all, write
from limphome.recordings.logs import framing

HEADER_LOOKALIKE = 0x0195A3  # as a field, its bytes are those that start a record


def counting_log(writer, count=400):
    log = writer()
    log.define("CNT", "QII", "TimeUS,N,Decoy")
    for n in range(count):
        log.add("CNT", 5_000_000 + n * 10_000, n, HEADER_LOOKALIKE * (n % 7 == 0))
    return bytes(log.content)


def telemetry(systems=(1,), dialect=mavlink_2, count=300, speed_up=1, is_signed=False):
    """Each vehicle sends its attitude with a time, and an airspeed without one. A ground station beats too."""
    content = b""
    for n in range(count):
        packets = [(255, dialect.MAVLink_heartbeat_message(6, 8, 0, 0, 4, 3))]
        for system in systems:
            packets += [
                (system, dialect.MAVLink_heartbeat_message(1, 3, 128, 0, 4, 3)),
                (system, dialect.MAVLink_attitude_message(1000 + 100 * n, system / 8, 0, 0, n, 0, 0)),
                (system, dialect.MAVLink_vfr_hud_message(n, 0, 0, 0, 0, 0)),
            ]
        for system, message in packets:
            link = dialect.MAVLink(None, system, 1)
            link.signing.secret_key, link.signing.sign_outgoing = bytes(32), is_signed
            content += struct.pack(">Q", 1_700_000_000_000_000 + n * 100_000 // speed_up) + message.pack(link)
    return content


@pytest.mark.parametrize("block_bytes", [100, 1013, 1 << 22])
def test_records_are_whole_across_blocks(read_text, dataflash_writer, monkeypatch, block_bytes):
    monkeypatch.setattr(framing, "BLOCK_BYTES", block_bytes)
    binary, radio = (
        read_text(counting_log(dataflash_writer) + bytes(300), "a.bin"),
        read_text(telemetry(count=50), "a.tlog"),
    )
    assert_array_equal(binary.channels["CNT.N"].values, np.arange(400))
    assert_array_equal(radio.channels["ATTITUDE.rollspeed"].values, np.arange(50))
    assert binary.losses == radio.losses == ()


@given(st.integers(200, 7000), st.binary(min_size=25, max_size=300))
def test_damage_to_a_dataflash_log_costs_only_the_records_that_it_touches(tmp_path_factory, dataflash_writer, at, junk):
    content = bytearray(counting_log(dataflash_writer))
    content[at : at + len(junk)] = junk
    (path := tmp_path_factory.mktemp("damage") / "a.bin").write_bytes(content)
    recording = read(path)
    channel = recording.channels["CNT.N"]
    assert len(channel.t_s) >= 400 - len(junk) // 19 - 3
    assert_allclose(channel.t_s, channel.values / 100, atol=1e-9)
    assert "damaged bytes" in recording.losses[0]


@given(st.integers(110, 7680))
def test_a_cut_dataflash_log_gives_every_whole_record(tmp_path_factory, dataflash_writer, size):
    (path := tmp_path_factory.mktemp("cut") / "a.bin").write_bytes(counting_log(dataflash_writer)[:size])
    recording = read(path)
    whole, rest = divmod(size - 89, 19)
    assert_array_equal(recording.channels["CNT.N"].values, np.arange(whole))
    assert bool(recording.losses) == bool(rest)


def test_a_wild_stamp_is_dropped_and_a_restart_carries_on(read_text, dataflash_writer):
    first = bytearray(counting_log(dataflash_writer))
    first[89 + 19 * 50 + 9] = 0x7F
    recording = read_text(bytes(first) + counting_log(dataflash_writer), "a.bin")
    assert recording.channels["CNT.N"].values.tolist() == [*range(50), *range(51, 400), *range(400)]
    assert_allclose(recording.channels["CNT.N"].gaps_s, [[3.99, 13.99]])
    assert "impossible time" in recording.losses[0]


def test_a_message_number_can_be_given_a_new_meaning(read_text, dataflash_writer):
    log = dataflash_writer()
    for step, (name, letters) in enumerate([("OLD", "Qc"), ("NEW", "Qd"), ("OLD", "Qf")]):
        log.define(name, letters, "TimeUS,V", number=7)
        log.add(name, 1_000_000 * (step + 1), 250)
    channels = read_text(bytes(log.content), "a.bin").channels
    assert (channels["OLD.V"].values.tolist(), channels["NEW.V"].values.tolist()) == ([2.5, 250], [250])


def test_batch_sampler_bursts_become_waveforms(read_text, dataflash_writer):
    log = dataflash_writer()
    log.define("BARO", "Qf", "TimeUS,Alt")
    log.define("ISBH", "QHBBHHQf", "TimeUS,N,type,instance,mul,smp_cnt,SampleUS,smp_rate")
    log.define("ISBD", "QHHaaa", "TimeUS,N,seqno,x,y,z")
    log.add("BARO", 1_000_000, 0)
    for number, (kind, instance) in enumerate([(0, 0), (1, 1), (0, 0)]):
        start_us = 2_000_000 * (number + 1)
        log.add("ISBH", start_us + 500_000, number, kind, instance, 208, 128, start_us, 1000)
        wave = np.round(208 * 5 * np.sin(2 * np.pi * 80 * (start_us / 1e6 - 1 + np.arange(128) / 1000))).astype("<i2")
        for part, samples in enumerate(wave.reshape(4, 32)):
            if (number, part) != (2, 1):
                log.add("ISBD", start_us + 600_000, number, part, samples.tobytes(), bytes(64), bytes(64))
    channels = read_text(bytes(log.content), "a.bin").channels
    accel = channels["ISBD.accel.x"]
    assert (accel.rate_hz, accel.unit, len(accel.t_s), len(accel.gaps_s)) == (1000, "m/s^2", 224, 2)
    assert_allclose(accel.values, 5 * np.sin(2 * np.pi * 80 * accel.t_s), atol=0.003)
    assert channels["ISBD.gyro[1].x"].t_s[0] == 3


def plane_log(writer, flying_s):
    log = writer()
    log.define("STAT", "QB", "TimeUS,isFlying")
    log.define("BARO", "Qf", "TimeUS,Alt")
    for second in range(100):
        log.add("STAT", 1_000_000 * (second + 1), second in flying_s or 90 < second < 95)  # GPS noise at the end
        log.add("BARO", 1_000_000 * (second + 1), 30 * (second in flying_s))
    return bytes(log.content)


def test_only_time_in_the_air_counts_by_default(tmp_path, dataflash_writer, caplog):
    (tmp_path / "flown.bin").write_bytes(plane_log(dataflash_writer, [*range(10, 30), *range(50, 70)]))
    (tmp_path / "bench.bin").write_bytes(plane_log(dataflash_writer, []))
    (flown,) = read_all(tmp_path)
    assert flown.channels["altitude_m"].t_s.tolist() == [*range(10, 31), *range(50, 71)]
    assert "bench.bin, which never left the ground" in caplog.text
    assert [each.duration_s for each in read_all(tmp_path, ReadOptions(whole_log=True))] == [99, 99]
    late = read(tmp_path / "flown.bin", ReadOptions(start_s=55))
    assert (late.start_s, late.end_s) == (55, 70)


def test_the_autopilots_words_are_kept_with_their_times(read_text, dataflash_writer, tmp_path):
    log = dataflash_writer()
    log.define("MSG", "QZ", "TimeUS,Message")
    log.define("MODE", "QM", "TimeUS,Mode")
    log.define("ERR", "QBB", "TimeUS,Subsys,ECode")
    log.add("MSG", 1_000_000, b"ArduCopter V4.5\x1b[31m")
    for second, mode in ((2, 5), (3, 5), (4, 6)):
        log.add("MODE", second * 1_000_000, mode)
    log.add("ERR", 5_000_000, 12, 1)
    recording = read_text(bytes(log.content), "a.bin")
    said = ((0, "ArduCopter V4.5"), (1, "Mode LOITER"), (3, "Mode RTL"), (4, "ERR crash check: code 1"))
    assert recording.events == said
    assert recording.trim(2).events == ((2, "Mode LOITER"), *said[2:])
    write(recording, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").events == said


def test_a_text_log_skips_damaged_lines(read_text):
    lines = [f"ATT, {1000 + 100 * n}, {n}.50, 0, 90" for n in range(9)]
    lines[4] = "ATT, 1400, 4.5"
    content = "FMT, 128, 89, FMT, BBnNZ, Type,Length,Name,Format\nFMT, 1, 13, ATT, IccC, TimeMS,Roll,Pitch,Yaw\n"
    recording = read_text(content + "\n".join(lines)[:-1], "a.log")
    assert_allclose(np.degrees(recording.channels["roll_rad"].values), [0.5, 1.5, 2.5, 3.5, 5.5, 6.5, 7.5])
    assert len(recording.losses) == 2


@pytest.mark.parametrize("how", [{"dialect": mavlink_1}, {}, {"is_signed": True}, {"speed_up": 20}])
def test_a_tlog_runs_on_the_autopilots_clock(read_text, how):
    recording = read_text(telemetry(**how), "a.tlog")
    assert_allclose(recording.channels["airspeed_mps"].t_s, np.arange(300) / 10, atol=1e-4)
    assert_array_equal(recording.channels["airspeed_mps"].values, np.arange(300))
    assert not recording.losses


def test_two_vehicles_in_a_tlog_are_never_mixed(read_text):
    with pytest.raises(InputError, match=r"several MAVLink systems: 1, 2\. Choose one with --system"):
        read_text(telemetry((1, 2)), "a.tlog")
    assert set(read_text(telemetry((1, 2)), "a.tlog", system=2).channels["roll_rad"].values) == {0.25}


def test_a_flipped_bit_in_a_tlog_never_becomes_a_value(read_text):
    content = np.frombuffer(telemetry(), np.uint8).copy()
    content[np.random.default_rng(0).integers(200, len(content), 40)] ^= 0x10
    recording = read_text(content.tobytes(), "a.tlog")
    rates = recording.channels["ATTITUDE.rollspeed"]
    assert 260 <= len(rates.t_s) < 300
    assert_allclose(rates.t_s * 10, rates.values, atol=1e-3)
    assert recording.losses


def test_a_ulog_header_that_never_ends_is_refused(read_text):
    endless = b"ULog\x01\x12\x35\x01" + bytes(8) + bytes(3000) + b"\xe8\x03\x00" + bytes(10)
    with pytest.raises(InputError, match="header is damaged"):
        read_text(endless, "a.ulg")


def write_bag(path, writer, store):
    """A level vehicle that faces north, which in ROS is a quarter turn from east."""
    types, name = store.types, "sensor_msgs/msg/Imu"
    vector = types["geometry_msgs/msg/Vector3"]
    sequence = [0] * ("seq" in types["std_msgs/msg/Header"].__dataclass_fields__)
    header = types["std_msgs/msg/Header"](*sequence, types["builtin_interfaces/msg/Time"](0, 0), "")
    north = types["geometry_msgs/msg/Quaternion"](0, 0, 0.5**0.5, 0.5**0.5)
    serialize = store.serialize_ros1 if sequence else store.serialize_cdr
    with writer:
        connection = writer.add_connection("/uav1/mavros/imu/data", name, typestore=store)
        for n in range(200):
            spread = np.zeros(9)
            message = types[name](header, north, spread, vector(n, 0, 0.1), spread, vector(0, 0, 9.81), spread)
            writer.write(connection, 10**18 + n * 10**8, serialize(message, name))
    return path


def test_a_bag_counts_at_its_unzipped_size(tmp_path, monkeypatch):
    writer = rosbag1.Writer(tmp_path / "a.bag")
    writer.set_compression(writer.CompressionFormat.BZ2)
    write_bag(tmp_path / "a.bag", writer, get_typestore(Stores.ROS1_NOETIC))
    monkeypatch.setattr("limphome.recordings.limits.MOST_BYTES", 50_000)
    with pytest.raises(InputError, match="limit for a bag, unzipped"):
        read(tmp_path / "a.bag")


@pytest.mark.parametrize(
    ("storage", "mode"),
    [("SQLITE3", "FILE"), ("SQLITE3", "MESSAGE"), ("MCAP", "FILE"), ("MCAP", "MESSAGE"), ("MCAP", "STORAGE")],
)
def test_a_ros2_bag_counts_at_its_unzipped_size(tmp_path, monkeypatch, storage, mode):
    writer = rosbag2.Writer(tmp_path / "bag", version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    bag = write_bag(tmp_path / "bag", writer, get_typestore(Stores.LATEST))
    assert read(bag).channels["roll_rate_radps"].values.tolist() == list(range(200))
    monkeypatch.setattr("limphome.recordings.limits.MOST_BYTES", 60_000)  # the messages take 324 bytes each
    with pytest.raises(InputError, match="limit for a bag, unzipped"):
        read(bag)


@pytest.mark.parametrize("kind", ["plain", "BZ2", "LZ4", "ros2"])
def test_a_bag_gives_north_east_down_and_a_cut_one_its_start(tmp_path, read_text, kind):
    path = tmp_path / ("flight" if kind == "ros2" else "flight.bag")
    if kind == "ros2":
        write_bag(path, rosbag2.Writer(path, version=9), get_typestore(Stores.LATEST))
    else:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 4000
        if kind != "plain":
            writer.set_compression(writer.CompressionFormat[kind])
        write_bag(path, writer, get_typestore(Stores.ROS1_NOETIC))
        cut = read_text(path.read_bytes()[: path.stat().st_size * 2 // 3], "cut.bag")
        assert cut.channels["roll_rate_radps"].values[:50].tolist() == list(range(50))
        assert cut.losses
    recording = read(path)
    _, rows = recording.resample(["yaw_rad", "yaw_rate_radps", "specific_force_z_mps2"], 10)
    assert_allclose(rows, np.repeat([[0], [-0.1], [-9.81]], 200, axis=1), atol=1e-9)
    assert not recording.losses


@pytest.mark.parametrize(
    ("parameters", "mode", "sent_deg", "command_deg"),
    [
        ({"PTCH_TRIM_DEG": 3}, 10, 2, 4),
        ({"TRIM_PITCH_CD": 300}, 10, 2, 4),
        ({"PTCH_TRIM_DEG": 3, "FLIGHT_OPTIONS": 256}, 10, 5, 4),
        ({"PTCH_TRIM_DEG": 3}, 19, 5, 1),  # QLOITER
    ],
)
def test_pitch_counts_from_the_body_axis_in_both_logs(
    read_text, dataflash_writer, parameters, mode, sent_deg, command_deg
):
    """The nose is 5° up and ArduPlane's nav_pitch is 1°. What it sends is as in its send_attitude."""
    log, link = dataflash_writer(), mavlink_2.MAVLink(None, 1, 1)
    log.define("PARM", "QNf", "TimeUS,Name,Value")
    log.define("MODE", "QB", "TimeUS,ModeNum")
    log.define("ATT", "Qffff", "TimeUS,DesRoll,DesPitch,Roll,Pitch")
    log.define("CTUN", "Qf", "TimeUS,NavRoll")
    sent = [mavlink_2.MAVLink_heartbeat_message(1, 3, 128, mode, 4, 3)]
    for name, value in parameters.items():
        log.add("PARM", 1, name.encode(), value)
        sent.append(mavlink_2.MAVLink_param_value_message(name.encode(), value, 9, 1, 0))
    for name, *values in (("MODE", mode), ("ATT", 0, 1, 0, 5), ("CTUN", 0)):
        log.add(name, 2, *values)
    sent.append(mavlink_2.MAVLink_attitude_message(1000, 0, np.radians(sent_deg), 0, 0, 0, 0))
    sent.append(mavlink_2.MAVLink_nav_controller_output_message(0, 1, 0, 0, 0, 0, 0, 0))
    radio = read_text(b"".join(struct.pack(">Q", 17 * 10**14) + each.pack(link) for each in sent), "a.tlog").channels
    onboard = read_text(bytes(log.content), "a.bin").channels
    assert_allclose(np.degrees(radio["pitch_rad"].values), 5, rtol=1e-6)
    assert_allclose(np.degrees([each["pitch_command_rad"].values for each in (radio, onboard)]), command_deg, rtol=1e-6)


@pytest.mark.parametrize(("sent_deg", "expected_deg"), [(2, 5), (4.7, 4.7)])
def test_a_tlog_without_parameters_shows_its_pitch_trim_in_the_second_estimator(read_text, sent_deg, expected_deg):
    sent = [
        ardupilotmega.MAVLink_heartbeat_message(1, 3, 128, 10, 4, 3),
        ardupilotmega.MAVLink_attitude_message(1000, 0, np.radians(sent_deg), 0, 0, 0, 0),
        ardupilotmega.MAVLink_ahrs2_message(0, np.radians(5), 0, 0, 0, 0),
    ]
    link = ardupilotmega.MAVLink(None, 1, 1)
    recording = read_text(b"".join(struct.pack(">Q", 17 * 10**14) + each.pack(link) for each in sent), "a.tlog")
    assert_allclose(np.degrees(recording.channels["pitch_rad"].values), expected_deg, rtol=1e-6)


def test_a_pitch_trim_that_is_changed_in_flight_counts_from_then(read_text, dataflash_writer):
    log = dataflash_writer()
    log.define("PARM", "QNf", "TimeUS,Name,Value")
    log.define("CTUN", "Qff", "TimeUS,NavRoll,NavPitch")
    for second, trim_deg in ((1, 2), (3, 4)):
        log.add("PARM", second * 10**6, b"PTCH_TRIM_DEG", trim_deg)
        log.add("CTUN", (second + 1) * 10**6, 0, 0)
    command = read_text(bytes(log.content), "a.bin").channels["pitch_command_rad"]
    assert_allclose(np.degrees(command.values), [2, 4], rtol=1e-6)


def test_a_hover_within_a_mission_gets_no_pitch_trim(read_text, dataflash_writer):
    """A QuadPlane takes off, cruises and lands in AUTO. Its targets are as in ArduPlane's Log_Write_Attitude."""
    log = dataflash_writer()
    log.define("PARM", "QNf", "TimeUS,Name,Value")
    log.define("MODE", "QB", "TimeUS,ModeNum")
    log.define("CTUN", "Qf", "TimeUS,NavRoll")
    log.define("ATT", "Qfff", "TimeUS,DesRoll,DesPitch,DesYaw")
    log.add("PARM", 1, b"PTCH_TRIM_DEG", 4)
    log.add("MODE", 1, 10)
    log.add("CTUN", 1, 0)
    for second, yaw_target_deg in enumerate((353, 0, 12), 1):
        log.add("ATT", second * 10**6, 0, 1, yaw_target_deg)
    command = read_text(bytes(log.content), "a.bin").channels["pitch_command_rad"]
    assert_allclose(np.degrees(command.values), [1, 5, 1], rtol=1e-6)


def test_a_tlog_starts_when_the_ground_station_got_it(read_text):
    assert read_text(telemetry(), "a.tlog").started_at == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
