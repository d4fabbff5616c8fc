"""`cae-svdd+ts-mscnn`: the first raises the alarm, and the second then names the part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.flight.windows import scaled
from limphome.detectors.methods import PAIR, cae_svdd, ts_mscnn
from limphome.detectors.methods.cae_svdd.novelty import Novelty
from limphome.detectors.streaming import Recent
from limphome.detectors.training import Training
from limphome.recordings import Recording

_ALARM = "alarm_"  # starts the names of the alarm's own settings and scaling


def fit(recordings: Sequence[Recording], training: Training, *, epochs: int = 10) -> Detector:
    namer = ts_mscnn.fit(recordings, replace(training, method="ts-mscnn"), epochs=epochs)
    return joined(cae_svdd.fit(recordings, replace(training, method="cae-svdd"), epochs=epochs), namer)


def joined(alarm: Detector, namer: Detector) -> Detector:
    """One detector from a `cae-svdd` and a `ts-mscnn` that read the same channels."""
    alike = [(sorted(zip(each.channels, each.units, strict=True)), each.rate_hz) for each in (alarm, namer)]
    if alike[0] != alike[1] or alarm.settings["window"] < namer.settings["window"]:
        raise InputError("A pair must read the same channels at the same rate, the alarm over the longer window.")
    order = [namer.channels.index(name) for name in alarm.channels]
    settings = {"window": alarm.settings["window"], "slice": namer.settings["window"], "alarm_order": order}
    return replace(
        namer,
        method=PAIR,
        settings=namer.settings | settings | {_ALARM + name: value for name, value in alarm.settings.items()},
        arrays=alarm.arrays | {_ALARM + name: alarm.arrays[name] for name in ("mean", "deviation")} | namer.arrays,
        networks=alarm.networks | namer.networks,
    )


class PairMonitor(ts_mscnn.ClassifierMonitor):
    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs)
        self._novelty, self._settings, self._arrays = Novelty.of(detector), detector.settings, detector.arrays
        self._recent_scores = Recent(detector.settings["alarm_confirming"])
        self._alarm_scaling = {name: detector.arrays[_ALARM + name] for name in ("mean", "deviation")}

    def describe(self, windows: np.ndarray) -> np.ndarray:
        """The classifier's evidence, and then the alarm's score."""
        values = (windows * self._arrays["deviation"] + self._arrays["mean"])[:, self._settings["alarm_order"]]
        scores = self._novelty(scaled(values, self._alarm_scaling)) / self._settings["alarm_threshold"]
        return np.column_stack([super().describe(windows[:, :, -self._settings["slice"] :]), scores])

    def alarm_score(self, evidence: np.ndarray, odds: np.ndarray) -> np.ndarray:
        return self._recent_scores.add(evidence[:, -1]).min(axis=1)


start = PairMonitor
