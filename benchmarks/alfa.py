"""Held-out figures on the ALFA flights: by fault, and how far they depend on the folds and on the sampling clock.

python benchmarks/alfa.py [FOLDER]
"""

import sys
from collections import defaultdict

import numpy as np
from trials import DATA

import limphome
from limphome.cli.printing import print_table
from limphome.detectors.evaluation import Evaluation, Trial, cross_validate

ALFA = DATA / "alfa"


def cells(trials: list[Trial]) -> list[str]:
    delays_s = [each.delay_s for each in trials if each.outcome == "detected"]
    right = f"{sum(each.is_right for each in trials)} of {len(trials)}"
    return [right, f"{np.mean(delays_s):.2f}" if delays_s else "-"]


def by_fault(evaluation: Evaluation) -> dict[str, list[Trial]]:
    found = defaultdict(list)
    for trial in evaluation.trials:
        found["ailerons" if "aileron" in trial.labelled else trial.labelled].append(trial)
    return found


def main() -> None:
    flights = limphome.read_all(sys.argv[1] if len(sys.argv) > 1 else ALFA)
    ours, theirs = (by_fault(cross_validate(method, flights)) for method in ("residual", "rls"))
    rows = [[fault, *cells(ours[fault]), *cells(theirs[fault])] for fault in sorted(ours)]
    print_table(["Fault", "residual right", "Delay (s)", "rls right", "Delay (s)"], rows)

    cases = {f"{folds} folds": (flights, {"folds": folds}) for folds in (2, 3, len({each.group for each in flights}))}
    cases |= {f"first {s} s cut": ([each.trim(s) for each in flights], {}) for s in (0.45, 1.0, 10.0)}
    cases |= {f"{rate} false alarms an hour": (flights, {"false_alarms_per_hour": rate}) for rate in (1, 0.05)}
    rows = []
    for name, (recordings, options) in cases.items():
        trials = cross_validate("residual", recordings, **options).trials
        rows.append([name, *cells(trials), *cells([each for each in trials if not each.emergency_route])])
    print_table(["residual with", "Right", "Delay (s)", "No emergency route", "Delay (s)"], rows)


if __name__ == "__main__":
    main()
