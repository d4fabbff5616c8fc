"""`milliampere` on station in 5 m/s of wind and 0.2 m/s of current from any quarter, and with a jammed azimuth."""

import argparse

import numpy as np
from trials import row, table

import limphome


def trials(seeds):
    for seed in seeds:
        random = np.random.default_rng(seed)
        jam = {"target": f"{random.choice(['fore', 'aft'])}_steering", "angle_deg": random.uniform(-180, 180)}
        overrides = {f"weather.{key}_deg": random.uniform(0, 360) for key in ("wind_from", "current_towards")}
        overrides |= {"faults": [jam | {"kind": "stuck", "at_s": random.uniform(40, 80)}], "require": None}
        yield limphome.load_scenario("milliampere-hold-station", overrides | {"seed": seed, "model_error": 0.15})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=16_000_000)
    options = parser.parse_args()
    scenarios = list(trials(range(options.first_seed, options.first_seed + options.runs)))
    sound = [limphome.load_scenario(each, {"faults": [], "detector": "none"}) for each in scenarios]
    scores = {"no fault, from the start": limphome.run_batch(sound, "healthy")}
    scores |= {variant: limphome.run_batch(scenarios, variant) for variant in ("unaided", "aided", "oracle")}
    rms_m, worst_m = (
        {variant: np.array([each[name] for each in runs]) for variant, runs in scores.items()}
        for name in ("station_rms_m", "station_max_m")
    )
    table("Variant", "RMS (m): median", "largest", "Worst excursion (m): median", "largest")
    for variant in scores:
        row(variant, *(f"{of(values[variant]):.2f}" for values in (rms_m, worst_m) for of in (np.median, np.max)))
    print(f"\nAided at most half of unaided: {np.mean(worst_m['aided'] <= worst_m['unaided'] / 2):.0%} of runs")
    print(f"Within 25% + 0.2 m of the oracle's: {np.mean(worst_m['aided'] <= 1.25 * worst_m['oracle'] + 0.2):.0%}")
    print(f"Named: {np.mean([each['isolated'] for each in scores['aided']]):.0%}")


if __name__ == "__main__":
    main()
