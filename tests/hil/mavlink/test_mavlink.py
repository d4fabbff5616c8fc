"""The MAVLink exchanges, companion mode and injection, against a scripted vehicle on loopback."""

import json
import math
import socket
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import limphome
from limphome.api.sitl import inject
from limphome.core.errors import InputError
from limphome.detectors import Detector
from limphome.detectors.streaming import Alarm, Assessment
from limphome.health import Condition
from limphome.hil.mavlink import companion, station
from limphome.hil.mavlink.link import connect, mavutil
from limphome.hil.mavlink.station import LinkError, MissionItem, Station

mavlink = mavutil().mavlink
PLANE_AUTO, PLANE_RTL, PLANE_FBWA = 10, 11, 5
SIMULATED = {"SIM_SPEEDUP": 1, "SIM_ENGINE_FAIL": 0, "SIM_ENGINE_MUL": 1, "SERVO3_FUNCTION": 70, "ARSPD_USE": 1}


class Vehicle(threading.Thread):
    """An armed plane whose clock runs at ten times real time, and whose bank grows by 0.1 rad a second."""

    def __init__(self, parameters, version=0x040700FF, mode=PLANE_AUTO, deaf_to=0):
        super().__init__(daemon=True)
        self.parameters, self.version, self.mode, self.deaf_to = dict(parameters), version, mode, deaf_to
        self.link, self.heard, self.mission, self.is_on = connect("tcpin:0"), [], [], True
        self.link.mav.srcSystem, self.link.mav.srcComponent = 7, 1
        self.address = f"tcp:{self.link.listen.getsockname()[1]}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.is_on = False
        self.join()

    def run(self):
        boot_ms = 50_000
        while self.is_on:
            while message := self.link.recv_msg():
                self.heard.append(message)
                if len(self.heard) > self.deaf_to:
                    self.answer(message)
            if self.link.port:
                self.link.mav.heartbeat_send(mavlink.MAV_TYPE_FIXED_WING, 3, 129, self.mode, 4)
                self.link.mav.attitude_send(boot_ms, (boot_ms - 50_000) / 1e4 % 3, 0, 0, 0, 0, 0)
                self.link.mav.vfr_hud_send(17.0, 17.0, 0, 55, 100.0, 0.0)
                boot_ms += 100
            time.sleep(0.01)
        self.link.close()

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
        return [message for message in self.heard if message.get_type() == kind]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(station, "ANSWER_S", 0.3)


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
    with Vehicle({"THR_MAX": 100}, deaf_to=1) as vehicle:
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
    items = [MissionItem(16, -35.3632611, 149.1652301, 0), MissionItem(22, 0, 0, 10, 12)]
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


def test_the_command_injects(limphome_command):
    with Vehicle(SIMULATED | {"SERVO2_FUNCTION": 19, "SERVO2_TRIM": 1500}) as vehicle:
        done = limphome_command("sitl", "inject", vehicle.address, "elevator", "-0.2", "--json")
    assert json.loads(done.stdout)["parameters"] == {"SERVO2_FUNCTION": 135, "SERVO2_TRIM": 1400}
    assert vehicle.parameters["SERVO2_TRIM"] == 1400


class BankLimit:
    """A monitor that blames a part when the bank passes 0.5 rad, and keeps what it is fed."""

    def __init__(self, target, condition):
        self.finding, self.samples = (target, condition), np.empty((3, 0))

    def update(self, samples):
        had_passed = (self.samples[0] > 0.5).any()
        self.samples = np.hstack([self.samples, samples[0]])
        passed = np.flatnonzero(self.samples[0] > 0.5)[: 0 if had_passed else 1]
        return Assessment(np.empty(0), np.empty(0), [Alarm(0, at / 10, *self.finding) for at in passed.tolist()])


def watch(vehicle, monkeypatch, finding=("engine", Condition.STUCK), channel="VFR_HUD.airspeed", **options):
    monitors = [monitor := BankLimit(*finding), BankLimit(*finding)]  # the last is for the rehearsal
    monkeypatch.setattr(Detector, "start", lambda detector: monitors.pop())
    detector = Detector("limit", ("roll_rad", "throttle_command", channel), ("rad", "", "m/s"), 10.0, finding[:1])
    threading.Thread(target=lambda: (_wait_for(lambda: monitor.samples.shape[1] > 90), vehicle.__exit__())).start()
    return companion.watch(detector, vehicle.address, **options), monitor.samples


def _wait_for(is_done):
    deadline_s = time.monotonic() + 20
    while not is_done() and time.monotonic() < deadline_s:
        time.sleep(0.02)


def test_a_companion_only_listens_and_sees_what_the_log_holds(monkeypatch, tmp_path):
    with Vehicle(SIMULATED) as vehicle:
        summary, samples = watch(vehicle, monkeypatch, out=tmp_path)
    assert vehicle.heard == []
    assert summary["alarms"] == [{"t_s": np.argmax(samples[0] > 0.5) / 10, "target": "engine", "condition": "stuck"}]
    assert (summary["samples"], summary["actions"], summary["ending"]) == (samples.shape[1], [], "the link closed")
    assert json.loads((tmp_path / "alarms.json").read_text()) == summary
    logged = limphome.read(tmp_path / "telemetry.tlog").channel("roll_rad").values
    np.testing.assert_allclose(samples[0, :80], logged[np.searchsorted(logged[:100], samples[0, 0]) :][:80])
    np.testing.assert_allclose(samples[1:, 1:80].T, [[0.55, 17]] * 79)


@pytest.mark.parametrize(
    ("finding", "mode", "final_mode", "uses_pitot"),
    [
        (("engine", Condition.STUCK), PLANE_AUTO, PLANE_RTL, 1),
        (("gps", Condition.FAILED), PLANE_AUTO, PLANE_AUTO, 1),
        (("engine", Condition.STUCK), PLANE_FBWA, PLANE_FBWA, 1),
        (("pitot", Condition.FAILED), PLANE_AUTO, PLANE_AUTO, 0),
    ],
)
def test_a_companion_that_acts_says_so_and_leaves_a_pilot_alone(monkeypatch, finding, mode, final_mode, uses_pitot):
    with Vehicle(SIMULATED, mode=mode) as vehicle:
        summary, _ = watch(vehicle, monkeypatch, finding, act=True)
    assert (vehicle.mode, vehicle.parameters["ARSPD_USE"]) == (final_mode, uses_pitot)
    said = [f"{finding[0]} {finding[1].name.lower()}", *(each["action"] for each in summary["actions"])]
    assert [each.text for each in vehicle.got("STATUSTEXT")] == [f"limphome: {each}" for each in said]


def test_a_channel_that_never_comes_is_named():
    detector = Detector("limit", ("RPM.rpm1",), ("rpm",), 10.0, ("engine",))
    with Vehicle({}) as vehicle, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Detector, "start", lambda detector: SimpleNamespace(update=lambda samples: None))
        with pytest.raises(InputError, match=r"does not send 'RPM\.rpm1'"):
            companion.watch(detector, vehicle.address, seconds=0.2)


def test_a_port_that_is_closed_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Cannot open the MAVLink link tcp:\d+: Connection refused"):
            connect(f"tcp:{unused.getsockname()[1]}")
