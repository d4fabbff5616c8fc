"""SVDD with the 0/1 loss: its boundary when 5% of the training points are outliers, and its cost at 100,000."""

import resource
import time

import numpy as np
from sklearn.svm import OneClassSVM
from trials import row, table

from limphome.detectors.methods.cae_svdd.svdd import hinge_svdd, mean_distance, zero_one_svdd

POINTS, SEEDS = 600, range(5)
WINDOWS, CHANNELS = 100_000, 20
GRID = np.stack(np.meshgrid(*[np.linspace(-12, 12, 120)] * 2), axis=-1).reshape(-1, 2)


def inside(sphere, rows):
    return sphere.distances(rows) <= sphere.radius


def boundary(solve, cost, seed):
    """The overlap of the regions learnt with and without outliers, and the shares of fresh points that pass."""
    random = np.random.default_rng(seed)

    def outliers(count):
        angles, radii = random.uniform(0, np.pi, count), random.uniform(6, 10, count)
        return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    healthy, fresh = random.normal(size=(POINTS, 2)), random.normal(size=(2000, 2))
    width = 2 * mean_distance(healthy)
    clean = solve(healthy, width, cost)
    dirty = solve(np.vstack([healthy[: -POINTS // 20], outliers(POINTS // 20)]), width, cost)
    regions = inside(clean, GRID), inside(dirty, GRID)
    overlap = np.sum(regions[0] & regions[1]) / np.sum(regions[0] | regions[1])
    return overlap, inside(dirty, fresh).mean(), inside(dirty, outliers(2000)).mean()


def main():
    table("C × n", "Loss", "Overlap with the clean boundary", "Healthy points passed", "Outliers passed")
    for cost in (2, 5, 10, 20, 50):
        for name, solve in (("0/1", zero_one_svdd), ("hinge", hinge_svdd)):
            means = np.mean([boundary(solve, cost, seed) for seed in SEEDS], axis=0)
            row(str(cost), name, *(f"{each:.1%}" for each in means))

    random = np.random.default_rng(0)
    rows = random.normal(size=(WINDOWS, CHANNELS)).astype(np.float32)
    rows[::20] *= 4
    width, is_outlier = 2 * mean_distance(rows), np.arange(WINDOWS) % 20 == 0
    table("Solver", "Processor time (s)", "Peak memory (MB)", "Sorted right")
    fits = {
        "0/1 SVDD": lambda: zero_one_svdd(rows, width, 5.0),
        "`OneClassSVM`, ν = 0.05": lambda: OneClassSVM(gamma=0.5 / width**2, nu=0.05).fit(rows),
    }
    for name, fit in fits.items():
        began, model = time.process_time(), fit()
        took_s, peak_mb = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        passed = model.predict(rows[:5000]) > 0 if isinstance(model, OneClassSVM) else inside(model, rows[:5000])
        row(name, f"{took_s:.1f}", f"{peak_mb:.0f}", f"{np.mean(passed != is_outlier[:5000]):.2%}")


if __name__ == "__main__":
    main()
