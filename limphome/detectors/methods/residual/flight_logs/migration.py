"""A detector for logs that was saved with regressions and cumulative sums, as one of today's.

It starts from the pre-trained detector. How fast its aircraft rolls and pitches for a given attitude error is physical,
and carries over. Its other weights and its thresholds belonged to other statistics.
"""

from dataclasses import replace

import numpy as np

from limphome.detectors.detector import Detector, load_detector
from limphome.detectors.methods.residual.flight_logs.relations import LAST_RATE_TERMS, log_relations
from limphome.detectors.methods.residual.flight_logs.signals import FULL_ERROR_RAD
from limphome.detectors.methods.residual.flight_logs.training import PRETRAINED, reading
from limphome.detectors.methods.residual.layout import RelationLayout

GAIN_SPREAD = 0.1  # of a stored gain, as a measure of today's
DOUBT_SHARE = 0.25  # of the pre-trained detector's, since it was trained for its aircraft and for more false alarms
WEIGHTS = {"thrust": 46, "roll_authority": 16, "pitch_authority": 11, "pitch_trim": 16, "sideslip": 20}


def from_attitude_form(stored: Detector) -> Detector:
    for check, count in WEIGHTS.items():
        for name, shape in (("weights", (2, count)), ("variance", (2,)), ("threshold", (2,))):
            if (array := stored.arrays[f"{check}.{name}"]).shape != shape or not np.isfinite(array).all():
                raise ValueError(f"the numbers of '{check}' are out of range")
    detector, layout = load_detector(PRETRAINED), RelationLayout(log_relations({}))
    coefficients, covariance = (detector.arrays[name].copy() for name in ("coefficients", "covariance"))
    names = [each.name for each in layout.example]
    for axis, last_rate in LAST_RATE_TERMS.items():
        regimes = zip(("without pitot", "with pitot"), stored.arrays[f"{axis}_authority.weights"], strict=True)
        for regime, weights in regimes:
            gain, number = weights[:3].sum() / (1 - weights[3:6].sum()), names.index(f"{axis}, {regime}")
            # A Kalman update on one steady response: an attitude error of 1 rad, and a rate of `gain`.
            own = layout.terms_of(number)
            terms, spread = np.zeros(len(own)), covariance[own, : len(own)]
            terms[last_rate], terms[layout.relations["first_driven"][number]] = gain, 1 / FULL_ERROR_RAD
            step = spread @ terms / (terms @ spread @ terms + (GAIN_SPREAD * gain) ** 2)
            coefficients[own] += step * (gain - terms @ coefficients[own])
            covariance[own, : len(own)] -= np.outer(step, terms @ spread)
    arrays = detector.arrays | {"coefficients": coefficients, "covariance": covariance}
    doubts = {part: DOUBT_SHARE * doubt for part, doubt in detector.settings["doubts"].items()}
    return reading(
        replace(detector, arrays=arrays, settings=detector.settings | {"doubts": doubts}, vehicle=stored.vehicle),
        stored.channels,
    )
