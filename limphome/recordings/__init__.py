"""Recordings, and a reader for each format."""

from limphome.recordings.recording import Channel, FaultLabel, Recording

__all__ = ["Channel", "FaultLabel", "Recording"]
