import json
import math
import sys
from dataclasses import replace
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import limphome
from limphome.api.evaluation import evaluate
from limphome.core.errors import InputError
from limphome.detectors import METHODS, Assessment, Detector
from limphome.detectors.evaluation import FigureTable, Trial, cross_validate
from limphome.detectors.evaluation.leaks import without_leaks
from limphome.detectors.evaluation.metrics import Decisions, flight_figures
from limphome.detectors.methods import Method
from limphome.detectors.streaming import latch
from limphome.health import Condition, all_healthy
from limphome.recordings import Channel, FaultLabel, Recording

T_S = np.arange(100.0)


def trial(onset_s=math.inf, alarm_s=math.inf, **fields):
    usual = Trial("a", "a", 1, False, "port", onset_s, "port", alarm_s, T_S, np.zeros(100), onset_s <= T_S)
    return replace(usual, **fields)


def recording(group, high_from_s=math.inf, onset_s=None, target="port"):
    faults = () if onset_s is None else (FaultLabel(target, "dead", onset_s),)
    return Recording({"level": Channel(T_S, np.where(high_from_s <= T_S, 2.0, 0.5))}, f"{group}.csv", faults, group)


class Level:
    """A monitor whose score is its one channel."""

    def __init__(self, detector, runs):
        self.health = all_healthy(runs, 1)

    def update(self, samples):
        over = np.flatnonzero(samples[0, 0] > 1)[:1]
        alarms = [latch(self.health, np.array([[True]]), Condition.DAMAGED, float(t_s), ["port"])[0] for t_s in over]
        return Assessment(T_S, samples, alarms)


@pytest.fixture
def level(monkeypatch):
    """The method `level`, which notes the groups that each fit was shown."""
    module = ModuleType("level")
    module.shown, module.start = [], Level

    def fit(recordings, training):
        module.shown.append({each.group for each in recordings})
        return Detector("level", ("level",), ("",), 1.0, ("port",))

    module.fit = fit
    monkeypatch.setitem(sys.modules, "level", module)
    monkeypatch.setitem(METHODS, "level", Method("level", ""))
    return module


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), max_size=60), st.integers(1, 3))
def test_metrics_agree_with_scikit_learn(decisions, weight):
    scores, faulty = map(np.array, zip((1, False), (7, True), *decisions, strict=True))
    scores = scores / 4
    halves = [trial(scores=scores[part], faulty=faulty[part]) for part in (slice(2), slice(2, None))]
    unjudged = trial(scores=np.array([np.nan]), faulty=np.array([True]))
    weighted = {"sample_weight": np.where(np.arange(len(scores)) < 2, weight, 1)}
    recalls = metrics.recall_score(faulty, scores > 1, average=None, **weighted)
    assert Decisions([*halves, unjudged]).metrics(np.array([weight, 1.0, 1.0])) == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(faulty, scores, **weighted),
            "average_precision": metrics.average_precision_score(faulty, scores, **weighted),
            "accuracy": metrics.accuracy_score(faulty, scores > 1, **weighted),
            "precision": metrics.precision_score(faulty, scores > 1, **weighted),
            "recall": recalls[1],
            "f1": metrics.f1_score(faulty, scores > 1, **weighted),
            "g_mean": math.sqrt(recalls.prod()),
        }
    )


@pytest.mark.parametrize(
    ("onset_s", "alarm_s", "outcome", "delay_s"),
    [
        (math.inf, math.inf, "quiet", math.nan),
        (math.inf, 99, "false alarm", math.nan),
        (50, 49.4, "false alarm", math.nan),
        (50, 49.5, "detected", 0),
        (50, 53, "detected", 3),
        (50, math.inf, "missed", math.nan),
    ],
)
def test_a_flight_is_right_from_half_a_second_before_its_onset(onset_s, alarm_s, outcome, delay_s):
    judged = trial(onset_s, alarm_s)
    assert (judged.outcome, judged.delay_s) == (outcome, pytest.approx(delay_s, nan_ok=True))


def test_a_flight_that_was_never_judged_is_not_right():
    assert not trial(scores=np.full(100, np.nan)).is_right


