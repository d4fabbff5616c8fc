"""What the commands share in how they print."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]


def only_json(as_json: bool) -> AbstractContextManager[Any]:
    """Under --json, what a user's own code prints goes to standard error."""
    return redirect_stdout(sys.stderr if as_json else sys.stdout)


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, indent=2, allow_nan=False))


def show_findings(watch: Callable[[], dict[str, Any]], show: Callable[[dict[str, Any]], None], as_json: bool) -> None:
    """Print what a detector found, even if that is nothing. A part that was not judged gives the exit status 2."""
    from limphome.detectors.stream_monitor import NotJudgedError

    show = print_json if as_json else show
    try:
        summary = watch()
    except NotJudgedError as error:
        show(error.summary)
        raise
    show(summary)
    if summary.get("unjudged_parts"):
        raise typer.Exit(2)


FINDING_COLUMNS = ("Target", "Judged (s)", "Peak score", "Finding", "Time without a verdict")


def finding_rows(stream: dict[str, Any]) -> list[list[str]]:
    """A row for each target in a stream monitor's summary."""
    rows = []
    for target, found in stream["targets"].items():
        own = [each for each in stream["alarms"] if each["target"] == target]
        finding = ", ".join(f"{each.get('kind', each['condition'])} at {each['t_s']:.1f} s" for each in own)
        if found["withdrawn_s"] is not None:
            finding += f", withdrawn after {found['withdrawn_s']:.1f} s"
        if not own and found["first_over_s"] is not None:
            finding = f"not named, but over the threshold at {found['first_over_s']:.1f} s"
        share, reasons = f"{found['unjudged_share']:.0%}", list(found["unjudged_reasons"])
        peak = "" if found["peak_score"] is None else f"{found['peak_score']:.2f}"
        unjudged = f"{share}, mostly as {reasons[0]}" if reasons else share
        rows.append([target, f"{found['judged_s']:.1f}", peak, finding or found["verdict"], unjudged])
    return rows


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows under a header. Cells stay plain text, whatever they hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
