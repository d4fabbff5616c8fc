"""Real recordings through real pseudo-terminals and sockets. The sender and the receiver are separate processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome import InputError
from limphome.api.rig import rig_record, rig_watch
from limphome.detectors import running_samples
from limphome.hil.mavlink.link import connect
from limphome.hil.rig import Source, frames, sensor
from limphome.hil.rig.lines import encode_lines
from limphome.hil.rig.outputs import Outputs
from limphome.hil.rig.player import PseudoTerminal
from limphome.scenarios.rig_table import RigOutputs

pytestmark = pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs pseudo-terminals")

RATE_HZ = 1600
SCENARIO = """
vehicle = "usv-3m"
variants = ["aided"]
duration_s = {seconds}
route = {{ waypoints_m = [[0, 0], [80, 0]], speed_mps = 1.0 }}
rig.sensors = [{{ source = "{port}", format = "frames", detector = "{detector}", target = "port" }}]
rig.outputs = {{ enabled = true, to = "{port}", actuators = ["port", "starboard"], limit = 0.2 }}
"""


@pytest.fixture(scope="module")
def real(shared_data, tmp_path_factory):
    """A detector, and steady running that it has not heard."""
    folder, path = shared_data / "propeller", tmp_path_factory.mktemp("rig") / "real.detector"
    detector = limphome.train("orders", sorted(folder.glob("healthy-a/pwm[234]0-[12].csv.gz")), out=path)
    files = {name: folder / f"{name}-a/pwm30-3.csv.gz" for name in ("healthy", "damaged")}
    steady = {name: running_samples(detector, limphome.read(file)).T for name, file in files.items()}
    return types.SimpleNamespace(detector=path, damaged_file=files["damaged"], **steady)


@contextmanager
def command(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "limphome", *map(str, arguments)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def result(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors.decode()
    return json.loads(output)


def wait_for(condition):
    until_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < until_s
        time.sleep(0.01)


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def as_frames(first, rows):
    return frames.encode(frames.INTEGERS, first, rows)


def as_text(first, rows):
    return encode_lines(rows)


def as_timed_text(first, rows):
    return encode_lines(np.c_[(first + np.arange(len(rows))) / RATE_HZ, rows])


def send(port, values, encode, first=0, rate_hz=RATE_HZ):
    """In real time, once the port is open. Returns the commands that came back."""
    wait_for(lambda: port.is_open)
    start_s, received = time.monotonic(), b""
    for start in range(0, len(values), 16):
        time.sleep(max(0, start_s + (start + 16) / rate_hz - time.monotonic()))
        received += port.read(0)
        if not port.is_open:
            break
        port.write(encode(first + start, values[start : start + 16]))
    return received


def times(alarms):
    return [(each["t_s"], each["target"]) for each in alarms]


class Listed(Source):
    """A source of one's own, which gives its samples as fast as they are read."""

    def __init__(self, values, columns=("X", "Y", "Z"), rate_hz=RATE_HZ):
        self.columns, self.rate_hz = columns, rate_hz
        self._pieces = np.array_split(values, 50)

    def read(self):
        if not self._pieces:
            raise EOFError
        return self._pieces.pop(0)


def test_live_alarms_equal_those_of_detect_over_each_link(real, tmp_path):
    expected = limphome.detect(real.detector, real.damaged_file).summary()["alarms"]

    def live(case):
        kind, format = case
        out, place = tmp_path / (kind + format), free_port() if kind == "udp" else tmp_path / format
        to = f"udp:{place}" if kind == "udp" else f"pty:{place}"
        with ExitStack() as stack:

            def start():
                play = ("rig", "play", real.damaged_file, "--to", to, "--format", format, "--seconds", 5, "--json")
                return stack.enter_context(command(*play))

            def typed():
                try:
                    result(player or start())  # UDP must be listened to first, and a port must exist first
                    time.sleep(0.2)
                finally:
                    yield "quit"

            if player := kind == "serial" and start():
                wait_for(place.exists)
            options = {"columns": ["X", "Y", "Z", "rpm"], "format": format, "out": out, "commands": typed()}
            return out, rig_watch(real.detector, f"{kind}:{place}", **options)

    for out, found in ThreadPoolExecutor().map(live, [("serial", "text"), ("serial", "frames"), ("udp", "frames")]):
        assert len(expected) == 1
        assert (
            times(found["alarms"]) == times(expected) == times(limphome.detect(real.detector, out).summary()["alarms"])
        )
        assert (found["samples"], found["dropped_samples"]) == (5 * RATE_HZ, 0)
        assert found["measured_rate_hz"] == pytest.approx(RATE_HZ, rel=0.02)
        recorded = limphome.read(out).channel("Z").values
        assert np.array_equal(recorded, limphome.read(real.damaged_file).channel("Z").values[: found["samples"]])


