"""The wall time and peak memory of `limphome sweep` on one-minute aircraft runs with `residual`. Unix only."""

import os
import subprocess
import sys
import tempfile
import time

from trials import row, table

SWEEP = ["sweep", "plane-aileron-stuck", "--vary=faults.0.angle_deg=-20:20", "--vary=weather.wind_mps=0:5"]
SWEEP += ["--set=require.completed=", "--set=model_error=0.2", "--set=variants=[aided]", "--json"]


def measure(runs, workers, duration_s):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "limphome", *SWEEP, f"--runs={runs}", f"--workers={workers}", f"--out={out}"]
        command += [f"--set=duration_s={duration_s}", f"--set=faults.0.at_s={duration_s / 2}"]
        start = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    measure(16, 1, 1)  # compiles
    table("Runs", "Each (s)", "Workers", "Wall time (s)", "Largest process (MB)")
    for runs, workers, duration_s in [(10_000, 2, 60), (10_000, 1, 60), (10_000, 2, 1), (100_000, 2, 1)]:
        seconds, megabytes = measure(runs, workers, duration_s)
        row(f"{runs:,}", str(duration_s), str(workers), f"{seconds:.0f}", f"{megabytes:.0f}")
