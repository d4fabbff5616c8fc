"""Streaming fault detectors: `fit` makes one from healthy recordings, and `Detector.start` runs it."""

from typing import TYPE_CHECKING

from limphome.core.start_up import lazy_names

if TYPE_CHECKING:
    from limphome.detectors.detection import Detection, detect_in
    from limphome.detectors.detector import SUFFIX, Detector, load_detector
    from limphome.detectors.inputs import samples_for
    from limphome.detectors.methods import METHODS
    from limphome.detectors.streaming import Alarm, Assessment, Monitor
    from limphome.detectors.training import Training, fit
    from limphome.detectors.vibration.running import running_samples

_HOMES = {
    "METHODS": "methods",
    "SUFFIX": "detector",
    "Alarm": "streaming",
    "Assessment": "streaming",
    "Detection": "detection",
    "Detector": "detector",
    "Monitor": "streaming",
    "Training": "training",
    "detect_in": "detection",
    "fit": "training",
    "load_detector": "detector",
    "running_samples": "vibration.running",
    "samples_for": "inputs",
}
__all__ = list(_HOMES)
if not TYPE_CHECKING:  # or mypy would accept any name
    __getattr__ = lazy_names(__name__, _HOMES)
