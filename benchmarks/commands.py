"""Wall time of each job at a usual size and at ten times it: as a new process, and as a call in a warm one."""

import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from trials import FIRST_SEED, random_route, row, table

from limphome.cli import app

CONTROLLER = """
class Heading:
    def step(self, signals, health):
        return {"heading": 4 * signals.yaw_error_rad - 4 * signals.yaw_rate_radps}
"""
BOAT = "run usv-bow-dead --set route.waypoints_m={course} --set duration_s={boat_s} --set require= --out out"
FLIGHT = "run plane-aileron-stuck --set route.waypoints_m={route} --set duration_s={flight_s} --set require= --out out"
VARIED = "plane-rudder-stuck --set duration_s=60 --vary faults.0.angle_deg=-9:9 --vary weather.wind_mps=0:8 --out out"
VARIED += " --set variants=[aided]"
JOBS = {
    "`run`, a boat for 300 s with `orders`": f"{BOAT} --set detector=orders",
    "the same under a Python controller": f"{BOAT} --set detector=orders --set controller=own.py:Heading",
    "`run`, an aircraft for 150 s with `residual`": FLIGHT,
    "`sweep`, 100 aided flights of 60 s": f"sweep {VARIED} --runs {{runs}} --workers 1",
    "`search`, 100 of them": f"search {VARIED} --runs {{runs}}",
    "`inspect --out`, 120 s of 3 axes at 1.6 kHz as CSV": "inspect shaking.csv --out out",
    "`convert`, the same to Parquet": "convert shaking.csv out/shaking.parquet",
    "`train orders` on it": "train orders shaking.csv --out orders.detector",
    "`detect` on it": "detect orders.detector shaking.csv --out out",
    "`train lstm`, 1,000 rows of 2 channels": "train lstm slow.csv --out lstm.detector",
    "`clean` on them": "clean lstm.detector slow.csv --out out/slow.csv",
}


def lay_out(scale):
    """Write the input files in the working folder, and return what the commands leave blank."""
    random = np.random.default_rng(FIRST_SEED + scale)
    Path("own.py").write_text(CONTROLLER)
    t_s = np.arange(120 * 1600 * scale) / 1600
    axes = {name: np.sin(2 * np.pi * 47 * t_s + at) + random.normal(0, 0.3, len(t_s)) for at, name in enumerate("XYZ")}
    pl.DataFrame({"t_s": t_s} | axes).write_csv("shaking.csv", float_precision=6)
    t_s = np.arange(1000 * scale)
    slow = {name: random.normal(np.sin(t_s / period_s), 0.01) for name, period_s in (("fuel", 90), ("height", 37))}
    pl.DataFrame({"t_s": t_s} | slow).write_csv("slow.csv")
    course, route = (random_route(random, 12 * scale, *legs_m).round() for legs_m in ((40, 70), (300, 500)))
    routes = {"course": course, "route": np.column_stack([route, random.integers(80, 110, len(route))])}
    sizes = {"boat_s": 300 * scale, "flight_s": 150 * scale, "runs": 100 * scale}
    return sizes | {name: shlex.quote(str(points.tolist())) for name, points in routes.items()}


def process_s(command, **environment):
    start_s, words = time.perf_counter(), [sys.executable, "-m", "limphome", *shlex.split(command)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode < 2, done.stderr
    return time.perf_counter() - start_s


def call_s(command):
    start_s = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app(shlex.split(command), standalone_mode=False)
    return time.perf_counter() - start_s


def times_s(scale):
    """The usual size is first called untimed, which imports and compiles."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        blanks = lay_out(scale)
        commands = [command.format(**blanks) for command in JOBS.values()]
        for command in commands if scale == 1 else ():
            call_s(command)
        return [(process_s(command), call_s(command)) for command in commands]


if __name__ == "__main__":
    usual, large = times_s(1), times_s(10)
    table("Job", "Command (s)", "Ten times the size", "Warm call (s)", "Ten times the size")
    for label, (command_s, warm_s), (large_command_s, large_warm_s) in zip(JOBS, usual, large, strict=True):
        row(label, *(f"{each:.1f}" for each in (command_s, large_command_s, warm_s, large_warm_s)))
    table("`limphome`", "Seconds", "The first time, with compiling")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for command in ("--help", "list", "run usv-port-propeller", "run plane-engine-loss"):
            first_s = process_s(command, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)) if "run" in command else None
            best_s = min(process_s(command) for _ in range(3))
            row(f"`{command}`", f"{best_s:.2f}", f"{first_s:.0f}" if first_s else "")
