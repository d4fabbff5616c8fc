"""From the last byte of a window to the command that answers it, timed at the rig's end of a pseudo-terminal.

python benchmarks/rig_latency.py [orders|lstm-ae] [SECONDS]

This process plays the rig: a real healthy propeller, and for the last ten seconds a damaged one. `limphome run`
is another process. Each command tells how many samples it has tracked.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
from trials import DATA

import limphome
from limphome.detectors import running_samples
from limphome.detectors.vibration.order_tracker import TrackerSettings
from limphome.hil.rig.protocols import frames
from limphome.hil.rig.sources.player import PseudoTerminal

PROPELLER = DATA / "propeller"
FRAME_SAMPLES, DAMAGED_S = 8, 10
SCENARIO = """
vehicle = "usv-3m"
variants = ["aided"]
duration_s = {seconds}
route = {{ waypoints_m = [[0, 0], [5000, 0]], speed_mps = 1.0 }}
rig.sensors = [{{ source = "{port}", format = "frames", detector = "rig.detector", target = "port" }}]
rig.outputs = {{ enabled = true, to = "{port}", actuators = ["port"], limit = 1.0 }}
"""


def measure(method: str, seconds: float, folder: Path) -> None:
    detector = limphome.train(
        method, sorted(PROPELLER.glob("healthy-a/pwm[234]0-[12].csv.gz")), out=folder / "rig.detector"
    )
    healthy, damaged = (
        running_samples(detector, limphome.read(PROPELLER / each / "pwm30-3.csv.gz")).T
        for each in ("healthy-a", "damaged-a")
    )
    port, hop, parse = PseudoTerminal(None), TrackerSettings.of(detector).hop, frames.FrameParser()
    (folder / "rig.toml").write_text(SCENARIO.format(seconds=seconds, port=port.address))
    command = [sys.executable, "-m", "limphome", "run", folder / "rig.toml", "--out", folder, "--json"]
    loop = subprocess.Popen(command, stdout=subprocess.PIPE)
    while not port.is_open:
        time.sleep(0.01)

    windows: deque[tuple[int, float]] = deque()
    answers: list[tuple[float, int]] = []  # the latency in ms, and the command
    start_s, sent, has_begun = time.perf_counter(), 0, False
    while port.is_open:
        wait_s = start_s + (sent + FRAME_SAMPLES) / detector.rate_hz - time.perf_counter()
        for frame in parse(port.read(max(wait_s, 0))):
            while windows and windows[0][0] <= frame.number:
                answers.append((1000 * (time.perf_counter() - windows.popleft()[1]), frame.values[0, 1]))
            has_begun = True
        if wait_s <= 0 and port.is_open:
            source = healthy if sent < (seconds - DAMAGED_S) * detector.rate_hz else damaged
            data = frames.encode(frames.INTEGERS, sent, source.take(range(sent, sent + FRAME_SAMPLES), 0, mode="wrap"))
            sent += FRAME_SAMPLES
            if has_begun and sent % hop < FRAME_SAMPLES:
                windows.append((sent - sent % hop, time.perf_counter()))
            port.write(data)

    scores = json.loads(loop.communicate()[0])["variants"]["aided"]
    latencies_ms = [latency_ms for latency_ms, _ in answers[:-1]]
    shut_off_ms = next(latency_ms for latency_ms, share in answers if share == 0)
    print(
        f"{method}: {len(latencies_ms)} windows; alarms: {[(each['t_s'], each['target']) for each in scores['alarms']]}"
    )
    print("  median, p99 and worst (ms):", *np.quantile(latencies_ms, [0.5, 0.99, 1]).round(2))
    print(f"  the window that shut the thruster off: {shut_off_ms:.2f} ms")
    print("  the report says:", {key: scores[key] for key in ("latency_p99_ms", "jitter_p99_ms", "missed_deadlines")})


if __name__ == "__main__":
    method, seconds = [*sys.argv[1:], *("orders", "120")[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as folder:
        measure(method, float(seconds), Path(folder))
