"""Does the aid do harm? Random faults of every part of every vehicle, flown unaided, aided and with the oracle.

Outcomes rank as finished, survived, crashed. A run is harmed if it ranks below the unaided one, and saved if above.
"""

import argparse
import math
import re
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w
from random_vehicles import random_vehicles
from trials import random_route, row, table

import limphome
from limphome.dynamics.aircraft.performance import performance_of
from limphome.dynamics.faults import KEYS_OF_KIND, kinds_of
from limphome.scenarios.catalogue import VEHICLES
from limphome.scenarios.saving import as_toml
from limphome.scenarios.scenario import VIBRATING_KINDS
from limphome.simulation.kinds import KINDS

FIRST_SEEDS = {"design": 1_000, "fresh": 16_000_000}  # nothing was tuned on the fresh runs or their random vehicles
PATTERNS = ("lasting", "brief", "two in turn")
MODEL_ERROR = 0.15
RECOVERY_S = 10.0
DISTURBED = 1.1  # times the healthy run's error
ERRORS = ("cross_track_rms_m", "height_rms_m", "airspeed_rms_mps", "heading_rms_deg")
HARD_CONDITIONS = {
    "boat": {"1 m waves": {"weather.wave_height_m": 1.0}, "0.7 m/s current": {"weather.current_mps": 0.7}},
    "aircraft": {"severe turbulence": {"weather.turbulence": "severe", "weather.wind_mps": 10.0}},
}
SHARED = Path(__file__).resolve().parents[2] / "shared"


class Trial(NamedTuple):
    vehicle: str
    pattern: str
    scenario: limphome.Scenario
    scores: dict  # by variant


def vehicle_files(options):
    files = dict(VEHICLES) | {f"shared-{path.stem}": path for path in sorted(SHARED.glob("airframes/*.toml"))}
    for name, values in random_vehicles(options.random, FIRST_SEEDS[options.family]).items():
        files[name] = options.out / f"{name}.toml"
        files[name].write_text(tomli_w.dumps(values))
    return {
        name: path.absolute()
        for name, path in files.items()
        if re.search(options.vehicles, f"{name} {limphome.load_vehicle(path).kind}")
    }


def flight(vehicle, random):
    """Three legs of 22 to 32 s with two landing sites beside them, in light turbulence."""
    performance = performance_of(vehicle)
    speed_mps = performance.cruise_mps * random.uniform(0.95, 1.05)
    route = random_route(random, 3, 22 * speed_mps, 32 * speed_mps)
    heights_m = speed_mps * (random.uniform(4.5, 7.5) + random.uniform(-0.3, 0.3, 4))
    return "plane-healthy", {
        "duration_s": 250,
        "route": {
            "waypoints_m": np.column_stack([route, heights_m]),
            "speed_mps": speed_mps,
            "arrival_radius_m": max(30, 1.8 * speed_mps),
            "landing_sites_m": route[1:3] + speed_mps * random.uniform(-15, 15, (2, 2)),
        },
        "weather": {"wind_mps": random.uniform(0, 5), "wind_from_deg": random.uniform(0, 360), "turbulence": "light"},
    }


def voyage(vehicle, random):
    """Three legs of 30 to 45 s, with time enough to finish at a third of the speed.

    With a rudder, which cannot turn a boat on the spot, a leg is at least 7 lengths.
    """
    speed_mps = vehicle.top_speed_mps * random.uniform(0.4, 0.65)
    stretch = max(1, 7 * vehicle.hull.length_m / (30 * speed_mps)) if vehicle.rudders else 1
    return "usv-healthy", {
        "duration_s": round(450 * stretch),
        "route": {
            "waypoints_m": random_route(random, 3, 30 * stretch * speed_mps, 45 * stretch * speed_mps),
            "speed_mps": speed_mps,
            "arrival_radius_m": max(2, vehicle.hull.length_m * 2 / 3),
        },
        "weather": {
            "current_mps": random.uniform(0, 0.3),
            "current_towards_deg": random.uniform(0, 360),
            "wind_mps": random.uniform(0, 6),
            "wind_from_deg": random.uniform(0, 360),
        },
    }


