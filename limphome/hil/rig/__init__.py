"""Real vibration sensors: recording them, watching them, and putting them in the loop. See docs/rig.md."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from limphome.hil.rig.sources.source import Block, Source, SourceOptions

if TYPE_CHECKING:
    from limphome.simulation.jobs import Job, Outcome, RunOptions

__all__ = ["Block", "Source", "SourceOptions", "run"]


def run(jobs: Sequence["Job"], options: "RunOptions") -> list["Outcome"]:
    """A rig can be in one state only, so it serves the judged variant. The others are simulated, to compare."""
    from limphome.hil.rig.real_time import run_live
    from limphome.hil.rig.replay import run_replay
    from limphome.simulation.loop import simulate
    from limphome.simulation.wiring import listeners_for

    share = options._replace(advance=lambda done: options.advance(done / len(jobs)))

    def run_one(job: "Job") -> "Outcome":
        scenario = job.scenario
        if job.variant != scenario.judged_variant:
            return simulate([job], listeners_for([job], options.trace), share)[0]
        if scenario.rig and scenario.rig.replay:
            return run_replay(job, share, scenario.locate(scenario.rig.replay))
        return run_live(job, share)

    # The rig goes first: a mistake in it is told at once, and its motor does not wait.
    order = sorted(range(len(jobs)), key=lambda place: jobs[place].variant != jobs[place].scenario.judged_variant)
    outcomes = {place: run_one(jobs[place]) for place in order}
    return [outcomes[place] for place in range(len(jobs))]
