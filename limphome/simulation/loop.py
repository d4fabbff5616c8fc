"""The one closed loop, over any plant, controller, monitors and clock."""

from collections.abc import Sequence
from contextlib import ExitStack

from limphome.simulation.batch import Batch
from limphome.simulation.contracts import BuiltInAutopilot, Clock, Controller, FreeClock, Plant, SimulatedPlant
from limphome.simulation.jobs import Job, Outcome, RunOptions
from limphome.simulation.kernel import SCORE, WHOLE_TICK
from limphome.simulation.monitors import LoopMonitor, MonitorBank, channels_of


def run_loop(plant: Plant, controller: Controller, monitors: MonitorBank, clock: Clock) -> list[Outcome]:
    """Run the batch that these parts share to its end. They are opened and closed with the clock first."""
    batch, parts = plant.batch, (clock, monitors, plant, controller)
    is_fused = all(part.is_compiled for part in (plant, controller, clock)) and not monitors.is_live
    with ExitStack() as stack:
        for part in reversed(parts):
            stack.push(part.close)
        for part in parts:
            part.open()
        while batch.running:
            if is_fused:  # the same ticks as below, in one call of the kernel
                batch.run(WHOLE_TICK, batch.span_ticks)
            for _ in range(0 if is_fused else batch.span_ticks):
                if not clock.wait():
                    batch.interrupt()
                    break
                plant.sense()
                monitors.poll()
                controller.step()
                batch.defer(SCORE)
                plant.step()
                clock.tick_done()
                if not batch.running:
                    break
            monitors.update(batch.take_span())
    outcomes = batch.outcomes()
    for run, outcome in enumerate(outcomes):
        for part in parts:
            part.annotate(run, outcome)
    return outcomes


def simulate(jobs: Sequence[Job], monitors: Sequence[LoopMonitor], options: RunOptions) -> list[Outcome]:
    """Our physics under our autopilot, as fast as they will go."""
    batch = Batch(jobs, options, channels_of(monitors))
    return run_loop(SimulatedPlant(batch), BuiltInAutopilot(batch), MonitorBank(batch, monitors), FreeClock(batch))


def warm_up(job: Job, monitors: Sequence[LoopMonitor]) -> None:
    """Load the compiled code on a spare run, as a rig needs for its first ticks to be on time."""
    brief = job._replace(scenario=job.scenario.model_copy(update={"duration_s": 1.0}))
    simulate([brief], monitors, RunOptions(vibration=True))
