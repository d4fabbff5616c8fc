"""The closed loop over a batch of runs: compiled ticks, with the detectors heard ten times a second."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from limphome.core.errors import DivergenceError
from limphome.core.records import fill
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kernel import WHOLE_TICK
from limphome.simulation.kinds import KINDS
from limphome.simulation.monitors import Listener, Span
from limphome.simulation.scorecard import Ending
from limphome.simulation.scores import detection_scores, tracking_scores
from limphome.simulation.trace_buffer import Tape

LISTENING_SPAN_S = 0.1
UNWATCHED_SPAN_TICKS = 500


class Loop:
    """Jobs that share one layout of parts and one rate, all watched by the same listeners.

    Call `advance` and then `listen` until no run goes on. Another controller or clock does the same, but
    advances a tick or a stage at a time, and reads and writes `runs` in between.
    """

    def __init__(self, jobs: Sequence[Job], listeners: Sequence[Listener], options: RunOptions) -> None:
        self.jobs, self.listeners, self._options = jobs, listeners, options
        self.scenario, self.kind = jobs[0].scenario, KINDS[jobs[0].scenario.vehicle.kind]
        self.runs = np.zeros(len(jobs), self.kind.run_record)
        routes = {id(job.scenario.route): job.scenario.route.legs for job in jobs}  # the runs of a sweep share one
        self.legs = np.concatenate(list(routes.values()))
        first_legs = dict(zip(routes, accumulate(map(len, routes.values()), initial=0), strict=False))
        for run, job in zip(self.runs, jobs, strict=True):
            self._set_up(run, job, first_legs[id(job.scenario.route)])
        heard = [name for listener in listeners for name in listener.channels]
        self.tape = Tape(self.runs, jobs, heard, options.trace, options.vibration)
        self._errors: dict[int, str] = {}
        self._longest_s, self._ticks = max(job.scenario.duration_s for job in jobs), 0

    @property
    def span_ticks(self) -> int:
        return round(LISTENING_SPAN_S * self.scenario.rate_hz) if self.listeners else UNWATCHED_SPAN_TICKS

    def advance(self, taped: np.ndarray, stages: int = WHOLE_TICK) -> int:
        """Run these stages for as many ticks as `taped`, from `tape.blank`, holds. Returns how many runs go on."""
        return self.kind.advance(self.runs, self.legs, self.tape.words, self.tape.taps, taped, stages)

    def listen(self, taped: np.ndarray) -> None:
        """Let every listener hear these ticks. Where any has changed its mind, the gravest belief stands."""
        first, self._ticks, rate_hz = self._ticks, self._ticks + taped.shape[2], self.scenario.rate_hz
        span = Span(first / rate_hz, self._ticks / rate_hz, self.tape.play(taped))
        changes = [listener.hear(span) for listener in self.listeners]
        for run, error in [each for listener in self.listeners for each in listener.failures.items()]:
            self.fail(run, error)
        if any(changes):
            health = self.runs["health"]
            health[...] = 0
            for listener in self.listeners:
                held, believed = health[:, listener.slots], listener.health
                health[:, listener.slots] = np.where(believed["condition"] > held["condition"], believed, held)
        self._options.advance(taped.shape[2] / rate_hz / self._longest_s)

    def fail(self, run: int, error: str) -> None:
        """End a run for a fault in the user's code."""
        if self.runs["card"]["ending"][run] == Ending.RUNNING:
            self.runs["card"]["ending"][run] = Ending.FAILED
            self._errors[run] = f"At {self.runs['bus']['t_s'][run]:g} s {error}".strip()

    def outcomes(self) -> list[Outcome]:
        self._options.advance(1 - self._ticks / self.scenario.rate_hz / self._longest_s)
        return [
            self._outcome(index, run, job) for index, (run, job) in enumerate(zip(self.runs, self.jobs, strict=True))
        ]

    def _set_up(self, run: Any, job: Job, first_leg: int) -> None:
        scenario, route, card = job.scenario, job.scenario.route, run["card"]
        fill(run, rate_hz=scenario.rate_hz, is_oracle=job.variant == "oracle", first_leg=first_leg)
        fill(
            card, from_s=scenario.first_onset_s, duration_s=scenario.duration_s, arrival_radius_m=route.arrival_radius_m
        )
        run["bus"]["dt_s"], card["progress"]["last_leg"] = scenario.dt_s, len(route.legs) - 1
        self.kind.set_up(run, scenario, job.faults)

    def _outcome(self, index: int, run: Any, job: Job) -> Outcome:
        scenario, end_s = job.scenario, run["bus"]["t_s"]
        if run["card"]["ending"] == Ending.DIVERGED:
            raise DivergenceError(
                f"{scenario.name} ({job.variant}, seed {scenario.seed}) diverged at {end_s:.2f} s. The vehicle "
                f"responds too fast for a step of {scenario.dt_s:g} s: check its masses, inertias and damping, "
                "or raise rate_hz."
            )
        findings = sorted(each for listener in self.listeners for each in listener.findings[index] if each.t_s <= end_s)
        scores = tracking_scores(run) | self.kind.scores(run, scenario)
        scores |= detection_scores(run, scenario.vehicle, job.faults, findings) | {"error": self._errors.get(index)}
        traces = [trace for listener in self.listeners for trace in listener.score_traces(index, end_s)]
        outcome = Outcome(scores, self.tape.trace(index, run["tick"]), self.tape.vibration(index, run["tick"]), traces)
        for listener in self.listeners if self._options.vibration else ():
            outcome.played |= listener.feed.played(index, end_s)
        return outcome


def simulate(jobs: Sequence[Job], listeners: Sequence[Listener], options: RunOptions) -> list[Outcome]:
    """Run the jobs under our own autopilot, as fast as they will go."""
    loop, running = Loop(jobs, listeners, options), len(jobs)
    while running:
        taped = loop.tape.blank(loop.span_ticks)
        running = loop.advance(taped)
        loop.listen(taped)
    return loop.outcomes()
