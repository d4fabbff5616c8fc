import gzip
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from limphome.core.errors import InputError
from limphome.recordings import FaultLabel, ReadOptions, read, read_all, write
from limphome.recordings.tables import delimited

T_S, SPEEDS = [0, 0.5, 1], [1.25, -2.5, 1234.75]
CLEAN = "time [s],speed [m/s]\n0,1.25\n0.5,-2.5\n1,1234.75\n"
RESAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "german": "Zeit (s);speed (m/s)\n0;1,25\n0,5;-2,5\n1;1.234,75\n;\n",
    "phyphox": '"Time (s)"\t"speed (m/s)"\n0,0E0\t1,25E0\n5,0E-1\t-2,5E0\n1,0E0\t1,23475E3\n',
    "exponents": "time [s];speed [m/s]\n0.000000E+00;1.25\n5.000000E-01;-2.5\n10.00000E-01;1234.75\n",
    "quoted commas": 'time [s],speed [m/s]\n0,"1,25"\n"0,5","-2,5"\n1,"1234,75"\n',
    "thousands": 'time [s],speed [m/s]\n0,1.25\n0.5,−2.5\n1,"1,234.75"\n',
    "title and units": "Tank test 7\nRate,2\n2024-03-01,\n\ntime,speed\ns,m/s\n0,1.25\n\n0.5,-2.5\n1,1234.75\n",
    "spaces": "# time_s   speed(m/s)\n  0     1.25\n  0.5  -2.5\n  1  1234.75\n",
    "units in cells": "time,speed\n0 ms,1.25 m/s\n500 ms,-2.5 m/s\n1000 ms,1234.75 m/s\n",
    "microseconds": "speed [m/s],TimeUS\n1.25,7000000\n-2.5,7500000\n1234.75,8000000\n",
    "counter overflow": "micros,speed [m/s]\n4294667296,1.25\n200000,-2.5\n700000,1234.75\n",
    "epoch": "timestamp,speed [m/s]\n1700000000000,1.25\n1700000000500,-2.5\n1700000001000,1234.75\n",
    "midnight": "Time,speed [m/s]\n23:59:59.6,1.25\n00:00:00.1,-2.5\n00:00:00.6,1234.75\n",
    "noon": "Time,speed [m/s]\n11:59:59.6 AM,1.25\n12:00:00.1 PM,-2.5\n12:00:00.6 PM,1234.75\n",
    "summer time": "when,speed [m/s]\n2024-03-31T01:59:59.6+01:00,1.25\n2024-03-31T03:00:00.1+02:00,-2.5\n"
    "2024-03-31T03:00:00.6+02:00,1234.75\n",
    "day first": "when,speed [m/s]\n01/02/2024 23:59:59.6,1.25\n02/02/2024 00:00:00.1,-2.5\n"
    "02/02/2024 00:00:00.6,1234.75\n",
    "newest first": "time [s],speed [m/s]\n1,1234.75\n0.5,-2.5\n0,1.25\n",
    "remarks": "time [s],speed [m/s],remark\n0,1.25,a;b\n0.5,-2.5,c;d\n1,1234.75,e;f\n",
}


