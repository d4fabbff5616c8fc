"""The closed loop over a batch of runs: compiled ticks, with the detectors heard ten times a second."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from limphome.compiled import fill
from limphome.dynamics.faults import Fault
from limphome.dynamics.parts import VIBRATION_RATE_HZ
from limphome.dynamics.vibration import DRIVERS, Shaken, Vibration
from limphome.errors import DivergenceError
from limphome.scenarios.kinds import KINDS
from limphome.scenarios.listening import Listener, ScoreTrace, Signals, Span
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.scorecard import Ending
from limphome.scenarios.scores import Finding, detection_scores, tracking_scores
from limphome.scenarios.ticking import Channels

LISTENING_SPAN_S = 0.1
UNWATCHED_SPAN_TICKS = 500


class Job(NamedTuple):
    """One run: a variant of a scenario."""

    scenario: Scenario
    variant: str

    @property
    def faults(self) -> list[Fault]:
        return [] if self.variant == "healthy" else self.scenario.faults

    @property
    def is_watched(self) -> bool:
        return self.variant in ("healthy", "aided") and bool(self.scenario.detector)


@dataclass
class Outcome:
    """What came of one run. The rest is empty unless a trace or the vibration was asked for."""

    scores: dict[str, Any]
    trace: Channels = field(default_factory=dict)  # a value a tick
    vibration: Channels = field(default_factory=dict)  # at 1 kHz
    detector_scores: list[ScoreTrace] = field(default_factory=list)


def simulate(
    jobs: Sequence[Job],
    listeners: Sequence[Listener] = (),
    *,
    keep_trace: bool = False,
    keep_vibration: bool = False,
    advance: Callable[[float], None] = lambda share: None,
) -> list[Outcome]:
    """Run jobs that share one layout of parts and one rate, all watched by these listeners.

    `advance` is told each share of the work as it is done.
    """
    scenario = jobs[0].scenario
    kind, vehicle = KINDS[scenario.vehicle.kind], scenario.vehicle
    runs, all_legs = _set_up(jobs)
    sensed, everything = _channels(runs, scenario)
    heard = {name for listener in listeners for name in listener.channels}
    vibration_names = [sensor.signals[0].name for sensor in vehicle.vibration_sensors]
    drivers = {}
    if keep_vibration or heard.intersection(vibration_names):
        names = [f"true.{propeller.name}.{driver}" for propeller in vehicle.propellers for driver in DRIVERS]
        drivers = {name: everything[name] for name in names}
        shaken = [
            Shaken(
                job.scenario.vehicle, job.faults, job.scenario.seed, kind.ambient_vibration_mps2(job.scenario)
            )
            for job in jobs
        ]
        vibration = Vibration(shaken, scenario.dt_s)
    taped = drivers | (everything if keep_trace else {name: sensed[name] for name in sensed if name in heard})
    words = runs.view(np.float64).reshape(len(runs), -1)
    taps = np.array([(view.ctypes.data - runs.ctypes.data) // 8 for view in taped.values()], np.int64)
    heard_rows = {name: row for row, name in enumerate(taped) if name in sensed}
    vibration_rows = {name: row for row, name in enumerate(vibration_names)}

    ticks = round(LISTENING_SPAN_S * scenario.rate_hz) if listeners else UNWATCHED_SPAN_TICKS
    most_ticks = max(job.scenario.duration_s for job in jobs) * scenario.rate_hz
    tapes, readings, running, first_tick = [], [], len(runs), 0
    while running:
        tape = np.empty((len(runs), len(taps), ticks), np.float32)
        running = kind.advance(runs, all_legs, words, taps, tape)
        signals = [Signals(tape, heard_rows, scenario.rate_hz)]
        if drivers:
            shaking = vibration.shake(tape[:, : len(drivers)].reshape(len(runs), -1, len(DRIVERS), ticks))
            signals.append(Signals(shaking, vibration_rows, VIBRATION_RATE_HZ))
        span = Span(first_tick / scenario.rate_hz, (first_tick + ticks) / scenario.rate_hz, signals)
        _update_health(runs["health"], listeners, span)
        tapes += [tape] if keep_trace else []
        readings += [shaking] if keep_vibration else []
        first_tick += ticks
        advance(ticks / most_ticks if running else 1 - (first_tick - ticks) / most_ticks)

    outcomes = [
        Outcome(_scores(run, job, index, listeners))
        for index, (run, job) in enumerate(zip(runs, jobs, strict=True))
    ]
    for index, (run, outcome) in enumerate(zip(runs, outcomes, strict=True)):
        if keep_trace:
            trace = np.concatenate([tape[index] for tape in tapes], axis=1)[:, : run["tick"]]
            columns = dict(zip(taped, trace, strict=True))
            outcome.trace = {"t_s": np.arange(run["tick"]) / scenario.rate_hz} | {
                name: columns[name] for name in everything
            }
            outcome.detector_scores = [
                each for listener in listeners for each in listener.score_traces(index, run["bus"]["t_s"])
            ]
        if keep_vibration:
            samples = run["tick"] * VIBRATION_RATE_HZ // scenario.rate_hz
            waves = np.concatenate([each[index] for each in readings], axis=1)[:, :samples]
            outcome.vibration = {"t_s": np.arange(samples) / VIBRATION_RATE_HZ} | dict(
                zip(vibration_names, waves, strict=True)
            )
    return outcomes


def _set_up(jobs: Sequence[Job]) -> tuple[np.ndarray, np.ndarray]:
    """A record a run, and the legs of all their routes, end to end."""
    kind = KINDS[jobs[0].scenario.vehicle.kind]
    runs, first_leg = np.zeros(len(jobs), kind.run_record), 0
    for run, job in zip(runs, jobs, strict=True):
        scenario, route = job.scenario, job.scenario.route
        fill(run, rate_hz=scenario.rate_hz, is_oracle=job.variant == "oracle", first_leg=first_leg)
        fill(
            run["card"],
            from_s=scenario.first_onset_s,
            duration_s=scenario.duration_s,
            arrival_radius_m=route.arrival_radius_m,
        )
        run["bus"]["dt_s"], run["card"]["progress"]["last_leg"] = scenario.dt_s, len(route.legs) - 1
        kind.set_up(run, scenario, job.faults)
        first_leg += len(route.legs)
    return runs, np.concatenate([job.scenario.route.legs for job in jobs])


def _channels(runs: np.ndarray, scenario: Scenario) -> tuple[Channels, Channels]:
    """Views into the records: what a real vehicle knows and a detector may read, then that and the truth."""
    vehicle, kind, bus = scenario.vehicle, KINDS[scenario.vehicle.kind], runs["bus"]
    signals = [signal for sensor in vehicle.bus_sensors for signal in sensor.signals]
    sensed = {signal.name: bus["sensed"][:, index] for index, signal in enumerate(signals)}
    truth = kind.truth(runs["plant"], vehicle) | {"cross_track_m": runs["card"]["progress"]["off_track_m"]}
    for slot, actuator in enumerate(vehicle.actuators):
        sensed[actuator.command_channel] = bus["command"][:, slot]
        if actuator.propeller:
            states = runs["plant"]["actuators"]["each"][:, slot]
            truth |= {f"{actuator.name}.{driver}": states[driver] for driver in DRIVERS}
    sensed |= kind.intentions(runs["pilot"], vehicle)
    return sensed, sensed | {f"true.{name}": view for name, view in truth.items()}


def _update_health(health: np.ndarray, listeners: Sequence[Listener], span: Span) -> None:
    """Let every listener hear the span. Where any has changed its mind, the gravest belief stands."""
    if any([listener.hear(span) for listener in listeners]):  # noqa: C419 (each must hear, whatever the others say)
        health[...] = 0
        for listener in listeners:
            held, believed = health[:, listener.slots], listener.health
            health[:, listener.slots] = np.where(believed["condition"] > held["condition"], believed, held)


def _scores(run: Any, job: Job, index: int, listeners: Sequence[Listener]) -> dict[str, Any]:
    scenario, end_s = job.scenario, run["bus"]["t_s"]
    if run["card"]["ending"] == Ending.DIVERGED:
        raise DivergenceError(
            f"{scenario.name} ({job.variant}, seed {scenario.seed}) diverged at {end_s:.2f} s. The vehicle responds "
            f"too fast for a step of {scenario.dt_s:g} s: check its masses, inertias and damping, or raise rate_hz."
        )
    findings: list[Finding] = sorted(
        each for listener in listeners for each in listener.findings[index] if each.t_s <= end_s
    )
    own = KINDS[scenario.vehicle.kind].scores(run, scenario)
    return tracking_scores(run) | own | detection_scores(run, scenario.vehicle, job.faults, findings)
