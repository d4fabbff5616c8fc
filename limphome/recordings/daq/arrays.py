"""From named arrays to one recording. Arrays that share a clock are read as a table."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from limphome.core.errors import InputError
from limphome.recordings.options import ReadOptions
from limphome.recordings.recording import Channel, Recording, matching
from limphome.recordings.tables import signals, timing
from limphome.recordings.tables.table import from_frame


def recording(
    groups: Iterable[list[pl.Series]], kind: str, options: ReadOptions, rate_hz: float | None = None
) -> Recording:
    """The options are about the longest group with a chosen channel. The others count if they have their own time.

    `rate_hz` is the file's own word, for when that group has no time.
    """
    tables = [from_frame(pl.DataFrame(columns), kind) for columns in groups]
    if not tables:
        raise InputError("it holds no array of numbers.")
    tables.sort(key=lambda table: (not any(matching(each, table.units) for each in options.channels), -len(table.rows)))
    if not timing.time_column(tables[0], options):
        options = replace(options, rate_hz=options.rate_hz or rate_hz)
    parts, notes = signals.recordings(tables[0], options)[:1], []
    for table in tables[1:]:
        try:
            parts += signals.recordings(table, ReadOptions(time_unit=options.time_unit))
        except InputError:
            notes.append(f"Left out {', '.join(table.units)}: of another length, with no time. --channels chooses it.")
    origins_s = [part.rows.origin_s for part in parts if part.rows]
    delays_s = [each - min(origins_s) for each in origins_s]
    channels = {
        name: Channel(each.t_s + delay_s, each.values, each.unit) if delay_s else each
        for part, delay_s in zip(parts, delays_s, strict=True)
        for name, each in part.channels.items()
    }
    faults = tuple(
        replace(fault, onset_s=fault.onset_s + delay_s, end_s=fault.end_s and fault.end_s + delay_s)
        for part, delay_s in zip(parts, delays_s, strict=True)
        for fault in part.faults
    )
    notes += [note for part in parts for note in part.notes]
    losses = tuple(loss for part in parts for loss in part.losses)
    started_at = parts[delays_s.index(0)].started_at
    return Recording(channels, faults=faults, format=kind, notes=tuple(notes), losses=losses, started_at=started_at)
