"""Faults under real ArduPilot, with the onset and the weather drawn from the seed. LIMPHOME_ARDU* choose the firmware.

faults: stock against aided. healthy: false alarms on random routes. own: `residual` on ArduPilot's own plane.
"""

import argparse

import numpy as np
from trials import FIRST_SEED, column, random_route, row, table

import limphome

SCENARIOS = (
    *("plane-engine-loss", "plane-aileron-stuck", "plane-elevator-stuck", "plane-rudder-stuck", "plane-propeller"),
    *("gyro", "accelerometer", "usv-bow-dead", "otter-dead-thruster"),
)
OWN_FAULTS = {  # the parts, and the sign and size of each one's angle
    "engine": {"engine": 0},
    "ailerons": {"left_aileron": 0.5, "right_aileron": -0.5},
    "elevator": {"elevator": 0.5},
    "rudder": {"rudder": 1},
    "none": {},
}


def conditions(seed):
    random = np.random.default_rng(seed)
    weather = {"weather.wind_mps": random.uniform(0, 6), "weather.wind_from_deg": random.uniform(0, 360)}
    return random, {"controller": "ardupilot", "seed": seed, **weather}


def fault_trial(name, seed, response):
    """A sensor's name stands for its bias on `plane-healthy`."""
    (random, varied), is_sensor = conditions(seed), "-" not in name
    scenario = limphome.load_scenario("plane-healthy" if is_sensor else name)
    varied |= {"faults": [{"target": name, "kind": "bias"}]} if is_sensor else {}
    varied |= {"faults.0.at_s": random.uniform(20, 50), "ardupilot.response": response}
    varied |= {"detector": ["residual", "orders"]} if scenario.vehicle.kind == "aircraft" else {}
    return limphome.load_scenario(scenario, varied)


def healthy_trial(seed):
    random, varied = conditions(seed)
    heights_m = 80 + np.cumsum(random.uniform(-10, 10, 5))
    varied |= {"route.waypoints_m": np.column_stack([random_route(random, 4, 300, 500), heights_m])}
    varied |= {"weather.turbulence": ("none", "light", "moderate")[seed % 3], "detector": ["residual", "orders"]}
    return limphome.load_scenario("plane-healthy", varied)


def own_trial(name, seed):
    random, varied = conditions(seed)
    at_s, angle_deg = random.uniform(20, 50), random.uniform(3, 10) * random.choice([-1, 1])
    faults = [
        {"target": part, "at_s": at_s}
        | ({"kind": "stuck", "angle_deg": share * angle_deg} if share else {"kind": "dead"})
        for part, share in OWN_FAULTS[name].items()
    ]
    varied |= {"faults": faults, "duration_s": at_s + 15 if faults else 100, "detector": "residual"}
    return limphome.load_scenario("plane-healthy", varied | {"ardupilot": {"physics": "ardupilot", "speedup": 200}})


def spread(runs, score):
    """The median, and the worst in brackets."""
    values = np.array([run.get(score) for run in runs], float)
    return "" if np.isnan(values).all() else f"{np.nanmedian(values):.1f} ({np.nanmax(values):.1f})"


def count(runs, score):
    return f"{np.nansum(column(runs, score)):.0f}"


def findings(runs):
    delays = [spread(runs, score) for score in ("detection_delay_s", "isolation_delay_s")]
    return [*delays, count(runs, "isolated"), count(runs, "false_alarms")]


FINDINGS = ("Alarm after, s", "Named after, s", "Named", "False alarms")


def faults(options, seeds):
    errors = ("Cross-track RMS, m", "Height RMS, m", "Touchdown miss, m")
    table("Scenario", "ArduPilot", "Finished", "Crashed", *errors, *FINDINGS)
    for name in options.rows or SCENARIOS:
        for label, variant in (("stock", "unaided"), ("aided", "aided")):
            if options.only in (None, label):
                yield (
                    runs := limphome.run_batch([fault_trial(name, seed, options.response) for seed in seeds], variant)
                )
                errors = [spread(runs, score) for score in ("cross_track_rms_m", "height_rms_m", "touchdown_miss_m")]
                found = findings(runs) if label == "aided" else [""] * len(FINDINGS)
                row(name, label, count(runs, "completed"), count(runs, "crashed"), *errors, *found)


def healthy(options, seeds):
    table("Seed", "Finished", "Time, s", "False alarms")
    for seed in seeds:
        yield (runs := limphome.run_batch([healthy_trial(seed)], "healthy"))
        row(str(seed), *(count(runs, score) for score in ("completed", "time_s", "false_alarms")))


def own(options, seeds):
    table("Fault", *FINDINGS)
    for name in options.rows or OWN_FAULTS:
        yield (runs := limphome.run_batch([own_trial(name, seed) for seed in seeds], "aided"))
        row(name, *findings(runs))


if __name__ == "__main__":
    tables = {each.__name__: each for each in (faults, healthy, own)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED + 2000)
    parser.add_argument("--response", choices=["servos", "mavlink"], default="servos")
    parser.add_argument("--only", choices=["stock", "aided"])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    flown = [run for runs in tables[options.table](options, seeds) for run in runs]
    firmware, hours = " and ".join(sorted({run["firmware"] for run in flown})), column(flown, "time_s").sum() / 3600
    print(f"\n{len(flown)} runs under {firmware}: {count(flown, 'false_alarms')} false alarms in {hours:.1f} h.")
