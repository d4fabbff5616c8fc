"""Stock ArduPilot against aided, on the built-in scenarios, with the onset and the weather drawn from the seed."""

import argparse

import numpy as np
from trials import FIRST_SEED, column, row, table

import limphome

SCENARIOS = (
    "plane-healthy",
    "plane-engine-loss",
    "plane-aileron-stuck",
    "plane-elevator-stuck",
    "plane-rudder-stuck",
    "plane-propeller",
    "usv-bow-dead",
    "otter-dead-thruster",
)


def trial(name, seed, response):
    random, scenario = np.random.default_rng(seed), limphome.load_scenario(name)
    varied = {"controller": "ardupilot", "ardupilot.response": response, "seed": seed}
    varied |= {"weather.wind_mps": random.uniform(0, 6), "weather.wind_from_deg": random.uniform(0, 360)}
    if scenario.faults:
        varied["faults.0.at_s"] = random.uniform(20, 50)
    if scenario.vehicle.kind == "aircraft":
        varied["detector"] = ["residual", "orders"]
    return limphome.load_scenario(scenario, varied)


def spread(runs, score):
    """The median, and the worst in brackets."""
    values = np.array([run.get(score) for run in runs], float)
    return "" if np.isnan(values).all() else f"{np.nanmedian(values):.1f} ({np.nanmax(values):.1f})"


def report(name, label, runs):
    counts = [f"{column(runs, score).sum():.0f}" for score in ("completed", "crashed")]
    errors = [spread(runs, score) for score in ("cross_track_rms_m", "height_rms_m", "touchdown_miss_m")]
    found = [spread(runs, "detection_delay_s"), f"{np.nansum(column(runs, 'isolated')):.0f}"]
    watched = [*found, f"{column(runs, 'false_alarms').sum():.0f}"] if label != "stock" else [""] * 3
    row(name, label, *counts, *errors, *watched)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED + 1000)
    parser.add_argument("--response", choices=["servos", "mavlink"], default="servos")
    parser.add_argument("--only", choices=["stock", "aided"])
    options, firmwares, count = parser.parse_args(), set(), 0
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    errors = ("Cross-track RMS, m", "Height RMS, m", "Touchdown miss, m")
    table("Scenario", "ArduPilot", "Finished", "Crashed", *errors, "Delay, s", "Named", "False alarms")
    for name in options.scenarios:
        trials = [trial(name, seed, options.response) for seed in seeds]
        for label, variant in (("stock", "unaided"), ("aided", "aided")):
            if options.only in (None, label):
                report(name, label, runs := limphome.run_batch(trials, variant))
                firmwares, count = firmwares | {run["firmware"] for run in runs}, count + len(runs)
    print(f"\n{count} runs in a row under {' and '.join(sorted(firmwares))}, {len(seeds)} seeds a row.")