def assert_is_clean(recording):
    assert list(recording.channels) == ["speed"]
    assert_allclose(recording.channels["speed"].t_s, T_S, atol=1e-9)
    assert recording.channels["speed"].values.tolist() == SPEEDS
    assert recording.channels["speed"].unit == "m/s"
    assert not recording.losses


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_table_gives_the_clean_result(read_text, name):
    assert_is_clean(read_text(RESAVED[name]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("Dear reader,\nthis is a letter.\n", "no rows of numbers"),
        (bytes(range(256)) * 9, "no log that limphome knows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("t_s,track (°)\n0,359\n1,1\n".encode("cp1252"), "heading.*not UTF-8"),
        ("a,b\n5,6\n2,1\n", "--time, or give the rows a second with --rate"),
        ("time,a\n0,1\n1000,2\n2000,3\n", "ms for 1 Hz, us for 1000 Hz"),
        ("time [s];a\n0;1,250\n1;2,500\n", "'1,250' in column 'a' may be a decimal or thousands"),
        ("time [s];a\n0;1.250\n1;2.500\n", "may be a decimal or thousands"),
        ("time [s];a\n0.5;1,5\n1.5;2,5\n", "mixes decimal marks"),
        ("time [s],a\n0,0,1,5\n0,5,2,5\n", "2 name.*4 cells"),
        ("time [s],a\n0,1\n1,(2)\n2,3\n", r"'\(2\)' in row 3"),
        ("time [s],a\n0,1\n1,2\n2,3\n0,4\n1,5\n", "goes back by 2 s in row 5"),
        ("start [s],end [s],a\n0,1,5\n1,2,4\n", "start, end. Choose one with --time"),
        ("date,a\n01/02/2024,1\n02/02/2024,2\n03/02/2024,2\n", "day or the month first"),
        ('{"time": [1, 2], "a": [1]}', "no table"),
        (b"PAR1" + bytes(100), "damaged or unfinished Parquet"),
        (b"PK\x03\x04" + bytes(100), "cannot be opened as a workbook"),
        (b"RIFF" + bytes(10), "WAV"),
    ],
)
def test_what_is_ambiguous_or_no_table_is_refused_with_the_cause(read_text, content, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read_text(content)


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=30),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("|", ".")]),
    st.sampled_from(["{}", '"{}"', " {} "]),
    st.sampled_from(["", "Run 3\n", "# logger v2\n\n"]),
)
def test_any_numbers_survive_any_usual_dialect(tmp_path_factory, values, marks, cell, title):
    separator, decimal = marks
    rows = [("t_s", "x"), *((repr(index / 4), repr(value)) for index, value in enumerate(values))]
    lines = (separator.join(cell.format(each.replace(".", decimal)) for each in row) for row in rows)
    path = tmp_path_factory.mktemp("dialect") / "table.csv"
    path.write_text(title + "\n".join(lines) + "\n")
    channel = read(path).channels["x"]
    assert (channel.values.tolist(), channel.rate_hz) == (values, 4)


def test_a_garmin_log_with_padding_blanks_and_a_cut_last_line(read_text):
    recording = read_text(
        '#airframe_info, log_version="1.00", airframe_name="Cessna 172S",\n'
        "#yyy-mm-dd, hh:mm:ss,   hh:mm,  ident,      degrees,  ft msl,     kt\n"
        "  Lcl Date, Lcl Time, UTCOfst, AtvWpt,     Latitude,  AltMSL,    IAS\n"
        "          ,         ,        ,       ,             ,        ,   0.00\n"
        "2019-05-04, 23:59:58,  -04:00,       ,             ,   102.5,  61.20\n"
        "2019-05-04, 23:59:59,  -04:00,   KBED,   42.4699402,   103.5,  62.40\n"
        "2019-05-05, 00:00:00,  -04:00,   KBED,   42.4699500,   104.5,  63.60\n"
        "2019-05-05, 00:00:01,  -04:00,   KBED,   42.46"
    )
    units = {name: each.unit for name, each in recording.channels.items()}
    assert units == {"Latitude": "deg", "AltMSL": "ft msl", "IAS": "kt"}
    assert recording.channels["IAS"].values.tolist() == [61.2, 62.4, 63.6]
    assert recording.channels["Latitude"].t_s.tolist() == [1, 2]
    assert len(recording.losses) == 2


def test_a_klipper_file_has_its_units(read_text):
    recording = read_text("## note\n#time,accel_x,accel_y,accel_z\n912.5,1,2,9800\n912.5003125,1,2,9810\n")
    assert recording.channels["accel_z"].unit == "mm/s^2"
    assert recording.channels["accel_z"].rate_hz == pytest.approx(3200)


