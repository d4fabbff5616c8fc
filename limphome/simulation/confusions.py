"""Trying a new detector on simulated faults, to find which parts it cannot tell apart."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from limphome.detectors import Detector
from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import Actuator, Sensor
from limphome.scenarios.scenario import Scenario
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.loop import simulate
from limphome.simulation.monitors import FedMonitor

ONSET_S, DURATION_S = 15.0, 35.0
SEVERITY = 0.7
STUCK_SHARE = 0.25  # of a surface's travel


def confusions(detector: Detector, trials: Sequence[Scenario]) -> list[dict[str, str]]:
    """Each fault that, in half of these runs or more, is never named while one other part is suspected or named.

    An entry has that `part`, the `condition` that fits its fault, and the `other` part.
    """
    vehicle, rivals = trials[0].vehicle, Counter[tuple[str, str, str]]()
    tried = [(name, *each) for name in detector.targets for each in _faults_of(vehicle.parts[name]).items()]
    jobs = [
        Job(
            each.model_copy(update={"duration_s": DURATION_S, "faults": [Fault(target=name, at_s=ONSET_S, **fault)]}),
            "aided",
        )
        for name, _, fault in tried
        for each in trials
    ]
    feed, targets = SimulatedFeed(detector.channels, detector.rate_hz), {each: each for each in detector.targets}
    monitor = FedMonitor(detector.method, detector.start(len(jobs)), feed, targets, vehicle.slots)
    for number, outcome in enumerate(simulate(jobs, [monitor], RunOptions())):
        (part, condition, _), alarms = tried[number // len(trials)], outcome.scores["alarms"]
        if not outcome.scores["crashed"] and all(
            each["condition"] == "suspect" for each in alarms if each["target"] == part
        ):
            rivals.update({(part, condition, each["target"]) for each in alarms if each["target"] != part})
    found = {each for each, count in rivals.items() if 2 * count >= len(trials)}
    found |= {
        (other, condition, part)
        for part, condition, other in found
        if (other, condition) in [each[:2] for each in tried]
    }
    return [{"part": part, "condition": condition, "other": other} for part, condition, other in sorted(found)]


def _faults_of(part: Actuator | Sensor) -> dict[str, dict[str, Any]]:
    """By the condition that fits each. A thruster's other faults are for the shaft watch to find."""
    if isinstance(part, Sensor):
        return {"failed": {"kind": "bias", "severity": SEVERITY}}
    weak = {"weak": {"kind": "lost_effectiveness", "severity": SEVERITY}}
    if part.role == "thruster":
        return weak
    angle = {"kind": "stuck", "angle_deg": STUCK_SHARE * part.high / part.si_per_typed}
    offset = {"kind": "offset", "severity": SEVERITY}
    return weak | {
        "stuck": {"kind": "dead"} if part.propeller else angle,
        "offset": offset,
        "reversed": {"kind": "reversed"},
    }
