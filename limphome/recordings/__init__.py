"""Recordings, and a reader for each format."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from limphome.recordings.options import ReadOptions
from limphome.recordings.reading import read, read_all
from limphome.recordings.recording import Channel, FaultLabel, Recording
from limphome.recordings.summary import describe

if TYPE_CHECKING:
    from limphome.recordings.writing import convert, write

__all__ = [
    "Channel",
    "FaultLabel",
    "ReadOptions",
    "Recording",
    "convert",
    "describe",
    "read",
    "read_all",
    "write",
]


def __getattr__(name: str) -> Any:
    if name in ("convert", "write"):  # they load Polars, which reading a flight log does not need
        return getattr(import_module("limphome.recordings.writing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
