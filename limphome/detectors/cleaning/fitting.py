"""Learning each channel's window, helpers, predictor and threshold. The data may hold some bad values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from limphome.detectors.cleaning.predictor import (
    OPENING,
    LearntChannel,
    Predictor,
    as_seen,
    full_turn,
    helping_changes,
    rebuilt,
)
from limphome.detectors.flight.monitor import three_sigma
from limphome.detectors.flight.windows import Windows
from limphome.detectors.inputs import unit_of
from limphome.detectors.networks import Network
from limphome.recordings import Recording

WINDOWS = (10, 50)  # the shortest and the longest; the paper's is the longest
LEAST_CORRELATION = 0.2  # at a lag, or with a helper
MOST_HELPERS = 3
WILD_QUANTILE = 0.98  # changes above it are cut off there, so that bad values count for little
WILD_FACTOR = 30.0  # changes this many times the upper quartile are not learnt from
UNHELPED_SHARE = 0.3  # of the lessons, since the helpers may be bad too
BATCH, BATCHES_AN_EPOCH, VALIDATION_WINDOWS = 64, 50, 2000
VALIDATION_STRETCH, VALIDATION_ONE_IN = 25, 5


def describe_channel(recordings: Sequence[Recording], name: str, window: int | None) -> LearntChannel | None:
    """What needs no network, or None if the channel never changes."""
    series = [each.channel(name).values.astype(float) for each in recordings]
    turn = full_turn(name, unit_of(recordings[0], name), np.concatenate(series))
    parameter = LearntChannel(name, recordings[0].channel(name).rate_hz or 1.0, turn, 0.0, 0.0, 0)
    changes = np.concatenate([parameter.changes(each) for each in series])
    changes = changes[np.isfinite(changes)]
    if not changes.any():
        return None
    sizes = np.abs(changes[changes != 0])
    changes = changes[np.abs(changes) <= _wild(changes)]
    largest = np.quantile(np.abs(changes[changes != 0]), WILD_QUANTILE, method="lower")
    changes = np.clip(changes, -largest, largest)
    resolution, usual = float(np.quantile(sizes, 0.02)), float(np.abs(changes).mean())
    return replace(parameter, resolution=resolution, usual_change=usual, window=window or window_from(changes))


def window_from(changes: np.ndarray) -> int:
    """The last lag at which the changes are still correlated with themselves, within `WINDOWS`."""
    about_mean, lags = changes - changes.mean(), np.arange(WINDOWS[1] + 1)
    products = np.array([about_mean[lag:] @ about_mean[: max(len(changes) - lag, 0)] for lag in lags])
    return int(max(lags[np.abs(products) > LEAST_CORRELATION * products[0]].max(initial=0), WINDOWS[0]))


def learn_predictor(
    recordings: Sequence[Recording], parameter: LearntChannel, others: Sequence[LearntChannel], epochs: int, seed: int
) -> tuple[LearntChannel, bytes]:
    from limphome.detectors.learning import torch, train_network  # isort: skip  # first: it tells how to get PyTorch
    from limphome.detectors.cleaning import network

    series = [_changes_beside(each, parameter, others) for each in recordings]
    chosen = _best_helpers(np.concatenate(series, axis=1), parameter)
    parameter = replace(parameter, helpers=tuple(others[row - 1].name for row in chosen))
    windows = Windows.within(
        [each[[0, *chosen]] for each in series], parameter.window + 1, least=2 * VALIDATION_STRETCH
    )
    is_held = np.arange(len(windows)) // VALIDATION_STRETCH % VALIDATION_ONE_IN == 1
    learnt, held_out = windows.only(~is_held), windows.only(is_held).array(VALIDATION_WINDOWS)

    def lesson(cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, unit = parameter.inputs_for(cut[:, 0, :-1], cut[:, 1:, 1:])
        return inputs, (cut[:, 0, -1] / unit).astype(np.float32)

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for _ in range(BATCHES_AN_EPOCH):
            cut = learnt.draw(random, BATCH)
            cut[random.random(BATCH) < UNHELPED_SHARE, 1:] = 0
            yield lesson(cut)

    graph = train_network(
        lambda: network.PredictorNetwork(1 + len(chosen), parameter.window),
        epoch,
        lesson(held_out),
        torch.nn.functional.huber_loss,
        epochs,
        seed,
    )
    errors = np.abs(Predictor(parameter, graph)(held_out[:, 0, :-1], held_out[:, 1:, 1:]) - held_out[:, 0, -1])
    errors = _tamed(errors)
    return replace(parameter, usual_error=float(errors.mean()), threshold=three_sigma(errors)), graph


def learn_opening(
    recordings: Sequence[Recording], parameters: Sequence[LearntChannel], epochs: int, seed: int
) -> tuple[list[LearntChannel], bytes]:
    """One autoencoder serves all channels. It learns from any stretch, with spikes and dropouts put in."""
    from limphome.detectors.learning import torch, train_network  # isort: skip
    from limphome.detectors.cleaning.network import OpeningAutoencoder

    stretches = [each.opening_input(_stretches(recordings, each.name))[0] for each in parameters]
    pool = np.random.default_rng(seed).permutation(as_seen(np.concatenate(stretches)))
    validation, learnt = np.split(pool, [len(pool) // VALIDATION_ONE_IN + 1])

    def spoilt(clean: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        since = np.arange(OPENING) - random.integers(-5, OPENING, (len(clean), 1))
        is_bad = ((since >= 0) & (since < random.integers(15, size=(len(clean), 1)))) | (
            random.random(clean.shape) < 0.02
        )
        return as_seen(np.where(is_bad, random.choice([-100, 100], (len(clean), 1)), clean)), clean

    def epoch(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (spoilt(each, random) for each in random.choice(learnt, (BATCHES_AN_EPOCH, BATCH)))

    checked = spoilt(validation, np.random.default_rng(seed))
    graph = train_network(OpeningAutoencoder, epoch, checked, torch.nn.functional.huber_loss, epochs, seed)
    levels = [three_sigma(_tamed(np.abs(rebuilt(Network(graph), each) - as_seen(each)))) for each in stretches]
    return [replace(each, opening_threshold=level) for each, level in zip(parameters, levels, strict=True)], graph


def _wild(changes: np.ndarray) -> float:
    sizes = np.abs(changes[np.isfinite(changes) & (changes != 0)])
    return WILD_FACTOR * float(np.quantile(sizes, 0.75, method="lower")) if len(sizes) else np.inf


def _tamed(errors: np.ndarray) -> np.ndarray:
    return np.minimum(errors, np.quantile(errors, WILD_QUANTILE))


def _stretches(recordings: Sequence[Recording], name: str) -> np.ndarray:
    values = np.concatenate([each.channel(name).values for each in recordings]).astype(float)
    stretches = sliding_window_view(values[np.isfinite(values)], OPENING)
    return stretches[:: len(stretches) // 300 + 1]


def _changes_beside(recording: Recording, parameter: LearntChannel, others: Sequence[LearntChannel]) -> np.ndarray:
    """The channel's changes, and under them the others' on its clock."""
    own = recording.channel(parameter.name)
    helping = [np.nan_to_num(helping_changes(each, recording.channel(each.name), own.t_s)[1:]) for each in others]
    changes = parameter.changes(own.values.astype(float))
    return np.array([np.where(np.abs(changes) > _wild(changes), 0, changes), *helping])


def _best_helpers(changes: np.ndarray, parameter: LearntChannel) -> list[int]:
    """The rows that are most correlated with the first, leaving out its copies, which share its bad values."""
    tamed = np.tanh(np.nan_to_num(np.vstack([changes[:1] / parameter.usual_change, changes[1:]])) / 4)
    with np.errstate(invalid="ignore", divide="ignore"):
        strengths = np.abs(np.nan_to_num(np.atleast_2d(np.corrcoef(tamed))[0]))
    ranked = [int(row) for row in np.argsort(-strengths) if row and LEAST_CORRELATION < strengths[row] < 0.9999]
    return ranked[:MOST_HELPERS]
