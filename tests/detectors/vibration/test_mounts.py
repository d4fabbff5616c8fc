"""`orders` on a test stand with no tachometer, whose mount has resonances and whose noise has a direction."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from limphome.detectors import detect_in, fit, load_detector

T_S = np.arange(14_000) / 1000
STEADY_FROM_S = 2.1


def stand(seed, speed_hz, imbalance=1.0, mode_hz=400.0, hum=0.0, knock=0.0):
    """Three axes. The shaft's forces reach them directly, and through one mode. The `hum` lies along (1, 1, 0)."""
    random = np.random.default_rng([seed, round(speed_hz)])
    speed = speed_hz * np.interp(T_S, [STEADY_FROM_S - 0.3, STEADY_FROM_S], [0, 1])
    angle = 2 * np.pi * np.cumsum(speed) / 1000
    tones = imbalance * np.cos(angle) + sum(np.cos(order * angle + order**2) for order in range(2, 7))
    force = (speed / 40) ** 2 * (tones + 0.7 * random.normal(size=len(T_S)))
    force[8000:8005] += knock
    ratio = np.fft.rfftfreq(len(T_S), 0.001) / mode_hz
    mode = np.fft.irfft(np.fft.rfft(force) / (1 - ratio**2 + 0.08j * ratio))
    axes = np.outer([1, -1, 0.5], force) + np.outer([0.5, 1, 0], mode) + 0.05 * random.normal(size=(3, len(T_S)))
    return axes + np.outer([1, 1, 0], hum * random.normal(size=len(T_S)))


@pytest.fixture(scope="module")
def judge(recording):
    def trained(turn=None, **mount):
        def run(*arguments, **options):
            axes = stand(*arguments, **mount | options)
            return recording(dict(zip("XYZ", axes if turn is None else turn @ axes, strict=True)))

        detector = fit("orders", [run(seed, 40) for seed in range(2)])
        return lambda speed_hz, **options: detect_in(detector, run(9, speed_hz, **options))

    return trained


@pytest.mark.parametrize("mode_hz", [28.0, 52.0, 62.0])
def test_a_resonance_at_a_speed_never_learnt_is_no_damage(judge, mode_hz):
    assert judge(mode_hz=mode_hz)(mode_hz).summary()["targets"]["propeller"]["verdict"] == "no alarm"


@pytest.mark.parametrize("speed_hz", [27, 33, 52, 64])
def test_what_was_learnt_at_one_speed_finds_damage_at_another(judge, speed_hz):
    at = judge()
    assert at(speed_hz).alarms == []
    assert at(speed_hz, imbalance=2.5).alarms


@settings(max_examples=5)
@given(seed=st.integers(0, 100))
def test_loud_damage_is_found_within_a_second_however_the_sensor_is_turned(judge, seed):
    at = judge(Rotation.random(rng=seed).as_matrix(), hum=1.5)
    assert at(40).alarms == []
    assert STEADY_FROM_S < at(40, imbalance=4).alarms[0].t_s < STEADY_FROM_S + 1


def test_a_mount_that_rings_at_the_shafts_speed_after_a_knock_is_no_damage(judge):
    assert judge(mode_hz=41.0)(40, knock=300).alarms == []


def test_a_saved_detector_keeps_its_mount(no_tachometer, shake, tmp_path):
    samples = np.float32([[shake(3, 8, speed_hz=speed_hz, imbalance=9)[0]] for speed_hz in (30, 15)])
    loaded = load_detector(no_tachometer.save(tmp_path / "stand.detector"))
    before, after = (each.start(2).update(samples) for each in (no_tachometer, loaded))
    np.testing.assert_array_equal(after.scores, before.scores)
    assert [each.run for each in after.alarms] == [0, 1] and after.alarms[0].t_s < 1.01
