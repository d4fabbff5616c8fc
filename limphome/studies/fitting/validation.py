"""How well a vehicle predicts logs from their commands, against the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.dynamics.parts import Vehicle
from limphome.recordings.clocks import wrap
from limphome.studies.fitting.replay import Filtered, Replayer, in_parallel

SETTLING_STEPS = 25  # which the filter has before the first prediction
STARTS_PER_HORIZON = 10
CURVE_POINTS = 10
DRIVEN_SHARE = 0.05  # of full speed
WORST_M = 1e6  # the error of a prediction that diverges
_PLACES = ("north_m", "east_m", "altitude_m")
_VELOCITIES = {
    "north_m": ("velocity_north_mps", 1),
    "east_m": ("velocity_east_mps", 1),
    "altitude_m": ("velocity_down_mps", -1),
}


class Example(NamedTuple):
    """Predictions laid end to end over one stretch, for a plot."""

    log: str
    times_s: np.ndarray
    measured: dict[str, np.ndarray]
    window_times_s: np.ndarray  # (windows, steps)
    predicted: dict[str, np.ndarray]  # likewise


@dataclass(frozen=True)
class Validation:
    """What `validate` returns. `summary()` has all its figures."""

    horizon_s: float
    logs: list[str]
    duration_s: float
    predictions: int
    times_s: np.ndarray  # up to the horizon
    position_errors_m: np.ndarray  # (predictions, times)
    guess_errors_m: np.ndarray  # likewise, of constant velocity
    channels: dict[str, dict[str, Any]]
    conditions: dict[str, dict[str, float]]  # by log
    example: Example = field(repr=False)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        by_horizon = [
            {
                "horizon_s": round(float(t_s), 3),
                "position_error_m": _quantiles(self.position_errors_m[:, index]),
                "constant_velocity_error_m": _quantiles(self.guess_errors_m[:, index]),
            }
            for index, t_s in enumerate(self.times_s)
        ]
        return {
            **by_horizon[-1],
            "horizon_s": self.horizon_s,
            "channels": self.channels,
            "by_horizon": by_horizon,
            "predictions": self.predictions,
            "duration_s": self.duration_s,
            "logs": self.logs,
            "conditions": self.conditions,
            "notes": self.notes,
        }

    def record(self, vehicle: Vehicle, logs: str, channels: Sequence[str]) -> dict[str, Any]:
        """The `[validation]` table of a vehicle's file."""
        error, guess = (_quantiles(each[:, -1]) for each in (self.position_errors_m, self.guess_errors_m))
        figures = {
            "median_error_m": error["median"],
            "p90_error_m": error["p90"],
            "constant_velocity_error_m": guess["median"],
        }
        r2 = {
            name: round(found, 3) for name in channels if (found := self.channels.get(name, {}).get("r2")) is not None
        }
        return {
            "vehicle": vehicle.identity,
            "logs": logs,
            "horizon_s": float(self.horizon_s),
            **{key: float(f"{value:.3g}") for key, value in figures.items() if value is not None},
            **({"r2": r2} if r2 else {}),
        }


