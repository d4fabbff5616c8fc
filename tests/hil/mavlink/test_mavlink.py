"""The MAVLink exchanges, companion mode and injection, against a scripted vehicle on loopback."""

import json
import math
import signal
import socket
from contextlib import closing, nullcontext
from functools import partialmethod

import numpy as np
import pytest
from typer.testing import CliRunner

import limphome
from limphome.api.sitl import inject
from limphome.cli import app
from limphome.core.errors import InputError
from limphome.detectors import Detector
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition
from limphome.hil.mavlink import station
from limphome.hil.mavlink.link import connect, mavutil
from limphome.hil.mavlink.station import LinkError, Station
from limphome.scenarios.missions import MissionItem

mavlink = mavutil().mavlink
PLANE_AUTO, PLANE_RTL, PLANE_FBWA = 10, 11, 5
ARMED, DISARMED = 129, 1
SIMULATED = {"SIM_SPEEDUP": 1, "SIM_ENGINE_FAIL": 0, "SIM_ENGINE_MUL": 1, "SERVO3_FUNCTION": 70, "ARSPD_USE": 1}


class Vehicle:
    """An armed plane whose bank grows by 0.1 rad a second. Its time passes only while a station waits for it."""

    def __init__(self, parameters, version=0x040700FF, mode=PLANE_AUTO, drops=0, kind=mavlink.MAV_TYPE_FIXED_WING):
        self.parameters, self.version, self.mode, self.drops, self.kind = dict(parameters), version, mode, drops, kind
        self.link, self.received, self.mission, self.ticks = connect("tcpin:0"), [], [], 0
        self.link.mav.srcSystem, self.link.mav.srcComponent = 7, 1
        self.address, self.base_mode, self.script = f"tcp:{self.link.listen.getsockname()[1]}", ARMED, {}
        self.is_on, self._patch = True, pytest.MonkeyPatch()

    def __enter__(self):
        lockstep = partialmethod(Station.__init__, wait=self.tick, clock=lambda: self.ticks / 10)
        self._patch.setattr(Station, "__init__", lockstep)
        return self

    def __exit__(self, *_):
        self._patch.undo()
        self.hang_up()

    def hang_up(self):
        self.take()
        self.is_on = False
        if self.link.port:
            self.link.port.close()
        self.link.listen.close()

    def take(self):
        while self.is_on and (message := self.link.recv_msg()):
            self.received.append(message)
            if len(self.received) > self.drops:
                self.answer(message)

    def tick(self):
        self.ticks += 1
        self.script.get(self.ticks, list)()
        self.take()
        if self.is_on:
            self.link.mav.heartbeat_send(self.kind, 3, self.base_mode, self.mode, 4)
            self.link.mav.attitude_send(50_000 + 100 * self.ticks, self.ticks / 100 % 3, 0, 0, 0, 0, 0)
            self.link.mav.vfr_hud_send(17.0 + self.ticks % 2, 17.0, 0, 55 + self.ticks % 2, 100.0, 0.0)

    def answer(self, message):
        mav, kind = self.link.mav, message.get_type()
        if kind in ("PARAM_SET", "PARAM_REQUEST_READ") and message.param_id in self.parameters:
            if kind == "PARAM_SET" and message.param_id != "READ_ONLY":
                self.parameters[message.param_id] = message.param_value
            mav.param_value_send(message.param_id.encode(), self.parameters[message.param_id], 9, 1, 0)
        elif kind == "COMMAND_LONG":
            if message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
                mav.autopilot_version_send(0, self.version, 0, 0, 0, [0] * 8, [0] * 8, [0] * 8, 0, 0, 0)
            elif message.command == mavlink.MAV_CMD_DO_SET_MODE:
                self.mode = int(message.param2)
            if is_refused := message.command == mavlink.MAV_CMD_COMPONENT_ARM_DISARM:
                mav.statustext_send(2, b"Arm: Compass not healthy")
            mav.command_ack_send(message.command, mavlink.MAV_RESULT_FAILED if is_refused else 0)
        elif kind in ("MISSION_COUNT", "MISSION_ITEM_INT"):
            self.count = getattr(message, "count", None) or self.count
            self.mission += [message] * (kind == "MISSION_ITEM_INT")
            if self.count > 5:
                mav.mission_ack_send(0, 0, mavlink.MAV_MISSION_NO_SPACE)
            elif len(self.mission) < self.count:
                mav.mission_request_send(0, 0, len(self.mission))
            else:
                mav.mission_ack_send(0, 0, mavlink.MAV_MISSION_ACCEPTED)

    def got(self, kind):
        return [message for message in self.received if message.get_type() == kind]


