"""The command fmea."""

from pathlib import Path
from typing import Annotated

import typer

import limphome
from limphome.cli.printing import AsJson, only_json, print_json
from limphome.cli.settings import ScenarioName, Settings, Varied, parse_settings, parse_varied
from limphome.cli.sweeps import Out, Scheduler, Workers

app = typer.Typer()


@app.command()
def fmea(
    scenario: ScenarioName,
    runs: Annotated[int, typer.Option(help="How many for each failure.")] = 20,
    pairs: Annotated[bool, typer.Option("--pairs", help="Also fail every two parts.")] = False,
    parts: Annotated[list[str] | None, typer.Option("--part", help="Only this part. Repeat it for more.")] = None,
    vary: Varied = None,
    settings: Settings = None,
    baseline: Annotated[Path | None, typer.Option(help="A pinned table, as the gate in place of [require].")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Fail every part in every way, and tabulate what the vehicle survives."""
    from limphome.reports.fmea_words import fmea_lines

    out = out or Path("results", f"{Path(scenario).stem}-fmea")
    design = {"pairs": pairs, "parts": parts, "vary": parse_varied(vary), "overrides": parse_settings(settings)}
    with only_json(as_json):
        analysis = limphome.fmea(
            scenario, runs, baseline=baseline, workers=workers, scheduler=scheduler, out=out, **design
        )
    if as_json:
        print_json(analysis.summary() | {"report": str(out / "report.html"), "table": str(out / "fmea.csv")})
    else:
        print(
            *fmea_lines(analysis.summary()),
            "",
            f"Table: {out / 'fmea.csv'}",
            f"Report: {out / 'report.html'}",
            sep="\n",
        )
    raise typer.Exit(0 if analysis.passed else 1)
