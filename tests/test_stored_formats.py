"""Files as version 1 wrote them. They are never regenerated: every later release must open them as they are."""

from pathlib import Path

import numpy as np
import pytest

import limphome
from limphome.studies import baselines

STORED = Path(__file__).parent / "stored" / "1"


def test_scenarios_and_vehicles():
    boat = limphome.load_scenario(STORED / "scenario.toml")
    assert (boat.vehicle.hull.mass_kg, boat.faults[0].severity) == (80, 0.8)
    assert limphome.load_vehicle(STORED / "aircraft.toml").surfaces[2].neutral_deg == -4.4


@pytest.fixture(scope="module")
def result():
    return limphome.run(STORED / "scenario.toml")


def test_a_detector_still_belongs_to_its_vehicle_and_finds_the_fault(result):
    assert result.scores["aided"]["isolated"]


def test_a_baseline(result):
    assert baselines.differences(result, STORED / "baseline.json") == []


@pytest.mark.parametrize("name", ["scores.json", "results.parquet"])
def test_results(name):
    time_s = limphome.compare(STORED / name, STORED / name)["variants"]["aided"]["time_s"]
    assert (time_s["first"], time_s["difference"]) == (6, 0)


@pytest.mark.parametrize("name", ["trace.parquet", "recording.parquet"])
def test_recordings(name):
    recording = limphome.read(STORED / name)
    assert [(each.target, each.onset_s) for each in recording.faults] == [("port", 4)]
    assert np.diff(recording.channel("port.shaft_radps").t_s) == pytest.approx(0.05)


MEAN_SCORES = {
    "1/detectors/cae-svdd": 3.6918,
    "1/detectors/convlstm": 0.2529,
    "1/detectors/lstm": 2.6325,
    "1/detectors/rls": 0.0136,
    "1/detectors/scnn": 14.8174,
    "3/detectors/cae-svdd-attitude": 2.3654,
    "3/detectors/convlstm-sensors": 0.7081,
    "3/detectors/pair-servo": 0.7267,
}


@pytest.mark.parametrize("name", MEAN_SCORES)
def test_a_detector_scores_a_signal_as_it_did_when_it_was_saved(name):
    detector = limphome.load_detector(STORED.parent / f"{name}.detector")
    t_s = np.arange(60 * detector.rate_hz) / detector.rate_hz
    samples = np.array([[10 + np.sin((1 + at / 7) * t_s) for at in range(len(detector.channels))]], np.float32)
    assert np.nanmean(detector.start().update(samples).scores) == pytest.approx(MEAN_SCORES[name], rel=0.02)


@pytest.mark.parametrize(
    ("file", "scenario", "fault"),
    [
        ("1/detectors/residual-aircraft", "plane-healthy", {"target": "rudder", "kind": "stuck", "angle_deg": 4}),
        ("1/detectors/residual-aircraft", "plane-healthy", {"target": "engine", "kind": "dead"}),
        ("1/detectors/residual-boat", "otter-propeller", {"target": "compass", "kind": "bias"}),
        ("2/detectors/residual-boat", "usv-healthy", {"target": "gyro", "kind": "bias"}),
        ("3/detectors/residual-boat", "usv-healthy", {"target": "gps", "kind": "bias"}),
    ],
)
def test_a_residual_detector_still_names_a_fault(file, scenario, fault):
    overrides = {"detector": str(STORED.parent / f"{file}.detector"), "faults": [fault | {"at_s": 30}]}
    runs = limphome.run_batch(
        limphome.load_scenario(scenario, overrides | {"duration_s": 40, "seed": n}) for n in range(4)
    )
    assert [(run["isolated"], run["false_alarms"]) for run in runs] == [(True, 0)] * 4


def test_a_rigs_run_replays():
    replayed = limphome.run(STORED / "bench" / "scenario.toml", {"rig.replay": STORED / "bench"})
    assert [(each["t_s"], each["target"]) for each in replayed.scores["aided"]["alarms"]] == [(2.7, "port")]


@pytest.mark.parametrize("file", ["1/detectors/orders-no-tachometer", "3/detectors/orders-no-tachometer"])
def test_a_vibration_detector_without_a_tachometer_still_finds_imbalance(file):
    angle, noise = 2 * np.pi * 30 * np.arange(12_000) / 1000, np.random.default_rng(9).normal(0, 0.2, 12_000)
    samples = np.float32([[size * np.cos(angle) + np.cos(2 * angle) + np.cos(3 * angle) + noise] for size in (0.3, 1)])
    alarms = limphome.load_detector(STORED.parent / f"{file}.detector").start(2).update(samples).alarms
    assert [each.run for each in alarms] == [1]
