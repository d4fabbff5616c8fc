"""Runs to the first failure, for `search` and for random sampling, where one random run in 1,000 fails."""

import numpy as np
from trials import row, table

import limphome

REPEATS, SAMPLE = 20, 20_000
OVERRIDES = {
    "detector": "none",
    "variants": ["unaided"],
    "route.waypoints_m": [[0, 0], [25, 0], [25, 25]],
    "require": None,
}
VARY = {
    "faults.0.at_s": (0, 30),
    "faults.0.severity": (0.1, 0.9),
    "weather.current_mps": (0, 0.4),
    "weather.current_towards_deg": (0, 360),
    "weather.wind_mps": (0, 8),
    "weather.wind_from_deg": (0, 360),
}


def cases(scenario, random, count):
    return [
        limphome.load_scenario(scenario, {key: random.uniform(*ends) for key, ends in VARY.items()})
        for _ in range(count)
    ]


if __name__ == "__main__":
    scenario = limphome.load_scenario("usv-bow-dead", {"faults.0.kind": "lost_effectiveness"} | OVERRIDES)
    runs = limphome.run_batch(cases(scenario, np.random.default_rng(0), SAMPLE), "unaided")
    limit_m = float(np.quantile([run["cross_track_max_m"] for run in runs], 0.999))
    scenario = limphome.load_scenario(scenario, {"require.cross_track_max_m.max": limit_m})
    found = [
        limphome.search(scenario, VARY, 800, search_seed=repeat).runs_to_first_failure for repeat in range(REPEATS)
    ]
    needed = [each or 800 + 1000 for each in found]  # a search that fails is charged random sampling's mean as well
    print(f"One run in 1,000 strays over {limit_m:.2f} m, so random sampling needs 1,000 runs on average.")
    table("Searches that found a failure", "Mean runs", "Median", "Most")
    row(f"{sum(map(bool, found))} of {REPEATS}", f"{np.mean(needed):.0f}", f"{np.median(needed):.0f}", f"{max(needed)}")