def station_for(vehicle):
    met = Station(connect(vehicle.address))
    met.wait_heartbeat()
    return met


@pytest.mark.parametrize("address", ["0", "udp:0", "udpin:0", "tcpin:0"])
def test_a_link_listens_on_loopback_alone(address):
    with closing(connect(address)) as link:
        assert getattr(link, "listen", link.port).getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("address", ["", "udp", "udp:70000", "http://127.0.0.1:1", __file__])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(InputError, match="no MAVLink address"):
        connect(address)


def test_a_silent_link_is_named(monkeypatch):
    monkeypatch.setattr(station, "HEARTBEAT_S", 0.1)
    with (
        closing(connect("udp:0")) as link,
        pytest.raises(LinkError, match=r"No heartbeat came from a vehicle on .*127.0.0.1"),
    ):
        Station(link).wait_heartbeat()


def test_a_lost_request_is_repeated():
    with Vehicle({"THR_MAX": 100}, drops=1) as vehicle:
        link = station_for(vehicle)
        link.set_parameters({"THR_MAX": 60})
        link.settle()
    assert vehicle.parameters["THR_MAX"] == 60
    assert {(each.target_system, each.target_component) for each in vehicle.got("PARAM_SET")} == {(7, 1)}


def test_a_message_is_never_asked_for_less_often_than_before():
    with Vehicle({}) as vehicle:
        link = station_for(vehicle)
        link.ask_for({"SERVO_OUTPUT_RAW": 25})
        link.ask_for({"SERVO_OUTPUT_RAW": 2})
    assert {each.param2 for each in vehicle.got("COMMAND_LONG")} == {40_000}


def test_a_parameter_needs_an_echo_of_its_new_value():
    with Vehicle({"READ_ONLY": 3}) as vehicle:
        link = station_for(vehicle)
        link.set_parameters({"NO_SUCH": 1, "READ_ONLY": 4})
        with pytest.raises(LinkError, match=r"not confirm NO_SUCH = 1\. .* READ_ONLY = 4: it stays 3"):
            link.settle()


def test_a_mission_arrives_whole_or_is_refused():
    items = [MissionItem(16, -35.3632611, 149.1652301, 0), MissionItem(22, 0, 0, 10, (12, 0, 0, 0))]
    with Vehicle({}) as vehicle:
        link = station_for(vehicle)
        link.upload(items)
        arrived = [(each.seq, each.command, each.x, each.y, each.z, each.param1) for each in vehicle.mission]
        with pytest.raises(LinkError, match="MAV_MISSION_NO_SPACE"):
            link.upload(items * 3)
    assert arrived == [(0, 16, -353632611, 1491652301, 0, 0), (1, 22, 0, 0, 10, 12)]


def test_a_refusal_comes_with_the_vehicles_own_words():
    with Vehicle(SIMULATED) as vehicle, pytest.raises(LinkError, match=r"(?s)refused .*ARM.*Compass not healthy"):
        station_for(vehicle).arm()


def test_a_real_vehicle_is_neither_armed_nor_broken():
    with Vehicle({"SERVO1_FUNCTION": 4, "SERVO1_TRIM": 1500}) as vehicle:
        link = station_for(vehicle)
        with pytest.raises(LinkError, match="Refusing to arm"):
            link.arm()
    with Vehicle(vehicle.parameters) as other, pytest.raises(LinkError, match="Refusing to inject"):
        inject(other.address, "aileron")
    assert not vehicle.got("COMMAND_LONG") + other.got("PARAM_SET")


