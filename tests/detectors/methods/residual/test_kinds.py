from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome.core.errors import InputError
from limphome.detectors import fit, load_detector
from limphome.recordings import Channel, Recording
from limphome.simulation.calibration import healthy_recordings

STORED = Path(__file__).parents[3] / "stored"


@pytest.mark.parametrize(
    ("file", "relations", "roles"),
    [
        ("1/detectors/residual-boat", "boat", ["thruster"] * 2),
        ("1/detectors/residual-aircraft", "aircraft", ["engine"] + ["surface"] * 4),
        ("2/detectors/residual-boat", "boat", ["thruster"] * 3),
    ],
)
def test_a_stored_detector_knows_its_relations_and_keeps_them_when_saved(tmp_path, file, relations, roles):
    detector = load_detector(STORED / f"{file}.detector")
    assert detector.settings["relations"] == relations
    assert [part["role"] for part in detector.settings["actuators"]] == roles
    assert load_detector(detector.save(tmp_path / "again.detector")).summary() == detector.summary()


def test_a_boats_trace_with_a_rudder_is_not_taken_for_an_aircrafts():
    traces = []
    for each in healthy_recordings("usv-healthy", runs=6, vibration=False):
        t_s = each.channel("yaw_rad").t_s
        traces.append(
            Recording(each.channels | {"rudder.command_rad": Channel(t_s, np.zeros(len(t_s)), "rad")}, "trace")
        )
    assert limphome.train("residual", traces).settings["relations"] == "boat"


def test_channels_that_fit_no_kind_are_refused_with_what_is_missing():
    channel = Channel(np.arange(100.0), np.zeros(100), "rad")
    with pytest.raises(InputError, match=r"no relations that fit.*aircraft relations also need north_m"):
        fit("residual", [Recording({"rudder.command_rad": channel}, "a log")])
