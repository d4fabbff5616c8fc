"""Real ArduPlane and ArduRover. What they did is read back from their own logs."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome.core.errors import InputError
from limphome.hil.ardupilot import calibration, process
from limphome.hil.ardupilot.binaries import find_binary
from limphome.hil.ardupilot.parameters import accelerometers, parameter_text, read_parameters
from limphome.hil.ardupilot.plant import LOG_LAG_S
from limphome.hil.mavlink.link import connect, mavutil
from limphome.hil.mavlink.station import LinkError, Station

pytestmark = pytest.mark.sitl

LOW_ROUTE = {"route.waypoints_m": [[0, 0, 40], [900, 0, 40]], "route.landing_sites_m": [[250, 80]]}
HIGH_ROUTE = {"route": limphome.load_scenario("plane-engine-loss").settings["route"], "faults.0.at_s": 30}
SHORT_COURSE = {"route.waypoints_m": [[0, 0], [30, 0], [30, 25]]}
OWN = {"ardupilot.physics": "ardupilot", "ardupilot.speedup": 50}


def binary(firmware):
    try:
        return find_binary(firmware)
    except InputError as error:
        pytest.skip(str(error))


def fly(name, *variants, out=None, **settings):
    is_plane = name.startswith("plane")
    binary("plane" if is_plane else "rover")
    common = {"controller": "ardupilot", "variants": list(variants), "require": {}, "detector": "none"}
    onset = {} if "healthy" in name else {"faults.0.at_s": 10}
    return limphome.run(name, common | (LOW_ROUTE if is_plane else SHORT_COURSE) | onset | settings, out=out)


def logged(path, kind):
    log = mavutil().mavlink_connection(str(path))
    return list(iter(lambda: log.recv_match(type=kind), None))


def test_arduplane_takes_off_with_its_checks_on_and_flies_the_route(tmp_path):
    (tmp_path / "own.parm").write_text("ROLL_LIMIT_DEG,33\n")
    result = fly("plane-healthy", "healthy", out=tmp_path, **{"ardupilot.parameter_file": tmp_path / "own.parm"})
    scores = result.scores["healthy"]
    assert scores["completed"] and scores["cross_track_rms_m"] < 2 and scores["height_rms_m"] < 3
    assert scores["firmware"].startswith("ArduPlane 4.")
    parameters = {each.Name: each.Value for each in logged(tmp_path / "healthy.BIN", "PARM")}
    assert parameters["ROLL_LIMIT_DEG"] == 33
    assert parameters.get("ARMING_CHECK", 1) == 1 and parameters.get("ARMING_SKIPCHK", 0) == 0
    told_s = logged(tmp_path / "healthy.tlog", "ATTITUDE")[-1].time_boot_ms / 1e3 - LOG_LAG_S
    assert logged(tmp_path / "healthy.BIN", "ATT")[-1].TimeUS / 1e6 >= told_s
    # What the detectors get is what a reader finds in the .tlog.
    log = limphome.read(tmp_path / "healthy.tlog")
    for name in ("pitch_rate_radps", "specific_force_z_mps2", "magnetic_x_t"):
        fed, kept = result.trace[name][100:-100:50].to_numpy(), log.channel(name).values
        assert np.abs(fed[:, None] - kept).min(axis=1).max() <= 1e-5 * np.abs(kept).max(), name


def test_the_detector_takes_a_stuck_rudder_off_ardupilots_hands(monkeypatch, tmp_path):
    monkeypatch.setattr(calibration, "FLIGHTS", 14)
    stock, aided = fly("plane-rudder-stuck", "unaided", "aided", detector="residual", out=tmp_path).scores.values()
    assert aided["isolated"] and aided["detection_delay_s"] <= 2 and aided["false_alarms"] == 0
    assert aided["cross_track_rms_m"] < stock["cross_track_rms_m"] / 2
    said = " ".join(each.Message for each in logged(tmp_path / "aided.BIN", "MSG"))
    assert "limphome: rudder stuck" in said and "limphome: taking over the servos" in said
    for log in ("aided.BIN", "aided.tlog"):
        [found] = limphome.detect(tmp_path / "aided.residual.detector", tmp_path / log).each
        start_s = limphome.read(tmp_path / log).channel("watched.airspeed_mps").t_s[0]
        again = [(round(each.t_s - start_s, 2), each.target, each.condition.name.lower()) for each in found.alarms]
        assert again == [(round(each["t_s"], 2), each["target"], each["condition"]) for each in aided["alarms"]]


def test_a_whole_dump_flies_by_its_own_servos_and_its_log_flies_again(tmp_path):
    wing = {
        "SERVO1_FUNCTION": 0,
        "SERVO2_FUNCTION": 70,
        "SERVO3_FUNCTION": 33,
        "SERVO5_FUNCTION": 77,
        "THR_FAILSAFE": 1,
    }
    wing |= {"SERVO6_FUNCTION": 78, "SERVO6_REVERSED": 1, "SERVO5_MIN": 1150, "SERVO5_TRIM": 1440, "LIM_ROLL_CD": 4000}
    board = {"AHRS_ORIENTATION": 8, "INS_ACCOFFS_X": 2, "SERIAL3_PROTOCOL": 23, "TKOFF_THR_MINACC": 15, "TRIM_AUTO": 0}
    (tmp_path / "wing.param").write_text(parameter_text(wing | board))
    settings = {"vehicle": "x8", "route.speed_mps": 18, "ardupilot.parameter_file": tmp_path / "wing.param"}
    scores = fly("plane-healthy", "healthy", out=tmp_path, **settings).scores["healthy"]
    assert scores["completed"] and scores["cross_track_rms_m"] < 2 and scores["height_rms_m"] < 3
    set_aside = {name for each in scores["parameters_set_aside"] for name in each["names"]}
    assert set_aside == {*board, "SERVO1_FUNCTION", "SERVO3_FUNCTION"}
    assert "TKOFF_THR_MINACC" in (tmp_path / "report.html").read_text()
    for log in (tmp_path / "healthy.BIN", tmp_path / "healthy.tlog"):
        assert read_parameters(log).items() >= {"ROLL_LIMIT_DEG": 40, "SERVO5_TRIM": 1440, "THR_FAILSAFE": 1}.items()
    again = {"controller": "ardupilot", "detector": "none", "route.file": log, "ardupilot.parameter_file": log}
    assert limphome.run_batch([limphome.load_scenario("plane-healthy", settings | again)], "healthy")[0]["completed"]


def test_a_bad_tune_turns_red():
    folder, settings = Path(__file__).parents[3] / "examples" / "ardupilot", {"ardupilot.binary": binary("plane")}
    good, bad = ({"ardupilot.parameter_file": folder / name} for name in ("gentle.parm", "twitchy.parm"))
    comparison = limphome.compare(good, bad, scenario=folder / "tune.toml", runs=1, overrides=settings, workers=1)
    assert "actuator_activity_per_s" in [each["score"] for each in comparison["regressions"]]
    assert all(firmware.startswith("ArduPlane 4.") for [firmware] in comparison["firmware"])


@pytest.mark.parametrize("sensor", ["gyro", "accelerometer"])
def test_the_ekf_is_helped_to_learn_an_inertial_bias(sensor):
    faults = [{"target": sensor, "kind": "bias", "at_s": 5}]
    corner = {"route.waypoints_m": [[0, 0, 80], [400, 0, 80], [400, 400, 80]]}
    stock, aided = fly("plane-healthy", "unaided", "oracle", faults=faults, **corner).scores.values()
    assert aided["completed"] and (stock["crashed"] or aided["cross_track_rms_m"] < stock["cross_track_rms_m"] / 2)


def test_responses_are_undone_to_the_users_own_values(tmp_path):
    faults = [
        {"target": "pitot", "kind": "blocked", "at_s": 2, "end_s": 5},
        {"target": "rudder", "kind": "stuck", "angle_deg": 4, "at_s": 7, "end_s": 12},
    ]
    settings = {"faults": faults, "ardupilot.parameters.RLL_RATE_IMAX": 0.5}
    result = fly("plane-healthy", "oracle", out=tmp_path, **settings)
    records = logged(tmp_path / "oracle.BIN", "PARM")
    for name, usual in (("ARSPD_USE", 1), ("RLL_RATE_IMAX", 0.5)):
        assert [value for value, _ in groupby(each.Value for each in records if each.Name == name)] == [usual, 0, usual]
    assert "limphome is handing the servos back" in [text for _, text in result.outcomes["oracle"].events]
    assert result.trace["airspeed_mps"][-500:].mean() == pytest.approx(17, abs=0.5)


def test_ardurover_flies_its_own_boat_only_where_it_has_one():
    try:
        scores = fly("usv-healthy", "healthy", vehicle="otter", **OWN).scores["healthy"]
    except LinkError as error:
        assert "ArduRover 4.5" in str(error) and "that needs 4.6" in str(error)
    else:
        assert scores["completed"] and not scores["firmware"].startswith("ArduRover 4.5")


def test_with_a_stuck_elevator_it_keeps_to_ardupilots_route_and_height():
    corner = {"route.waypoints_m": [[0, 0, 80], [400, 0, 80], [400, 400, 80]]}
    stock, aided = fly("plane-elevator-stuck", "unaided", "oracle", **corner).scores.values()
    assert aided["completed"] and aided["height_rms_m"] < stock["height_rms_m"] / 2


def test_limited_to_mavlink_the_ailerons_still_move_as_a_pair():
    result = fly("plane-aileron-stuck", "oracle", **{"ardupilot.response": "mavlink"})
    assert (result.trace["left_aileron.command_rad"] == -result.trace["right_aileron.command_rad"]).all()
    assert result.trace["true.left_aileron.position_rad"][-1] == pytest.approx(np.radians(20))
    assert "limphome is mixing in the rudder" in [text for _, text in result.outcomes["oracle"].events]


@pytest.mark.parametrize("physics", [{}, OWN | HIGH_ROUTE], ids=["ours", "its own"])
def test_without_an_engine_it_is_guided_to_the_landing_site(physics):
    stock, aided = fly("plane-engine-loss", "unaided", "oracle", **physics).scores.values()
    assert aided["touchdown_miss_m"] < 50 < stock["touchdown_miss_m"]


def test_a_damaged_propeller_is_detected_and_throttled_back(tmp_path):
    result = fly("plane-propeller", "aided", detector="orders", out=tmp_path)
    limits = [each.Value for each in logged(tmp_path / "aided.BIN", "PARM") if each.Name == "THR_MAX"]
    assert result.scores["aided"]["detection_delay_s"] <= 2 and limits[-1] < limits[0]
    assert result.trace.filter(result.trace["t_s"] > 14)["engine.throttle_command"].max() <= limits[-1] / 100 + 0.01


def test_ardurover_is_steered_round_a_dead_bow_thruster():
    stock, aided = fly("usv-bow-dead", "unaided", "aided", detector="orders").scores.values()
    assert aided["completed"] and aided["isolated"] and aided["false_alarms"] == 0
    assert aided["cross_track_rms_m"] < stock["cross_track_rms_m"]


def test_ardurover_steers_by_a_rudder_and_is_helped_when_it_reverses(tmp_path):
    route = {"route.waypoints_m": [[0, 0], [40, 0], [75, 20]], "faults.0.at_s": 40, "duration_s": 200}
    result = fly("kvlcc2-rudder-reversed", "healthy", "unaided", "aided", detector="orders", out=tmp_path, **route)
    healthy, stock, aided = result.scores.values()
    assert healthy["completed"] and healthy["cross_track_rms_m"] < 3
    assert aided["completed"] and aided["isolated"] and not stock["completed"]
    functions = {each.Value for each in logged(tmp_path / "healthy.BIN", "PARM") if each.Name.endswith("_FUNCTION")}
    assert {26, 70} <= functions and not functions & {73, 74}  # steering and throttle, and no skid steering


def test_our_sensor_faults_reach_ardupilot(tmp_path):
    faults = [
        {"target": "barometer", "kind": "bias", "size": 15, "at_s": 2},
        {"target": "magnetometer", "kind": "bias", "size": 30, "channel": "magnetic_z_t", "at_s": 2},
        {"target": "pitot", "kind": "blocked", "at_s": 3},
        {"target": "gps", "kind": "cut", "at_s": 2},
    ]
    trace = fly("plane-healthy", "unaided", faults=faults, duration_s=5, out=tmp_path).trace
    errors = {
        "barometer": trace["altitude_m"] - trace["true.altitude_m"],
        "magnetometer": trace["magnetic_z_t"] * 1e6,
        "pitot": trace["airspeed_mps"] / trace["true.airspeed_mps"],
    }
    steps = {name: each[130] - each[95] for name, each in errors.items()}
    assert (steps["barometer"], steps["magnetometer"]) == pytest.approx((15, 30), rel=0.15)
    assert errors["pitot"][140] > 0.9 and errors["pitot"][-1] < 0.3
    assert [each.fix_type >= 3 for each in logged(tmp_path / "unaided.tlog", "GPS_RAW_INT")[-5::4]] == [True, False]


def test_each_fault_of_its_own_model_shows_in_its_telemetry(tmp_path):
    faults = [
        {"target": "engine", "kind": "propeller_damage", "at_s": 1, "end_s": 4},
        {"target": "rudder", "kind": "stuck", "angle_deg": 5, "at_s": 1},
        {"target": "pitot", "kind": "freeze", "at_s": 1},
        {"target": "magnetometer", "kind": "cut", "at_s": 1},
        {"target": "accelerometer", "kind": "cut", "at_s": 6},
        {"target": "gyro", "kind": "cut", "at_s": 7},
        {"target": "gps", "kind": "cut", "at_s": 7},
    ]
    settings = OWN | {"ardupilot.rc_loss_at_s": 2, "ardupilot.speedup": 10}
    fly("plane-healthy", "unaided", faults=faults, duration_s=10, out=tmp_path, **settings)
    log = limphome.read(tmp_path / "unaided.tlog")
    last = {name: each.values[each.t_s > log.end_s - 2] for name, each in log.channels.items()}
    shaking = log.channel("VIBRATION.vibration_z")
    before, during, after = np.interp(log.end_s - np.array([11, 6.5, 4.5]), shaking.t_s, shaking.values)
    assert during > 1.4 * max(before, after)
    assert set(last["SERVO_OUTPUT_RAW.servo4_raw"]) == {1400}
    assert np.ptp(last["RAW_IMU.xmag"]) == np.ptp(last["RAW_IMU.xgyro"]) == 0
    assert np.abs(last["RAW_IMU.zacc"]).max() < 5 and last["GPS_RAW_INT.fix_type"][-1] < 3
    assert np.ptp([each.Airspeed for each in logged(tmp_path / "unaided.BIN", "ARSP")[-20:]]) < 0.1
    assert "failsafe" in " ".join(each.text.lower() for each in logged(tmp_path / "unaided.tlog", "STATUSTEXT"))


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ({"NO_SUCH_THING": 1}, "did not confirm NO_SUCH_THING"),
        ({"BATT_MONITOR": 4, "BATT_ARM_VOLT": 50}, "(?s)pre-arm.*PreArm: Battery"),
    ],
)
def test_a_start_that_fails_says_why(parameters, complaint):
    with pytest.raises(LinkError, match=complaint):
        fly("usv-healthy", "healthy", **{"ardupilot.parameters": parameters})


def test_runs_in_parallel_do_not_meet():
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: fly("usv-healthy", "healthy", duration_s=20), range(2)))
    north_m = [each.trace["true.north_m"][-1] for each in results]
    assert north_m[0] == pytest.approx(north_m[1], abs=1) and north_m[0] > 12


def sockets_of(pid):
    """(protocol, local address, remote address) in the kernel's hexadecimal."""
    inodes = {each.readlink().name[8:-1] for each in Path(f"/proc/{pid}/fd").iterdir()}
    tables = {name: Path(f"/proc/{pid}/net/{name}").read_text().splitlines() for name in ("tcp", "udp")}
    return [(name, *row[1:3]) for name, lines in tables.items() for row in map(str.split, lines) if row[9] in inodes]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_ground_station_attaches_nothing_listens_and_ctrl_c_cleans_up(tmp_path):
    binary("rover")
    with closing(connect("udp:0")) as link:
        settings = ["controller=ardupilot", "detector=none", "ardupilot.speedup=20"]
        settings.append(f"ardupilot.relay=['udpout:{link.port.getsockname()[1]}']")
        command = [sys.executable, "-m", "limphome", "run", "usv-healthy", *(f"--set={each}" for each in settings)]
        with subprocess.Popen([*command, "--out", tmp_path]) as running:
            try:
                station = Station(link)
                station.until(lambda: station.target and station.mode == "AUTO", 300, "It never set off.")
                assert station.read_parameters("FRAME_CLASS") == {"FRAME_CLASS": 2}
                sitl = int(Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text())
                theirs, ours = sockets_of(sitl), sockets_of(running.pid)
            finally:
                running.send_signal(signal.SIGINT)
    assert [remote[:8] for name, _, remote in theirs if name == "tcp"] == ["0100007F"] * 2
    assert [name for name, _, _ in theirs].count("udp") == 1  # the one from which it calls the physics
    assert [local[:8] for name, local, _ in ours if name == "tcp"] == ["0100007F"] * 4
    with pytest.raises(ProcessLookupError):
        os.kill(sitl, 0)
    assert limphome.read(tmp_path / "healthy.tlog").duration_s > 20
    assert "ArduRover" in " ".join(each.Message for each in logged(tmp_path / "healthy.BIN", "MSG"))


