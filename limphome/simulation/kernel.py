"""The compiled heart of the loop: sense, control, score and step, for every run of a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from limphome.core.compiled import Record, kernel, record
from limphome.dynamics.actuators import reveal_actuators
from limphome.dynamics.bus import BUS, MAX_PARTS
from limphome.dynamics.parts import Vehicle
from limphome.dynamics.sensors import reveal_sensors
from limphome.health import HEALTH
from limphome.scenarios.scenario import Scenario
from limphome.simulation.scorecard import SCORECARD, Ending

Channels = dict[str, np.ndarray]

# The stages of a tick, as bits. GUIDE estimates, supervises and sets targets; HOLD turns those into the pilot's
# `demand`; ALLOCATE turns that into commands; SCORE also tapes and counts the tick; MOVE steps the vehicle.
SENSE, GUIDE, HOLD, ALLOCATE, SCORE, MOVE = 1, 2, 4, 8, 16, 32
ACT = SCORE | MOVE
WHOLE_TICK = SENSE | GUIDE | HOLD | ALLOCATE | ACT


@dataclass(frozen=True)
class VehicleKind:
    """All that the loop needs to know about boats, or about aircraft."""

    vehicle_file: type[Vehicle]
    scenario_file: type[Scenario]
    run_record: np.dtype
    set_up: Callable[..., None]  # (run record, scenario, faults)
    advance: Callable[..., int]  # made by `compile_loop`
    truth: Callable[..., Channels]  # (run records, vehicle): the fields that a trace shows
    intentions: Callable[..., Channels]  # (autopilot records, vehicle): likewise
    scores: Callable[..., dict[str, Any]]  # (run record, scenario): those that only this kind has
    ambient_vibration_mps2: Callable[..., float]  # (scenario)
    manoeuvre: Callable[..., dict[str, Any]]  # (vehicle, generator): overrides for a random healthy run
    loops: dict[str, int]  # those that a user's controller can replace, and their places in the pilot's demand
    calibration_runs: int
    shipped_methods: tuple[str, ...]


def run_record(plant: np.dtype, pilot: np.dtype, tally: np.dtype) -> np.dtype:
    """One run's whole state. The pilot is handed only itself, the bus, the health records and the route."""
    parts = {"plant": plant, "bus": BUS, "pilot": pilot, "card": SCORECARD, "tally": tally}
    return record("rate_hz", "tick is_oracle first_leg", health=(HEALTH, MAX_PARTS), **parts)


def compile_loop(
    sense: Callable[[Record, Record], None],
    guide: Callable[[Record, Record, np.ndarray, np.ndarray], None],
    hold: Callable[[Record, Record], None],
    allocate: Callable[[Record, Record, np.ndarray], None],
    score: Callable[[Record, np.ndarray], None],
    step: Callable[[Record, Record], None],
) -> Callable[..., int]:
    """Fuse one kind of vehicle's parts into a single kernel."""

    @kernel
    def advance(
        runs: np.ndarray, all_legs: np.ndarray, words: np.ndarray, taps: np.ndarray, tape: np.ndarray, stages: int
    ) -> int:
        """Run as many ticks as the tape (runs, taps, ticks) holds, and return how many runs go on.

        `words` is `runs` seen as rows of floats, and `taps` the columns to copy. Past a run's end the tape is NaN.
        """
        running = 0
        for index, run in enumerate(runs):
            legs = all_legs[run.first_leg :]
            for tick in range(tape.shape[2]):
                if run.card.ending != Ending.RUNNING:
                    tape[index, :, tick:] = np.nan
                    break
                if stages & SENSE:
                    run.bus.t_s = run.tick / run.rate_hz
                    sense(run.plant, run.bus)
                    if run.is_oracle:
                        reveal_actuators(run.plant.actuators, run.health)
                        reveal_sensors(run.plant.sensors, run.health, run.bus.t_s)
                if stages & GUIDE:
                    guide(run.pilot, run.bus, run.health, legs)
                if stages & HOLD:
                    hold(run.pilot, run.bus)
                if stages & ALLOCATE:
                    allocate(run.pilot, run.bus, run.health)
                if stages & SCORE:
                    score(run, legs)
                    for row in range(len(taps)):
                        tape[index, row, tick] = words[index, taps[row]]
                    run.tick += 1
                if stages & MOVE and run.card.ending == Ending.RUNNING:
                    step(run.plant, run.bus)
            running += run.card.ending == Ending.RUNNING
        return running

    return advance
