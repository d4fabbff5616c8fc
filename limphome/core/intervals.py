"""The confidence interval of a share, such as a pass rate."""

import math
from functools import lru_cache
from statistics import NormalDist


@lru_cache(maxsize=4096)
def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """At 95%. SciPy's takes longer to import than a small sweep takes to run."""
    z = NormalDist().inv_cdf(0.975)
    reach = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    low, high = ((successes + z**2 / 2 + side * reach) / (trials + z**2) for side in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0
