"""Whatever befalls a file, reading it gives a recording or an InputError. Whatever befalls a disk, no half a file."""

import errno
import gzip
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat, wavfile

from limphome import Channel, InputError, Recording, convert, describe, read, write
from limphome.core.output import output_file
from limphome.recordings import limits

ROUNDS = int(os.environ.get("LIMPHOME_FUZZ_ROUNDS", 25))
T_S = np.arange(200) / 10
COLUMNS = {"t_s": T_S, "x": np.sin(T_S)}
RECORDING = Recording({"x": Channel(T_S, np.sin(T_S))})
TABLE = pl.DataFrame(COLUMNS)
DATED = "time;x;fault\n" + "".join(f'2024-01-31 12:00:{t_s:04.1f};"{t_s}";none\n' for t_s in T_S)


def write_tdms(path):
    with TdmsWriter(path) as writer:
        for part in np.split(T_S, 4):
            writer.write_segment([ChannelObject("rig", "x", part[:10], {"wf_increment": 0.1, "unit_string": "g"})])


WRITERS = {
    "a.csv": TABLE.write_csv,
    "dated.csv": lambda path: path.write_text(DATED),
    "a.csv.gz": lambda path: write(RECORDING, path),
    "a.json": TABLE.write_json,
    "a.json.gz": lambda path: path.write_bytes(gzip.compress(json.dumps(TABLE.to_dicts()).encode())),
    "ours.parquet": lambda path: write(RECORDING, path),
    "theirs.parquet": TABLE.write_parquet,
    "a.wav": lambda path: wavfile.write(path, 8000, T_S.astype("i2")),
    "a.mat": lambda path: savemat(path, {"run": {"t_s": T_S[:9], "x": T_S[:9], "who": "K"}, "rpm": 3}),
    "zipped.mat": lambda path: savemat(path, COLUMNS, do_compression=True),
    "a.tdms": write_tdms,
}


def assert_survives_damage(path):
    whole, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    assert read(path).channels
    for number in range(ROUNDS):
        content = whole[: random.integers(1, len(whole))].copy() if number % 4 == 0 else whole.copy()
        places = random.integers(len(content), size=number % 4 * 2)
        content[places] = random.integers(256, size=len(places))
        path.write_bytes(content.tobytes())
        try:
            summary = describe(read(path))
        except InputError as error:
            assert path.name in str(error)
        else:
            assert json.dumps(summary, allow_nan=False)


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_table_is_read_or_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_survives_damage(tmp_path / name)


def test_a_damaged_workbook_is_read_or_refused(workbook):
    assert_survives_damage(workbook(Run=[["t_s", "x"], *TABLE.head(20).rows()]))


@pytest.mark.parametrize(
    ("file", "size"),
    [
        ("sitl/healthy.BIN", 120_000),
        ("sitl/healthy.tlog", 60_000),
        ("ardupilot_loganalyzer/nan.log", 20_000),
        ("f16capstone/log_52_2021-5-22-12-42-56.ulg", 70_000),
        ("alfa/carbonZ_2018-10-18-11-08-24_no_failure.bag", 12_000),
    ],
)
def test_a_damaged_log_is_read_or_refused(shared_data, tmp_path, file, size):
    (path := tmp_path / file.partition("/")[2]).write_bytes((shared_data / "logs" / file).read_bytes()[:size])
    assert_survives_damage(path)


def test_a_number_of_thousands_of_digits_ends_the_readable_json(read_text):
    recording = read_text('[{"t_s": 0, "x": 1}, {"t_s": 1, "x": 2}, {"t_s": ' + "7" * 6000, "a.json")
    assert recording.channels["x"].values.tolist() == [1, 2]
    assert "breaks off after row 2" in recording.losses[0]


def test_a_workbook_counts_at_its_unzipped_size_and_with_its_empty_cells(workbook, monkeypatch):
    path = workbook(Run=[["t_s", "x"], [0, 1], [1, 2]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/Stray.xml", '<row r="1048576"><c r="XFD1048576"/></row>' + " " * 10**7)
    with pytest.raises(InputError, match="reaches to XFD1048576"):
        read(path)
    monkeypatch.setattr(limits, "MOST_WORKBOOK_BYTES", 100_000)
    with pytest.raises(InputError, match=r"larger than 1 MB.*unzipped"):
        read(path)


def test_a_gzip_file_of_one_endless_row_is_refused(read_text):
    with pytest.raises(InputError, match="limit for a row"):
        read_text(gzip.compress(b"t_s,x\n" + b"0,1\n" * 400 + b"7" * 30_000_000, 1), "a.csv.gz")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_fails_leaves_the_earlier_file(tmp_path):
    pl.DataFrame({"t_s": range(5000), "x": np.random.default_rng(0).random(5000)}).write_csv(tmp_path / "a.csv")
    names = ["b.csv", "b.csv.gz", "b.parquet"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    program = f"""
import limphome, resource
convert = limphome.convert
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for name in {names}:
    try: convert("a.csv", name)
    except OSError as error: print(error)
"""
    said = subprocess.run(
        [sys.executable, "-Bc", program], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert said.count(f"is left as it was: {os.strerror(errno.EFBIG)}") == 3
    assert {each.name: each.read_text() for each in tmp_path.iterdir() if each.name != "a.csv"} == dict.fromkeys(
        names, "earlier"
    )


def test_a_second_command_on_one_file_is_refused(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    TABLE.write_csv(tmp_path / "a.csv")
    with output_file(tmp_path / "b.csv"), ThreadPoolExecutor() as other, pytest.raises(InputError, match="Another"):
        other.submit(convert, tmp_path / "a.csv", tmp_path / "b.csv").result()
