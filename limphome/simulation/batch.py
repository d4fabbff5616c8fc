"""The state of runs that go through the loop together, and the compiled stages that act on it."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

import numpy as np

from limphome.controllers.guidance import start_route
from limphome.core.compiled import Kernel
from limphome.core.errors import DivergenceError
from limphome.core.records import fill
from limphome.simulation.feeds import Span
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kernel import SCORE
from limphome.simulation.kinds import KINDS
from limphome.simulation.scorecard import Ending
from limphome.simulation.scores import tracking_scores, waypoints_reached
from limphome.simulation.trace_buffer import TraceBuffer

MONITOR_SPAN_S = 0.1
UNMONITORED_SPAN_TICKS = 500


class Batch:
    """Jobs that share one layout of parts and one rate. One run is a batch of one.

    Attributes:
        runs: a record of each run's whole state.
        running: how many of them go on.
        ticks: how many ticks have been scored.
        span_ticks: how many ticks pass between the monitors' updates.
    """

    def __init__(self, jobs: Sequence[Job], options: RunOptions, monitored: Collection[str] = ()) -> None:
        self.jobs, self.options, self.scenario = jobs, options, jobs[0].scenario
        self.kind = KINDS[self.scenario.vehicle.kind]
        self.runs = np.zeros(len(jobs), self.kind.run_state.dtype)
        routes = {id(job.scenario.route): job.scenario.route.legs for job in jobs}  # the runs of a sweep share one
        self.legs = np.concatenate(list(routes.values()))
        first_legs = dict(zip(routes, accumulate(map(len, routes.values()), initial=0), strict=False))
        for run, job in zip(self.runs, jobs, strict=True):
            self._set_up(run, job, first_legs[id(job.scenario.route)])
        self.trace = TraceBuffer(self.runs, jobs, monitored, options.trace, options.vibration)
        self.span_ticks = round(MONITOR_SPAN_S * self.scenario.rate_hz) if monitored else UNMONITORED_SPAN_TICKS
        self.running, self.ticks = len(jobs), 0
        self._buffer, self._filled, self._deferred = self.trace.blank(self.span_ticks), 0, 0
        self._errors: dict[int, str] = {}
        self._longest_s = max(job.scenario.duration_s for job in jobs)

    @cached_property
    def _advance(self) -> Callable[..., int]:
        """The kernel for single ticks of these arrays. Finding it takes 20 ms, and saves a tenth of each tick."""
        arguments = self.runs, self.legs, self.trace.words, self.trace.taps, self._buffer, 0, 0, 0
        return cast(Kernel, self.kind.advance).specialised(*arguments)

    def defer(self, stages: int) -> None:
        """Let these stages wait for the next `run`, so that neighbouring ones cost one call of the kernel."""
        self._deferred |= stages

    def run(self, stages: int = 0, ticks: int = 1, legs: np.ndarray | None = None) -> None:
        """Run the deferred stages and these. Python must call it before it reads what they write."""
        stages, self._deferred, first, trace = stages | self._deferred, 0, self._filled, self.trace
        advance = self._advance if ticks == 1 and legs is None else self.kind.advance
        route = self.legs if legs is None else legs
        self.running = advance(self.runs, route, trace.words, trace.taps, self._buffer, first, first + ticks, stages)
        if stages & SCORE:
            self._filled, self.ticks = first + ticks, self.ticks + ticks

    def take_span(self) -> Span:
        """What the sensors and controllers have put out since the last call."""
        ticks, rate_hz, recorded = self._filled, self.scenario.rate_hz, self._buffer[..., : self._filled]
        self._buffer, self._filled = self.trace.blank(self.span_ticks), 0
        self.options.advance(ticks / rate_hz / self._longest_s)
        return Span((self.ticks - ticks) / rate_hz, self.ticks / rate_hz, self.trace.keep(recorded) if ticks else [])

    def fail(self, run: int, error: str) -> None:
        """End a run for a fault in the user's code."""
        if self.runs["card"]["ending"][run] == Ending.RUNNING:
            self.runs["card"]["ending"][run] = Ending.FAILED
            self._errors[run] = f"At {self.runs['bus']['t_s'][run]:g} s {error}".strip()

    def interrupt(self) -> None:
        """End every run where it is."""
        endings, self.running = self.runs["card"]["ending"], 0
        endings[endings == Ending.RUNNING] = Ending.INTERRUPTED

    def outcomes(self) -> list[Outcome]:
        self.options.advance(1 - self.ticks / self.scenario.rate_hz / self._longest_s)
        return [self._outcome(index, run, self.jobs[index]) for index, run in enumerate(self.runs)]

    def _set_up(self, run: Any, job: Job, first_leg: int) -> None:
        scenario, route, card = job.scenario, job.scenario.route, run["card"]
        fill(run, rate_hz=scenario.rate_hz, is_oracle=job.variant == "oracle", first_leg=first_leg)
        fill(card, from_s=scenario.first_onset_s, duration_s=scenario.duration_s)
        fill(card, arrival_radius_m=route.arrival_radius_m, is_endless=route.is_endless)
        start_route(card["progress"], route.legs)
        card["progress"]["is_lenient"] = True
        run["bus"]["dt_s"] = scenario.dt_s
        scenario.check_route()
        self.kind.set_up(run, scenario, job.faults)

    def _outcome(self, index: int, run: Any, job: Job) -> Outcome:
        scenario, ticks = job.scenario, run["tick"]
        if run["card"]["ending"] == Ending.DIVERGED:
            raise DivergenceError(
                f"{scenario.name} ({job.variant}, seed {scenario.seed}) diverged at {run['bus']['t_s']:.2f} s. The "
                f"vehicle responds too fast for a step of {scenario.dt_s:g} s: check its masses, inertias and damping, "
                "or raise rate_hz."
            )
        scores = tracking_scores(run) | self.kind.scores(run, scenario) | {"error": self._errors.get(index)}
        trace = self.trace.channels(index, ticks)
        reached = waypoints_reached(scenario.route, trace, scores)
        return Outcome(
            scores, trace, self.trace.vibration(index, ticks), reached=reached, tallies=self.trace.tallies(index, ticks)
        )
