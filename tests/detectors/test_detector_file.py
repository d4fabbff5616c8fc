import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome.core.errors import InputError
from limphome.detectors import load_detector
from limphome.detectors.detector import SHIPPED

GOOD = SHIPPED / "usv-3m.orders.detector"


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


def pickled():
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], object))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"format_version": 99}}, "format 99"),
        ({"header": {"method": "magic"}}, "no method 'magic'"),
        ({"header": {"rate_hz": -1}}, "header is not valid"),
        ({"members": {"centre.npy": None}}, "damaged"),
        ({"members": {"centre.npy": pickled()}}, "damaged"),
        ({"source": SHIPPED / "usv-3m.lstm-ae.detector", "members": {"autoencoder.onnx": b"no"}}, "network"),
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
