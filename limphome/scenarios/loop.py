"""The closed loop over a batch of runs: compiled ticks, with the detectors heard ten times a second."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from limphome.compiled import fill
from limphome.errors import DivergenceError
from limphome.scenarios.jobs import Job, Outcome
from limphome.scenarios.kinds import KINDS
from limphome.scenarios.listening import Listener, Span
from limphome.scenarios.scorecard import Ending
from limphome.scenarios.scores import Finding, detection_scores, tracking_scores
from limphome.scenarios.tape import Tape

LISTENING_SPAN_S = 0.1
UNWATCHED_SPAN_TICKS = 500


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
    runs, all_legs = _set_up(jobs)
    tape = Tape(
        runs, jobs, [name for each in listeners for name in each.channels], keep_trace, keep_vibration
    )
    ticks = round(LISTENING_SPAN_S * scenario.rate_hz) if listeners else UNWATCHED_SPAN_TICKS
    share = ticks * scenario.dt_s / max(job.scenario.duration_s for job in jobs)
    for span in count():
        taped = tape.blank(ticks)
        running = KINDS[scenario.vehicle.kind].advance(runs, all_legs, tape.words, tape.taps, taped)
        start_s, end_s = span * ticks / scenario.rate_hz, (span + 1) * ticks / scenario.rate_hz
        _update_health(runs["health"], listeners, Span(start_s, end_s, tape.play(taped)))
        advance(share if running else 1 - span * share)
        if not running:
            break
    return [
        Outcome(
            _scores(run, job, index, listeners),
            tape.trace(index, run["tick"]),
            tape.vibration(index, run["tick"]),
            [trace for listener in listeners for trace in listener.score_traces(index, run["bus"]["t_s"])],
        )
        for index, (run, job) in enumerate(zip(runs, jobs, strict=True))
    ]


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


def _update_health(health: np.ndarray, listeners: Sequence[Listener], span: Span) -> None:
    """Let every listener hear the span. Where any has changed its mind, the gravest belief stands."""
    changes = [listener.hear(span) for listener in listeners]
    if any(changes):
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
