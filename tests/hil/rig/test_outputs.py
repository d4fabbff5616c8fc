"""Commands sent to a rig's actuators."""

import signal
import socket
import threading
from contextlib import closing

import numpy as np
import pytest
from rig_stand_ins import wait_for

import limphome
from limphome import InputError
from limphome.hil.mavlink.link import connect, mavutil
from limphome.hil.rig import SourceOptions, rc_override
from limphome.hil.rig.outputs import Outputs
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.sources.addresses import source_at
from limphome.hil.rig.sources.reader import Reader
from limphome.scenarios.rig_table import RigOutputs

mavlink = mavutil().mavlink
BOAT, PLANE = mavlink.MAV_TYPE_SURFACE_BOAT, mavlink.MAV_TYPE_FIXED_WING


@pytest.mark.parametrize("enabled", [False, True])
def test_outputs_are_off_unless_enabled_and_end_at_neutral_after_an_error(enabled, monkeypatch):
    def slip(clock):
        if clock.batch.ticks == 6:
            raise RuntimeError("a slip")
        return True

    monkeypatch.setattr("limphome.hil.rig.wall_clock.WallClock.wait", slip)
    with socket.socket(type=socket.SOCK_DGRAM) as rig:
        rig.bind(("127.0.0.1", 0))
        outputs = {"to": f"udp:{rig.getsockname()[1]}", "actuators": ["port"]} | ({"enabled": True} if enabled else {})
        with pytest.raises(RuntimeError, match="a slip"):
            limphome.run("usv-healthy", {"rig.outputs": outputs, "variants": ["aided"], "detector": "none"})
        rig.sendto(b"end", rig.getsockname())
        shares = [frames.FrameParser()(data)[0].values[0, 1] for data in iter(lambda: rig.recv(99), b"end")]
    assert (max(shares[:6]) > 0 and max(shares) <= 2500 and shares[6:] == [0, 0, 0]) if enabled else shares == []


class Autopilot(threading.Thread):
    """Answers for its parameters, sends an accelerometer, and keeps the RC overrides."""

    def __init__(self, kind, **changes):
        super().__init__(daemon=True)
        own = {"MIN": 1100, "TRIM": 1480, "MAX": 1900, "REVERSED": 0, "OPTION": 0}
        self.parameters = {f"RC{number}_{name}": value for number in range(1, 17) for name, value in own.items()}
        self.parameters |= {"RCMAP_THROTTLE": 3, "THR_MIN": 0} | changes
        self.kind, self.link, self.received, self.is_on = kind, connect("udpin:0"), [], True
        self.link.mav.srcSystem = self.link.mav.srcComponent = 1
        self.address = f"mavlink:udpout:{self.link.port.getsockname()[1]}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.is_on = False
        self.join()
        self.take()
        self.link.close()

    def run(self):
        while self.is_on:
            self.link.select(0.01)
            self.take()
            self.link.mav.heartbeat_send(self.kind, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 0)
            self.link.mav.raw_imu_send(0, *[0] * 9)

    def take(self):
        while message := self.link.recv_msg():
            self.received.append(message)
            if message.get_type() == "PARAM_REQUEST_READ" and self.parameters.get(message.param_id) is not None:
                self.link.mav.param_value_send(message.param_id.encode(), self.parameters[message.param_id], 9, 1, 0)

    def pulses_us(self, channel):
        overrides = [each for each in self.received if each.get_type() == "RC_CHANNELS_OVERRIDE"]
        assert all(each.get_srcSystem() == 255 for each in overrides)
        return [getattr(each, f"chan{channel}_raw") for each in overrides]


def drive(autopilot, channel, share, part="port", readers=None):
    vehicle = limphome.load_vehicle("usv-3m" if part == "port" else "ultrastick")
    table = RigOutputs(to=autopilot.address, actuators=[part], channels=[channel], limit=0.5)
    with closing(Outputs(table, vehicle, readers or {})) as outputs:
        outputs.send({"command": np.full(16, share * 1e6), "power_cut": np.zeros(16)}, 0)


