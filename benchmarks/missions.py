"""Missions against ArduPilot: how many of its own load, and how closely random ones are flown as it flies them."""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from trials import FIRST_SEED, row, table

import limphome
from limphome.scenarios.missions import Command, Origin

HOME = Origin(-35.363261, 149.165230)
AUTOTEST_FOLDERS = {
    "ArduPlane_Tests": "plane",
    "Generic_Missions": "plane",
    "XPlane": "plane",
    "ArduRover_Tests": "usv",
}
FENCE_ITEM = re.compile(r"^\d+\s+\d\s+\d+\s+500\d\s", re.MULTILINE)


def scenario_for(kind, path, **more):
    settings = {"route": {"file": str(path)}, "detector": "none", "variants": ["healthy"], "require": {}}
    return limphome.load_scenario(f"{kind}-healthy", settings | {"duration_s": 3600} | more)


def load_autotest(folder):
    """Each is also flown by limphome's autopilot, for up to 12 hours."""
    scores, fences, substituted = {}, 0, 0
    for name, kind in AUTOTEST_FOLDERS.items():
        for path in sorted(each for each in (folder / name).rglob("*") if each.suffix in (".txt", ".waypoints")):
            if not (text := path.read_text(errors="replace")).startswith("QGC WPL") or "copter" in path.name:
                continue
            if FENCE_ITEM.search(text):
                fences += 1
                continue
            try:
                scenario = scenario_for("usv" if "boat" in path.name else kind, path, duration_s=12 * 3600)
                substituted += any("cannot hover" in each for each in scenario.route.notes)
                [scores[path]] = limphome.run_batch([scenario], "healthy")
            except limphome.InputError as error:
                scores[path] = None
                print(f"{path.relative_to(folder)}: refused:", str(error).partition(": ")[2])
            if scores[path] and not scores[path]["completed"]:
                print(f"{path.relative_to(folder)}: {scores[path]['ending']} at {scores[path]['time_s']:.0f} s")
    flown = [each for each in scores.values() if each]
    print(
        f"\n{len(flown)} of {len(scores)} missions load, {substituted} of them with VTOL items flown from a runway, "
        f"and {sum(each['completed'] for each in flown)} are completed. {fences} more files are fences."
    )


def random_items(kind, random):
    """Five places round a ring: two with loiters, two changes of speed, and a jump back. An aircraft also lands."""
    is_plane = kind == "plane"
    bearings_rad = random.uniform(0, 2 * np.pi) + random.choice([-1, 1]) * np.cumsum(random.uniform(0.8, 1.3, 5))
    ranges_m = random.uniform(400, 700, 5) if is_plane else random.uniform(40, 70, 5)
    places_m = ranges_m[:, None] * np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad)])
    loiters = [Command.LOITER_TIME, Command.LOITER_TURNS, Command.LOITER_TO_ALT if is_plane else Command.WAYPOINT]
    commands = dict(zip(random.choice(4, 2, replace=False) + 1, random.choice(loiters, 2, replace=False), strict=True))
    items = [(Command.TAKEOFF, 15, 0, 0, 0, 0, 0, random.integers(20, 60))] * is_plane
    numbers, speed_changes = [], random.choice(5, 2, replace=False)
    for index, place_m in enumerate(places_m):
        if index in speed_changes:
            speed_mps = random.uniform(14, 21) if is_plane else random.uniform(0.8, 1.6)
            items.append((Command.DO_CHANGE_SPEED, 0, round(speed_mps, 1), -1, 0, 0, 0, 0))
        command, altitude_m = commands.get(index, Command.WAYPOINT), random.integers(60, 90)
        radius_m = random.choice([-1, 1]) * (random.integers(70, 130) if is_plane else random.integers(8, 16))
        parameters = {
            Command.LOITER_TURNS: (random.integers(1, 4), 0, radius_m, random.integers(2)),
            Command.LOITER_TO_ALT: (1, radius_m, 0, random.integers(2)),
        }.get(command, (random.integers(20, 60) * (index in commands), 0, np.sign(radius_m) * (index in commands), 0))
        altitude_m += 70 * (command == Command.LOITER_TO_ALT)
        items.append((command, *parameters, *HOME.degrees_at(*place_m), altitude_m))
        numbers.append(len(items))
    items.append((Command.DO_JUMP, random.choice(numbers[:3]), random.integers(1, 3), 0, 0, 0, 0, 0))
    if is_plane:
        items.append((Command.WAYPOINT, 0, 0, 0, 0, *HOME.degrees_at(*-500 * places_m[0] / ranges_m[0]), 40))
    return [*items, (Command.LAND if is_plane else Command.RETURN_TO_LAUNCH, 0, 0, 0, 0, *HOME, 0)]


def write_mission(path, items):
    rows = enumerate([(Command.WAYPOINT, 0, 0, 0, 0, *HOME, 584), *items])
    lines = [[number, 0, 3 * bool(number), int(command), *values, 1] for number, (command, *values) in rows]
    path.write_text("QGC WPL 110\n" + "".join("\t".join(map(str, line)) + "\n" for line in lines))
    return path


def compare(name, scenario):
    """Both fly limphome's physics. ArduPilot's times are those at which its MISSION_CURRENT moves on."""
    ours, theirs = (
        limphome.run(scenario, {"controller": each}).outcomes["healthy"] for each in ("ann-pid", "ardupilot")
    )
    (our_s, our_items), (their_s, their_items) = (np.transpose(each.reached) for each in (ours, theirs))
    is_same = np.array_equal(our_items, their_items)
    gaps = our_s / their_s - 1 if is_same else np.full(1, np.nan)
    worst = int(np.argmax(np.abs(gaps)))
    times = [f"{each.scores['time_s']:.0f}" for each in (ours, theirs)]
    at_worst = f"{gaps[worst]:+.1%} (item {our_items[worst]:.0f} at {their_s[worst]:.0f} s)"
    row(name, str(len(our_items)), "yes" if is_same else "no", *times, f"{gaps[-1]:+.1%}", at_worst)
    return ours, theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--autotest", type=Path, help="ArduPilot's Tools/autotest: load its missions, and no more")
    parser.add_argument("--aircraft", type=int, default=7)
    parser.add_argument("--boats", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    if options.autotest:
        load_autotest(options.autotest)
    else:
        table("Mission", "Items", "Same order", "limphome, s", "ArduPilot, s", "At the end", "At the worst item")
        kinds = ["plane"] * options.aircraft + ["usv"] * options.boats
        with tempfile.TemporaryDirectory() as folder:
            for seed, kind in enumerate(kinds, options.first_seed):
                path = write_mission(Path(folder) / "a.waypoints", random_items(kind, np.random.default_rng(seed)))
                speed = {"route.speed_mps": 1.2} if kind == "usv" else {}
                compare(f"{kind} {seed}", scenario_for(kind, path, seed=seed, **speed))
