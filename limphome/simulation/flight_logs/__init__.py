"""Simulated flights that look like users' logs, for detectors to learn from before they see a real one.

Each flight has an airframe, a tune, a mission and weather of its own, under a stock autopilot that ignores faults.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from limphome.dynamics.aircraft.performance import performance_of
from limphome.dynamics.noise import generator
from limphome.dynamics.trimming import NoTrimError
from limphome.recordings import FaultLabel, Recording
from limphome.scenarios.scenario import Scenario
from limphome.simulation.batch import Batch
from limphome.simulation.contracts import FreeClock, SimulatedPlant
from limphome.simulation.flight_logs.autopilot import StockAutopilot, random_mission, random_tune, surface_mix
from limphome.simulation.flight_logs.loggers import OUTPUTS, logged
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import load_scenario
from limphome.simulation.loop import run_loop
from limphome.simulation.monitors import MonitorBank

CARBON_Z = str(Path(__file__).with_name("carbon-z.toml"))
FLEET = (CARBON_Z, CARBON_Z, "ultrastick", "aerosonde")
MODEL_ERROR = 0.25
SETTLING_S = 10.0  # flown before the log starts
ONSETS_S, FAULTY_FOR_S = (20.0, 100.0), 20.0
GUSTS_MPS = (0.35, 1.7)  # the deviation of vertical gusts; light turbulence has 0.8, and moderate 1.5
PATCH_S, PATCHINESS = 6.0, 0.35  # how long rough or smooth air lasts, and the deviation of its strength's logarithm
BATCH_RUNS = 256


class Failure(NamedTuple):
    """Faults that begin together, for each of which `keys` draws what its `[[faults]]` table needs."""

    labels: dict[str, str]  # the kind for each part, in the words of ALFA's reader where that has one
    keys: Callable[[np.random.Generator], dict[str, Any]]


def _stuck(low_deg: float, high_deg: float) -> Callable[[np.random.Generator], dict[str, Any]]:
    return lambda random: {"kind": "stuck", "angle_deg": random.uniform(low_deg, high_deg)}


_AILERONS = ("left_aileron", "right_aileron")
ALFA_FAILURES = {
    "engine": Failure({"engine": "dead"}, lambda random: {"kind": "dead", "ramp_s": random.uniform(0, 0.8)}),
    **{name: Failure({name: "stuck"}, _stuck(-1.5, 1.5)) for name in _AILERONS},
    "ailerons": Failure(dict.fromkeys(_AILERONS, "stuck"), _stuck(-0.5, 0.5)),
    "elevator": Failure({"elevator": "stuck"}, lambda random: {"kind": "stuck"}),
    "rudder_left": Failure({"rudder": "stuck_left"}, _stuck(10, 20)),
    "rudder_right": Failure({"rudder": "stuck_right"}, _stuck(-20, -10)),
    "rudder_and_aileron": Failure({"rudder": "stuck", "left_aileron": "stuck"}, _stuck(-0.5, 0.5)),
}
FAILURES = ALFA_FAILURES | {
    "aileron_off_centre": Failure({"left_aileron": "stuck"}, _stuck(6, 18)),
    "elevator_off_centre": Failure({"elevator": "stuck"}, _stuck(-8, 8)),
    "ailerons_reversed": Failure(dict.fromkeys(_AILERONS, "reversed"), lambda random: {"kind": "reversed"}),
    "elevator_reversed": Failure({"elevator": "reversed"}, lambda random: {"kind": "reversed"}),
}


def simulated_logs(
    seeds: Sequence[int],
    failures: Sequence[str | None] = (None,),
    *,
    fleet: Sequence[str] = FLEET,
    logger: str = "alfa",
    healthy_s: float = 120.0,
) -> Iterator[Recording]:
    """A flight for each seed whose airframe can be trimmed. The same arguments give the same flights.

    Args:
        failures: names in `FAILURES`, or None for a healthy flight. Each seed draws one.
        fleet: vehicles with an engine, two ailerons, an elevator and a rudder. Each seed draws one, and varies it.
        logger: a name in `LOGGERS`. It changes only what is logged of a flight.
        healthy_s: the length of a healthy flight. Any other ends 20 s after its fault, or on the ground.
    """
    for vehicle in dict.fromkeys(fleet):
        base, jobs = load_scenario("plane-healthy", {"vehicle": vehicle, "detector": "none"}), []
        for seed in (each for each in seeds if generator(each, "vehicle").choice(fleet) == vehicle):
            failure = FAILURES.get(failures[int(generator(seed, "failure").integers(len(failures)))] or "")
            scenario = _flight(base, seed, failure, healthy_s)
            with suppress(NoTrimError):
                KINDS["aircraft"].set_up(np.zeros(1, KINDS["aircraft"].run_state.dtype)[0], scenario, [])
                jobs.append((Job(scenario, "unaided"), failure))
        for first in range(0, len(jobs), BATCH_RUNS):
            yield from _fly(jobs[first : first + BATCH_RUNS], logger)


def _flight(base: Scenario, seed: int, failure: Failure | None, healthy_s: float) -> Scenario:
    """Its route only says where it starts, since the stock autopilot has a mission of its own."""
    random, flight = generator(seed, "flight"), performance_of(base.vehicle)
    speed_mps = max(random.uniform(0.95, 1.15) * flight.cruise_mps, 1.1 * flight.glide_mps)
    altitude_m, at_s = random.uniform(55, 110), SETTLING_S + random.uniform(*ONSETS_S)
    weather = {"wind_mps": random.uniform(0, 0.35) * speed_mps, "wind_from_deg": random.uniform(0, 360)}
    faults = [{"target": part, "at_s": at_s} | failure.keys(random) for part in failure.labels] if failure else []
    return load_scenario(
        base,
        {
            "route": {"waypoints_m": [[0, 0, altitude_m], [1e5, 0, altitude_m]], "speed_mps": round(speed_mps * 2) / 2},
            "duration_s": at_s + FAULTY_FOR_S if failure else SETTLING_S + healthy_s,
            **{"weather": weather, "faults": faults, "model_error": MODEL_ERROR, "seed": seed},
        },
    )


class _PlantInPatchyAir(SimulatedPlant):
    """Real turbulence comes in bursts, where Dryden's is even."""

    is_compiled = False

    def open(self) -> None:
        seconds = np.arange(max(job.scenario.duration_s for job in self.batch.jobs) + 2)
        randoms, self._gusts_mps = [generator(job.scenario.seed, "patches") for job in self.batch.jobs], []
        for random in randoms:
            usual, patches = random.uniform(*np.log(GUSTS_MPS)), random.normal(0, PATCHINESS, len(seconds))
            self._gusts_mps.append(np.exp(usual + np.interp(seconds / PATCH_S, seconds, patches)))

    def step(self) -> None:
        second, tick = divmod(self.batch.ticks, self.batch.scenario.rate_hz)
        if tick == 0:
            self.batch.runs["plant"]["air"]["vertical_mps"] = [each[second] for each in self._gusts_mps]
        super().step()


