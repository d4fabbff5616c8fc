"""How long `limphome fmea` takes, and whether its table agrees with runs made alone and with `trim`."""

import argparse
import json
import math
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from trials import row, table

import limphome
from limphome.cli.settings import parse_settings

JOBS = {"singles": ["plane-healthy"], "pairs": ["usv-healthy", "--pairs"]}
MOST_REPEATED = 72


def timed(words, out, workers):
    """The summary, and the seconds of processor time, with the workers', and of wall time."""
    command = [sys.executable, "-m", "limphome", "fmea", *words, "--json", f"--out={out}", f"--workers={workers}"]
    before_s, started_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    return summary, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s, time.perf_counter() - started_s


def repeats_alone(command, runs):
    _, _, scenario, *words = shlex.split(command)
    settings = parse_settings(words[1::2])
    (faults,) = [each.removeprefix("faults=") for each in words if each.startswith("faults=")]
    kept = runs.filter(faults=faults, seed=settings["seed"]).unique("variant")
    alone = limphome.run(scenario, settings | {"variants": kept["variant"].to_list()}).scores
    keys = ("ending", "time_s", "cross_track_rms_m", "isolation_delay_s")
    return all(alone[each["variant"]][key] == each[key] for each in kept.iter_rows(named=True) for key in keys)


def trims(surface, angle_deg):
    try:
        return bool(limphome.trim("ultrastick", stuck={surface: math.radians(angle_deg)}))
    except limphome.NoTrimError:
        return False


def report_trim(summary):
    table("Stuck surface", "Finished aided (°)", "Finished told (°)", "Trims, of the same angles (°)")
    for each in summary["rows"]:
        sizes = each["completed_sizes"]
        if each["kind"] == "stuck" and sizes["oracle"] and sizes["oracle"]["key"] == "angle_deg":
            angles_deg = [angle for step in range(20) if trims(each["target"], angle := -25 + 50 * step / 19)]
            held = [(sizes[variant] or {}).get("words", "none") for variant in ("aided", "oracle")]
            row(each["target"], *held, f"{min(angles_deg):.3g} to {max(angles_deg):.3g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", help="keep the results in this folder")
    options, summaries = parser.parse_args(), {}
    table("Command", "Rows", "Runs in each variant", "CPU (s)", "Wall (s)", "Worst runs that repeat alone")
    with tempfile.TemporaryDirectory() as scratch:
        for job in options.jobs:
            limphome.run(JOBS[job][0], {"duration_s": 1})  # compiling is not timed
            out = Path(options.out or scratch, job)
            summaries[job], cpu_s, wall_s = timed([*JOBS[job], f"--runs={options.runs}"], out, options.workers)
            rows, runs = summaries[job]["rows"], pl.read_parquet(out / "runs.parquet")
            repeated = [repeats_alone(each["worst_run"], runs) for each in rows[-MOST_REPEATED:]]
            figures = len(rows), summaries[job]["runs"], round(cpu_s), round(wall_s)
            row(f"`fmea {' '.join(JOBS[job])}`", *map(str, figures), f"{sum(repeated)} of {len(repeated)}")
    if "singles" in summaries:
        report_trim(summaries["singles"])


if __name__ == "__main__":
    main()
