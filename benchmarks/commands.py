"""Processor time of each job at a usual size and at ten times it: as a command, and as a call in a warm process.

The time includes that of workers and of controllers' programs. `--against` times another checkout's commands in turn.
"""

import argparse
import contextlib
import io
import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from missions import HOME, write_mission
from trials import FIRST_SEED, processor_s, random_route, row, table

import limphome
from limphome.cli import app
from limphome.scenarios.missions import Command

ROOT = Path(__file__).resolve().parents[1]
CONTROLLERS = ROOT / "examples" / "own-controllers"
CONTROLLER = """
class Heading:
    def step(self, signals, health):
        return {"heading": 4 * signals.yaw_error_rad - 4 * signals.yaw_rate_radps}
"""
BOAT = "run usv-bow-dead --set route.waypoints_m={course} --set duration_s={boat_s} --set require= --out out"
BOAT += " --set detector=orders"
FLIGHT = "run plane-aileron-stuck --set duration_s={flight_s} --set require= --out out"
VARIED = "plane-rudder-stuck --set duration_s=60 --vary faults.0.angle_deg=-9:9 --vary weather.wind_mps=0:8"
VARIED += " --set variants=[aided]"
JOBS = {
    "`run`, a boat for 300 s with `orders`": BOAT,
    "the same under a Python controller": f"{BOAT} --set controller=own.py:Heading",
    "`run`, an aircraft for 150 s with `residual`": f"{FLIGHT} --set route.waypoints_m={{route}}",
    "`sweep`, 100 flights of 60 s": f"sweep {VARIED} --runs {{runs}} --workers 1 --out out",
    "`search`, 100 of them": f"search {VARIED} --runs {{runs}} --out out",
    "`inspect --out`, 120 s of 3 axes at 1.6 kHz as CSV": "inspect shaking.csv --out out",
    "`convert`, the same to Parquet": "convert shaking.csv out/shaking.parquet",
    "`train orders` on it": "train orders shaking.csv --out orders.detector",
    "`detect` on it": "detect orders.detector shaking.csv --out out",
    "`train lstm`, 1,000 rows of 2 channels": "train lstm slow.csv --out lstm.detector",
    "`clean` on them": "clean lstm.detector slow.csv --out out/slow.csv",
}
NEWER_JOBS = {
    "`run`, the boat under a C program": f"{BOAT} --set controller=exec:./heading",
    "`run`, the boat under an FMU": f"{BOAT} --set controller=heading.fmu",
    "`run`, the aircraft on a mission of 12 items": f"{FLIGHT} --set route= --set route.file=mission.waypoints",
    "`compare`, two controllers on 20 flights": f"compare ann-pid pid --scenario {VARIED} --runs {{pairs}} --workers 1",
    "`fmea`, each failure of an aircraft once": "fmea plane-healthy --set duration_s=60 --runs {scale} --workers 1",
    "`fit`, a boat to 2 logs of 150 s": "fit otter trials --out fitted.toml",
    "`validate` on them": "validate otter trials --out out",
}
COLUMNS = ("Command (s)", "Share of the other checkout's")
SINGLE_SIZE = ("--help", "list", "run usv-port-propeller", "run plane-engine-loss")


def lay_out(scale):
    """Write the input files in the working folder, and return what the commands leave blank."""
    random = np.random.default_rng(FIRST_SEED + scale)
    t_s = np.arange(120 * 1600 * scale) / 1600
    axes = {name: np.sin(2 * np.pi * 47 * t_s + at) + random.normal(0, 0.3, len(t_s)) for at, name in enumerate("XYZ")}
    pl.DataFrame({"t_s": t_s} | axes).write_csv("shaking.csv", float_precision=6)
    t_s = np.arange(1000 * scale)
    slow = {name: random.normal(np.sin(t_s / period_s), 0.01) for name, period_s in (("fuel", 90), ("height", 37))}
    pl.DataFrame({"t_s": t_s} | slow).write_csv("slow.csv")
    course, route = (random_route(random, 12 * scale, *legs_m).round() for legs_m in ((40, 70), (300, 500)))
    route = np.column_stack([route, random.integers(80, 110, len(route))])
    items = [(Command.WAYPOINT, 0, 0, 0, 0, *HOME.degrees_at(north, east), up) for north, east, up in route[1:]]
    write_mission(Path("mission.waypoints"), items)
    Path("own.py").write_text(CONTROLLER)
    subprocess.run(["cc", "-O2", "-o", "heading", CONTROLLERS / "heading.c"], check=True)
    runpy.run_path(str(CONTROLLERS / "make_fmu.py"))["make_fmu"](Path("heading.fmu"))
    trial = {"faults": [], "detector": "none", "require": None, "duration_s": 150, "model_error": 0.2}
    trial["route.waypoints_m"] = random_route(random, 20, 15, 30)
    limphome.sweep("otter-dead-thruster", {}, 2 * scale, overrides=trial, workers=1, export="trials")
    sizes = {"boat_s": 300 * scale, "flight_s": 150 * scale, "runs": 100 * scale, "pairs": 20 * scale, "scale": scale}
    return sizes | {"course": f"'{course.tolist()}'", "route": f"'{route.tolist()}'"}


