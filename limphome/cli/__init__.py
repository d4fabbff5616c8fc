"""The command line: argument parsing and printing. Each command is one call of the Python API."""

import io
import logging
import sys

import typer

from limphome.cli import cleaning, detectors, evaluation, logs, rig, scenarios, sitl, sweeps
from limphome.core.errors import InputError

app = typer.Typer(
    help="Break a simulated boat or aircraft, find the fault, steer around it, and score the result.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (scenarios, sweeps, detectors, evaluation, cleaning, logs, rig, sitl):
    app.add_typer(commands.app)


def main() -> None:
    """Run a command. Exit status: 0 done, 1 a requirement failed, 2 bad input."""
    log = logging.getLogger("limphome")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks "°" should not end the command
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