@contextmanager
def users_sitl():
    """ArduPlane on its own model, with a TCP port on loopback that we can call."""
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]

    def bridge():
        with closing(servers[0].accept()[0]) as near, closing(servers[1].accept()[0]) as far, suppress(OSError):
            while True:
                for source, destination in ((near, far), (far, near)):
                    if select.select([source], [], [], 0.002)[0]:
                        if not (data := source.recv(65536)):
                            return
                        destination.sendall(data)

    threading.Thread(target=bridge, daemon=True).start()
    ports = [each.getsockname()[1] for each in servers]
    parameters = accelerometers(2) | {"INS_GYR_CAL": 0, "RC_PROTOCOLS": 2, "THR_FAILSAFE": 0, "ARSPD_USE": 1}
    with process.started(
        binary("plane"), ["--model=plane", "--speedup=20", "--home=47,8,400,0"], parameters, ports[:1], None
    ):
        yield f"tcp:{ports[1]}"


def test_a_sitl_that_is_already_running_flies_the_scenario_and_is_mended(tmp_path):
    with users_sitl() as address:
        settings = {"ardupilot.physics": "ardupilot", "ardupilot.address": address, **HIGH_ROUTE}
        scores = fly("plane-engine-loss", "oracle", out=tmp_path, **settings).scores["oracle"]
    assert scores["touchdown_miss_m"] < 100
    masks = [
        each.param_value
        for each in logged(tmp_path / "oracle.tlog", "PARAM_VALUE")
        if each.param_id == "SIM_ENGINE_FAIL"
    ]
    assert masks[0] == masks[-1] != max(masks)


