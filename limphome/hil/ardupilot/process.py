"""A SITL process in a folder of its own, which calls out on loopback and listens nowhere."""

import ctypes
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from limphome.core.output import make_way
from limphome.hil.ardupilot.parameters import parameter_text
from limphome.hil.mavlink.link import LOOPBACK
from limphome.hil.mavlink.station import LinkError

SERIAL_PORTS = (0, 1, 2, 5, 6, 7, 8)  # by default each listens on every interface; 3 and 4 hold the GPS
_PR_SET_PDEATHSIG = 1


@contextmanager
def started(
    binary: Path,
    options: Sequence[str],
    parameters: Mapping[str, float],
    mavlink_ports: Sequence[int],
    log: Path | None,
) -> Iterator[Callable[[], None]]:
    """Its first serial ports call these TCP ports. However it ends, its DataFlash log is kept as `log`.

    Yields a function that raises if the process has ended.
    """
    with tempfile.TemporaryDirectory(prefix="limphome-sitl-") as name, socket.socket(type=socket.SOCK_DGRAM) as rc:
        rc.bind((LOOPBACK, 0))  # SITL would take RC input on every interface, and cannot while this is held
        folder, devices = Path(name), [f"tcpclient:{LOOPBACK}:{port}" for port in mavlink_ports]
        devices += ["none"] * (len(SERIAL_PORTS) - len(devices))
        (folder / "defaults.parm").write_text(parameter_text(parameters))
        command = [str(binary), "--wipe", "--defaults=defaults.parm", f"--rc-in-port={rc.getsockname()[1]}"]
        command += [f"--serial{number}={device}" for number, device in zip(SERIAL_PORTS, devices, strict=True)]
        with (folder / "console.txt").open("wb") as console:
            process = subprocess.Popen(
                [*command, *options],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                process_group=0,
                preexec_fn=_dying_with_parent(),
            )
        try:
            yield partial(_require_running, process)
        except LinkError as error:
            lines = (folder / "console.txt").read_text(errors="replace").splitlines()
            last_lines = list(dict.fromkeys(filter(None, map(str.strip, lines))))[-8:]
            raise LinkError("\n  ".join([f"{error}\nThe end of {binary.name}'s output:", *last_lines])) from None
        finally:
            process.kill()  # it ignores gentler signals while it waits for physics
            process.wait()
            if log and (logs := sorted(folder.glob("logs/*.BIN"))):
                shutil.move(logs[-1], make_way(log))


def _require_running(process: subprocess.Popen[bytes]) -> None:
    if (status := process.poll()) is not None:
        raise LinkError(f"ArduPilot ended with {signal.Signals(-status).name if status < 0 else f'status {status}'}.")


def _dying_with_parent() -> Callable[[], int] | None:
    """What a child calls so that it cannot outlive us, even if we are killed."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL) if sys.platform == "linux" else None
