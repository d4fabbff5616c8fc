"""The `ts-mscnn` paper's experiments on ALFA: a row for each slice, dealt at random 6:3:1.

Its class shares show that every row of a flight has the flight's label, even before the fault.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from limphome.core.errors import InputError
from limphome.detectors.evaluation import FigureTable
from limphome.detectors.flight.windows import Windows, scaled, scaling_of
from limphome.detectors.methods.ts_mscnn.slices import Labelled, axial_first, train_classifier
from limphome.detectors.networks import Network
from limphome.recordings import Recording

FEATURES = (  # Table 1
    "magnetic_*_t",
    "specific_force_*_mps2",
    "*_rate_radps",
    "velocity_*_mps",
    "mavros/imu/atm_pressure.fluid_pressure",
    "mavros/imu/temperature.temperature",
    "mavros/nav_info/errors.*_error",
    "mavros/nav_info/errors.wp_dist",
)
CLASSES = ("no failure", "engine", "aileron", "elevator", "rudder")
PUBLISHED = {"cnn": (0.9540, 0.9310), "scnn": (0.9635, 0.9468), "ts-mscnn": (0.9850, 0.9799)}  # Tables 4 and 6
EPOCHS = 15


def paper_protocol(recordings: Sequence[Recording], seed: int) -> list[FigureTable]:
    """The accuracy of each model in two classes and in five, and `ts-mscnn`'s figures for each class."""
    from sklearn.metrics import precision_recall_fscore_support

    rows, classes, axial = slice_rows(recordings)
    order = np.random.default_rng(seed).permutation(len(rows))
    learnt, test, validation = np.split(order, [int(0.6 * len(rows)), int(0.9 * len(rows))])
    accuracies: dict[str, list[float]] = {}
    by_class = []
    for names, truth in ((("no failure", "failure"), np.minimum(classes, 1)), (CLASSES, classes)):
        answers = {name: model.fit(rows[learnt], truth[learnt]).predict(rows[test]) for name, model in _classical(seed)}
        answers |= {
            method: network_answers(method, rows, truth, axial, (learnt, validation, test), seed)
            for method in PUBLISHED
        }
        for name, answer in answers.items():
            accuracies.setdefault(name, []).append(float(np.mean(answer == truth[test])))
        figures = precision_recall_fscore_support(
            truth[test], answers["ts-mscnn"], labels=range(len(names)), zero_division=np.nan
        )
        by_class += [[len(names), name, *each] for name, *each in zip(names, *figures, strict=True)]
    return [
        FigureTable(
            "Accuracy",
            ["Model", "Binary", "Five classes", "Published binary", "Published five classes"],
            [[name, *own, *PUBLISHED.get(name, (None, None))] for name, own in accuracies.items()],
            ["A row has its whole flight's label, and its neighbours in time are in the training set."],
        ),
        FigureTable("ts-mscnn by class", ["Classes", "Class", "Precision", "Recall", "F1", "Rows"], by_class),
    ]


def slice_rows(recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray, int]:
    """Rows (slices, channels), their classes, and the number of three-axis channels. Eqs. 1 and 2."""
    channels, axial = axial_first(list(recordings[0].select(FEATURES).channels))
    rows, classes = [], []
    for flight in recordings:
        slowest_hz = min(flight.channel(name).rate_hz or np.inf for name in channels)
        values = flight.resample(channels, slowest_hz)[1].T
        rows.append(values[np.isfinite(values).all(axis=1)])
        classes += [_class_of(flight)] * len(rows[-1])
    if len(set(classes)) < 2:
        raise InputError("The paper's protocol needs ALFA flights of at least two classes.")
    return np.concatenate(rows), np.array(classes), axial


def network_answers(
    method: str, rows: np.ndarray, truth: np.ndarray, axial: int, parts: Sequence[np.ndarray], seed: int
) -> np.ndarray:
    """The classes given to the last of the `parts`, after learning from the first and validating on the second."""
    series = scaled(rows.T, scaling_of([rows[parts[0]].T])).astype(np.float32)
    everything = Labelled(Windows(series, np.arange(len(rows)), 1), truth, np.full(len(rows), np.nan), truth.max() + 1)
    learnt, validation, test = map(everything.only, parts)
    graph = train_classifier(method, axial, learnt, validation, EPOCHS, seed)
    return np.split(Network(graph)(test.slices.array()), 2, axis=1)[0].argmax(axis=1)


def _class_of(flight: Recording) -> int:
    parts = " ".join(fault.target for fault in flight.faults)
    if flight.faults and not any(name in parts for name in CLASSES):
        raise InputError(f"{flight.name} has a fault that is none of the paper's: {', '.join(CLASSES[1:])}.")
    return next((number for number, name in enumerate(CLASSES) if name in parts), 0)


def _classical(seed: int) -> list[tuple[str, Any]]:
    """scikit-learn's nearest to the paper's Weka classifiers."""
    from sklearn import dummy, ensemble, feature_selection, naive_bayes, neighbors, pipeline, preprocessing, tree

    rule = tree.DecisionTreeClassifier(min_samples_leaf=6, random_state=seed)

    def accuracy_alone(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.array([rule.fit(each[:, None], classes).score(each[:, None], classes) for each in rows.T])

    models = {
        "ZeroR": dummy.DummyClassifier(),
        "OneR": pipeline.make_pipeline(feature_selection.SelectKBest(accuracy_alone, k=1), rule),
        "naive Bayes": naive_bayes.GaussianNB(),
        "nearest neighbour": neighbors.KNeighborsClassifier(1),
        "decision tree": tree.DecisionTreeClassifier(criterion="entropy", random_state=seed),
        "random tree": tree.DecisionTreeClassifier(max_features="log2", random_state=seed),
        "random forest": ensemble.RandomForestClassifier(random_state=seed),
        "AdaBoost": ensemble.AdaBoostClassifier(random_state=seed),
    }
    return [(name, pipeline.make_pipeline(preprocessing.StandardScaler(), model)) for name, model in models.items()]