def test_a_serial_dump_with_no_header_and_garbled_lines(read_text):
    lines = [f"{5000 + 1000 * n}\t{n}\t-3" for n in range(400)]
    lines[100], lines[200], lines[300] = "105000\t1", "2050\t200\t-3", "305000\t3?0\t-3"
    recording = read_text("7\t-3\n" + "\n".join(lines) + "\n", time_unit="us")
    channel = recording.channels["column2"]
    assert channel.values.tolist() == [n for n in range(400) if n not in (100, 200, 300)]
    assert_allclose(channel.t_s, channel.values / 1000)
    assert len(recording.losses) == 3


def test_a_number_cut_off_in_the_last_line_is_not_believed(read_text):
    recording = read_text("t_s,z\n" + "".join(f"{n},252\n" for n in range(20)) + "20,25")
    assert set(recording.channels["z"].values) == {252}
    assert "cut short" in recording.losses[0]


def test_a_hole_of_zeros_does_not_splice_two_rows_into_one(read_text):
    content = "t_s,x\n" + "".join(f"{n},{n + 500}\n" for n in range(100))
    recording = read_text(content.replace("40\n41,541\n42,5", "\0" * 512))
    assert_array_equal(recording.channels["x"].values, recording.channels["x"].t_s + 500)
    assert "row 42" in recording.losses[0]


