import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from limphome.core.errors import InputError
from limphome.recordings import Channel, FaultLabel, Recording


def single(t_s, values, unit=""):
    return Recording({"x": Channel(np.asarray(t_s, float), np.asarray(values), unit)})


@given(st.sampled_from([10, 50, 333, 400, 800, 900]), st.floats(0, 100), st.sampled_from([3, 6, 9]))
def test_a_channel_at_the_rate_comes_through_unchanged_despite_rounded_stamps(rate_hz, start_s, digits):
    values = np.arange(2000.0)
    _, rows = single(np.round(start_s + values / rate_hz, digits), values).resample(["x"], rate_hz)
    assert_array_equal(rows[0], values)


@given(st.integers(0, 999), st.sampled_from([3, 20, 47, 200]))
def test_no_value_depends_on_a_later_sample(seed, rate_hz):
    random = np.random.default_rng(seed)
    t_s = np.cumsum(random.uniform(0.005, 0.04, 300))
    values = random.normal(size=300)
    changed = np.where(t_s > t_s[150], values + 100, values)
    ticks_s, before = single(t_s, values).resample(["x"], rate_hz)
    _, after = single(t_s, changed).resample(["x"], rate_hz)
    assert_array_equal(before[0, ticks_s < t_s[151] - 1e-6], after[0, ticks_s < t_s[151] - 1e-6])
    assert after[0, -1] > 50


@pytest.mark.parametrize("rate_hz", [4, 10, 50])
def test_a_gap_is_listed_and_never_bridged(rate_hz):
    t_s = np.r_[0:50, 80:120] / 10
    recording = single(t_s, np.ones(90))
    ticks_s, (row,) = recording.resample(["x"], rate_hz)
    assert recording.channels["x"].rate_hz == 10
    assert_allclose(recording.channels["x"].gaps_s, [[4.9, 8.0]])
    assert np.isnan(row[(ticks_s > 5.2) & (ticks_s < 7.99)]).all()
    assert (row[(ticks_s <= 4.9) | (ticks_s >= 8)] == 1).all()


def test_a_sensor_that_stops_reads_nan_while_the_others_go_on():
    t_s = np.arange(100) / 10
    _, rows = Recording({"a": Channel(t_s, t_s), "b": Channel(t_s[:50], t_s[:50])}).resample(["a", "b"], 10)
    assert_array_equal(rows[0], t_s)
    assert np.isnan(rows[1, 53:]).all()


@pytest.mark.parametrize(("unit", "turn", "low"), [("rad", 2 * np.pi, -np.pi), ("deg", 360, 0), ("deg", 360, -180)])
def test_a_steady_turn_is_averaged_the_short_way_across_the_seam(unit, turn, low):
    t_s = np.arange(2000) / 100
    ticks_s, (row,) = single(t_s, (0.37 * turn * t_s - low) % turn + low, unit).resample(["x"], 10)
    expected = (0.37 * turn * (ticks_s - 0.045) - low) % turn + low
    assert_allclose(row[1:], expected[1:], atol=1e-9)


def test_vibration_at_the_new_rate_does_not_alias_into_a_bias():
    t_s = np.arange(4000) / 400
    _, (row,) = single(t_s, np.cos(2 * np.pi * 20 * t_s)).resample(["x"], 20)
    assert np.abs(row[1:]).max() < 1e-9


def test_a_missing_channel_is_named_with_the_nearest_one():
    recording = Recording({"roll_rad": Channel(np.arange(3.0), np.zeros(3))}, "flight.bin")
    with pytest.raises(InputError, match=r"flight\.bin has no channel 'rol_rad'. Did you mean 'roll_rad'"):
        recording.resample(["rol_rad"], 10)
    assert recording.channel("ROLL_RAD") is recording.channels["roll_rad"]


def test_an_absurd_grid_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="lower rate"):
        single([0, 1e6], [0, 1]).resample(["x"], 1e6)


def test_trimming_keeps_the_clock_and_the_faults_that_overlap():
    faults = (FaultLabel("a", "over", 1, 2), FaultLabel("b", "during", 4), FaultLabel("c", "later", 8))
    whole = Recording({"x": Channel(np.arange(10.0), np.arange(10))}, faults=faults)
    part = whole.trim(3, 6)
    assert part.channels["x"].t_s.tolist() == [3, 4, 5, 6]
    assert (part.start_s, part.duration_s, part.faults) == (3, 3, faults[1:2])
    assert whole.duration_s == 9
    with pytest.raises(InputError, match="no samples from 20 s"):
        whole.trim(20)
