"""Streaming fault detectors: `fit` makes one from healthy recordings, and `Detector.start` runs it."""

from limphome.detectors.detection import Detection, detect_in
from limphome.detectors.detector import SUFFIX, Detector, load_detector
from limphome.detectors.inputs import samples_for
from limphome.detectors.methods import METHODS
from limphome.detectors.streaming import Alarm, Assessment, Monitor
from limphome.detectors.training import Training, fit
from limphome.detectors.vibration.running import running_samples

__all__ = [
    "METHODS",
    "SUFFIX",
    "Alarm",
    "Assessment",
    "Detection",
    "Detector",
    "Monitor",
    "Training",
    "detect_in",
    "fit",
    "load_detector",
    "running_samples",
    "samples_for",
]
