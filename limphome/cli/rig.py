"""The commands rig record, rig watch and rig play."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from limphome.cli.printing import FINDING_COLUMNS, AsJson, finding_rows, print_json, print_table, show_findings
from limphome.cli.reading import parse_units, with_reading_options

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()
rig = typer.Typer(help="Record, watch or imitate a live vibration sensor.", no_args_is_help=True)
app.add_typer(rig, name="rig")

Address = Annotated[
    str,
    Argument(
        help="serial:PORT[,BAUD], udp:[HOST:]PORT, mavlink:ADDRESS, sound:[DEVICE], file:PATH or python:FILE:CLASS."
    ),
]
Columns = Annotated[str, Option(metavar="A,B,...", help="The values of a sample, in order; - skips one.")]
Format = Annotated[str | None, Option(metavar="NAME", help="text (the default), frames or witmotion.")]
Rate = Annotated[float | None, Option("--rate", metavar="HZ", help="The nominal rate. Default: measured.")]
Units = Annotated[str, Option(metavar="NAME=UNIT,...", help="Units that the columns' names do not give.")]
Esc = Annotated[str | None, Option(metavar="N[@ADDRESS]", help="Add rpm from this ESC's MAVLink telemetry.")]
Seconds = Annotated[float | None, Option(metavar="N", help="Stop after this long. Default: at Ctrl-C.")]
Out = Annotated[Path | None, Option(help="A .csv file or a folder for the recording. Default: results/rig-TIME.")]


@rig.command()
def record(
    source: Address,
    columns: Columns = "",
    format: Format = None,
    rate_hz: Rate = None,
    units: Units = "",
    esc: Esc = None,
    seconds: Seconds = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Record a sensor as it goes. Type a note and Enter to mark an event, or `fault KIND` to label what follows."""
    from limphome.api.rig import rig_record

    options = _options(columns, format, rate_hz, units, esc)
    with _or_new_folder(out) as out:
        (print_json if as_json else _show)(rig_record(source, out, seconds=seconds, commands=_typed_lines(), **options))


@rig.command()
def watch(
    detector: Annotated[str, Argument(help="A detector file, or a shipped one such as usv-3m.orders.")],
    source: Address,
    columns: Columns = "",
    format: Format = None,
    rate_hz: Rate = None,
    units: Units = "",
    esc: Esc = None,
    seconds: Seconds = None,
    act: Annotated[bool, Option("--act", help="Answer a MAVLink vehicle's alarms: see docs/ardupilot.md.")] = False,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run a detector on a live sensor, and record it. Type `baseline` and Enter after changing the propeller."""
    from limphome.api.rig import rig_watch

    options = _options(columns, format, rate_hz, units, esc)
    with _or_new_folder(out) as out:
        options |= {"seconds": seconds, "out": out, "commands": _typed_lines(), "act": act}
        show_findings(lambda: rig_watch(detector, source, **options), _show, as_json)


@rig.command()
@with_reading_options
def play(
    data: Annotated[list[Path], Argument(help="Recordings, which are played one after another.")],
    to: Annotated[str, Option(metavar="WHERE", help="pty, pty:PATH or udp:[HOST:]PORT.")] = "pty",
    format: Format = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Stop after this much of the data.")] = None,
    repeat: Annotated[bool, Option("--repeat", help="Start again at the end.")] = False,
    timed: Annotated[bool, Option("--timed", help="Start each line of text with its time.")] = False,
    speed: Annotated[float, Option(metavar="FACTOR", help="Run the sender's clock fast or slow.")] = 1.0,
    out: Annotated[Path | None, Option(help="Also write the result to this file, as JSON.")] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Serve recordings in real time, as a sensor would. A pseudo-terminal starts when its port is opened."""
    from limphome.api.rig import rig_play

    pacing: dict[str, Any] = {"seconds": seconds, "repeat": repeat, "timed": timed, "speed": speed}
    played = rig_play(data, to, format=format or "text", reading=reading, out=out, **pacing)
    if as_json:
        return print_json(played)
    print(f"Sent {played['samples']:,} samples, and got {played['commands']:,} commands.")
    if played["dropped_samples"]:
        print(f"Another {played['dropped_samples']:,} samples found the port closed or full.")
    return None


def _options(columns: str, format: str | None, rate_hz: float | None, units: str, esc: str | None) -> dict[str, Any]:
    return {"columns": columns, "format": format, "rate_hz": rate_hz, "units": parse_units([units]), "esc": esc}


@contextmanager
def _or_new_folder(out: Path | None) -> Iterator[Path]:
    """By default, a folder that no other recording has, even one begun in the same second. It is not left empty."""
    if out:
        yield out
        return
    name = time.strftime("rig-%Y%m%d-%H%M%S")
    for number in count(1):
        folder = Path("results", name if number == 1 else f"{name}-{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()


def _typed_lines() -> Iterator[str]:
    if hasattr(signal, "SIGTTIN"):  # a job in the background would be suspended for reading the terminal
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)

    encoding = os.device_encoding(0) or "utf-8"

    def lines() -> Iterator[str]:
        # Unbuffered, since a thread that waits inside sys.stdin keeps Python from exiting.
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keyboard:
            yield from (line.decode(encoding, "replace") for line in iter(lambda: keyboard.readline(1000), b""))

    return lines()


def _show(summary: dict[str, Any]) -> None:
    print(f"{summary['samples']:,} samples from {summary['source']}, and {summary['dropped_samples']:,} lost.")
    events = [(each["t_s"], f"{each['channel']} is {each['fault']}") for each in summary.get("sensor_faults", ())]
    for t_s, text in sorted(events + [(each["t_s"], each["action"]) for each in summary.get("actions", ())]):
        print(f"{t_s:7.1f} s  {text}")
    if "targets" in summary:
        print_table(FINDING_COLUMNS, finding_rows(summary))
    if summary.get("recording"):
        print(summary["recording_error"] or f"Recorded at {summary['rate_hz']:g} Hz: {summary['recording']}")
    if summary.get("new_detector"):
        print(f"New baseline: {summary['new_detector']}")
