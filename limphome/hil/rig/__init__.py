"""Real vibration sensors: recording them, watching them, and putting them in the loop. See docs/rig.md."""

from limphome.hil.rig.sources.source import Block, Source, SourceOptions

__all__ = ["Block", "Source", "SourceOptions"]
