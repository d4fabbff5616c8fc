"""Three real 3-axis sensors through a pseudo-terminal: lost samples, memory and processor time of `rig watch`.

python benchmarks/rig_endurance.py [orders|lstm-ae] [frames|text] [SECONDS]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from trials import DATA

import limphome

SOURCE = DATA / "propeller/healthy-a/pwm30-3200hz.csv.gz"
RATES_HZ = {"orders": 3200, "lstm-ae": 1000}
SETTLING_S = 20
COMMAND = [sys.executable, "-m", "limphome", "rig"]


def three_sensors(rate_hz: float) -> limphome.Recording:
    """One real run, begun at a different moment for each sensor."""
    t_s, values = limphome.read(SOURCE).resample("XYZ", rate_hz)
    return limphome.Recording(
        {
            f"{part}.{axis}": limphome.Channel(t_s, np.roll(row, 100 * index))
            for index, part in enumerate(("port", "starboard", "bow"))
            for axis, row in zip("XYZ", values, strict=True)
        }
    )


def measure(method: str, format: str, seconds: float, folder: Path) -> None:
    recording, data, detector, port = (
        three_sensors(RATES_HZ[method]),
        *(folder / each for each in ("in.parquet", "d", "port")),
    )
    limphome.write(recording, data)
    limphome.train(method, recording, out=detector)
    common = ["--format", format, "--json", "--seconds"]
    play = [*COMMAND, "play", data, "--to", f"pty:{port}", "--repeat", *common, str(seconds)]
    watch = [*COMMAND, "watch", detector, f"serial:{port}", "--out", folder / "out", *common, str(seconds + 2)]
    player = subprocess.Popen(play, stdout=subprocess.PIPE)
    while not port.exists():
        time.sleep(0.1)
    watcher, readings = psutil.Popen(watch, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE), []
    time.sleep(SETTLING_S)
    while player.poll() is None:
        readings.append((time.perf_counter(), sum(watcher.cpu_times()[:2]), watcher.memory_info().rss / 1e6))
        time.sleep(0.5)
    sent, heard = (json.loads(each.communicate()[0]) for each in (player, watcher))
    wall_s, cpu_s, memory_mb = np.array(readings).T
    recorded = len(limphome.read(heard["recording"]).channel("port.X").t_s)
    print(f"{method}, {format}, 9 channels at {heard['measured_rate_hz']} Hz for {seconds:g} s")
    print(f"  samples: {sent['samples'] + sent['dropped_samples']} due, {heard['samples']} heard, {recorded} recorded")
    print(f"  processor: {100 * np.ptp(cpu_s) / np.ptp(wall_s):.1f}% of a core; alarms: {heard['alarms']}")
    print("  memory (MB) through the run:", *(f"{each.mean():.1f}" for each in np.array_split(memory_mb, 6)))


if __name__ == "__main__":
    method, format, seconds = [*sys.argv[1:], *("orders", "frames", "600")[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as folder:
        measure(method, format, float(seconds), Path(folder))
