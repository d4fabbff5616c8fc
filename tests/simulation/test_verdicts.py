"""What must never pass, in `run` and in a sweep alike."""

import json

import pytest

import limphome

STRAIGHT = {"route.waypoints_m": [[0, 0, 100], [500, 0, 100]], "require": {}, "detector": "none"}
HARD_OVER = {"target": "elevator", "kind": "hard_over"}
NEVER_FLIES = {"route.waypoints_m.0": [0, 0, 0], "faults": [{"target": "engine", "kind": "dead", "at_s": 0.2}]}


class CriesWolfOnlyWhenHealthy:
    """The aided run has landed by then."""

    def update(self, signals):
        return {"rudder": "stuck"} if signals["t_s"] > 80 and signals["altitude_m"] > 50 else None


FALSE_PASSES = {
    "late fault": ({"faults": [HARD_OVER | {"at_s": 100}]}, "fault_never_came"),
    "late second fault": (
        {"faults": [{"target": "gps", "kind": "bias", "at_s": 1}, HARD_OVER | {"at_s": 100}]},
        "fault_never_came",
    ),
    "fault between two ticks": ({"faults": [HARD_OVER | {"at_s": 5.001, "end_s": 5.002}]}, "fault_never_came"),
    "crash": ({"faults": [HARD_OVER | {"at_s": 5}]}, "crashed"),
    "crash, with other requirements": (
        {"faults": [HARD_OVER | {"at_s": 5}], "require": {"false_alarms": {"max": 0}}},
        "crashed",
    ),
    "no flight": (NEVER_FLIES | {"duration_s": 20}, "never_measured"),
    "quick only by coming down": (
        {
            "faults": [HARD_OVER | {"at_s": 5}],
            "require": {"crashed": "any", "time_s": {"max": 25}},
        },
        "time_s",
    ),
    "on track only by coming down": (
        {"faults": [HARD_OVER | {"at_s": 5}], "require": {"crashed": "any", "cross_track_rms_m": {"max": 500}}},
        "cross_track_rms_m",
    ),
}


@pytest.mark.parametrize(("overrides", "unmet"), FALSE_PASSES.values(), ids=FALSE_PASSES)
def test_it_fails_in_a_run_and_in_a_sweep(overrides, unmet):
    scenario = limphome.load_scenario("plane-healthy", STRAIGHT | overrides)
    result = limphome.run(scenario)
    assert not result.passed and result.judgement.unmet == [unmet]
    summary = limphome.sweep(scenario, runs=2, workers=1).summary()
    assert summary["passed_runs"] == 0 and summary["unmet"][unmet] == 2


@pytest.mark.parametrize("crashed", [True, "any"])
def test_a_crash_can_be_expected(crashed):
    overrides = {"faults": [HARD_OVER | {"at_s": 5}], "require": {"crashed": crashed}}
    assert limphome.run("plane-healthy", STRAIGHT | overrides).passed


def test_errors_that_were_never_measured_are_null():
    scores = limphome.run("plane-healthy", STRAIGHT | NEVER_FLIES | {"duration_s": 20}).scores["aided"]
    assert {scores[name] for name in ("cross_track_rms_m", "height_rms_m", "airspeed_rms_mps")} == {None}


def test_a_false_alarm_in_the_healthy_run_counts(tmp_path):
    overrides = {"detector": ["residual", CriesWolfOnlyWhenHealthy], "require": {"false_alarms": {"max": 0}}}
    scenario = limphome.load_scenario("plane-engine-loss", overrides | {"faults.0.at_s": 5})
    result = limphome.run(scenario, out=tmp_path)
    assert result.scores["aided"]["false_alarms"] == 0
    assert [(each.variant, each.passed) for each in result.verdicts] == [("healthy", False)]
    assert "in the healthy run" in (tmp_path / "report.html").read_text(encoding="utf-8")
    rows = (
        limphome.sweep(scenario, runs=1).table.select("variant", "passed", "false_alarms", "unmet_when_healthy").rows()
    )
    assert rows == [("aided", False, 0, "false_alarms")]
    assert "in the healthy run" in limphome.search(scenario, {"faults.0.at_s": (4, 5)}, 16).unmet
    assert limphome.sweep(scenario, runs=1, overrides={"variants": ["aided"]}).table["passed"].all()


def test_what_qualifies_a_verdict_is_in_the_scores_file_and_the_report(tmp_path):
    faults = [{"target": "gps", "kind": "bias", "at_s": 1, "ramp_s": 200}, HARD_OVER | {"at_s": 100}]
    limphome.run("plane-healthy", STRAIGHT | {"faults": faults, "variants": ["aided"]}, out=tmp_path)
    summary, page = json.loads((tmp_path / "scores.json").read_text()), (tmp_path / "report.html").read_text("utf-8")
    assert "at 100 s never came" in summary["objections"]["fault_never_came"] and "at 100 s never came" in page
    assert "had reached only 14%" in summary["caveats"][0] and "had reached only 14%" in page
