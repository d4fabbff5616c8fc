"""What a fit found: the vehicle, each value's uncertainty, and how well it predicted what it had not seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.core.maths import RAD_PER_DEG, RADPS_PER_RPM
from limphome.dynamics.parts import Vehicle
from limphome.studies.fitting.estimation import Estimate
from limphome.studies.fitting.noise import white_noise
from limphome.studies.fitting.parameters import Parameter, changed, values_at
from limphome.studies.fitting.stretches import LogStretch
from limphome.studies.fitting.validation import Validation, conditions_in

NORMAL_95 = 1.96
WEAKLY_SHOWN = 0.5  # of its prior's deviation
FAR_DEVIATIONS = 3.5
# The replay's step is coarser than the world's, which leaves errors that no amount of data averages out.
STEP_ERROR_SHARE, STEP_ERROR_TICKS, STEP_ERROR_OF_PRIOR = 0.02, 0.2, 0.04
_SI_PER_TYPED = {"degps": RAD_PER_DEG, "deg": RAD_PER_DEG, "rpm": RADPS_PER_RPM}


class FittedValue(NamedTuple):
    value: float
    low: float  # of its 95% interval
    high: float
    rough: float
    shown: str  # "yes", "weakly" or "no"
    manoeuvre: str  # that would show it


@dataclass(frozen=True)
class Fit:
    """What `fit` returns. `summary()` has all its figures."""

    vehicle: Vehicle
    values: dict[str, FittedValue]  # by dotted key
    sensor_noise: dict[str, float]
    validation: Validation
    logs: list[str]
    duration_s: float
    conditions: dict[str, dict[str, float]] = field(repr=False)
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        assert self.vehicle.validation
        return {
            "values": {key: each._asdict() for key, each in self.values.items()},
            "sensor_noise": self.sensor_noise,
            "swapped": self.vehicle.fit.swapped,
            "reversed": self.vehicle.fit.reversed,
            "validation": {"held_out": self.vehicle.validation.logs, **self.validation.summary()},
            "duration_s": self.duration_s,
            "logs": self.logs,
            "conditions": self.conditions,
            "notes": self.notes,
        }


def fit_of(
    estimate: Estimate, stretches: Sequence[LogStretch], validation: Validation, held_out: str, notes: list[str]
) -> Fit:
    replayer, parameters, point = estimate.replayer, estimate.parameters, estimate.point
    step_errors = [_step_error(each, at, replayer.tick_s) for each, at in zip(parameters, point, strict=True)]
    covariance = estimate.covariance + np.diag(np.square(step_errors))
    deviations = np.sqrt(np.diag(covariance))
    mixes = np.linalg.cholesky(covariance / np.outer(deviations, deviations))
    values, spreads = {}, []
    for index, (each, at, deviation) in enumerate(zip(parameters, point, deviations, strict=True)):
        shown = "no" if not estimate.is_shown[index] else "weakly" if deviation > WEAKLY_SHOWN else "yes"
        for key, ratio in each.keys.items():
            value, *ends = (_rounded(ratio * each.value(at + side * NORMAL_95 * deviation)) for side in (0, -1, 1))
            values[key] = FittedValue(value, min(ends), max(ends), _rounded(ratio * each.rough), shown, each.manoeuvre)
        spreads.append(_spread(each, deviation, shown, mixes[index, : index + 1]))
    noise = _sensor_noise(estimate, stretches)
    vehicle = changed(
        estimate.rough, {key: _rounded(each) for key, each in values_at(parameters, point).items()} | noise
    )
    try:
        vehicle = changed(vehicle, repairs := replayer.kind.repairs(vehicle))
    except InputError as error:
        raise InputError(
            f"The vehicle that fits these logs best cannot be simulated, so no file is written. {error}"
        ) from None
    notes = [*notes, *(f"{key} is changed to {value:g}, or it could not be trimmed." for key, value in repairs.items())]
    record = validation.record(vehicle, f"{held_out} held out from the fit", replayer.kind.headline)
    vehicle = changed(vehicle, {"uncertainty": {"unknowns": spreads}, "validation": record})
    if far := [next(iter(each.keys)) for each, at in zip(parameters, point, strict=True) if abs(at) > FAR_DEVIATIONS]:
        notes = [
            *notes,
            f"Far from the rough file: {', '.join(far)}. Check its mass and sizes, and the commands' units.",
        ]
    passes = estimate.filtered(stretches)
    logs, duration_s = list(dict.fromkeys(each.log for each in stretches)), sum(each.duration_s for each in stretches)
    return Fit(
        vehicle, values, noise, validation, logs, duration_s, conditions_in(replayer, passes), notes + validation.notes
    )


def _rounded(value: float) -> float:
    return float(f"{value:.5g}") if abs(value) > 1e-9 else 0.0


def _step_error(parameter: Parameter, at: float, tick_s: float) -> float:
    """In deviations of its prior."""
    size = abs(parameter.value(at))
    is_time = next(iter(parameter.keys)).endswith(("lag_s", "delay_s", "latency_s"))
    error = STEP_ERROR_TICKS * tick_s if is_time else STEP_ERROR_SHARE * size
    return min(math.hypot(error / (size if parameter.is_relative else 1) / parameter.spread, STEP_ERROR_OF_PRIOR), 1.0)


def _spread(parameter: Parameter, deviation: float, shown: str, mix: np.ndarray) -> dict[str, Any]:
    limits = {name: limit for name, limit in (("low", parameter.low), ("high", parameter.high)) if math.isfinite(limit)}
    return {
        "keys": {key: 1.0 if parameter.is_relative else _rounded(ratio) for key, ratio in parameter.keys.items()},
        "deviation": float(f"{deviation * parameter.spread:.3g}"),
        "relative": parameter.is_relative,
        "shown": shown != "no",
        **limits,
        "mix": (np.round(mix, 3) + 0.0).tolist(),
    }


def _sensor_noise(estimate: Estimate, stretches: Sequence[LogStretch]) -> dict[str, float]:
    """Of the quietest axis, in which the least motion passes for noise. An autopilot's smoothed estimate gives none."""
    found: dict[str, float] = {}
    for output in estimate.replayer.outputs:
        if output.noise_key and (fine := white_noise(stretches, output.channel)):
            key, typed = (
                f"sensors.{output.noise_key}",
                fine / _SI_PER_TYPED.get(output.noise_key.rpartition("_")[2], 1.0),
            )
            found[key] = min(found.get(key, math.inf), float(f"{typed:.2g}"))
    return found
