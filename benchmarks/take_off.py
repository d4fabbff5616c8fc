"""Take-offs in a crosswind from either side, for the built-in aircraft and any vehicle files that are named."""

import sys
from pathlib import Path

import numpy as np
from trials import row, table

import limphome

RUNS, FIRST_SEED, MODEL_ERROR = 200, 7000, 0.15


def take_offs(vehicle, wind_mps):
    speed_mps = limphome.load_vehicle(vehicle).airframe.cruise_speed_mps
    route = {"waypoints_m": [[0, 0, 0], [50 * speed_mps, 0, 60], [150 * speed_mps, 0, 60]], "speed_mps": speed_mps}
    settings = {"vehicle": vehicle, "route": route, "detector": "none", "duration_s": 70, "model_error": MODEL_ERROR}
    base = limphome.load_scenario("plane-healthy", settings | {"weather.wind_mps": wind_mps})
    sides = [{"seed": FIRST_SEED + run, "weather.wind_from_deg": 90 + 180 * (run % 2)} for run in range(RUNS)]
    return limphome.run_batch([limphome.load_scenario(base, each) for each in sides], "healthy")


if __name__ == "__main__":
    table("Aircraft", "Crashes at 5 m/s", "Median drift at 5 m/s (m)", "Crashes at 7 m/s")
    for vehicle in ["ultrastick", "aerosonde", "x8", *sys.argv[1:]]:
        fresh, strong = take_offs(vehicle, 5), take_offs(vehicle, 7)
        crashes = [sum(run["crashed"] for run in runs) for runs in (fresh, strong)]
        drift_m = np.median([run["cross_track_max_m"] for run in fresh if not run["crashed"]])
        row(f"`{Path(vehicle).stem}`", str(crashes[0]), f"{drift_m:.0f}", str(crashes[1]))
