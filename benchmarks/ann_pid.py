"""The ANN-PID against fixed PIDs, on plants that differ from the file that its autopilot believes.

Each loop follows small random steps in wind, in the whole simulation.
The figure is its mean absolute error, as the loop measures it.
"""

import argparse
import itertools
import math
import tempfile
from pathlib import Path

import numpy as np
import tomli_w
from random_vehicles import random_vehicles
from trials import FIRST_SEED, row, table

from limphome import load_scenario, load_vehicle
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.kernel import ALLOCATE, GUIDE, HOLD, MOVE, SCORE, SENSE

STEPS, FIRST_SCORED_STEP, FAULT_STEP = 24, 6, 6
STEP_RESPONSES = 16  # how long a step lasts, in the nominal loop's response times
STEP_RAD = {"heading": math.radians(4), "roll": math.radians(6), "pitch": math.radians(2.5)}
GAINS = ("kp", "ki", "kd")
LOST_RAD = math.radians(30)


def scaled_parts(values, part_list, keys, factor):
    return {
        f"vehicle.{part_list}.{index}.{key}": factor * part[key]
        for index, part in enumerate(values.get(part_list, ()))
        for key in keys
        if key in part
    }


def cases(values, vehicle, step_s):
    """Each case's overrides and variant."""
    if vehicle.kind == "boat":
        parts, table_name, strengths = "thrusters", "hull", ["thrust_coefficient"]
        inertias, top_mps = ["yaw_inertia_kgm2", "added_inertia_kgm2"], vehicle.top_speed_mps
        slow_mps, usual_mps, fast_mps = 0.1 * top_mps, 0.25 * top_mps, 0.7 * top_mps
    else:
        parts, table_name, strengths = "surfaces", "airframe", ["roll", "pitch", "yaw"]
        inertias, usual_mps = [key for key in values["airframe"] if "inertia" in key], vehicle.airframe.cruise_speed_mps
        slow_mps, fast_mps = 0.87 * usual_mps, 1.15 * usual_mps
    weakened = [
        {"target": part["name"], "kind": "lost_effectiveness", "severity": 0.75, "at_s": FAULT_STEP * step_s}
        for part in values[parts]
    ]
    named = {
        "healthy": {},
        "a quarter of the effect": {"faults": weakened},
        "a quarter of the effect, told": {"faults": weakened},
        "three times the effect": scaled_parts(values, parts, strengths, 3),
        "twice the inertia": {f"vehicle.{table_name}.{key}": 2 * values[table_name][key] for key in inertias},
        "three times the lag": scaled_parts(values, parts, ["lag_s", "delay_s"], 3),
        "slow": {"route.speed_mps": slow_mps},
        "fast": {"route.speed_mps": fast_mps},
    }
    return {
        name: ({"route.speed_mps": usual_mps} | overrides, "oracle" if "told" in name else "unaided")
        for name, overrides in named.items()
    }


