"""Both vibration methods on real recordings of a drone's propeller, tested on runs not trained on.

    python benchmarks/real_vibration.py [--methods orders lstm-ae]

The recordings are github.com/ThisIsSzimon/STM32-Time-Frequency-Analysis (MIT), in ../shared/data/propeller.
Runs 1 and 2 of each speed are trained on, and the methods were designed on them. Run 3 and the 3200 Hz runs
are the test, and no choice was based on them. The detectors are not given the `rpm` column. It only times the alarms,
from when it reaches 95% of the run's speed.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from trials import DATA

from limphome.cli.printing import print_table
from limphome.detectors import Detection, detect_in, fit
from limphome.recordings import Recording, read

PROPELLER = DATA / "propeller"
HEALTHY = ("healthy-a", "healthy-b", "healthy-c")
DAMAGED = ("damaged-a", "holed-b", "unbalanced-b")
TRAINING_RUNS, TEST_RUNS = "*-[12].csv.gz", "*-3*.csv.gz"

# Trained on, at these throttles, tested as healthy, tested as damaged.
PAIRS = [(HEALTHY[:1], DAMAGED[:1]), (HEALTHY[1:2], DAMAGED[1:])]
CASES = {
    "seen in training": [(healthy, "", healthy, damaged) for healthy, damaged in [*PAIRS, (HEALTHY, DAMAGED)]],
    "seen at 30% throttle alone": [
        (healthy, "pwm30", healthy, damaged) for healthy, damaged in [*PAIRS, (HEALTHY[2:], ())]
    ],
    "never seen in training": [
        (tuple(each for each in HEALTHY if each != new), "", (new,), DAMAGED) for new in HEALTHY
    ],
}


@cache
def recordings(folders: tuple[str, ...], runs: str) -> list[Recording]:
    return [read(path) for folder in folders for path in sorted((PROPELLER / folder).glob(runs))]


def delay_s(recording: Recording, detection: Detection) -> str:
    name, rpm = Path(detection.source).relative_to(PROPELLER).as_posix().partition(".")[0], recording.channel("rpm")
    steady_s = rpm.t_s[np.argmax(rpm.values > 0.95 * np.quantile(rpm.values, 0.7))]
    return f"{name} " + (f"{detection.alarms[0].t_s - steady_s:.2f}" if detection.alarms else "missed")


def figures(healthy: list[Detection], damaged: list[Detection]) -> list[str]:
    """AUROC is over every decision that has a score: five a second while the shaft runs steadily."""
    scores = [np.concatenate([[], *(each.scores[0] for each in group)]) for group in (healthy, damaged)]
    judged = [each[~np.isnan(each)] for each in scores]
    labels = np.repeat([0, 1], list(map(len, judged)))
    return [
        f"{roc_auc_score(labels, np.concatenate(judged)):.3f}" if damaged else "",
        *(f"{sum(bool(each.alarms) for each in group)} of {len(group)}" for group in (healthy, damaged)),
        str(sum(bool(each.summary()["unjudged_parts"]) for each in healthy + damaged)),
        f"{judged[0].max():.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["orders", "lstm-ae"])
    header = ["Trained on", "Healthy", "AUROC", "Healthy alarmed", "Damaged alarmed", "Not judged", "Healthy peak"]
    for method in parser.parse_args().methods:
        for title, cases in CASES.items():
            rows, delays = [], []
            for trained_on, throttle, healthy, damaged in cases:
                if throttle and method != "orders":  # no other carries what it learnt to other speeds
                    continue
                detector = fit(method, recordings(trained_on, throttle + TRAINING_RUNS), channels=["X", "Y", "Z"])
                tested = [recordings(group, TEST_RUNS) for group in (healthy, damaged)]
                found = [[detect_in(detector, each) for each in group] for group in tested]
                names = [", ".join(each.removeprefix("healthy-") for each in group) for group in (trained_on, healthy)]
                rows.append(names + figures(*found))
                delays += map(delay_s, tested[1], found[1]) if len(trained_on) == 1 else ()
            if rows:
                print(f"\n{method}, with the healthy propeller {title}\n")
                print_table(header, rows)
                print(*delays, sep="\n")


if __name__ == "__main__":
    main()