def test_intervals_match_published_tables():
    """Wilson's for 8 of 10, and Garwood's for a count of 2. A false alarm ends its flight's exposure."""
    figures = flight_figures([trial()] * 8 + [trial(alarm_s=49)] * 2)
    assert figures["share_right"] == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert figures["false_alarms_per_hour"] == pytest.approx(np.array([2, 0.2422, 7.2247]) / 0.25, abs=1e-3)


def test_intervals_draw_whole_groups():
    trials = [trial(50, 50 + delay_s, group=str(delay_s)) for delay_s in (1, 5) for _ in range(20)]
    assert flight_figures(trials)["mean_delay_s"] == (3, 1, 5)


def test_no_detector_sees_the_group_that_it_judges(level):
    recordings = [recording(group, 50, 50 if number % 2 else None) for number, group in enumerate("aabcddefgc")]
    trials = cross_validate("level", recordings, folds=3).trials
    assert [each.group for each in trials] == list("aabcddefgc")
    for fold, shown in enumerate(level.shown, 1):
        assert shown == set("abcdefg") - {each.group for each in trials if each.fold == fold}


def test_reports_every_outcome_without_point_adjustment(level, tmp_path):
    data = [
        recording("quiet"),
        recording("early", 20, 50),
        recording("late", 90, 50, "bow"),
        recording("missed", onset_s=50),
        replace(recording("unlabelled"), faults=(FaultLabel("", "unknown"),)),
    ]
    summary = evaluate("level", data, out=tmp_path).summary()
    assert (summary["flights"], summary["flights_right"], summary["mean_delay_s"]) == (4, 2, 40)
    assert summary["confusion"] == {"tp": 60, "fp": 30, "fn": 90, "tn": 220}
    assert [tuple(each.values()) for each in summary["parts_named"]] == [
        ("bow", "port", 1),
        ("healthy", "no alarm", 1),
        ("healthy", "port", 1),
        ("port", "no alarm", 1),
    ]
    assert (summary["always_normal"]["flights_right"], summary["always_normal"]["accuracy"]) == (1, 250 / 400)
    assert json.loads((tmp_path / "evaluation.json").read_text()) == summary


def test_a_papers_protocol_is_marked_as_such(level, tmp_path):
    with pytest.raises(InputError, match="no paper's protocol"):
        evaluate("level", [recording("a")], protocol="paper")
    level.paper_protocol = lambda recordings, seed: FigureTable("T", ["seed", "f1"], [[np.int64(seed), np.nan]])
    evaluate("level", [recording("a")], protocol="paper", seed=4, out=tmp_path)
    saved = json.loads((tmp_path / "paper-protocol.json").read_text())
    assert (saved["protocol"], saved["tables"][0]["rows"]) == ("paper", [{"seed": 4, "f1": None}])


@pytest.mark.parametrize(
    ("groups", "options", "complaint"),
    [
        ("aa", {}, "two groups"),
        ("ab", {"folds": 1}, "at least 2 folds"),
        ("ab", {"protocol": "papers"}, "Did you mean 'paper'"),
        ("ab", {"protocol": "paper", "folds": 3}, "takes no folds"),
    ],
)
def test_refuses_what_it_cannot_do(level, groups, options, complaint):
    with pytest.raises(InputError, match=complaint):
        evaluate("level", [recording(group) for group in groups], **options)


def test_nothing_that_gives_alfa_away_gets_through(shared_data):
    flight = limphome.read(shared_data / "alfa" / "carbonZ_2018-10-18-11-08-24_no_failure")
    renamed = replace(flight, source="copy.parquet", group="mine")
    kept = " ".join(without_leaks(renamed, keep_roll_command=False).channels)
    leaks = "rc/ throttle roll_command roll.commanded yaw_command xtrack wp_dist temperature pressure mag position"
    assert [word for word in [*leaks.split(), "north_m ", "header", "battery", "des_"] if word in kept] == []
    assert "specific_force_x_mps2" in kept
    assert "roll_command_rad" in without_leaks(flight, keep_roll_command=True).channels
