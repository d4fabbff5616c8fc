"""The residual monitor behind the signals that it needs made from a log's channels."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from limphome.detectors.coverage import Obstacle
from limphome.detectors.detector import Detector
from limphome.detectors.methods.residual.flight_logs.relations import ENGINE, PARTS, log_relations
from limphome.detectors.methods.residual.flight_logs.sideslip import SideslipBlame
from limphome.detectors.methods.residual.flight_logs.signals import (
    CONDITIONS,
    CONTROL,
    INPUTS,
    MOTION,
    RATE_HZ,
    THROTTLE,
    Conditioner,
)
from limphome.detectors.methods.residual.layout import RelationLayout
from limphome.detectors.methods.residual.monitor import ResidualMonitor, arrays_of, model_in
from limphome.detectors.streaming import Assessment, check_shape
from limphome.health import all_healthy
from limphome.recordings.logs.control import Control

HOP_SAMPLES = 6  # how often the signals are told of the beliefs


class LogMonitor:
    needs_signal_checks = True

    def __init__(self, detector: Detector, runs: int) -> None:
        if not set(MOTION) <= set(detector.channels) <= set(INPUTS) or detector.rate_hz != RATE_HZ:
            raise ValueError("its channels and their rate are not those of a flight log")
        self._channels, self._conditioner = detector.channels, Conditioner(detector.channels, runs)
        self._monitor, self._taken = SignalMonitor(detector, runs), 0
        self._trusts_engine, self._sideslip = np.ones(runs, bool), SideslipBlame(runs)
        self.health = all_healthy(runs, len(PARTS))
        self.optional_channels = sorted(set(detector.channels) - set(MOTION))

    def do_without(self, channels: Collection[str]) -> list[str]:
        """Before the first update: these channels will be NaN throughout. Returns the targets that it cannot judge."""
        return [part.name for part in PARTS] if set(channels) & set(MOTION) else []

    def update(self, samples: np.ndarray) -> Assessment:
        check_shape(samples, len(self.health), len(self._channels))
        found = self._with_beliefs(self._conditioner.signals(samples))
        self._is_left_out = np.zeros(found.scores.shape, bool)
        if CONTROL in self._channels:
            decided = np.rint(found.t_s * RATE_HZ).astype(int) - 1 - self._taken
            control = samples[:, self._channels.index(CONTROL), decided]
            self._is_left_out |= (control == Control.NONE)[:, None]
            self._is_left_out[:, PARTS.index(ENGINE)] |= (control == Control.ATTITUDE) & (
                THROTTLE not in self._channels
            )
        self._taken += samples.shape[2]
        return found._replace(scores=np.where(self._is_left_out, np.nan, found.scores))

    def _with_beliefs(self, signals: np.ndarray) -> Assessment:
        """An engine that has stopped has no more thrust to lose, so the lack of a further step does not clear it."""
        first, found = -self._taken % HOP_SAMPLES, []
        for start in range(first - HOP_SAMPLES * bool(first or not signals.size), signals.shape[2], HOP_SAMPLES):
            if start >= 0:
                self._trusts_engine = self._monitor.health["since_s"][:, PARTS.index(ENGINE)] == 0
                self._sideslip.decide(self._monitor.health)
            hop = signals[:, :, max(start, 0) : start + HOP_SAMPLES]
            hop[:, CONDITIONS.index("engine_is_trusted")] *= self._trusts_engine[:, None]
            self._sideslip.follow(hop)
            found.append(self._sideslip.assessment(self._monitor.update(hop)))
        self.health[:] = self._sideslip.health(self._monitor.health)
        t_s, scores, alarms = zip(*found, strict=True)
        return Assessment(np.concatenate(t_s), np.concatenate(scores, axis=2), list(chain(*alarms)))

    def obstacles(self) -> np.ndarray:
        return self._is_left_out * Obstacle.NOT_CRUISING


class SignalMonitor:
    """Takes what a `Conditioner` gives.

    The engine and the surfaces share no relation, and have windows of their own: a step of thrust needs one that opens
    just then, and a weak aileron needs one that lasts.
    """

    def __init__(self, detector: Detector, runs: int) -> None:
        with_throttle = detector.settings.get("doubts_with_throttle", {}) if THROTTLE in detector.channels else {}
        layout = RelationLayout(log_relations(detector.settings["doubts"] | with_throttle))
        of_engine, self._monitors = layout.involves[:, PARTS.index(ENGINE)], []
        for is_used in (of_engine, ~of_engine):
            model = model_in(detector.arrays)
            model = model._replace(limits=model.limits.copy())
            model.limits["is_used"] = is_used
            arrays = arrays_of(model) | dict.fromkeys(("largest_spike", "longest_silence"), np.empty(0))
            inner = replace(detector, channels=tuple(layout.form.channels), arrays=arrays)
            self._monitors.append(ResidualMonitor(inner, layout, runs))
        self.health = all_healthy(runs, len(PARTS))

    @property
    def support(self) -> np.ndarray:
        """By run and part: the log-likelihood that a fault of it gains just now."""
        return _joined(each.diagnosis.beliefs.parts["support"] for each in self._monitors)

    def update(self, signals: np.ndarray) -> Assessment:
        engine, surfaces = (each.update(signals) for each in self._monitors)
        self.health[:] = _joined(each.health for each in self._monitors)
        alarms = sorted(engine.alarms + surfaces.alarms, key=lambda each: each.t_s)
        return Assessment(engine.t_s, _joined([engine.scores, surfaces.scores]), alarms)


def _joined(by_monitor: Iterable[np.ndarray]) -> np.ndarray:
    """Each is (runs, parts, ...), and the engine is the first part."""
    engine, surfaces = by_monitor
    return np.concatenate([engine[:, :1], surfaces[:, 1:]], axis=1)