def command_s(command, checkout, **environment):
    words = [sys.executable, "-m", "limphome", *shlex.split(command)]
    environment = os.environ | environment | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment) as process:
        errors, (_, status, usage) = process.stderr.read(), os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), errors.decode()
    return usage.ru_utime + usage.ru_stime


def call_s(command):
    start_s = processor_s()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app(shlex.split(command), standalone_mode=False)
    return processor_s() - start_s


def best_s(command, checkouts, repeats):
    """Each checkout has its own folder, since each reads the detectors that it trained."""
    times_s = np.empty((repeats, len(checkouts)))
    for repeat, index in np.ndindex(times_s.shape):
        with contextlib.chdir(str(index)):
            times_s[repeat, index] = command_s(command, checkouts[index])
    return times_s.min(axis=0)


def cells(ours_s, *others_s):
    return [f"{ours_s:.2f}" if ours_s < 10 else f"{ours_s:.0f}", *(f"{ours_s / each:.0%}" for each in others_s)]


def time_jobs(jobs, scale, checkouts, repeats):
    for index in range(len(checkouts)):
        with contextlib.chdir(tempfile.mkdtemp(dir=".")):
            blanks, folder = lay_out(scale), Path.cwd()
        folder.rename(str(index))
    table(f"Job, at {scale} times its size", "Warm call (s)", *COLUMNS[: len(checkouts)])
    for label, template in jobs.items():
        command = template.format(**blanks)
        with contextlib.chdir("0"):
            warm_s = min(call_s(command) for _ in range(2 if scale == 1 else 1))
        row(label, *cells(warm_s), *cells(*best_s(command, checkouts if label in JOBS else checkouts[:1], repeats)))


def time_trims(scale):
    """`trim` has no command."""
    angles_rad, start_s = np.random.default_rng(FIRST_SEED).uniform(-0.1, 0.1, 10 * scale), processor_s()
    for angle_rad in angles_rad:
        limphome.trim("ultrastick", stuck={"rudder": angle_rad})
    return processor_s() - start_s


def time_starts(commands, checkouts, repeats):
    table("`limphome`", *COLUMNS[: len(checkouts)])
    for index in range(len(checkouts)):
        Path(str(index)).mkdir()
    for command in commands:
        if command.endswith(", compiling"):
            first = command.removesuffix(", compiling")
            times_s = [command_s(first, each, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=Path.cwd())) for each in checkouts]
        else:
            times_s = best_s(command, checkouts, repeats)
        row(command, *cells(*times_s))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="a checkout, in which each command has been run before")
    parser.add_argument("--only", default="", help="a regular expression for the jobs' labels")
    parser.add_argument("--scales", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--repeats", type=int, default=3, help="of each command at the usual size; the least counts")
    options = parser.parse_args()
    checkouts = [ROOT, *([options.against.resolve()] if options.against else [])]
    jobs = {label: command for label, command in (JOBS | NEWER_JOBS).items() if re.search(options.only, label)}
    for scale in options.scales if jobs else []:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            time_jobs(jobs, scale, checkouts, options.repeats if scale == 1 else 1)
        if re.search(options.only, "`trim`"):
            row("`trim`, at 10 angles of a stuck rudder", *cells(min(time_trims(scale), time_trims(scale))))
    starts = [*SINGLE_SIZE, *(f"{each}, compiling" for each in SINGLE_SIZE if each.startswith("run"))]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        time_starts([each for each in starts if re.search(options.only, each)], checkouts, options.repeats)


if __name__ == "__main__":
    main()
