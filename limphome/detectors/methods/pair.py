"""`cae-svdd+ts-mscnn`: the first raises the alarm, and the second then names the part."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.detector import Detector
from limphome.detectors.flight.monitor import WindowMonitor, in_pairs
from limphome.detectors.flight.pretrained import given
from limphome.detectors.flight.windows import scaled
from limphome.detectors.methods import PAIR, cae_svdd, ts_mscnn
from limphome.detectors.methods.cae_svdd.adaptation import novelty_rows
from limphome.detectors.methods.cae_svdd.novelty import Novelty
from limphome.detectors.methods.ts_mscnn.isolation import IsolationMonitor
from limphome.detectors.streaming import Alarm, Recent
from limphome.detectors.training import Training
from limphome.recordings import Recording

JUDGES_RESPONSE = True  # as both of its methods do
_ALARM = "alarm_"  # starts the names of the alarm's own settings and scaling


def fit(recordings: Sequence[Recording], training: Training, *, epochs: int | None = None) -> Detector:
    namer = ts_mscnn.fit(recordings, replace(training, method="ts-mscnn"), epochs=epochs)
    epochs = epochs if "form" in namer.settings else given(epochs, ts_mscnn.EPOCHS)
    return joined(cae_svdd.fit(recordings, replace(training, method="cae-svdd"), epochs=epochs), namer)


def joined(alarm: Detector, namer: Detector) -> Detector:
    """One detector from a `cae-svdd` and a `ts-mscnn` that read the same channels."""
    if "form" in alarm.settings.keys() & namer.settings.keys() and alarm.channels == namer.channels:
        own = {_ALARM + name: value for name, value in alarm.settings.items()}
        arrays, networks = alarm.arrays | namer.arrays, alarm.networks | namer.networks
        return replace(namer, method=PAIR, settings=namer.settings | own, arrays=arrays, networks=networks)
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


class PretrainedPairMonitor(IsolationMonitor):
    """The classifier is asked only about the runs in which the sphere finds something new, or a fault is believed."""

    def __init__(self, detector: Detector, runs: int) -> None:
        super().__init__(detector, runs)
        self._novelty, self._rows, self._settings = Novelty.of(detector), novelty_rows(detector), detector.settings

    def describe(self, windows: np.ndarray) -> np.ndarray:
        """The alarm's score, and then the window itself."""
        return np.column_stack([self._novelty(windows[:, self._rows]), windows.reshape(len(windows), -1)])

    def decide(self, t_s: float, evidence: np.ndarray) -> tuple[np.ndarray, list[Alarm]]:
        novelty = evidence[:, 0]
        is_asked = (novelty > self._settings["alarm_suspicion"]) | self.health["condition"].any(axis=1)
        opinions = np.repeat(self.classifier.all_sound[None], len(evidence), axis=0)
        opinions[np.isnan(novelty)] = np.nan
        if is_asked.any():
            windows = evidence[is_asked, 1:].reshape(is_asked.sum(), -1, self._settings["window"])
            opinions[is_asked] = in_pairs(self.classifier, windows)
        return self.believe(t_s, opinions, novelty / self._settings["alarm_threshold"])


def start(detector: Detector, runs: int) -> WindowMonitor:
    return (PretrainedPairMonitor if "form" in detector.settings else PairMonitor)(detector, runs)
