"""Vehicles that nothing was tuned on: a built-in one at another size, with other coefficients and another layout.

Sizes follow Froude's scaling: at k times the length, speeds and times grow by √k, masses by k³ and powers by k^3.5.
"""

import tomllib

import numpy as np

from limphome.scenarios.catalogue import VEHICLES

SPREAD = 0.2  # of each coefficient about the built-in vehicle's
AIRFRAMES = ("v-tail", "twin", "elevons", "conventional", "split-elevator")
# Each thruster's name, its place in half lengths ahead and to starboard, and the way that it pushes.
STERN_PAIR = [("port", -0.9, -0.3, 0), ("starboard", -0.9, 0.3, 0)]
HULLS = {
    "pair": STERN_PAIR,
    "vectored": [
        ("bow_port", 0.7, -0.3, 35),
        ("bow_starboard", 0.7, 0.3, -35),
        ("stern_port", -0.7, -0.3, -35),
        ("stern_starboard", -0.7, 0.3, 35),
    ],
    "triple": [*STERN_PAIR, ("centre", -0.95, 0, 0)],
    "tunnels": [("main", -0.95, 0, 0), ("bow", 0.8, 0, 90), ("stern", -0.7, 0, 90)],
    "pair-and-bow": [*STERN_PAIR, ("bow", 0.9, 0, 90)],
}
# Each thruster's name, its place as above, its steering's travel or None, and whether it has a rudder.
STEERING_HULLS = {
    "twin-rudder": [("port", -0.85, -0.3, None, True), ("starboard", -0.85, 0.3, None, True)],
    "outboards": [("port", -0.95, -0.35, 40, False), ("starboard", -0.95, 0.35, 40, False)],
    "azimuths": [("bow", 0.7, 0, 180, False), ("port", -0.7, -0.3, 180, False), ("starboard", -0.7, 0.3, 180, False)],
    "single-screw": [("main", -0.85, 0, None, True)],
    "single-outboard": [("main", -0.95, 0, 35, False)],
}
# The power of the scale by which a value grows, by the end of its key.
EXPONENTS = {"_m": 1, "_m2": 2, "_kg": 3, "_kgm2": 5, "_mps": 0.5, "_rpm": -0.5, "_degps": -0.5, "_w": 3.5}
EXPONENTS |= {"lag_s": 0.5, "_nspm": 2.5, "_nms": 4.5, "_ns2pm2": 2, "_nms2": 5}


def scaled(table, scale):
    exponents = {key: power for key in table for ending, power in EXPONENTS.items() if key.endswith(ending)}
    return table | {key: np.multiply(table[key], scale**power).tolist() for key, power in exponents.items()}


def varied(table, random, keys):
    return table | {key: table[key] * random.uniform(1 - SPREAD, 1 + SPREAD) for key in keys if key in table}


def random_aircraft(layout, random):
    values, scale = tomllib.loads(VEHICLES["ultrastick"].read_text()), random.uniform(0.9, 3.5)
    engine = scaled(values["engines"][0], scale)
    engine["power_of_throttle_w"] = (np.array(engine["power_of_throttle_w"]) * random.uniform(1, 1.3)).tolist()
    left, right, elevator, rudder = (scaled(each, scale) for each in values["surfaces"])
    left, elevator, rudder = (varied(each, random, ("roll", "pitch", "yaw")) for each in (left, elevator, rudder))
    right |= {"roll": -left["roll"], "yaw": -left["yaw"]}
    half = {key: elevator[key] / 2 for key in ("lift", "drag", "pitch")}
    engines, surfaces = [engine], [left, right, elevator, rudder]
    if layout == "twin":
        smaller = engine | {"power_of_throttle_w": [0.55 * each for each in engine["power_of_throttle_w"]]}
        smaller |= {"diameter_m": 0.8 * engine["diameter_m"], "max_rpm": 1.2 * engine["max_rpm"]}
        engines = [
            smaller | {"name": "left_engine", "y_m": -0.18 * scale},
            smaller | {"name": "right_engine", "y_m": 0.18 * scale, "turns": "anticlockwise"},
        ]
    elif layout == "v-tail":
        surfaces[2:] = [
            elevator | half | {key: sign * rudder[key] / 2 for key in ("side", "roll", "yaw")} | {"name": name}
            for name, sign in (("left_ruddervator", 1), ("right_ruddervator", -1))
        ]
    elif layout == "elevons":
        surfaces = [
            elevator | half | {"name": name, "roll": aileron["roll"], "yaw": 0.2 * aileron["yaw"]}
            for name, aileron in (("left_elevon", left), ("right_elevon", right))
        ] + [rudder]
    elif layout == "split-elevator":
        surfaces[2:3] = [
            elevator | half | {"name": name, "roll": sign * 0.01}
            for name, sign in (("left_elevator", 1), ("right_elevator", -1))
        ]
    return values | {
        "description": f"A random aircraft: {layout}",
        "airframe": varied(scaled(values["airframe"], scale), random, ["mass_kg"]),
        "aerodynamics": varied(values["aerodynamics"], random, values["aerodynamics"]),
        "engines": engines,
        "surfaces": surfaces,
    }


