"""National Instruments' TDMS files, through npTDMS."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from limphome.core.errors import import_extra
from limphome.recordings import limits
from limphome.recordings.clocks import wall_clock
from limphome.recordings.daq import arrays
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Recording

_UNIX_EPOCH = np.datetime64("1970-01-01", "us")
_TIME = "waveform time"
_LEAD_IN_BYTES, _BIG_ENDIAN = 28, 1 << 6


@limits.refusing("it is a damaged TDMS file")
def read(path: Path, options: ReadOptions) -> Recording:
    """A channel is named `GROUP.name` where several groups have that name. A waveform brings its own clock."""
    with path.open("rb") as stream, import_extra("nptdms", "daq").TdmsFile.open(stream) as file:
        channels = [each for group in file.groups() for each in group.channels() if len(each)]
        if sum(map(len, channels)) > 8 * path.stat().st_size:
            raise ValueError("it promises more values than it has bits")
        values = [each[:] for each in channels]
    uses = Counter(each.name for each in channels)
    starts_s = [
        (each.properties.get("wf_start_time", _UNIX_EPOCH) - _UNIX_EPOCH) / np.timedelta64(1, "s") for each in channels
    ]
    first_s = min((each for each in starts_s if each > 0), default=0.0)
    groups: dict[object, list[pl.Series]] = defaultdict(list)  # by length and clock
    offsets_s = []
    for channel, column, start_s in zip(channels, values, starts_s, strict=True):
        name = channel.name if uses[channel.name] == 1 else f"{channel.group_name}.{channel.name}"
        unit, step_s = str(channel.properties.get("unit_string", "")), channel.properties.get("wf_increment", 0)
        offset_s = max(start_s - first_s, 0) + channel.properties.get("wf_start_offset", 0)
        group = groups[len(column), (offset_s, step_s) if step_s > 0 else channel.group_name]
        if step_s > 0 and not group:
            group.append(pl.Series(f"{_TIME} [s]", offset_s + step_s * np.arange(len(column))))
            offsets_s.append(offset_s)
        cells = pl.Series(name + f" [{unit}]" * bool(unit), column.tolist() if column.dtype == object else column)
        group.append(cells.dt.replace_time_zone("UTC") if cells.dtype == pl.Datetime else cells)
    recording = arrays.recording(groups.values(), "TDMS", options)
    recording.channels.pop(_TIME, None)  # where a channel of times stood in for it
    return replace(
        recording,
        started_at=wall_clock(first_s + min(offsets_s, default=0)) or recording.started_at,
        losses=recording.losses + ("The file is cut short: lost the end of its last segment.",) * _is_cut(path),
    )


def _is_cut(path: Path) -> bool:
    """npTDMS passes over a cut within a segment's header. Each lead-in gives the length of the rest of its segment."""
    at, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while at + _LEAD_IN_BYTES <= size:
            file.seek(at)
            lead_in = file.read(_LEAD_IN_BYTES)
            at += _LEAD_IN_BYTES + int.from_bytes(lead_in[12:20], "big" if lead_in[4] & _BIG_ENDIAN else "little")
    return at != size
