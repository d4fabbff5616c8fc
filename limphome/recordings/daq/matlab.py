"""MATLAB's .mat files: through SciPy up to version 7, and through h5py for 7.3."""

import re
import struct
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.io import loadmat

from limphome.core.errors import import_extra
from limphome.recordings import limits
from limphome.recordings.daq import arrays
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Recording

MOST_COLUMNS = 256  # a wider matrix is an image or a spectrogram
_RATE = re.compile(r"(.*\.)?(f_?s|sr|(sampl(e|ing)_?)?rate|sampl(e|ing)_?freq(uency)?)(_?hz)?", re.IGNORECASE)
_STEP = re.compile(r"(.*\.)?(dt|tinterval)", re.IGNORECASE)
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15  # types of element
_CHAR, _SPARSE, _LAST_NUMERIC, _COMPLEX = 4, 5, 15, 1 << 11  # classes of matrix, and a flag
_PLAIN_TYPES = {*range(1, 8), 9, 12, 13, 16, 17, 18}


@limits.refusing("it is a damaged or unfinished MATLAB file")
def read(path: Path, options: ReadOptions) -> Recording:
    """Vectors, and the columns of matrices. Of single numbers, a sample rate and a shaft speed are used."""
    by_length, numbers, left_out = defaultdict(list), {}, []
    for name, array in _leaves(_load(path), ""):
        is_wide = array.ndim > 2 or min(np.atleast_2d(array).shape) > MOST_COLUMNS
        if array.dtype.kind not in "biuf" or not array.size or is_wide:
            left_out.append(name)
        elif array.size == 1:
            numbers[name] = float(array.item())
        else:
            columns = np.atleast_2d(array.T if array.ndim == 2 and len(array) >= array.shape[1] else array)
            for index, column in enumerate(columns.astype(float)):
                by_length[len(column)].append(pl.Series(name + f"[{index}]" * (len(columns) > 1), column))
    longest = by_length[max(by_length)] if by_length else []
    rate_hz = None
    for name, number in numbers.items():
        if "rpm" in name.lower() and longest:
            longest.append(pl.Series(f"{name} [rpm]", np.full(len(longest[0]), number)))
        elif 0 < number < np.inf and (_RATE.fullmatch(name) or _STEP.fullmatch(name)):
            rate_hz = number if _RATE.fullmatch(name) else 1 / number
        else:
            left_out.append(name)
    notes = [f"Left out what is no signal: {', '.join(left_out[:30])}."] if left_out else []
    return arrays.recording(by_length.values(), "MATLAB", options, rate_hz).noting(*notes)


def _load(path: Path) -> dict[str, Any]:
    content = memoryview(path.read_bytes())
    if content[:10] == b"MATLAB 7.3":
        return _load_hdf5(path)
    if all(content[:4]):  # version 4 has no tags, and a zero among these
        _check(content[_HEADER_BYTES:], "<" if content[126:128] == b"IM" else ">", limits.MOST_BYTES)
    del content
    with warnings.catch_warnings(action="ignore"):
        return loadmat(path, simplify_cells=True)


def _check(content: memoryview, order: str, room: int) -> int:
    """SciPy believes every tag, and a wrong one can end the process. Returns the bytes of `room` left once unzipped."""
    at, plain = 0, []
    while at < len(content):
        kind, size = struct.unpack_from(order + "II", content, at)
        kind, size, head = (kind & 0xFFFF, kind >> 16, 4) if kind >> 16 else (kind, size, 8)
        body = content[at + head : at + head + size]
        if len(body) < size or kind not in (*_PLAIN_TYPES, _MATRIX, _COMPRESSED):
            raise ValueError("a variable is cut short or garbled")
        if kind == _COMPRESSED:
            unzipper, pieces = zlib.decompressobj(), bytearray()
            for start in range(0, size, 1 << 16):
                pieces += unzipper.decompress(body[start : start + (1 << 16)])
                limits.check_size(limits.MOST_BYTES - room + len(pieces), limits.MOST_BYTES, "a MATLAB file, unzipped")
            room = _check(memoryview(pieces), order, room - len(pieces))
        elif kind == _MATRIX:
            room = _check(body, order, room)
        else:
            plain.append(body)
        at += head + size + (0 if kind == _COMPRESSED else -(head + size) % 8)
    if plain:  # this is a matrix: its flags, shape and name, and then its values
        (flags,) = struct.unpack_from(order + "I", plain[0])
        kind, is_complex = flags & 0xFF, bool(flags & _COMPLEX)
        is_short = _CHAR <= kind <= _LAST_NUMERIC and len(plain) < 4 + 2 * (kind == _SPARSE) + is_complex
        if (
            is_short
            or (kind == _CHAR and len(plain[1]) < 8)
            or (kind <= _CHAR and np.frombuffer(plain[1], order + "u4").prod(dtype=float) > len(content))
        ):
            raise ValueError("a variable lacks its values")
    return room


def _load_hdf5(path: Path) -> dict[str, Any]:
    h5py, found = import_extra("h5py", "daq"), {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item} if isinstance(item, h5py.Dataset) else {}))
        limits.check_values(sum(each.size for each in found.values()))
        return {
            name.replace("/", "."): each[()].T.squeeze() if _is_numeric(each.attrs) else None
            for name, each in found.items()
            if not name.startswith("#")
        }


def _is_numeric(attributes: Any) -> bool:
    kind = np.bytes_(attributes.get("MATLAB_class", ""))
    return bool(re.fullmatch(rb"double|single|logical|u?int\d+", kind)) and "MATLAB_empty" not in attributes


def _leaves(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays within structs and cells, under names such as `run.acc` and `runs[0].acc`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not key.startswith("__"):
                yield from _leaves(item, f"{name}.{key}".removeprefix("."))
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{name}[{index}]")
    else:
        yield name, np.asarray(value)
