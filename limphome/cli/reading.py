"""The options of every command that reads recordings.

@app.command()
@with_reading_options
def detect(data: Path, *, reading: "ReadOptions") -> None: ...
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from limphome.core.errors import InputError

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions


def _reading_options(
    *,
    channels: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Use only these channels; * stands for any text.")
    ] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="A table's time column.")] = None,
    time_unit: Annotated[str | None, Option(metavar="UNIT", help="Its unit: s, ms, us, ns, min, h or d.")] = None,
    rate_hz: Annotated[
        float | None, Option("--rate", metavar="HZ", help="Rows a second, in place of a time column.")
    ] = None,
    units: Annotated[
        list[str] | None, Option(metavar="NAME=UNIT,...", help="Units that the file does not give.")
    ] = None,
    columns: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that maps your columns to limphome's channels.")
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the fault.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="A table's decimal mark: . or ,")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    variant: Annotated[str | None, Option(metavar="NAME", help="The run of a simulated trace.")] = None,
    system: Annotated[int | None, Option(metavar="ID", help="The MAVLink system of a .tlog.")] = None,
    whole_log: Annotated[
        bool | None,
        Option(
            "--whole-log/--flight-only",
            help="Keep or drop a flight log's time on the ground. By default, inspect and convert keep it.",
        ),
    ] = None,
    start_s: Annotated[
        float | None, Option("--start", metavar="S", help="Skip what comes before this time in the file.")
    ] = None,
    end_s: Annotated[
        float | None, Option("--end", metavar="S", help="Skip what comes after this time in the file.")
    ] = None,
) -> None:
    """Lends its signature, a parameter for each field of `ReadOptions`."""


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. Its parameter `reading` gets them as one `ReadOptions`."""
    shared = inspect.signature(_reading_options).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = _parse({name: arguments.pop(name) for name in shared})
        command(**arguments, reading=reading)

    parameters = [*own, *shared.values()]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _parse(given: dict[str, Any]) -> "ReadOptions":
    from limphome.recordings import ReadOptions

    given.update(channels=_items(given["channels"]), units=parse_units(given["units"]))
    return ReadOptions(**given)


def parse_units(lists: list[str] | None) -> dict[str, str]:
    units = {}
    for pair in _items(lists):
        name, equals, unit = pair.rpartition("=")
        if not equals:
            raise InputError(f"--units takes NAME=UNIT, such as X=g, not '{pair}'.")
        units[name.strip()] = unit.strip()
    return units


def _items(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(item.strip() for text in lists or () for item in text.split(",") if item.strip())
