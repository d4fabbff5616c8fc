"""Training a detector on simulated runs, and finding the one that belongs to a vehicle."""

import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from limphome.core.errors import InputError, MissingExtraError
from limphome.core.fingerprint import code_of, fingerprint
from limphome.core.units import unit_in_name
from limphome.detectors import METHODS, Assessment, Detector, fit, load_detector
from limphome.detectors.detector import SHIPPED
from limphome.detectors.flight.pretrained import is_pretrained
from limphome.detectors.methods import PAIR, implementation, is_ours
from limphome.dynamics.noise import generator
from limphome.dynamics.parts import Actuator, Vehicle
from limphome.dynamics.trimming import NoTrimError
from limphome.health import Condition, all_healthy
from limphome.recordings import Channel, FaultLabel, Recording
from limphome.scenarios.scenario import Scenario
from limphome.simulation.confusions import confusions
from limphome.simulation.feeds import SimulatedFeed
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import as_calibrated, as_nominal, load_scenario
from limphome.simulation.loop import simulate
from limphome.simulation.monitors import FedMonitor

CALIBRATION_RUN_S = 120.0
FIRST_CALIBRATION_SEED = 2**62  # far from any seed that a user would test on
FIRST_FAULTY_SEED = 2**62 + 2**61
FAULTY_RUNS_A_PART = 200
FAULT_ONSETS_S, FAULTY_FOR_S = (3.0, 16.0), 5.0
TEST_DELAYS_S = (0.2, 3.0)
PROBE_SPELL_S, PROBED_SHARE = 6.0, 0.25  # of the spells, for each actuator
TRIALS = 6  # of each fault, that a detector which names parts is tried on
MODEL_ERROR = 0.2  # of the vehicles that show a method how responses vary
_USERS_DETECTORS: dict[str, Detector] = {}

log = logging.getLogger(__name__)


def manoeuvres(scenario: str | Path | Scenario, seeds: range, duration_s: float) -> Iterator[Scenario]:
    """Healthy runs of the scenario's vehicle, each with a random route, speed and weather."""
    scenario = load_scenario(scenario)
    kind, common = KINDS[scenario.vehicle.kind], {"duration_s": duration_s, "faults": [], "recordings": []}
    for seed in seeds:
        varied = kind.manoeuvre(scenario.vehicle, generator(seed, "manoeuvre"))
        manoeuvre = load_scenario(scenario, varied | common | {"seed": seed})
        try:
            kind.set_up(np.zeros(1, kind.run_state.dtype)[0], manoeuvre, [])
        except NoTrimError:  # an airframe that is off the file may lack the power or the lift for this speed
            continue
        yield manoeuvre


def healthy_recordings(
    scenario: str | Path | Scenario,
    runs: int | None = None,
    duration_s: float = CALIBRATION_RUN_S,
    seed: int = 0,
    vibration: bool = True,
    probed: bool = False,
) -> list[Recording]:
    """What the vehicle's sensors and autopilot record in healthy manoeuvres, on seeds kept for training.

    If `probed`, half of the runs have their actuators probed now and then, which shows the effect of each alone.
    """
    vehicle = load_scenario(scenario).vehicle
    runs = runs or KINDS[vehicle.kind].calibration_runs
    first = FIRST_CALIBRATION_SEED + seed * runs
    jobs = [Job(each, "healthy") for each in manoeuvres(scenario, range(first, first + runs), duration_s)]
    draws = generator(first, "probes").random(
        (len(jobs), math.ceil(duration_s / PROBE_SPELL_S) + 1, len(vehicle.actuators))
    )
    is_suspect = np.repeat(draws < PROBED_SHARE, round(PROBE_SPELL_S * _Suspicion.RATE_HZ), axis=1)
    is_suspect[::2] = False
    monitors = [_suspicion(is_suspect, vehicle)] if probed else []
    outcomes = simulate(jobs, monitors, RunOptions(trace=True, vibration=vibration))
    sound = [each for each in outcomes if (each.scores.get("stall_margin_deg") or 0) >= 0]  # a stall is not healthy
    return [recording_of(outcome, f"healthy run {index}") for index, outcome in enumerate(sound)]