def windows_in(replayer: Replayer, filtered: Filtered, steps: int, stride: int) -> np.ndarray:
    """The first step of each prediction. A boat that lies idle is easy to predict, and would flatter any file."""
    firsts = np.arange(SETTLING_STEPS, filtered.stretch.steps - steps + 1, stride)
    if replayer.kind.counts_coasting:
        return firsts
    vehicle, commands = filtered.candidate.vehicle, filtered.drive.commands
    shares = commands[:: len(commands) // filtered.stretch.steps] / [each.high for each in vehicle.actuators]
    driven = np.r_[0, np.cumsum(np.abs(shares[:, : len(vehicle.propellers)]).max(axis=1) > DRIVEN_SHARE)]
    return firsts[driven[firsts + steps] - driven[firsts] >= steps / 4]


def errors_of(replayer: Replayer, predicted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    errors = predicted - measured
    return np.where([each.is_angle for each in replayer.outputs], wrap(errors), errors)


def validation_of(replayer: Replayer, passes: Sequence[Filtered], horizon_s: float) -> Validation:
    steps, names = max(round(horizon_s / replayer.step_s), 1), [each.channel for each in replayer.outputs]
    marks = np.unique(np.r_[0, np.linspace(0, steps, CURVE_POINTS + 1)[1:].round().astype(int).clip(1)])
    stride = max(steps // STARTS_PER_HORIZON, 1)
    starts = [(each, firsts) for each in passes if len(firsts := windows_in(replayer, each, steps, stride))]
    if not starts:
        longest_s = max(each.stretch.duration_s for each in passes) - SETTLING_STEPS * replayer.step_s
        if longest_s < horizon_s:
            raise InputError(f"The logs allow a horizon of {longest_s:.0f} s at most, not {horizon_s:g} s.")
        raise InputError(f"The logs have no {horizon_s:g} s in which a propeller is driven for a quarter of the time.")

    def predict(start: tuple[Filtered, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """At each mark. The prediction's first step stands for its start."""
        filtered, firsts = start
        predicted = replayer.forecast(filtered.candidate, filtered, firsts, steps)[:, np.maximum(marks - 1, 0)]
        return predicted, replayer.measured(filtered)[firsts[:, None] + marks]

    predicted, measured = map(np.concatenate, zip(*in_parallel(predict, starts), strict=True))
    times_s, guessed = marks * replayer.step_s, np.repeat(measured[:, :1], len(marks), axis=1)
    places = [
        names.index(name) for name in _PLACES if name in names and np.isfinite(measured[..., names.index(name)]).any()
    ]
    for index in places:
        velocity, sign = _VELOCITIES[names[index]]
        logged, filtered = (each[:, 0, names.index(velocity)] for each in (measured, predicted))
        guessed[..., index] += sign * np.outer(np.where(np.isfinite(logged), logged, filtered), times_s)
    with np.errstate(all="ignore"):
        errors, guess_errors = (errors_of(replayer, each, measured) for each in (predicted, guessed))
    errors = np.where(np.isfinite(measured), np.nan_to_num(errors, nan=WORST_M).clip(-WORST_M, WORST_M), np.nan)
    channels = {}
    for index, output in enumerate(replayer.outputs):
        values = measured[:, -1, index]
        if index in places or output.is_angle:  # where it has got to in the log is no credit to the model
            values = values - measured[:, 0, index]
        if (is_known := np.isfinite(values)).sum() > 1:
            square, spread = np.mean(errors[is_known, -1, index] ** 2), np.var(values[is_known])
            channels[output.channel] = {
                "rms": float(np.sqrt(square)),
                "r2": float(1 - square / spread) if spread else None,
                "constant_velocity_rms": float(
                    np.sqrt(np.nanmean(np.nan_to_num(guess_errors[is_known, -1, index]) ** 2))
                ),
            }
    distances_m, guess_distances_m = (
        np.linalg.norm(each[:, 1:, places], axis=2) if places else np.nan * each[:, 1:, 0]
        for each in (errors, guess_errors)
    )
    return Validation(
        horizon_s,
        list(dict.fromkeys(each.stretch.log for each in passes)),
        sum(each.stretch.duration_s for each in passes),
        len(measured),
        times_s[1:],
        distances_m,
        guess_distances_m,
        channels,
        conditions_in(replayer, passes),
        _example(replayer, max(starts, key=lambda start: len(start[1]))[0], steps),
    )


def conditions_in(replayer: Replayer, passes: Sequence[Filtered]) -> dict[str, dict[str, float]]:
    """Each log's wind, current and sensor errors, once the filter has had time to find them."""
    late: dict[str, list[np.ndarray]] = {}
    for each in passes:
        states, names = each.states.copy(), [state.name for state in replayer.states]
        for axis, measured in zip(("north", "east"), each.drive.inputs.T, strict=False):
            column = states[:, names.index(f"wind_{axis}_mps")]
            column[np.isfinite(measured)] = measured[np.isfinite(measured)]
        late.setdefault(each.stretch.log, []).append(states[each.stretch.steps // 2 :])
    wanted = [state.is_per_log or state.name.startswith("wind_") for state in replayer.states]
    return {
        log: {
            state.name: float(mean)
            for state, mean, is_wanted in zip(replayer.states, means, wanted, strict=True)
            if is_wanted and mean
        }
        for log, rows in late.items()
        for means in [np.concatenate(rows).mean(axis=0)]
    }


def _example(replayer: Replayer, filtered: Filtered, steps: int) -> Example:
    firsts = np.arange(SETTLING_STEPS, filtered.stretch.steps - steps + 1, steps)
    predicted, measured = replayer.forecast(filtered.candidate, filtered, firsts, steps), replayer.measured(filtered)
    ends = firsts[:, None] + np.arange(1, steps + 1)
    is_angle = [each.is_angle for each in replayer.outputs]
    predicted = np.where(is_angle, measured[ends] + errors_of(replayer, predicted, measured[ends]), predicted)
    shown = {
        each.channel: index for index, each in enumerate(replayer.outputs) if np.isfinite(measured[:, index]).any()
    }
    times_s = filtered.stretch.times_s
    return Example(
        filtered.stretch.log,
        times_s,
        {name: measured[:, index] for name, index in shown.items()},
        times_s[ends],
        {name: predicted[..., index] for name, index in shown.items()},
    )


def _quantiles(errors_m: np.ndarray) -> dict[str, float | None]:
    known = errors_m[np.isfinite(errors_m)]
    return {
        name: float(np.quantile(known, share)) if len(known) else None
        for name, share in (("median", 0.5), ("p90", 0.9))
    }
