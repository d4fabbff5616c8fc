"""Cleaning a recording: every channel on its own, and then again with the help of the cleaned others."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError, suggest
from limphome.core.output import progress
from limphome.detectors.cleaning.booleans import Switch, doubtful_stretches
from limphome.detectors.cleaning.predictor import Predictor, helping_changes, predictors_of
from limphome.detectors.cleaning.repair import Repair, Stretch
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import unit_of
from limphome.detectors.networks import Network
from limphome.detectors.training import labelled_faulty
from limphome.recordings import Channel, Recording

STARTS = ("autoencoder", "padding")
LONGEST_S, LONGEST_SAMPLES = 30.0, 300
NEAR_MISSES = 5
RATE_TOLERANCE = 1.5


class Anomaly(NamedTuple):
    """A repaired stretch, from its first sample to its last. The two values are where it changed most."""

    channel: str
    kind: str
    start_s: float
    end_s: float
    samples: int
    recorded: float | None
    repaired: float


class NearMiss(NamedTuple):
    """A value that was kept. Over a score of 1 it is a jump that lasted: a change of level."""

    channel: str
    t_s: float
    recorded: float
    score: float


@dataclass(frozen=True)
class Cleaning:
    """`before` and `after` share their clocks. `before` has NaN where a cell was empty."""

    before: dict[str, Channel]
    after: Recording
    anomalies: list[Anomaly]
    near_misses: list[NearMiss]
    level_changes: list[NearMiss]

    def summary(self) -> dict[str, Any]:
        lists = {"anomalies": self.anomalies, "near_misses": self.near_misses, "level_changes": self.level_changes}
        return {
            "source": self.after.name,
            "channels": list(self.before),
            "unchecked_channels": [name for name in self.after.channels if name not in self.before],
            "samples": sum(len(each.t_s) for each in self.before.values()),
            "labelled_samples": sum(int(labelled_faulty(self.after, each.t_s).sum()) for each in self.before.values()),
            "replaced": sum(each.samples for each in self.anomalies),
        } | {name: [each._asdict() for each in found] for name, found in lists.items()}  # type: ignore[attr-defined]


def clean_recording(
    detector: Detector, recording: Recording, start: str = STARTS[0], longest_s: float | None = None
) -> Cleaning:
    """Repair the channels that an `lstm` detector knows. What is labelled, or lasts over `longest_s`, is real."""
    predictors = _usable_predictors(detector, recording)
    if start not in STARTS:
        raise InputError(f"There is no way to start called '{start}'. {suggest(start, STARTS)}")
    if longest_s is not None and not 0 < longest_s < np.inf:
        raise InputError(f"The longest bad stretch must be over 0 s, not {longest_s:g}.")
    opening = Network(detector.networks["opening"]) if start == "autoencoder" else None
    before = {name: _with_empty_cells(recording, name) for name in predictors}
    repairs: dict[str, Repair] = {}

    def longest(channel: Channel) -> int:
        samples = round((longest_s or LONGEST_S) * (channel.rate_hz or 1))
        return max(samples if longest_s else min(samples, LONGEST_SAMPLES), 1)

    helped = [name for name, each in predictors.items() if set(each.parameter.helpers) & set(predictors)]
    with progress("Cleaning", len(predictors) + len(helped)) as advance:
        for names in (list(predictors), helped):
            cleaned = {name: Channel(before[name].t_s, each.values) for name, each in repairs.items()}
            for name in names:
                channel, helpers = before[name], predictors[name].parameter.helpers
                helping = np.zeros((len(helpers), len(channel.t_s)))
                for row, helper in enumerate(helpers):
                    if helper in cleaned:
                        helping[row] = helping_changes(predictors[helper].parameter, cleaned[helper], channel.t_s)
                values = np.where(np.isfinite(channel.values), channel.values.astype(float), np.nan)
                is_real = labelled_faulty(recording, channel.t_s)
                repairs[name] = Repair(predictors[name], values, helping, longest(channel), is_real).walk(opening)
                advance(1)
    found = {name: (each.values, each.stretches) for name, each in repairs.items()}
    after = replace(
        recording,
        channels=recording.channels | {name: _after(recording, name, before[name], *found[name]) for name in found},
    )
    for switch in (Switch(**each) for each in detector.settings["switches"]):
        if {switch.name, *switch.others} <= recording.channels.keys():
            channel = before[switch.name] = recording.channels[switch.name]
            flips = doubtful_stretches(channel.values, switch.chance_of_one(after, channel.t_s), longest(channel))
            is_real = labelled_faulty(recording, channel.t_s)
            stretches = [Stretch(each.start, each.stop, "flip") for each in flips if not is_real[each].any()]
            found[switch.name] = 1 - channel.values.astype(float), stretches
            after.channels[switch.name] = _after(recording, switch.name, channel, *found[switch.name])
    anomalies = [_anomaly(name, before[name], values, each) for name, (values, own) in found.items() for each in own]
    kept = [each for name, repair in repairs.items() for each in _largest_errors(name, before[name], repair.scores)]
    near_misses, level_changes = ([each for each in kept if (each.score > 1) == over] for over in (False, True))
    return Cleaning(before, after, sorted(anomalies, key=lambda each: each.start_s), near_misses, level_changes)


def _usable_predictors(detector: Detector, recording: Recording) -> dict[str, Predictor]:
    if detector.method != "lstm":
        raise InputError(f"Cleaning takes an lstm detector, not {detector.method}: run `limphome train lstm DATA`.")
    known = predictors_of(detector)
    usable = {name: each for name, each in known.items() if name in recording.channels}
    if not usable:
        raise InputError(f"{recording.name} has none of the detector's channels: {', '.join(known)}.")
    for name, predictor in usable.items():
        rate_hz, learnt_hz = recording.channels[name].rate_hz, predictor.parameter.rate_hz
        if not rate_hz or not 1 / RATE_TOLERANCE < rate_hz / learnt_hz < RATE_TOLERANCE:
            raise InputError(
                f"{recording.name} has '{name}' at {rate_hz or 0:.3g} Hz, and the detector learnt it at "
                f"{learnt_hz:.3g} Hz. Train on data at this rate."
            )
        unit, learnt_unit = unit_of(recording, name), detector.units[detector.channels.index(name)]
        if unit and learnt_unit and unit != learnt_unit:
            raise InputError(f"{recording.name} has '{name}' in {unit}, and the detector learnt it in {learnt_unit}.")
    return {name: each for name, each in usable.items() if np.isfinite(recording.channels[name].values).any()}


def _with_empty_cells(recording: Recording, name: str) -> Channel:
    """The channel on the clock of its table's rows, if it usually fills them."""
    own = recording.channels[name]
    alike = [
        each.t_s for each in recording.channels.values() if abs((each.rate_hz or 0) / (own.rate_hz or 1) - 1) < 0.2
    ]
    rows = max(alike, key=len)
    if len(rows) == len(own.t_s) or not np.isin(own.t_s, rows).all() or not np.diff(own.t_s).all():
        return own
    values = np.full(len(rows), np.nan)
    values[np.searchsorted(rows, own.t_s)] = own.values
    return Channel(rows, values, own.unit)