def _fly(flights: Sequence[tuple[Job, Failure | None]], logger: str) -> Iterator[Recording]:
    jobs = [job for job, _ in flights]
    batch, tunes, missions = Batch(jobs, RunOptions(trace=True)), [], []
    for job in jobs:
        random, start = generator(job.scenario.seed, "autopilot"), job.scenario.route.legs[0]
        tunes.append(random_tune(random, has_pitot=random.random() < 0.5))
        missions.append(random_mission(random, start["altitude_m"], start["speed_mps"]))
    autopilot = StockAutopilot(batch, tunes, missions)
    outcomes = run_loop(_PlantInPatchyAir(batch), autopilot, MonitorBank(batch, []), FreeClock(batch))
    used_mps = np.array(autopilot.airspeeds_mps, np.float32).T
    for (job, failure), tune, outcome, used in zip(flights, tunes, outcomes, used_mps, strict=True):
        scenario, trace = job.scenario, _common_channels(outcome, job.scenario, used)
        onset_s = scenario.first_onset_s - SETTLING_S
        is_healthy = trace["t_s"] < (onset_s if failure else np.inf)
        is_upset = (trace["true.alpha_rad"] > trace["true.stall_rad"]) | (trace["true.altitude_m"] < 10)
        if is_healthy.any() and not is_upset[is_healthy].any():  # a stall is not healthy, nor a dive to the ground
            yield Recording(
                logged(trace, logger, bool(tune.has_pitot), generator(scenario.seed, "logger")),
                f"simulated {Path(scenario.vehicle_name).stem} flight {scenario.seed}",
                tuple(FaultLabel(*label, onset_s) for label in failure.labels.items()) if failure else (),
            )


def _common_channels(outcome: Outcome, scenario: Scenario, used_airspeed_mps: np.ndarray) -> dict[str, np.ndarray]:
    trace, vehicle = outcome.trace, scenario.nominal_vehicle
    shares = np.linalg.pinv(surface_mix(vehicle)).T @ [trace[f"{each.name}.command_rad"] for each in vehicle.surfaces]
    trace = trace | dict(zip(OUTPUTS, [*shares.astype(np.float32), trace["engine.throttle_command"]], strict=True))
    trace |= {"t_s": trace["t_s"] - SETTLING_S, "used_airspeed_mps": used_airspeed_mps[: len(trace["t_s"])]}
    return {name: values[trace["t_s"] >= 0] for name, values in trace.items()}
