"""How a part moves is for the watch on its own sensor to say, not for a detector of the vehicle's motion."""

from collections.abc import Collection, Sequence

import numpy as np

from limphome.detectors.streaming import Assessment, Monitor, MonitorWrapper
from limphome.health import Condition

MEASURED = (Condition.STUCK, Condition.OFFSET, Condition.REVERSED)


class DeferringMonitor(MonitorWrapper):
    """Stands in for a monitor, and keeps back its findings of those conditions in the `watched` parts."""

    def __init__(self, monitor: Monitor, targets: Sequence[str], watched: Collection[str]) -> None:
        self._monitor, self._watched, self.health = monitor, watched, monitor.health.copy()
        self._is_kept_back = np.outer(np.isin(targets, list(watched)), np.isin(range(len(Condition)), MEASURED))

    def update(self, samples: np.ndarray) -> Assessment:
        t_s, scores, alarms = self._monitor.update(samples)
        if len(t_s):
            self.health = self._monitor.health.copy()
            self.health[self._is_kept_back[np.arange(self.health.shape[1]), self.health["condition"]]] = 0
        passed = [each for each in alarms if each.target not in self._watched or each.condition not in MEASURED]
        return Assessment(t_s, scores, passed)
