"""The wall time and peak memory of `limphome sweep` on one-minute aircraft runs with `residual`. Unix only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from trials import row, table

SWEEP = ["sweep", "plane-aileron-stuck", "--vary=faults.0.angle_deg=-20:20", "--vary=weather.wind_mps=0:5"]
SWEEP += ["--set=duration_s=60", "--set=require.completed=", "--set=model_error=0.2", "--json"]


def measure(runs, workers):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "limphome", *SWEEP, f"--runs={runs}", f"--workers={workers}", f"--out={out}"]
        start = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=100_000, help="runs in the largest sweep, or 0 for none")
    large = parser.parse_args().large
    measure(16, 1)  # compiles
    table("Runs", "Workers", "Wall time (s)", "Largest process (MB)")
    for runs, workers in [(10_000, 1), (10_000, 2), *([(large, 2)] if large else [])]:
        seconds, megabytes = measure(runs, workers)
        row(f"{runs:,}", str(workers), f"{seconds:.0f}", f"{megabytes:.0f}")
