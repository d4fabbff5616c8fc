"""The steps of `fit` and `validate`, from recordings to their results."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from limphome.core.errors import InputError
from limphome.core.output import progress
from limphome.dynamics.evidence import FitTable
from limphome.dynamics.parts import Vehicle
from limphome.recordings import Recording
from limphome.studies.fitting.commands import commands_from
from limphome.studies.fitting.estimation import (
    FULL_WORTH,
    Estimate,
    are_smoothed,
    filter_all,
    filter_for_forecasts,
    forecasting_noise,
)
from limphome.studies.fitting.noise import first_noise, following_noise
from limphome.studies.fitting.parameters import OUTPUT_EXPONENT, Parameter, changed
from limphome.studies.fitting.replay import Replayer
from limphome.studies.fitting.replay_kernel import TICKS_PER_STEP
from limphome.studies.fitting.result import Fit, fit_of
from limphome.studies.fitting.shooting import Shots
from limphome.studies.fitting.stretches import LONGEST_STEPS, SHORTEST_STEPS, LogStretch, stretches_of
from limphome.studies.fitting.validation import DRIVEN_SHARE, SETTLING_STEPS, Validation, validation_of
from limphome.studies.fitting.wiring import described, predicts_better, rewired, rivals

log = logging.getLogger(__name__)

Stage = Callable[[Estimate, Sequence[LogStretch]], Estimate]

HELD_OUT_SHARE = 0.2
SAMPLE_STEPS = 5000  # the first rounds need no more
FIRST_ROUNDS, MOST_ROUNDS, LAST_ROUNDS = 5, 5, 3
FIRST_HORIZONS = (0.1, 0.1, 0.2, 0.2)  # as shares of the usual one
SHORTER_HORIZONS = (0.25, 0.5)  # output error starts on these, which have fewer false minima
MOST_REWIRINGS, TRIED_WIRINGS = 3, 7  # those are all that two thrusters have
SUSPICIOUS_GAIN, CLEAR_MARGIN = 0.5, 0.1  # of the logarithm of the errors
LEAST_MOVEMENT = 0.02  # the deviation of a command, as a share of its travel
LEAST_CORRECTION, RESTLESS_SHARE = 0.002, 0.8  # of the travel in a step, and of the steps
LEAST_TURN_RAD = np.radians(20)
LEAST_SHOWN = 0.25  # of the parameters


@threadpool_limits.wrap(limits=1)  # the replays have the cores
def validate_vehicle(vehicle: Vehicle, recordings: Iterable[Recording], horizon_s: float | None) -> Validation:
    replayer = Replayer(vehicle)
    horizon_s = horizon_s or replayer.kind.horizon_s(vehicle)
    stretches, notes = stretches_of(
        recordings, vehicle, replayer.outputs, max(LONGEST_STEPS, int(4 * horizon_s / replayer.step_s))
    )
    sample, plain = _liveliest(stretches, vehicle), rewired(vehicle, FitTable())
    noise = following_noise(replayer.states, replayer.outputs, stretches)
    shots = Shots(
        replayer, filter_all(replayer, plain, sample, noise), FIRST_HORIZONS[-1] * replayer.kind.horizon_s(vehicle)
    )
    if described(vehicle.fit) and predicts_better(shots, plain, vehicle):  # the user has put the logs right since
        vehicle = plain
    if problems := described(vehicle.fit):
        notes.append(f"As in the logs that it was fitted to, {problems}. They were replayed so.")
    elif shots.miss(other := rewired(vehicle, rivals(shots, vehicle)[0])) < shots.miss(vehicle) - SUSPICIOUS_GAIN:
        notes.append(f"It seems that {described(other.fit)}, in the logs or the file. They were replayed as they are.")
    log.info("Replaying %.0f s of logs.", sum(each.duration_s for each in stretches))
    validation = _validation(replayer, vehicle, stretches, horizon_s)
    return replace(validation, notes=notes + validation.notes)


@threadpool_limits.wrap(limits=1)
def fit_vehicle(rough: Vehicle, recordings: Iterable[Recording], horizon_s: float | None) -> Fit:
    replayer = Replayer(rough)
    kind, horizon_s = replayer.kind, horizon_s or replayer.kind.horizon_s(rough)
    stretches, notes = stretches_of(recordings, rough, replayer.outputs)
    _check_manoeuvres(stretches, rough, kind.manoeuvres)
    site = kind.site_values(rough, float(np.median([each.height_m for each in stretches])))
    rough = changed(rough, {"fit": {}, "validation": None, "uncertainty": None, **site})
    fitted, held, held_out = _split(stretches, rough, round(horizon_s / replayer.step_s) + SETTLING_STEPS)
    log.info(
        "Fitting %.0f s of %d log(s).",
        sum(each.duration_s for each in stretches),
        len({each.log for each in stretches}),
    )
    by_output_error = are_smoothed(kind, stretches) and not _is_under_autopilot(stretches, rough)
    stage: Stage = Estimate.by_filter_error
    with progress("Fitting", 3) as advance:
        sample = _liveliest(fitted, rough)
        estimate = _started(replayer, rough, _parameters(replayer, rough, stretches), sample, by_output_error)
        advance(1)
        if by_output_error:
            stage = partial(Estimate.by_output_error, horizon_s=horizon_s)
            for share in SHORTER_HORIZONS:
                estimate = replace(estimate, noise=forecasting_noise(replayer, estimate.vehicle, sample, horizon_s))
                estimate = estimate.by_output_error(fitted, share * horizon_s)
        log.info("Refining by %s error.", "output" if by_output_error else "filter")
        estimate = _settled(replace(estimate, worth=FULL_WORTH), stage, fitted, MOST_ROUNDS, advance)
        log.info("Validating on %s, and then fitting to all.", held_out)
        validation = _validation(replayer, estimate.vehicle, held, horizon_s)
        if not by_output_error:
            estimate = estimate.accustomed_to(stretches)
        estimate = _settled(stage(estimate, stretches).without_the_unshown(), stage, stretches, LAST_ROUNDS, advance)
    if estimate.is_shown.mean() < LEAST_SHOWN:
        raise InputError(
            f"The logs show only {estimate.is_shown.sum()} of the {len(estimate.is_shown)} values, so no file is "
            f"written. A fit needs {kind.manoeuvres}."
        )
    if problems := described(estimate.rough.fit):
        notes.append(f"In the logs, {problems}. fit and validate allow for that. Check the wiring, or the column map.")
    if np.nansum(validation.position_errors_m[:, -1] - validation.guess_errors_m[:, -1]) > 0:
        notes.append(
            "NOT CONFIRMED: it predicts the held-out logs worse than constant velocity does. Either it is wrong, or an "
            "autopilot held it straight, against the weather or an unstable hull. Validate it on logs with more "
            "manoeuvres."
        )
    return fit_of(estimate, stretches, validation, held_out, notes)


def _parameters(replayer: Replayer, rough: Vehicle, stretches: Sequence[LogStretch]) -> list[Parameter]:
    """The kind's, and the curve from pulse width to thruster speed if the logs have only pulses."""
    parameters = list(replayer.kind.parameters(rough))
    sources = (pair for each in stretches for pair in zip(rough.actuators, each.sources, strict=True))
    if any(part.role == "thruster" and source.is_share for part, source in sources):
        parameters.append(Parameter({OUTPUT_EXPONENT: 1.0}, 0.75, 0.3, True, "straight runs at several throttles"))
    return parameters


