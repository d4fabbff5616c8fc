"""The plot of `validate`: the error against the horizon, and predictions beside what was measured."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from limphome.core.units import unit_in_name
from limphome.reports.colours import ALARM_COLOUR, INK
from limphome.reports.figures import canvas, png
from limphome.reports.panels import as_shown
from limphome.studies.fitting.validation import Example, Validation

GUESS_COLOUR = "#7f8c8d"
MOST_CHANNELS = 7
SHOWN_WINDOWS = 30
_LEFT_TO_THE_TRACK = ("north_m", "east_m")


def plot_validation(validation: Validation) -> bytes:
    """A PNG image. Each red line is one prediction, which starts afresh from the log."""
    example = validation.example
    names = [name for name in example.measured if name not in _LEFT_TO_THE_TRACK][:MOST_CHANNELS]
    with canvas(3.6 + 1.1 * len(names)) as figure:
        top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[3.6, 1.1 * len(names)])[:, 0]
        errors, track = top.subplots(1, 2)
        _draw_errors(errors, validation)
        _draw_track(track, example)
        panels = bottom.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        shown = _liveliest(example, names[0])
        is_shown = (example.times_s >= example.window_times_s[shown].min()) & (
            example.times_s <= example.window_times_s[shown].max()
        )
        for panel, name in zip(panels, names, strict=True):
            stem, unit, scale = as_shown(name, unit_in_name(name))
            panel.plot(
                example.times_s[is_shown],
                scale * example.measured[name][is_shown],
                color=INK,
                linewidth=0.7,
            )
            panel.plot(example.window_times_s[shown].T, scale * example.predicted[name][shown].T, color=ALARM_COLOUR)
            panel.set_title(f"{stem} ({unit})", fontsize=8, pad=2, y=1)
        panels[-1].set_xlabel(f"time in {Path(example.log).name} (s)")
        return png(figure)


def _liveliest(example: Example, name: str) -> slice:
    """The run of predictions in which a channel moves most."""
    movement = np.nan_to_num(example.predicted[name].std(axis=1))
    first = int(np.argmax(np.convolve(movement, np.ones(min(SHOWN_WINDOWS, len(movement))), "valid")))
    return slice(first, first + SHOWN_WINDOWS)


def _draw_errors(panel: Axes, validation: Validation) -> None:
    rows = validation.summary()["by_horizon"]
    for key, label, colour in (
        ("position_error_m", "this vehicle", ALARM_COLOUR),
        ("constant_velocity_error_m", "constant velocity", GUESS_COLOUR),
    ):
        for quantile, name, style in (("median", "median", "-"), ("p90", "90%", ":")):
            errors_m = np.array([row[key][quantile] for row in rows], float)
            panel.plot(validation.times_s, errors_m, style, color=colour, label=f"{label}, {name}")
    panel.set(title="Position error (m)", xlabel="time ahead (s)", xlim=(0, None), ylim=(0, None))
    panel.legend()


def _draw_track(panel: Axes, example: Example) -> None:
    if not example.measured.keys() >= set(_LEFT_TO_THE_TRACK):
        panel.remove()
        return
    panel.plot(example.measured["east_m"], example.measured["north_m"], color=INK, linewidth=0.7)
    panel.plot(example.predicted["east_m"].T, example.predicted["north_m"].T, color=ALARM_COLOUR)
    panel.set(title="Measured (black) and predicted (red)", xlabel="east (m)", ylabel="north (m)")
    panel.set_aspect("equal", "datalim")
