import numpy as np
import pytest
from scipy import signal, stats

import limphome
from limphome.core.compiled import kernel
from limphome.dynamics.noise import RandomStream, normal, stream_key
from limphome.dynamics.vibration import Vibration, VibrationInput


@kernel
def _draw(streams, out):
    for index in range(len(out)):
        out[index] = normal(streams[0])


def test_noise_is_normal_out_to_its_tails_and_white():
    draws = np.empty(4_000_000)
    _draw(np.array([(stream_key(1, "test"),)], RandomStream.dtype), draws)
    assert stats.kstest(draws[:200_000], "norm").pvalue > 0.01
    assert np.mean(np.abs(draws) > 4) == pytest.approx(2 * stats.norm.sf(4), rel=0.2)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.002


def trace_with(**fault):
    faults = [{"at_s": 10, "end_s": 20, **fault}] if fault else []
    overrides = {"detector": "none", "variants": ["unaided"], "duration_s": 30, "faults": faults}
    overrides |= {"vehicle.sensors.gyro_latency_s": 0, "vehicle.sensors.compass_latency_s": 0}
    return limphome.run("usv-healthy", overrides).outcomes["unaided"].trace


def compass_error_deg(**fault):
    trace = trace_with(target="compass", **fault)
    error = np.degrees(np.unwrap(trace["yaw_rad"] - trace["true.yaw_rad"]))[::2]
    return error - error[:100].mean()


def test_each_sensor_keeps_its_own_rate_and_noise():
    trace = trace_with()
    changes = {name: np.count_nonzero(np.diff(trace[name])) for name in ("north_m", "yaw_rad", "yaw_rate_radps")}
    assert changes == {"north_m": 150, "yaw_rad": 300, "yaw_rate_radps": 600}
    assert np.degrees(trace["yaw_rate_radps"] - trace["true.yaw_rate_radps"]).std() == pytest.approx(0.2, rel=0.1)


def test_a_bias_and_a_drift_have_their_stated_size_and_end():
    biased, drifting = compass_error_deg(kind="bias", size=15), compass_error_deg(kind="drift", size=2)
    assert (biased[100:200].mean(), biased[200:].mean()) == pytest.approx((15, 0), abs=0.4)
    assert np.polyfit(np.arange(100) / 10, drifting[100:200], 1)[0] == pytest.approx(2, abs=0.1)


def test_impulses_are_single_samples_at_the_stated_interval():
    spikes = np.flatnonzero(compass_error_deg(kind="impulse", size=30, every_s=2) > 15)
    assert spikes.tolist() == [100, 120, 140, 160, 180]


def test_a_frozen_sensor_repeats_itself_and_a_cut_one_reads_nothing():
    assert len(set(trace_with(target="gyro", kind="freeze")["yaw_rate_radps"][200:400])) == 1
    missing = np.isnan(trace_with(target="gps", kind="cut")["velocity_east_mps"])
    assert np.flatnonzero(missing).tolist() == list(range(200, 400))


def shake(shaft_hz, damage=0.0):
    """Twenty seconds of usv-3m's three sensors, with only the port shaft turning."""
    drivers = np.zeros((1, 3, 3, 400), np.float32)
    drivers[0, 0, 0], drivers[0, 0, 1] = np.multiply(shaft_hz, 2 * np.pi), damage
    return Vibration([VibrationInput(limphome.load_vehicle("usv-3m"), [], 1, 0.02)], 0.05).sample(drivers)[0]


def amplitude(samples, frequency_hz):
    frequencies, power = signal.welch(samples, 1000, nperseg=2000, scaling="spectrum")
    return np.sqrt(2 * power[frequencies == frequency_hz][0])


def test_vibration_has_lines_at_the_shaft_and_blade_orders():
    port = shake(20)[0]
    for order in (1, 3, 6):
        assert amplitude(port, 20 * order) > 2 * amplitude(port, 20 * order + 5)


def test_imbalance_grows_with_the_square_of_speed_and_crosses_the_hull():
    slow, fast = shake(8, 0.8), shake(16, 0.8)
    assert amplitude(fast[0], 16) / amplitude(slow[0], 8) == pytest.approx(4, rel=0.05)
    port, starboard, bow = (amplitude(sensor, 16) for sensor in fast)
    assert port > 4 * starboard > 8 * bow > 0.05 * port


def test_a_healthy_change_of_throttle_is_louder_than_a_small_fault():
    steady = shake(13)[0].std()
    assert shake(13, 0.05)[0].std() < 1.2 * steady
    assert shake(np.linspace(13, 25, 400))[0].std() > 2 * steady
