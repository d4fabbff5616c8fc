"""A finished run's scores of tracking and effort."""

import math
from typing import Any

import numpy as np

from limphome.dynamics.bus import Mayday
from limphome.scenarios.legs import ideal_time_s, legs_in_turn
from limphome.scenarios.route import Route
from limphome.scenarios.steps import UNNUMBERED
from limphome.simulation.kernel import Run
from limphome.simulation.scorecard import Ending

MOST_REACHED = 100_000  # waypoints that are listed, of an endless route
_ENDINGS = {
    Ending.ARRIVED: "finished the route",
    Ending.OUT_OF_TIME: "ran out of time",
    Ending.STOPPED: "stopped",
    Ending.LANDED: "touched down",
    Ending.CRASHED: "crashed",
    Ending.FAILED: "ended in an error",
    Ending.INTERRUPTED: "stopped",
}
_MAYDAYS = {
    Mayday.NO_THRUST: "control authority lost: no thrust is left",
    Mayday.NO_STEERING: "control authority lost: the thrusters and rudders that are left cannot hold a course",
    Mayday.NO_NAVIGATION: "navigation lost: the sensors that are left cannot give position and heading",
    Mayday.NO_CONTROL: "control authority lost: the surfaces that are left cannot hold level flight",
}


def root_mean_square(sum_of_squares: float, ticks: int) -> float | None:
    """None if nothing was measured, as when the run ended before its first fault."""
    return math.sqrt(sum_of_squares / ticks) if ticks else None


def time_lost_s(
    run: Run, route: Route, ground_mps: np.ndarray, climb_limits_mps: tuple[float, float] = (math.inf, math.inf)
) -> float | None:
    """How much longer a finished run took than the route's ideal, with each leg at its speed over the ground."""
    if run["card"]["ending"] != Ending.ARRIVED or route.is_endless:
        return None
    return float(run["bus"]["t_s"]) - ideal_time_s(route.legs, ground_mps, route.arrival_radius_m, climb_limits_mps)


def waypoints_reached(route: Route, trace: dict[str, np.ndarray], scores: dict[str, Any]) -> list[tuple[float, int]]:
    """When each was done with, and its number. It takes a trace to tell."""
    if (passed := trace.get("true.legs_passed")) is None or not len(passed):
        return []
    times_s = trace["t_s"][np.searchsorted(passed, np.arange(min(passed[-1], MOST_REACHED)) + 1)].tolist()
    times_s += [scores["time_s"]] * (scores["completed"] and not route.is_endless)
    numbers = route.legs["number"].tolist()
    timed = zip(times_s, legs_in_turn(route.legs), strict=False)
    return [(t_s, numbers[leg]) for t_s, leg in timed if numbers[leg] != UNNUMBERED]


def tracking_scores(run: Run) -> dict[str, Any]:
    card, actuators = run["card"], run["plant"]["actuators"]
    ending, mayday, ticks = Ending(card["ending"]), Mayday(run["bus"]["mayday"]), int(card["ticks"])
    each = actuators["each"][: actuators["count"]]
    travels = float(np.max(card["travelled"][: len(each)] / (each["high"] - each["low"])))
    words = "was still on its endless route" if card["is_endless"] and ending == Ending.ARRIVED else _ENDINGS[ending]
    return {
        "completed": ending == Ending.ARRIVED,
        "crashed": ending == Ending.CRASHED,
        "ended_early": ending not in (Ending.ARRIVED, Ending.OUT_OF_TIME, Ending.STOPPED),
        "interrupted": ending == Ending.INTERRUPTED,
        "ending": words + (f" ({_MAYDAYS[mayday]})" if mayday else ""),
        "time_s": float(run["bus"]["t_s"]),
        "cross_track_rms_m": root_mean_square(card["cross_track_m2"], ticks),
        "cross_track_max_m": float(card["worst_cross_track_m"]) if ticks else None,
        "energy_wh": float(actuators["energy_j"]) / 3600,
        "actuator_activity_per_s": travels * float(run["rate_hz"]) / (ticks - 1)
        if ticks > 1 and travels >= 0
        else None,
        "damaged_revolutions": float(actuators["damaged_revolutions"]),
    }
