"""Real recordings through real pseudo-terminals and sockets. The sender and the receiver are separate processes."""

import json
import logging
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console
from rig_stand_ins import PATIENCE_S, RATE_HZ, Gated, Listed, free_port, wait_for
from typer.testing import CliRunner

import limphome
from limphome import InputError
from limphome.api.rig import rig_record, rig_watch
from limphome.cli import app
from limphome.detectors import load_detector, running_samples
from limphome.hil.rig import Block, SourceOptions
from limphome.hil.rig.monitoring import sensor
from limphome.hil.rig.monitoring.display import view
from limphome.hil.rig.monitoring.session import Session
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.protocols.lines import encode_lines
from limphome.hil.rig.sources import player
from limphome.hil.rig.sources.links import SerialLink
from limphome.hil.rig.sources.player import PseudoTerminal
from limphome.hil.rig.wall_clock import WallClock

pytestmark = pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs pseudo-terminals")

SCENARIO = """
vehicle = "usv-3m"
variants = ["aided"]
duration_s = 60
detector = "none"
route = {{ waypoints_m = [[0, 0], [80, 0]], speed_mps = 1.0 }}
rig.outputs = {{ enabled = true, to = "{port}", actuators = ["port", "starboard"], limit = 0.2 }}
rig.sensors = [{{ source = "{port}", columns = ["t", "X", "Y", "Z"], detector = "{detector}", target = "port" }}]
"""


@pytest.fixture(scope="module")
def real(shared_data, tmp_path_factory):
    """A detector, and steady running that it has not learnt."""
    folder, path = shared_data / "propeller", tmp_path_factory.mktemp("rig") / "real.detector"
    detector = limphome.train("orders", sorted(folder.glob("healthy-a/pwm[234]0-[12].csv.gz")), out=path)
    files = {name: folder / f"{name}-a/pwm30-3.csv.gz" for name in ("healthy", "damaged")}
    steady = {name: running_samples(detector, limphome.read(file)).T for name, file in files.items()}
    return SimpleNamespace(detector=path, damaged_file=files["damaged"], **steady)


@contextmanager
def command(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "limphome", *map(str, arguments)], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def result(process):
    output, errors = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0, errors.decode()
    return json.loads(output)


def as_text(values, first=0):
    return encode_lines(np.c_[(first + np.arange(len(values))) / RATE_HZ, values])


def send(port, data):
    """Once the port is open, and as fast as it is read."""
    wait_for(lambda: port.is_open)
    port.write(data)
    wait_for(lambda: port.write(b"") or not port._backlog)


def rows_in(path):
    return path.read_bytes().count(b"\n") - 2 if path.exists() else 0


def has_noted(path, text):
    return path.exists() and text in path.read_text()


def times(alarms):
    return [(each["t_s"], each["target"]) for each in alarms]


@pytest.mark.parametrize(("kind", "format"), [("serial", "text"), ("serial", "frames"), ("udp", "frames")])
def test_live_alarms_equal_those_of_detect_over_each_link(real, tmp_path, arrive_at, kind, format):
    arrive_at(RATE_HZ)
    expected = limphome.detect(real.detector, real.damaged_file).summary()["alarms"]
    values = np.column_stack([each.values for each in limphome.read(real.damaged_file).channels.values()])
    out, place = tmp_path / "live.csv", free_port() if kind == "udp" else tmp_path / "port"

    def typed():
        try:
            for first in range(0, 5 * RATE_HZ, 160) if kind == "udp" else ():  # all of which fits a socket's buffer
                sender.sendto(frames.encode(frames.INTEGERS, first, values[first : first + 160]), ("127.0.0.1", place))
            wait_for(lambda: rows_in(out) >= 5 * RATE_HZ)
        finally:
            yield "quit"

    with ExitStack() as stack, socket.socket(type=socket.SOCK_DGRAM) as sender:
        if kind == "serial":
            play = ("rig", "play", real.damaged_file, "--to", f"pty:{place}", "--format", format, "--speed", 3)
            stack.enter_context(command(*play, "--repeat"))
            wait_for(place.exists)
        options = {"columns": ["X", "Y", "Z", "rpm"], "format": format, "out": out, "commands": typed()}
        found = rig_watch(real.detector, f"{kind}:{place}", **options)
    assert len(expected) == 1
    assert times(found["alarms"]) == times(expected) == times(limphome.detect(real.detector, out).summary()["alarms"])
    assert np.array_equal(limphome.read(out).channel("Z").values[: 5 * RATE_HZ], values[: 5 * RATE_HZ, 2])


