"""Topics exported by `rostopic echo -p`, a CSV file each, as the ALFA flights are published."""

import re
from pathlib import Path

import numpy as np

from limphome.core.errors import InputError
from limphome.recordings.logs import alfa, mavros
from limphome.recordings.recording import Recording
from limphome.recordings.tables import delimited
from limphome.recordings.tables.numbers import to_numbers

_EXPORT = re.compile(rf"({alfa.FLIGHT_NAME.pattern}\w*)-(.+)\.csv(?:\.gz)?", re.IGNORECASE)


def flights_in(folder: Path) -> dict[str, dict[str, Path]]:
    """The ALFA flights whose files are directly in a folder, each with its file for each topic."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if match := _EXPORT.fullmatch(path.name):
            found.setdefault(match[1], {})[match[2].replace("-", "/")] = path
    return found


def read_flight(title: str, files: dict[str, Path]) -> Recording:
    topics: mavros.Topics = {}
    losses = []
    for topic, path in files.items():
        try:
            table = delimited.read(path)
            columns = to_numbers(table)
            if "%time" not in columns:
                raise InputError("it has no %time column.")
        except InputError as error:
            losses.append(f"Skipped {topic}: {error}")
            continue
        losses += [f"{topic}: {loss}" for loss in table.losses]
        stamps_ns = columns.pop("%time").to_numpy()
        for name, column in columns.items():
            is_there = column.is_not_null().to_numpy() if column.has_nulls() else np.True_
            key = f"{topic}.{name.removeprefix('field.')}"
            values = column.to_numpy()
            topics[key] = (stamps_ns, values) if is_there.all() else (stamps_ns[is_there], values[is_there])
    return mavros.recording(topics, "ALFA", title, losses)