@pytest.mark.parametrize(("version", "expected"), [(0x04070000, 0b100), (0x040602FF, 2), (0x050000FF, 0b100)])
def test_the_engine_is_a_mask_from_4_7_and_an_index_before(version, expected):
    with Vehicle(SIMULATED, version) as vehicle:
        result = inject(vehicle.address, "engine", 0.25)
    assert (vehicle.parameters["SIM_ENGINE_FAIL"], vehicle.parameters["SIM_ENGINE_MUL"]) == (expected, 0.25)
    assert result["before"] == {"SIM_ENGINE_FAIL": 0, "SIM_ENGINE_MUL": 1}


@pytest.mark.parametrize(
    ("fault", "value", "changes", "complaint"),
    [
        ("vibration", None, {"SIM_ACC1_RND": 0}, "cannot make the fault 'vibration': it has no SIM_VIB_FREQ_X"),
        ("engine", None, {"SERVO3_FUNCTION": 19}, "Output 3 of this vehicle is not its engine"),
        ("left-thruster", None, {}, "has no left-thruster"),
        ("engin", None, {}, "Did you mean 'engine'"),
        ("rudder", math.nan, {}, "from -1 to 1"),
    ],
)
def test_a_fault_that_cannot_be_made_changes_nothing(fault, value, changes, complaint):
    with Vehicle(SIMULATED | changes) as vehicle, pytest.raises(InputError, match=complaint):
        inject(vehicle.address, fault, value)
    assert not vehicle.got("PARAM_SET")


def test_the_command_injects():
    with Vehicle(SIMULATED | {"SERVO2_FUNCTION": 19, "SERVO2_TRIM": 1500}) as vehicle:
        done = CliRunner().invoke(app, ["sitl", "inject", vehicle.address, "elevator", "-0.2", "--json"])
    assert json.loads(done.stdout)["parameters"] == {"SERVO2_FUNCTION": 135, "SERVO2_TRIM": 1400}
    assert vehicle.parameters["SERVO2_TRIM"] == 1400


class BankLimit:
    """A monitor that blames a part when the bank passes 0.5 rad, and keeps what it is fed."""

    def __init__(self, target, condition):
        self.finding, self.samples = (target, condition), np.empty((3, 0))

    def update(self, samples):
        had_passed, before = (self.samples[0] > 0.5).any(), self.samples.shape[1]
        self.samples = np.hstack([self.samples, samples[0]])
        passed = np.flatnonzero(self.samples[0] > 0.5)[: 0 if had_passed else 1]
        t_s, scores = np.arange(before, self.samples.shape[1]) / 10, samples[:, :1] / 0.5
        return Assessment(t_s, scores, [Alarm(0, at / 10, *self.finding) for at in passed.tolist()])


def watch(vehicle, monkeypatch, finding=("engine", Condition.STUCK), channel="VFR_HUD.airspeed", **options):
    monitors = [monitor := BankLimit(*finding), BankLimit(*finding)]  # the last is for the warm-up
    monkeypatch.setattr(Detector, "start", lambda detector: monitors.pop())
    detector = Detector("limit", ("roll_rad", "throttle_command", channel), ("rad", "", "m/s"), 10.0, finding[:1])
    return limphome.rig_watch(detector, f"mavlink:{vehicle.address}", **{"seconds": 10} | options), monitor.samples


def commands(vehicle, name):
    number = getattr(mavlink, f"MAV_CMD_{name}")
    return [(each.param1, each.param2) for each in vehicle.got("COMMAND_LONG") if each.command == number]


def test_a_companion_sends_nothing_and_sees_what_the_log_holds(monkeypatch, tmp_path):
    with Vehicle(SIMULATED) as vehicle:
        vehicle.script[95] = vehicle.hang_up
        summary, samples = watch(vehicle, monkeypatch, out=tmp_path)
    assert vehicle.received == []
    assert summary["alarms"] == [{"t_s": np.argmax(samples[0] > 0.5) / 10, "target": "engine", "condition": "stuck"}]
    assert (summary["samples"], summary["actions"], summary["ending"]) == (samples.shape[1], [], "the link closed")
    assert json.loads((tmp_path / "alarms.json").read_text()) == summary
    logged = limphome.read(tmp_path / "telemetry.tlog").channel("roll_rad").values
    np.testing.assert_allclose(samples[0, :80], logged[np.searchsorted(logged[:100], samples[0, 0]) :][:80])
    np.testing.assert_allclose(np.sort(samples[1:, 1:3]), [[0.55, 0.56], [17, 18]])