def test_garbage_a_stall_and_unplugging_are_sensor_faults_and_the_watch_goes_on(real, tmp_path):
    link, second = tmp_path / "port", real.healthy[:RATE_HZ]
    watch = ("rig", "watch", real.detector, f"serial:{link}", "--columns", "t,X,Y,Z", "--out", tmp_path, "--json")
    events = tmp_path / "recording.events"
    port = PseudoTerminal(link)
    with command(*watch) as watcher:
        send(port, as_text(real.healthy[: 2 * RATE_HZ]) + np.random.default_rng(0).bytes(500) + b"\n")
        send(port, as_text(second, 2 * RATE_HZ + 10))
        wait_for(lambda: has_noted(events, '"t_s": 3.00625, "kind": "sensor_fault"'))
        send(port, as_text(second, 4 * RATE_HZ))
        wait_for(lambda: rows_in(tmp_path / "recording.csv") == 4 * RATE_HZ + 10)
        port.close()
        wait_for(lambda: has_noted(events, "unplugged"))
        with closing(PseudoTerminal(link)) as port:
            send(port, as_text(real.damaged[: 6 * RATE_HZ], 5 * RATE_HZ))
            wait_for(lambda: has_noted(events, '"alarm"'))
        watcher.send_signal(signal.SIGINT)
        found = result(watcher)
    faults = [(each["t_s"], each["fault"]) for each in found["sensor_faults"]]
    assert {(3.00625, "silent"), (5.0, "unplugged")} <= set(faults)
    assert found["dropped_samples"] == RATE_HZ
    assert [each["t_s"] > 5 for each in found["alarms"]] == [True]


def test_a_recording_survives_kill_9_with_its_marks(real, tmp_path):
    out = tmp_path / "killed.csv"
    record = ("rig", "record", "--columns", "t,X,Y,Z", "--rate", RATE_HZ, "--out", out)
    with closing(PseudoTerminal(None)) as port, command(*record, port.address) as recorder:
        values = np.vstack([real.healthy, real.healthy])
        send(port, as_text(values))
        wait_for(lambda: rows_in(out) == len(values))
        recorder.stdin.write(b"tapped the mount\nfault port:chipped\n")
        recorder.stdin.flush()
        wait_for(lambda: has_noted(out.with_suffix(".events"), "chipped"))
        send(port, as_text(real.damaged[:RATE_HZ], len(values)))
        wait_for(lambda: rows_in(out) == len(values) + RATE_HZ)
        recorder.kill()
    recording = limphome.read(out)
    assert np.array_equal(recording.channel("Y").values, np.r_[values[:, 1], real.damaged[:RATE_HZ, 1]])
    assert [(each.target, each.kind) for each in recording.faults] == [("port", "chipped")]
    assert b"tapped the mount" in out.with_suffix(".events").read_bytes()
    assert limphome.detect(limphome.train("orders", tmp_path), real.damaged_file).each[0].alarms


def test_a_full_disk_ends_a_recording_but_not_a_watch(real, tmp_path):
    import resource

    def source(name):
        return Gated(real.damaged, lambda: rows_in(tmp_path / name / "recording.csv"), first=5)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    rig_watch(real.detector, Listed(real.healthy))  # any compiled code is cached while there is room

    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        found = rig_watch(real.detector, source("watch"), out=tmp_path / "watch")
        with pytest.raises(OSError, match=r"Cannot write .* What was written before is kept"):
            rig_record(source("record"), tmp_path / "record")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found["alarms"] and "Cannot write" in found["recording_error"]
    for name in ("watch", "record"):
        kept = limphome.read(tmp_path / name)
        assert not kept.losses
        assert np.array_equal(kept.channel("X").values, real.damaged[: len(kept.channel("X").values), 0])


def test_a_speed_that_was_not_learnt_is_not_judged_in_the_view_the_table_or_the_exit_status(real, monkeypatch):
    doubled = limphome.read(real.damaged_file.with_name("pwm50-3.csv.gz")).resample("XYZ", RATE_HZ)[1].T[::2]
    fast = doubled[: 6 * RATE_HZ]
    session = Session(Listed(np.vstack([real.healthy, fast])), SourceOptions(), load_detector(real.detector), None)
    assert session.run(math.inf, ())["targets"]["propeller"]["state"] == "not judged"
    with (console := Console(width=160)).capture() as shown:
        console.print(view(session, 160))
    assert re.search(r"not judged for \d\d% of the time; just now, its shaft speed was far", shown.get())

    monkeypatch.setattr("limphome.cli.rig._typed_lines", tuple)
    monkeypatch.setattr("limphome.api.rig.Session", lambda *_: SimpleNamespace(run=lambda *_: session.summary()))
    done = CliRunner().invoke(app, ["rig", "watch", str(real.detector), "udp:1", "--out", str(real.detector.parent)])
    assert done.exit_code == 2 and re.search(r"not judged +\d\d%, mostly as its shaft speed", done.stdout)


