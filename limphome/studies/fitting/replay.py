"""Running stretches through a vehicle's physics: filtered, corrected by a filter's gains, or left to itself."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from loky import cpu_count
from scipy.signal import lfilter

from limphome.dynamics.bus import Bus
from limphome.dynamics.parts import Vehicle
from limphome.studies.fitting.commands import commands_from
from limphome.studies.fitting.kalman import Gains, Linearisation, noise_evidence
from limphome.studies.fitting.kinds.kind import fitting_of
from limphome.studies.fitting.noise import Evidence, FilterNoise
from limphome.studies.fitting.replay_kernel import NOWHERE, TICKS_PER_STEP, Drive, Layout, Replayed, Samples, Uncertain
from limphome.studies.fitting.stretches import LogStretch

LONGEST_LEAD_S = 10.0
ACTIVITY_LAG_STEPS, JUMP_LAG_STEPS = 10, 2
Result = TypeVar("Result")

_NO_SAMPLES = Samples(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
_NO_ROWS = np.zeros((0, 0))
_NO_GAINS = Gains(np.zeros(0), *[np.zeros((0, 0), np.float32)] * 2)
_CERTAIN = Uncertain(_NO_ROWS, _NO_ROWS, np.zeros(0), Linearisation(np.zeros((0, 0, 0)), _NO_ROWS, _NO_ROWS))


def in_parallel(function: Callable[..., Result], items: Iterable[Any]) -> list[Result]:
    """On threads, since the kernels release the interpreter."""
    with ThreadPoolExecutor(min(cpu_count(), 8)) as pool:
        return list(pool.map(function, items))


@dataclass(frozen=True)
class Candidate:
    """A vehicle, with what has been worked out for replaying it."""

    vehicle: Vehicle
    latency_ticks: np.ndarray  # of each output
    plants: dict[float, np.ndarray] = field(default_factory=dict)  # by the height of the ground


class Filtered(NamedTuple):
    """A Kalman filter's pass over a stretch."""

    stretch: LogStretch
    candidate: Candidate
    drive: Drive
    samples: Samples
    gains: Gains
    innovations: np.ndarray
    states: np.ndarray  # at the start of each step, from the samples before it
    evidence: Evidence

    @property
    def sample_steps(self) -> np.ndarray:
        return np.repeat(np.arange(self.stretch.steps), np.diff(self.samples.firsts))


