"""How fast `ultrastick` flies under ArduPlane at 400 Hz, from starting the process to the route's end."""

import os
import resource
import time

from trials import row, table

import limphome
from limphome.hil.ardupilot.json_backend import FRAME_RATE_HZ, JsonBackend

REPEATS = 3
frames = 0


def counted(backend, states, exchange=JsonBackend.exchange):
    global frames
    frames += len(states)
    exchange(backend, states)


def clocks_s():
    """Simulated time, wall time, our CPU time and ArduPilot's."""
    theirs = resource.getrusage(resource.RUSAGE_CHILDREN)
    return frames / FRAME_RATE_HZ, time.perf_counter(), time.process_time(), theirs.ru_utime + theirs.ru_stime


def timed(scenario):
    before = clocks_s()
    limphome.run_batch([scenario])
    return [now - then for now, then in zip(clocks_s(), before, strict=True)]


JsonBackend.exchange = counted
table(
    "Detectors", "× real time, by the wall clock", "× real time, by both sides' CPU time", "Our share of the CPU time"
)
for detectors in (["none"], ["residual"], ["residual", "orders"]):
    scenario = limphome.load_scenario("plane-healthy", {"controller": "ardupilot", "detector": detectors})
    timed(limphome.load_scenario(scenario, {"duration_s": 1}))  # compiles and calibrates
    simulated_s, wall_s, ours_s, theirs_s = min((timed(scenario) for _ in range(REPEATS)), key=lambda times: times[1])
    cpu_s = ours_s + theirs_s
    row(", ".join(detectors), f"{simulated_s / wall_s:.0f}", f"{simulated_s / cpu_s:.0f}", f"{ours_s / cpu_s:.0%}")
print(f"\nThe best of {REPEATS}, on {os.cpu_count()} cores with a load of {os.getloadavg()[0]:.1f}.")
