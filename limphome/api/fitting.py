"""Fitting a vehicle's file to its logs, and validating a file against logs."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from limphome.api.detectors import Source, listed, read_sources
from limphome.core.errors import InputError
from limphome.core.output import output_file, output_folder, whole_file, whole_files
from limphome.core.typed_files import read_text
from limphome.dynamics.parts import Vehicle
from limphome.recordings import ReadOptions
from limphome.scenarios.catalogue import VEHICLES, find
from limphome.simulation.loading import load_vehicle
from limphome.studies.fitting.kinds.kind import fitting_of
from limphome.studies.fitting.procedure import fit_vehicle, validate_vehicle
from limphome.studies.fitting.result import Fit
from limphome.studies.fitting.validation import Validation
from limphome.studies.fitting.vehicle_text import fitted_text, with_validation

VALIDATION_FILES = ("validation.json", "validation.png", "vehicle.toml")
LONGEST_HORIZON_S = 3600.0


def fit(
    vehicle: str | Path | Vehicle,
    data: Source | Sequence[Source],
    *,
    out: str | Path | None = None,
    horizon_s: float | None = None,
    reading: ReadOptions | None = None,
) -> Fit:
    """Fit a rough vehicle file to logs of its commands and motion, and validate it on some that are held out.

    Args:
        vehicle: a file or a built-in name, with the mass, size and layout as measured and the rest guessed.
        data: files, folders, manifests or recordings. Each counts up to its first labelled fault.
        out: the fitted .toml file. The plot of its validation goes beside it.
        horizon_s: how far ahead it is validated. By default 2 s for an aircraft, and 10 to 30 s for a boat.
    """
    rough, sources = _loaded(vehicle, horizon_s), listed(data)
    if out is not None and Path(out).suffix.lower() != ".toml":
        raise InputError(f"The fitted vehicle is a .toml file, so {out} cannot be its name.")
    with output_file(out) as path:
        found = fit_vehicle(rough, read_sources(sources, reading), horizon_s)
        if path:
            from limphome.reports.validation import plot_validation

            with whole_file(path) as text, whole_file(plot_beside(path)) as plot:
                text.write_text(fitted_text(found), encoding="utf-8")
                plot.write_bytes(plot_validation(found.validation))
    return found


def plot_beside(out: Path) -> Path:
    return out.with_name(f"{out.stem}-validation.png")


def validate(
    vehicle: str | Path | Vehicle,
    data: Source | Sequence[Source],
    *,
    horizon_s: float | None = None,
    out: str | Path | None = None,
    reading: ReadOptions | None = None,
) -> Validation:
    """Replay the commands of logs through a vehicle, and measure how far its predictions are from what happened.

    Args:
        horizon_s: how far ahead each prediction runs. By default 2 s for an aircraft, and 10 to 30 s for a boat.
        out: a folder for the figures, the plot, and a copy of the vehicle's file that records this validation.
    """
    loaded, sources = _loaded(vehicle, horizon_s), listed(data)
    with output_folder(out) as folder:
        validation = validate_vehicle(loaded, read_sources(sources, reading), horizon_s)
        if folder:
            from limphome.reports.validation import plot_validation

            with whole_files(folder, VALIDATION_FILES) as scratch:
                figures, plot, copy = (scratch / name for name in VALIDATION_FILES)
                figures.write_text(json.dumps(validation.summary(), indent=2), encoding="utf-8")
                plot.write_bytes(plot_validation(validation))
                if not isinstance(vehicle, Vehicle):
                    logs = f"{len(validation.logs)} log(s) that its user chose"
                    record = validation.record(loaded, logs, fitting_of(loaded).headline)
                    copy.write_text(
                        with_validation(read_text(find(vehicle, VEHICLES, "vehicle")), record), encoding="utf-8"
                    )
    return validation


def _loaded(vehicle: str | Path | Vehicle, horizon_s: float | None) -> Vehicle:
    if horizon_s is not None and not (math.isfinite(horizon_s) and 0 < horizon_s <= LONGEST_HORIZON_S):
        raise InputError(f"The horizon must be above 0 and at most {LONGEST_HORIZON_S:.0f} s, not {horizon_s:g}.")
    return vehicle if isinstance(vehicle, Vehicle) else load_vehicle(vehicle)