@pytest.mark.parametrize(
    ("spoil", "fault"), [(lambda values: values * 0 + 3, "frozen"), (lambda values: values.clip(-400, 400), "clipped")]
)
def test_a_frozen_or_clipped_sensor_is_neither_healthy_nor_a_broken_propeller(real, spoil, fault):
    found = rig_watch(real.detector, Listed(np.vstack([real.healthy[: 4 * RATE_HZ], spoil(real.damaged)])))
    assert found["alarms"] == []
    assert found["targets"]["propeller"]["state"] == f"sensor {fault}"
    assert "missing, flat or clipped" in found["unjudged_parts"][0]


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


def test_a_sender_at_another_rate_is_refused_and_its_samples_are_kept(real, tmp_path, arrive_at):
    arrive_at(800)
    with pytest.raises(InputError, match="runs at 800 Hz, not the 1600 Hz"):
        rig_watch(real.detector, Listed(real.healthy, rate_hz=None), out=tmp_path)
    assert np.array_equal(limphome.read(tmp_path).channel("X").values[:3000], real.healthy[:3000, 0])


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
        wait_for(lambda: has_noted(events, '"alarm"'))
        yield "baseline 25"

    found = rig_watch(real.detector, Changed(new), out=tmp_path, commands=typed())
    assert len(found["alarms"]) == 1
    assert found["targets"]["propeller"]["state"] != "damaged"
    again = rig_watch(found["new_detector"], Listed(real.damaged))
    assert again["alarms"] == [] and again["targets"]["propeller"]["state"] == "healthy"


