"""WAV files, as a sound card records a vibration sensor."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from limphome.core.errors import InputError
from limphome.recordings.limits import refusing
from limphome.recordings.recording import Channel, Recording


@refusing("it cannot be read as a WAV file")
def read(path: Path) -> Recording:
    """Channels `channel1`, `channel2` and so on. Whole numbers are scaled so that full scale is 1."""
    content = bytearray(path.read_bytes())
    losses = _mend_sizes(content) if content.startswith(b"RIFF") else []
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # about metadata
        rate_hz, samples = wavfile.read(io.BytesIO(content))
    del content
    if not len(samples) or not rate_hz:
        raise InputError("it holds no samples.")
    if samples.dtype.kind != "f":
        full_scale = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples.astype(np.result_type(samples, np.float32)) / full_scale - (samples.dtype.kind == "u")
    t_s = np.arange(len(samples)) / rate_hz
    columns = samples.reshape(len(samples), -1).T
    channels = {f"channel{number}": Channel(t_s, values) for number, values in enumerate(columns, 1)}
    return Recording(channels, format="WAV", losses=tuple(losses))


def _mend_sizes(content: bytearray) -> list[str]:
    """A recorder writes the sizes when it closes the file, so a crash leaves them zero or too large."""
    start, frame_bytes = 12, 1
    while (chunk := struct.unpack_from("<4sI", content, start))[0] != b"data":
        if chunk[0] == b"fmt ":
            (frame_bytes,) = struct.unpack_from("<H", content, start + 20)
        start += 8 + chunk[1] + chunk[1] % 2
    there = (len(content) - start - 8) // frame_bytes * frame_bytes
    if 0 < chunk[1] <= there:
        return []
    del content[start + 8 + there :]
    struct.pack_into("<I", content, 4, len(content) - 8)
    struct.pack_into("<I", content, start + 4, there)
    return [f"The file was cut short or never closed: it holds {there // frame_bytes:,} whole samples."]
