"""From the address that a user types to a source."""

import runpy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from limphome.core.errors import InputError, suggest
from limphome.hil.rig.sources.links import DecodedSource
from limphome.hil.rig.sources.playback import FileSource
from limphome.hil.rig.sources.sound_card import SoundCard
from limphome.hil.rig.sources.source import Source, SourceOptions
from limphome.hil.rig.sources.telemetry import Esc, MavlinkImu, WithEsc
from limphome.recordings import ReadOptions, read

KINDS = ("serial", "udp", "mavlink", "sound", "file", "python")


def source_at(
    address: str | Source,
    options: SourceOptions,
    usual_columns: Sequence[str] = (),
    usual_rate_hz: float | None = None,
    folder: Path = Path(),
) -> Source:
    """The source, not yet open. The usual columns and rate are a detector's; paths count from `folder`."""
    esc = Esc(options.esc) if options.esc else None
    kind, _, place = address.partition(":") if isinstance(address, str) else ("", "", "")
    if isinstance(address, Source):
        source = address
    elif kind in ("serial", "udp"):
        source = DecodedSource(kind, place, options, usual_columns[: -1 if esc else None])
    elif kind == "mavlink":
        own_esc, esc = (esc, None) if esc and esc.address in (None, place) else (None, esc)
        source = MavlinkImu(place, options, own_esc)
    elif kind == "sound":
        source = SoundCard(place, replace(options, rate_hz=options.rate_hz or usual_rate_hz))
    elif kind == "file":
        source = FileSource(read(folder / Path(place).expanduser(), ReadOptions(rate_hz=options.rate_hz)))
    elif kind == "python":
        source = _own_source(place, folder)
    else:
        raise InputError(
            f"'{address}' is no source: it starts with its kind, as in serial:/dev/ttyACM0. {suggest(kind, KINDS)}"
        )
    return WithEsc(source, esc) if esc else source


def _own_source(place: str, folder: Path) -> Source:
    file, _, name = place.rpartition(":")
    if not (folder / file).is_file():
        raise InputError(f"There is no file '{folder / file}'. Give python:FILE.py:CLASS.")
    found = runpy.run_path(str(folder / file)).get(name)
    if not (isinstance(found, type) and issubclass(found, Source)):
        raise InputError(f"{file} has no class '{name}' that derives from limphome.hil.rig.Source.")
    return found()
