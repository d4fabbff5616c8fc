import numpy as np
import pytest

import limphome
from limphome.reports.timeline import events


class ChangesItsMind:
    """Says that the GPS has failed from 5 to 8 s."""

    def update(self, signals):
        return {"gps": "failed" if 5 <= signals["t_s"] < 8 else "healthy"}


def boat_run(**fault):
    faults = [{"target": "gps", "kind": "bias", "size": 0.1, "at_s": 4.0} | fault]
    overrides = {"detector": ChangesItsMind, "duration_s": 12, "variants": ["aided"], "faults": faults}
    return limphome.run("usv-healthy", overrides)


def test_a_withdrawal_is_scored_and_shown():
    result = boat_run(end_s=7.0)
    (withdrawal,) = result.scores["aided"]["withdrawals"]
    assert withdrawal == {
        "t_s": pytest.approx(8.1),
        "target": "gps",
        "condition": "failed",
        "detector": "ChangesItsMind",
    }
    assert result.scores["aided"]["isolated"]
    assert [line.split(" s  ")[1] for line in events(result)[2:4]] == [
        "fault ends: gps",
        "withdrawn: gps is no longer failed, says ChangesItsMind",
    ]


def test_a_part_that_is_cleared_while_its_fault_lasts_is_not_named():
    scores = boat_run().scores["aided"]
    assert scores["detection_delay_s"] == pytest.approx(1.1)
    assert scores["isolation_delay_s"] is None


def test_probes_of_the_same_time_share_a_line_and_repeats_are_counted():
    result = boat_run()
    trace = result.outcomes["aided"].trace
    t_s = trace["t_s"]
    trace["port.probe_radps"] = trace["starboard.probe_radps"] = 5.0 * ((t_s >= 1) & (t_s <= 2))
    trace["bow.probe_radps"] = np.where((t_s >= 3) & (t_s % 3 <= 1) & (t_s < 11), -5.0, 0.0)
    assert [line.strip() for line in events(result) if "probe" in line] == [
        "1.0 s  probe: testing port, starboard, until 2.0 s",
        "3.0 s  probe: testing bow 3 times, until 10.0 s",
    ]
