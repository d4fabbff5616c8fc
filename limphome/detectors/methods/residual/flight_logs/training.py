"""A detector for any fixed wing, from simulated flights, and its adaptation to one aircraft's logs.

Logs shift and narrow the spread of the coefficients, and set the scale of the noise. The evidence that each
part shows in held-out healthy logs then sets what an alarm on it takes.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.core.units import unit_in_name
from limphome.detectors.detector import FOR_LOGS, SHIPPED, Detector, load_detector
from limphome.detectors.methods.residual.blocks import Summariser, Timing
from limphome.detectors.methods.residual.filter_state import RelationModel
from limphome.detectors.methods.residual.flight_logs.inputs import readable
from limphome.detectors.methods.residual.flight_logs.monitor import SignalMonitor
from limphome.detectors.methods.residual.flight_logs.relations import (
    LEAST_NOISE_GROWTH,
    LOGGED_NOISE_GROWTH,
    NAME,
    ROLES,
    WINDOW_LEVELS,
    log_relations,
)
from limphome.detectors.methods.residual.flight_logs.signals import CONTROL, INPUTS, RATE_HZ, THROTTLE, Conditioner
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.monitor import arrays_of, model_in
from limphome.detectors.methods.residual.population import TooLittleTravelError, blank_model, population, regression
from limphome.detectors.training import Training, folds, healthy_samples
from limphome.recordings import Recording

PRETRAINED = SHIPPED / f"{FOR_LOGS}.residual.detector"
TIMING = Timing({"engine": 0.2, "ailerons": 0.03, "elevator": 0.06, "rudder": 0.06}, dict.fromkeys(ROLES, 0), {}, {})
PIECE_SAMPLES, LEAST_HEALTHY_S = 1500, 20.0
FOLDS, ROUNDS, HIGHEST_PEAKS = 2, 20, 3
CALM_SHARE, ROUGH_SHARE = 0.07, 0.9  # the quantiles of the pieces' noise that are its least, and its first guess
FALSE_ALARMS_PER_HOUR = 0.3  # an hour or so of real flight vouches for no rarer rate, and one stuck aileron is faint
# In log-likelihood. Of an aircraft that it has never seen, an alarm takes so much more than the least.
FIRST_DOUBTS = {"engine": 16.0, "ailerons": 4.5, "elevator": 3.0, "rudder": 10.0}
LOGGED_ENGINE_DOUBT = 5.0  # where the throttle is logged, no cut by the autopilot can pass for a failure
YAW_SPREAD = 4.0  # times the simulated aircraft's, which all turn with little sideslip
STRETCH_S = 500.0  # each such stretch of healthy flight can take 63% of that off
MOST_RISE, NEVER = 3.0, 20.0  # the first is so that one upset in a log cannot blind it


def pretrain(flights: Iterable[Recording]) -> Detector:
    """From healthy flights of many aircraft, which between them have each kind of log."""
    layout = RelationLayout(log_relations({}))
    model = _model(layout, _pieces([readable(each) for each in flights])[0], None)
    settings = {"form": "commands", "relations": NAME, **TIMING._asdict(), "confusions": []}
    settings |= {"alarm_level": layout.form.alarm_level, "doubts": FIRST_DOUBTS}
    for index, relation in enumerate(layout.example):
        model.covariance[layout.terms_of(index)] *= YAW_SPREAD**2 if relation.name == "yaw" else 1.0
    settings["doubts_with_throttle"] = {"engine": LOGGED_ENGINE_DOUBT}
    return reading(Detector("residual", (), (), RATE_HZ, tuple(ROLES), "", settings, arrays_of(model)), INPUTS[:-1])


def reading(detector: Detector, channels: Iterable[str]) -> Detector:
    names = tuple(channels)
    return replace(detector, channels=names, units=tuple(map(unit_in_name, names)))


def adapt_to_logs(recordings: Sequence[Recording], training: Training) -> Detector:
    """Learn from what is not labelled faulty."""
    start, layout = load_detector(PRETRAINED), RelationLayout(log_relations({}))
    del start.settings["doubts_with_throttle"]
    logs = [readable(each, training.channels or INPUTS) for each in recordings]
    signals, owners = _pieces(logs)
    if (healthy_s := np.isfinite(signals[:, -1]).sum() / RATE_HZ) < LEAST_HEALTHY_S:
        raise InputError(
            f"residual needs {LEAST_HEALTHY_S:g} s of healthy flight under the autopilot to learn from, and these "
            f"recordings have {healthy_s:.0f} s. `limphome detect residual LOG` needs no training."
        )

    def adapted(pieces: np.ndarray) -> Detector:
        return replace(start, arrays=arrays_of(_model(layout, pieces, model_in(start.arrays))))

    fold, peaks = folds(recordings, FOLDS)[owners], np.zeros((len(signals), len(ROLES)))
    fold = fold if fold.any() else np.arange(len(fold)) % FOLDS
    for held_out in (fold == each for each in np.unique(fold)):
        peaks[held_out] = _most_evidence(start if held_out.all() else adapted(signals[~held_out]), signals[held_out])
    per_hour = training.false_alarm_rate(FALSE_ALARMS_PER_HOUR)
    rarer, first = math.log(FALSE_ALARMS_PER_HOUR / per_hour), np.array([FIRST_DOUBTS[part] for part in ROLES])
    if all(THROTTLE in each.channels for each in logs):
        first[0] = LOGGED_ENGINE_DOUBT
    needed = _rare_level(peaks, FALSE_ALARMS_PER_HOUR * healthy_s / 3600) - start.settings["alarm_level"]
    doubts = np.maximum(np.clip(needed, first * math.exp(-healthy_s / STRETCH_S), first + MOST_RISE) + rarer, 0)
    settings = start.settings | {
        "doubts": dict(zip(ROLES, doubts.tolist(), strict=True)),
        "false_alarms_per_hour": per_hour,
    }
    channels = [name for name in INPUTS if name != CONTROL and any(name in each.channels for each in logs)]
    return reading(replace(adapted(signals), settings=settings, vehicle=training.vehicle), channels)


def _rare_level(peaks: np.ndarray, times: float) -> np.ndarray:
    """By part, the evidence that flights as long as these, with `peaks` (pieces, parts), pass so many `times`.

    Evidence is a log-likelihood, so each unit more is e times as rare. Each of the highest peaks thus gives an
    estimate, and their median is not ruled by one odd event.
    """
    highest = -np.sort(-peaks, axis=0)[:HIGHEST_PEAKS]
    return np.median(highest + np.log(np.arange(1, len(highest) + 1) / times)[:, None], axis=0)


def _most_evidence(detector: Detector, signals: np.ndarray) -> np.ndarray:
    """By piece and part, with so high an alarm level that none is ever blamed."""
    monitor = SignalMonitor(
        replace(detector, settings=detector.settings | {"doubts": {}, "alarm_level": NEVER}), len(signals)
    )
    most = np.zeros((len(signals), len(ROLES)))
    for block in np.array_split(signals, signals.shape[2] // 2, axis=2):
        monitor.update(block)
        most = np.maximum(most, monitor.support)
    return most


def _pieces(logs: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
    """The healthy signals as (pieces, signals, samples), padded with NaN, and the log that each piece is from."""
    pieces, owners = [], []
    for number, log in enumerate(logs):
        samples = healthy_samples(log, names := list(log.channels), list(map(unit_in_name, names)), RATE_HZ)
        [signals] = Conditioner(names, 1).signals(samples[None])
        for piece in np.array_split(signals, -(-signals.shape[1] // PIECE_SAMPLES), axis=1):
            pieces.append(np.pad(piece, ((0, 0), (0, PIECE_SAMPLES - piece.shape[1])), constant_values=np.nan))
            owners.append(number)
    return np.array(pieces), np.array(owners)


def _model(layout: RelationLayout, signals: np.ndarray, prior: RelationModel | None) -> RelationModel:
    """A relation that these signals do not show stays as the prior has it."""
    blocks = Summariser(layout.form, len(signals), RATE_HZ, TIMING).update(signals)
    values = layout.values(*(each.transpose(1, 2, 0) for each in blocks[:2]))
    model = RelationModel(*(each.copy() for each in prior)) if prior else blank_model(layout)
    for index, relation in enumerate(layout.example):
        own, law = layout.terms_of(index), relation.name.partition(",")[0]
        known = (prior.coefficients[own], prior.covariance[own, : len(own)]) if prior else None
        with suppress(*[TooLittleTravelError] * bool(prior)):
            mean, covariance, noise = population(*regression(layout, index, values), ROUNDS, known)
            model.coefficients[own], model.covariance[own, : len(own)] = mean, covariance
            least = np.quantile(noise, CALM_SHARE) * LEAST_NOISE_GROWTH.get(law, 1.0)
            least *= LOGGED_NOISE_GROWTH if relation.name.endswith("logged") else 1.0
            model.noise[index] = max(np.quantile(noise, ROUGH_SHARE), least)
            model.limits[index] = *WINDOW_LEVELS.get(law, layout.form.highest_levels), np.inf, least, 0.0, 1.0
    return model
