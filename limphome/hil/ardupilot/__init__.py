"""Real ArduPilot SITL as a scenario's controller. docs/ardupilot.md describes it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from limphome.simulation.jobs import Job, Outcome, RunOptions


def run(jobs: Sequence["Job"], options: "RunOptions") -> list["Outcome"]:
    """Fly each job in turn, under a new ArduPilot process."""
    from limphome.hil.ardupilot.runner import run_in_turn  # `sitl install` needs none of the simulator

    return run_in_turn(jobs, options)