def random_fault(vehicle, random, at_s, is_brief):
    """Of a sensor or of an actuator, at even odds. A quarter of the lasting ones come on over 1 to 10 s."""
    parts = vehicle.actuators if random.random() < 0.5 else vehicle.bus_sensors + vehicle.vibration_sensors
    part = parts[random.integers(len(parts))]
    kind = str(random.choice(kinds_of(part)))
    fault = {"target": part.name, "kind": kind, "at_s": round(at_s, 2)}
    if "severity" in KEYS_OF_KIND[kind]:
        fault["severity"] = round(random.uniform(0.3, 1), 2)
    if kind == "stuck" and not part.propeller and random.random() < 0.5:
        fault["angle_deg"] = round(math.degrees(part.high) * random.uniform(-0.4, 0.4) * (1 + 1.5 * part.is_endless), 1)
    if kind == "hard_over":
        fault["towards"] = str(random.choice(["positive", "negative"]))
    if is_brief:
        fault["end_s"] = round(at_s + random.uniform(1, 4), 2)
    elif random.random() < 0.25:
        fault["ramp_s"] = round(random.uniform(1, 10), 1)
    return fault


def random_faults(vehicle, random, pattern):
    """Of two in turn, each is lasting or brief at even odds, and the second comes 10 to 25 s after the first."""
    at_s = random.uniform(10, 35)
    if pattern != "two in turn":
        return [random_fault(vehicle, random, at_s, pattern == "brief")] if pattern in PATTERNS else []
    return [random_fault(vehicle, random, t_s, random.random() < 0.5) for t_s in (at_s, at_s + random.uniform(10, 25))]


def draw_scenarios(name, path, pattern, runs, options, overrides=None):
    """A run depends only on its seed, its vehicle's name and its pattern. An airframe that cannot start is skipped."""
    vehicle, first = limphome.load_vehicle(path), FIRST_SEEDS[options.family] + options.skip
    kind = KINDS[vehicle.kind]
    for seed in range(first, first + runs):
        random = np.random.default_rng([seed, zlib.crc32(f"{name} {pattern}".encode())])
        base, values = {"aircraft": flight, "boat": voyage}[vehicle.kind](vehicle, random)
        faults = random_faults(vehicle, random, pattern)
        if faults and not any(re.search(options.faults, "{target}:{kind}".format(**each)) for each in faults):
            continue
        values |= {"vehicle": path, "seed": int(random.integers(2**31)), "model_error": MODEL_ERROR, "faults": faults}
        values |= {"detector": options.detector, "require": None, "description": None}
        scenario = limphome.load_scenario(base, values | (overrides or {}))
        try:
            scenario.check_route()
            kind.set_up(np.zeros(1, kind.run_state.dtype)[0], scenario, [])
        except limphome.NoTrimError:
            continue
        yield scenario


def run_trials(name, path, options):
    drawn = [
        (pattern, scenario)
        for pattern in options.patterns
        for scenario in draw_scenarios(name, path, pattern, options.runs, options)
    ]
    scenarios = [scenario for _, scenario in drawn]
    scores = {variant: limphome.run_batch(scenarios, variant) for variant in ("unaided", *options.variants)}
    scores["healthy"] = limphome.run_batch([each.model_copy(update={"detector": []}) for each in scenarios], "healthy")
    return [
        Trial(name, pattern, scenario, {variant: runs[index] for variant, runs in scores.items()})
        for index, (pattern, scenario) in enumerate(drawn)
    ]


def rank(scores):
    return 2 if scores["completed"] else 0 if scores["crashed"] else 1


def change(trial, variant):
    """-1 if harmed and 1 if saved. To stop or land for a lasting fault of a propeller is a precaution, and no harm."""
    scores = trial.scores[variant]
    has_bad_propeller = any(each.kind in VIBRATING_KINDS and not each.end_s for each in trial.scenario.faults)
    if has_bad_propeller and rank(scores) == 1 and "lost" in scores["ending"]:
        return max(np.sign(1 - rank(trial.scores["unaided"])), 0)
    return np.sign(rank(scores) - rank(trial.scores["unaided"]))


