"""Whether two sets of runs differ by more than chance. Intervals are 95%."""

from typing import Any

import numpy as np
from scipy import special  # scipy.stats takes five times as long to import


def paired_difference(first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    """The means, and Student's interval for the second less the first."""
    differences, interval = second - first, None
    if len(differences) > 1:
        reach = special.stdtrit(len(differences) - 1, 0.975) * _standard_error(differences)
        interval = [float(differences.mean() - reach), float(differences.mean() + reach)]
    samples = {"first": first, "second": second, "difference": differences}
    means = {name: float(each.mean()) if len(each) else None for name, each in samples.items()}
    return means | {"interval": interval, "pairs": len(differences)}


def sign_test(worsening: np.ndarray) -> float:
    """The chance of so many pairs above zero, if above and below are as likely. For yes or no, McNemar's exact test."""
    worse, better = np.sum(worsening > 0), np.sum(worsening < 0)
    return float(special.bdtrc(worse - 1, worse + better, 0.5))


def shift_test(worsening: np.ndarray, margin: float) -> float:
    """The p-value of a mean worsening of more than `margin`.

    Student's test finds a large change in few pairs, and the sign test a steady one among outliers. Taking the
    better of the two doubles the p-value.
    """
    if len(worsening) < 2 or worsening.mean() <= margin:
        return 1.0
    error = _standard_error(worsening)
    student = special.stdtr(len(worsening) - 1, (margin - worsening.mean()) / error) if error else 0.0
    return float(min(2 * student, 2 * sign_test(worsening * (np.abs(worsening) > margin)), 1))


def _standard_error(values: np.ndarray) -> float:
    return values.std(ddof=1) / np.sqrt(len(values))
