"""The commands run, list and new."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

import limphome
from limphome.cli.printing import AsJson, only_json, print_json, print_table
from limphome.cli.settings import ScenarioName, Settings, parse_settings

app = typer.Typer()


@app.command()
def run(
    scenario: ScenarioName,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="The folder for the results. Default: results/NAME.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario's variants, judge them, and write a report."""
    from limphome.reports.tables import score_rows, verdict_lines
    from limphome.reports.timeline import events

    out = out or Path("results", Path(scenario).stem)
    with only_json(as_json):
        result = limphome.run(scenario, parse_settings(settings), out=out)
    if as_json:
        print_json(result.summary() | {"report": str(out / "report.html")})
    else:
        print_table(["", *result.scores], score_rows(result.scores))
        print("", *events(result), "", *verdict_lines(result), "", f"Report: {out / 'report.html'}", sep="\n")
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
    print_table(["Method", ""], built_in["methods"].items())
    return print(f"\nDetectors that are already trained: {', '.join(built_in['detectors'])}.")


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
