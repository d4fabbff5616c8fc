"""`kvlcc2` beside ShipMMG, and the thrust allocation beside SciPy's SLSQP. The comparisons are those of the tests."""

import runpy
from pathlib import Path

import numpy as np
from trials import least_cpu_s, row, table

TESTS = Path(__file__).resolve().parents[1] / "tests"
FRESH_SEEDS = range(1000, 1200)


def compare_manoeuvres():
    trials = runpy.run_path(TESTS / "dynamics/boat/test_against_shipmmg.py")
    table("Manoeuvre", "limphome", "ShipMMG")
    for trial, label, angles_deg in (
        ("circle", "{:+}° turn: advance, tactical diameter (m)", (35, -35)),
        ("zig_zag", "{0}/{0} zig-zag: first and second overshoot (°)", (10, 20)),
    ):
        for angle_deg in angles_deg:
            figures = (trials[f"{whose}_{trial}"](angle_deg) for whose in ("our", "their"))
            row(label.format(angle_deg), *("{:.2f}, {:.2f}".format(*each) for each in figures))
    times_ms = (1e3 * least_cpu_s(trials[f"{whose}_zig_zag"], 20, repeats=5) for whose in ("our", "their"))
    row("Processor time of a 100 s zig-zag at 100 Hz (ms)", *(f"{each:.1f}" for each in times_ms))


def compare_allocation():
    compare = runpy.run_path(TESTS / "controllers/boat/test_allocation.py")["cost_beside_optimum"]
    ours, best = np.transpose([compare(seed) for seed in FRESH_SEEDS])
    table("Allocation's cost, against SLSQP's best of six starts", "Share of cases")
    for excess in (0.02, 0.1, 0.5):
        row(f"at most {excess:.0%} more", f"{np.mean(ours <= (1 + excess) * best + 1e-3):.1%}")


if __name__ == "__main__":
    compare_manoeuvres()
    compare_allocation()
