"""`orders`: amplitudes at multiples of the shaft speed, against those of a healthy propeller at that speed.

A chipped, bent or fouled propeller is out of balance, which shakes its mount once a turn. So that order
counts most. The next few tell of blades that no longer match, but other lines cross them more often.
"""

from collections.abc import Sequence

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.training import Training
from limphome.detectors.vibration.calibration import Calibration
from limphome.detectors.vibration.monitor import VibrationMonitor
from limphome.detectors.vibration.order_tracker import OrderFrames
from limphome.recordings import Recording


def fit(recordings: Sequence[Recording], training: Training) -> Detector:
    calibration = Calibration(recordings, training)
    settings = calibration.settings
    if settings.speed_from == "nowhere":
        raise InputError(
            "orders needs the shaft speed. These recordings have no channel of it in rpm or rad/s, and no "
            "steady shaft can be found in their vibration. lstm-ae can do without."
        )
    return calibration.detector(log_amplitudes, settings.order_weights.ravel(), mounts=calibration.mounts)


def start(detector: Detector, runs: int) -> VibrationMonitor:
    return VibrationMonitor(detector, runs, log_amplitudes)


def log_amplitudes(tracked: OrderFrames) -> np.ndarray:
    amplitudes = np.abs(tracked.orders).reshape(len(tracked.part), -1)
    return np.log(amplitudes + 1e-4 * tracked.level[:, None])