def faulty_recordings(scenario: str | Path | Scenario, runs: int | None = None, seed: int = 0) -> list[Recording]:
    """Short manoeuvres for a classifier, each with a labelled fault of one actuator, or now and then none.

    Nothing works around the fault, but most runs have all actuators tested soon after it, as on an alarm.
    A stuck surface's true position is kept, as a further label.
    """
    scenario = load_scenario(scenario)
    parts = scenario.vehicle.actuators
    runs = runs or FAULTY_RUNS_A_PART * len(parts)
    first, jobs, tests_s = FIRST_FAULTY_SEED + seed * runs, [], []
    for each in manoeuvres(scenario, range(first, first + runs), CALIBRATION_RUN_S):
        random = generator(each.seed, "fault")
        at_s, part = random.uniform(*FAULT_ONSETS_S), each.seed % (len(parts) + 1)
        faults = [_random_fault(parts[part], random) | {"at_s": at_s}] if part < len(parts) else []
        jobs.append(Job(load_scenario(each, {"faults": faults, "duration_s": at_s + FAULTY_FOR_S}), "unaided"))
        tests_s.append(at_s + random.uniform(*TEST_DELAYS_S))
    t_s = np.arange((FAULT_ONSETS_S[1] + FAULTY_FOR_S + 1) * _Suspicion.RATE_HZ) / _Suspicion.RATE_HZ
    is_suspect = np.repeat(np.less_equal.outer(tests_s, t_s)[:, :, None], len(parts), axis=2)
    outcomes = simulate(jobs, [_suspicion(is_suspect, scenario.vehicle)], RunOptions(trace=True))
    return [_labelled(outcome, job, index) for index, (outcome, job) in enumerate(zip(outcomes, jobs, strict=True))]


class _Suspicion:
    """A monitor that suspects actuators on a schedule, (runs, samples, actuators), so that they are probed."""

    RATE_HZ = 10

    def __init__(self, schedule: np.ndarray) -> None:
        self.health, self._schedule, self._taken = all_healthy(*schedule.shape[::2]), schedule, 0

    def update(self, samples: np.ndarray) -> Assessment:
        self._taken += samples.shape[2]
        self.health["condition"] = Condition.SUSPECT * self._schedule[:, self._taken]
        return Assessment(np.empty(0), np.empty((*self.health.shape, 0)), [])


def _suspicion(schedule: np.ndarray, vehicle: Vehicle) -> FedMonitor:
    feed, targets = (
        SimulatedFeed(["yaw_rate_radps"], _Suspicion.RATE_HZ),
        {each.name: each.name for each in vehicle.actuators},
    )
    return FedMonitor("test", _Suspicion(schedule), feed, targets, vehicle.slots)


def _random_fault(part: Actuator, random: np.random.Generator) -> dict[str, Any]:
    if part.propeller:
        return {"target": part.name, "kind": "dead"}
    return {"target": part.name, "kind": "stuck", "angle_deg": random.uniform(part.low, part.high) / part.si_per_typed}


def _labelled(outcome: Outcome, job: Job, index: int) -> Recording:
    recording = recording_of(outcome, f"faulty run {index}")
    positions = {f"true.{fault.target}.position_rad" for fault in job.faults} & outcome.trace.keys()
    truth = {name: Channel(outcome.trace["t_s"], outcome.trace[name], "rad") for name in positions}
    labels = tuple(FaultLabel(fault.target, fault.kind, fault.at_s) for fault in job.faults)
    return replace(recording, channels=recording.channels | truth, faults=labels)


def recording_of(outcome: Outcome, source: str) -> Recording:
    channels = {
        name: Channel(table["t_s"], values, unit_in_name(name))
        for table in (outcome.trace, outcome.vibration)
        for name, values in table.items()
        if name != "t_s" and not name.startswith("true.")
    }
    return Recording(channels, source)


