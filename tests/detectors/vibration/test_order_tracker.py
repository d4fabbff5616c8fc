import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome.detectors.vibration.order_tracker import TrackerSettings, track_orders

T_S = np.arange(3000) / 1000


@given(
    start_hz=st.floats(20, 100),
    slope_hzps=st.floats(0, 6),
    sign=st.sampled_from([-1, 1]),
    amplitudes=st.lists(st.floats(0.5, 2), min_size=4, max_size=4),
)
def test_orders_keep_their_amplitudes_as_the_shaft_speeds_up(start_hz, slope_hzps, sign, amplitudes):
    angle = 2 * np.pi * (start_hz * T_S + slope_hzps * T_S**2 / 2)
    signal = 9.81 + 2 * T_S + sum(size * np.cos(order * angle + order**2) for order, size in enumerate(amplitudes, 1))
    samples = np.array([signal, 60 * sign * (start_hz + slope_hzps * T_S)], np.float32)
    tracked = track_orders(TrackerSettings(1000, 1, 1, "tachometer", tachometer_scales=(1 / 60,)), samples).only(
        slice(1, -1)
    )
    np.testing.assert_allclose(np.abs(tracked.orders[:, 0]) / amplitudes, 1, atol=0.02)
    np.testing.assert_allclose(tracked.level, np.sqrt(np.sum(np.square(amplitudes)) / 2), rtol=0.05)
    np.testing.assert_allclose(tracked.speed_hz, start_hz + slope_hzps * 0.15 * np.arange(1, 20), rtol=0.002)


@pytest.mark.parametrize("speed_hz", [14.3, 31.7, 77.0, 130.0])
def test_the_speed_is_found_under_a_louder_line_that_wanders(shake, speed_hz):
    signal, _ = shake(1, 3, speed_hz=speed_hz)
    signal += 5 * signal.std() * np.sin(2 * np.pi * (170 * T_S + 10 * T_S**2))
    tracked = track_orders(TrackerSettings(1000, 1, 1, "signal"), signal[None].astype(np.float32))
    np.testing.assert_allclose(tracked.speed_hz[8:-1], speed_hz, rtol=0.005)


def test_noise_holds_no_shaft():
    noise = np.random.default_rng(0).normal(size=(1, 60_000)).astype(np.float32)
    assert np.isnan(track_orders(TrackerSettings(1000, 1, 1, "signal"), noise).speed_hz).all()