def _started(
    replayer: Replayer, rough: Vehicle, parameters: list[Parameter], sample: Sequence[LogStretch], by_output_error: bool
) -> Estimate:
    """The first rounds, with the commands as they are logged, and with any other wiring that looks better.

    They are equation error either way, since the filter starts with so much noise that it just follows the log.
    """

    def start(wiring: FitTable, rounds: slice = slice(None)) -> Estimate:
        estimate = replace(blank, rough=rewired(rough, wiring))
        for stage in stages[rounds]:
            estimate = stage(estimate, sample)
        return estimate

    log.info("Starting by equation error, and checking the wiring.")
    blank, horizon_s = Estimate.starting_at(replayer, rough, parameters, sample), replayer.kind.horizon_s(rough)
    stages: list[Stage] = [Estimate.by_filter_error] * FIRST_ROUNDS
    if by_output_error:
        stages = [
            partial(Estimate.by_output_error, horizon_s=each * horizon_s, refilter=False) for each in FIRST_HORIZONS
        ]
    else:
        blank = replace(blank, noise=first_noise(replayer.states, replayer.outputs, sample))
    shots = Shots(replayer, blank.filtered(sample), FIRST_HORIZONS[-1] * horizon_s, refilter=not by_output_error)
    best = start(FitTable())
    for _ in range(MOST_REWIRINGS):
        least = shots.miss(best.vehicle)
        margins = (shots.miss(rewired(best.vehicle, each)) - least for each in rivals(shots, best.vehicle))
        if next((each for each in margins if abs(each) > 1e-9), np.inf) > CLEAR_MARGIN:
            break
        # A rough file can misjudge a wiring, so the likeliest few each get a short fit of their own.
        others = rivals(shots, rewired(rough, best.rough.fit))[:TRIED_WIRINGS]
        wiring = min(others, key=lambda each: shots.miss(start(each, slice(1, 3)).vehicle))
        if not predicts_better(shots, (other := start(wiring)).vehicle, best.vehicle):
            break
        best = other
    return best


def _settled(
    estimate: Estimate,
    stage: Stage,
    stretches: Sequence[LogStretch],
    most_rounds: int,
    advance: Callable[[float], None],
) -> Estimate:
    for left in reversed(range(most_rounds)):
        estimate = stage(estimate, stretches)
        advance((1 + left * estimate.is_settled) / most_rounds)
        if estimate.is_settled:
            break
    return estimate


