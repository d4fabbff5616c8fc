"""The `cae-svdd` paper's experiments on ALFA: Table 4, and the study of window and stride.

The paper does not give its split. Each fault is a data set of its own, and its class shares fit this one: the
healthy windows of its flights are dealt at random, 6:1:3, and the faulty ones 1:3, to validate and to test.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.evaluation import FigureTable, five_metrics
from limphome.detectors.evaluation.table import Cell
from limphome.detectors.flight.monitor import three_sigma
from limphome.detectors.flight.windows import Sampling, Windows, scaled, scaling_of
from limphome.detectors.methods.cae_svdd.novelty import VALIDATION_WINDOWS, Novelty, mean_square, train_residuals
from limphome.detectors.methods.cae_svdd.svdd import Sphere, hinge_svdd, mean_distance, zero_one_svdd
from limphome.detectors.thresholds import for_precision_recall
from limphome.detectors.training import labelled_faulty
from limphome.recordings import Recording

FEATURES = (  # Table 2
    "*_rate_radps",
    "specific_force_*_mps2",
    "magnetic_*_t",
    "velocity_*_mps",
    "mavros/nav_info/airspeed.measured",
    "north_m",
    "east_m",
    "altitude_m",
    "*_command_rad",
    "mavros/nav_info/errors.alt_error",
)
METHODS = ("svdd", "lstm", "ae", "lstm-ae", "cae-svdd")
PUBLISHED_F1 = {  # Table 4, for METHODS, by the faults that a flight's labels name
    "engine dead": (0.9298, 0.9896, 0.9908, 0.9897, 0.9950),
    "rudder stuck_left": (0.9855, 0.9920, 0.9795, 0.9757, 0.9977),
    "rudder stuck_right": (0.9657, 0.9794, 0.9809, 0.9944, 0.9987),
    "elevator stuck": (0.9405, 0.9675, 0.9675, 0.9834, 0.9944),
    "left_aileron stuck": (0.6796, 0.3239, 0.5994, 0.6145, 0.9377),
    "right_aileron stuck": (0.7378, 0.6936, 0.7297, 0.8012, 0.9647),
    "left_aileron stuck + right_aileron stuck": (0.9083, 0.9747, 0.9854, 0.9877, 0.9979),
    "left_aileron stuck + rudder stuck": (0.8873, 0.9416, 0.8847, 0.9543, 0.9908),
}
WINDOW, EPOCHS = 25, 10
WIDTHS = (0.125, 0.25, 1.0)  # in mean distances
ZERO_ONE_COST, HINGE_COST, RANK = 1.0, 20.0, 1400
STUDY = [(window, 1) for window in (5, 15, 25, 40)] + [(WINDOW, stride) for stride in (5, 10, 25)]


class Split(NamedTuple):
    """Validation and test each hold the healthy windows and then the faulty ones."""

    learnt: Windows
    validation: tuple[Windows, Windows]
    test: tuple[Windows, Windows]


def paper_protocol(recordings: Sequence[Recording], seed: int) -> list[FigureTable]:
    """Table 4 for `cae-svdd` and its four baselines, and Figures 6 and 7."""
    flights = by_fault(recordings)
    rows: list[list[Cell]] = []
    for fault, own in flights.items():
        split = split_windows(own, WINDOW, 1, seed)
        for method, published in zip(METHODS, PUBLISHED_F1[fault], strict=True):
            rows.append([fault.replace("_", " "), method, *figures_of(method, split, seed).values(), published])
    faulty = [each for own in flights.values() for each in own]
    study = [[*sizes, figures_of("ae", split_windows(faulty, *sizes, seed), seed)["accuracy"]] for sizes in STUDY]
    header = ["Fault", "Method", "Accuracy", "Precision", "Recall", "F1", "G-mean", "Published F1"]
    notes = [
        "Normal is the positive class. Test windows overlap training windows, and none spans an onset.",
        "The kernel's width and the radius are chosen by F1 on validation windows. Others take 3σ.",
    ]
    return [
        FigureTable("Table 4: each fault", header, rows, notes),
        FigureTable("Window and stride: ae on all faulty flights", ["Window", "Stride", "Accuracy"], study),
    ]


def by_fault(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    """The flights of each row of Table 4, by their first fault."""
    found = defaultdict(list)
    for each in recordings:
        first = [fault for fault in each.faults if fault.onset_s < each.faults[0].onset_s + 1]
        found[" + ".join(sorted(f"{fault.target} {fault.kind}" for fault in first))].append(each)
    if not found.keys() & PUBLISHED_F1.keys():
        raise InputError("The paper's protocol needs ALFA flights with labelled faults, and none was given.")
    return {fault: found[fault] for fault in PUBLISHED_F1 if fault in found}


def split_windows(flights: Sequence[Recording], window: int, stride: int, seed: int) -> Split:
    sampling = Sampling.suiting(flights, list(flights[0].select(FEATURES).channels), window)
    healthy, faulty = [], []
    for flight in flights:
        t_s, values = sampling.steps(flight)
        healthy.append(values[:, t_s < flight.faults[0].onset_s])
        faulty.append(np.where(labelled_faulty(flight, t_s), values, np.nan))
    scaling, random = scaling_of(healthy), np.random.default_rng(seed)

    def deal(series: list[np.ndarray], cuts: list[float]) -> list[Windows]:
        windows = Windows.within([scaled(each, scaling) for each in series], window).only(slice(None, None, stride))
        parts = np.split(random.permutation(len(windows)), [int(cut * len(windows)) for cut in cuts])
        return [windows.only(np.sort(part)) for part in parts]

    (learnt, validation, test), (faulty_validation, faulty_test) = deal(healthy, [0.6, 0.7]), deal(faulty, [0.25])
    return Split(learnt, (validation, faulty_validation), (test, faulty_test))


def figures_of(method: str, split: Split, seed: int) -> dict[str, float]:
    novelty = (
        Novelty() if method == "svdd" else train_residuals(method, split.learnt, split.validation[0], EPOCHS, seed)
    )
    parts = [novelty.all_features(each) for each in (split.learnt, *split.validation, *split.test)]
    if method == "cae-svdd":
        usual = novelty.features(split.learnt.array(VALIDATION_WINDOWS)).mean(axis=0) + 1e-9
        parts = [np.log(each / usual + 1e-3) for each in parts]
    if "svdd" in method:
        sphere = _best_sphere(method, *parts[:3])
        return _figures(*(sphere.distances(each) <= sphere.radius for each in parts[3:]))
    return _figures(*(mean_square(each) <= three_sigma(mean_square(parts[1])) for each in parts[3:]))


def _best_sphere(method: str, rows: np.ndarray, *validation: np.ndarray) -> Sphere:
    """A narrow kernel hugs the training windows, so the radius too is chosen on validation windows."""
    tried = []
    for width in np.array(WIDTHS) * mean_distance(rows):
        is_hinge = method == "svdd"
        sphere = hinge_svdd(rows, width, HINGE_COST) if is_hinge else zero_one_svdd(rows, width, ZERO_ONE_COST, RANK)
        healthy, faulty = (sphere.distances(each) for each in validation)
        radius = -for_precision_recall(-faulty, -healthy)
        tried.append((_figures(healthy <= radius, faulty <= radius)["f1"], width, sphere._replace(radius=radius)))
    return max(tried, key=lambda each: each[:2])[2]


def _figures(healthy_passed: np.ndarray, faulty_passed: np.ndarray) -> dict[str, float]:
    return five_metrics(healthy_passed.sum(), faulty_passed.sum(), (~healthy_passed).sum(), (~faulty_passed).sum())
