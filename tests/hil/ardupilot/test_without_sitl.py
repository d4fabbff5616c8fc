"""All that can be tested with no ArduPilot binary: the JSON backend, the mixer, parameters, processes and downloads."""

import functools
import http.server
import json
import math
import os
import socket
import struct
import sys
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import limphome
from limphome.api.sitl import install_sitl
from limphome.core.errors import InputError
from limphome.hil.ardupilot import assembly, binaries, json_backend, mission, sim_faults
from limphome.hil.ardupilot.fault_schedule import FaultSchedule
from limphome.hil.ardupilot.mapping import mapping_of
from limphome.hil.ardupilot.parameters import parameter_text, read_parameters
from limphome.hil.ardupilot.servos import ServoMixer, completed_wiring
from limphome.hil.mavlink.station import LinkError
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.kinds import KINDS
from limphome.simulation.monitors import MonitorBank

UNWATCHED = {"controller": "ardupilot", "detector": "none", "variants": ["unaided"], "require": {}}
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="SITL's official builds are for Linux")


def servo_packet(count, first_us=1500, channels=16):
    return struct.pack(
        f"<HHI{channels}H", {16: 18458, 32: 29569}[channels], 400, count, first_us, *[0] * (channels - 1)
    )


def commands_at(vehicle, pulses_us):
    return ServoMixer(vehicle, completed_wiring(vehicle, {})).commands(np.array([*pulses_us, *[0] * 12], np.uint16))


def exchange(states, packets):
    """The replies that these packets get, and the pulses at the end."""
    with closing(json_backend.JsonBackend(lambda: None)) as physics, socket.socket(type=socket.SOCK_DGRAM) as sitl:
        sitl.connect(("127.0.0.1", physics.port))
        for packet in packets:
            sitl.send(packet)
        physics.wait_for_sitl()
        physics.exchange(states)
        return [sitl.recv(4096) for _ in states], physics.pulses_us


@given(arrays(float, (1, json_backend.STATE_SIZE), elements=st.floats(-1e6, 1e6)))
def test_a_state_is_json_in_the_form_that_sitl_parses(states):
    [reply], _ = exchange(states, [servo_packet(0), servo_packet(1)])
    assert reply[:1] == reply[-1:] == b"\n" and b" " not in reply
    state = json.loads(reply)
    assert list(state) == ["timestamp", "imu", "position", "velocity", "quaternion", "airspeed"]
    motion = [*state["imu"]["gyro"], *state["imu"]["accel_body"], *state["position"], *state["velocity"]]
    assert [state["timestamp"], *motion, *state["quaternion"], state["airspeed"]] == pytest.approx(states[0], abs=6e-4)


def test_a_dead_or_wild_reading_is_still_json():
    states = np.array([[1.0, math.nan, math.inf, -1e300, *[-9.9e8] * 14]])
    [reply], _ = exchange(states, [servo_packet(0), servo_packet(1)])
    assert json.loads(reply)["imu"]["gyro"] == [0, 0, 0]


@pytest.mark.parametrize("channels", [16, 32])
def test_a_repeated_frame_does_not_move_the_physics_on(channels):
    states = np.zeros((2, json_backend.STATE_SIZE))
    states[:, json_backend.TIME] = 1, 2
    replies, pulses_us = exchange(states, [servo_packet(count, 1000 + count, channels) for count in (0, 0, 1, 2)])
    assert [json.loads(each)["timestamp"] for each in replies] == [1, 2]
    assert pulses_us[:2].tolist() == [1002, 0]


def test_another_protocol_is_refused():
    with pytest.raises(LinkError, match="JSON backend"):
        exchange(np.zeros((1, json_backend.STATE_SIZE)), [bytes(40)])


@pytest.mark.parametrize(("output", "moment"), [(0, "roll"), (1, "pitch"), (3, "yaw")])
def test_a_longer_pulse_rolls_right_pitches_up_and_yaws_right(output, moment):
    vehicle, pulses_us = limphome.load_vehicle("ultrastick"), [1500, 1500, 1250, 1500]
    pulses_us[output] = 1750
    throttle, *angles_rad = commands_at(vehicle, pulses_us)
    moved = [(each, angle) for each, angle in zip(vehicle.surfaces, angles_rad, strict=True) if angle]
    assert throttle == 0.25 and len(moved) == (2 if moment == "roll" else 1)
    assert all(getattr(each, moment) * angle > 0 and abs(angle) == math.radians(12.5) for each, angle in moved)


