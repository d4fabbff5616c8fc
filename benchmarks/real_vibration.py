"""Both vibration methods on real recordings of a drone's propeller, tested on runs not trained on.

    python benchmarks/real_vibration.py [--methods orders lstm-ae]

The recordings are github.com/ThisIsSzimon/STM32-Time-Frequency-Analysis (MIT), in ../shared/data/propeller.
Runs 1 and 2 of each speed are trained on, and the methods were designed on them. Run 3 and the 3200 Hz runs
are the test, and no choice was based on them.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from limphome.cli.printing import print_table
from limphome.detectors import Detection, Detector, detect_in, fit
from limphome.recordings import read_all

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "propeller"
HEALTHY = ("healthy-a", "healthy-b", "healthy-c")
DAMAGED = ("damaged-a", "holed-b", "unbalanced-b")
TRAINING_RUNS, TEST_RUNS = "*-[12].csv.gz", "*-3*.csv.gz"

# Trained on, tested as healthy, tested as damaged.
SEEN = [(HEALTHY[:1], HEALTHY[:1], DAMAGED[:1]), (HEALTHY[1:2], HEALTHY[1:2], DAMAGED[1:]), (HEALTHY, HEALTHY, DAMAGED)]
UNSEEN = [(tuple(each for each in HEALTHY if each != new), (new,), DAMAGED) for new in HEALTHY]


def files(folders: tuple[str, ...], runs: str) -> list[Path]:
    return [path for folder in folders for path in sorted((DATA / folder).glob(runs))]


def detections(detector: Detector, folders: tuple[str, ...]) -> list[Detection]:
    return [detect_in(detector, each) for each in read_all(files(folders, TEST_RUNS))]


def figures(healthy: list[Detection], damaged: list[Detection]) -> list[str]:
    """AUROC is over every decision that has a score: five a second while the shaft runs steadily."""
    scores = [np.concatenate([each.scores[0] for each in group]) for group in (healthy, damaged)]
    judged = [each[~np.isnan(each)] for each in scores]
    auroc = roc_auc_score(np.repeat([0, 1], list(map(len, judged))), np.concatenate(judged))
    alarmed = [f"{sum(bool(each.alarms) for each in group)} of {len(group)}" for group in (healthy, damaged)]
    share = sum(map(len, judged)) / sum(map(len, scores))
    missed = [Path(each.source).relative_to(DATA).as_posix().partition(".")[0] for each in damaged if not each.alarms]
    return [
        f"{auroc:.4f}",
        *alarmed,
        f"{judged[0].max():.2f}",
        f"{share:.0%}",
        " ".join(missed) if len(missed) < 7 else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methods", nargs="+", default=["orders", "lstm-ae"])
    header = [
        "Trained on",
        "Healthy",
        "AUROC",
        "Healthy alarmed",
        "Damaged alarmed",
        "Healthy peak",
        "Judged",
        "Missed",
    ]
    for method in parser.parse_args().methods:
        for title, cases in (("seen in training", SEEN), ("never seen in training", UNSEEN)):
            rows = []
            for trained_on, healthy, damaged in cases:
                detector = fit(method, read_all(files(trained_on, TRAINING_RUNS)))
                names = [", ".join(each.removeprefix("healthy-") for each in group) for group in (trained_on, healthy)]
                rows.append(names + figures(detections(detector, healthy), detections(detector, damaged)))
            print(f"\n{method}, with the healthy propeller {title}\n")
            print_table(header, rows)


if __name__ == "__main__":
    main()
