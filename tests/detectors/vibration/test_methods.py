"""What every vibration method promises, on signals made from first principles."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from limphome.core.errors import InputError
from limphome.detectors import detect_in, load_detector, running_samples, samples_for
from limphome.detectors.stream_monitor import StreamMonitor
from limphome.health import Condition

STEADY = {"speed_hz": 20.0}


@pytest.fixture(params=["orders", "lstm_ae"], scope="session")
def detector(request):
    return request.getfixturevalue(request.param)


def damaged_from(onset_s, seconds, size=3.0):
    return STEADY | {"imbalance": np.where(np.arange(seconds * 1000) < onset_s * 1000, 0.3, size)}


def watch(detector, samples):
    return detector.start().update(samples[None].astype(np.float32))


def test_throttle_changes_and_reversals_raise_no_alarm(detector, boat):
    found = detect_in(detector, boat(100, 90))
    assert found.alarms == []
    assert np.mean(~np.isnan(found.scores)) > 0.7


def test_damage_is_named_within_a_second_though_the_neighbour_picks_it_up(detector, boat):
    recording = boat(101, 8, port=STEADY, starboard=damaged_from(4, 8, size=10))
    monitor = detector.start()
    (alarm,) = monitor.update(samples_for(detector, recording)[1][None]).alarms
    assert (alarm.target, alarm.condition) == ("starboard", Condition.DAMAGED)
    assert 4 < alarm.t_s < 5
    assert monitor.health["condition"].tolist() == [[Condition.HEALTHY, Condition.DAMAGED]]
    assert monitor.health["since_s"][0, 1] == alarm.t_s


def test_two_propellers_damaged_at_once_are_both_named(detector, boat):
    found = detect_in(detector, boat(103, 6, port=damaged_from(2, 6), starboard=damaged_from(2, 6)))
    assert {each.target for each in found.alarms} == {"port", "starboard"}


SENSOR_FAULTS = {
    "cut": lambda signal, t_s: signal * np.nan,
    "frozen": lambda signal, t_s: np.full_like(signal, signal[0]),
    "clipped": lambda signal, t_s: np.clip(100 * signal, -16, 16),
    "infinite": lambda signal, t_s: signal + np.inf,
    "bias": lambda signal, t_s: signal + 5,
    "drift": lambda signal, t_s: signal + 20 * t_s,
    "impulse": lambda signal, t_s: signal + 100 * (t_s < 0.003),
}


@pytest.mark.parametrize("kind", SENSOR_FAULTS)
def test_a_faulty_accelerometer_is_no_damaged_propeller(detector, boat, kind):
    _, samples = samples_for(detector, boat(104, 8, port={"speed_hz": 6.0}, starboard=STEADY))
    samples[0, 3070:] = SENSOR_FAULTS[kind](samples[0, 3070:], np.arange(4930) / 1000)
    t_s, scores, alarms = watch(detector, samples)
    assert alarms == []
    is_blind = kind in ("cut", "frozen", "clipped", "infinite")
    assert (np.isnan(scores[0, 0, t_s > 4]) == is_blind).all()
    assert not np.isnan(scores[0, 1, t_s > 1]).any()


@pytest.mark.parametrize("reads", [np.nan, 0, 0.4, 0.7, 1.5])
def test_a_faulty_tachometer_is_no_damaged_propeller(detector, boat, reads):
    _, samples = samples_for(detector, boat(105, 8, port=STEADY, starboard=STEADY))
    samples[1, 2000:] *= reads
    assert watch(detector, samples).alarms == []


@pytest.fixture(params=["orders", "lstm_ae", "no_tachometer"], scope="session")
def streams(request, boat, shake):
    """A detector, three streams of which one is damaged and one ends early, and what each gives alone."""
    detector = request.getfixturevalue(request.param)
    if len(detector.channels) == 1:
        batch = np.stack([shake(seed, 5, speed_hz=30, imbalance=0.3 + 5 * (seed == 1))[0][None] for seed in range(3)])
    else:
        runs = [boat(106, 3), boat(107, 3, port=damaged_from(1, 3)), boat(108, 3)]
        batch = np.stack([samples_for(detector, each)[1] for each in runs])
    batch = batch.astype(np.float32)
    batch[2, :, 2222:] = np.nan
    return detector, batch, [watch(detector, each) for each in batch]


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 3000), max_size=12))
def test_results_are_the_same_for_any_chunks_and_batch(streams, cuts):
    detector, batch, alone = streams
    monitor = detector.start(3)
    pieces = [monitor.update(chunk) for chunk in np.split(batch, sorted(cuts), axis=2)]
    np.testing.assert_array_equal(np.concatenate([each.t_s for each in pieces]), alone[0].t_s)
    np.testing.assert_array_equal(
        np.concatenate([each.scores for each in pieces], axis=2), np.concatenate([each.scores for each in alone])
    )
    assert [alarm for each in pieces for alarm in each.alarms] == [alone[1].alarms[0]._replace(run=1)]


def test_a_saved_detector_scores_the_same_without_the_training_libraries(detector, boat, tmp_path):
    _, samples = samples_for(detector, boat(109, 4))
    path = detector.save(tmp_path / "mine.detector")
    assert path.stat().st_size < 2e6
    np.testing.assert_array_equal(watch(load_detector(path), samples).scores, watch(detector, samples).scores)
    script = (
        "import sys, numpy, limphome.detectors as d;"
        "d.load_detector(sys.argv[1]).start().update(numpy.random.rand(1, 4, 2000).astype('f') + 99);"
        "print([name for name in ('torch', 'onnx', 'sklearn', 'scipy.cluster') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "[]"


def test_samples_of_the_wrong_shape_are_refused(orders):
    with pytest.raises(InputError, match=r"\(2, 4, any\)"):
        orders.start(2).update(np.zeros((1, 4, 100), np.float32))


def test_without_a_tachometer_a_speed_never_learnt_is_no_damage_but_imbalance_there_is(no_tachometer, shake):
    for speed_hz in (15, 25, 35, 50):
        healthy = watch(no_tachometer, shake(110, 12, speed_hz=speed_hz)[0][None])
        assert healthy.alarms == []
        assert np.mean(~np.isnan(healthy.scores)) > 0.6
    assert watch(no_tachometer, shake(111, 12, speed_hz=25, imbalance=9)[0][None]).alarms


def test_without_a_tachometer_a_knock_or_another_unit_is_no_damage(no_tachometer, shake):
    signal = shake(112, 12, speed_hz=30)[0][None]
    assert watch(no_tachometer, signal + 30 * (np.abs(np.arange(12_000) - 6090) < 10)).alarms == []
    for scale in (1 / 9.81, 256):
        assert np.isnan(watch(no_tachometer, signal * scale).scores).all()


def test_running_samples_leave_out_the_idle_ends_and_loop_without_alarm(no_tachometer, shake, recording):
    speed_hz = np.interp(np.arange(14_000) / 1000, [2, 3, 11, 13], [0, 30, 30, 0])
    signal, _ = shake(113, 14, speed_hz=speed_hz)
    running = running_samples(no_tachometer, recording({"accel": signal}, units={"accel": "m/s^2"}))
    start = np.flatnonzero(signal.astype(np.float32) == running[0, 0])[0]
    assert 3000 <= start < 4500 and 9500 < start + running.shape[1] <= 11_000
    for shift in range(0, 33, 4):  # joins at every angle of the shaft
        assert watch(no_tachometer, np.tile(running[:, shift:], 4)).alarms == []
    with pytest.raises(InputError, match="runs steadily"):
        running_samples(no_tachometer, recording({"accel": signal[:2500]}, units={"accel": "m/s^2"}))


@pytest.mark.parametrize(
    ("port", "spoil", "reason"),
    [
        ({"speed_hz": 45.0}, {1: 1.3}, "shaft speed was far from any that was learnt"),
        ({"speed_hz": 0.0}, {}, "stopped or idle"),
        (STEADY, {0: 0}, "missing, flat or clipped"),
        (STEADY, {0: 1000}, "level was far from any that was learnt"),
        (STEADY, {1: np.nan}, "missing, flat or clipped (port.shaft_radps)"),
        ({"speed_hz": 28.0}, {1: 0}, "not running steadily"),  # a dead tachometer is no stopped shaft
    ],
)
def test_a_part_that_cannot_be_judged_is_told_with_the_reason(detector, boat, port, spoil, reason):
    _, samples = samples_for(detector, boat(114, 8, port=port, starboard=STEADY))
    for row, factor in spoil.items():
        samples[row] *= factor
    with closing(StreamMonitor(detector)) as stream:
        stream.update(samples)
    found = stream.summary()["targets"]["port"]
    (most_often, share), *_ = found["unjudged_reasons"].items()
    assert found["verdict"] == "not judged" and reason in most_often and share > 0.85


def test_without_a_tachometer_only_speeds_near_those_learnt_are_vouched_for(no_tachometer, shake, recording):
    def verdict(speed_hz):
        signal = recording({"accel": shake(115, 12, speed_hz=speed_hz)[0]}, units={"accel": "m/s^2"})
        return detect_in(no_tachometer, signal).summary()["targets"]["propeller"]["verdict"]

    assert list(map(verdict, (15, 20, 25, 31, 40, 65))) == ["no alarm"] * 6
    assert list(map(verdict, (0, 10.5, 80, 200))) == ["not judged"] * 4
