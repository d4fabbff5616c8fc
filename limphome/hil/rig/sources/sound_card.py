"""A sound card's inputs, for IEPE and piezo sensors. Full scale is 1."""

from typing import Any

from limphome.core.errors import InputError, import_extra
from limphome.hil.rig.sources.source import Block, Source, SourceOptions

USUAL_RATE_HZ = 48_000.0
BLOCK_S = 0.005


class SoundCard(Source):
    """`device` is a number, part of a name, or empty for the default input."""

    def __init__(self, device: str, options: SourceOptions) -> None:
        try:
            self._sounddevice = import_extra("sounddevice", "hil")
        except OSError as error:
            raise InputError(f"A sound card needs PortAudio, such as Debian's libportaudio2 ({error}).") from error
        self._device = int(device) if device.isdecimal() else device or None
        self.columns, self.rate_hz = options.columns or ("channel1",), options.rate_hz or USUAL_RATE_HZ
        self._block_samples = max(1, round(BLOCK_S * self.rate_hz))
        self._stream: Any = None

    def open(self) -> None:
        try:
            self._stream = self._sounddevice.InputStream(self.rate_hz, device=self._device, channels=len(self.columns))
            self._stream.start()
        except (self._sounddevice.PortAudioError, ValueError) as error:
            raise OSError(f"{error}. `python -m sounddevice` lists the devices") from error

    def read(self) -> Block:
        try:
            values, has_overflowed = self._stream.read(max(self._block_samples, self._stream.read_available))
        except self._sounddevice.PortAudioError as error:
            raise OSError(str(error)) from error
        if has_overflowed:  # the card does not say by how much, so the loss is timed as an unplugging is
            raise OSError("the sound card's buffer overflowed")
        return Block(values)

    def close(self) -> None:
        self._stream.close()
