"""The scrambled Sobol sequence, which covers a space evenly however early it is cut.

The points are those of `scipy.stats.qmc.Sobol`, which takes longer to import than a small sweep takes to run, and
reaches a later point only by way of all before it.
"""

import warnings

import numpy as np

BITS = 30
# Joe and Kuo (2008): each axis's primitive polynomial, and its first direction numbers.
_AXES = (
    (1, (1,) * BITS),
    (3, (1,)),
    (7, (1, 3)),
    (11, (1, 3, 1)),
    (13, (1, 1, 1)),
    (19, (1, 1, 3, 3)),
    (25, (1, 3, 5, 13)),
    (37, (1, 1, 5, 5, 17)),
    (41, (1, 1, 5, 5, 5)),
    (47, (1, 1, 7, 11, 19)),
    (55, (1, 1, 5, 1, 1)),
    (59, (1, 1, 1, 3, 11)),
    (61, (1, 3, 5, 5, 31)),
)


def sobol(axes: int, first: int, count: int, seed: int) -> np.ndarray:
    """(count, axes) shares from 0 to 1. Each number is a vector of bits, the highest first."""
    if not 0 < axes <= len(_AXES):
        return _by_scipy(axes, first, count, seed) if axes else np.empty((count, 0))
    random, places = np.random.default_rng(seed), np.arange(BITS)
    shifts = random.integers(2, size=(axes, BITS), dtype=np.uint32)[:, ::-1]
    scrambles = np.tril(random.integers(2, size=(axes, BITS, BITS), dtype=np.uint32), -1) + np.eye(BITS)
    directions = np.array([_directions(*each) for each in _AXES[:axes]])[:, None] >> places[::-1, None] & 1
    numbers = np.arange(first, first + count)
    gray_codes = (numbers ^ numbers >> 1) >> places[:, None] & 1
    bits = (scrambles @ directions @ gray_codes + shifts[..., None]) % 2
    return (0.5 ** (places + 1) @ bits).T


def _directions(polynomial: int, start: tuple[int, ...]) -> list[int]:
    """By the recurrence of Bratley and Fox (1988)."""
    numbers, degree = list(start), polynomial.bit_length() - 1
    while len(numbers) < BITS:
        number = numbers[-degree]
        for back in range(1, degree + 1):
            number ^= (polynomial >> degree - back & 1) * numbers[-back] << back
        numbers.append(number)
    return [number << BITS - 1 - place for place, number in enumerate(numbers)]


def _by_scipy(axes: int, first: int, count: int, seed: int) -> np.ndarray:
    from scipy.stats import qmc

    sequence = qmc.Sobol(axes, seed=seed)
    with warnings.catch_warnings(action="ignore"):  # it prefers powers of two
        return (sequence.fast_forward(first) if first else sequence).random(count)
