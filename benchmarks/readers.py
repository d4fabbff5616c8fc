"""How fast logs load, beside each format's own library, and how much memory a large log takes.

    python benchmarks/readers.py [--megabytes 500]

Times are CPU seconds, the best of three, with imports done. Large logs are a SITL flight repeated.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

os.environ |= {"MAVLINK20": "1", "POLARS_MAX_THREADS": "1"}

from pymavlink import mavutil
from pyulog import ULog
from rosbags.highlevel import AnyReader
from trials import DATA, least_cpu_s

from limphome.cli.printing import print_table
from limphome.recordings import ReadOptions, read, read_all

LOAD = """
import sys, time
from limphome.recordings import read
recording = read(sys.argv[1])
peak_kb = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), peak_kb, recording.duration_s)
"""


def pymavlink_loop(path: Path) -> None:
    log = mavutil.mavlink_connection(str(path))
    while log.recv_msg():
        pass
    log.close()


def rosbags_loop(path: Path) -> None:
    with AnyReader([path]) as bag:
        for connection, _, raw in bag.messages():
            bag.deserialize(raw, connection.msgtype)


PEERS: dict[str, Callable[[Path], object]] = {
    ".bin": pymavlink_loop,
    ".log": pymavlink_loop,
    ".tlog": pymavlink_loop,
    ".ulg": lambda path: ULog(str(path)),
    ".bag": rosbags_loop,
}


def compare_speed() -> None:
    rows = []
    for suffix, peer in PEERS.items():
        for path in sorted(each for each in (DATA / "logs").glob("*/*") if each.suffix.lower() == suffix):
            ours_s, theirs_s = (
                least_cpu_s(lambda path: read(path, ReadOptions(whole_log=True)), path),
                least_cpu_s(peer, path),
            )
            figures = (path.stat().st_size / 1e6, ours_s * 1e3, theirs_s * 1e3, theirs_s / ours_s)
            rows.append([str(path.relative_to(DATA)), *(f"{each:.1f}" for each in figures)])
    print_table(["log", "MB", "limphome ms", "peer ms", "times as fast"], rows)
    for folder in ("alfa", "propeller"):
        print(f"All of {folder}/: {least_cpu_s(read_all, DATA / folder):.1f} s")


def measure_memory(megabytes: int) -> None:
    rows = []
    for name in ("sitl/healthy.BIN", "sitl/stuck_aileron.BIN", "dronekit_la/log171.bin", "sitl/healthy.tlog"):
        flight = (DATA / "logs" / name).read_bytes()
        with tempfile.NamedTemporaryFile(suffix=Path(name).suffix) as file:
            while file.tell() < megabytes * 1e6:
                file.write(flight)
            file.flush()
            done = subprocess.run([sys.executable, "-c", LOAD, file.name], capture_output=True, text=True, check=True)
            seconds, peak_kb, duration_s = map(float, done.stdout.split())
            figures = (
                file.tell() / 1e6,
                duration_s / 3600,
                seconds,
                peak_kb * 1024 / 1e6,
                peak_kb * 1024 / file.tell(),
            )
        rows.append([name, *(f"{each:.2f}" for each in figures)])
    print_table(["repeated", "MB", "hours", "process s", "peak MB", "times its size"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="the size of the large logs")
    size = parser.parse_args().megabytes
    logging.disable(logging.WARNING)
    compare_speed()
    measure_memory(size)