def train_on_scenario(method: str, scenario: str | Path | Scenario, **fit_options: Any) -> Detector:
    """Train for the scenario's nominal vehicle. Its route, weather and faults play no part."""
    implementation(method)  # a slip in the name shows before anything is simulated
    scenario = as_nominal(load_scenario(scenario))
    simplified: dict[str, Any] = {
        "model_error": None,
        "rate_hz": None,
        "controller": None,
        "faults": [],
        "route.speed_mps": 0.1,
    }
    seed, learns_from = fit_options.get("seed", 0), METHODS[method].learns_from if method in METHODS else "everything"
    plain = load_scenario(scenario, simplified | ({"model_error": MODEL_ERROR} if learns_from == "responses" else {}))
    recordings = healthy_recordings(
        plain, seed=seed, vibration=learns_from == "everything", probed=learns_from == "responses"
    )
    if learns_from == "faults" and not is_pretrained(method, recordings, fit_options):
        recordings += faulty_recordings(plain, seed=seed)
    vehicle = scenario.vehicle
    relations = KINDS[vehicle.kind].relations
    detector = fit(
        method,
        recordings,
        vehicle=vehicle.identity,
        relations=relations,
        actuators=vehicle.actuators,
        sensors=vehicle.bus_sensors,
        **fit_options,
    )
    if learns_from != "responses" or "confusions" not in detector.settings:
        return detector
    first = FIRST_FAULTY_SEED + seed * TRIALS
    trials = list(manoeuvres(plain, range(first, first + TRIALS), CALIBRATION_RUN_S))
    return replace(detector, settings=detector.settings | {"confusions": confusions(detector, trials)})


def detector_for(method: str, scenario: Scenario) -> Detector:
    """The shipped detector if the vehicle is a built-in one, or else one calibrated once and cached."""
    if method == PAIR:
        return implementation(PAIR).joined(*(detector_for(each, scenario) for each in PAIR.split("+")))
    scenario = scenario if users_code_of(method) else as_calibrated(scenario)
    vehicle = scenario.nominal_vehicle
    paths = SHIPPED.glob(f"*.{method}.detector") if method in METHODS else ()
    for path in sorted(paths, key=lambda each: not each.name.startswith(f"{scenario.vehicle_name}.")):
        if (shipped := cached_load(path)).vehicle == vehicle.identity:
            return shipped
    doing = f"Calibrating {method} for {scenario.vehicle_name} from simulated runs"
    try:
        return trained_once(method, [vehicle], doing, lambda: train_on_scenario(method, scenario))
    except MissingExtraError as error:
        raise InputError(f'{error}\nOr set detector = "orders" or "residual", which need no extra.') from error


def trained_once(method: str, inputs: list[Any], doing: str, train: Callable[[], Detector]) -> Detector:
    """What `train` gives, cached under a fingerprint of the method and of `inputs`, which must be all that shapes it.

    A user's own method is kept only in this process, since nothing says that its detector can be saved.
    """
    key = fingerprint(method, code := users_code_of(method), inputs)
    if code:
        if key not in _USERS_DETECTORS:
            log.info("%s.", doing)
            _USERS_DETECTORS[key] = train()
        return _USERS_DETECTORS[key]
    if not (path := cache_path(method, key)).exists():
        log.info("%s. This is done once.", doing)
        save_whole(train(), path)
    return cached_load(path)


def users_code_of(method: str) -> list[Any]:
    """For a fingerprint, which covers our own methods already."""
    return [] if is_ours(method) else [code_of(implementation(method)), METHODS.get(method)]


def cache_path(method: str, key: str) -> Path:
    folder = Path(os.environ.get("LIMPHOME_CACHE") or user_cache_path("limphome"))
    return folder / version("limphome") / f"{key}.{method}.detector"


def save_whole(detector: Detector, path: Path) -> None:
    """Whole or not at all, since another process may be about to read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        detector.save(Path(folder, path.name))
        Path(folder, path.name).replace(path)


def cached_load(path: Path) -> Detector:
    status = path.stat()
    return _load(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16)
def _load(path: Path, edition: tuple[int, ...]) -> Detector:
    return load_detector(path)
