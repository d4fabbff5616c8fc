import numpy as np
import pytest
from scipy.signal import lfilter

from limphome.detectors import fit, samples_for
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


@pytest.mark.parametrize("speed_hz", [4.0, 7.0, 12.0])
def test_a_rougher_sea_than_was_learnt_is_no_damage(orders, boat, speed_hz):
    _, samples = samples_for(orders, boat(120, 120, port={"speed_hz": speed_hz}, starboard={"speed_hz": 24}))
    samples[0] += lfilter([0.05], [1, -0.96], np.random.default_rng(0).normal(size=samples.shape[1]))
    assert orders.start().update(samples[None]).alarms == []


def test_a_shaft_that_swings_faster_than_its_tachometer_reports_is_no_damage(orders, boat):
    speed_hz = 8 + 12 * np.sin(2 * np.pi * 2.2 * np.arange(60_000) / 1000)
    _, samples = samples_for(orders, boat(121, 60, port={"speed_hz": speed_hz}))
    samples[1] = np.roll(np.repeat(samples[1, ::50], 50), 20)
    assert orders.start().update(samples[None]).alarms == []


def test_runs_in_which_the_shaft_swings_leave_the_patterns_as_sharp(boat):
    t_s = np.arange(40_000) / 1000
    speed_hz = np.where(t_s % 10 < 5, 12, 8 + 12 * np.sin(2 * np.pi * 2.2 * t_s))
    runs = [[boat(seed, port={"speed_hz": each}) for seed in range(3)] for each in (12, speed_hz)]
    steady, swinging = (fit("orders", each, channels=["port.*"]).arrays for each in runs)
    near = np.abs(swinging["centre"][:, 0] - np.log(12)) < 0.02
    assert swinging["spread"][near, 2].max() < 1.2 * steady["spread"][:, 2].max()
