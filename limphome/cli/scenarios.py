"""The commands run, list and new."""

import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

import limphome
from limphome.cli.printing import AsJson, print_json, print_table
from limphome.errors import InputError

app = typer.Typer()


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A built-in name, or the path of a TOML file.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a value, such as faults.0.at_s=30. KEY= removes it."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the results. Default: results/NAME.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario's variants, judge them, and write a report."""
    from limphome.reports.tables import score_rows, verdict_lines

    out = out or Path("results", Path(scenario).stem)
    result = limphome.run(scenario, dict(map(_parse_setting, settings or [])), out=out)
    if as_json:
        print_json(result.summary() | {"report": str(out / "report.html")})
    else:
        print_table(["", *result.scores], score_rows(result.scores))
        print("", *verdict_lines(result), "", f"Report: {out / 'report.html'}", sep="\n")
    raise typer.Exit(0 if result.passed else 1)


@app.command("list")
def list_built_in(
    out: Annotated[Path | None, typer.Option(help="Also write the list to this file, as JSON.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the built-in scenarios, vehicles, faults and detection methods."""
    built_in = limphome.list_built_in(out=out)
    if as_json:
        return print_json(built_in)
    print_table(["Scenario", ""], built_in["scenarios"].items())
    for name, vehicle in built_in["vehicles"].items():
        parts_by_faults = defaultdict(list)
        for part, kinds in vehicle["parts"].items():
            parts_by_faults[", ".join(kinds)].append(part)
        print(f"\nVehicle {name}: {vehicle['description']}")
        print_table(["Targets", "Faults"], [(", ".join(parts), kinds) for kinds, parts in parts_by_faults.items()])
    print()
    return print_table(["Method", ""], built_in["methods"].items())


@app.command()
def new(
    file: Annotated[Path, typer.Argument(help="The TOML file to create.")],
    source: Annotated[str, typer.Option("--from", help="A built-in scenario or vehicle.")] = "usv-port-propeller",
    out: Annotated[Path, typer.Option(help="The folder to create it in.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Copy a built-in scenario or vehicle, with its comments, for you to edit."""
    path = limphome.new(out / file, source)
    if as_json:
        print_json({"file": str(path), "from": source})
    else:
        print(f"Wrote {path}, a copy of {source}.")


def _parse_setting(setting: str) -> tuple[str, Any]:
    """The value is read as TOML, and as plain text if it is none."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, such as faults.0.at_s=30, not '{setting}'.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        is_bare_list = text.startswith("[") and text.endswith("]")  # the shell has eaten the quotes
        return key, [word.strip() for word in text[1:-1].split(",")] if is_bare_list else text or None
