"""Where a detector gets the shaft speed, chosen from its training recordings."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.detectors.inputs import SHAFT_SPEED_UNITS, unit_of
from limphome.detectors.training import healthy_samples
from limphome.detectors.vibration.order_tracker import TrackerSettings, joined, track_orders
from limphome.detectors.vibration.sensors import Sensors
from limphome.recordings import Recording

log = logging.getLogger(__name__)

TRIAL_RECORDINGS, TRIAL_S = 6, 30.0
TRIAL_ERRORS = (-0.05, -0.03, -0.015, 0.015, 0.03, 0.05)
CLEARER = 0.15  # in the mean logarithm of the orders' amplitudes
LEAST_TRACKED = 0.1  # the share of frames in which a shaft must be found


def choose_settings(
    recordings: Sequence[Recording], sensors: Sequence[Sensors], rate_hz: float
) -> tuple[TrackerSettings, list[str]]:
    """How to track orders, and on which channels: with tachometers if they fit the vibration, else without."""
    trial = recordings[:: -(-len(recordings) // TRIAL_RECORDINGS)]

    def samples_of(channels: list[str]) -> list[np.ndarray]:
        units = [unit_of(recordings[0], name) for name in channels]
        return [_liveliest(healthy_samples(each, channels, units, rate_hz), rate_hz) for each in trial]

    no_speed = TrackerSettings(rate_hz, len(sensors), len(sensors[0].axes), "nowhere")
    tachometers = [each.tachometer for each in sensors if each.tachometer]
    if len(tachometers) == len(sensors):
        channels = [name for each, last in zip(sensors, tachometers, strict=True) for name in (*each.axes, last)]
        scales = tuple(SHAFT_SPEED_UNITS[unit_of(recordings[0], name).lower()] for name in tachometers)
        measured = replace(no_speed, speed_from="tachometer", tachometer_scales=scales)
        if _lines_lie_where_told(measured, samples_of(channels)):
            return measured, channels
        log.info("The vibration's lines are not where %s puts them, so it is not used.", tachometers[0])

    channels = [name for each in sensors for name in each.axes]
    samples = samples_of(channels)
    by_axis = [replace(no_speed, speed_from="signal", speed_axis=axis) for axis in range(no_speed.axes)]
    steady = [_share_tracked_steadily(settings, samples) for settings in by_axis]
    return (by_axis[int(np.argmax(steady))] if max(steady) >= LEAST_TRACKED else no_speed), channels


def _liveliest(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """The stretch of `TRIAL_S` in which the first axis shakes most, since a long recording may begin idle."""
    stretches = np.array_split(samples, max(1, samples.shape[1] // round(TRIAL_S * rate_hz)), axis=1)
    return max(stretches, key=lambda each: np.nansum(np.abs(np.diff(each[0]))))


def _lines_lie_where_told(settings: TrackerSettings, samples: list[np.ndarray]) -> bool:
    """False if the orders are clearer at another speed, as when the accelerometer's clock is off."""

    def clarity(error: float) -> np.ndarray:
        tried = replace(settings, tachometer_scales=tuple((1 + error) * np.array(settings.tachometer_scales)))
        tracked = joined([track_orders(tried, each) for each in samples])
        return np.log(np.abs(tracked.orders), where=tracked.orders != 0, out=np.full(tracked.orders.shape, np.nan))

    told = clarity(0)
    gains = [clarity(error) - told for error in TRIAL_ERRORS]
    if any(np.isnan(gain).all() for gain in gains):
        return False
    return all(np.nanmean(gain, axis=(0, 2)).max() < CLEARER for gain in gains)


def _share_tracked_steadily(settings: TrackerSettings, samples: list[np.ndarray]) -> float:
    speed_hz = joined([track_orders(settings, each) for each in samples]).speed_hz.reshape(-1, settings.parts)
    later = speed_hz[settings.smoothing :] / speed_hz[: -settings.smoothing]
    return float(np.mean(np.abs(later - 1) < 0.02)) if len(later) else 0.0
