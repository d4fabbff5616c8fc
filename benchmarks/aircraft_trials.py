"""Varied trials of the aircraft's faults: onset, wind, route, true coefficients and stuck angles."""

import math

import numpy as np
from trials import random_route

import limphome

MODEL_ERROR = 0.2
TRAVEL_DEG = 25


def stuck(*surfaces, low_deg=-TRAVEL_DEG, high_deg=TRAVEL_DEG, trimmable=True):
    """Angles drawn evenly from wherever this seed's own aircraft can fly level, or from where it cannot."""

    def draw(random, seed):
        while True:
            angles = {name: random.uniform(low_deg, high_deg) for name in surfaces}
            if can_trim(angles, seed) == trimmable:
                return [{"target": name, "kind": "stuck", "angle_deg": angle} for name, angle in angles.items()]

    return draw


def can_trim(angles_deg, seed):
    try:
        limphome.trim(
            stuck={name: math.radians(angle) for name, angle in angles_deg.items()}, model_error=MODEL_ERROR, seed=seed
        )
    except limphome.NoTrimError:
        return False
    return True


def fault(target, kind, least_severity=None):
    def draw(random, seed):
        severity = {"severity": random.uniform(least_severity, 1)} if least_severity else {}
        return [{"target": target, "kind": kind} | severity]

    return draw


ALFA_FAULTS = {
    "engine": fault("engine", "dead"),
    "rudder left": stuck("rudder", low_deg=0),
    "rudder right": stuck("rudder", high_deg=0),
    "elevator": stuck("elevator"),
    "left aileron": stuck("left_aileron"),
    "right aileron": stuck("right_aileron"),
    "both ailerons": stuck("left_aileron", "right_aileron"),
    "rudder and aileron": stuck("rudder", "left_aileron"),
}
OTHER_FAULTS = {
    "aileron where it is": fault("left_aileron", "stuck"),
    "elevator where it is": fault("elevator", "stuck"),
    "rudder where it is": fault("rudder", "stuck"),
    "aileron hard over": fault("right_aileron", "hard_over"),
    "aileron floating": fault("right_aileron", "floating"),
    "aileron 50–100% weaker": fault("left_aileron", "lost_effectiveness", 0.5),
    "elevator 50–100% weaker": fault("elevator", "lost_effectiveness", 0.5),
    "thrust 30–100% lost": fault("engine", "lost_effectiveness", 0.3),
    "propeller damage": fault("engine", "propeller_damage", 0.3),
    "pitot blocked": fault("pitot", "blocked", 0.3),
}
SENSORS = ("gps", "gyro", "accelerometer", "magnetometer", "barometer", "pitot", "engine_tachometer")
SENSOR_KINDS = ("bias", "drift", "impulse", "freeze", "cut")


def aircraft_trials(draw_faults, seeds, overrides=None):
    """Light turbulence, wind up to 5 m/s, and a random route of four legs with two landing sites beside it."""
    trials = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        route, at_s = random_route(random, 4, 400, 600), random.uniform(20, 60)
        varied = {
            "seed": seed,
            "duration_s": 400,
            "model_error": MODEL_ERROR,
            "route.waypoints_m": np.column_stack([route, random.uniform(70, 130) + random.uniform(-10, 10, 5)]),
            "route.landing_sites_m": route[1:3] + random.uniform(-350, 350, (2, 2)),
            "weather.wind_mps": random.uniform(0, 5),
            "weather.wind_from_deg": random.uniform(0, 360),
            "faults": [each | {"at_s": at_s} for each in draw_faults(random, seed)],
        }
        trials.append(limphome.load_scenario("plane-healthy", varied | (overrides or {})))
    return trials
