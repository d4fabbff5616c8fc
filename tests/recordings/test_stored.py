"""The mission, and limphome's own named values, in ArduPilot's logs."""

import struct

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

import limphome
from limphome.core.errors import InputError
from limphome.scenarios.missions import read_mission

VEHICLE, STATION, COMPANION = (mavlink.MAVLink(None, *sender) for sender in ((1, 1), (255, 190), (1, 191)))
FORMAT = "FMT, 129, 46, CMD, QHHHffffLLfB, TimeUS,CTot,CNum,CId,Prm1,Prm2,Prm3,Prm4,Lat,Lng,Alt,Frame"


def tlog(path, packets):
    packets = [(VEHICLE, VEHICLE.heartbeat_encode(1, 3, 0, 0, 0)), *packets]
    stamped = (struct.pack(">Q", 10**15 + 20_000 * at) + each.pack(sender) for at, (sender, each) in enumerate(packets))
    path.write_bytes(b"".join(stamped))
    return path


def transfer(sender, heights_m, kind=0, lost=None):
    yield sender, sender.mission_count_encode(1, 1, len(heights_m), kind)
    for seq, height_m in enumerate(heights_m):
        place = 470_000_000 + 10_000 * seq, 80_000_000, height_m
        if seq != lost:
            yield sender, sender.mission_item_int_encode(1, 1, seq, 3, 16, 0, 1, 0, 25, 0, 0, *place, kind)


def test_a_telemetry_log_gives_its_last_whole_mission_whoever_sent_it(tmp_path):
    packets = [*transfer(VEHICLE, [400, 10, 20, 30]), *transfer(STATION, [400, 50, 60])]
    packets += [*transfer(STATION, [1, 2, 3], kind=2), *transfer(VEHICLE, [400, 70, 80, 90], lost=2)]
    mission = read_mission(tlog(tmp_path / "flight.tlog", packets))
    assert (*mission.home, mission.home_altitude_m) == pytest.approx((47, 8, 400))
    assert [(each.number, each.altitude_m, each.parameters[1]) for each in mission.items] == [(1, 50, 25), (2, 60, 25)]
    with pytest.raises(InputError, match="no whole mission"):
        read_mission(tlog(tmp_path / "part.tlog", transfer(VEHICLE, [400, 70, 80], lost=1)))


def test_items_that_are_logged_again_as_they_start_change_nothing(tmp_path):
    rows = [f"CMD, {10 + at}, 3, {n}, 16, 0, 0, 0, 0, 47.00{n}, 8, {50 + n}, 3" for at, n in enumerate((0, 1, 2, 1, 2))]
    (tmp_path / "flight.log").write_text("\n".join([FORMAT, *rows, ""]))
    items = read_mission(tmp_path / "flight.log").items
    assert [(each.latitude_deg, each.altitude_m) for each in items] == [(47.001, 51), (47.002, 52)]


def test_named_values_become_channels_that_hold_between_their_changes(tmp_path):
    names = {b"limphome00": b"rudder.command_rad", b"limphome01": b"airspeed_mps"}
    records = [(0, key, letter) for key, name in names.items() for letter in name]
    records += [(1, b"limphome00", 0.5), (1, b"limphome01", 17), (21, b"limphome01", np.nan), (41, b"limphome00", -1)]
    log = limphome.read(
        tlog(tmp_path / "a.tlog", [(COMPANION, COMPANION.named_value_float_encode(*e)) for e in records])
    )
    rudder, airspeed = (log.channel(f"watched.{name.decode()}") for name in names.values())
    assert (rudder.unit, rudder.values.tolist()) == ("rad", [0.5, 0.5, -1])
    np.testing.assert_equal(airspeed.values, [17, np.nan, np.nan])
    assert np.diff(rudder.t_s) == pytest.approx([0.02, 0.02]) and not any("limphome0" in each for each in log.channels)