def test_a_sitl_that_is_already_running_gets_its_own_parameters_back(tmp_path):
    ailerons = [{"target": f"{side}_aileron", "kind": "stuck", "at_s": 30} for side in ("left", "right")]
    with users_sitl() as address:
        settings = {"ardupilot.physics": "ardupilot", "ardupilot.address": address, **HIGH_ROUTE}
        fly("plane-healthy", "oracle", out=tmp_path, faults=ailerons, duration_s=40, **settings)
    values = defaultdict(list)
    for each in logged(tmp_path / "oracle.tlog", "PARAM_VALUE"):
        values[each.param_id].append(each.param_value)
    assert len(set(values["KFF_RDDRMIX"])) > 1
    assert values["KFF_RDDRMIX"][0] == values["KFF_RDDRMIX"][-1]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "plane-healthy",
            ["22 15 0 0 0 0 0 30", "16 0 0 0 0 47.004 8 50", "178 0 20 0 0 0 0 0", "18 1 0 80 1 47.004 8.005 50"],
        ),
        ("usv-healthy", ["16 0 0 0 0 47.0005 8 0", "178 0 1.5 0 0 0 0 0", "16 20 0 0 0 47.0005 8.0007 0"]),
    ],
)
def test_a_mission_is_flown_in_the_order_and_the_time_that_ardupilot_flies_it(name, rows, tmp_path):
    first = 1 + name.startswith("plane")
    rows = ["16 0 0 0 0 47 8 400", *rows, f"177 {first} 1 0 0 0 0 0", "20 0 0 0 0 0 0 0"]
    lines = [f"{number} 0 3 {row} 1" for number, row in enumerate(rows)]
    (tmp_path / "a.waypoints").write_text("\n".join(["QGC WPL 110", *lines]))
    settings = {"route.file": str(tmp_path / "a.waypoints"), "duration_s": 500}
    ours, theirs = (
        fly(name, "healthy", controller=each, **settings).outcomes["healthy"] for each in ("pid", "ardupilot")
    )
    assert ours.scores["completed"] and theirs.scores["completed"]
    numbers = [*range(1, first), *[first, first + 2] * 2, first + 4]
    assert [number for _, number in ours.reached] == [number for _, number in theirs.reached] == numbers
    assert ours.scores["time_s"] == pytest.approx(theirs.scores["time_s"], rel=0.15)
