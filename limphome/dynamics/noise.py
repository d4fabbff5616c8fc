"""Random streams. Each noise source of each run has its own, so a run is the same in any batch."""

import hashlib
import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from limphome.core.compiled import Record, inline, record
from limphome.core.records import fill

STREAM = record(state=np.uint64)
WANDER = record("value keep kick", stream=STREAM)

_CELL_BITS = 11
_CELLS = 1 << _CELL_BITS
_QUANTILES = np.array([NormalDist().inv_cdf(cell / _CELLS) for cell in [1, *range(1, _CELLS), _CELLS - 1]])


def stream_key(seed: int, source: str) -> int:
    """The first state of the stream that `source` has in the run with this seed."""
    return int.from_bytes(hashlib.blake2b(f"{seed} {source}".encode(), digest_size=8).digest())


def generator(seed: int, source: str) -> np.random.Generator:
    """A stream for what is drawn once, as a run is set up."""
    return np.random.default_rng(stream_key(seed, source))


def model_errors(seed: int, spread: float) -> Callable[[], float]:
    """Each call gives the next coefficient's ratio to the file's, within 1 ± `spread`."""
    return iter(generator(seed, "model error").uniform(1 - spread, 1 + spread, 128).tolist()).__next__


def start_wander(wander: Record, deviation: float, lag_s: float, dt_s: float, key: int) -> None:
    """Set up a first-order Gauss-Markov process that starts at zero."""
    keep = math.exp(-dt_s / lag_s)
    fill(wander, keep=keep, kick=deviation * math.sqrt(1 - keep**2), stream=(key,))


@inline
def advance_wander(wander: Record) -> float:
    if wander.kick > 0:
        wander.value = wander.keep * wander.value + wander.kick * normal(wander.stream)
    return wander.value


@inline
def normal(stream: Record) -> float:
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