def keeps_track(trial, variant, baseline="unaided"):
    """None unless both finish."""
    aided, unaided = (trial.scores[each] for each in (variant, baseline))
    if not (aided["completed"] and unaided["completed"] and unaided["cross_track_rms_m"]):
        return None
    return aided["cross_track_rms_m"] <= 1.25 * unaided["cross_track_rms_m"] + 1


def is_disturbed(trial):
    """Whether the fault, unaided, spoils the outcome or adds a tenth to an error of tracking."""
    unaided, healthy = trial.scores["unaided"], trial.scores["healthy"]
    errors = [(unaided.get(name), healthy.get(name)) for name in ERRORS]
    return rank(unaided) < rank(healthy) or any(now > DISTURBED * before for now, before in errors if now and before)


def is_named(trial):
    """None unless the fault is lasting, and disturbs the vehicle."""
    if trial.pattern == "lasting" and is_disturbed(trial):
        return trial.scores["aided"]["isolation_delay_s"] is not None
    return None


def blames_sound_part(trial):
    faulty = {each.target for each in trial.scenario.faults}
    alarms = trial.scores["aided"]["alarms"]
    return any(each["target"] not in {*faulty, "aircraft"} and each["condition"] != "suspect" for each in alarms)


def is_taken_back(trial):
    """Whether every alarm on a part that has recovered is withdrawn in time. None if there was none, or no time."""
    scores, fault = trial.scores["aided"], trial.scenario.faults[0]
    if trial.pattern != "brief" or scores["time_s"] < (due_s := fault.end_s + RECOVERY_S):
        return None
    words = sorted(
        (each["t_s"], each["detector"], key == "withdrawals")
        for key in ("alarms", "withdrawals")
        for each in scores[key]
        if each["target"] == fault.target and each["t_s"] <= due_s
    )
    return all({detector: is_withdrawn for _, detector, is_withdrawn in words}.values()) if words else None


def share(answers):
    known = [each for each in answers if each is not None]
    return f"{np.mean(known):.1%} of {len(known)}" if known else "-"


def grouped(trials, by_vehicle):
    groups = defaultdict(list)
    for trial in trials if by_vehicle else ():
        groups[trial.vehicle].append(trial)
    for trial in trials:
        groups[f"every {trial.scenario.vehicle.kind}"].append(trial)
    return groups | {"all": trials}


def report_harm(groups, variant, patterns):
    table(f"Harmed / saved / runs, {variant}", *patterns, "Cross-track within 25% + 1 m of unaided", "Or of healthy")
    for name, trials in groups.items():
        changes = [[change(each, variant) for each in trials if each.pattern == pattern] for pattern in patterns]
        cells = [f"{each.count(-1)} / {each.count(1)} / {len(each)}" for each in changes]
        kept = [(keeps_track(each, variant), keeps_track(each, variant, "healthy")) for each in trials]
        either = [bool(of_unaided or of_healthy) for of_unaided, of_healthy in kept if of_unaided is not None]
        row(name, *cells, share(of_unaided for of_unaided, _ in kept), share(either))


def report_diagnosis(groups):
    table("Diagnosis", "Disturbing faults named", "Median delay (s)", "A healthy part named", "Taken back within 10 s")
    for name, trials in groups.items():
        delays_s = [each.scores["aided"]["isolation_delay_s"] for each in trials if is_named(each) is not None]
        median = f"{np.median([math.inf if each is None else each for each in delays_s]):.1f}" if delays_s else "-"
        named, blamed, back = (share(map(test, trials)) for test in (is_named, blames_sound_part, is_taken_back))
        row(name, named, median, blamed, back)


def troubles_of(trial, variants):
    troubles = [f"harm:{variant}" for variant in variants if change(trial, variant) < 0]
    troubles += [f"track:{variant}" for variant in variants if keeps_track(trial, variant) is False]
    if "aided" in variants:
        found = {"unnamed": is_named(trial) is False, "blamed": blames_sound_part(trial)}
        troubles += [name for name, is_so in (found | {"kept": is_taken_back(trial) is False}).items() if is_so]
    return troubles


