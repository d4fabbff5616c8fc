"""`residual` on the logs of real ArduPlane, flying ALFA's aircraft on random routes, tunes and weather.

python benchmarks/arduplane_logs.py FOLDER [--flights 55]

It needs LIMPHOME_ARDUPLANE. The flights are kept in FOLDER, and flown only once.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import limphome
from limphome.cli.printing import print_table
from limphome.detectors import Detector, fit, load_detector, samples_for
from limphome.detectors.methods.residual.flight_logs.training import PRETRAINED
from limphome.dynamics.noise import generator
from limphome.recordings import FaultLabel, Recording
from limphome.recordings.writing import write
from limphome.simulation.batches import run_jobs
from limphome.simulation.calibration import manoeuvres
from limphome.simulation.flight_logs import CARBON_Z, FAILURES
from limphome.simulation.flight_logs.loggers import logged
from limphome.simulation.jobs import Job, RunOptions

FIRST_SEED, TRAINING_FLIGHTS = 5_000_000, 6
HEALTHY_S, FAULTY_FOR_S, ONSETS_S = 600.0, 25.0, (10.0, 50.0)


def random_parameters(random: np.random.Generator) -> dict[str, float]:
    """Half of the flights have no pitot, and most have ArduPlane's default yaw control, which is a mix."""
    lag_s, parameters = random.uniform(0.3, 0.6), {"ARSPD_USE": int(random.random() < 0.5)}
    if random.random() < 0.7:
        parameters |= {"YAW2SRV_DAMP": 0, "YAW2SRV_SLIP": 0, "YAW2SRV_INT": 0, "KFF_RDDRMIX": 0.5}
    return parameters | {"RLL2SRV_TCONST": lag_s, "PTCH2SRV_TCONST": lag_s, "NAVL1_PERIOD": random.integers(10, 18)}


def fly(seed: int, failure: str | None, folder: Path, vehicle: str = CARBON_Z) -> Recording | None:
    """The on-board log, labelled. None if the airframe cannot be trimmed, or stalls while healthy."""
    random, base = generator(seed, "log"), limphome.load_scenario("plane-healthy", {"vehicle": vehicle})
    at_s = random.uniform(*ONSETS_S)
    for flight in manoeuvres(base, range(seed, seed + 1), at_s + FAULTY_FOR_S if failure else HEALTHY_S):
        labels, keys = FAILURES[failure] if failure else ({}, None)
        changes = {
            **{"controller": "ardupilot", "detector": "none", "excitation_deg": 0},
            "ardupilot.parameters": random_parameters(random),
            "route.waypoints_m": flight.route.waypoints_m[:70],
            "route.speed_mps": random.uniform(0.95, 1.15) * flight.vehicle.airframe.cruise_speed_mps,
            "weather.turbulence": str(random.choice(["light", "light", "moderate"])),
            "faults": [{"target": part, "at_s": at_s} | keys(random) for part in labels],
        }
        job = Job(limphome.load_scenario(flight, changes), "unaided")
        [outcome] = run_jobs([job], RunOptions(trace=True, folder=folder, is_quiet=True))
        log = limphome.read(folder / "unaided.BIN", limphome.ReadOptions(whole_log=True))
        if not failure and (outcome.scores["stall_margin_deg"] < 0 or outcome.scores["crashed"]):
            return None
        onset_s = at_s + start_of(outcome.trace, log)
        channels = {name: each for name, each in log.channels.items() if "." not in name or name == "CTUN.As"}
        has_pitot = changes["ardupilot.parameters"]["ARSPD_USE"]
        notes = () if has_pitot else ("no pitot",)
        faults = tuple(FaultLabel(*label, onset_s) for label in labels.items())
        return replace(log, channels=channels, faults=faults, notes=notes, source=f"ArduPlane flight {seed}")
    return None


def start_of(trace: dict[str, np.ndarray], log: Recording) -> float:
    """The log's time at the scenario's 0 s, by where their roll rates match."""
    from scipy.signal import correlate

    rate = log.channel("roll_rate_radps")
    t_s = np.arange(0, rate.t_s[-1], trace["t_s"][1])
    flown = trace["true.roll_rate_radps"][: round(ONSETS_S[0] * 3 / t_s[1])]
    logged = np.interp(t_s, rate.t_s, rate.values)
    misfit = correlate(logged**2, np.ones(len(flown)), "valid") - 2 * correlate(logged, flown, "valid")
    return float(t_s[misfit.argmin()])


def as_alfa(log: Recording) -> Recording:
    """What ALFA's companion computer would have kept of it, from the first waypoint's leg on: no throttle, for one."""
    start_s = next(each.t_s for each in log.events if each.text.startswith("Mission: 2"))
    t_s = np.arange(start_s, log.end_s - 0.3, 0.02)
    trace = {name: np.interp(t_s, each.t_s, each.values) for name, each in log.channels.items()}
    trace |= {"t_s": t_s - start_s, "used_airspeed_mps": trace["CTUN.As"]}
    return Recording(logged(trace, "alfa", "no pitot" not in log.notes, np.random.default_rng(0)), log.source)


def row(detector: Detector, logs: list[Recording]) -> list[str]:
    """The hours judged, and in how many flights each part raised an alarm. Logs that are alike run as one batch."""
    batches, hours, parts = defaultdict(list), 0.0, Counter()
    for suited, log in map(detector.suited_to, logs):
        batches[suited.channels].append((suited, samples_for(suited, log)[1]))
    for batch in batches.values():
        longest = max(each.shape[1] for _, each in batch)
        samples = [np.pad(each, ((0, 0), (0, longest - each.shape[1])), constant_values=np.nan) for _, each in batch]
        t_s, scores, alarms = batch[0][0].start(len(batch)).update(np.array(samples))
        hours += np.isfinite(scores[:, 1]).sum() * (t_s[1] - t_s[0]) / 3600
        parts.update(part for _, part in {(each.run, each.target) for each in alarms})
    return [f"{hours:.1f}", str(dict(parts))]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flights", type=int, default=55)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    flown = [int(each.stem) for each in arguments.folder.glob("*.parquet")]
    for seed in range(max(flown, default=FIRST_SEED - 1) + 1, FIRST_SEED + arguments.flights):
        with tempfile.TemporaryDirectory() as folder:
            if log := fly(seed, None, Path(folder)):
                write(log, arguments.folder / f"{seed}.parquet")
    onboard, rows = limphome.read_all(arguments.folder), []
    for style, logs in (("on-board", onboard), ("as ALFA's", [as_alfa(each) for each in onboard])):
        rows.append([style, "pre-trained", *row(load_detector(PRETRAINED), logs)])
    rows.append([style, "adapted", *row(fit("residual", logs[:TRAINING_FLIGHTS]), logs[TRAINING_FLIGHTS:])])
    print_table(["Log", "Detector", "Hours judged", "False alarms"], rows)


if __name__ == "__main__":
    main()
