"""Files as MATLAB, LabVIEW and other data acquisition software save them."""

from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import limphome
from limphome import Channel, InputError, ReadOptions, Recording, read, read_all
from limphome.detectors.detection import detect_in
from limphome.recordings import limits

T_S = np.arange(400) / 2000
WAVE = np.sin(2 * np.pi * 30 * T_S)


@pytest.mark.parametrize("how", [{}, {"do_compression": True}, {"oned_as": "column"}, {"format": "4"}])
@pytest.mark.parametrize("clock", [{"Fs": 2000}, {"dt": 0.0005}, {"t": T_S}, {"tout": T_S, "rate": 3}])
def test_a_mat_file_gives_its_vectors_at_its_own_rate(tmp_path, how, clock):
    savemat(tmp_path / "a.mat", {"drive_end": WAVE, "rpm": 1800, "gains": [1, 2, 3], "who": "K", **clock}, **how)
    recording = read(tmp_path / "a.mat")
    assert list(recording.channels) == ["drive_end", "rpm"]
    assert_allclose(recording.channels["drive_end"].t_s, T_S)
    assert_array_equal(recording.channels["drive_end"].values, WAVE)
    assert set(recording.channels["rpm"].values) == {1800}
    assert "gains" in " ".join(recording.notes)


def test_a_mat_file_without_a_clock_needs_a_rate(tmp_path):
    savemat(tmp_path / "a.mat", {"X097_DE_time": WAVE, "short": WAVE[:50]})
    with pytest.raises(InputError, match="--rate"):
        read(tmp_path / "a.mat")
    assert read(tmp_path / "a.mat", ReadOptions(rate_hz=12000)).channels["X097_DE_time"].rate_hz == 12000
    assert read(tmp_path / "a.mat", ReadOptions(rate_hz=10, channels=("short",))).duration_s == 4.9


def test_structs_keep_their_own_clocks_and_a_matrix_gives_its_columns(tmp_path):
    imu = {"time": 5 + T_S, "acc": np.column_stack([WAVE, -WAVE])}
    savemat(tmp_path / "a.mat", {"imu": imu, "gps": {"time": [5.1, 5.15, 5.2], "speed": [3, 2, 4]}})
    channels = read(tmp_path / "a.mat").channels
    assert_array_equal(channels["imu.acc[1]"].values, -WAVE)
    assert_allclose(channels["gps.speed"].t_s, [0.1, 0.15, 0.2])


def test_a_mat_file_of_version_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values, kind in (
            ("run/acc", [WAVE, -WAVE], "double"),
            ("fs", [[2e3]], "double"),
            ("who", [[75], [76]], "char"),
        ):
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_(kind)
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    channels = read(tmp_path / "a.mat").channels
    assert (list(channels), channels["run.acc[1]"].rate_hz) == (["run.acc[0]", "run.acc[1]"], 2000)
    assert_array_equal(channels["run.acc[1]"].values, -WAVE)


def test_a_mat_file_counts_at_its_unzipped_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 1_000_000)
    savemat(tmp_path / "a.mat", {name: np.zeros(50_000) for name in "abc"}, do_compression=True)
    with pytest.raises(InputError, match=r"larger than 1 MB.*unzipped"):
        read(tmp_path / "a.mat")


def test_a_logs_export_to_matlab_is_not_read_beside_it(tmp_path):
    (tmp_path / "flight.csv").write_text("t_s,x\n0,1\n1,2\n")
    for name in ("flight.csv-123.mat", "bench.mat"):
        savemat(tmp_path / name, {"t": T_S, "x": WAVE})
    assert [each.format for each in read_all(tmp_path)] == ["MATLAB", "table"]


def test_tdms_waveforms_keep_their_rates_units_and_starts(tmp_path, read_text):
    start = np.datetime64("2024-03-01T12:00:00")
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        for part in np.split(WAVE, 4):
            fast = {"wf_increment": 0.0005, "unit_string": "g", "wf_start_time": start}
            slow = {"wf_increment": 0.025, "wf_start_time": start + np.timedelta64(500, "ms")}
            writer.write_segment([ChannelObject("port", "x", part, fast), ChannelObject("bow", "x", part[:2], slow)])
    recording = read(tmp_path / "a.tdms")
    port, bow = recording.channels["port.x"], recording.channels["bow.x"]
    assert (port.rate_hz, port.unit, bow.rate_hz, bow.t_s[0]) == (2000, "g", 40, pytest.approx(0.5, abs=1e-5))
    assert_array_equal(port.values, WAVE)
    assert (recording.started_at, recording.losses) == (datetime(2024, 3, 1, 12, tzinfo=UTC), ())
    for lost in (100, 1000):  # in the last segment's values, and in its header
        cut = read_text((tmp_path / "a.tdms").read_bytes()[:-lost], "cut.tdms")
        assert_array_equal(cut.channels["port.x"].values[:300], WAVE[:300])
        assert "cut short" in cut.losses[0]


