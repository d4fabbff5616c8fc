"""A form's residuals in units of their own noise, which is what makes them alike for every aircraft.

A Kalman filter for each equation starts from what calibration learnt, and learns this flight's weights and noise. It
stops learning while it is surprised, so that a fault is not taken for the aircraft's nature.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Record, Records, fill
from limphome.detectors.flight.equations import LOOK_BACK, STEP_S, Form, Signals

TAKE_OFF_S = 20.0
SUM_S = 300.0  # over which a summed signal is forgotten
NOISE_STEPS, LEVEL_STEPS, SURPRISE_STEPS = 80.0, 16.0, 25.0
FIRST_NOISE, FIRST_NOISE_STEPS = 5.0, 8.0  # until the air is known: so many times the usual, as if from so many steps
MOST_JUMP = 5.0  # in variances: the most that one step adds to the noise
LEAST_NOISE_TRUST = 0.25  # so that rough air is learnt even while it surprises
TOLERATED = 9.0  # the surprise, in variances, at which learning halves
LASTING = 1.5  # an error of the weights stays from step to step, so it counts for more than noise


class Prior(NamedTuple):
    """What calibration learns of each equation. Unused terms are zero."""

    coefficients: np.ndarray  # (equations, terms)
    covariance: np.ndarray  # (equations, terms, terms), from one flight to the next
    usual_jump: np.ndarray  # (equations,): the variance of a residual's change in a step
    persistence: np.ndarray  # (equations,): the variance of a sum of residuals for each step, over that


class Innovations(NamedTuple):
    """Each is divided by its equation's noise. A residual is NaN where the equation cannot be checked."""

    residual: np.ndarray  # (runs, steps, equations)
    doubt: np.ndarray  # likewise: the standard deviation that the weights' errors give the prediction
    commanded: np.ndarray  # (runs, steps, equations, parts): what the part's command adds to the prediction
    gain: np.ndarray  # likewise: what a command of 1 would add
    signals: Signals

    @property
    def tempered(self) -> np.ndarray:
        """The residual, where it is small while the weights are unsure."""
        return self.residual / np.sqrt(1 + LASTING * self.doubt**2)


class EquationFilter(Record):
    usual_jump: float
    persistence: float
    calmest: float
    roughness: float
    lingering: float
    forgetting: float  # in a step
    terms: int
    count: int  # of the steps seen
    jump: float  # the variance of the residual's change in a step, in this flight
    last: float  # residual
    usual_prediction: float
    usual_command: float  # the part of that which commands add
    level: float  # the residual's running sum, of variance 1 in healthy flight
    surprise: float


class Tail:
    """Puts the end of what a stream has had, along the last axis, before each new piece."""

    def __init__(self, length: int) -> None:
        self._length, self._kept = length, np.empty(0)

    def before(self, piece: np.ndarray) -> np.ndarray:
        if not self._kept.size:
            self._kept = np.full((*piece.shape[:-1], self._length), np.nan, piece.dtype)
        joined = np.concatenate([self._kept, piece], axis=-1)
        self._kept = joined[..., piece.shape[-1] :].copy()
        return joined