@given(st.lists(st.sampled_from([0, 900, 1000, 1499, 1500, 1777, 2000, 2200]), min_size=4, max_size=4))
def test_commands_stay_within_their_limits(pulses_us):
    for vehicle in map(limphome.load_vehicle, ["ultrastick", "usv-3m", "otter"]):
        commands = commands_at(vehicle, pulses_us)
        assert all(part.low <= each <= part.high for part, each in zip(vehicle.actuators, commands, strict=True))
        assert not any(commands_at(vehicle, [0, 0, 0, 0]))


def test_a_quarter_pulse_is_a_quarter_of_the_thrust():
    commands = commands_at(limphome.load_vehicle("usv-3m"), [1625, 2000, 1000, 0])
    assert np.array(commands) * 60 / math.tau == pytest.approx([750, -1200, 1500])


def test_a_mission_is_uploaded_as_its_own_items(tmp_path):
    rows = ["0 16 0 0 0 0 47 8 500", "0 19 30 0 -1 0 47.01 8 580", "2 206 25 0 0 0 0 0 0", "10 16 0 9 0 0 47 8.01 60"]
    lines = [f"{number} 0 {row} 1" for number, row in enumerate([*rows, "0 177 1 -1 0 0 0 0 0"])]
    (tmp_path / "a.waypoints").write_text("\n".join(["QGC WPL 110", *lines]))
    scenario = limphome.load_scenario("plane-healthy", {"route": {"file": str(tmp_path / "a.waypoints")}})
    *run_up, loiter, camera, waypoint, jump = mission.mission_for(scenario, mission.Origin(47, 9))
    assert loiter[:4] == pytest.approx((19, 47.01, 9, 80)) and loiter[4:] == ((30, 0, -1, 0), 3, 1)
    assert (camera.command, camera.parameters[0]) == (206, 25)
    assert waypoint[:4] == pytest.approx((16, 47, 9.01, 60)) and (waypoint.frame, waypoint.parameters[1]) == (3, 9)
    assert jump.parameters[:2] == (len(run_up), -1)


@pytest.mark.parametrize(
    ("name", "route"),
    [
        (
            "plane-healthy",
            {
                "waypoints_m": [[0, 0, 0], [500, 0, 60], [500, 400, 90], [0, 400, 60], [-500, 0, 40], [0, 0, 0]],
                "takeoff_height_m": 25,
                "at": [
                    {"waypoint": 1, "loiter_s": 30, "anticlockwise": True, "speed_mps": 20},
                    {"waypoint": 2, "loiter_to_altitude": True, "loiter_radius_m": 90},
                    {"waypoint": 3, "loiter_turns": 2, "jump_to": 2, "repeats": 2},
                    {"waypoint": 4, "acceptance_radius_m": 15},
                    {"waypoint": 5, "land": True},
                ],
            },
        ),
        (
            "usv-healthy",
            {
                "waypoints_m": [[0, 0], [50, 0], [50, 40], [0, 40], [0, 80]],
                "at": [
                    {"waypoint": 1, "hold_s": 20, "speed_mps": 1.5},
                    {"waypoint": 3, "loiter_turns": 1, "loiter_radius_m": 9},
                    {"waypoint": 4, "hold_s": "forever"},
                ],
            },
        ),
    ],
)
def test_a_route_is_uploaded_as_items_that_mean_the_same(name, route, tmp_path):
    scenario = limphome.load_scenario(name, {f"route.{key}": value for key, value in route.items()})
    lines = [
        " ".join(map(str, [number, 0, int(each.frame), int(each.command), *each.parameters, *each[1:4], 1]))
        for number, each in enumerate(mission.mission_for(scenario, mission.DEFAULT_ORIGIN))
    ]
    (tmp_path / "a.waypoints").write_text("\n".join(["QGC WPL 110", *lines]))
    read_back = limphome.load_scenario(name, {"route.file": str(tmp_path / "a.waypoints")}).route.legs
    for field in set(read_back.dtype.names) - {"number"}:
        np.testing.assert_allclose(read_back[field], scenario.route.legs[field], atol=0.01, err_msg=field)


