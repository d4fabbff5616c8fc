"""A detector on a log that has only some of its channels, or has them under other names."""

from dataclasses import replace

import numpy as np
import pytest

import limphome
from limphome.core.errors import InputError
from limphome.detectors.detector import SHIPPED_BY_NAME
from limphome.recordings import Channel
from limphome.simulation.calibration import recording_of


@pytest.fixture(scope="module")
def stuck_rudder():
    result = limphome.run("plane-rudder-stuck", {"variants": ["aided"], "faults.0.at_s": 12, "duration_s": 20})
    return recording_of(result.outcomes["aided"], "flight")


def without(recording, *names):
    return replace(recording, channels={name: each for name, each in recording.channels.items() if name not in names})


def verdicts(detector, recording):
    [found] = limphome.detect(detector, recording).each
    return {part: each["verdict"] for part, each in found.findings["targets"].items()}, found.findings["unjudged_parts"]


def test_without_a_tachometer_it_still_finds_the_rudder_and_says_what_it_cannot_judge(stuck_rudder):
    found, unjudged = verdicts("ultrastick.residual", without(stuck_rudder, "engine.shaft_radps"))
    assert found["rudder"] == "alarm" and found["gps"] == found["elevator"] == "no alarm"
    assert found["engine"] == found["engine_tachometer"] == "not judged"
    assert len(unjudged) == 2 and all("engine.shaft_radps" in each for each in unjudged)


def test_a_stand_in_takes_a_channels_place_unless_it_is_too_slow(stuck_rudder, tmp_path):
    command = stuck_rudder.channels["rudder.command_rad"]
    detector = limphome.load_detector(SHIPPED_BY_NAME["ultrastick.residual"])
    replace(detector, stand_ins={"rudder.command_rad": [("rudder_command", -0.5)]}).save(tmp_path / "a.detector")
    for step, verdict in ((1, "alarm"), (25, "not judged")):
        log = without(stuck_rudder, "rudder.command_rad")
        log.channels["rudder_command"] = Channel(command.t_s[::step], -2 * command.values[::step])
        assert verdicts(tmp_path / "a.detector", log)[0]["rudder"] == verdict


def test_with_nothing_to_judge_by_the_missing_channels_are_named(stuck_rudder):
    other = replace(stuck_rudder, channels={"x": Channel(np.arange(900) / 50, np.arange(900.0))})
    with pytest.raises(InputError, match="has no channel"):
        limphome.detect("ultrastick.residual", other)