@pytest.mark.parametrize(
    ("finding", "mode", "final_mode"),
    [
        (("engine", Condition.STUCK), PLANE_AUTO, PLANE_RTL),
        (("engine", Condition.STUCK), PLANE_FBWA, PLANE_FBWA),
        *(((part, Condition.FAILED), PLANE_AUTO, PLANE_AUTO) for part in ("gps", "pitot", "compass", "barometer")),
    ],
)
def test_a_companion_that_acts_says_so_leaves_a_pilot_alone_and_saves_nothing(monkeypatch, finding, mode, final_mode):
    with Vehicle(SIMULATED, mode=mode) as vehicle:
        summary, _ = watch(vehicle, monkeypatch, finding, act=True)
    assert vehicle.mode == final_mode
    said = [f"{finding[0]} {finding[1].name.lower()}", *(each["action"] for each in summary["actions"])]
    assert [each.text for each in vehicle.got("STATUSTEXT")] == [f"limphome: {each}" for each in said]
    assert not vehicle.got("PARAM_SET") + vehicle.got("REQUEST_DATA_STREAM")
    intervals_us = commands(vehicle, "SET_MESSAGE_INTERVAL")
    assert (mavlink.MAVLINK_MSG_ID_ATTITUDE, 100_000) in intervals_us and set(dict(intervals_us).values()) == {0}


@pytest.mark.parametrize("ending", ["time", "disarming", "kill", "error"])
def test_an_ignored_pitot_is_given_back_however_the_flight_or_the_watch_ends(monkeypatch, ending):
    endings = {
        "time": list,
        "disarming": lambda: setattr(vehicle, "base_mode", DISARMED),
        "kill": lambda: signal.raise_signal(signal.SIGTERM),
        "error": lambda: 1 / 0,
    }
    soon = []
    with Vehicle(SIMULATED) as vehicle, pytest.raises(ZeroDivisionError) if ending == "error" else nullcontext():
        vehicle.script = {70: endings[ending], 80: lambda: soon.extend(commands(vehicle, "DO_AUX_FUNCTION"))}
        watch(vehicle, monkeypatch, ("pitot", Condition.FAILED), act=True)
    assert commands(vehicle, "DO_AUX_FUNCTION") == [(106, 2), (106, 0)]  # DISABLE_AIRSPEED_USE: high, then low
    assert ending != "disarming" or len(soon) == 2


def test_a_vehicle_without_rtl_is_left_to_its_pilot(monkeypatch):
    with Vehicle({}, mode=3, kind=mavlink.MAV_TYPE_SUBMARINE) as vehicle:  # in AUTO
        summary, _ = watch(vehicle, monkeypatch, act=True)
    assert [each["action"] for each in summary["actions"]] == ["no RTL mode: take control"]
    assert not commands(vehicle, "DO_SET_MODE")


def test_a_vehicle_that_falls_silent_is_not_called_healthy(monkeypatch):
    with Vehicle({}) as vehicle:
        vehicle.script[49] = lambda: setattr(vehicle, "is_on", False)
        summary, _ = watch(vehicle, monkeypatch, seconds=60)
    assert (summary["alarms"], summary["ending"]) == ([], "the vehicle fell silent")
    assert summary["targets"]["engine"]["unjudged_share"] == pytest.approx(10 / 14.8, abs=0.02)
    assert "a signal was missing" in summary["unjudged_parts"][0]


def test_a_channel_that_never_comes_is_named(monkeypatch):
    with Vehicle({}) as vehicle, pytest.raises(InputError, match=r"does not send 'RPM\.rpm1'"):
        watch(vehicle, monkeypatch, channel="RPM.rpm1", act=True)
    assert (mavlink.MAVLINK_MSG_ID_RPM, 100_000) in commands(vehicle, "SET_MESSAGE_INTERVAL")


def test_a_port_that_is_closed_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Cannot open the MAVLink link tcp:\d+: Connection refused"):
            connect(f"tcp:{unused.getsockname()[1]}")
