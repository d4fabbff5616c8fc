"""The compiled kernel of the loop: sense, control, score and move, for every run of a batch."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from limphome.core.compiled import inline, kernel
from limphome.core.records import Record, Records
from limphome.dynamics.actuators import reveal_actuators
from limphome.dynamics.bus import MAX_PARTS, Bus
from limphome.dynamics.sensors import reveal_sensors
from limphome.health import Health
from limphome.simulation.scorecard import Ending, Scorecard, score_commands

# The stages of a tick, as bits. GUIDE estimates, supervises and sets targets; HOLD turns those into the autopilot's
# `demand`; ALLOCATE turns that into commands; SCORE also records and counts the tick; MOVE steps the vehicle.
SENSE, GUIDE, HOLD, ALLOCATE, SCORE, MOVE = 1, 2, 4, 8, 16, 32
CONTROL = GUIDE | HOLD | ALLOCATE
WHOLE_TICK = SENSE | CONTROL | SCORE | MOVE


class Run(Record):
    """One run's whole state. Each kind of vehicle adds its `plant`, its `pilot` and its own `tally` of errors."""

    rate_hz: float
    tick: int
    is_oracle: bool
    first_leg: int  # where its route starts among the legs of the batch
    health: Annotated[Records[Health], MAX_PARTS]
    bus: Bus
    card: Scorecard


AnyRun = TypeVar("AnyRun", bound=Run)
PlantState = TypeVar("PlantState")
PilotState = TypeVar("PilotState")


@inline
def inform_oracle(run: Any, t_s: float) -> None:
    """In the oracle variant, put the true faults in the health records."""
    if run.is_oracle:
        reveal_actuators(run.plant.actuators, run.health)
        reveal_sensors(run.plant.sensors, run.health, t_s)


def compile_loop(
    sense: Callable[[PlantState, Bus], None],
    guide: Callable[[PilotState, Bus, Any, Any], None],
    hold: Callable[[PilotState, Bus], None],
    allocate: Callable[[PilotState, Bus, Any], None],
    score: Callable[[AnyRun, Any], None],
    step: Callable[[PlantState, Bus], None],
) -> Callable[..., int]:
    """Fuse one kind of vehicle's stages. The autopilot gets only its own state, the bus, the health and the route."""

    @kernel
    def advance(
        runs: Any, all_legs: Any, words: np.ndarray, taps: np.ndarray, buffer: Any, first: int, end: int, stages: int
    ) -> int:
        """Run the ticks from `first` to `end` of the trace buffer (runs, taps, ticks). Returns how many runs go on.

        `words` is `runs` seen as rows of floats, and `taps` the columns to record. Past a run's end the buffer is NaN.
        """
        running = 0
        for index, run in enumerate(runs):
            legs = all_legs[run.first_leg :]
            for tick in range(first, end):
                if run.card.ending != Ending.RUNNING:
                    buffer[index, :, tick:end] = np.nan
                    break
                if stages & SENSE:
                    run.bus.t_s = run.tick / run.rate_hz
                    sense(run.plant, run.bus)
                    inform_oracle(run, run.bus.t_s)
                if stages & GUIDE:
                    guide(run.pilot, run.bus, run.health, legs)
                if stages & HOLD:
                    hold(run.pilot, run.bus)
                if stages & ALLOCATE:
                    allocate(run.pilot, run.bus, run.health)
                if stages & SCORE:
                    score(run, legs)
                    score_commands(run.card, run.plant.actuators, run.bus)
                    for row in range(len(taps)):
                        buffer[index, row, tick] = words[index, taps[row]]
                    run.tick += 1
                if stages & MOVE and run.card.ending == Ending.RUNNING:
                    step(run.plant, run.bus)
            running += run.card.ending == Ending.RUNNING
        return running

    return advance
