"""The command line: argument parsing and printing. Each command is one call of the Python API."""

import io
import logging
import os
import sys
import traceback
from contextlib import suppress

import typer

from limphome.cli import cleaning, detectors, evaluation, fitting, fmea, logs, rig, scenarios, sitl, sweeps
from limphome.core.errors import InputError
from limphome.core.start_up import collect_garbage_seldom

app = typer.Typer(
    help="Break a simulated boat or aircraft, find the fault, steer around it, and score the result.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (scenarios, sweeps, fmea, fitting, detectors, evaluation, cleaning, logs, rig, sitl):
    app.add_typer(commands.app)


def main() -> None:
    """Run a command. Exit status: 0 done, 1 a requirement failed, 2 bad input or a fault of the machine."""
    collect_garbage_seldom()
    log = logging.getLogger("limphome")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks "°" should not end the command
    try:
        try:
            app()
        finally:
            print(end="", flush=True)  # a full disk under a redirection shows here
    except Exception as error:
        with suppress(OSError):
            print(f"Error: {_explain(error)}", file=sys.stderr, flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries the failed write again as it exits
        sys.exit(2)


def _explain(error: Exception) -> str:
    """Whatever it is, it must not end in Python's status 1, which here is a verdict."""
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"The machine ran out of memory. {error}".strip()
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})\n"
        "limphome did not expect this. The same call of its Python API shows the whole traceback."
    )
