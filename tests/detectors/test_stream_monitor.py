"""No method calls healthy what it could not judge. The vibration methods' own obstacles are tested beside them."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from limphome.detectors import Assessment, Detector, load_detector
from limphome.detectors.detector import SHIPPED_BY_NAME
from limphome.detectors.stream_monitor import StreamMonitor

RATE_HZ, SAMPLES = 20, 2000
CHANNELS = ("yaw_rad", "port.shaft_radps", "port.command_radps", "bow.command_radps")


class Credulous(Detector):
    """Finds all well at every fifth sample, whatever it is given."""

    def start(self, runs=1):
        taken = [0]

        class Monitor:
            def update(self, samples):
                numbers = taken[0] + np.arange(samples.shape[2])
                taken[0], t_s = numbers[-1] + 1, numbers[numbers % 5 == 4] / RATE_HZ
                return Assessment(t_s, np.zeros((1, 2, len(t_s))), [])

        return Monitor()


def summary_of(samples, cuts=(), silent_s=0):
    stream = StreamMonitor(Credulous("mine", CHANNELS, ("",) * 4, RATE_HZ, ("port", "bow")))
    for chunk in np.split(samples.astype(np.float32), sorted(set(cuts)), axis=1):
        stream.update(chunk)
    stream.close(silent_s)
    return stream.summary()


def noise(samples=SAMPLES):
    return np.random.default_rng(0).normal(size=(len(CHANNELS), samples))


@pytest.mark.parametrize(
    ("row", "span", "value", "unjudged", "share", "reason"),
    [
        (0, slice(0, 100), np.nan, [], 0.05, "missing, flat or clipped (yaw_rad)"),
        (0, slice(1000, None), np.nan, ["port", "bow"], 0.5, "missing, flat or clipped (yaw_rad)"),
        (0, slice(1000, 1400), np.inf, ["port", "bow"], 0.2, "missing, flat or clipped (yaw_rad)"),
        (1, slice(1000, None), 3, ["port"], 0.46, "flat or clipped (port.shaft_radps)"),  # known after 4 s
        (1, slice(None), 0, ["port"], 1, "flat or clipped (port.shaft_radps)"),
        (2, slice(None), 0, ["port"], 0.96, "stopped or idle"),
        (2, slice(400, None), 0, [], 0.76, "stopped or idle"),
        (2, slice(None), 30, [], 0, None),
    ],
)
def test_bad_signals_and_idle_parts_are_told_with_their_share(row, span, value, unjudged, share, reason):
    samples = noise()
    samples[row, span] = value
    found = summary_of(samples)
    port = found["targets"]["port"]
    assert [part for part, each in found["targets"].items() if each["verdict"] == "not judged"] == unjudged
    assert len(found["unjudged_parts"]) == len(unjudged)
    assert port["unjudged_share"] == pytest.approx(share, abs=0.005)
    assert [reason in each for each in port["unjudged_reasons"]] == [True] * bool(reason)


@pytest.mark.parametrize("samples", [1, 4, 80])
def test_a_short_stream_is_not_judged(samples):
    assert ["too short" in each for each in summary_of(noise(samples))["unjudged_parts"]] == [True, True]


def test_silence_at_the_end_counts():
    assert "for 20% of the time: a signal was missing" in summary_of(noise(), silent_s=25)["unjudged_parts"][0]


@given(st.lists(st.integers(1, SAMPLES - 1), max_size=20), st.integers(0, SAMPLES), st.integers(0, SAMPLES))
def test_the_summary_is_the_same_for_any_chunks(cuts, gap, freeze):
    samples = noise()
    samples[0, gap : gap + 7], samples[1, freeze : freeze + 200] = np.nan, 1
    chunked, whole = summary_of(samples, cuts)["targets"]["port"], summary_of(samples)["targets"]["port"]
    assert chunked["verdict"] == whole["verdict"]
    assert chunked["unjudged_reasons"] == pytest.approx(whole["unjudged_reasons"], abs=0.0011)


@pytest.mark.parametrize("value", [0, 1, np.nan])
@pytest.mark.parametrize("name", SHIPPED_BY_NAME)
def test_no_shipped_detector_vouches_for_dead_channels(name, value):
    detector = load_detector(SHIPPED_BY_NAME[name])
    with closing(StreamMonitor(detector)) as stream:
        stream.update(np.full((len(detector.channels), round(12 * detector.rate_hz)), value, np.float32))
    assert "no alarm" not in map(stream.verdict, detector.targets)
