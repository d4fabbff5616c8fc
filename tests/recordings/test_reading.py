"""Folders, manifests, and saving."""

import gzip
import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from limphome.core.errors import InputError
from limphome.recordings import Channel, FaultLabel, ReadOptions, Recording, convert, limits, read, read_all, write


@pytest.fixture
def folder(tmp_path):
    for name in ("a.csv", "day 2/b.CSV"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("t_s,x,y\n" + "".join(f"{n},{n},0\n" for n in range(100)))
    for name in ("README.txt", "SOURCE.txt", "LICENSE", "photo.jpg", "._a.csv"):
        (tmp_path / name).write_text("Not data.")
    return tmp_path


def test_a_folder_gives_each_table_below_it(folder):
    found = read_all([folder, folder], ReadOptions(channels=("y",)))
    assert [each.source for each in found] == [str(folder / "a.csv"), str(folder / "day 2" / "b.CSV")]
    assert [list(each.channels) for each in found] == [["y"], ["y"]]
    with pytest.raises(InputError, match="holds 2 recordings"):
        read(folder)
    with pytest.raises(InputError, match=r"Did you mean 'a\.csv'"):
        read(folder / "aa.csv")


MANIFESTS = [
    "file,start,end,fault,onset,group\na.csv,10,20,none,,one\nday 2/b.CSV,,90,engine:dead,62.5,two\n"
    "day 2/b.CSV,,90,icing,70,two\n",
    "My flights\n\nGroup;File;Start (s);End (s);Fault;Onset (s);Pilot\none;a.csv;10;0:20;Healthy\n"
    "two;day 2\\b.CSV;;1:30;engine:dead;62,5;K\ntwo;day 2\\b.CSV;;1:30;icing;70;K\n;;;;;;\n",
    [
        ["file", "start_s", "end_s", "fault", "onset_s", "group"],
        ["a.csv", 10, 20, None, None, "one"],
        ["day 2/b.CSV", None, 90, "engine:dead", 62.5, "two"],
        ["day 2/b.CSV", None, 90, "icing", 70, "two"],
    ],
]


@pytest.mark.parametrize("content", MANIFESTS)
def test_a_manifest_trims_labels_and_groups_its_folder(folder, workbook, content):
    if isinstance(content, str):
        (folder / "flights.csv").write_text(content)
    else:
        workbook("flights.xlsx", Flights=content)
    healthy, faulty = read_all(folder)
    assert (healthy.start_s, healthy.end_s, healthy.faults, healthy.group) == (10, 20, (), "one")
    assert (faulty.start_s, faulty.end_s, faulty.group) == (0, 90, "two")
    assert faulty.faults == (FaultLabel("engine", "dead", 62.5), FaultLabel("", "icing", 70))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,fault\naa.csv,none", r"row 2: there is no .*Did you mean 'a\.csv'"),
        ("file,fault,onsett\na.csv,icing,5", "no column 'onsett'. Did you mean 'onset'"),
        ("file,fault,onset\na.csv,,5", "an onset, but no fault"),
        ("file,fault,onset\na.csv,icing,500", "a fault at 500 s, but it ends at 99 s"),
        ("file,start,end\na.csv,9,5", "not after the start"),
        ("file,start\na.csv,soon", "'soon', is no time"),
        ("file,start\na.csv,200", "no samples from 200 s"),
        ("file,group\nmanifest.csv,1", "is or holds a manifest"),
    ],
)
def test_a_slip_in_a_manifest_is_named(folder, content, cause):
    (folder / "manifest.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_all(folder / "manifest.csv")


@given(st.integers(0, 999), st.sampled_from(["parquet", "csv", "tsv.gz"]), st.booleans())
def test_a_saved_recording_reads_back_with_its_clocks_units_and_labels(tmp_path_factory, seed, suffix, is_shared):
    random = np.random.default_rng(seed)
    fast_s = np.arange(60) / 8
    slow_s = fast_s if is_shared else np.sort(random.choice(fast_s + random.choice([0, 0.01]), 12))
    channels = {
        "roll_rad": Channel(fast_s, np.r_[np.nan, random.normal(size=59)], "rad"),
        "IMU[1].q[0]": Channel(slow_s, random.integers(-9, 9, len(slow_s), np.int16)),
        "=SUM(1)": Channel(fast_s, random.normal(size=60) * 1e-9, "m/s^2"),
    }
    faults = (FaultLabel("port", "fouling", 2.0, 4.0), FaultLabel("", "icing", 3.0))
    path = tmp_path_factory.mktemp("saved") / f"recording.{suffix}"
    write(Recording(channels, faults=faults), path)
    back = read(path)
    assert (list(back.channels), back.faults) == (list(channels), faults)
    for name, channel in channels.items():
        assert back.channels[name].unit == channel.unit
        assert_array_equal(back.channels[name].t_s, channel.t_s)
        assert_array_equal(back.channels[name].values, channel.values)


def test_parquet_remembers_the_flights_and_the_group(tmp_path):
    t_s = np.arange(20.0)
    write(
        Recording({"x": Channel(t_s, t_s)}, group="day", flights_s=((2, 4), (18, math.inf))),
        tmp_path / "a.parquet",
    )
    back = read(tmp_path / "a.parquet")
    assert (back.channels["x"].values.tolist(), back.group) == ([2, 3, 4, 18, 19], "day")


def test_a_newer_format_is_refused(tmp_path):
    pl.DataFrame({"t_s": [0.0]}).write_parquet(
        tmp_path / "a.parquet", metadata={"limphome": json.dumps({"version": 2})}
    )
    with pytest.raises(InputError, match=r"newer limphome.*format 2"):
        read(tmp_path / "a.parquet")


def test_names_and_labels_cannot_run_in_a_spreadsheet(tmp_path):
    t_s = np.arange(2.0)
    write(Recording({"=1+1": Channel(t_s, t_s)}, faults=(FaultLabel("", "@cmd"),)), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[:2] == ["t_s,'=1+1,fault", "0.0,0.0,'@cmd"]


def test_convert_keeps_the_input_and_earlier_results(folder):
    original = (folder / "a.csv").read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        convert(folder / "a.csv", folder / "day 2" / ".." / "a.csv")
    convert(folder / "a.csv", folder / "out.csv")
    convert(folder / "a.csv", folder / "out.csv", resample_hz=0.5)
    assert (folder / "a.csv").read_bytes() == original
    assert read(folder / "earlier" / "1" / "out.csv").channels["x"].rate_hz == 1
    assert read(folder / "out.csv").channels["x"].values[:3].tolist() == [0, 1.5, 3.5]


@pytest.mark.parametrize("clocks", [1, 2])
def test_a_flipped_bit_in_a_saved_recording_never_becomes_a_value(tmp_path, clocks):
    random = np.random.default_rng(0)
    channels = {f"x{n}": Channel(np.arange(300.0) + n, random.normal(size=300)) for n in range(clocks)}
    write(Recording(channels), tmp_path / "a.parquet")
    whole = (tmp_path / "a.parquet").read_bytes()
    for at in range(1200, 2200, 100):  # among the compressed numbers
        (tmp_path / "b.parquet").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(InputError, match="damaged"):
            read(tmp_path / "b.parquet")


@pytest.mark.parametrize(
    ("head", "limit"),
    [(b"t_s,x\n0,1\n", "MOST_BYTES"), (b"\xa3\x95\x80", "MOST_BYTES"), (b'[{"t_s": 0', "MOST_JSON_BYTES")],
)
def test_a_file_past_its_limit_is_refused(tmp_path, monkeypatch, head, limit):
    monkeypatch.setattr(limits, limit, 1_000_000)
    (tmp_path / "big").write_bytes(head.ljust(1_000_001))
    with pytest.raises(InputError, match="larger than 1 MB"):
        read(tmp_path / "big")


def test_a_gzip_file_counts_at_its_unzipped_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 1_000_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"t_s,x\n" + b"0,1\n" * 250_000))
    with pytest.raises(InputError, match=r"larger than 1 MB.*unzipped"):
        read(tmp_path / "big.csv.gz")


def test_parquet_counts_by_its_values(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES", 100)
    pl.DataFrame({"t_s": range(51), "x": 0}).write_parquet(tmp_path / "big.parquet")
    with pytest.raises(InputError, match="102 values"):
        read(tmp_path / "big.parquet")
