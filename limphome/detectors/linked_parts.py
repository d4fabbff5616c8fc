"""Parts that one linkage moves, such as two ailerons on one servo. They are judged as one, and named together."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from limphome.detectors.streaming import Assessment, Monitor, MonitorWrapper
from limphome.health import Condition

Links = Mapping[str, tuple[str, float]]  # by part: the one that it follows, and the sign of its movement


class LinkedMonitor(MonitorWrapper):
    """Stands in for a monitor that knows only the leading parts. `targets` has those first, and then the rest."""

    def __init__(self, monitor: Monitor, targets: Sequence[str], links: Links) -> None:
        self._monitor, self._links = monitor, links
        leaders, self._signs = zip(*(links.get(each, (each, 1.0)) for each in targets), strict=True)
        self._columns, self.health = [targets.index(each) for each in leaders], monitor.health
        self._follow()

    def do_without(self, channels: Collection[str]) -> list[str]:
        blind = self._monitor.do_without(channels)  # type: ignore[attr-defined]
        return blind + [part for part, (leader, _) in self._links.items() if leader in blind]

    def update(self, samples: np.ndarray) -> Assessment:
        t_s, scores, alarms = self._monitor.update(samples)
        self._follow()
        echoes = [
            a._replace(target=part) for a in alarms for part, (leader, _) in self._links.items() if a.target == leader
        ]
        return Assessment(t_s, scores[:, self._columns], sorted(alarms + echoes, key=lambda each: each.t_s))

    def _follow(self) -> None:
        self.health = self._monitor.health[:, self._columns]
        self.health["estimate"] *= np.where(self.health["condition"] == Condition.WEAK, 1.0, self._signs)
