import numpy as np
import pytest

from limphome.detectors import samples_for
from limphome.health import Condition


@pytest.mark.parametrize(
    ("later", "belief"),
    [
        ({"speed_hz": 24}, Condition.HEALTHY),
        ({"speed_hz": 24, "imbalance": 3}, Condition.DAMAGED),
        ({"speed_hz": 8}, Condition.DAMAGED),
        ({"speed_hz": 0}, Condition.DAMAGED),
    ],
    ids=["repaired", "still damaged", "too slow to tell", "stopped"],
)
def test_an_alarm_is_withdrawn_only_when_the_propeller_runs_smoothly_at_speed(orders, boat, later, belief):
    monitor = orders.start()
    for seed, port in enumerate([{"speed_hz": 24, "imbalance": 3}, later], 100):
        monitor.update(np.ascontiguousarray(samples_for(orders, boat(seed, 6, port=port))[1][None]))
    assert monitor.health["condition"][0, orders.targets.index("port")] == belief