def show_run(name, scenario, troubles, scores, options):
    """Save the scenario, and print what went wrong and the command that repeats it."""
    if not options.show or not re.search(options.show, " ".join(troubles)):
        return
    path = options.out / f"{name}-{scenario.seed}.toml"
    path.write_text(as_toml(scenario, options.out))
    faults = " + ".join(
        f"{each.target}:{each.kind}@{each.at_s:g}" + (f"-{each.end_s:g}" if each.end_s else "")
        for each in scenario.faults
    )
    endings = ", ".join(
        f"{variant} {each['ending'].split()[0]} {each['time_s']:.0f} s {each['cross_track_rms_m'] or 0:.1f} m"
        for variant, each in scores.items()
    )
    alarms = [each for run in scores.values() for each in run["alarms"]][:4]
    said = " ".join("{target}:{condition}@{t_s:.1f}".format(**each) for each in alarms)
    print(f"{' '.join(troubles)} | {faults} | {endings} | {said} | limphome run {path}", flush=True)


def hard_conditions(vehicle):
    slow = {
        f"vehicle.{key}.{index}.lag_s": 3 * part.lag_s
        for key in vehicle.part_lists
        for index, part in enumerate(getattr(vehicle, key))
    }
    fastest = {"route.speed_mps": vehicle.top_speed_mps} if vehicle.kind == "boat" else {"excitation_deg": 10}
    return {"usual": {}, **HARD_CONDITIONS[vehicle.kind], "saturated commands": fastest, "three times the lags": slow}


def report_false_alarms(files, options):
    flown = defaultdict(list)
    for name, path in files.items():
        for condition, overrides in hard_conditions(limphome.load_vehicle(path)).items():
            scenarios = list(draw_scenarios(name, path, condition, options.healthy, options, overrides))
            for scenario, scores in zip(scenarios, limphome.run_batch(scenarios, "healthy"), strict=True):
                flown[condition].append(scores)
                if scores["false_alarms"]:
                    show_run(name, scenario, ["false", condition], {"healthy": scores}, options)
    table("Healthy runs", "Runs", "Hours", "Runs with a false alarm", "Crashes")
    for condition, runs in flown.items():
        alarmed, crashed = (sum(bool(each[score]) for each in runs) for score in ("false_alarms", "crashed"))
        row(condition, *map(str, (len(runs), round(sum(each["time_s"] for each in runs) / 3600, 1), alarmed, crashed)))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--family", choices=FIRST_SEEDS, default="design", help="the seeds of the runs and of the random vehicles")
    add("--vehicles", default="", help="a regular expression over 'NAME KIND', such as 'otter|c172' or 'boat'")
    add("--random", type=int, default=5, help="how many random aircraft, and random boats of each sort")
    add("--runs", type=int, default=100, help="for each vehicle and pattern")
    add("--skip", type=int, default=0, help="start this many runs into the family")
    add("--patterns", nargs="+", choices=PATTERNS, default=PATTERNS, help="of the faults")
    add("--faults", default="", help="keep only the runs with a 'TARGET:KIND' that matches this regular expression")
    add("--variants", nargs="+", choices=("aided", "oracle"), default=("aided", "oracle"), help="beside unaided")
    add("--detector", nargs="+", help="in place of the vehicle's default")
    add("--healthy", type=int, default=20, help="runs with no fault, for each vehicle and condition")
    add("--show", help="print the runs whose troubles match: harm, track, unnamed, blamed, kept, false, or . for all")
    add("--by-vehicle", action="store_true", help="add a row for each vehicle")
    add("--out", type=Path, default=Path("results/harm"), help="for the random vehicles and the runs that are shown")
    return parser.parse_args()


def main():
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    files, trials = vehicle_files(options), []
    for name, path in files.items():
        for trial in run_trials(name, path, options):
            trials.append(trial)
            show_run(name, trial.scenario, troubles_of(trial, options.variants), trial.scores, options)
    groups = grouped(trials, options.by_vehicle)
    for variant in options.variants if trials else ():
        report_harm(groups, variant, options.patterns)
    if trials and "aided" in options.variants:
        report_diagnosis(groups)
    if options.healthy and "aided" in options.variants:
        report_false_alarms(files, options)


if __name__ == "__main__":
    main()
