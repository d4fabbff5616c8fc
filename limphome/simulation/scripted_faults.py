"""Flights with random faults of any part, in which a scripted detector probes and names parts, at times wrongly.

A network that learns from them has seen what the autopilot does about a belief, and does not take that for the fault.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from limphome.detectors import Assessment
from limphome.dynamics.faults import KEYS_OF_KIND, OFFSET_SHARE, Fault, kinds_of
from limphome.dynamics.noise import generator
from limphome.dynamics.parts import Actuator, Sensor, Vehicle
from limphome.health import Condition, all_healthy
from limphome.recordings import FaultLabel, Recording
from limphome.scenarios.scenario import Scenario
from limphome.simulation.calibration import manoeuvres, recording_of
from limphome.simulation.detection_scores import NO_EFFECT
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.jobs import Job, RunOptions
from limphome.simulation.loading import load_scenario
from limphome.simulation.loop import simulate
from limphome.simulation.monitors import FedMonitor

SCRIPT_HZ, LONGEST_S = 10, 120.0
ONSETS_S, FAULTY_FOR_S = (6.0, 35.0), (18.0, 18.0, 30.0, 70.0)
BRIEF_SHARE, SECOND_SHARE, RAMPED_SHARE, ONE_CHANNEL_SHARE = 0.3, 0.1, 0.15, 0.2
PROBED_SHARE, BELIEVED_SHARE, MISTAKEN_SHARE = 0.7, 0.85, 0.25
BATCH_RUNS = 128


def scripted_flights(scenario: str | Scenario, seeds: range) -> Iterator[Recording]:
    """Half of the faults are of sensors. An actuator's label has the name of its condition, and a sensor's its kind."""
    flights = manoeuvres(scenario, seeds, LONGEST_S)
    while batch := [_with_faults(each) for each in islice(flights, BATCH_RUNS)]:
        vehicle = batch[0].vehicle
        script, parts = _Script(np.stack([_beliefs(each) for each in batch])), {each: each for each in vehicle.slots}
        monitor = FedMonitor("script", script, SimulatedFeed(["yaw_rate_radps"], SCRIPT_HZ), parts, vehicle.slots)
        outcomes = simulate([Job(each, "unaided") for each in batch], [monitor], RunOptions(trace=True))
        for each, outcome in zip(batch, outcomes, strict=True):
            labels = tuple(_label(fault, vehicle) for fault in each.faults)
            yield replace(recording_of(outcome, f"scripted flight {each.seed}"), faults=labels)


class _Script:
    """A monitor whose beliefs, (runs, samples, parts), are set beforehand."""

    def __init__(self, beliefs: np.ndarray) -> None:
        self.health, self._beliefs, self._taken = beliefs[:, 0], beliefs, 0

    def update(self, samples: np.ndarray) -> Assessment:
        self._taken += samples.shape[2]
        self.health = self._beliefs[:, self._taken]
        return Assessment(np.empty(0), np.empty((*self.health.shape, 0)), [])


def _with_faults(scenario: Scenario) -> Scenario:
    random, vehicle = generator(scenario.seed, "fault"), scenario.vehicle
    at_s, sensors = random.uniform(*ONSETS_S), [each for each in vehicle.bus_sensors if each.role != "tachometer"]
    faults = {}
    for onset_s in (at_s, at_s + random.uniform(6, 12))[: 1 + (random.random() < SECOND_SHARE)]:
        parts = vehicle.actuators if random.random() < 0.5 else sensors
        part = parts[random.integers(len(parts))]
        faults[part.name] = _random_fault(part, onset_s, random)
    changes = {"faults": list(faults.values()), "duration_s": at_s + random.choice(FAULTY_FOR_S)}
    return load_scenario(scenario, changes | ({"excitation_deg": 0} if random.random() < 0.85 else {}))


def _random_fault(part: Actuator | Sensor, at_s: float, random: np.random.Generator) -> dict[str, Any]:
    """Stuck surfaces and drifts are the commonest, since they take the most learning."""
    kinds = [each for each in kinds_of(part) if each != "propeller_damage"]
    kind = str(random.choice(kinds + [each for each in kinds if each in ("stuck", "dead", "drift")] * 2))
    fault: dict[str, Any] = {"target": part.name, "kind": kind, "at_s": at_s}
    if "severity" in KEYS_OF_KIND[kind]:
        fault["severity"] = random.uniform(0.4, 1)
    if kind == "stuck" and part.role == "surface" and random.random() < 0.8:
        fault["angle_deg"] = math.degrees(part.high) * random.uniform(-1, 1) * random.choice([0.1, 0.3, 1])
    if kind == "hard_over":
        fault["towards"] = str(random.choice(["positive", "negative"]))
    if isinstance(part, Sensor) and "channel" in KEYS_OF_KIND[kind] and random.random() < ONE_CHANNEL_SHARE:
        fault["channel"] = str(random.choice([each.name for each in part.signals]))
    if kind == "impulse":
        fault["every_s"] = random.choice([1.0, random.uniform(0.4, 2.5)])
    if random.random() < BRIEF_SHARE:
        fault["end_s"] = at_s + random.uniform(1, 10)
    elif random.random() < RAMPED_SHARE:
        fault["ramp_s"] = random.uniform(1, 8)
    return fault


def _true_belief(fault: Fault, part: Actuator | Sensor) -> tuple[Condition, float]:
    """The condition that fits a fault, and about the right estimate."""
    if isinstance(part, Sensor):
        return Condition.FAILED, 0.0
    if fault.kind == "lost_effectiveness" and 1 - fault.severity > NO_EFFECT:
        return Condition.WEAK, 1 - fault.severity
    if fault.kind == "offset":
        return Condition.OFFSET, fault.severity * OFFSET_SHARE * part.high
    position = np.nan_to_num(fault.on_actuator(part, 0)["held"], nan=(part.low + part.high) / 2)
    return Condition.REVERSED if fault.kind == "reversed" else Condition.STUCK, float(position)


def _label(fault: Fault, vehicle: Vehicle) -> FaultLabel:
    condition = _true_belief(fault, vehicle.parts[fault.target])[0]
    kind = fault.kind if condition == Condition.FAILED else condition.name.lower()
    return FaultLabel(fault.target, kind, fault.at_s, fault.end_s)


def _beliefs(scenario: Scenario) -> np.ndarray:
    """HEALTH records (samples, parts)."""
    random, vehicle = generator(scenario.seed, "beliefs"), scenario.vehicle
    beliefs, actuators = all_healthy(round((LONGEST_S + 1) * SCRIPT_HZ), len(vehicle.slots)), len(vehicle.actuators)

    def believe(parts: int | slice, from_s: float, until_s: float, condition: Condition, estimate: float = 0.0) -> None:
        beliefs[round(from_s * SCRIPT_HZ) : round(until_s * SCRIPT_HZ), parts] = from_s, estimate, condition

    if random.random() < MISTAKEN_SHARE:
        from_s = random.uniform(3, scenario.duration_s)
        believe(slice(actuators), from_s, from_s + random.uniform(2, 8), Condition.SUSPECT)
    if random.random() < MISTAKEN_SHARE / 2:
        from_s, slot = random.uniform(3, scenario.duration_s), int(random.integers(actuators))
        believe(slot, from_s, from_s + random.uniform(3, 10), Condition.STUCK, random.normal(0, 0.03))
    for fault in scenario.faults:
        part, named_s = vehicle.parts[fault.target], fault.at_s + fault.ramp_s / 2 + 0.3 + random.exponential(1.5)
        if isinstance(part, Actuator) and random.random() < PROBED_SHARE:
            probed_s, named_s = named_s, named_s + random.uniform(0.5, 5)
            believe(slice(actuators), probed_s, named_s, Condition.SUSPECT)
        if random.random() < BELIEVED_SHARE:
            named_s += random.uniform(0, 15) * (fault.kind == "drift")
            until_s = fault.end_s + random.uniform(1, 8) if fault.end_s else LONGEST_S
            believe(list(vehicle.slots).index(part.name), named_s, until_s, *_true_belief(fault, part))
    return beliefs
