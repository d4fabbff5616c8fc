"""A failed requirement says when and where it was first broken."""

import json

import numpy as np
import pytest

import limphome
from limphome.reports.tables import verdict_lines

DRIFTS = {"route.waypoints_m": [[0, 0], [200, 0]], "duration_s": 30, "variants": ["aided"], "detector": "none"}
DRIFTS |= {"weather": {"current_mps": 0.5, "current_towards_deg": 270.0}}


class Adrift:
    def step(self, signals, health):
        return {"port": 0, "starboard": 0, "bow": 0}


class Nervous:
    def update(self, signals):
        return {part: "weak" for part, from_s in (("port", 2), ("bow", 5)) if signals.t_s >= from_s}


def test_a_drifting_boat_breaks_each_limit_in_turn(tmp_path):
    require = {
        "cross_track_max_m": {"max": 5},
        "cross_track_rms_m": {"max": 3},
        "time_s": {"max": 12},
        "completed": True,
    }
    require |= {"false_alarms": {"max": 1}, "crashed": False}
    settings = DRIFTS | {"controller": Adrift, "detector": Nervous, "require": require}
    result = limphome.run("usv-healthy", settings, out=tmp_path)
    breaches, trace = result.breaches, result.trace
    assert list(breaches) == list(require)[:-1]
    strayed = breaches["cross_track_max_m"]
    assert strayed.east_m == pytest.approx(-5, abs=0.03) and 10 <= strayed.t_s < 20 and strayed.altitude_m is None
    squares = trace["true.east_m"].to_numpy() ** 2 * (trace["t_s"].to_numpy() <= breaches["cross_track_rms_m"].t_s)
    assert np.sqrt(squares.mean()) == pytest.approx(3, abs=0.03)
    assert [breaches[each].t_s for each in ("time_s", "completed", "false_alarms")] == [12.05, 30, 5.1]

    sentence = f"first broken at {strayed.t_s:g} s, "
    assert sentence in verdict_lines(result)[1] and "5.0 m west" in verdict_lines(result)[1]
    assert sentence in (tmp_path / "report.html").read_text()
    stored = json.loads((tmp_path / "scores.json").read_text())["requirements"]
    assert stored[0]["first_broken"] == strayed._asdict() and stored[-1]["first_broken"] is None


@pytest.mark.parametrize("score", ["energy_wh", "actuator_activity_per_s", "heading_rms_deg"])
def test_a_total_is_broken_when_a_run_cut_there_has_used_it_up(score):
    settings = DRIFTS | {"route.waypoints_m": [[0, 0], [10, 0], [10, 90]], "require": None}
    whole = limphome.run("usv-healthy", settings).scores["aided"][score]
    t_s = limphome.run("usv-healthy", settings | {"require": {score: {"max": 0.7 * whole}}}).breaches[score].t_s
    scale = {"energy_wh": 0, "actuator_activity_per_s": 1, "heading_rms_deg": 0.5}[score]
    before, after = (
        limphome.run("usv-healthy", settings | {"duration_s": end_s}).scores["aided"][score] * (end_s / 30) ** scale
        for end_s in (t_s - 0.2, t_s + 0.2)
    )
    assert before < 0.7 * whole < after


def test_a_missed_fault_is_broken_at_its_deadline_and_a_stall_margin_where_it_ran_out():
    require = {"detection_delay_s": {"max": 2}, "stall_margin_deg": {"min": 89}}
    settings = {"detector": "none", "variants": ["aided"], "duration_s": 12, "faults.0.at_s": 6, "require": require}
    result = limphome.run("plane-rudder-stuck", settings)
    assert [each.t_s for each in result.breaches.values()] == [8, 6]
    assert result.breaches["stall_margin_deg"].altitude_m == pytest.approx(
        result.trace["true.altitude_m"][300], abs=0.01
    )


def test_a_boat_that_drifts_off_station_breaks_its_limit_at_that_distance():
    class Idle:
        def __init__(self, vehicle):
            self.commands = {each.name: 0 for each in vehicle.actuators}

        def step(self, signals, health):
            return self.commands

    settings = {"controller": Idle, "variants": ["aided"], "detector": "none", "faults": [], "duration_s": 60}
    result = limphome.run("milliampere-hold-station", settings | {"require": {"station_max_m": {"max": 5}}})
    breach = result.breaches["station_max_m"]
    assert np.hypot(breach.north_m, breach.east_m) == pytest.approx(5, abs=0.1)