def test_garbage_a_stall_and_unplugging_are_sensor_faults_and_the_watch_goes_on(real, tmp_path):
    link, second = tmp_path / "port", real.healthy[:RATE_HZ]
    watch = ("rig", "watch", real.detector, f"serial:{link}", "--columns", "t,X,Y,Z", "--out", tmp_path, "--json")
    events = tmp_path / "recording.events"
    port = PseudoTerminal(link)
    with command(*watch) as watcher:
        send(port, real.healthy[: 2 * RATE_HZ], as_timed_text, rate_hz=2 * RATE_HZ)
        port.write(np.random.default_rng(0).bytes(500) + b"\n")
        send(port, second, as_timed_text, first=2 * RATE_HZ + 10, rate_hz=2 * RATE_HZ)
        wait_for(lambda: events.exists() and b"silent" in events.read_bytes())
        send(port, second, as_timed_text, first=4 * RATE_HZ, rate_hz=4 * RATE_HZ)
        port.close()
        wait_for(lambda: b"unplugged" in events.read_bytes())
        with closing(PseudoTerminal(link)) as port:
            send(port, real.damaged[: 6 * RATE_HZ], as_timed_text, first=5 * RATE_HZ, rate_hz=6 * RATE_HZ)
            wait_for(lambda: b'"alarm"' in events.read_bytes())
        watcher.send_signal(signal.SIGINT)
        found = result(watcher)
    faults = [(each["t_s"], each["fault"]) for each in found["sensor_faults"]]
    assert {(3.00625, "silent"), (5.0, "unplugged")} <= set(faults)
    assert found["dropped_samples"] == RATE_HZ
    assert [each["t_s"] > 5 for each in found["alarms"]] == [True]


def test_a_recording_survives_kill_9_with_its_marks(real, tmp_path):
    out = tmp_path / "killed.csv"
    record = ("rig", "record", "--columns", "t,X,Y,Z", "--out", out)
    with closing(PseudoTerminal(None)) as port, command(*record, port.address) as recorder:
        values = np.vstack([real.healthy, real.healthy])
        send(port, values, as_timed_text, rate_hz=10 * RATE_HZ)
        recorder.stdin.write(b"tapped the mount\nfault port:chipped\n")
        recorder.stdin.flush()
        wait_for(lambda: out.exists() and b"chipped" in out.with_suffix(".events").read_bytes())
        send(port, real.damaged[:RATE_HZ], as_timed_text, first=len(values), rate_hz=10 * RATE_HZ)
        wait_for(lambda: out.read_bytes().count(b"\n") == 2 + len(values) + RATE_HZ)
        recorder.kill()
    recording = limphome.read(out)
    assert np.array_equal(recording.channel("Y").values, np.r_[values[:, 1], real.damaged[:RATE_HZ, 1]])
    assert [(each.target, each.kind) for each in recording.faults] == [("port", "chipped")]
    assert b"tapped the mount" in out.with_suffix(".events").read_bytes()
    assert limphome.detect(limphome.train("orders", tmp_path), real.damaged_file).each[0].alarms


def test_a_full_disk_ends_a_recording_but_not_a_watch(real, tmp_path):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    rig_watch(real.detector, Listed(real.healthy))  # any compiled code is cached while there is room

    class Slow(Listed):
        def read(self):
            time.sleep(0.02)
            return super().read()

    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        found = rig_watch(real.detector, Slow(real.damaged), out=tmp_path / "watch")
        with pytest.raises(OSError, match=r"Cannot write .* What was written before is kept"):
            rig_record(Slow(real.damaged), tmp_path / "record")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found["alarms"] and "Cannot write" in found["recording_error"]
    for name in ("watch", "record"):
        kept = limphome.read(tmp_path / name)
        assert not kept.losses
        assert np.array_equal(kept.channel("X").values, real.damaged[: len(kept.channel("X").values), 0])