def random_boat(layout, random):
    values, scale = tomllib.loads(VEHICLES["usv-3m"].read_text()), random.uniform(0.6, 2.5)
    hull, unit = scaled(values["hull"], scale), scaled(values["thrusters"][0], scale)
    unit = varied(unit, random, ("thrust_coefficient", "lag_s")) | {"blades": int(random.integers(2, 5))}
    along_m, across_m = hull["length_m"] / 2 * random.uniform(0.8, 1), hull["length_m"] / 2 * random.uniform(0.7, 1.3)
    return values | {
        "description": f"A random boat: {layout}",
        "hull": varied(hull, random, [key for key in hull if any(word in key for word in ("added", "damp", "drag"))]),
        "thrusters": [
            unit | {"name": name, "x_m": ahead * along_m, "y_m": across * across_m, "direction_deg": direction_deg}
            for name, ahead, across, direction_deg in HULLS[layout]
        ],
    }


def random_steering_boat(layout, random):
    values = random_boat("pair", random)
    hull, unit, thrusters, rudders = values["hull"], values["thrusters"][0], [], []
    half_m, time_s = hull["length_m"] / 2, (hull["length_m"] / 3) ** 0.5
    unit |= {"thrust_coefficient_j": -random.uniform(0.1, 0.3), "thrust_coefficient_j2": -random.uniform(0.05, 0.15)}
    unit |= {"thrust_deduction": 1 - random.uniform(0.8, 1.1) / len(STEERING_HULLS[layout]) ** 0.8 * 0.85}
    gear = {"rate_degps": random.uniform(25, 70) / time_s, "lag_s": random.uniform(0.08, 0.2) * time_s}
    gear |= {"delay_s": 0.02, "backlash_deg": random.uniform(0, 1)}
    height_m = unit["diameter_m"] * random.uniform(1.2, 1.7)
    for name, ahead, across, travel_deg, has_rudder in STEERING_HULLS[layout]:
        place = {"x_m": ahead * half_m, "y_m": across * half_m}
        travel = {"endless": True} if travel_deg == 180 else {"travel_deg": travel_deg}
        thrusters.append(unit | place | {"name": name} | ({"steering": gear | travel} if travel_deg else {}))
        blade = {"name": f"{name}_rudder", "behind": name, "height_m": height_m, "area_m2": height_m**2 / 1.6}
        rudders += [gear | place | blade | {"x_m": -0.97 * half_m}] * has_rudder
    return values | {"description": f"A random boat: {layout}", "thrusters": thrusters, "rudders": rudders}


def random_vehicles(count, first_seed):
    """The files' values by name: `count` aircraft, and as many boats of each sort, which take the layouts in turn."""
    vehicles = {}
    for draw, layouts in (
        (random_aircraft, AIRFRAMES),
        (random_boat, tuple(HULLS)),
        (random_steering_boat, tuple(STEERING_HULLS)),
    ):
        for index in range(count):
            layout = layouts[index % len(layouts)]
            vehicles[f"random-{layout}-{first_seed + index}"] = draw(layout, np.random.default_rng(first_seed + index))
    return vehicles
