"""Learning the relations from healthy runs: their coefficients, how those vary, and their thresholds."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import unit_of
from limphome.detectors.methods.residual.blocks import LONGEST_DELAY, Blocks, Response, Summariser
from limphome.detectors.methods.residual.layout import NO_LEVER, RelationLayout
from limphome.detectors.methods.residual.tracker import RelationLimits, RelationModel, Tracker
from limphome.detectors.training import Training, healthy_samples
from limphome.recordings import Recording

PIECE_BLOCKS = 600  # a longer recording is cut into pieces, each with coefficients of its own
FEWEST_PIECES, FEWEST_BLOCKS = 4, 50
FOLDS = 4
LAGS_S = (0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.25, 0.4, 0.7, 1.2)
LEAST_SPREAD = 0.02  # of each coefficient, however alike the healthy runs were
SHARED_SPREAD = 0.3  # of a coefficient that all runs are given alike
CALM = 25.0  # times the noise variance of the calmest pieces
DELIBERATE = 4.0  # deviations of gusty noise: only a larger movement of the controls shows their effect
SPREAD_MARGIN = 2.0  # on the variance, since a few dozen runs understate it in some direction
SPIKE_MARGIN = 1.5

Regression = tuple[np.ndarray, np.ndarray]  # terms (pieces, blocks, terms), measured (pieces, blocks); zero if unusable


def calibrate(layout: RelationLayout, recordings: Sequence[Recording], training: Training) -> Detector:
    channels = layout.form.channels
    units = [unit_of(recordings[0], name) for name in channels]
    rate_hz = float(round(recordings[0].channel(layout.form.commands[0]).rate_hz or 0))
    block_samples = round(layout.form.block_s * rate_hz)
    if block_samples < 2:
        raise InputError(f"residual needs commands at {2 / layout.form.block_s:g} Hz or more, not {rate_hz:g} Hz.")
    samples = _pieces([healthy_samples(each, channels, units, rate_hz) for each in recordings], block_samples)
    backlashes = {part.command_channel: part.backlash for part in training.actuators if part.backlash}

    def summarise(response: Response) -> Blocks:
        return Summariser(layout.form, len(samples), rate_hz, response, backlashes).update(samples)

    response = _best_response(lambda each: _misfit(layout, layout.values(summarise(each))))
    blocks = summarise(response)
    values = layout.values(blocks)
    model, margins = _model(layout, values), [each.margin for each in layout.example]
    model.limits["quick"], model.limits["slow"] = margins * _thresholds(layout, values, training.false_alarms_per_hour)
    arrays = model._asdict() | {"limits": model.limits.view(float).reshape(len(model.limits), -1)}
    arrays |= _channel_limits(blocks, len(channels) - len(layout.form.commands))
    settings = {"form": "commands", **response._asdict(), "backlashes": backlashes}
    return Detector(
        "residual", tuple(channels), tuple(units), rate_hz, tuple(layout.targets), training.vehicle, settings, arrays
    )


def _best_response(misfit: Callable[[Response], float]) -> Response:
    """The best lag, and then as much of it traded for a delay as fits better."""
    least, best = min((misfit(each), each) for each in (Response(lag_s, 0) for lag_s in LAGS_S))
    for delay in range(1, LONGEST_DELAY + 1):
        shorter = [Response(lag_s, delay) for lag_s in LAGS_S if lag_s <= best.lag_s][-3:]
        if (found := min((misfit(each), each) for each in shorter))[0] >= least:
            break
        least, best = found
    return best


def _pieces(streams: list[np.ndarray], block_samples: int) -> np.ndarray:
    """(pieces, channels, samples), padded with NaN."""
    total, fewest = sum(each.shape[1] for each in streams), FEWEST_BLOCKS * block_samples
    length = min(PIECE_BLOCKS * block_samples, total // FEWEST_PIECES, max(each.shape[1] for each in streams))
    pieces = [
        each[:, start : start + length]
        for each in streams
        for start in range(0, each.shape[1] - fewest, max(length, 1))
    ]
    if len(pieces) < FEWEST_PIECES or length < fewest:
        raise InputError(f"residual needs at least {FEWEST_PIECES * (fewest + 1)} healthy samples, and has {total}.")
    return np.array([np.pad(each, ((0, 0), (0, length - each.shape[1])), constant_values=np.nan) for each in pieces])


def _regression(layout: RelationLayout, relation: np.void, values: np.ndarray) -> Regression:
    terms = layout.terms[relation["first_term"] : relation["end_term"]].tolist()
    x = np.stack([values[row] * (1 if lever in (-1, NO_LEVER) else values[lever]) for row, _, lever in terms], axis=2)
    y = values[relation["measured"]]
    usable = ~np.isnan(x.sum(axis=2) + y) & (relation["holds"] < 0 or values[relation["holds"]] > 0)
    kept = usable.sum(axis=1) > 2 * len(terms)
    if not kept.any():
        raise InputError("The recordings hold too little healthy travel with all the channels that residual reads.")
    return np.where(usable[:, :, None], x, 0)[kept], np.where(usable, y, 0)[kept]


def _misfit(layout: RelationLayout, values: np.ndarray) -> float:
    """How badly the relations with actuators fit, each piece with its own coefficients."""
    driven = [relation for relation, each in zip(layout.relations, layout.example, strict=True) if each.effects]
    return sum(np.log(_population(*_regression(layout, relation, values), rounds=3)[2]).mean() for relation in driven)


def _population(x: np.ndarray, y: np.ndarray, rounds: int = 30) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and covariance of the coefficients among pieces, and each piece's noise, by expectation-maximisation."""
    counts = np.count_nonzero(y, axis=1)
    scale = np.sqrt(np.mean(y**2) / (np.mean(x**2, axis=(0, 1)) + 1e-300))
    x = x * scale
    products, projections = x.transpose(0, 2, 1) @ x, (y[:, None] @ x)[:, 0]
    mean, covariance, noise = (np.zeros(x.shape[2]), 100 * np.eye(x.shape[2]), np.full(len(x), 0.01 * np.mean(y**2)))
    for _ in range(rounds):
        precision = np.linalg.inv(covariance)
        posteriors = np.linalg.inv(precision + products / noise[:, None, None])
        thetas = (posteriors @ (precision @ mean + projections / noise[:, None])[:, :, None])[:, :, 0]
        residuals = y - (x @ thetas[:, :, None])[:, :, 0]
        noise = ((residuals**2).sum(axis=1) + (posteriors * products).sum(axis=(1, 2))) / counts + 1e-9 * np.mean(y**2)
        mean = thetas.mean(axis=0)
        covariance = np.cov(thetas.T, bias=True) + posteriors.mean(axis=0) + 1e-9 * np.eye(len(mean))
    return (
        mean * scale,
        SPREAD_MARGIN * (covariance + np.diag((LEAST_SPREAD * mean) ** 2)) * np.outer(scale, scale),
        noise,
    )


