"""The compiled replay: logged commands through the simulator's own `step` and `sense`, corrected by logged samples.

It knows a plant only as a row of floats, of which a `Layout` says where the states and the outputs are.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.maths import wrap
from limphome.studies.fitting.kalman import Gains, Linearisation, explained, propagate, weigh

TICKS_PER_STEP = 2  # so that a sample can be predicted at its own time, along the line through both
NOWHERE = -1
NUDGE = 1e-5  # of a state, for its derivatives


class Layout(NamedTuple):
    state_words: np.ndarray  # NOWHERE for a state that the plant does not hold, such as a sensor's bias
    state_is_angle: np.ndarray
    decay: np.ndarray  # the share of each state that a step leaves
    output_words: np.ndarray
    output_is_angle: np.ndarray
    bias_states: np.ndarray  # for each output, or NOWHERE
    scale_states: np.ndarray
    swing_states: np.ndarray  # the first of two, for an error that goes as the cosine and the sine of the output
    pushes: np.ndarray  # a row for each unexplained acceleration: its state, the word that it changes, and its output
    input_words: np.ndarray  # what a log may measure and the plant is told, such as the wind


class Drive(NamedTuple):
    """Each window starts from its state, after `lead` steps in which only the actuators move."""

    commands: np.ndarray  # (ticks, actuators)
    inputs: np.ndarray  # (steps, inputs), NaN where not measured
    windows: np.ndarray  # (windows, 2): the first step, and the one past the last
    starts: np.ndarray  # (windows, states)
    lead: int


class Samples(NamedTuple):
    """In the order of their steps."""

    firsts: np.ndarray  # each step's first sample, and then their number
    output: np.ndarray
    value: np.ndarray
    age_ticks: np.ndarray  # how long before the end of its step each was true


class Uncertain(NamedTuple):
    """What a filter needs, and a replay with known gains does not."""

    covariance: np.ndarray
    state_noise: np.ndarray  # (steps, states): the variance that each step adds
    sample_noise: np.ndarray  # the variance of each sample
    linear: Linearisation


class Replayed(NamedTuple):
    """The last two have a row for each step of each window, or none if they are not wanted."""

    innovations: np.ndarray  # whitened
    states: np.ndarray  # at the step's start
    outputs: np.ndarray  # at its end


def compile_replay(sense: Callable[..., None], step: Callable[..., None]) -> Callable[..., None]:
    @kernel
    def replay(
        plants: Any,
        words: np.ndarray,
        buses: Any,
        layout: Layout,
        drive: Drive,
        samples: Samples,
        gains: Gains,
        uncertain: Uncertain,
        out: Replayed,
    ) -> None:
        """One plant replays with the gains that it is given. With a further plant for each state, it finds them."""
        bus, count, row = buses[0], len(layout.state_words), 0
        state, moved, scratch = np.empty(count), np.empty((len(plants), count)), np.empty((count, count))
        outputs = np.empty((len(plants), TICKS_PER_STEP, len(layout.output_words)))
        for window in range(len(drive.windows)):
            _copy(drive.starts[window], state)
            for at in range(drive.windows[window, 0] - drive.lead, drive.windows[window, 1]):
                start_s = bus.t_s
                for copy in range(len(plants)):
                    _copy(state, moved[copy])
                    if copy:
                        moved[copy, copy - 1] += NUDGE
                    _place(words[copy], layout, moved[copy], drive.inputs[max(at, 0)])
                    for tick in range(TICKS_PER_STEP):
                        bus.t_s = start_s + (tick + 1) * bus.dt_s
                        _copy(drive.commands[max(TICKS_PER_STEP * at + tick, 0)], bus.command)
                        step(plants[copy], bus)
                        _push(words[copy], layout, moved[copy], bus.dt_s)
                        sense(plants[copy], bus)
                        _read_outputs(words[copy], layout, moved[copy], outputs[copy, tick])
                    _read_state(words[copy], layout, moved[copy])
                if at < drive.windows[window, 0]:
                    continue
                if len(out.states):
                    _copy(state, out.states[row])
                if len(out.outputs):
                    _copy(outputs[0, -1], out.outputs[row])
                _copy(moved[0], state)
                if len(samples.value):
                    _correct(layout, samples, gains, uncertain, out.innovations, at, moved, outputs, state, scratch)
                row += 1

    return replay


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inline
def _difference(value: float, other: float, is_angle: bool) -> float:
    return wrap(value - other) if is_angle else value - other


@inline
def _place(words: np.ndarray, layout: Layout, state: np.ndarray, inputs: np.ndarray) -> None:
    for index in range(len(state)):
        if layout.state_words[index] != NOWHERE:
            words[layout.state_words[index]] = state[index]
    for index in range(len(inputs)):
        if not math.isnan(inputs[index]):
            words[layout.input_words[index]] = inputs[index]


@inline
def _push(words: np.ndarray, layout: Layout, state: np.ndarray, dt_s: float) -> None:
    for row in range(len(layout.pushes)):
        words[layout.pushes[row, 1]] += dt_s * state[layout.pushes[row, 0]]


@inline
def _read_state(words: np.ndarray, layout: Layout, state: np.ndarray) -> None:
    for index in range(len(state)):
        word = layout.state_words[index]
        state[index] = layout.decay[index] * (state[index] if word == NOWHERE else words[word])


@inline
def _read_outputs(words: np.ndarray, layout: Layout, state: np.ndarray, outputs: np.ndarray) -> None:
    for index in range(len(outputs)):
        bias, scale, swing = layout.bias_states[index], layout.scale_states[index], layout.swing_states[index]
        value = words[layout.output_words[index]] * (1.0 if scale == NOWHERE else 1 + state[scale])
        if swing != NOWHERE:
            value += state[swing] * math.cos(value) + state[swing + 1] * math.sin(value)
        outputs[index] = value if bias == NOWHERE else value + state[bias]
    for row in range(len(layout.pushes)):
        if layout.pushes[row, 2] != NOWHERE:
            outputs[layout.pushes[row, 2]] += state[layout.pushes[row, 0]]


@inline
def _predicted(layout: Layout, samples: Samples, sample: int, outputs: np.ndarray) -> float:
    output = samples.output[sample]
    rise = _difference(outputs[-1, output], outputs[-2, output], layout.output_is_angle[output])
    return outputs[-1, output] - samples.age_ticks[sample] * rise


@inline
def _correct(
    layout: Layout,
    samples: Samples,
    gains: Gains,
    uncertain: Uncertain,
    innovations: np.ndarray,
    at: int,
    moved: np.ndarray,
    outputs: np.ndarray,
    state: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Correct the state at the end of a step by the step's samples."""
    linear, first, nudged = uncertain.linear, samples.firsts[at], len(moved) - 1
    for column in range(nudged):
        for row in range(nudged):
            change = _difference(moved[column + 1, row], moved[0, row], layout.state_is_angle[row])
            linear.transition[at, row, column] = change / NUDGE
    for sample in range(first, samples.firsts[at + 1]):
        is_angle = layout.output_is_angle[samples.output[sample]]
        predicted = _predicted(layout, samples, sample, outputs[0])
        error = _difference(samples.value[sample], predicted, is_angle)
        if nudged:
            for column in range(nudged):
                change = _difference(_predicted(layout, samples, sample, outputs[column + 1]), predicted, is_angle)
                linear.sensitivity[sample, column] = change / NUDGE
            variance = uncertain.sample_noise[sample]
            weigh(uncertain.covariance, linear, gains, innovations, at, first, sample, error, variance)
        innovation = (error - explained(gains, innovations, first, sample)) / gains.deviation[sample]
        innovations[sample], correction = innovation, gains.correction[sample]
        for index in range(len(state)):
            state[index] += correction[index] * innovation
    if nudged:
        propagate(uncertain.covariance, linear.transition[at], uncertain.state_noise[at], scratch)
