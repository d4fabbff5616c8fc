"""Commands sent to a rig's actuators."""

import socket
from contextlib import closing

import numpy as np
import pytest
from rig_stand_ins import free_port

import limphome
from limphome.hil.mavlink.link import connect
from limphome.hil.rig.outputs import Outputs
from limphome.hil.rig.protocols import frames
from limphome.scenarios.rig_table import RigOutputs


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


def test_mavlink_outputs_are_rc_overrides():
    port, vehicle = free_port(), limphome.load_vehicle("usv-3m")
    table = RigOutputs(to=f"mavlink:udpout:{port}", actuators=[vehicle.actuators[0].name], channels=[3], limit=0.5)
    with closing(connect(f"udp:{port}")) as autopilot:
        with closing(Outputs(table, vehicle, {})) as outputs:
            outputs.send({"command": np.full(16, 1e6), "power_cut": np.zeros(16)}, 0)
        first, second = (autopilot.recv_match(blocking=True, timeout=30) for _ in range(2))
    assert (first.get_srcSystem(), first.chan3_raw, first.chan1_raw, second.chan3_raw) == (255, 1750, 65535, 1500)