def test_tdms_with_a_channel_of_dates(tmp_path):
    times = np.datetime64("2024-03-01T12:00:00") + np.arange(400) * np.timedelta64(250, "ms")
    with TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([ChannelObject("rig", "Time", times), ChannelObject("rig", "x", WAVE)])
    recording = read(tmp_path / "a.tdms")
    assert (recording.channels["x"].rate_hz, recording.started_at) == (4, datetime(2024, 3, 1, 12, tzinfo=UTC))


@pytest.mark.parametrize(
    "time",
    ["Time - Channel_0", "Relative Time", "X_Value", "x-axis", "Zeit 1 - Standardmessrate", "Dev1/ai0_time", "Time*"],
)
def test_a_time_column_as_daq_software_names_it(read_text, time):
    recording = read_text(f"{time};Amplitude\n" + "".join(f"{t_s};{x}\n" for t_s, x in zip(T_S, WAVE, strict=True)))
    assert {name: each.rate_hz for name, each in recording.channels.items()} == {"Amplitude": 2000}


def test_a_time_column_repeated_beside_each_channel_counts_once(read_text):
    recording = read_text("Time - Plot 0,A,Time - Plot 1,B\n" + "".join(f"{t_s},1,{t_s},2\n" for t_s in T_S))
    assert {name: each.rate_hz for name, each in recording.channels.items()} == {"A": 2000, "B": 2000}


def test_a_labview_measurement_file(read_text):
    settings = (
        "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\nSamples\t400\t400\t\nY_Unit_Label\tg\tV\t\n"
    )
    rows = "".join(f"{t_s:f}\t1.5\t2.5\n" for t_s in T_S)
    recording = read_text(f"{settings}***End_of_Header***\t\t\t\nX_Value\tacc\tsupply\tComment\n{rows}", "a.lvm")
    assert [(name, each.unit, each.rate_hz) for name, each in recording.channels.items()] == [
        ("acc", "g", 2000),
        ("supply", "V", 2000),
    ]


@given(st.integers(0, 99), st.sampled_from([50, 200, 1000, 1600]), st.floats(0.01, 0.25), st.sampled_from([0, 0.05]))
def test_dropped_samples_do_not_lower_a_steady_rate(seed, rate_hz, share, jitter):
    random = np.random.default_rng(seed)
    ticks = np.flatnonzero(random.random(4000) > share)
    recording = Recording({"x": Channel((ticks + random.normal(0, jitter, len(ticks))) / rate_hz, ticks)})
    described = limphome.describe(recording)["channels"]["x"]
    assert described["rate_hz"] == pytest.approx(rate_hz, rel=1e-3)
    assert described["dropped_samples"] == np.ptp(ticks) + 1 - len(ticks)


@pytest.mark.parametrize("rate_hz", [700, 800, 952])
def test_stamps_rounded_to_milliseconds_are_not_taken_for_drops(read_text, rate_hz):
    recording = read_text("t_s,x\n" + "".join(f"{n / rate_hz:.3f},{n}\n" for n in range(4000)))
    assert (recording.channels["x"].rate_hz, recording.losses) == (pytest.approx(rate_hz, rel=1e-3), ())


@pytest.mark.parametrize("share", [0.07, 0.2])
def test_vibration_with_dropped_samples_is_judged_rightly(read_text, share):
    def run(seed, imbalance, lost):
        random = np.random.default_rng(seed)
        t_s = np.flatnonzero(random.random(4400) >= lost) / 200
        x = (
            imbalance * np.sin(2 * np.pi * 20 * t_s)
            + 0.3 * np.sin(2 * np.pi * 40 * t_s)
            + random.normal(0, 0.1, len(t_s))
        )
        return read_text(
            "time_s,acc_x,rpm\n" + "".join(f"{a},{b},1200\n" for a, b in zip(t_s, x, strict=True)), f"{seed}.csv"
        )

    detector = limphome.train("orders", [run(0, 1, 0), run(1, 1, 0)])
    healthy, damaged = run(2, 1, share), run(3, 4, share)
    assert "steady 200 Hz" in healthy.losses[0]
    quiet, loud = (detect_in(detector, each) for each in (healthy, damaged))
    assert (len(quiet.alarms), len(loud.alarms)) == (0, 1)
    assert quiet.summary()["targets"]["propeller"]["judged_s"] > 15
