"""A finished run's scores: how well it tracked, and how well its faults were found."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from limphome.core.compiled import Record
from limphome.dynamics.bus import Mayday
from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import Vehicle
from limphome.health import Condition
from limphome.simulation.scorecard import Ending

NO_PART = "aircraft"  # the target of a detector that finds a fault, and cannot say where

_ENDINGS = {
    Ending.ARRIVED: "finished the route",
    Ending.OUT_OF_TIME: "ran out of time",
    Ending.STOPPED: "stopped",
    Ending.LANDED: "touched down",
    Ending.CRASHED: "crashed",
    Ending.FAILED: "ended in an error",
}
_MAYDAYS = {
    Mayday.NO_THRUST: "control authority lost: no thrust is left",
    Mayday.NO_STEERING: "control authority lost: the thrusters that are left cannot hold a course",
    Mayday.NO_NAVIGATION: "navigation lost: the sensors that are left cannot give position and heading",
    Mayday.NO_CONTROL: "control authority lost: the surfaces that are left cannot hold level flight",
}


class RaisedAlarm(NamedTuple):
    """An alarm in one run, and the detector that raised it."""

    t_s: float
    target: str
    condition: Condition
    detector: str


def root_mean_square(sum_of_squares: float, card: Record) -> float | None:
    """Over the scored ticks, or None if the run ended before its first fault."""
    return math.sqrt(sum_of_squares / card["ticks"]) if card["ticks"] else None


def tracking_scores(run: Record) -> dict[str, Any]:
    card, actuators = run["card"], run["plant"]["actuators"]
    ending, mayday = Ending(card["ending"]), Mayday(run["bus"]["mayday"])
    return {
        "completed": ending == Ending.ARRIVED,
        "crashed": ending == Ending.CRASHED,
        "ending": _ENDINGS[ending] + (f" ({_MAYDAYS[mayday]})" if mayday else ""),
        "time_s": float(run["bus"]["t_s"]),
        "cross_track_rms_m": root_mean_square(card["off_track_m2"], card),
        "cross_track_max_m": float(card["worst_off_track_m"]) if card["ticks"] else None,
        "energy_wh": float(actuators["energy_j"]) / 3600,
        "damaged_revolutions": float(actuators["damaged_revolutions"]),
    }


def detection_scores(
    run: Record, vehicle: Vehicle, faults: Sequence[Fault], alarms: Sequence[RaisedAlarm]
) -> dict[str, Any]:
    """An alarm is true if its part has a fault by then. One that is vague is true if any part has."""
    onsets = {fault.target: fault.at_s for fault in sorted(faults, key=lambda fault: -fault.at_s)}
    onsets = {target: at_s for target, at_s in onsets.items() if at_s <= run["bus"]["t_s"]}
    first_onset_s = min(onsets.values(), default=math.inf)
    true = [each for each in alarms if each.t_s >= onsets.get(each.target, math.inf)]
    vague = {each for each in alarms if each.condition == Condition.SUSPECT or each.target == NO_PART}
    excused = {*true, *(each for each in vague if each.t_s >= first_onset_s)}
    false = [each for each in alarms if each not in excused]
    scores: dict[str, Any] = {
        "detection_delay_s": None,
        "isolated": None,
        "false_alarms": len(false),
        "alarms": [each._asdict() | {"condition": each.condition.name.lower()} for each in alarms],
    }
    if not onsets:
        return scores
    if run["is_oracle"]:
        return scores | {"detection_delay_s": 0.0, "isolated": True}
    found_s: dict[str, float] = {}
    for each in alarms:
        for target, at_s in onsets.items():
            if each.target in (target, NO_PART) and each.t_s >= at_s:
                found_s.setdefault(target, each.t_s)
    if found_s.keys() == onsets.keys():
        exposed_s = _exposures(run, vehicle)
        delays = [t_s - min(exposed_s.get(target, onsets[target]), t_s) for target, t_s in found_s.items()]
        scores["detection_delay_s"] = round(max(delays), 6)
    named = {each.target for each in true if each.condition != Condition.SUSPECT}
    return scores | {"isolated": named == onsets.keys() and all(each.t_s < first_onset_s for each in false)}


def _exposures(run: Record, vehicle: Vehicle) -> dict[str, float]:
    """When each faulty actuator first had something to show."""
    faults = run["plant"]["actuators"]["faults"]
    times = sorted(faults["each"][: faults["count"]][["exposed_s", "slot"]].tolist(), reverse=True)
    return {vehicle.actuators[slot].name: exposed_s for exposed_s, slot in times}