def test_a_cut_gzip_file_gives_its_whole_lines(read_text):
    content = gzip.compress(("t_s,x\n" + "".join(f"{n},{n * 7}\n" for n in range(20000))).encode())
    recording = read_text(content[: len(content) // 2], "table.csv.gz")
    assert len(recording.channels["x"].t_s) > 9000
    assert_array_equal(recording.channels["x"].values, recording.channels["x"].t_s * 7)
    assert "gzip" in recording.losses[0]


def test_rows_are_whole_across_blocks(read_text, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)
    recording = read_text(
        "t_s,note,x\r\n"
        + "".join(f'{n},"two\r\nlines",{n}.5\r\n' if n > 400 else f'{n},"a",{n}.5\r\n' for n in range(20000))
    )
    assert_array_equal(recording.channels["x"].values, np.arange(20000) + 0.5)


def test_a_clock_coarser_than_the_rows_is_spread_evenly(read_text):
    recording = read_text("t_s,x\n" + "".join(f"{n / 1600:.3f},{n}\n" for n in range(8000)))
    assert_array_equal(recording.resample(["x"], 1600)[1][0], np.arange(8000))


def test_the_user_names_time_rate_units_and_label(read_text):
    content = "n,a,state\n0,5,ok\n20,6,ok\n40,7,port:fouling\n60,8,port:fouling + icing\n80,9,icing\n"
    recording = read_text(content, time="N", time_unit="ms", units={"a": "m/s²"}, label="state")
    assert (recording.channels["a"].rate_hz, recording.channels["a"].unit) == (50, "m/s^2")
    assert recording.faults == (FaultLabel("port", "fouling", 0.04, 0.08), FaultLabel("", "icing", 0.06))
    assert read_text("1,5\n2,5\n", rate_hz=10, decimal=",").channels["column1"].values.tolist() == [1.5, 2.5]


def test_a_label_column_is_never_a_channel(read_text):
    recording = read_text("t_s,a,Fault\n0,5,0\n1,6,1\n")
    assert (list(recording.channels), recording.faults) == (["a"], (FaultLabel("", "1", 1.0),))


@pytest.mark.parametrize("layout", ["rows", "lines", "columns", "indexed", "split", "wrapped"])
def test_json_in_each_layout(read_text, layout):
    names = ["t_s", "speed [m/s]"]
    pairs = list(zip(T_S, SPEEDS, strict=True))
    rows = [dict(zip(names, pair, strict=True)) for pair in pairs]
    content = {
        "rows": rows,
        "columns": dict(zip(names, (T_S, SPEEDS), strict=True)),
        "indexed": {names[0]: dict(enumerate(T_S)), names[1]: dict(enumerate(SPEEDS))},
        "split": {"columns": names, "index": [0, 1, 2], "data": pairs},
        "wrapped": {"device": "logger", "samples": rows},
    }.get(layout)
    assert_is_clean(read_text(json.dumps(content) if content else "\n".join(map(json.dumps, rows)), "table.json"))


def test_a_workbook_with_a_title_and_a_second_sheet(workbook):
    rows = [[], [None, "Tank test"], [], [None, "time", "speed"], [None, "s", "m/s"]]
    rows += [[None, *pair] for pair in zip(T_S, SPEEDS, strict=True)]
    assert_is_clean(read(workbook(About=[["Read me"]], Run=rows)))
    path = workbook(First=rows, Second=[["t_s", "x"], [0, 1.23456789012e-12], [1, 2]])
    with pytest.raises(InputError, match=r"First, Second\. Choose one with --sheet"):
        read(path)
    assert read(path, ReadOptions(sheet="second")).channels["x"].values[0] == 1.23456789012e-12


def test_a_simulated_trace_has_a_recording_for_each_variant(tmp_path):
    variants = ["healthy", "unaided", "aided"]
    columns = {"variant": np.repeat(variants, 3), "t_s": T_S * 3, "port.shaft_radps": [*range(8), np.nan]}
    pl.DataFrame(columns, strict=False).write_parquet(path := tmp_path / "trace [1].parquet")
    assert [each.variant for each in read_all(path)] == variants
    assert_array_equal(read(path).channels["port.shaft_radps"].values, [6, 7, np.nan])
    chosen = read(path, ReadOptions(variant="unaided")).channels["port.shaft_radps"]
    assert (chosen.values.tolist(), chosen.t_s.tolist(), chosen.unit) == ([3, 4, 5], T_S, "rad/s")
    with pytest.raises(InputError, match="Did you mean 'healthy'"):
        read(path, ReadOptions(variant="helthy"))


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"), [("i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128), ("f4", 1, 0)]
)
def test_wav_is_scaled_to_full_scale_and_survives_a_cut(tmp_path, read_text, dtype, scale, zero):
    wave = 0.5 * np.sin(np.arange(800) / 5)
    wavfile.write(tmp_path / "whole.wav", 8000, (np.column_stack([wave, -wave]) * scale + zero).astype(dtype))
    content = (tmp_path / "whole.wav").read_bytes()
    whole, cut = read_text(content, "a.wav"), read_text(content[:-1], "b.wav")
    assert (whole.channels["channel2"].rate_hz, whole.losses) == (8000, ())
    assert_allclose(whole.channels["channel2"].values, -wave, atol=0.01)
    assert_allclose(cut.channels["channel1"].values, wave[:-1], atol=0.01)
    assert "799 whole samples" in cut.losses[0]


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("content", "start"),
    [
        (RESAVED["epoch"], datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)),
        (RESAVED["summer time"], datetime(2024, 3, 31, 0, 59, 59, 600_000, UTC)),
        (RESAVED["day first"], datetime(2024, 2, 1, 23, 59, 59, 600_000)),
        ("date,time,x\n2024-03-01,10:00:01,1\n2024-03-01,10:00:00,2\n", datetime(2024, 3, 1, 10)),
        ("t_s,when,x\n7,2024-03-01 10:00:00,1\n8,2024-03-01 10:00:01,2\n", datetime(2024, 3, 1, 10)),
        ("when,x\n01/02/2024 10:00:00,1\n01/02/2024 10:00:01,2\n", None),  # January or February
        (RESAVED["midnight"], None),
        (CLEAN, None),
    ],
)
def test_the_wall_clock_start_is_kept_through_saving(read_text, tmp_path, content, start, ending):
    recording = read_text(content)
    write(recording, tmp_path / f"saved.{ending}")
    back = read(tmp_path / f"saved.{ending}")
    assert (recording.started_at, back.started_at, list(back.channels)) == (start, start, list(recording.channels))
