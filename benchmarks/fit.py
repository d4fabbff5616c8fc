"""How well `limphome fit` does on logs that it has not seen. `python benchmarks/fit.py --help` lists the parts."""

import argparse
import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import limphome
from limphome import NoTrimError, ReadOptions
from limphome.studies.fitting.kinds.kind import fitting_of
from limphome.studies.fitting.parameters import Priors, changed

ROOT = Path(__file__).resolve().parents[1]
DATA, EXAMPLES = ROOT.parent / "shared" / "data", ROOT / "examples" / "fit"
MAIN_DERIVATIVES = ("lift_alpha", "pitch_alpha", "pitch_q", "side_beta", "roll_beta", "roll_p", "yaw_beta", "yaw_r")
CONTROLS = {"aileron": "roll", "elevator": "pitch", "rudder": "yaw"}
# From libraries/SITL/SIM_Plane.h. Its controls are per 500 µs, which the example takes as 20°, and its side force acts
# 0.05 m above the centre of mass. Forces are turned from its body axes into wind axes at cruise.
SITL_PLANE = {
    **{"aerodynamics.lift_zero": 0.56, "aerodynamics.lift_alpha": 6.9, "aerodynamics.drag_least": 0.1},
    **{
        "aerodynamics.pitch_zero": 0.045 + 0.05 * 0.1 / 0.24,
        "aerodynamics.pitch_alpha": -0.7,
        "aerodynamics.pitch_q": -20.0,
    },
    **{"aerodynamics.side_beta": -0.98 + 0.1, "aerodynamics.roll_beta": -0.12 - 0.98 * 0.05 / 1.88},
    **{"aerodynamics.roll_p": -1.0, "aerodynamics.roll_r": 0.14, "aerodynamics.oswald_efficiency": 0.9},
    **{
        "aerodynamics.yaw_beta": 0.25,
        "aerodynamics.yaw_p": 0.022,
        "aerodynamics.yaw_r": -1.0,
        "aerodynamics.drag_beta2": 0.98,
    },
    **{
        f"surfaces.{key}": value / math.radians(20)
        for key, value in {
            "0.roll": 0.25,
            "1.pitch": -1.0,
            "2.yaw": -0.1,
            "2.side": 0.2,
            "2.roll": 0.037 + 0.2 * 0.05 / 1.88,
        }.items()
    },
}


def timed_fit(*arguments, **options):
    start_s = time.process_time()
    fit = limphome.fit(*arguments, **options)
    print(f"  fitted {fit.duration_s:.0f} s of logs in {time.process_time() - start_s:.0f} s of CPU")
    print(f"  this process has used {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at most")
    for note in fit.notes:
        print(f"  {note}")
    return fit


def report(title, validations):
    errors, guesses = (
        np.concatenate([getattr(each, key)[:, -1] for each in validations])
        for key in ("position_errors_m", "guess_errors_m")
    )
    figures = ["{:.2f} / {:.2f} m".format(*np.nanquantile(each, [0.5, 0.9])) for each in (errors, guesses)]
    print(
        f"{title}, after {validations[0].horizon_s:g} s: {figures[0]}; constant velocity {figures[1]}; "
        f"{len(errors)} predictions"
    )
    for each in validations:
        print(
            "  R²:", ", ".join(f"{name} {found['r2']:.3f}" for name, found in each.channels.items() if "rate" in name)
        )


def cross_validate(name, folder, horizon_s, folds, only, every=1):
    """Each fold is every so many groups of logs, and `fit` never sees it."""
    logs = limphome.read_all(folder, ReadOptions(columns=EXAMPLES / f"{name}-columns.toml"))
    groups, validations = sorted({each.group for each in logs}), []
    for fold in only or range(folds):
        seen, unseen = (
            [each for each in logs if (each.group in groups[fold::folds]) == held] for held in (False, True)
        )
        fit = timed_fit(EXAMPLES / f"{name}.toml", seen[::every], horizon_s=horizon_s)
        validations.append(limphome.validate(fit.vehicle, unseen, horizon_s=horizon_s))
        report(f"  fold {fold}", validations[-1:])
    report(name, validations)


def half_off(vehicle, seed):
    """With each coefficient, lag and delay that a fit may change 50% too large or too small."""
    random, changes = np.random.default_rng(seed), {}
    for parameter in fitting_of(vehicle).parameters(vehicle):
        rough = parameter.rough * random.choice([0.5, 1.5])
        if rough and not any(word in key for key in parameter.keys for word in ("_of_", "neutral")):
            changes |= {
                key: ratio * min(max(rough, parameter.low), parameter.high) for key, ratio in parameter.keys.items()
            }
    return changed(vehicle, changes)


def trimmable_deg(vehicle, name):
    """The width of the range of stuck angles at which it can fly straight and level, at any speed."""
    travel_deg = next(each.travel_deg for each in vehicle.surfaces if each.name == name)
    angles_deg = np.linspace(-travel_deg, travel_deg, 81)

    def trims(angle_deg):
        try:
            return bool(limphome.trim(vehicle, stuck={name: math.radians(angle_deg)}))
        except NoTrimError:
            return False

    return sum(map(trims, angles_deg)) * travel_deg / 40