def test_the_mission_takes_off_behind_the_route_and_runs_out_past_it():
    scenario = limphome.load_scenario("plane-healthy", {"route.waypoints_m": [[0, 0, 100], [0, 500, 80]]})
    items = mission.mission_for(scenario, mission.DEFAULT_ORIGIN)
    assert [(each.command, each.altitude_m) for each in items[1:]] == [(22, 10), *[(16, 100)] * 2, *[(16, 80)] * 2]
    north_m, east_m = np.transpose(
        [mission.DEFAULT_ORIGIN.metres_to(*each[1:3]) for each in items if each.command == 16]
    )
    assert np.abs(north_m).max() < 0.01 and (np.diff(east_m) > 100).all()
    assert east_m[2:4] == pytest.approx([0, 500], abs=0.01)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("plane-healthy", {"vehicle.airframe.mass_kg": 2.4, "vehicle.surfaces.0.travel_deg": 15}),
        ("usv-healthy", {"vehicle.hull.mass_kg": 150, "vehicle.thrusters.0.max_rpm": 1400}),
    ],
)
def test_ardupilot_is_told_only_of_the_nominal_vehicle(name, change):
    def sides(overrides):
        scenario = limphome.load_scenario(name, UNWATCHED | overrides)
        batch = Batch([Job(scenario, "unaided")], RunOptions())
        plant, _ = assembly.plant_and_controller(batch, MonitorBank(batch, []))
        plant.pulses_us = lambda: np.full(16, 1800, np.uint16)
        told = plant.parameters.values, mission.mission_for(scenario, plant.origin), plant.commands().tolist()
        return told, plant.run["plant"].tobytes()

    (told_of_file, filed), (told, true) = sides({}), sides(change)
    assert told == told_of_file and true != filed


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_brings_a_whole_mapping(kind):
    mapping = mapping_of(kind)
    assert mapping.firmware in binaries.PROGRAMS and mapping.physics.keys() == {"limphome", "ardupilot"}
    assert {*mapping.own_faults} <= sim_faults.FAULTS.keys()
    wired = {name: output for output, name in enumerate(mapping.functions) if name in mapping.own_faults}
    assert wired and wired.items() <= sim_faults.OUTPUTS.items()


def test_parameter_files_of_each_tool_are_read(tmp_path):
    text = "\ufeff#NOTE: 2 lines\r\nWP_RADIUS,40\r\nnavl1_period\t12.5 # why\n"
    text += "1\t1\tTHR_MAX\t80\t2\nLOG_BITMASK=0xFF @READONLY\n"
    (tmp_path / "a.parm").write_text(text, encoding="utf-8")
    assert read_parameters(tmp_path / "a.parm") == {
        "WP_RADIUS": 40,
        "NAVL1_PERIOD": 12.5,
        "THR_MAX": 80,
        "LOG_BITMASK": 255,
    }


@pytest.mark.parametrize("line", ["WP_RADIUS", "NAVL1_PERIOD,12,5", "THR_MAX nan", "LONG" * 9 + " 1", "5 5"])
def test_a_bad_parameter_line_is_named(tmp_path, line):
    (tmp_path / "a.parm").write_text(f"THR_MIN 0\n{line}\n")
    with pytest.raises(InputError, match=r"a\.parm: line 2"):
        read_parameters(tmp_path / "a.parm")


@given(
    st.dictionaries(st.text("AZ09_", max_size=15).map("P".__add__), st.floats(-(2**30), 2**30, width=32), min_size=1)
)
def test_parameters_survive_a_file(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "round-trip.parm"
    path.write_text(parameter_text(values))
    assert read_parameters(path) == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "overrides", "complaint"),
    [
        ("plane-aileron-stuck", {}, "moves left_aileron and right_aileron as one"),
        ("plane-engine-loss", {"faults.0.ramp_s": 3}, "cannot make this 'dead' fault of 'engine' with a ramp"),
        ("plane-rudder-stuck", {"faults.0.kind": "floating"}, "cannot make this 'floating'"),
        ("usv-bow-dead", {}, "cannot make this 'dead' fault of 'bow'"),
    ],
)
def test_ardupilots_own_models_refuse_what_they_cannot_have(name, overrides, complaint):
    with pytest.raises(InputError, match=complaint):
        FaultSchedule(Job(limphome.load_scenario(name, overrides), "unaided"))


