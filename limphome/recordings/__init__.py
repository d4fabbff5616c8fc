"""Recordings, and a reader for each format."""

from limphome.recordings.options import ReadOptions
from limphome.recordings.reading import read, read_all
from limphome.recordings.recording import Channel, FaultLabel, Recording

__all__ = ["Channel", "FaultLabel", "ReadOptions", "Recording", "read", "read_all"]
