"""Learning the relations from healthy runs: their coefficients, how those vary, and the level of an alarm."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors import thresholds
from limphome.detectors.detector import Detector
from limphome.detectors.inputs import unit_of
from limphome.detectors.methods.residual.blocks import LONGEST_DELAY, Blocks, Summariser, Timing
from limphome.detectors.methods.residual.hypotheses import HypothesisBank
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.monitor import ResidualMonitor, arrays_of
from limphome.detectors.methods.residual.population import blank_model, population, regression
from limphome.detectors.methods.residual.relations import RelationSet
from limphome.detectors.methods.residual.tracker import RelationModel, Tracker
from limphome.detectors.training import FALSE_ALARMS_PER_HOUR, Training, healthy_samples
from limphome.recordings import Recording

if TYPE_CHECKING:
    from limphome.dynamics.parts import Actuator, Sensor

PIECE_S = 120.0  # a longer recording is cut into pieces, each with coefficients of its own
FEWEST_PIECES, FEWEST_BLOCKS = 4, 50
TIMING_PIECES = 32  # enough to find the lags
FOLDS = 2
LAGS_S = (0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.25, 0.4, 0.7, 1.2)
USUAL_LAG_S = 0.06
CLEAR = 3.0  # deviations of the noise
SHARED_SPREAD = 0.6  # of a coefficient that all runs are given alike
CALM_SHARE = 0.4  # of the pieces
DELIBERATE = 4.0  # deviations of gusty noise: only a larger movement of the controls shows their effect
SPIKE_MARGIN = 1.5
SURPRISES_PER_HOUR = 1.5  # of each average of each relation. Most windows close with nothing found
UPSET_SHARE = 0.025  # of the pieces: random manoeuvres with probes take so many to the edge of the envelope
MOST_RISE = (
    1.5  # of the least alarm level, for healthy runs that the relations fit badly: a few such runs must not blind it
)


def calibrate(
    layout: RelationLayout, recordings: Sequence[Recording], training: Training, takes_last_forms: bool
) -> Detector:
    form = layout.form
    channels, units = tuple(form.channels), tuple(unit_of(recordings[0], name) for name in form.channels)
    rate_hz = float(round(recordings[0].channel(form.commands[0]).rate_hz or 0))
    if (block_samples := round(form.block_s * rate_hz)) < 2:
        raise InputError(f"residual needs commands at {2 / form.block_s:g} Hz or more, not {rate_hz:g} Hz.")
    streams = [healthy_samples(each, channels, units, rate_hz) for each in recordings]
    samples = _pieces(streams, block_samples, round(PIECE_S * rate_hz))
    known = filed_timing(training.actuators, training.sensors)

    def summarise(timing: Timing, pieces: np.ndarray) -> tuple[Blocks, np.ndarray]:
        """With the relations' values, as (rows, pieces, blocks)."""
        blocks = Summariser(form, len(pieces), rate_hz, timing).update(pieces)
        return blocks, layout.values(*(each.transpose(1, 2, 0) for each in blocks[:2]))

    few = samples[:: -(-len(samples) // TIMING_PIECES)]
    is_used = _clear_forms(layout, summarise(_uniform(known, form, USUAL_LAG_S, 0), few)[1], takes_last_forms)
    timing = _best_timing(layout, known, is_used, lambda each: summarise(each, few)[1])
    blocks, values = summarise(timing, samples)
    model, checks = _model(layout, values, is_used), _channel_limits(blocks, len(form.readings))
    levels = _surprise_levels(layout, model, timing, blocks, values)
    least = max(form.alarm_level + np.log(FALSE_ALARMS_PER_HOUR / training.false_alarms_per_hour), 1.0)
    settings = {"form": "commands", **timing._asdict(), "alarm_level": least, "confusions": []}

    def detector_with(model: RelationModel) -> Detector:
        model.limits["quick"], model.limits["slow"] = levels
        arrays = arrays_of(model) | checks
        learnt = Detector("residual", channels, units, rate_hz, tuple(form.targets), training.vehicle, settings, arrays)
        return learnt.limited_to(training.actuators)

    supports = []
    for fold in range(FOLDS):
        is_held_out = np.arange(len(samples)) % FOLDS == fold
        monitor = ResidualMonitor(
            detector_with(_model(layout, values[:, ~is_held_out], is_used)), layout, is_held_out.sum()
        )
        supports.append(least * monitor.update(samples[is_held_out]).scores.max(axis=1))
    by_peak = sorted(np.concatenate(supports), key=lambda each: np.nan_to_num(each).max())
    usual = np.concatenate(by_peak[: len(by_peak) - int(UPSET_SHARE * len(by_peak))])
    level = thresholds.for_false_alarm_rate(usual, form.block_s, training.false_alarms_per_hour)
    return replace(
        detector_with(model),
        settings=settings | {"alarm_level": float(np.fmin(np.fmax(level, least), MOST_RISE * least))},
    )


def filed_timing(actuators: Sequence["Actuator"], sensors: Sequence["Sensor"]) -> Timing:
    """What a vehicle's file says. Lags and delays are left to be learnt."""
    latencies_s = {signal.name: each.latency_s for each in sensors for signal in each.signals}
    return Timing({}, {}, latencies_s, {part.command_channel: part.backlash for part in actuators})


def _uniform(known: Timing, form: RelationSet, lag_s: float, delay: int) -> Timing:
    roles = [part.role for part in form.actuators]
    return known._replace(lags_s=dict.fromkeys(roles, lag_s), delays_samples=dict.fromkeys(roles, delay))


def _clear_forms(layout: RelationLayout, values: np.ndarray, takes_last: bool) -> np.ndarray:
    """Which relations to use: of those that share a name, the first whose driven terms stand out, or else the last."""
    names, chosen = [each.name for each in layout.example], dict[str, int]()
    for index, name in reversed(list(enumerate(names))):
        if name in chosen:
            (x, y), plain = regression(layout, index, values), layout.relations["first_driven"][index]
            mean, _, noise = population(x, y)
            if np.var(x[:, :, plain:] @ mean[plain:], where=y != 0) < CLEAR**2 * np.median(noise) or takes_last:
                continue
        chosen[name] = index
    return np.isin(range(len(names)), list(chosen.values()))


def _best_timing(
    layout: RelationLayout, known: Timing, is_used: np.ndarray, values_with: Callable[[Timing], np.ndarray]
) -> Timing:
    """For each role of actuator: the best lag, and then as much of it traded for a delay as fits better."""
    form, best = layout.form, dict[str, tuple[float, float, int]]()
    is_driven = layout.drives[:, len(form.readings) : len(form.channels)] & is_used[:, None]
    roles = {part.role: is_driven @ [each.role == part.role for each in form.actuators] for part in form.actuators}
    for delay in range(LONGEST_DELAY + 1):
        hopeful = [lag_s for _, lag_s, found in best.values() if found == delay - 1]
        shorter = {lag_s for longest_s in hopeful for lag_s in [each for each in LAGS_S if each <= longest_s][-3:]}
        for lag_s in sorted(shorter) if delay else LAGS_S:
            values = values_with(_uniform(known, form, lag_s, delay))
            for role, has_role in roles.items():
                noises = [
                    population(*regression(layout, at, values), rounds=3)[2] for at in np.flatnonzero(has_role).tolist()
                ]
                found = sum(np.log(each).mean() for each in noises), lag_s, delay
                best[role] = min(best.get(role, found), found)
    lags_s, delays = {role: each[1] for role, each in best.items()}, {role: each[2] for role, each in best.items()}
    return known._replace(lags_s=lags_s, delays_samples=delays)


def _pieces(streams: list[np.ndarray], block_samples: int, longest: int) -> np.ndarray:
    """(pieces, channels, samples), padded with NaN."""
    total, fewest = sum(each.shape[1] for each in streams), FEWEST_BLOCKS * block_samples
    length = min(longest, total // FEWEST_PIECES, max(each.shape[1] for each in streams))
    pieces = [
        each[:, start : start + length]
        for each in streams
        for start in range(0, each.shape[1] - fewest, max(length, 1))
    ]
    if len(pieces) < FEWEST_PIECES or length < fewest:
        raise InputError(f"residual needs at least {FEWEST_PIECES * (fewest + 1)} healthy samples, and has {total}.")
    return np.array([np.pad(each, ((0, 0), (0, length - each.shape[1])), constant_values=np.nan) for each in pieces])


def _whitened(signal: np.ndarray, differenced_share: float) -> np.ndarray:
    """Along its blocks, so that noise which cancels from one to the next counts for as little as it should."""
    from scipy.signal import lfilter

    keep = differenced_share / (1 + np.sqrt(1 - differenced_share**2))  # the root of its moving average
    return lfilter([np.sqrt(1 + keep**2)], [1, -keep], signal, axis=1) if keep else signal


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


def _model(layout: RelationLayout, values: np.ndarray, is_used: np.ndarray) -> RelationModel:
    model = blank_model(layout)
    for index, relation in enumerate(layout.relations):
        own = layout.terms_of(index)
        (x, y), is_extreme = regression(layout, index, values), layout.is_extreme[own]
        noise = population(x, y, rounds=3)[2]
        x, y = (_whitened(each, relation["differenced_share"]) for each in (x, y))
        shared = _shared_coefficients(x, y, is_extreme)
        model.coefficients[own[is_extreme]] = shared
        model.covariance[own[is_extreme], is_extreme.nonzero()] = (SHARED_SPREAD * shared) ** 2
        x, y = x[:, :, ~is_extreme], y - x[:, :, is_extreme] @ shared
        # Where the weather, not the sensors, makes the noise, it also moves the terms. Calm pieces have no such bias.
        is_gusty, is_calm = bool(layout.example[index].coupled), noise <= np.quantile(noise, CALM_SHARE)
        kept = is_calm if is_gusty and is_calm.sum() >= FEWEST_PIECES else slice(None)
        mean, covariance, _ = population(x[kept], y[kept])
        model.coefficients[own[~is_extreme]], model.noise[index] = mean, noise.max()
        model.covariance[np.ix_(own[~is_extreme], ~is_extreme)] = covariance
        most_strain = np.nanquantile(values[relation["strain"]], 0.999)
        least_excitation = DELIBERATE**2 if is_gusty else 0.0
        model.limits[index] = np.inf, np.inf, most_strain, np.quantile(noise, 0.1), least_excitation, is_used[index]
    return model


def _surprise_levels(
    layout: RelationLayout, model: RelationModel, timing: Timing, blocks: Blocks, values: np.ndarray
) -> np.ndarray:
    """(quick and slow, relations): how high the averaged innovations of healthy runs seldom go."""
    lags_s = np.array([timing.lags_s[part.role] for part in layout.form.actuators])
    tracker, history = Tracker(layout, HypothesisBank(layout, {}), model, lags_s, values.shape[1]), []
    for block in zip(blocks.mean, blocks.slope, np.ascontiguousarray(values.transpose(2, 0, 1)), strict=True):
        tracker.step(*block, is_on := ~np.isnan(block[0][-1]))
        residuals = tracker.filters.residuals
        applies = residuals["has_history"] & is_on[:, None]
        history.append([np.where(applies, np.abs(residuals[average]), np.nan) for average in ("quick", "slow")])
    averages: np.ndarray = np.array(history).transpose(1, 3, 2, 0).reshape(2, len(layout.relations), -1)
    levels = np.apply_along_axis(thresholds.for_false_alarm_rate, 2, averages, layout.form.block_s, SURPRISES_PER_HOUR)
    return np.fmin(levels, np.array(layout.form.highest_levels)[:, None])


def _channel_limits(blocks: Blocks, readings: int) -> dict[str, np.ndarray]:
    """The most that a healthy channel spikes, and for how many blocks it repeats itself."""
    is_silent = (blocks.moved[:, :readings] == 0) & ~np.isnan(blocks.mean[:, -1:])
    silent_so_far = np.cumsum(is_silent, axis=0)
    longest = (silent_so_far - np.maximum.accumulate(silent_so_far * ~is_silent, axis=0)).max(axis=(0, 2))
    spikes = blocks.spike[:, :readings].max(axis=(0, 2))
    return {"largest_spike": SPIKE_MARGIN * spikes, "longest_silence": longest.astype(float)}