def _after(recording: Recording, name: str, before: Channel, values: np.ndarray, stretches: list[Stretch]) -> Channel:
    """Only the stretches change. An empty cell outside them stays empty."""
    if not stretches:
        return recording.channels[name]
    result, is_there = before.values.copy(), np.isin(before.t_s, recording.channels[name].t_s)
    for first, end, _ in stretches:
        result[first:end] = values[first:end] if result.dtype.kind == "f" else values[first:end].round()
        is_there[first:end] = True
    return Channel(before.t_s if is_there.all() else before.t_s[is_there], result[is_there], before.unit)


def _anomaly(name: str, before: Channel, values: np.ndarray, stretch: Stretch) -> Anomaly:
    first, end, kind = stretch
    worst = first + int(np.nan_to_num(np.abs(before.values[first:end] - values[first:end])).argmax())
    recorded = float(before.values[worst]) if np.isfinite(before.values[worst]) else None
    start_s, end_s = before.t_s[[first, end - 1]].tolist()
    return Anomaly(name, kind, start_s, end_s, int(end - first), recorded, float(values[worst]))


def _largest_errors(name: str, before: Channel, scores: np.ndarray) -> list[NearMiss]:
    """All that passed the threshold and were kept, and the largest few under it."""
    scores = np.nan_to_num(scores)
    largest = np.argsort(-scores)[: np.sum(scores > 1) + NEAR_MISSES]
    return [
        NearMiss(name, float(before.t_s[at]), float(before.values[at]), float(scores[at]))
        for at in largest
        if scores[at]
    ]
