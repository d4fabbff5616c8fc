"""Training a detector on healthy simulated runs, and finding the one that belongs to a vehicle."""

import logging
import os
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from limphome.detectors import Detector, fit, load_detector
from limphome.detectors.detector import SHIPPED
from limphome.dynamics.noise import generator
from limphome.recordings import Channel, Recording
from limphome.scenarios.jobs import Job, Outcome, Wishes
from limphome.scenarios.kinds import KINDS
from limphome.scenarios.loading import load_scenario
from limphome.scenarios.loop import simulate
from limphome.scenarios.scenario import Scenario

CALIBRATION_RUN_S = 120.0
FIRST_CALIBRATION_SEED = 2**62  # far from any seed that a user would test on
_UNITS = {"m": "m", "mps": "m/s", "mps2": "m/s²", "rad": "rad", "radps": "rad/s", "n": "N", "nm": "N·m", "t": "T"}

log = logging.getLogger(__name__)


def manoeuvres(scenario: str | Path | Scenario, seeds: range, duration_s: float) -> Iterator[Scenario]:
    """Healthy runs of the scenario's vehicle, each with a random route, speed and weather."""
    scenario = load_scenario(scenario)
    for seed in seeds:
        varied = KINDS[scenario.vehicle.kind].manoeuvre(scenario.vehicle, generator(seed, "manoeuvre"))
        yield load_scenario(scenario, varied | {"seed": seed, "duration_s": duration_s, "faults": [], "recordings": []})


def healthy_recordings(
    scenario: str | Path | Scenario, runs: int | None = None, duration_s: float = CALIBRATION_RUN_S, seed: int = 0
) -> list[Recording]:
    """What the vehicle's sensors and autopilot record in healthy manoeuvres, on seeds kept for training."""
    runs = runs or KINDS[load_scenario(scenario).vehicle.kind].calibration_runs
    first = FIRST_CALIBRATION_SEED + seed * runs
    jobs = [Job(each, "healthy") for each in manoeuvres(scenario, range(first, first + runs), duration_s)]
    outcomes = simulate(jobs, (), Wishes(trace=True, vibration=True))
    return [recording_of(outcome, f"healthy run {index}") for index, outcome in enumerate(outcomes)]


def recording_of(outcome: Outcome, source: str) -> Recording:
    channels = {
        name: Channel(table["t_s"], values, _UNITS.get(name.rpartition("_")[2], ""))
        for table in (outcome.trace, outcome.vibration)
        for name, values in table.items()
        if name != "t_s" and not name.startswith("true.")
    }
    return Recording(channels, source)


def train_on_scenario(method: str, scenario: str | Path | Scenario, **fit_options: Any) -> Detector:
    """Train for the scenario's vehicle. Its route, weather and faults play no part."""
    scenario = load_scenario(scenario)
    recordings = healthy_recordings(
        load_scenario(scenario, {"model_error": None, "rate_hz": None, "controller": None}),
        seed=fit_options.get("seed", 0),
    )
    return fit(method, recordings, vehicle=scenario.vehicle.identity, **fit_options)


def detector_for(method: str, scenario: Scenario) -> Detector:
    """The shipped detector if the vehicle is a built-in one, or else one calibrated once and cached."""
    identity = scenario.vehicle.identity
    for path in SHIPPED.glob(f"*.{method}.detector"):
        if (shipped := cached_load(path)).vehicle == identity:
            return shipped
    path = cache_path(method, identity)
    if not path.exists():
        log.info("Calibrating %s for %s from healthy simulated runs. This is done once.", method, scenario.vehicle_name)
        save_whole(train_on_scenario(method, scenario), path)
    return cached_load(path)


def cache_path(method: str, identity: str) -> Path:
    folder = Path(os.environ.get("LIMPHOME_CACHE") or user_cache_path("limphome"))
    return folder / version("limphome") / f"{identity}.{method}.detector"


def save_whole(detector: Detector, path: Path) -> None:
    """Whole or not at all, since another process may be about to read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        detector.save(Path(folder, path.name))
        Path(folder, path.name).replace(path)


def cached_load(path: Path) -> Detector:
    return _load(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _load(path: Path, modified_ns: int) -> Detector:
    return load_detector(path)
