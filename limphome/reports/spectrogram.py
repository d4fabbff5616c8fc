"""The spectrogram of a propeller's accelerometer, where that bears on the run."""

import numpy as np

from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.reports.charts import numbers
from limphome.reports.time_chart import Panel
from limphome.simulation.result import Result

WINDOW, COLUMNS, RANGE_DB, MOST_PANELS = 512, 600, 65, 3
COLOUR_SCALE = [[0, "#ffffd9"], [0.3, "#c7e9b4"], [0.5, "#41b6c4"], [0.75, "#225ea8"], [1, "#081d58"]]


def spectrogram_panels(result: Result) -> list[Panel]:
    """For each accelerometer that is real, or faulty, or whose propeller is damaged or was said to be."""
    scenario, outcome = result.scenario, result.outcomes[result.scenario.judged_variant]
    suspects = {fault.target for fault in scenario.faults} | {each["target"] for each in outcome.scores["alarms"]}
    damaged = {each["target"] for each in outcome.scores["alarms"] if each["condition"] == "damaged"}
    sensors = {
        propeller.name: (outcome.vibration[sensor.signals[0].name], float(VIBRATION_RATE_HZ))
        for propeller, sensor in zip(scenario.vehicle.propellers, scenario.vehicle.vibration_sensors, strict=True)
        if outcome.vibration
        if sensor.name in suspects or propeller.name in damaged or scenario.vibrating_faults(propeller.name)
    }
    shown = [(name, *each) for name, each in (sensors | outcome.played).items() if len(each[0]) >= 2 * WINDOW]
    return [_panel(*each) for each in shown[:MOST_PANELS]]


def _panel(name: str, samples: np.ndarray, rate_hz: float) -> Panel:
    """A column has the loudest of its windows, so that a short burst in a long run still shows."""
    skip = int(np.clip(len(samples) // COLUMNS, WINDOW // 8, WINDOW // 2))
    windows = np.lib.stride_tricks.sliding_window_view(np.nan_to_num(samples), WINDOW)[::skip]
    each_column = max(len(windows) // COLUMNS, 1)
    power = np.array([_power(windows[at : at + each_column]).max(axis=0) for at in range(0, len(windows), each_column)])
    level_db = 10 * np.log10(power.T + 1e-12)
    image = {
        "type": "heatmap",
        "z": numbers(np.maximum(level_db - level_db.max(), -RANGE_DB).round(), "i1"),
        "x0": (WINDOW + (each_column - 1) * skip) / 2 / rate_hz,
        "dx": each_column * skip / rate_hz,
        "y0": 0,
        "dy": rate_hz / WINDOW,
        "zmin": -RANGE_DB,
        "zmax": 0,
        "zsmooth": "fast",
        "colorscale": COLOUR_SCALE,
        "showscale": False,
        "hovertemplate": "%{y:.0f} Hz: %{z} dB<extra></extra>",
    }
    return Panel(f"{name}: frequency (Hz)", [image | {"name": "spectrogram"}], 2.0)


def _power(windows: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft((windows - windows.mean(axis=1, keepdims=True)) * np.hanning(WINDOW))) ** 2
