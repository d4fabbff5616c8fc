"""Recording from MAVLink, a sound card, a file and a class of one's own."""

import socket
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rig_stand_ins import Gated, Listed, free_port, typed_first, wait_for
from typer.testing import CliRunner

import limphome
from limphome import InputError
from limphome.api.rig import rig_play, rig_record
from limphome.cli import app
from limphome.hil.mavlink.link import connect
from limphome.hil.rig import SourceOptions
from limphome.hil.rig.monitoring import session
from limphome.hil.rig.sources import links


def test_a_mavlink_imu_is_recorded_with_its_escs_speed(tmp_path):
    port, is_done = free_port(), threading.Event()

    def autopilot():
        with closing(connect(f"udpout:{port}")) as link:
            for number in range(100_000):
                link.mav.esc_telemetry_1_to_4_send([0] * 4, [0] * 4, [0] * 4, [0] * 4, [1, 2400, 3, 4], [0] * 4)
                link.mav.raw_imu_send(number * 5000, number % 7, 0, -1000, *[0] * 6)
                if is_done.wait(0.005):
                    break

    def typed():
        wait_for(lambda: out.exists() and out.read_bytes().count(b"\n") > 250)
        yield "quit"

    sending, out = ThreadPoolExecutor().submit(autopilot), tmp_path / "recording.csv"
    try:
        rig_record(f"mavlink:udp:{port}", tmp_path, commands=typed(), esc="2")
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


def test_a_file_and_a_class_of_ones_own_are_sources(tmp_path, arrive_at):
    arrive_at(1000)
    example = Path(__file__).parents[3] / "examples/rig/own_source.py"
    first = rig_record(f"python:{example}:Hum", tmp_path / "hum.csv", seconds=0.4, rate_hz=1000)
    assert rig_record(f"file:{tmp_path / 'hum.csv'}", tmp_path / "copy.csv")["samples"] == first["samples"]
    original, copy = (limphome.read(tmp_path / name).channel("X") for name in ("hum.csv", "copy.csv"))
    assert copy.unit == "g" and np.array_equal(copy.values, original.values)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("serial:/no/such/port", "Cannot open .* serial ports are"),
        ("COM3", "is no source"),
        ("udp:x", "no UDP address"),
        (None, "No sample"),
    ],
)
def test_a_source_that_gives_nothing_leaves_an_earlier_recording_alone(source, complaint, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "FIRST_SAMPLE_S", 0.1)
    (tmp_path / "recording.csv").write_text("earlier")
    with pytest.raises(InputError, match=complaint):
        rig_record(source or f"udp:{free_port()}", tmp_path, seconds=0.1)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_columns_may_be_given_between_commas(tmp_path):
    rig_record(Listed(np.ones((100, 3))), tmp_path, columns="ax [g], -, az")
    assert list(limphome.read(tmp_path).channels) == ["ax", "az"]


def test_a_board_may_talk_and_pause_before_its_samples_but_not_talk_on(monkeypatch):
    def receive(*script):
        source = links.DecodedSource("udp", "1", SourceOptions(columns="X"), ())
        for now_s, data in script:
            monkeypatch.setattr(links, "time", types.SimpleNamespace(perf_counter=lambda now_s=now_s: now_s))
            source._link = types.SimpleNamespace(read=lambda data=data: data)
            block = source.read()
        return block.values.tolist()

    dots = [(10 + tenth / 10, b".") for tenth in range(50)]
    assert receive((1, b"booting\n" * 200), (5, b"Calibrating"), *dots, (15, b"\n1\n2\n3\n")) == [[1], [2], [3]]
    with pytest.raises(InputError, match="baud rate"):
        receive(*[(tenth / 10, b"\x80\xf8" * 50) for tenth in range(40)])


def write_noise(path, rate_hz, samples, columns=1):
    values = np.random.default_rng(0).normal(size=(columns, samples))
    channels = {f"x{place}": limphome.Channel(np.arange(samples) / rate_hz, row) for place, row in enumerate(values)}
    limphome.write(limphome.Recording(channels), path)
    return path


def test_a_rate_past_the_limit_is_refused_before_anything_is_opened(tmp_path):
    with pytest.raises(InputError, match="at most 192000 Hz"):
        rig_play(write_noise(tmp_path / "fast.csv", 400_000, 100), "nowhere")
    with pytest.raises(InputError, match="at most 192000 Hz"):
        rig_record("serial:/no/such/port", tmp_path, rate_hz=400_000)
    with pytest.raises(InputError, match="2,000,000 values a second"):
        rig_record("serial:/no/such/port", tmp_path, rate_hz=192_000, columns=list("abcdefghijk"))


def test_a_source_past_the_limit_is_refused_at_its_first_samples(tmp_path):
    with pytest.raises(InputError, match=r"its rate must be .* at most 192000 Hz"):
        rig_record(Listed(np.ones((100, 3)), rate_hz=250_000), tmp_path)


def test_a_fast_recording_is_played_in_datagrams_that_every_system_carries(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        rig_play(write_noise(tmp_path / "wide.csv", 100_000, 300, columns=10), f"udp:{listener.getsockname()[1]}")
        listener.sendto(b"end", listener.getsockname())
        datagrams = list(iter(lambda: listener.recv(65536), b"end"))
    assert b"".join(datagrams).count(b"\n") == 1 + 300
    assert all(len(each) <= 9216 and each.endswith(b"\n") for each in datagrams)


def test_recordings_begun_in_one_second_get_a_folder_each_and_a_failure_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("limphome.cli.rig.time", types.SimpleNamespace(strftime=lambda pattern: "rig"))
    monkeypatch.setattr("limphome.cli.rig._typed_lines", tuple)
    source = f"file:{write_noise(tmp_path / 'noise.csv', 1000, 50)}"
    for each in (source, source, "serial:/no/such/port"):
        CliRunner().invoke(app, ["rig", "record", each])
    assert sorted(each.name for each in Path("results").iterdir()) == ["rig", "rig-2"]
    assert Path("results/rig/recording.csv").is_file() and Path("results/rig-2/recording.csv").is_file()


def test_a_label_typed_before_the_rate_is_known_holds_from_when_it_was_typed(tmp_path, arrive_at):
    arrive_at(1000)
    commands, is_typed = typed_first("Fault chipped")
    rig_record(Gated(np.ones((1000, 3)), is_typed, rate_hz=None), tmp_path, commands=commands)
    assert [(each.kind, each.onset_s) for each in limphome.read(tmp_path).faults] == [("chipped", 0)]


def test_only_accelerometers_are_checked_and_a_clock_among_them_is_pointed_out(tmp_path, caplog, arrive_at):
    arrive_at(1600)
    values = np.c_[np.arange(3200) * 1000 // 1600, np.random.default_rng(0).normal(size=3200), np.full(3200, 30)]
    with caplog.at_level("INFO"):
        found = rig_record(Listed(values, ("X", "Y", "throttle"), rate_hz=None), tmp_path)
    assert found["sensor_faults"] == []
    assert caplog.text.count("only counts up") == caplog.text.count("X only counts up") == 1


def test_a_recording_that_is_being_written_is_refused_to_another_command(tmp_path, limphome_command):
    others = []

    def another_has_tried():
        others.append(limphome_command("rig", "record", "serial:/no/such/port", "--out", tmp_path))
        return True

    assert rig_record(Gated(np.ones((100, 3)), another_has_tried, first=5), tmp_path)["samples"] == 100
    assert others[0].returncode == 2 and "Another limphome command" in others[0].stderr