def _validation(replayer: Replayer, vehicle: Vehicle, stretches: Sequence[LogStretch], horizon_s: float) -> Validation:
    noise = forecasting_noise(replayer, vehicle, _spread_sample(stretches), horizon_s)
    passes = filter_for_forecasts(replayer, vehicle, stretches, noise)
    lost = set(stretches) - {each.stretch for each in passes}
    notes = [
        f"Left out {each.duration_s:.0f} s of {each.log}, on which the physics diverge."
        for each in stretches
        if each in lost
    ]
    return replace(validation_of(replayer, passes, horizon_s), notes=notes)


def _shares(stretch: LogStretch, vehicle: Vehicle) -> np.ndarray:
    """(ticks, actuators): the commands, as shares of their travel."""
    commands = commands_from(stretch.logged, stretch.sources, vehicle, FitTable())
    return commands / [each.high for each in vehicle.actuators]


def _movement(stretch: LogStretch, vehicle: Vehicle) -> np.ndarray:
    return _shares(stretch, vehicle).std(axis=0)


def _is_under_autopilot(stretches: Sequence[LogStretch], vehicle: Vehicle) -> bool:
    """An autopilot never leaves the commands alone. Its corrections would bias output error."""
    moves = []
    for each in stretches:
        shares = _shares(each, vehicle)[::TICKS_PER_STEP]
        is_driven = np.abs(shares[1:, : len(vehicle.propellers)]).max(axis=1) > DRIVEN_SHARE
        moves.append(np.abs(np.diff(shares, axis=0)).max(axis=1)[is_driven])
    return bool(np.sum(np.concatenate(moves) > LEAST_CORRECTION) > RESTLESS_SHARE * sum(map(len, moves)))


def _liveliest(stretches: Sequence[LogStretch], vehicle: Vehicle) -> list[LogStretch]:
    ranked = sorted(stretches, key=lambda each: -np.sqrt(_movement(each, vehicle)).sum())
    return ranked[: int(np.searchsorted(np.cumsum([each.steps for each in ranked]), SAMPLE_STEPS)) + 1]


def _spread_sample(stretches: Sequence[LogStretch]) -> Sequence[LogStretch]:
    return stretches[:: max(sum(each.steps for each in stretches) // (2 * SAMPLE_STEPS), 1)]


def _check_manoeuvres(stretches: Sequence[LogStretch], vehicle: Vehicle, manoeuvres: str) -> None:
    if max(_movement(each, vehicle).max() for each in stretches) < LEAST_MOVEMENT:
        raise InputError(
            f"The commands hardly change in these logs, so they cannot show a model. A fit needs {manoeuvres}."
        )
    headings = [each.readings["yaw_rad"].values for each in stretches if "yaw_rad" in each.readings]
    if headings and max(np.ptp(np.quantile(each, [0.02, 0.98])) for each in headings if len(each)) < LEAST_TURN_RAD:
        raise InputError(
            f"The {vehicle.kind} never turns in these logs, so they cannot show a model. A fit needs {manoeuvres}."
        )


def _split(
    stretches: Sequence[LogStretch], vehicle: Vehicle, least_steps: int
) -> tuple[list[LogStretch], list[LogStretch], str]:
    """Those to fit first, those to hold out, and the latter in words.

    Every fifth log is held out, in the order of how much their commands move, so that both sets have lively ones.
    """
    long_enough = [
        each for each in stretches if each.steps > least_steps and _movement(each, vehicle).max() > LEAST_MOVEMENT
    ]
    if len({each.group for each in stretches}) > 1 and long_enough:
        groups = list(
            dict.fromkeys(each.group for each in sorted(long_enough, key=lambda each: -_movement(each, vehicle).sum()))
        )
        chosen = groups[min(2, len(groups) - 1) :: round(1 / HELD_OUT_SHARE)]
        fitted, held = ([each for each in stretches if (each.group in chosen) == is_held] for is_held in (False, True))
        if sum(each.steps for each in fitted) >= sum(each.steps for each in held) / 2:
            return fitted, held, f"{len({each.log for each in held})} of {len({each.log for each in stretches})} logs"
    longest = max(reversed(stretches), key=lambda each: each.steps // SHORTEST_STEPS)
    total = sum(each.steps for each in stretches)
    cut = max(longest.steps - max(int(HELD_OUT_SHARE * total), 2 * least_steps), longest.steps // 2)
    if longest.steps - cut <= least_steps or cut < SHORTEST_STEPS:
        raise InputError("The logs are too short to hold a part of them out. Give more, or a shorter --horizon.")
    before, after = longest.part(0, cut, vehicle), longest.part(cut, longest.steps, vehicle)
    return [before if each is longest else each for each in stretches], [after], f"{after.duration_s:.0f} s of one log"
