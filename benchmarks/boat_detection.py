"""False alarms in healthy manoeuvring, and detection against severity, for the shipped detectors.

python benchmarks/boat_detection.py [--methods orders lstm-ae] [--vehicles usv-3m otter] [--hours 20] [--runs 30]
"""

import argparse
import time

import numpy as np

from limphome.cli.printing import print_table
from limphome.detectors import Detector
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batches import run_batch
from limphome.simulation.calibration import detector_for, healthy_recordings, manoeuvres
from limphome.simulation.loading import load_scenario

SEVERITIES = (0.8, 0.4, 0.2, 0.1, 0.05, 0.02, 0.01)
HEALTHY_RUN_S = 300.0
WAVES = {"weather.wave_height_m": 1.0}
ONSETS_S, AFTER_ONSET_S = (10.0, 30.0), 30.0


def false_alarms(scenario: Scenario, hours: float, first_seed: int, changes: dict[str, float]) -> list[str]:
    seeds = range(first_seed, first_seed + round(hours * 3600 / HEALTHY_RUN_S))
    scores = run_batch((load_scenario(each, changes) for each in manoeuvres(scenario, seeds, HEALTHY_RUN_S)), "healthy")
    return [
        f"{sum(each['time_s'] for each in scores) / 3600:.0f}",
        str(sum(each["false_alarms"] for each in scores)),
    ]


def detection(scenario: Scenario, severity: float, runs: int, first_seed: int) -> list[str]:
    """Each thruster in turn is damaged, at a random time of a random manoeuvre."""
    thrusters = [each.name for each in scenario.vehicle.propellers]
    onsets_s = np.random.default_rng(first_seed).uniform(*ONSETS_S, runs)
    damaged = []
    for run, each in enumerate(manoeuvres(scenario, range(first_seed, first_seed + runs), HEALTHY_RUN_S)):
        fault = {"target": thrusters[run % len(thrusters)], "kind": "propeller_damage", "severity": severity}
        changes = {"faults": [fault | {"at_s": onsets_s[run]}], "duration_s": onsets_s[run] + AFTER_ONSET_S}
        damaged.append(load_scenario(each, changes))
    scores = run_batch(damaged)
    delays_s = [each["detection_delay_s"] for each in scores if each["detection_delay_s"] is not None]
    quantiles = [f"{each:.2f}" for each in np.quantile(delays_s, [0.5, 0.9])] if delays_s else ["", ""]
    return [f"{len(delays_s)} of {runs}", str(sum(each["false_alarms"] for each in scores)), *quantiles]


def nanoseconds_a_sample(detector: Detector, samples: np.ndarray) -> float:
    """Processor time for each accelerometer sample, fed 0.1 s at a time as in the loop."""
    chunks = [each.copy() for each in np.array_split(samples, samples.shape[2] * 10 // int(detector.rate_hz), axis=2)]
    for _ in range(2):  # the first pass loads the compiled code
        monitor, start = detector.start(len(samples)), time.process_time()
        for chunk in chunks:
            monitor.update(chunk)
    return 1e9 * (time.process_time() - start) / (len(samples) * len(detector.targets) * samples.shape[2])


def cost(scenario: Scenario) -> list[str]:
    detector = detector_for(scenario.detector[0], scenario)
    recordings = healthy_recordings(scenario, runs=64, duration_s=15.0, seed=1)
    samples = np.stack([each.resample(detector.channels, detector.rate_hz)[1] for each in recordings]).astype(
        np.float32
    )
    pair = np.concatenate(samples.reshape(-1, 2, *samples.shape[1:])[:16], axis=2)
    return [f"{nanoseconds_a_sample(detector, each):.0f}" for each in (samples, pair)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["orders", "lstm-ae"], help="or detector files")
    parser.add_argument("--vehicles", nargs="+", default=["usv-3m", "otter"])
    parser.add_argument("--hours", type=float, default=20.0, help="of healthy manoeuvring")
    parser.add_argument("--runs", type=int, default=60, help="for each severity")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for vehicle in options.vehicles:
        for method in options.methods:
            scenario = load_scenario("usv-healthy", {"vehicle": vehicle, "detector": method})
            calm, rough = (false_alarms(scenario, options.hours, options.first_seed, each) for each in ({}, WAVES))
            print(f"\n{method} on {vehicle}\n")
            print_table(
                [
                    "Healthy hours",
                    "False alarms",
                    "Hours in 1 m waves",
                    "False alarms",
                    "ns a sample, 64 runs",
                    "ns a sample, 2 runs",
                ],
                [calm + rough + cost(scenario)],
            )
            print_table(
                ["Severity", "Named", "Wrong alarms", "Median delay (s)", "90% within (s)"],
                [[f"{each:g}", *detection(scenario, each, options.runs, options.first_seed)] for each in SEVERITIES],
            )


if __name__ == "__main__":
    main()