class Replayer:
    """For vehicles with the parts of this one."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.kind = kind = fitting_of(vehicle)
        plants: Any = kind.plant.zeros(1)
        self.tick_s = kind.tick_s(vehicle)
        self.step_s = TICKS_PER_STEP * self.tick_s
        self.states, self.outputs = kind.states(plants, vehicle), kind.outputs(plants, vehicle)
        settling_s = max(
            4 * each.lag_s + each.delay_s + (each.high - each.low) / each.max_rate for each in vehicle.actuators
        )
        self._lead = math.ceil(min(settling_s + 0.5, LONGEST_LEAD_S) / self.step_s)
        self._lasts = np.array([each.rate_of is None for each in self.states])  # a forecast has only the equations
        places = {each.name: index for index, each in enumerate(self.states)}

        def words(fields: Iterable[np.ndarray | None]) -> np.ndarray:
            offsets = [NOWHERE if each is None else (each.ctypes.data - plants.ctypes.data) // 8 for each in fields]
            return np.array(offsets, np.int64)

        channels = {each.channel: index for index, each in enumerate(self.outputs)}
        pushes = [
            (index, *words([each.rate_of]), channels.get(each.felt_by, NOWHERE))
            for index, each in enumerate(self.states)
            if each.rate_of is not None
        ]
        self._layout = Layout(
            state_words=words(each.field for each in self.states),
            state_is_angle=np.array([each.is_angle for each in self.states]),
            decay=np.exp([-self.step_s / each.lag_s for each in self.states]),
            output_words=words(each.field for each in self.outputs),
            output_is_angle=np.array([each.is_angle for each in self.outputs]),
            bias_states=np.array([places.get(f"{each.channel}.bias", NOWHERE) for each in self.outputs]),
            scale_states=np.array([places.get(f"{each.channel}.scale", NOWHERE) for each in self.outputs]),
            swing_states=np.array([places.get(f"{each.channel}.deviation_cos", NOWHERE) for each in self.outputs]),
            pushes=np.array(pushes, np.int64).reshape(-1, 3),
            input_words=words(kind.wind(plants)),
        )

    def candidate(self, vehicle: Vehicle) -> Candidate:
        sensors = vehicle.sensors  # type: ignore[attr-defined]
        latencies_s = np.array([getattr(sensors, f"{each.sensor}_latency_s", 0.0) for each in self.outputs])
        return Candidate(vehicle, latencies_s / self.tick_s - [each.lead_ticks for each in self.outputs])

    def filter(
        self, candidate: Candidate, stretch: LogStretch, noise: FilterNoise, earlier: Filtered | None = None
    ) -> Filtered:
        """After an `earlier` pass, the sensors' errors are taken as known from the start, at what that found."""
        samples, counts = self._samples(candidate, stretch)
        steps, states, count = stretch.steps, len(self.states), len(counts)
        commands = commands_from(stretch.logged, stretch.sources, candidate.vehicle, candidate.vehicle.fit)
        start = np.array([[stretch.first_state.get(each.name, 0.0) for each in self.states]])
        if earlier:
            is_sensor = np.array([each.field is None and each.is_per_log for each in self.states])
            start, noise = (
                np.where(is_sensor, earlier.states[-1:], start),
                noise._replace(first=noise.first * ~is_sensor),
            )
        wind_mps = np.ascontiguousarray(stretch.wind_mps[:, : len(self._layout.input_words)])
        drive = Drive(commands, wind_mps, np.array([[0, steps]]), start, self._lead)
        causes = _causes(commands, candidate.vehicle) * self.step_s * noise.roughness.get(stretch.log, 1.0)
        floors = np.array([each.floor for each in self.outputs])[samples.output]
        linear = Linearisation(np.empty((steps, states, states)), *np.empty((2, count, states)))
        sample_noise = noise.samples[samples.output] / counts + floors**2
        uncertain = Uncertain(np.diag(noise.first), causes @ noise.states, sample_noise, linear)
        gains = Gains(np.empty(count), *(np.empty((count, width), np.float32) for width in (len(self.outputs), states)))
        out = Replayed(np.empty(count), np.empty((steps, states)), _NO_ROWS)
        self._run(candidate, stretch, 1 + states, drive, samples, gains, uncertain, out)
        of_states, of_samples = noise_evidence(linear, out.innovations, samples.firsts)
        of_samples /= gains.deviation**2 * counts
        evidence = Evidence(
            first=of_states[:, 0].copy(),
            states=causes[:-1].T @ of_states[:, 1:],
            samples=np.array([np.bincount(samples.output, each, len(self.outputs)) for each in of_samples]),
        )
        return Filtered(stretch, candidate, drive, samples, gains, out.innovations, out.states, evidence)

    def refiltered(self, candidate: Candidate, filtered: Filtered, with_states: bool = True) -> Filtered:
        """The innovations and states of another vehicle, under the same gains."""
        samples, later = filtered.samples, candidate.latency_ticks - filtered.candidate.latency_ticks
        if later.any():
            samples = samples._replace(age_ticks=samples.age_ticks + later[samples.output])
        out = Replayed(
            np.empty(len(samples.value)), np.empty_like(filtered.states) if with_states else _NO_ROWS, _NO_ROWS
        )
        self._run(candidate, filtered.stretch, 1, _drive(candidate, filtered), samples, filtered.gains, _CERTAIN, out)
        return filtered._replace(innovations=out.innovations, states=out.states)

    def forecast(self, candidate: Candidate, filtered: Filtered, firsts: np.ndarray, steps: int) -> np.ndarray:
        """(windows, steps, outputs), from the filter's state at each first step and the commands alone."""
        windows = np.column_stack([firsts, firsts + steps])
        drive = _drive(candidate, filtered)._replace(windows=windows, starts=filtered.states[firsts] * self._lasts)
        out = Replayed(np.zeros(0), _NO_ROWS, np.empty((len(firsts) * steps, len(self.outputs))))
        self._run(candidate, filtered.stretch, 1, drive, _NO_SAMPLES, _NO_GAINS, _CERTAIN, out)
        return out.outputs.reshape(len(firsts), steps, len(self.outputs))

    def measured(self, filtered: Filtered) -> np.ndarray:
        """(steps + 1, outputs) at the edges of the steps, with each sensor's latency taken out."""
        stretch, latencies_s = filtered.stretch, filtered.candidate.latency_ticks * self.tick_s
        measured = np.full((stretch.steps + 1, len(self.outputs)), np.nan)
        for index, each in enumerate(self.outputs):
            if each.channel in stretch.readings:
                measured[:, index] = stretch.readings[each.channel].at(stretch.times_s + latencies_s[index])
        return measured

    def _samples(self, candidate: Candidate, stretch: LogStretch) -> tuple[Samples, np.ndarray]:
        """At most one of each output in a step, and how many readings each is the mean of."""
        columns = []
        for index, output in enumerate(self.outputs):
            if readings := stretch.readings.get(output.channel):
                start_s = stretch.times_s[0] + candidate.latency_ticks[index] * self.tick_s
                apart = round(output.least_step_s / self.step_s)
                (t_s, values), counts = readings.binned(start_s, max(apart, 1) * self.step_s, first_only=apart > 1)
                at = (t_s - start_s) / self.step_s
                steps = np.ceil(at - 1e-6) - 1
                rows = np.array([steps, np.full(len(t_s), index), values, (steps + 1 - at) * TICKS_PER_STEP, counts])
                columns.append(rows[:, (steps >= 0) & (steps < stretch.steps) & (np.diff(steps, prepend=-2) > 0)])
        table = np.hstack(columns)
        steps, outputs, values, ages, counts = table.take(np.argsort(table[0], kind="stable"), axis=1)
        return Samples(
            np.searchsorted(steps, np.arange(stretch.steps + 1)), outputs.astype(np.int64), values, ages
        ), counts

    def _run(self, candidate: Candidate, stretch: LogStretch, copies: int, *arguments: Any) -> None:
        if stretch.ground_m not in candidate.plants:
            plant: Any = self.kind.plant.zeros(1)
            self.kind.set_up(plant[0], candidate.vehicle, self.tick_s, stretch.ground_m)
            candidate.plants[stretch.ground_m] = plant.view(np.float64)
        words, buses = np.tile(candidate.plants[stretch.ground_m], (copies, 1)), Bus.zeros(1)
        buses["dt_s"] = self.tick_s
        self.kind.replay(words.view(self.kind.plant.dtype)[:, 0], words, buses, self._layout, *arguments)


def _drive(candidate: Candidate, filtered: Filtered) -> Drive:
    vehicle, stretch = candidate.vehicle, filtered.stretch
    if vehicle.fit == filtered.candidate.vehicle.fit:
        return filtered.drive
    return filtered.drive._replace(commands=commands_from(stretch.logged, stretch.sources, vehicle, vehicle.fit))


def _causes(commands: np.ndarray, vehicle: Vehicle) -> np.ndarray:
    """(steps, causes) of a model's errors: time itself, large forces, and commands that jump between samples."""
    shares = commands[::TICKS_PER_STEP] / [each.high for each in vehicle.actuators]
    is_thrust = np.array([each.role == "thruster" for each in vehicle.actuators])
    efforts = np.mean((shares - np.median(shares, axis=0) * ~is_thrust) ** 2, axis=1)
    jumps = np.sum(np.diff(shares, axis=0, append=shares[-1:]) ** 2, axis=1)
    return np.column_stack(
        [
            np.ones(len(shares)),
            lfilter([0, 1 / ACTIVITY_LAG_STEPS], [1, 1 / ACTIVITY_LAG_STEPS - 1], efforts),
            lfilter([1.0], [1, 1 / JUMP_LAG_STEPS - 1], jumps),
        ]
    )
