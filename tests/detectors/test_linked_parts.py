"""Parts that move as one are named together."""

import numpy as np

from limphome.detectors.linked_parts import LinkedMonitor
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition, all_healthy


class LeftAileronSticks:
    health = all_healthy(1, 2)

    def update(self, samples):
        self.health["condition"][0, 1], self.health["estimate"][0, 1] = Condition.STUCK, 0.1
        return Assessment(np.array([0.2]), np.array([[[0.3], [4.0]]]), [Alarm(0, 0.2, "left", Condition.STUCK)])


def test_a_mirrored_part_gets_its_leaders_alarm_score_and_the_opposite_angle():
    monitor = LinkedMonitor(LeftAileronSticks(), ["engine", "left", "right"], {"right": ("left", -1.0)})
    assert monitor.health.shape == (1, 3) and not monitor.health["condition"].any()
    _, scores, alarms = monitor.update(np.zeros((1, 1, 10)))
    assert [each.target for each in alarms] == ["left", "right"] and scores.ravel().tolist() == [0.3, 4, 4]
    assert monitor.health["condition"].tolist() == [[Condition.HEALTHY, Condition.STUCK, Condition.STUCK]]
    np.testing.assert_allclose(monitor.health["estimate"], [[0, 0.1, -0.1]])
