"""What the benchmarks share: outside data, varied trials of a scenario, timing, and tables of scores."""

import argparse
import time
from pathlib import Path

import numpy as np
import psutil

import limphome

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FIRST_SEED = 7_000_000  # nothing was tuned on these


def seeds(description, default):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=default)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    return range(options.first_seed, options.first_seed + options.seeds)


def random_route(random, legs, shortest_m, longest_m):
    headings = np.cumsum(random.uniform(-2.2, 2.2, legs))
    steps = random.uniform(shortest_m, longest_m, (legs, 1)) * np.column_stack([np.cos(headings), np.sin(headings)])
    return np.vstack([[0, 0], np.cumsum(steps, axis=0)])


def boat_trials(name, seeds, overrides=None):
    """Onset, current and wind vary with the seed, and odd seeds have a random route of five legs."""
    trials = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        varied = {
            "seed": seed,
            "duration_s": 900,
            "faults.0.at_s": random.uniform(20, 120),
            "weather.current_mps": random.uniform(0, 0.3),
            "weather.current_towards_deg": random.uniform(0, 360),
            "weather.wind_mps": random.uniform(0, 6),
            "weather.wind_from_deg": random.uniform(0, 360),
        }
        if seed % 2:
            varied["route.waypoints_m"] = random_route(random, 5, 35, 60)
        trials.append(limphome.load_scenario(name, varied | (overrides or {})))
    return trials


def column(runs, score):
    """One score of every run, with NaN where it has none."""
    return np.array([run[score] for run in runs], float)


def median_delay_s(runs, score="detection_delay_s"):
    """A missed fault counts as an endless delay."""
    return np.median(np.nan_to_num(column(runs, score), nan=np.inf))


def processor_s():
    """Of this process, and of all that it has started."""
    own = psutil.Process()
    ended = own.cpu_times().children_user + own.cpu_times().children_system
    return time.process_time() + ended + sum(sum(each.cpu_times()[:4]) for each in own.children(recursive=True))


def least_cpu_s(job, *arguments, repeats=3):
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        job(*arguments)
        times_s.append(time.process_time() - start_s)
    return min(times_s)


def table(*header):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)
