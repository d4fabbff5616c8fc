"""Random streams and the filters that colour them.

Each noise source of each run has its own, so a run is the same in any batch.
"""

import hashlib
import math
from collections.abc import Callable
from itertools import repeat
from statistics import NormalDist

import numpy as np

from limphome.core.compiled import inline
from limphome.core.records import Record, fill

_CELL_BITS = 11
_CELLS = 1 << _CELL_BITS
_QUANTILES = np.array([NormalDist().inv_cdf(cell / _CELLS) for cell in [1, *range(1, _CELLS), _CELLS - 1]])


class RandomStream(Record):
    state: np.uint64


class GaussMarkov(Record):
    """A first-order Gauss-Markov process: white noise through a lag."""

    value: float
    decay: float  # the share of the value that is left after a step
    noise_gain: float
    stream: RandomStream


class Resonator(Record):
    """The damped oscillator y[k] = a1·y[k-1] - a2·y[k-2] + x[k]."""

    a1: float
    a2: float
    value: float
    last_value: float


def stream_key(seed: int, source: str) -> int:
    """The first state of the stream that `source` has in the run with this seed."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {source}".encode(), digest_size=8).digest())


def generator(seed: int, source: str) -> np.random.Generator:
    """A stream for what is drawn once, as a run is set up."""
    return np.random.default_rng(stream_key(seed, source))


def model_errors(seed: int, spread: float, source: str = "model error") -> Callable[[], float]:
    """Each call gives the next coefficient's ratio to the file's, within 1 ± `spread`."""
    if spread == 0:
        return repeat(1.0).__next__
    return iter(generator(seed, source).uniform(1 - spread, 1 + spread, 128).tolist()).__next__


def set_up_gauss_markov(process: GaussMarkov, deviation: float, lag_s: float, dt_s: float, key: int) -> None:
    """It starts at zero."""
    decay = math.exp(-dt_s / lag_s)
    fill(process, decay=decay, noise_gain=deviation * math.sqrt(1 - decay**2), stream=(key,))


@inline
def advance_gauss_markov(process: GaussMarkov) -> float:
    if process.noise_gain > 0:
        process.value = process.decay * process.value + process.noise_gain * normal(process.stream)
    return process.value


def set_up_resonator(resonator: Resonator, natural_radps: float, damping: float, dt_s: float) -> tuple[float, float]:
    """Returns a1 and a2."""
    radius = math.exp(-damping * natural_radps * dt_s)
    a1, a2 = 2 * radius * math.cos(natural_radps * math.sqrt(1 - damping**2) * dt_s), radius**2
    fill(resonator, a1=a1, a2=a2)
    return a1, a2


@inline
def free_response(resonator: Resonator) -> float:
    """Its next value if nothing forced it."""
    return resonator.a1 * resonator.value - resonator.a2 * resonator.last_value


@inline
def advance_resonator(resonator: Resonator, value: float) -> float:
    resonator.last_value, resonator.value = resonator.value, value
    return value


@inline
def normal(stream: RandomStream) -> float:
    """A standard normal number: SplitMix64 bits through a table of the inverse distribution function."""
    stream.state += np.uint64(0x9E3779B97F4A7C15)
    bits = stream.state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    cell = bits >> np.uint64(64 - _CELL_BITS)
    within = (np.int64((bits >> np.uint64(16)) & np.uint64(0xFFFFFFFF)) + 0.5) / 2.0**32
    low, high = _QUANTILES[cell], _QUANTILES[cell + np.uint64(1)]
    if low == high:  # the outermost cells are the tails, which fall off as exp(-x²/2) / x
        return math.copysign(math.sqrt(low * low - 1.87 * math.log(within)), low)
    return low + within * (high - low)