@pytest.mark.parametrize(
    ("spoil", "fault"), [(lambda values: values * 0 + 3, "frozen"), (lambda values: values.clip(-400, 400), "clipped")]
)
def test_a_frozen_or_clipped_sensor_is_neither_healthy_nor_a_broken_propeller(real, spoil, fault):
    found = rig_watch(real.detector, Listed(np.vstack([real.healthy[: 4 * RATE_HZ], spoil(real.damaged)])))
    assert found["alarms"] == []
    assert found["targets"]["propeller"]["state"] == f"sensor {fault}"


@pytest.mark.parametrize(
    ("misfit", "complaint"),
    [
        ({"rate_hz": 1000}, "1000 Hz, not the 1600 Hz that the detector needs"),
        ({"columns": ("X [g]", "Y [g]", "Z [g]")}, "in g, which cannot be converted"),
        ({"columns": ("X", "Y", "-")}, "takes 3 channels"),
        ({"columns": ("Y", "X", "W")}, "takes 3 channels"),
    ],
)
def test_what_does_not_fit_the_detector_is_refused(real, misfit, complaint):
    with pytest.raises(InputError, match=complaint):
        rig_watch(real.detector, Listed(real.healthy, **misfit))


def test_a_sender_at_another_rate_is_refused_and_its_samples_are_kept(real, tmp_path, monkeypatch):
    monkeypatch.setattr(sensor, "QUICK_S", 0.5)
    with closing(PseudoTerminal(None)) as port:
        sending = ThreadPoolExecutor().submit(send, port, real.healthy, as_text, rate_hz=800)
        with pytest.raises(InputError, match=r"runs at \d{3} Hz, not the 1600 Hz"):
            rig_watch(real.detector, port.address, out=tmp_path)
        sending.exception()
    assert np.array_equal(limphome.read(tmp_path).channel("X").values[:700], real.healthy[:700, 0])


def test_a_new_baseline_makes_the_new_propeller_the_healthy_one(real, tmp_path):
    events, new = tmp_path / "recording.events", np.vstack([real.damaged] * 2)

    class Changed(Listed):
        def read(self):
            """Goes on until the new detector has had something to judge."""
            time.sleep(0.01)
            if len(self._pieces) == 1 and not (tmp_path / "recording.detector").exists():
                self._pieces += np.array_split(new, 50)
            return super().read()

    def typed():
        wait_for(lambda: events.exists() and b'"alarm"' in events.read_bytes())
        yield "baseline 25"

    found = rig_watch(real.detector, Changed(new), out=tmp_path, commands=typed())
    assert len(found["alarms"]) == 1
    assert found["targets"]["propeller"]["state"] != "damaged"
    again = rig_watch(found["new_detector"], Listed(real.damaged))
    assert again["alarms"] == [] and again["targets"]["propeller"]["state"] == "healthy"


