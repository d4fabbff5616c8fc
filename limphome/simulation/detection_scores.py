"""How well a run's faults were found: how soon, how exactly, and with how many false alarms."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from limphome.dynamics.actuators import SEIZING_DAMAGE
from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import Vehicle
from limphome.health import NO_PART, Condition
from limphome.simulation.kernel import Run

LATE_ALARM_S = 10.0  # how long after a fault has ended an alarm may still be about it
MOST_SOUND_SUSPECTS = 3  # for each faulty part
NO_EFFECT = 0.25  # a part with less than this share of its effect is as good as dead

# The conditions that fit an actuator's fault. Any fault of a sensor is fitted by FAILED.
FITTING = {
    "propeller_damage": {Condition.DAMAGED, Condition.WEAK},
    "fouling": {Condition.DAMAGED, Condition.WEAK},
    "lost_effectiveness": {Condition.WEAK},
    "reversed": {Condition.REVERSED},
    "offset": {Condition.OFFSET},
    **{kind: {Condition.STUCK} for kind in ("dead", "floating", "stuck", "runaway", "hard_over")},
}


class RaisedAlarm(NamedTuple):
    """An alarm in one run, and the detector that raised it."""

    t_s: float
    target: str
    condition: Condition
    detector: str
    estimate: float = 0.0

    @property
    def is_vague(self) -> bool:
        return self.condition == Condition.SUSPECT or self.target == NO_PART

    def summary(self) -> dict[str, Any]:
        condition = self.condition.name.lower()
        return {"t_s": self.t_s, "target": self.target, "condition": condition, "detector": self.detector}

    def is_during(self, fault: Fault) -> bool:
        return fault.at_s <= self.t_s < (fault.end_s or math.inf) + LATE_ALARM_S


def has_come(fault: Fault, run: Run) -> bool:
    """Whether it acted on the vehicle for a tick or more."""
    first_s = math.ceil(fault.at_s * run["rate_hz"] - 1e-9) / run["rate_hz"]
    return bool(first_s < min(fault.end_s or math.inf, run["bus"]["t_s"]))


def detection_scores(
    run: Run,
    vehicle: Vehicle,
    faults: Sequence[Fault],
    alarms: Sequence[RaisedAlarm],
    withdrawals: Sequence[RaisedAlarm],
) -> dict[str, Any]:
    """`alarms` are in order of time. With several faulty parts, each delay is the longest."""
    came = [fault for fault in faults if has_come(fault, run)]
    onsets = {fault.target: fault.at_s for fault in sorted(came, key=lambda fault: -fault.at_s)}
    true, false = _true_and_false(alarms, came, vehicle)
    scores: dict[str, Any] = {
        **dict.fromkeys(("dormant_s", "detection_delay_s", "isolation_delay_s", "isolated")),
        "false_alarms": len(false),
        "faults_never_came": [index for index, fault in enumerate(faults) if not has_come(fault, run)],
        "alarms": [each.summary() for each in alarms],
        "withdrawals": [each.summary() for each in withdrawals],
    }
    if not onsets:
        return scores
    found, named = {}, {}
    for part, at_s in onsets.items():
        own = [each for each in true if each.target in (part, NO_PART) and each.t_s >= at_s]
        found[part] = own[0].t_s if own else math.inf
        until_s = max(fault.end_s or math.inf for fault in came if fault.target == part)
        words = [each for each in own if not each.is_vague] + [
            each._replace(condition=Condition.HEALTHY)
            for each in withdrawals
            if each.target == part and each.t_s < until_s
        ]
        named[part] = _named_s(sorted(words, key=lambda each: each.t_s), came, _has_seized(run, vehicle, part))
    shown = {part: min(_exposed_s(run, vehicle, part), found[part], run["bus"]["t_s"]) for part in onsets}
    if run["is_oracle"]:
        found = named = onsets
    for name, times_s in (("dormant_s", shown), ("detection_delay_s", found), ("isolation_delay_s", named)):
        longest_s = max(0.0, *(times_s[part] - at_s for part, at_s in onsets.items()))
        scores[name] = round(float(longest_s), 6) if math.isfinite(longest_s) else None
    has_misled = any(each.t_s >= min(onsets.values()) for each in false)
    return scores | {"isolated": scores["isolation_delay_s"] is not None and not has_misled}


def false_alarm_times_s(
    run: Run, vehicle: Vehicle, faults: Sequence[Fault], alarms: Sequence[RaisedAlarm]
) -> list[float]:
    return [each.t_s for each in _true_and_false(alarms, [each for each in faults if has_come(each, run)], vehicle)[1]]


def _true_and_false(
    alarms: Sequence[RaisedAlarm], faults: Sequence[Fault], vehicle: Vehicle
) -> tuple[list[RaisedAlarm], list[RaisedAlarm]]:
    """To suspect a few sound parts beside a faulty one is neither. To suspect nearly all says nothing of any."""
    faulty, actuators = {fault.target for fault in faults}, {each.name for each in vehicle.actuators}
    during = [any(map(each.is_during, faults)) for each in alarms]
    suspects = {each.target for each, is_during in zip(alarms, during, strict=True) if is_during and each.is_vague}
    is_sweeping = len(suspects - faulty - {NO_PART}) > MOST_SOUND_SUSPECTS * len(faulty)
    is_sweeping |= suspects >= actuators and len(actuators - faulty) > len(faulty)
    true, false = [], []
    for each, is_during in zip(alarms, during, strict=True):
        is_right = any(each.is_during(fault) for fault in faults if each.target in (fault.target, NO_PART))
        is_empty = is_sweeping and each.is_vague
        if is_right and not is_empty:
            true.append(each)
        elif not is_right and not (is_during and each.is_vague and not is_empty):
            false.append(each)
    return true, false


def _named_s(alarms: Sequence[RaisedAlarm], faults: Sequence[Fault], has_seized: bool) -> float:
    """From when the belief about a part fitted its fault for good. The detectors' gravest last word stands."""
    named_s, last_words = math.inf, {}
    for alarm in alarms:
        last_words[alarm.detector] = alarm
        belief = max(last_words.values(), key=lambda each: each.condition)
        fits = any(_fits(belief, fault, has_seized) for fault in faults if fault.target == alarm.target)
        named_s = min(named_s, alarm.t_s) if fits else math.inf
    return named_s


def _fits(alarm: RaisedAlarm, fault: Fault, has_seized: bool) -> bool:
    if fault.kind in ("dead", "floating") and alarm.condition == Condition.WEAK:
        return alarm.estimate <= NO_EFFECT
    if has_seized or (fault.kind == "lost_effectiveness" and 1 - fault.severity <= NO_EFFECT):
        return alarm.condition in {Condition.STUCK, *FITTING[fault.kind]}
    return alarm.condition in FITTING.get(fault.kind, {Condition.FAILED})


def _has_seized(run: Run, vehicle: Vehicle, part: str) -> bool:
    actuators, slot = run["plant"]["actuators"], vehicle.slots[part]
    return bool(slot < actuators["count"] and actuators["each"]["damage"][slot] >= SEIZING_DAMAGE)


def _exposed_s(run: Run, vehicle: Vehicle, part: str) -> float:
    """When a faulty part first had something to show. A sensor always has."""
    faults = run["plant"]["actuators"]["faults"]
    own = faults["each"][: faults["count"]][["slot", "exposed_s"]].tolist()
    return min((exposed_s for slot, exposed_s in own if slot == vehicle.slots[part]), default=0.0)