def _shared_coefficients(x: np.ndarray, y: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Least squares with one coefficient for all pieces on these terms, and each piece's own on the rest.

    That leaves it to the pieces in which such a term is large, where an average over the pieces would be mostly noise.
    """
    if not is_shared.any():
        return np.empty(0)
    others = np.linalg.qr(x[:, :, ~is_shared]).Q
    left = np.dstack([x[:, :, is_shared], y])
    left = np.concatenate(left - others @ (others.transpose(0, 2, 1) @ left))
    return np.linalg.lstsq(left[:, :-1], left[:, -1])[0]


def _model(layout: RelationLayout, values: np.ndarray) -> RelationModel:
    count, widest = len(layout.relations), layout.most_terms
    model = RelationModel(
        np.zeros(len(layout.terms)),
        np.zeros((len(layout.terms), widest)),
        np.zeros(count),
        np.zeros(count, RelationLimits.dtype),
    )
    for index, relation in enumerate(layout.relations):
        own = np.arange(relation["first_term"], relation["end_term"])
        (x, y), is_extreme = _regression(layout, relation, values), layout.is_extreme[own]
        shared = _shared_coefficients(x, y, is_extreme)
        model.coefficients[own[is_extreme]] = shared
        model.covariance[own[is_extreme], is_extreme.nonzero()] = (SHARED_SPREAD * shared) ** 2
        x, y = x[:, :, ~is_extreme], y - x[:, :, is_extreme] @ shared
        mean, covariance, noise = _population(x, y)
        # Where the weather, not the sensors, makes the noise, the controls answer it. Calm pieces have no such bias.
        is_calm = noise < CALM * np.quantile(noise, 0.1)
        is_gusty = is_calm.sum() >= FEWEST_PIECES and noise.max() > CALM * noise[is_calm].max()
        if is_gusty:
            mean, covariance, _ = _population(x[is_calm], y[is_calm])
        model.coefficients[own[~is_extreme]], model.noise[index] = mean, noise.max()
        model.covariance[np.ix_(own[~is_extreme], ~is_extreme)] = covariance
        least_noise = np.quantile(noise, 0.3) * layout.form.quietest
        most_strain = np.nanquantile(values[relation["strain"]], 0.999)
        model.limits[index] = (
            np.inf,
            np.inf,
            most_strain,
            least_noise,
            is_gusty * DELIBERATE**2 if layout.form.learns_effects else np.inf,
        )
    return model


def _thresholds(layout: RelationLayout, values: np.ndarray, false_alarms_per_hour: float) -> np.ndarray:
    """(quick and slow, relations), from each fold of the pieces followed with what the others taught."""
    residuals: list[np.ndarray] = []
    for fold in range(FOLDS):
        is_held_out = np.arange(values.shape[1]) % FOLDS == fold
        tracker, history = Tracker(layout, _model(layout, values[:, ~is_held_out]), is_held_out.sum()), []
        for block in values[:, is_held_out].transpose(2, 0, 1):
            tracker.step(block)
            history.append(
                [
                    np.where(tracker.has_applied, np.abs(tracker.filters[average]), np.nan)
                    for average in ("quick", "slow")
                ]
            )
        residuals.append(np.transpose(history, (1, 3, 2, 0)).reshape(2, len(layout.relations), -1))
    each_rate = false_alarms_per_hour / (2 * len(layout.relations))
    level = partial(thresholds.for_false_alarm_rate, step_s=layout.form.block_s, per_hour=each_rate)
    return np.array([list(map(level, average)) for average in np.concatenate(residuals, axis=2)])


def _channel_limits(blocks: Blocks, sensor_channels: int) -> dict[str, np.ndarray]:
    """The most that a healthy channel spikes, and for how many blocks it may repeat itself."""
    is_silent = (blocks.moved[:sensor_channels] == 0) & ~np.isnan(blocks.mean[-1])
    silent_so_far = np.cumsum(is_silent, axis=2)
    longest = (silent_so_far - np.maximum.accumulate(silent_so_far * ~is_silent, axis=2)).max(axis=(1, 2))
    return {
        "largest_spike": SPIKE_MARGIN * blocks.spike[:sensor_channels].max(axis=(1, 2)),
        "longest_silence": 3 * longest + 1.5,
    }
