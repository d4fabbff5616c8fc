"""The waveforms of ArduPilot's IMU batch sampler.

An ISBH record opens batch N, and ISBD records with that N each bring 32 samples an axis.
"""

from collections.abc import Mapping

import numpy as np

from limphome.recordings.logs.messages import Messages, having, to_channels
from limphome.recordings.recording import Channel

_SENSORS = {0: ("ISBD.accel", "m/s^2"), 1: ("ISBD.gyro", "rad/s")}
_PER_RECORD = 32


def waveforms(named: Mapping[str, Messages], t_s: np.ndarray) -> dict[str, Channel]:
    """Channels such as `ISBD.accel.x` and `ISBD.gyro[1].z`, with gaps between batches. `t_s` is by record."""
    headers = having(named, "ISBH", "TimeUS", "N", "type", "instance", "mul", "SampleUS", "smp_rate")
    data = having(named, "ISBD", "N", "seqno", "x", "y", "z")
    if headers is None or data is None:
        return {}
    # N wraps round, so a record belongs to the latest header before it, and only if their numbers agree.
    batch = np.searchsorted(headers.places, data.places) - 1
    is_usable = (headers["mul"] > 0) & (headers["smp_rate"] > 0)
    is_owned = (batch >= 0) & (headers["N"][batch] == data["N"]) & is_usable[batch]
    first_s = t_s[headers.places] - (headers["TimeUS"].astype(float) - headers["SampleUS"]) / 1e6
    channels: dict[str, Channel] = {}
    for kind, (name, unit) in _SENSORS.items():
        rows = np.flatnonzero(is_owned & (headers["type"][batch] == kind))
        if len(rows):
            own = batch[rows, None]
            index = data["seqno"][rows, None].astype(float) * _PER_RECORD + np.arange(_PER_RECORD)
            times = (first_s[own] + index / headers["smp_rate"][own]).ravel()
            times[times < 0] = np.nan  # sampled before the log began
            multipliers = headers["mul"][own].astype(np.float32)
            axes = ((axis, (data[axis][rows] / multipliers).ravel()) for axis in "xyz")
            instances = np.repeat(headers["instance"][own].astype(np.uint8), _PER_RECORD)
            channels |= to_channels(name, times, axes, dict.fromkeys("xyz", unit), instances)
    headers.drop("TimeUS")
    return channels