@pytest.fixture
def no_binary(monkeypatch, tmp_path):
    monkeypatch.delenv("LIMPHOME_ARDUROVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "on-path"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def program(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{body}")
    path.chmod(0o755)
    return path


@needs_linux
def test_the_binary_comes_from_its_variable_then_from_path(no_binary, monkeypatch, tmp_path):
    with pytest.raises(InputError, match=r"limphome sitl install rover.*PATH.*LIMPHOME_ARDUROVER"):
        limphome.run("usv-healthy", UNWATCHED)
    assert program(tmp_path / "on-path" / "ardurover", "") == binaries.find_binary("rover")
    monkeypatch.setenv("LIMPHOME_ARDUROVER", str(tmp_path / "own"))
    with pytest.raises(InputError, match="not a program"):
        binaries.find_binary("rover")
    assert program(tmp_path / "own", "") == binaries.find_binary("rover")


@needs_linux
@pytest.mark.parametrize(
    ("ending", "patience_s", "complaint"),
    [("os.abort()", 600, "ended with SIGABRT"), ("time.sleep(600)", 0.25, "has hung")],
)
def test_a_crash_or_a_hang_is_reported_with_the_output_and_leaves_the_log(
    monkeypatch, tmp_path, ending, patience_s, complaint
):
    def wait_once_it_has_printed(backend, wait=json_backend.JsonBackend.wait_for_sitl):
        printed.read_text()
        wait(backend)

    os.mkfifo(printed := tmp_path / "printed")
    body = "import os, sys, time\nos.mkdir('logs')\nopen('logs/1.BIN', 'w').write(str(os.getpid()))\n"
    body += f"print(*sys.argv[1:], flush=True)\nopen({str(printed)!r}, 'w').close()\n{ending}"
    monkeypatch.setenv("LIMPHOME_ARDUROVER", str(program(tmp_path / "ardurover", body)))
    monkeypatch.setattr(json_backend, "PATIENCE_S", patience_s)
    monkeypatch.setattr(json_backend.JsonBackend, "wait_for_sitl", wait_once_it_has_printed)
    with pytest.raises(LinkError, match=f"(?s){complaint}.*--serial0=tcpclient:127.0.0.1:") as error:
        limphome.run("usv-healthy", UNWATCHED, out=tmp_path / "results")
    assert str(error.value).count("=none") == 6
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "results" / "unaided.BIN").read_text()), 0)


@needs_linux
def test_the_wiring_cannot_be_overridden(monkeypatch, tmp_path):
    monkeypatch.setenv("LIMPHOME_ARDUROVER", str(program(tmp_path / "ardurover", "")))
    with pytest.raises(InputError, match="needs AHRS_EKF_TYPE = 3"):
        limphome.run("usv-healthy", UNWATCHED | {"ardupilot.parameters.AHRS_EKF_TYPE": 10})


@pytest.fixture
def firmware_server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, destination):
            destination.write(source.read(6 if "beta" in self.path else -1))

    builds = {
        "stable": b"\x7fELF new",
        "stable-4.5.7": b"\x7fELF old",
        "beta": b"\x7fELF cut short",
        "latest": b"<html>",
    }
    for release, content in builds.items():
        path = tmp_path / "site" / "Rover" / release / "SITL_x86_64_linux_gnu" / "ardurover"
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.skipif(os.uname()[::4] != ("Linux", "x86_64"), reason="SITL's official builds are for Linux on x86-64")
class TestInstall:
    def test_it_is_found_afterwards_and_the_earlier_one_is_kept(self, no_binary, firmware_server, limphome_command):
        install_sitl("rover", release="4.5.7", server=firmware_server)
        done = limphome_command("sitl", "install", "rover", "--server", firmware_server, "--json")
        found = binaries.find_binary("rover")
        assert (json.loads(done.stdout)["file"], found.read_bytes()) == (str(found), b"\x7fELF new")
        assert (found.parent / "earlier" / "1" / "ardurover").read_bytes() == b"\x7fELF old"

    @pytest.mark.parametrize(("release", "complaint"), [("beta", "broke off"), ("latest", "not a Linux"), ("9", "404")])
    def test_a_bad_download_leaves_nothing(self, firmware_server, tmp_path, release, complaint):
        with pytest.raises(InputError, match=complaint):
            install_sitl("rover", release=release, server=firmware_server, out=tmp_path / "bin")
        assert list((tmp_path / "bin").iterdir()) == []