class RunningSums:
    """Sums along the last axis that forget at each of some rates, on a new first axis. NaN starts one afresh."""

    def __init__(self, *times_s: float) -> None:
        self._keeps, self._totals = np.exp(-STEP_S / np.array(times_s)), np.empty(0)

    def add(self, values: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(values, float).reshape(-1, values.shape[-1])
        if not self._totals.size:
            self._totals = np.zeros((len(self._keeps), len(rows)))
        sums = np.empty((len(self._keeps), *rows.shape))
        _running_sums(rows, self._keeps, self._totals, sums)
        return sums.reshape(-1, *values.shape)


class TermStream:
    """From steps of a form's channels to each equation's response and terms.

    Attributes:
        owners: (equations, terms), the part whose command is in each term, or -1.
        predictors: by equation, the signal of each term.
    """

    def __init__(self, form: Form) -> None:
        self._form, self._sums, self._standing = form, RunningSums(SUM_S), RunningSums(TAKE_OFF_S / 5)
        spans = [
            [(each.response, 0, each.span)]
            + [(name, *ages) for name, edges in each.predictors.items() for ages in pairwise(edges)]
            for each in form.equations.values()
        ]
        self.predictors = [[name for name, *_ in each[1:]] for each in spans]
        self._names = list(dict.fromkeys(name for each in spans for name, *_ in each))
        self._spans = np.zeros((len(spans), max(map(len, spans)), 3), np.int64)
        self.owners = np.full((len(spans), self._spans.shape[1] - 1), -1)
        part_of = {name: part for part, names in enumerate(form.drives.values()) for name in names}
        for row, own in enumerate(spans):
            self._spans[row, : len(own)] = [(self._names.index(name), *ages) for name, *ages in own]
            self.owners[row, : len(own) - 1] = [part_of.get(name, -1) for name in self.predictors[row]]
        self._steps, self._signals = Tail(LOOK_BACK), Tail(int(self._spans[..., 2].max()))

    @np.errstate(all="ignore")
    def update(self, steps: np.ndarray) -> tuple[np.ndarray, Signals]:
        """For steps (runs, channels, any): (runs, steps, equations, the response and the terms), and the signals."""
        values = dict(zip(self._form.channels, self._steps.before(steps.astype(float)).swapaxes(0, 1), strict=True))
        signals = {name: each[:, LOOK_BACK:] for name, each in self._form.signals(values).items()}
        if "standing" in signals:  # a long stand sums to 40, which takes five time constants to fall under a quarter
            signals["flying"] &= self._standing.add(signals["standing"])[0] < 0.25
        signals["one"] = np.where(signals["flying"], 1.0, np.nan)
        if summed := self._form.summed:
            signals |= dict(zip(summed, self._sums.add(np.stack([signals[name] for name in summed]))[0], strict=True))
        history = self._signals.before(np.stack([signals[name] for name in self._names], 1) * signals["one"][:, None])
        terms = np.zeros((len(steps), steps.shape[2], *self._spans.shape[:2]))
        _span_means(history, self._spans, terms)
        return terms, signals


class InnovationStream:
    def __init__(self, form: Form, prior: Prior, runs: int) -> None:
        self._terms, self._parts, self._prior = TermStream(form), list(form.drives), prior
        count, terms = self._terms.owners.shape
        for array, shape in zip(prior, [(count, terms), (count, terms, terms), (count,), (count,)], strict=True):
            if array.shape != shape or array.dtype != float or not np.isfinite(array).all():  # no index is checked
                raise ValueError("its weights do not fit its equations")
        self._weights, self._covariances = (np.repeat(each[None], runs, axis=0) for each in prior[:2])
        self._filters, equations = EquationFilter.zeros(runs, count), form.equations.values()
        fill(
            self._filters,
            usual_jump=prior.usual_jump,
            persistence=prior.persistence,
            calmest=[each.calmest for each in equations],
            roughness=[each.roughness for each in equations],
            lingering=[each.lingering for each in equations],
            forgetting=[STEP_S / each.memory_s for each in equations],
            terms=list(map(len, self._terms.predictors)),
            jump=FIRST_NOISE * prior.usual_jump,
            last=math.nan,
        )

    def update(self, steps: np.ndarray) -> Innovations:
        terms, signals = self._terms.update(steps)
        (residual, doubt), (commanded, gain) = (
            np.zeros((2, *terms.shape[:3])),
            np.zeros((2, *terms.shape[:3], len(self._parts))),
        )
        state = self._filters, self._weights, self._covariances, self._prior.covariance, self._terms.owners
        _filter(*state, terms, np.empty(terms.shape[3]), residual, doubt, commanded, gain)
        for at, part in enumerate(self._parts):
            gain[..., at] *= np.nan_to_num(signals[f"{part} gain"])[:, :, None]
        return Innovations(residual, doubt, commanded, gain, signals)


@kernel
def _running_sums(rows: np.ndarray, keeps: np.ndarray, totals: np.ndarray, sums: np.ndarray) -> None:
    for rate in range(len(keeps)):
        for row in range(len(rows)):
            total = totals[rate, row]
            for step in range(rows.shape[1]):
                total = sums[rate, row, step] = keeps[rate] * total + rows[row, step]
                total = 0.0 if math.isnan(total) else total
            totals[rate, row] = total


@kernel
def _span_means(history: np.ndarray, spans: np.ndarray, terms: np.ndarray) -> None:
    """Of the steps that have a value."""
    runs, steps, equations, count = terms.shape
    for run in range(runs):
        for step in range(steps):
            now = history.shape[2] - steps + step
            for equation in range(equations):
                for term in range(count):
                    signal, young, old = spans[equation, term, 0], spans[equation, term, 1], spans[equation, term, 2]
                    total, known = 0.0, 0
                    for age in range(young, old):
                        value = history[run, signal, now - age]
                        if not math.isnan(value):
                            total += value
                            known += 1
                    terms[run, step, equation, term] = total / known if known else math.nan if old else 0.0


@kernel
def _filter(
    filters: Records[EquationFilter],
    weights: np.ndarray,
    covariances: np.ndarray,
    widest: np.ndarray,
    owners: np.ndarray,
    terms: np.ndarray,
    spread: np.ndarray,
    residual: np.ndarray,
    doubts: np.ndarray,
    commanded: np.ndarray,
    gain: np.ndarray,
) -> None:
    runs, steps, equations, _ = terms.shape
    for run in range(runs):
        for equation in range(equations):
            state, own, covariance = filters[run, equation], weights[run, equation], covariances[run, equation]
            for step in range(steps):
                values = terms[run, step, equation, 1:]
                prediction = command = doubt = 0.0
                for row in range(state.terms):
                    total = 0.0
                    for column in range(state.terms):
                        total += covariance[row, column] * values[column]
                    spread[row] = total
                    prediction, doubt = prediction + own[row] * values[row], doubt + total * values[row]
                    command += own[row] * values[row] * (owners[equation, row] >= 0)
                error = terms[run, step, equation, 0] - prediction
                if math.isnan(error) or math.isinf(error):
                    residual[run, step, equation] = state.last = math.nan
                    continue
                noise, doubt = _noise(state, prediction, command), max(doubt, 0.0)
                deviation = math.sqrt(noise)
                residual[run, step, equation] = error / deviation
                doubts[run, step, equation] = math.sqrt(doubt) / deviation
                for row in range(state.terms):
                    part = owners[equation, row]
                    if part >= 0:
                        commanded[run, step, equation, part] += own[row] * values[row] / deviation
                        gain[run, step, equation, part] += own[row] / deviation
                trust = _trust(state, error, math.sqrt(noise + LASTING * doubt), doubt)
                _learn(
                    state,
                    own,
                    covariance,
                    widest[equation],
                    spread,
                    error,
                    state.lingering * noise / trust + doubt,
                    trust,
                )


@inline
def _noise(state: EquationFilter, prediction: float, command: float) -> float:
    """The variance that white noise would need, to add up as this residual's does."""
    state.count += 1
    state.usual_prediction += (prediction - state.usual_prediction) / min(LEVEL_STEPS, state.count)
    state.usual_command += (command - state.usual_command) / min(LEVEL_STEPS, state.count)
    moved = (prediction - state.usual_prediction) ** 2 + (command - state.usual_command) ** 2
    usual = state.persistence * (state.jump + state.calmest * state.usual_jump)
    return usual + state.roughness**2 * moved


@inline
def _trust(state: EquationFilter, error: float, deviation: float, doubt: float) -> float:
    """From 1 down. The noise is learnt from the residual's changes, which a lasting fault leaves as they were."""
    state.level += math.sqrt(2 / LEVEL_STEPS) * error / deviation - state.level / LEVEL_STEPS
    jump, usual = (error - state.last) ** 2, state.jump + state.calmest * state.usual_jump
    state.surprise = max(state.surprise * (1 - 1 / SURPRISE_STEPS), state.level**2)
    if not math.isnan(jump):
        state.surprise = max(state.surprise, jump / (usual + doubt) / 2)
    state.surprise, state.last = min(state.surprise, 100 * TOLERATED), error
    trust = 1 / (1 + (state.surprise / TOLERATED) ** 3)
    if not math.isnan(jump):
        pace = max(trust, LEAST_NOISE_TRUST) / min(NOISE_STEPS, state.count + FIRST_NOISE_STEPS)
        state.jump += pace * (min(jump, MOST_JUMP * usual) - state.jump)
    return trust


@inline
def _learn(
    state: EquationFilter,
    weights: np.ndarray,
    covariance: np.ndarray,
    widest: np.ndarray,
    spread: np.ndarray,
    error: float,
    variance: float,
    trust: float,
) -> None:
    """Kalman's update. Forgetting then widens the doubt of each weight that is surer than before the flight."""
    widening = 1 + trust * state.forgetting / 2
    for row in range(state.terms - 1, -1, -1):
        weights[row] += spread[row] * error / variance
        own = widening if covariance[row, row] < widest[row, row] else 1.0
        for column in range(row + 1):
            other = widening if covariance[column, column] < widest[column, column] else 1.0
            narrowed = covariance[row, column] - spread[row] * spread[column] / variance
            covariance[row, column] = covariance[column, row] = own * other * narrowed
