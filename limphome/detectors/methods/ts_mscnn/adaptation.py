"""`ts-mscnn` on residuals: pre-training it, and setting its thresholds on a user's healthy flight."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from limphome.detectors.detector import Detector
from limphome.detectors.flight.equations import Form
from limphome.detectors.flight.evidence import PART_AXIAL, PART_ROWS, WINDOW
from limphome.detectors.flight.monitor import lasting
from limphome.detectors.flight.pretrained import (
    calibrated,
    form_for,
    healthy_evidence,
    network_path,
    odds_thresholds,
)
from limphome.detectors.flight.windows import Windows
from limphome.detectors.methods.ts_mscnn.isolation import CONFIRMING, PartClassifier, classifier_evidence
from limphome.detectors.methods.ts_mscnn.slices import Labelled, train_classifier
from limphome.detectors.training import Training
from limphome.health import NO_PART
from limphome.recordings import Recording

MOST_HEALTHY_S = 3600.0
LEAST_ODDS = {"servo": 4.0, "attitude": 2.0}  # by form
BALANCE = 0.6  # how far the classes are drawn alike
VALIDATION_STRETCH, VALIDATION_ONE_IN = 1000, 20  # in slices, and in stretches

log = logging.getLogger(__name__)


def pretrained_form(recordings: Sequence[Recording], training: Training, **options: Any) -> Form | None:
    """None also if a label names a part that the pre-trained network cannot."""
    form = form_for(recordings, training, **options)
    labelled = {fault.target for each in recordings for fault in each.faults} - {"", NO_PART}
    if form and (unknown := sorted(part for part in labelled if part_named_for(part, form) is None)):
        log.info("%s learns from scratch, since its pre-trained network cannot name '%s'.", training.method, unknown[0])
        return None
    return form


def part_named_for(label: str, form: Form) -> int | None:
    """The number of the form's part that a label's belongs to. Without servo commands, the ailerons are one part."""
    fitting = (part == label or (part == "ailerons" and "aileron" in label) for part in form.drives)
    return next((at for at, fits in enumerate(fitting) if fits), None)


def adapted(form: Form, recordings: Sequence[Recording], training: Training) -> Detector:
    detector = calibrated(form, recordings, training, WINDOW)
    graph = network_path(training.method, form.name).read_bytes()
    detector = replace(detector, targets=(NO_PART, *form.drives), networks={"classifier": graph})
    healthy = healthy_evidence(detector, classifier_evidence, recordings, MOST_HEALTHY_S)
    odds = np.concatenate(list(map(PartClassifier(detector), healthy.batches())))[:, : len(detector.targets)]
    thresholds = odds_thresholds(training, lasting(odds, CONFIRMING), LEAST_ODDS[form.name])
    return replace(detector, settings=detector.settings | {"thresholds": thresholds})


def pretrain(flights: Sequence[tuple[np.ndarray, np.ndarray]], epochs: int, seed: int) -> bytes:
    """From slices' rows (rows, beats), with those in threes first, and each beat's class, or -1 if that is unsure."""
    slices = Windows.within([rows for rows, _ in flights], WINDOW)
    classes = np.concatenate([np.append(each, 0) for _, each in flights])[slices.ends]
    everything = Labelled(slices, classes, np.full(len(classes), np.nan), classes.max() + 1)
    is_held = np.arange(len(classes)) // VALIDATION_STRETCH % VALIDATION_ONE_IN == 0
    learnt, validation = (everything.only((is_held == held) & (classes >= 0)) for held in (False, True))
    axial = PART_AXIAL if len(slices.series) == PART_ROWS else len(slices.series) - 1
    return train_classifier("ts-mscnn", axial, learnt, validation, epochs, seed, BALANCE)
