"""The papers' methods in the closed loop, on the same seeds: each trial has one fault, and a healthy twin."""

import math
import time

import numpy as np
from aircraft_trials import ALFA_FAULTS, aircraft_trials
from trials import column, median_delay_s, row, seeds, table

import limphome
from limphome.detectors.methods import PAIR
from limphome.simulation.calibration import detector_for

METHODS = ("residual", PAIR, "cae-svdd", "ts-mscnn")
FAULTS = ("engine", "rudder left", "elevator", "left aileron", "right aileron")
DURATION_S = 90  # the onset is at 20 to 60 s
SENSOR_FAULTS = [
    {"target": target, "kind": kind}
    for target in ("gyro", "accelerometer", "pitot", "barometer", "gps")
    for kind in ("impulse", "drift", "cut")
]


def step_cost_us(detector, runs):
    """Processor time to take 0.1 s of samples, for each run of a batch."""
    chunk, steps = math.ceil(detector.rate_hz / 10), 100
    samples = np.random.default_rng(0).normal(0, 0.01, (runs, len(detector.channels), chunk)).astype(np.float32)
    monitor = detector.start(runs)
    for _ in range(steps):
        monitor.update(samples)
    began = time.process_time()
    for _ in range(steps):
        monitor.update(samples)
    return (time.process_time() - began) / (steps * chunk / detector.rate_hz * 10) / runs * 1e6


def with_detector(trials, name):
    return [limphome.load_scenario(each, {"detector": name}) for each in trials]


def share(runs, test):
    return f"{sum(map(test, runs))}/{len(runs)}"


def findings(runs):
    delay_s = median_delay_s(runs)
    found = share(runs, lambda run: run["detection_delay_s"] is not None)
    return found, f"{delay_s:.1f}" if delay_s < np.inf else "-", share(runs, lambda run: bool(run["isolated"]))


def losses(runs, oracle):
    lost_m = column(runs, "cross_track_rms_m") - column(oracle, "cross_track_rms_m")
    flies_on = [not each["ending"].endswith("no thrust is left)") for each in oracle]  # a glide leaves the route
    return f"{np.nanmean(lost_m[flies_on]):.1f}", share(runs, lambda run: run["crashed"])


def trials_of(draws, all_seeds):
    short = {"duration_s": DURATION_S}
    return [aircraft_trials(draws[at % len(draws)], [seed], short)[0] for at, seed in enumerate(all_seeds)]


def main():
    all_seeds = seeds(__doc__, 30)
    trials = trials_of([ALFA_FAULTS[name] for name in FAULTS], all_seeds)
    oracle = limphome.run_batch(trials, "oracle")
    header = ("Found", "Median delay (s)", "Named", "Metres lost", "Crashed")
    table("Method", *header, "False alarms", "µs a step, alone", "in a batch of 32")
    row("none", "-", "-", "-", *losses(limphome.run_batch(trials, "unaided"), oracle), "-", "-", "-")
    row("oracle", "-", "-", "-", *losses(oracle, oracle), "-", "-", "-")
    for method in METHODS:
        detector = detector_for(method, trials[0])
        aided, healthy = (limphome.run_batch(with_detector(trials, method), each) for each in ("aided", "healthy"))
        costs = (f"{step_cost_us(detector, runs):.0f}" for runs in (1, 32))
        row(
            f"`{method}`",
            *findings(aided),
            *losses(aided, oracle),
            f"{column(healthy, 'false_alarms').sum():.0f}",
            *costs,
        )

    trials = trials_of([lambda random, seed, fault=fault: [fault] for fault in SENSOR_FAULTS], all_seeds)
    oracle = limphome.run_batch(trials, "oracle")
    table("Method, on sensor faults", *header, "False alarms")
    for method in ("residual", "mlstm", "convlstm"):
        aided, healthy = (limphome.run_batch(with_detector(trials, method), each) for each in ("aided", "healthy"))
        row(f"`{method}`", *findings(aided), *losses(aided, oracle), f"{column(healthy, 'false_alarms').sum():.0f}")


if __name__ == "__main__":
    main()
