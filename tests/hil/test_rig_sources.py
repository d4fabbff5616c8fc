"""Recording from MAVLink, a sound card, a file and a class of one's own."""

import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rig_stand_ins import Listed, free_port

import limphome
from limphome import InputError
from limphome.api.rig import rig_record
from limphome.hil.mavlink.link import connect


def test_a_mavlink_imu_is_recorded_with_its_escs_speed(tmp_path):
    port, is_done = free_port(), threading.Event()

    def autopilot():
        with closing(connect(f"udpout:{port}")) as link:
            for number in range(100_000):
                link.mav.esc_telemetry_1_to_4_send([0] * 4, [0] * 4, [0] * 4, [0] * 4, [1, 2400, 3, 4], [0] * 4)
                link.mav.raw_imu_send(number * 5000, number % 7, 0, -1000, *[0] * 6)
                if is_done.wait(0.005):
                    break

    sending = ThreadPoolExecutor().submit(autopilot)
    try:
        rig_record(f"mavlink:udp:{port}", tmp_path, seconds=1.2, esc="2")
    finally:
        is_done.set()
    sending.result()
    recording = limphome.read(tmp_path)
    assert (recording.channel("Z").unit, recording.channel("Z").rate_hz) == ("m/s^2", 200)
    assert recording.channel("Z").values == pytest.approx(-9.80665)
    assert recording.channel("rpm").values[-1] == 2400


def test_a_sound_card_is_asked_for_its_rate_and_channels(tmp_path, monkeypatch):
    asked, values = [], np.random.default_rng(0).uniform(-1, 1, (4000, 2)).astype(np.float32)

    def stream(rate_hz, **options):
        asked.append((rate_hz, options))
        source = Listed(values)
        return types.SimpleNamespace(
            start=list, close=list, read_available=0, read=lambda count: (source.read(), False)
        )

    monkeypatch.setitem(sys.modules, "sounddevice", types.SimpleNamespace(InputStream=stream, PortAudioError=KeyError))
    rig_record("sound:USB", tmp_path, columns=["left", "right"], rate_hz=8000)
    right = limphome.read(tmp_path).channel("right")
    assert asked == [(8000, {"device": "USB", "channels": 2})]
    assert right.rate_hz == 8000 and np.array_equal(right.values.astype(np.float32), values[:, 1])


def test_a_file_and_a_class_of_ones_own_are_sources(tmp_path):
    example = Path(__file__).parents[2] / "examples/rig/own_source.py"
    first = rig_record(f"python:{example}:Hum", tmp_path / "hum.csv", seconds=0.4, rate_hz=1000)
    assert rig_record(f"file:{tmp_path / 'hum.csv'}", tmp_path / "copy.csv")["samples"] == first["samples"]
    original, copy = (limphome.read(tmp_path / name).channel("X") for name in ("hum.csv", "copy.csv"))
    assert copy.unit == "g" and np.array_equal(copy.values, original.values)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("serial:/no/such/port", "Cannot open"),
        ("COM3", "is no source"),
        ("udp:x", "no UDP address"),
        (None, "No sample"),
    ],
)
def test_a_source_that_gives_nothing_leaves_an_earlier_recording_alone(source, complaint, tmp_path):
    (tmp_path / "recording.csv").write_text("earlier")
    with pytest.raises(InputError, match=complaint):
        rig_record(source or f"udp:{free_port()}", tmp_path, seconds=0.1)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
