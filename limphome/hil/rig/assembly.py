"""A scenario's `[rig]` as parts of the loop: a monitor for each live sensor, and the clock that they run on."""

from collections.abc import Sequence

from limphome.core.errors import InputError
from limphome.hil.rig.clock import RigClock
from limphome.hil.rig.live_monitor import LiveMonitor
from limphome.hil.rig.replay import ReplayClock
from limphome.hil.rig.wall_clock import WallClock
from limphome.simulation.batch import Batch
from limphome.simulation.jobs import Job


def live_monitors(job: Job) -> list[LiveMonitor]:
    scenario = job.scenario
    monitors = [LiveMonitor(each, job) for each in scenario.rig.sensors] if scenario.rig else []
    live = [part for monitor in monitors for part in monitor.propellers]
    fed = live + [each.target for each in scenario.recordings]
    if twice := [part for part in live if fed.count(part) > 1]:
        raise InputError(f"{scenario.source}: more than one sensor or recording feeds '{twice[0]}'.")
    return monitors


def clock_for(batch: Batch, monitors: Sequence[LiveMonitor]) -> RigClock:
    table = batch.scenario.rig if batch.jobs[0].is_on_rig else None  # or else a serial device sets the pace
    if table and table.replay:
        return ReplayClock(batch, monitors, batch.scenario.locate(table.replay))
    return WallClock(batch, monitors)
