"""What the samples alone say against judging a part, whatever the method: a missing or flat channel, or no command."""

from collections.abc import Sequence

import numpy as np

from limphome.detectors.coverage import ExplainsItself, Obstacle
from limphome.detectors.detector import Detector
from limphome.detectors.streaming import Monitor

FLAT_S, FLAT_SAMPLES = 4.0, 50  # a working sensor's reading changes sooner than the longer of these


class SignalChecks:
    """A channel called `PART`, or `PART.NAME`, bears on that part alone. Any other bears on all.

    A monitor that explains itself finds flat channels itself, unless it `needs_signal_checks`. Any may list
    `optional_channels`, which read 0 on a vehicle that lacks them. A monitor with `do_without` says itself which parts
    need the `absent` channels.

    Attributes:
        bears_on: (targets, channels).
        blind: the targets that cannot be judged without the absent channels.
    """

    def __init__(self, detector: Detector, monitor: Monitor, absent: Sequence[str] = ()) -> None:
        names, self._minds_flat = detector.channels, not isinstance(monitor, ExplainsItself)
        self._minds_flat |= hasattr(monitor, "needs_signal_checks")
        self._is_optional = np.isin(names, getattr(monitor, "optional_channels", ()))
        owns = np.array([[part in (name, name.rpartition(".")[0]) for name in names] for part in detector.targets])
        self.bears_on = owns | ~owns.any(axis=0)
        is_absent = np.isin(names, absent)
        if absent and hasattr(monitor, "do_without"):
            is_own = owns[:, is_absent]
            is_blind = np.isin(detector.targets, monitor.do_without(absent)) | is_own.any(axis=1)
            self.bears_on[:, is_absent] = is_blind[:, None] & (is_own | ~is_own.any(axis=1, keepdims=True))
        self.blind: list[str] = np.compress((self.bears_on & is_absent).any(axis=1), detector.targets).tolist()
        self._is_command = np.array(["command" in name for name in names])
        self._own_commands = owns & self._is_command
        self._flat_samples = max(FLAT_S * detector.rate_hz, FLAT_SAMPLES)
        self._last, self._held_for = np.full(len(names), np.nan), np.zeros(len(names), int)
        self._has_moved = self._is_command | (not self._minds_flat)

    def update(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For samples (channels, any): which are bad, and the `Obstacle` for each target at each."""
        is_bad, is_idle = ~np.isfinite(samples), np.zeros((1, 1), bool)
        if self._minds_flat:
            is_flat = self._is_flat(samples)
            is_bad |= is_flat & ~self._is_command[:, None]
            if self._own_commands.any():
                is_idle = self._own_commands @ (is_flat & (samples == 0))
            elif self._is_command.any():
                is_idle = is_flat[self._is_command].all(axis=0)
        return is_bad, np.where(self.bears_on @ is_bad, Obstacle.BAD_SIGNAL, is_idle * Obstacle.IDLE)

    @property
    def is_dead(self) -> np.ndarray:
        """For each channel, whether it is a measurement that has never moved."""
        return ~self._has_moved

    @np.errstate(invalid="ignore")
    def _is_flat(self, samples: np.ndarray) -> np.ndarray:
        has_moved = np.abs(samples - np.column_stack([self._last, samples[:, :-1]])) > 0
        has_moved |= self._is_optional[:, None] & (samples == 0)
        self._has_moved |= has_moved.any(axis=1)
        numbers = np.arange(1, samples.shape[1] + 1)
        held_for = numbers - np.maximum.accumulate(np.where(has_moved, numbers, -self._held_for[:, None]), axis=1)
        self._last, self._held_for = samples[:, -1], held_for[:, -1]
        return held_for >= self._flat_samples
