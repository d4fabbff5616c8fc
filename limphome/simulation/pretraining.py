"""Pre-training the papers' networks on simulated flights with faults. Each then serves any aircraft."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from limphome.detectors import Detector, samples_for
from limphome.detectors.flight.equations import FORMS
from limphome.detectors.flight.evidence import BEAT_S, ESTIMATES, PART_ROWS, WINDOW, Reader, equation_rows, form_of
from limphome.detectors.flight.pretrained import calibrated, evidence_of
from limphome.detectors.flight.windows import shared_channels
from limphome.detectors.methods.cae_svdd import adaptation as novelty
from limphome.detectors.methods.mlstm import adaptation as sensors
from limphome.detectors.methods.mlstm.kinematic_pairs import PAIRS, KinematicPairs
from limphome.detectors.methods.mlstm.sensor_faults import KINDS
from limphome.detectors.methods.ts_mscnn import adaptation as classifier
from limphome.detectors.methods.ts_mscnn.isolation import CONDITIONS, classifier_evidence
from limphome.detectors.training import Training, labelled_faulty
from limphome.recordings import FaultLabel, Recording
from limphome.simulation.calibration import healthy_recordings
from limphome.simulation.flight_logs import ALFA_FAILURES, CARBON_Z, FAILURES, FLEET, simulated_logs
from limphome.simulation.loading import load_scenario
from limphome.simulation.scripted_faults import scripted_flights

METHODS_OF_FORM = {
    "servo": ("cae-svdd", "ts-mscnn"),
    "attitude": ("cae-svdd", "ts-mscnn"),
    "sensors": ("mlstm", "convlstm"),
}
SCRIPTED_FLIGHTS = {"ultrastick": 1300, "aerosonde": 600, "x8": 600, CARBON_Z: 500}
FIRST_SCRIPTED_SEED = 2**61
LOGS, LOGS_A_GROUP, LOGGERS = 3000, 100, ("alfa", "alfa", "alfa", "telemetry", "onboard")
LOGGED_FAILURES = [*FAILURES, *ALFA_FAILURES, *["engine"] * 3, *["left_aileron", "right_aileron"] * 2, *[None] * 4]
UNSURE_BEATS = 1  # after a fault begins or ends
EARLY_S, LATE_ONE_IN = 4.0, 4
EPOCHS = 50
KIND_FOR = {"bias": "drift", "blocked": "drift", "freeze": "cut"}  # the paper's nearest

Group = tuple[Sequence[Recording], Iterable[Recording]]  # of one aircraft: to calibrate on, and to learn from
Lessons = list[tuple[np.ndarray, np.ndarray]]  # evidence (rows, beats), and its labels


def pretrained_networks(only: Sequence[str] = ()) -> Iterator[tuple[str, str, bytes]]:
    """The method, form and graph of each, or of those for `only` these methods."""
    for form, methods in METHODS_OF_FORM.items():
        if wanted := [each for each in methods if not only or each in only]:
            lessons = lessons_for(form, logged_groups() if form == "attitude" else flown_groups())
            yield from ((method, form, pretrained(method, lessons[method])) for method in wanted)


def flown_groups() -> Iterator[Group]:
    """Under the built-in autopilot, with every channel."""
    for vehicle, count in SCRIPTED_FLIGHTS.items():
        scenario = load_scenario("plane-healthy", {"vehicle": vehicle, "detector": "none"})
        healthy = healthy_recordings(scenario, vibration=False)
        yield healthy, scripted_flights(scenario, range(FIRST_SCRIPTED_SEED, FIRST_SCRIPTED_SEED + count))


def logged_groups() -> Iterator[Group]:
    """Under a stock autopilot, as its logs show them. Half of each group calibrates all of it."""
    for number, first in enumerate(range(0, LOGS, LOGS_A_GROUP)):
        vehicle, logger = FLEET[number % len(FLEET)], LOGGERS[number % len(LOGGERS)]
        logs = list(simulated_logs(range(first, first + LOGS_A_GROUP), LOGGED_FAILURES, fleet=[vehicle], logger=logger))
        yield logs[::2], logs


def lessons_for(form_name: str, groups: Iterable[Group]) -> dict[str, Lessons]:
    """By method."""
    lessons: dict[str, Lessons] = {method: [] for method in METHODS_OF_FORM[form_name]}
    teach = {"servo": _servo_lessons, "attitude": _attitude_lessons, "sensors": _sensor_lessons}[form_name]
    training = Training("", (), 1.0, "false-alarms", 0, "")
    for healthy, flights in groups:
        given = FORMS[form_name](shared_channels(healthy)), healthy, training
        detector = sensors.with_scaling(*given) if form_name == "sensors" else calibrated(*given, WINDOW)
        for flight in flights:
            for own, found in zip(lessons.values(), teach(detector, flight), strict=True):
                own += found
    return lessons


def pretrained(method: str, lessons: Lessons, seed: int = 0) -> bytes:
    if method in METHODS_OF_FORM["sensors"]:
        return sensors.pretrain(method, lessons, EPOCHS, seed)
    return (novelty if method == "cae-svdd" else classifier).pretrain(lessons, EPOCHS, seed)


def _servo_lessons(detector: Detector, flight: Recording) -> tuple[Lessons, Lessons]:
    (t_s, evidence), form = _read(detector, classifier_evidence, flight), form_of(detector)
    own = {each.name.lower(): 2 + at for at, each in enumerate(CONDITIONS)}

    def classes_of(part: str) -> np.ndarray:
        return _sure(_labels(flight, t_s, lambda fault: own[fault.kind] if fault.target == part else 1))

    slices = evidence[len(equation_rows(form)) :].reshape(-1, PART_ROWS + ESTIMATES, len(t_s))[:, :PART_ROWS]
    whole = evidence[novelty.novelty_rows(detector)], _labels(flight, t_s, lambda fault: 1)
    return [whole], [(rows, classes_of(part)) for part, rows in zip(form.drives, slices, strict=True)]


def _attitude_lessons(detector: Detector, flight: Recording) -> tuple[Lessons, Lessons]:
    """Of two parts that fail together, the first in the form names the class."""
    (t_s, evidence), form = _read(detector, classifier_evidence, flight), form_of(detector)
    is_faulty = _labels(flight, t_s, lambda fault: 1)
    part = min((classifier.part_named_for(fault.target, form) or 0 for fault in flight.faults), default=0)
    whole = evidence[novelty.novelty_rows(detector)], _thinned(is_faulty)
    return [whole], [(evidence, _thinned(_sure(is_faulty * (1 + part))))]


def _sensor_lessons(detector: Detector, flight: Recording) -> tuple[Lessons, Lessons]:
    t_s, pairs = _read(detector, KinematicPairs, flight)

    def kinds_of(sensor: str) -> np.ndarray:
        own = replace(flight, faults=tuple(fault for fault in flight.faults if fault.target == sensor))
        return _labels(own, t_s, lambda fault: KINDS.index(KIND_FOR.get(fault.kind, fault.kind)))

    lessons = [(pairs, np.stack([kinds_of(sensor) for sensor, _ in PAIRS]))]
    return lessons, lessons


def _read(detector: Detector, reader: Callable[[Detector, int], Reader], flight: Recording) -> tuple[np.ndarray, ...]:
    """The times of the beats, and the evidence."""
    t_s, samples = samples_for(detector, flight)
    evidence = evidence_of(detector, reader, samples)
    return t_s[0] + BEAT_S * np.arange(1, evidence.shape[1] + 1), evidence


def _labels(flight: Recording, t_s: np.ndarray, number: Callable[[FaultLabel], int]) -> np.ndarray:
    """At each time, the greatest number among the faults that are present, or 0."""
    numbers = [number(each) * labelled_faulty(replace(flight, faults=(each,)), t_s) for each in flight.faults]
    return np.max([np.zeros(len(t_s), int), *numbers], axis=0)


def _sure(labels: np.ndarray) -> np.ndarray:
    """With -1 just after each change."""
    return np.where(labels == np.roll(labels, UNSURE_BEATS), labels, -1)


def _thinned(labels: np.ndarray) -> np.ndarray:
    """A fault's first seconds are the ones in which it should be found, so most of the rest become -1."""
    faulty_s = np.cumsum(labels > 0) * BEAT_S
    return np.where((faulty_s > EARLY_S) & (np.arange(len(labels)) % LATE_ONE_IN > 0), -1, labels)