@pytest.mark.parametrize(
    ("kind", "changes", "channel", "part", "sign", "half_us", "neutral_us"),
    [
        (BOAT, {}, 3, "port", 1, 1690, 1480),
        (BOAT, {}, 3, "port", -1, 1290, 1480),
        (BOAT, {}, 3, "engine", 1, 1690, 1480),
        (BOAT, {"RC3_REVERSED": 1}, 3, "port", 1, 1290, 1480),
        (BOAT, {}, 12, "port", 1, 1690, 1480),
        (PLANE, {}, 3, "engine", 1, 1500, 1100),
        (PLANE, {}, 3, "port", -1, 1100, 1100),
        (PLANE, {"RC3_REVERSED": 1}, 3, "engine", 1, 1500, 1900),
        (PLANE, {"RCMAP_THROTTLE": 1}, 1, "engine", 1, 1500, 1100),
        (PLANE, {"RCMAP_THROTTLE": 1}, 3, "elevator", 1, 1690, 1480),
        (PLANE, {"THR_MIN": -50}, 3, "engine", 1, 1690, 1480),
        (PLANE, {"THR_MIN": -50, "RC11_OPTION": 64}, 3, "engine", 1, 1500, 1100),
        (PLANE, {"RC6_TRIM": 1100}, 6, "engine", 1, 1500, 1100),
        (mavlink.MAV_TYPE_QUADROTOR, {}, 3, "engine", 1, 1500, 1100),
    ],
)
def test_overrides_follow_the_vehicles_calibration_and_end_neutral_and_released(
    kind, changes, channel, part, sign, half_us, neutral_us
):
    with Autopilot(kind, **changes) as autopilot:
        drive(autopilot, channel, sign, part)
    release = 0 if channel <= 8 else 65534  # from MAVLink's definition of RC_CHANNELS_OVERRIDE
    assert autopilot.pulses_us(channel) == [half_us] + [neutral_us] * 3 + [release] * 3
    assert set(autopilot.pulses_us(2) + autopilot.pulses_us(9)) == {65535}


@pytest.mark.parametrize(
    ("kind", "changes", "channel", "complaint"),
    [
        (PLANE, {"RC3_REVERSED": None}, 3, "did not send .*RC3_REVERSED"),
        (BOAT, {"RC3_TRIM": 1000}, 3, "Calibrate its radio"),
        (BOAT, {"RC3_MAX": 1100}, 3, "Calibrate its radio"),
        (PLANE, {}, 6, "may not stop a one-way motor"),
        (mavlink.MAV_TYPE_SUBMARINE, {}, 3, "neutral is unknown"),
    ],
)
def test_nothing_is_driven_without_a_sound_calibration(kind, changes, channel, complaint, monkeypatch):
    if "did not" in complaint:
        monkeypatch.setattr(rc_override, "ANSWER_S", 0.2)
    with Autopilot(kind, **changes) as autopilot, pytest.raises(InputError, match=f"refusing to drive .*{complaint}"):
        drive(autopilot, channel, 1, "engine")
    assert autopilot.pulses_us(channel) == []


def test_outputs_share_a_sensors_link_whose_rate_is_given_back():
    with Autopilot(BOAT) as autopilot:
        source = source_at(autopilot.address, SourceOptions(rate_hz=200))
        with closing(Reader(source, "imu", threading.Event())) as reader:
            drive(autopilot, 3, 1, readers={autopilot.address: reader})
            wait_for(reader.take)
    assert len(autopilot.link.clients) == 1 and autopilot.pulses_us(3) == [1690] + [1480] * 3 + [0] * 3
    assert [each.param2 for each in autopilot.received if each.get_type() == "COMMAND_LONG"] == [5000, 0]


def test_the_channels_are_released_after_an_error_in_the_loop(monkeypatch):
    monkeypatch.setattr("limphome.hil.rig.wall_clock.WallClock.wait", lambda clock: clock.batch.ticks < 6 or 1 / 0)
    with Autopilot(BOAT) as autopilot, pytest.raises(ZeroDivisionError):
        outputs = {"enabled": True, "to": autopilot.address, "actuators": ["port"], "channels": [3]}
        limphome.run("usv-healthy", {"rig.outputs": outputs, "variants": ["aided"], "detector": "none"})
    assert max(autopilot.pulses_us(3)) > 1480 and autopilot.pulses_us(3)[6:] == [1480] * 3 + [0] * 3


def test_a_stop_before_the_first_tick_ends_the_run_at_once_and_drives_nothing(monkeypatch):
    monkeypatch.setattr("limphome.hil.rig.wall_clock.WallClock._start", lambda _: signal.raise_signal(signal.SIGTERM))
    with Autopilot(BOAT) as autopilot, pytest.raises(KeyboardInterrupt):
        outputs = {"enabled": True, "to": autopilot.address, "actuators": ["port"], "channels": [3]}
        limphome.run("usv-healthy", {"rig.outputs": outputs, "variants": ["aided"], "detector": "none"})
    assert autopilot.pulses_us(3) == [1480] * 3 + [0] * 3
