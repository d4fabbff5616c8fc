"""What is meant for real vehicles, tried on real ArduPilot. A second link observes it."""

import socket
from contextlib import closing, contextmanager

import numpy as np
import pytest

import limphome
from limphome.detectors import Alarm
from limphome.health import Condition
from limphome.hil.ardupilot import process
from limphome.hil.ardupilot.binaries import find_binary
from limphome.hil.mavlink import station
from limphome.hil.mavlink.link import connect
from limphome.hil.mavlink.responder import Responder
from limphome.hil.mavlink.station import Station
from limphome.hil.rig import rc_override
from limphome.hil.rig.outputs import Outputs
from limphome.scenarios.rig_table import RigOutputs

pytestmark = pytest.mark.sitl

PATIENCE_S, FORCE = 600, 21196
CALIBRATION = {"RC3_MIN": 1120, "RC3_TRIM": 1460, "RC3_MAX": 1880, "RC3_DZ": 1, "RC_OVERRIDE_TIME": -1}
ACCELEROMETERS = {
    f"INS_ACC{number}{kind}_X": 0.001 + (kind == "SCAL") for number in ("", 2) for kind in ("OFFS", "SCAL")
}


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(station, "HEARTBEAT_S", PATIENCE_S)
    monkeypatch.setattr(station, "TRIES", PATIENCE_S)
    monkeypatch.setattr(rc_override, "ANSWER_S", PATIENCE_S)


@contextmanager
def armed(firmware, parameters):
    """The observer, and the address of the other link. It is in MANUAL."""
    try:
        binary = find_binary(firmware)
    except limphome.InputError as error:
        pytest.skip(str(error))
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("SITL's RC receiver listens on every interface, so this needs a namespace with only loopback")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [
        f"--model={firmware}",
        "--speedup=20",
        f"--rc-in-port={port + 1}",
        f"--serial1=udpclient:127.0.0.1:{port}",
    ]
    with (
        closing(connect("tcpin:0")) as link,
        process.started(binary, options, ACCELEROMETERS | parameters, [link.listen.getsockname()[1]], None),
    ):
        observer = Station(link)
        observer.wait_heartbeat()
        observer.ask_for(dict.fromkeys(("VFR_HUD", "RC_CHANNELS", "SERVO_OUTPUT_RAW", "SYS_STATUS"), 10))
        observer.until(
            lambda: observer.boot_s > 40 and observer.mode != "INITIALISING", PATIENCE_S, "It does not boot."
        )
        observer.set_mode("MANUAL")
        observer.command("COMPONENT_ARM_DISARM", 1, FORCE)
        observer.settle()
        yield observer, f"udp:{port}"


def expect(observer, message, holds):
    observer.latest.pop(message, None)
    observer.until(lambda: message in observer.latest and holds(observer.latest[message]), PATIENCE_S, message)


@pytest.mark.parametrize(
    ("firmware", "changes"),
    [
        ("plane", {}),
        ("plane", {"RC3_REVERSED": 1, "THR_FS_VALUE": 2100}),
        ("plane", {"THR_MIN": -50, "USE_REV_THRUST": -1}),
        ("rover", {"RC3_REVERSED": 1}),
    ],
)
def test_the_throttle_is_what_was_asked_and_then_zero_and_then_the_pilots(firmware, changes):
    with armed(firmware, CALIBRATION | changes) as (observer, address):
        expect(observer, "RC_CHANNELS", lambda message: message.chan3_raw)
        pilots_us = observer.latest["RC_CHANNELS"].chan3_raw
        table = RigOutputs(to=f"mavlink:{address}", actuators=["engine"], channels=[3])
        with closing(Outputs(table, limphome.load_vehicle("ultrastick"), {})) as outputs:
            for command, percent in ((1, 25), (0, 0)):
                outputs.send({"command": np.full(16, command), "power_cut": np.zeros(16)}, 0)
                expect(observer, "VFR_HUD", lambda message, percent=percent: 0 <= percent - message.throttle <= 1)
                expect(observer, "RC_CHANNELS", lambda message: message.chan3_raw != pilots_us)
        expect(observer, "RC_CHANNELS", lambda message: message.chan3_raw == pilots_us)


def all_parameters(observer):
    observer.parameters.clear()
    observer.send(observer.mav.param_request_list_encode(*observer.address))
    expect(observer, "PARAM_VALUE", lambda message: message.param_index == message.param_count - 1)
    return {name: value for name, value in observer.parameters.items() if not name.startswith(("STAT_", "BARO"))}


def test_acting_switches_the_pitot_off_and_on_again_and_changes_no_parameter():
    def uses_pitot(message):
        return bool(
            message.onboard_control_sensors_enabled & observer.names.MAV_SYS_STATUS_SENSOR_DIFFERENTIAL_PRESSURE
        )

    with armed("plane", {"ARSPD_TYPE": 100, "ARSPD_USE": 1}) as (observer, address), closing(connect(address)) as link:
        before, companion = all_parameters(observer), Station(link)
        companion.wait_heartbeat()
        with closing(Responder(companion)) as responder:
            responder.request_telemetry(["roll_rad"])
            companion.until(lambda: "LOCAL_POSITION_NED" in companion.latest and companion.is_armed, PATIENCE_S, "")
            expect(observer, "SYS_STATUS", uses_pitot)
            responder.update(0, [Alarm(0, 0, part, Condition.FAILED) for part in ("pitot", "compass", "barometer")])
            companion.settle()
            expect(observer, "SYS_STATUS", lambda message: not uses_pitot(message))
        expect(observer, "SYS_STATUS", uses_pitot)
        assert all_parameters(observer) == before and len(before) > 500
