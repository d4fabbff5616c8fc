"""Recordings, and a reader for each format."""

from typing import TYPE_CHECKING

from limphome.core.start_up import lazy_names

if TYPE_CHECKING:
    from limphome.recordings.options import ReadOptions
    from limphome.recordings.reading import read, read_all
    from limphome.recordings.recording import Channel, FaultLabel, Recording
    from limphome.recordings.summary import describe
    from limphome.recordings.writing import convert, write

_HOMES = {
    "Channel": "recording",
    "FaultLabel": "recording",
    "ReadOptions": "options",
    "Recording": "recording",
    "convert": "writing",
    "describe": "summary",
    "read": "reading",
    "read_all": "reading",
    "write": "writing",
}
__all__ = list(_HOMES)
if not TYPE_CHECKING:  # or mypy would accept any name
    __getattr__ = lazy_names(__name__, _HOMES)
