"""Networks that were pre-trained on simulated flights, and adapting a detector of theirs to a user's recordings."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from limphome.core.units import unit_in_name
from limphome.detectors.detector import SHIPPED, Detector
from limphome.detectors.flight.equations import FORMS, RATES, STEP_S, Form
from limphome.detectors.flight.evidence import BEAT, BEAT_S, Reader
from limphome.detectors.flight.monitor import RECORDED_FALSE_ALARMS_PER_HOUR, threshold_for
from limphome.detectors.flight.priors import learn_prior
from limphome.detectors.flight.windows import Sampling, Windows, shared_channels
from limphome.detectors.training import FALSE_ALARMS_PER_HOUR, Training, healthy_samples
from limphome.recordings import Recording

SLOWEST_GYRO_HZ = 0.8 / STEP_S

log = logging.getLogger(__name__)


def network_path(method: str, form: str) -> Path:
    return SHIPPED / f"{method}.{form}.onnx"


def form_for(recordings: Sequence[Recording], training: Training, **options: Any) -> Form | None:
    """That of the method's pre-trained network for these recordings, or None if it must learn from scratch."""
    found = _form_or_cause(training.method, recordings, options | {"channels": training.channels or None})
    if isinstance(found, Form):
        return found
    if found:
        log.info("%s learns from scratch, without its pre-trained network, since %s.", training.method, found)
    return None


def is_pretrained(method: str, recordings: Sequence[Recording], fit_options: Mapping[str, Any]) -> bool:
    """Whether `fit` with these options will start from a pre-trained network, and so needs no labelled faults."""
    shaping = {name: fit_options.get(name) or None for name in ("channels", "epochs", "window", "binary")}
    return isinstance(_form_or_cause(method.rpartition("+")[2], recordings, shaping), Form)


def _form_or_cause(method: str, recordings: Sequence[Recording], options: Mapping[str, Any]) -> Form | str:
    """`options` are those that shape a network, or None. There is no cause if the method ships with no network."""
    names = shared_channels(recordings)
    if not (offered := [make(names) for name, make in FORMS.items() if network_path(method, name).exists()]):
        return ""
    if chosen := [name for name, value in options.items() if value is not None]:
        return f"'{chosen[0]}' was given"
    if not (served := [each for each in offered if set(each.channels) <= set(names)]):
        return f"'{next(name for name in offered[-1].channels if name not in names)}' is missing"
    if any((each.channel(RATES[0]).rate_hz or 0) < SLOWEST_GYRO_HZ for each in recordings):
        return "the gyro is logged too slowly"
    return served[0]


def given(option: int | None, default: int) -> int:
    return default if option is None else option


def calibrated(form: Form, recordings: Sequence[Recording], training: Training, window: int) -> Detector:
    """With the weights of the form's equations, and as yet no targets, network or threshold."""
    sampling = Sampling.suiting(recordings, form.channels, window)
    sampling = replace(sampling, units=tuple(map(unit_in_name, form.channels)))
    prior = learn_prior(form, [sampling.healthy_steps(each) for each in recordings])
    return sampling.detector(training, (), {"form": form.name}, arrays=prior._asdict())


def odds_thresholds(training: Training, healthy: np.ndarray, least: float) -> list[float]:
    """One for each column of healthy log odds. The columns share the false alarms that are allowed.

    A few hours of flight may happen to be calm, so none goes under `least` at the default rate.
    """
    if training.threshold == "paper":
        return [0.0] * healthy.shape[1]
    per_hour = training.false_alarm_rate(RECORDED_FALSE_ALARMS_PER_HOUR)
    usual = FALSE_ALARMS_PER_HOUR if training.vehicle else RECORDED_FALSE_ALARMS_PER_HOUR
    least = max(least + math.log(usual / per_hour) / 2, 0.0)
    shared = replace(training, false_alarms_per_hour=per_hour / healthy.shape[1], rate_is_stated=True)
    return [max(threshold_for(shared, each, BEAT_S, 0.0, is_bounded=True), least) for each in healthy.T]


def evidence_of(detector: Detector, reader: Callable[[Detector, int], Reader], samples: np.ndarray) -> np.ndarray:
    """(rows, beats), of one whole flight's samples (channels, samples)."""
    return reader(detector, 1)(samples[None, :, : samples.shape[1] - samples.shape[1] % beat_of(detector)])[0]


def beat_of(detector: Detector) -> int:
    """In samples."""
    return int(BEAT * detector.settings["block"])


def healthy_evidence(
    detector: Detector, reader: Callable[[Detector, int], Reader], recordings: Sequence[Recording], most_s: float
) -> Windows:
    """The windows of healthy flight, from evenly spread recordings that last about `most_s` in all."""
    flights = [healthy_samples(each, detector.channels, detector.units, detector.rate_hz) for each in recordings]
    flights = [each[:, : np.flatnonzero(~np.isnan(each).all(axis=0)).max(initial=0) + 1] for each in flights]
    flights = [each for each in flights if each.shape[1] >= beat_of(detector)]
    stride = max(round(sum(each.shape[1] for each in flights) / detector.rate_hz / most_s), 1)
    evidence = [evidence_of(detector, reader, each) for each in flights[::stride]]
    return Windows.within(evidence, detector.settings["window"])