def run_in_lockstep(real, tmp_path, rows, before_tick=lambda clock: None):
    """Two seconds of the rows (time, X, Y, Z) come before the run, and a tenth of a second before each tick.

    Returns the scenario file, the scores and the commands. The run is stopped by a signal when the rows end.
    """
    pieces, wait, received = np.split(rows, range(2 * RATE_HZ, len(rows), RATE_HZ // 10)), WallClock.wait, bytearray()

    def feed(clock):
        received.extend(port.read(0))
        if clock.batch.ticks + 1 == len(pieces):
            signal.raise_signal(signal.SIGTERM)
            return wait(clock)
        before_tick(clock)
        sending.result()
        send(port, encode_lines(piece := pieces[clock.batch.ticks + 1]))
        until = round(piece[-1, 0] * RATE_HZ)
        wait_for(lambda: clock._take_samples() or clock.monitors[0].stream.samples > until)
        return wait(clock)

    with closing(PseudoTerminal(None)) as port, pytest.MonkeyPatch.context() as patch:
        patch.setattr(WallClock, "wait", feed)
        scenario = tmp_path / "rig.toml"
        scenario.write_text(SCENARIO.format(port=port.address, detector=real.detector))
        sending = ThreadPoolExecutor().submit(send, port, encode_lines(pieces[0]))
        live = limphome.run(scenario, out=tmp_path / "live")
    return scenario, live, frames.FrameParser()(bytes(received))


def timed(values):
    return np.c_[np.arange(len(values)) / RATE_HZ, values]


def test_a_damaged_propeller_makes_the_boat_reallocate_and_the_run_replays(real, tmp_path):
    def stall(clock):
        if clock.monitors[0].stream.samples == 6 * RATE_HZ:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(sensor, "SILENCE_S", 0.01)
                wait_for(lambda: clock._take_samples() or clock._sensors[0].journal.faults)
            clock.tick_done()

    values = np.vstack([real.healthy[: 3 * RATE_HZ], real.damaged[: 3 * RATE_HZ], real.healthy[:RATE_HZ]])
    scenario, result, commands = run_in_lockstep(real, tmp_path, timed(values), stall)
    live = result.scores["aided"]
    (alarm,) = live["alarms"]
    assert (alarm["target"], alarm["detector"]) == ("port", "orders (rig)")
    assert live["sensor_faults"] == 1 and live["latency_p99_ms"] > 0 and live["unjudged_parts"] == []

    samples = np.array([each.number for each in commands])
    timeouts_ms, port_side, starboard = np.vstack([each.values for each in commands]).T
    found = limphome.detect(real.detector, tmp_path / "live/rig/port.csv").each[0].alarms[0]
    after = samples > found.t_s * RATE_HZ
    assert port_side[~after].max() == 2000 and not port_side[after].any() and starboard[after].any()
    assert samples[-1] > 6 * RATE_HZ and not starboard[samples > 6 * RATE_HZ].any(), "neutral after a stall"
    assert set(timeouts_ms) == {400} and np.abs(starboard).max() == 2000

    replayed = limphome.run(scenario, {"rig.replay": str(tmp_path / "live")})
    again, track = replayed.scores["aided"], limphome.read(tmp_path / "live/trace.parquet")
    assert again == {key: live[key] for key in again}
    for name in ("true.north_m", "true.east_m"):
        assert np.array_equal(replayed.trace[name].to_numpy(), track.channel(name).values)


def test_a_loop_counts_its_own_losses_and_tells_of_a_sensor_on_another_scale(real, tmp_path):
    rows = np.delete(timed(real.healthy[: 6 * RATE_HZ] / 256), [3, 4, 5, 3 * RATE_HZ], axis=0)
    scenario, live, _ = run_in_lockstep(real, tmp_path, rows)
    again = limphome.run(scenario, {"rig.replay": str(tmp_path / "live")})
    assert live.scores["aided"]["dropped_samples"] == again.scores["aided"]["dropped_samples"] == 1
    (sentence,) = live.scores["aided"]["unjudged_parts"]
    assert "'port' was not judged for 100% of the time" in sentence and "level was far from any" in sentence
    assert again.scores["aided"]["unjudged_parts"] == [sentence]
    assert "level was far from any" in (tmp_path / "live/report.html").read_text(encoding="utf-8")


def test_each_of_two_sensors_speaks_for_its_own_thruster(real, tmp_path, monkeypatch):
    sources = dict.fromkeys(("udp:1", "udp:2"))
    monkeypatch.setattr("limphome.hil.rig.wall_clock.source_at", lambda address, *_: sources[address])

    def once_all_has_come(clock):
        wait_for(lambda: clock._take_samples() or all(each.has_ended for each in clock._sensors))
        return True

    monkeypatch.setattr(WallClock, "wait", once_all_has_come)
    sensors = [
        {"source": source, "detector": str(real.detector), "target": target}
        for source, target in zip(sources, ("port", "starboard"), strict=True)
    ]
    for seconds, unjudged in ((0.5, []), (10, ["udp:1: 'port'"])):  # the second run outlasts its sensors
        sources |= {"udp:1": Listed(real.healthy), "udp:2": Listed(real.damaged)}
        result = limphome.run("usv-healthy", {"rig.sensors": sensors, "duration_s": seconds, "detector": "none"})
        scores = result.scores[result.scenario.judged_variant]
        assert [each["target"] for each in scores["alarms"]] == ["starboard"]
        assert [each.partition(" was")[0] for each in scores["unjudged_parts"]] == unjudged


def test_acting_is_left_to_companion_mode(real, monkeypatch):
    from limphome.hil.mavlink import companion

    monkeypatch.setattr(
        companion,
        "watch",
        lambda detector, address, **options: {"alarms": [address, options["act"]], "unjudged_parts": []},
    )
    assert rig_watch(real.detector, "mavlink:udp:14550", act=True)["alarms"] == ["udp:14550", True]
    with pytest.raises(InputError, match="Only a vehicle"):
        rig_watch(real.detector, "udp:14550", act=True)


def test_play_gives_its_header_to_each_program_that_opens_the_port(monkeypatch):
    port, texts = PseudoTerminal(None), []
    monkeypatch.setattr(player, "_open", lambda to: port)
    (program := SerialLink(port.address.removeprefix("serial:"))).open()

    def blocks(repeat, speed):
        for number in (0, 2):
            yield Block(np.full((1, 1), number), np.array([number]))
            texts.append(bytearray())
            wait_for(lambda: texts[-1].extend(program.read()) or texts[-1].count(b"\n") == 2)
            program.close()
            yield Block(np.ones((1, 1)), np.array([number + 1]))
            program.open()
        program.close()

    playback = SimpleNamespace(columns=["X"], rate_hz=100, values=np.ones((4, 1)), blocks=blocks)
    played = player.play(playback, "pty", "text", seconds=1, repeat=False, timed=False, speed=1)
    assert texts == [b"X\n0\n", b"X\n2\n"] and (played["samples"], played["dropped_samples"]) == (2, 2)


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
    noted = []

    def spy(session, width):
        noted.extend(session.sensor.journal.of_kind("baseline"))
        return view(session, width)

    monkeypatch.setattr("limphome.hil.rig.monitoring.display.view", spy)
    rig_watch(real.detector, Gated(real.damaged, lambda: noted, first=5), out=tmp_path, commands=["baseline soon"])
    *_, frame, after = re.split("\x1b[78]", capsys.readouterr().err)
    assert frame.count("\n") == 22 and "give its seconds" in frame
    assert "Moved the earlier recording.csv" in after


def test_a_mistake_in_the_rig_is_told_before_anything_is_simulated(real, monkeypatch):
    monkeypatch.setattr("limphome.simulation.batches.run_loop", None)
    sensors = [{"source": "serial:port", "detector": str(real.detector), "target": "port", "rate_hz": 1e6}]
    with pytest.raises(InputError, match="at most 192000 Hz"):
        limphome.run("usv-port-propeller", {"rig.sensors": sensors})