def pitch_stiffness(vehicle):
    lever = vehicle.airframe.aerodynamic_centre_x_m / vehicle.airframe.chord_m
    return vehicle.aerodynamics.pitch_alpha + lever * vehicle.aerodynamics.lift_alpha


def against_source(title, source, seen, unseen):
    fit = timed_fit(half_off(source, 0), seen)
    keys = [f"aerodynamics.{name}" for name in MAIN_DERIVATIVES]
    for part, axis in CONTROLS.items():
        keys.append(next(f"surfaces.{at}.{axis}" for at, each in enumerate(source.surfaces) if part in each.name))
    print("  error:", ", ".join(f"{key} {fit.values[key].value / Priors(source).rough(key) - 1:+.0%}" for key in keys))
    fitted, true = (pitch_stiffness(each) for each in (fit.vehicle, source))
    print(f"  pitch_alpha about the centre of mass {fitted / true - 1:+.0%}")
    for each in source.surfaces:
        fitted_deg, source_deg = (trimmable_deg(vehicle, each.name) for vehicle in (fit.vehicle, source))
        print(f"  {each.name} trims over {fitted_deg:.1f}°, against {source_deg:.1f}°")
    report(title, [limphome.validate(fit.vehicle, unseen)])


def cessna(options):
    import cessna_flights

    source = cessna_flights.nearest_vehicle()
    for severity in options.severity:
        *seen, unseen = (cessna_flights.fly(150, seed, severity)[0] for seed in range(21, 26))
        against_source(f"Cessna in turbulence {severity}", source, seen, unseen)


def sitl(options):
    import sitl_flights

    source = limphome.load_vehicle(EXAMPLES / "sitl-plane.toml", SITL_PLANE)
    with tempfile.TemporaryDirectory() as folder:
        *seen, unseen = options.logs or [
            sitl_flights.fly(Path(folder, f"{seed}.BIN"), 120, seed, turbulence)
            for seed, turbulence in ((21, 0.0), (22, 0.2), (23, 0.2))
        ]
        against_source("ArduPilot's plane", source, seen, unseen)


def own_logs(name, seed, duration_s, folder):
    """The turns and speeds of a random calibration run, with the file's own coefficients."""
    from limphome.simulation.kinds import KINDS

    vehicle = limphome.load_scenario(name).vehicle
    overrides = KINDS[vehicle.kind].manoeuvre(vehicle, np.random.default_rng(seed))
    overrides |= {"model_error": 0, "seed": seed, "duration_s": duration_s, "variants": ["healthy"], "detector": "none"}
    overrides |= {"excitation_deg": 3} if "excitation_deg" in overrides else {}
    limphome.run(name, overrides | {"require": {}, "faults": []}).save(Path(folder, str(seed)))
    return Path(folder, str(seed), "trace.parquet")


def coverage(options):
    counts = []
    for number, name in enumerate(options.scenarios):
        vehicle = limphome.load_scenario(name).vehicle
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(options.seed + 10 * number, options.seed + 10 * number + options.runs)
            logs = [own_logs(name, seed, options.seconds, folder) for seed in seeds]
            fit = timed_fit(half_off(vehicle, seeds[0]), logs)
        keys = [next(iter(each.keys)) for each in fit.vehicle.uncertainty.unknowns if each.shown]
        true = {key: Priors(vehicle).rough(key) for key in keys}
        missed = [key for key in keys if not fit.values[key].low <= true[key] <= fit.values[key].high]
        counts.append((len(keys) - len(missed), len(keys)))
        print(f"{name}: {counts[-1][0]} of the {len(keys)} intervals that the logs showed hold the true value")
        print(
            *(
                f"  {key}: {fit.values[key].low:.4g} to {fit.values[key].high:.4g}, not {true[key]:.4g}"
                for key in missed
            ),
            sep="\n",
        )
    print("In all, {} of {}".format(*np.sum(counts, axis=0)))


if __name__ == "__main__":
    parts = {
        "esso": lambda options: cross_validate("esso-osaka", DATA / "boats/esso-osaka", 30, 4, options.fold),
        "blueboat": lambda options: cross_validate("blueboat", DATA / "boats/blueboat", 10, 4, options.fold),
        "alfa": lambda options: cross_validate("alfa", DATA / "alfa", 2, 4, options.fold, every=3),
        "cessna": cessna,
        "sitl": sitl,
        "coverage": coverage,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--fold", type=int, nargs="*", help="only these of the four")
    parser.add_argument("--severity", type=int, nargs="*", default=[1], help="of the Cessna's turbulence")
    parser.add_argument("--logs", nargs="*", help="of ArduPilot's plane; the last is held out")
    parser.add_argument(
        "--scenarios",
        nargs="*",
        default=[
            "plane-healthy",
            "aerosonde-healthy",
            "x8-healthy",
            "usv-healthy",
            "otter-propeller",
            "kvlcc2-healthy",
            "milliampere-healthy",
        ],
    )
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--seed", type=int, default=500)
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in arguments.parts:
        parts[part](arguments)
