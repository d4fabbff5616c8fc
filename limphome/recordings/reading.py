"""From paths to recordings."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Channel, Recording


def read(path: str | Path, options: ReadOptions | None = None) -> Recording:
    """Read one log or table."""
    table = pl.read_csv(path, infer_schema=False).cast(pl.Float64)
    t_s = table[:, 0].to_numpy() - table[0, 0]
    recording = Recording(
        {name: Channel(t_s, table[name].to_numpy()) for name in table.columns[1:]}, str(path)
    )
    return recording.select(options.channels) if options and options.channels else recording


def read_all(paths: str | Path | Iterable[str | Path], options: ReadOptions | None = None) -> list[Recording]:
    """Read files, and everything in folders."""
    places = map(Path, [paths] if isinstance(paths, str | Path) else paths)
    files = [file for path in places for file in (sorted(path.rglob("*.csv*")) if path.is_dir() else [path])]
    return [read(file, options) for file in files]
