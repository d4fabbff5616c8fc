"""Real recordings through real pseudo-terminals and sockets. The sender and the receiver are separate processes."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from rig_stand_ins import RATE_HZ, Listed, Paced, free_port

import limphome
from limphome import InputError
from limphome.api.rig import rig_record, rig_watch
from limphome.detectors import running_samples
from limphome.hil.rig.monitoring import sensor
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.protocols.lines import encode_lines
from limphome.hil.rig.sources.links import SerialLink
from limphome.hil.rig.sources.player import PseudoTerminal

pytestmark = pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs pseudo-terminals")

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

    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        found = rig_watch(real.detector, Paced(real.damaged), out=tmp_path / "watch")
        with pytest.raises(OSError, match=r"Cannot write .* What was written before is kept"):
            rig_record(Paced(real.damaged), tmp_path / "record")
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


def test_play_gives_its_header_to_each_program_that_opens_the_port(real, tmp_path):
    link = tmp_path / "port"
    with command("rig", "play", real.damaged_file, "--to", f"pty:{link}", "--timed", "--repeat"):
        wait_for(link.exists)
        for name in ("first", "second"):
            rig_record(f"serial:{link}", tmp_path / name, seconds=0.5)
            assert list(limphome.read(tmp_path / name).channels) == ["X", "Y", "Z", "rpm"]
            time.sleep(0.3)


def test_a_port_that_another_program_has_is_named_as_such(tmp_path):
    with closing(PseudoTerminal(None)) as port, closing(SerialLink(port.address.removeprefix("serial:"))) as monitor:
        monitor.open()
        with pytest.raises(InputError, match="another program has it open"):
            rig_record(port.address, tmp_path)


def test_the_live_view_leaves_the_last_row_for_typing_and_then_tells_of_moved_files(
    real, tmp_path, monkeypatch, capsys
):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(logging.getLogger("limphome"), "handlers", [logging.StreamHandler()])
    (tmp_path / "recording.csv").write_text("earlier")
    rig_watch(real.detector, Paced(real.damaged), out=tmp_path, commands=["baseline soon"])
    *_, frame, after = re.split("\x1b[78]", capsys.readouterr().err)
    assert frame.count("\n") == 22 and "give its seconds" in frame
    assert "Moved the earlier recording.csv" in after


def test_a_mistake_in_the_rig_is_told_before_anything_is_simulated(real, monkeypatch):
    monkeypatch.setattr("limphome.simulation.batches.run_loop", None)
    sensors = [{"source": "serial:port", "detector": str(real.detector), "target": "port", "rate_hz": 1e6}]
    with pytest.raises(InputError, match="at most 192000 Hz"):
        limphome.run("usv-port-propeller", {"rig.sensors": sensors})


def test_a_loop_counts_its_own_losses_and_tells_of_a_sensor_on_another_scale(real, tmp_path):
    numbers = np.delete(np.arange(5 * RATE_HZ), [3, 4, 5, 3 * RATE_HZ])
    scenario = tmp_path / "rig.toml"
    with closing(PseudoTerminal(None)) as port:
        scenario.write_text(SCENARIO.format(seconds=2.5, port=port.address, detector=real.detector))
        rows = np.c_[numbers / RATE_HZ, real.healthy[numbers] / 256]
        sending = ThreadPoolExecutor().submit(send, port, rows, as_text)
        text = {"rig.sensors.0.format": "text", "rig.sensors.0.columns": ["t", "X", "Y", "Z"], "detector": "none"}
        live = limphome.run(scenario, text, out=tmp_path / "live")
        sending.exception()
    again = limphome.run(scenario, text | {"rig.replay": str(tmp_path / "live")})
    assert live.scores["aided"]["dropped_samples"] == again.scores["aided"]["dropped_samples"] == 1
    assert "was never judged" in (tmp_path / "live/report.html").read_text(encoding="utf-8")