class Trial:
    """One vehicle's loops, under every case."""

    def __init__(self, name, values, folder):
        path = Path(folder, f"{name}.toml")
        path.write_text(tomli_w.dumps(values))
        self.name, vehicle = name, load_vehicle(path)
        self.is_boat = vehicle.kind == "boat"
        self.loops = ["heading"] if self.is_boat else ["roll", "pitch"]
        common = {"vehicle": str(path), "detector": "none", "require": {}, "duration_s": 40_000}
        if self.is_boat:
            common |= {"route.waypoints_m": [[0, 0], [1e5, 0]], "route.speed_mps": 0.25 * vehicle.top_speed_mps}
        else:
            speed_mps = vehicle.airframe.cruise_speed_mps
            common |= {"route": {"waypoints_m": [[0, 0, 600], [1e5, 0, 600]], "speed_mps": speed_mps}}
        base = load_scenario("usv-healthy" if self.is_boat else "plane-healthy", common)
        pilot = Batch([Job(base, "unaided")], RunOptions()).runs[0]["pilot"]
        self.step_s = STEP_RESPONSES * pilot[f"{self.loops[0]}_pid"]["response_s"]
        self.start = np.array([[pilot[f"{loop}_pid"][gain] for gain in GAINS] for loop in self.loops])
        self.cases = {
            name: Job(load_scenario(base, overrides), variant)
            for name, (overrides, variant) in cases(values, vehicle, self.step_s).items()
        }

    def errors(self, seeds, gains=None):
        """(cases, seeds, sets of gains, loops), in radians. `gains` is (cases, sets, loops, 3), or None to learn."""
        sets = 1 if gains is None else gains.shape[1]
        jobs = [
            job._replace(scenario=load_scenario(job.scenario, {"seed": seed}))
            for job, seed in itertools.product(self.cases.values(), seeds)
        ]
        batch = Batch(jobs, RunOptions())
        batch.runs = batch.runs.repeat(sets)
        runs, shape = batch.runs, (len(self.cases), len(seeds), sets, len(self.loops))
        if gains is not None:
            chosen = np.broadcast_to(gains[:, None], (*shape, 3)).reshape(len(runs), -1, 3)
            for (index, loop), (column, gain) in itertools.product(enumerate(self.loops), enumerate(GAINS)):
                pids = runs["pilot"][f"{loop}_pid"]
                pids["learns"] = False
                pids[gain] = pids[f"start_{gain}"] = chosen[:, index, column]
        sizes = np.array([np.random.default_rng(seed).uniform(0.4, 1, (STEPS, len(self.loops))) for seed in seeds])
        steps = sizes * (-1) ** np.arange(STEPS)[:, None] * [STEP_RAD[loop] for loop in self.loops]
        steps = np.tile(steps.repeat(sets, axis=0), (len(self.cases), 1, 1))
        return self.follow(batch, steps).reshape(shape)

    def follow(self, batch, steps):
        runs, pilot, estimate = batch.runs, batch.runs["pilot"], batch.runs["pilot"]["estimate"]
        words, nothing = runs.view(float).reshape(len(runs), -1), np.empty((len(runs), 0, 1), np.float32)

        def advance(stages):
            batch.kind.advance(runs, batch.legs, words, np.empty(0, int), nothing, 0, 1, stages)

        advance(SENSE | GUIDE)
        if self.is_boat:
            commands, measured, level = [pilot["yaw_command_rad"]], estimate["yaw_rad"][:, None], 0.0
        else:
            commands = [pilot["path"][f"{loop}_command_rad"] for loop in self.loops]
            measured = estimate["euler_rad"][:, :2]
            level = measured * [0, 1]
        ticks, total = round(self.step_s * batch.scenario.rate_hz), np.zeros(measured.shape)
        for step in range(STEPS):
            wanted = level + steps[:, step]
            for _ in range(ticks):
                for command, value in zip(commands, wanted.T, strict=True):
                    command[:] = value
                if self.is_boat:
                    pilot["turn_command_radps"], pilot["speed_command_mps"] = 0.0, pilot["route_speed_mps"]
                    pilot["supervisor"]["steerage"]["adrift_s"] = 0.0  # it is not meant to be following its route
                advance(HOLD | ALLOCATE | SCORE | MOVE)
                advance(SENSE | GUIDE)
                if step >= FIRST_SCORED_STEP:
                    total += np.fmin(np.abs(measured - wanted), LOST_RAD)
        total[runs["card"]["ending"] != 0] = np.inf
        return np.minimum(total / (ticks * (STEPS - FIRST_SCORED_STEP)), LOST_RAD)

    def tuned(self, seeds, rounds=6, sets=24):
        """The best single set of gains, and each case's own, by a random search that narrows round by round."""
        random, count, loops = np.random.default_rng(0), len(self.cases), np.arange(len(self.loops))
        single, own = self.start, np.tile(self.start, (count, 1, 1))
        for spread in np.geomspace(1.2, 0.2, rounds):
            moves = np.exp(
                spread * (random.normal(size=(sets, len(loops), 3)) + random.normal(size=(sets, len(loops), 1))) / 1.4
            )
            moves[0] = moves[sets // 2] = 1
            shared = np.tile(single * moves[: sets // 2], (count, 1, 1, 1))
            gains = np.concatenate([shared, own[:, None] * moves[sets // 2 :]], axis=1)
            errors = self.errors(seeds, gains).mean(axis=1)
            single = gains[0, errors[:, : sets // 2].mean(axis=0).argmin(axis=0), loops]
            own = gains[np.arange(count)[:, None], errors.argmin(axis=1), loops]
        return np.stack([np.tile(self.start, (count, 1, 1)), np.tile(single, (count, 1, 1)), own], axis=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=3, help="random aircraft, and as many boats with fixed thrusters")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    vehicles = dict(itertools.islice(random_vehicles(options.random, options.first_seed).items(), 2 * options.random))
    seeds, results = range(options.first_seed, options.first_seed + 4), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in vehicles.items():
            trial = Trial(name, values, folder)
            errors = [trial.errors(seeds), trial.errors(seeds, trial.tuned([0]))]
            for loop, each in zip(
                trial.loops, np.concatenate(errors, axis=2).mean(axis=1).transpose(2, 0, 1), strict=True
            ):
                results.setdefault(loop, []).append(np.degrees(each))
    for loop, errors in results.items():
        table(
            f"{loop.capitalize()} error (°)",
            "ANN-PID",
            "Its starting gains",
            "Best single PID",
            "PID tuned for the case",
        )
        means = np.mean(errors, axis=0)
        for case, each in zip([*trial.cases, "mean"], [*means, means.mean(axis=0)], strict=True):
            row(case, *(f"{error:.2f}" for error in each))
