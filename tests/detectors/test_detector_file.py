import io
import json
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import limphome
from limphome.core.errors import InputError
from limphome.core.output import output_file, output_folder
from limphome.detectors import load_detector
from limphome.detectors.detector import SHIPPED

GOOD = SHIPPED / "usv-3m.orders.detector"
RESIDUAL = SHIPPED / "usv-3m.residual.detector"
STORED = Path(__file__).parents[1] / "stored" / "1" / "detectors"


def rewritten(path, source=GOOD, header=None, members=None):
    with zipfile.ZipFile(source) as good, zipfile.ZipFile(path, "w") as archive:
        changed = {"detector.json": json.dumps(json.loads(good.read("detector.json")) | (header or {}))}
        for name, content in ({name: good.read(name) for name in good.namelist()} | changed | (members or {})).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def test_saving_gives_the_same_bytes_and_keeps_the_earlier_file(tmp_path):
    first = load_detector(GOOD).save(tmp_path / "a.detector").read_bytes()
    assert load_detector(tmp_path / "a.detector").save(tmp_path / "a.detector").read_bytes() == first
    assert (tmp_path / "earlier" / "1" / "a.detector").exists()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def with_settings(source, **changes):
    with zipfile.ZipFile(source) as archive:
        return {
            "source": source,
            "header": {"settings": json.loads(archive.read("detector.json"))["settings"] | changes},
        }


HUGE_CLAIM = npy(np.zeros(1)).replace(b"(1,), }" + b" " * 9, b"(9000000000,), }")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"format_version": 99}}, "format 99"),
        ({"header": {"method": "magic"}}, "no method 'magic'"),
        ({"header": {"rate_hz": -1}}, "header is not valid"),
        ({"members": {"centre.npy": None}}, "damaged"),
        ({"members": {"centre.npy": npy(np.array([{}], object))}}, "damaged"),
        ({"source": SHIPPED / "usv-3m.lstm-ae.detector", "members": {"autoencoder.onnx": b"no"}}, "network"),
        ({"members": {"detector.json": b"{"}}, "damaged"),
        ({"members": {"detector.json": b"[]"}}, "damaged"),
        ({"members": {"detector.json": b"[" * 100_000}}, "damaged"),
        ({"members": {"detector.json": b" " * 10_000_001}}, "too large"),
        ({"members": {"centre.npy": HUGE_CLAIM}}, "claims to hold 72000000000"),
        ({"header": {"units": []}}, "one unit for each channel"),
        ({"source": RESIDUAL, "header": {"command_limits": {"oar": [0, 1, None, 1]}}}, "damaged"),
        (with_settings(RESIDUAL, delays_samples={"thruster": 9}), "delay or lag"),
        (with_settings(RESIDUAL, relations="airship"), "no relations for a 'airship'"),
        (with_settings(STORED / "cae-svdd.detector", window=10**9), "'window' is 1000000000"),
        (with_settings(STORED / "cae-svdd.detector", threshold=float("nan")), "'threshold' is nan"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"bad.detector.*{message}"):
        load_detector(rewritten(tmp_path / "bad.detector", **changes))


@given(place=st.floats(0, 1, exclude_max=True), is_cut=st.booleans())
def test_a_cut_or_corrupt_file_is_refused_or_unharmed(tmp_path_factory, place, is_cut):
    content = bytearray(GOOD.read_bytes())
    at = int(place * len(content))
    content[at] ^= 0xFF
    path = tmp_path_factory.mktemp("corrupt") / "bad.detector"
    path.write_bytes(content[:at] if is_cut else content)
    with suppress(InputError):
        detector, good = load_detector(path), load_detector(GOOD)
        assert detector.summary() == good.summary()
        np.testing.assert_equal(detector.arrays, good.arrays)


@pytest.mark.parametrize(
    "source", [GOOD, SHIPPED / "usv-3m.lstm-ae.detector", *sorted(STORED.iterdir())], ids=lambda path: path.stem
)
def test_an_array_of_the_wrong_shape_or_without_numbers_is_refused(tmp_path, source):
    arrays = load_detector(source).arrays
    if source.stem == "residual-attitude":  # its migration gives arrays of other names
        with np.load(source) as members:
            arrays = {name: members[name] for name in members if name != "detector.json"}
    for name, array in arrays.items():
        for wrong in (np.ones((97, 3, 2)), np.full(array.shape, np.nan), np.full(array.shape, "a")):
            with pytest.raises(InputError, match=r"bad\.detector"):
                load_detector(rewritten(tmp_path / "bad.detector", source, members={f"{name}.npy": npy(wrong)}))


def test_another_methods_network_is_refused(tmp_path):
    members = {"classifier.onnx": load_detector(STORED / "convlstm.detector").networks["labeller"]}
    with pytest.raises(InputError, match=r"bad\.detector.*network cannot be run"):
        load_detector(rewritten(tmp_path / "bad.detector", STORED / "scnn.detector", members=members))


@pytest.mark.parametrize(("claimed", "message"), [(4 * 10**9, "too large"), (10, "damaged")])
def test_no_more_is_unpacked_than_a_detector_may_take(tmp_path, claimed, message):
    content = bytearray(GOOD.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, claimed)  # the last member's size
    (tmp_path / "bad.detector").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path / "bad.detector")


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge.detector").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(InputError, match=r"huge\.detector.*too large"):
        load_detector(tmp_path / "huge.detector")


def test_a_full_disk_leaves_the_earlier_file_in_its_place(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    path = load_detector(GOOD).save(tmp_path / "a.detector")
    before = path.read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "writestr", fail)
    with pytest.raises(OSError, match="No space left"):
        load_detector(RESIDUAL).save(path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == {path: before}


@pytest.mark.parametrize(
    ("command", "first", "hold"),
    [("train", "rls", output_file), ("evaluate", "rls", output_folder), ("detect", GOOD, output_folder)],
)
def test_a_second_command_on_one_out_is_refused_before_it_reads_its_data(tmp_path, command, first, hold):
    with hold(tmp_path / "out"), ThreadPoolExecutor() as pool, pytest.raises(InputError, match="Another limphome"):
        pool.submit(getattr(limphome, command), first, tmp_path / "absent.csv", out=tmp_path / "out").result()