def test_a_damaged_propeller_makes_the_boat_reallocate_and_the_run_replays(real, tmp_path):
    with closing(PseudoTerminal(None)) as port:
        scenario = tmp_path / "rig.toml"
        scenario.write_text(SCENARIO.format(seconds=60, port=port.address, detector=real.detector))
        with command("run", scenario, "--out", tmp_path / "live", "--json") as loop:
            values = np.vstack([real.healthy[: 3 * RATE_HZ], real.damaged[: 3 * RATE_HZ]])
            received = send(port, values, as_frames)
            wait_for(lambda: b"silent" in (tmp_path / "live/rig/port.events").read_bytes())
            received += port.read(0) + send(port, real.healthy[: RATE_HZ // 2], as_frames, first=len(values))
            loop.terminate()
            received += send(port, real.healthy, as_frames, first=len(values) + RATE_HZ // 2)
            live = result(loop)["variants"]["aided"]
    (alarm,) = live["alarms"]
    assert (alarm["target"], alarm["detector"]) == ("port", "orders (rig)")
    assert live["sensor_faults"] >= 1 and live["latency_p99_ms"] > 0 and live["missed_deadlines"] >= 0

    commands = frames.FrameParser()(received)
    heard, (timeouts_ms, port_side, starboard) = (
        [each.number for each in commands],
        np.vstack([each.values for each in commands]).T,
    )
    found = limphome.detect(real.detector, tmp_path / "live/rig/port.csv").each[0].alarms[0]
    after = np.array(heard) > found.t_s * RATE_HZ
    assert port_side[~after].max() == 2000 and not port_side[after].any() and starboard[after].any()
    assert not starboard[np.array(heard) > len(values)].any(), "outputs stay neutral after a stall"
    assert set(timeouts_ms) == {400} and np.abs(starboard).max() == 2000

    replayed = limphome.run(scenario, {"rig.replay": str(tmp_path / "live")})
    again, track = replayed.scores["aided"], limphome.read(tmp_path / "live/trace.parquet")
    assert again == {key: live[key] for key in again}
    for name in ("true.north_m", "true.east_m"):
        assert np.array_equal(replayed.trace[name].to_numpy(), track.channel(name).values)


def test_each_of_two_sensors_speaks_for_its_own_thruster(real, tmp_path):
    sensors = []
    for target, values in (("port", real.healthy), ("starboard", real.damaged)):
        channels = {
            name: limphome.Channel(np.arange(len(values)) / RATE_HZ, row)
            for name, row in zip("XYZ", values.T, strict=True)
        }
        limphome.write(limphome.Recording(channels), tmp_path / f"{target}.csv")
        sensors.append({"source": f"file:{tmp_path / target}.csv", "detector": str(real.detector), "target": target})
    result = limphome.run("usv-healthy", {"rig.sensors": sensors, "duration_s": 4, "detector": "none"})
    assert [each["target"] for each in result.scores[result.scenario.judged_variant]["alarms"]] == ["starboard"]


def test_acting_is_left_to_companion_mode(real, monkeypatch):
    from limphome.hil.mavlink import companion

    monkeypatch.setattr(companion, "watch", lambda detector, address, **options: (address, options["act"]))
    assert rig_watch(real.detector, "mavlink:udp:14550", act=True) == ("udp:14550", True)
    with pytest.raises(InputError, match="Only a vehicle"):
        rig_watch(real.detector, "udp:14550", act=True)


@pytest.mark.parametrize("enabled", [False, True])
def test_outputs_are_off_unless_enabled_and_end_at_neutral_after_an_error(enabled, monkeypatch):
    from limphome.hil.rig.drive import Drive

    def fail(drive):
        if drive.ticks == 6:
            raise RuntimeError("a slip")

    monkeypatch.setattr(Drive, "listen", fail)
    with socket.socket(type=socket.SOCK_DGRAM) as rig:
        rig.bind(("127.0.0.1", 0))
        outputs = {"to": f"udp:{rig.getsockname()[1]}", "actuators": ["port"]} | ({"enabled": True} if enabled else {})
        with pytest.raises(RuntimeError, match="a slip"):
            limphome.run("usv-healthy", {"rig.outputs": outputs, "variants": ["aided"], "detector": "none"})
        rig.sendto(b"end", rig.getsockname())
        shares = [frames.FrameParser()(data)[0].values[0, 1] for data in iter(lambda: rig.recv(99), b"end")]
    assert (max(shares[:6]) > 0 and max(shares) <= 2500 and shares[6:] == [0, 0, 0]) if enabled else shares == []


def test_mavlink_outputs_are_rc_overrides():
    port, vehicle = free_port(), limphome.load_vehicle("usv-3m")
    table = RigOutputs(to=f"mavlink:udpout:{port}", actuators=[vehicle.actuators[0].name], channels=[3], limit=0.5)
    with closing(connect(f"udp:{port}")) as autopilot:
        with closing(Outputs(table, vehicle, {})) as outputs:
            outputs.send({"command": np.full(16, 1e6), "power_cut": np.zeros(16)}, 0)
        first, second = (autopilot.recv_match(blocking=True, timeout=30) for _ in range(2))
    assert (first.get_srcSystem(), first.chan3_raw, first.chan1_raw, second.chan3_raw) == (255, 1750, 65535, 1500)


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
