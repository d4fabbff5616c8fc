"""Parquet files: any table, and limphome's own, which holds a recording whole.

In its own files, the key `limphome` of the metadata holds JSON: the format's version, the channels and the labels.
Channels on one clock are stored as columns beside `t_s`. Otherwise each sample is a row of `channel, t_s, value`.
"""

import json
import math
import zlib
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from limphome.core.errors import InputError
from limphome.recordings import limits
from limphome.recordings.recording import Channel, Event, FaultLabel, Recording
from limphome.recordings.tables.table import RawTable, from_frame

MAGIC = b"PAR1"
VERSION = 1
_KEY, _CHECKSUM_KEY = "limphome", "limphome.crc32"
_LONG = ("channel", "t_s", "value")
_DAMAGED = "it is a damaged or unfinished Parquet file"


def by_clock(recording: Recording) -> list[list[str]]:
    """The names of the channels, in groups that share their stamps."""
    groups: dict[tuple[int, bytes], list[list[str]]] = {}
    for name, channel in recording.channels.items():
        alike = groups.setdefault((len(channel.t_s), channel.t_s[-3:].tobytes()), [])
        for group in alike:
            other_s = recording.channels[group[0]].t_s
            if other_s is channel.t_s or np.array_equal(other_s, channel.t_s):
                group.append(name)
                break
        else:
            alike.append([name])
    return [group for alike in groups.values() for group in alike]


def write(recording: Recording, path: Path) -> None:
    channels, clocks = recording.channels, by_clock(recording)
    is_wide = len(clocks) == 1 and "t_s" not in channels
    about = {
        "version": VERSION,
        "layout": "wide" if is_wide else "long",
        "channels": {name: {"unit": each.unit, "type": each.values.dtype.name} for name, each in channels.items()},
        "clocks": [{"samples": len(channels[names[0]].t_s), "channels": names} for names in clocks],
        "faults": [asdict(fault) for fault in recording.faults],
        "started_at": recording.started_at and recording.started_at.isoformat(),
        "flights_s": recording.flights_s
        and [[each if math.isfinite(each) else None for each in span] for span in recording.flights_s],
        **{key: getattr(recording, key) for key in ("group", "variant", "notes", "losses", "events")},
    }
    if is_wide:
        columns = {name: each.values for name, each in channels.items()}
        table = pl.LazyFrame({"t_s": channels[clocks[0][0]].t_s, **columns})
    else:
        labels = pl.Enum(list(channels))
        times = [pl.Series(channels[names[0]].t_s) for names in clocks]
        table = pl.concat(
            pl.LazyFrame({"t_s": t_s, "value": channels[name].values}).select(
                pl.lit(name, labels).alias("channel"), "t_s", pl.col("value").cast(pl.Float64)
            )
            for names, t_s in zip(clocks, times, strict=True)
            for name in names
        )
    text = json.dumps(about)
    table.sink_parquet(path, metadata={_KEY: text, _CHECKSUM_KEY: _checksum(text, recording)})


def _checksum(about: str, recording: Recording) -> str:
    """Polars writes and tests none of Parquet's own, so a changed byte could pass for another number."""
    total = zlib.crc32(about.encode())
    for names in by_clock(recording):
        for array in (recording.channels[names[0]].t_s, *(recording.channels[name].values for name in names)):
            numbers = array.astype("<f8")
            numbers[np.isnan(numbers)] = np.nan  # there are many NaNs, and a cast may turn one into another
            total = zlib.crc32(numbers.data, total)
    return f"{total:08x}"


@limits.refusing(_DAMAGED)
def read_saved(path: Path) -> Recording | None:
    """The recording in a file that `write` made, or None for any other Parquet file."""
    table, metadata = _scan(path)
    if not metadata.keys() & {_KEY, _CHECKSUM_KEY}:
        return None
    recording = _restore(table, json.loads(metadata[_KEY]))
    if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != _checksum(metadata[_KEY], recording):
        raise InputError("it is a damaged Parquet file: its checksum fails. Convert the log again.")
    return recording


@limits.refusing(_DAMAGED)
def read_table(path: Path) -> RawTable:
    table, metadata = _scan(path)
    metadata.pop("ARROW:schema", None)  # each writer makes its own
    return from_frame(table.collect(), "Parquet", metadata=metadata)


def _scan(path: Path) -> tuple[pl.LazyFrame, dict[str, str]]:
    table = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    columns = set(table.collect_schema())
    limits.check_values(table.select(pl.len()).collect().item() * (1 if columns == set(_LONG) else len(columns)))
    with path.open("rb") as file:
        return table, pl.read_parquet_metadata(file)


def _restore(table: pl.LazyFrame, about: dict[str, Any]) -> Recording:
    if about["version"] > VERSION:
        raise InputError(
            f"a newer limphome wrote it, in format {about['version']}; this one reads {VERSION}. Upgrade limphome."
        )
    channels, row = {}, 0
    for clock in about["clocks"]:
        names, samples = clock["channels"], clock["samples"]
        t_s = table.select("t_s").slice(row, samples).collect().to_series().to_numpy()
        if about["layout"] == "wide":
            columns: Any = [column.to_numpy() for column in table.collect().get_columns()[1:]]
        else:
            values = table.select("value").slice(row, samples * len(names)).collect().to_series()
            columns = values.to_numpy().reshape(len(names), samples)
        for name, column in zip(names, columns, strict=True):
            channel = about["channels"][name]
            channels[name] = Channel(t_s, column.astype(channel["type"]), channel["unit"])
        row += samples * len(names)
    flights_s = about["flights_s"]
    if flights_s is not None:
        flights_s = tuple((-math.inf if a is None else a, math.inf if b is None else b) for a, b in flights_s)
    return Recording(
        {name: channels[name] for name in about["channels"]},
        faults=tuple(FaultLabel(**fault) for fault in about["faults"]),
        group=about["group"],
        variant=about["variant"],
        format="limphome Parquet",
        notes=tuple(about["notes"]),
        losses=tuple(about["losses"]),
        flights_s=flights_s,
        events=tuple(Event(*each) for each in about.get("events", ())),
        started_at=datetime.fromisoformat(about["started_at"]) if about.get("started_at") else None,
    )
