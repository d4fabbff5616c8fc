"""The commands sweep, search and compare."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import limphome
from limphome.cli.printing import AsJson, only_json, print_json, print_table
from limphome.cli.settings import ScenarioName, Settings, Varied, parse_settings, parse_varied

app = typer.Typer()

Out = Annotated[Path | None, typer.Option(help="The folder for the results. Default: one under results/.")]
Workers = Annotated[int | None, typer.Option(help="Local processes. Default: one a core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]


@app.command()
def sweep(
    scenario: ScenarioName,
    vary: Varied = None,
    runs: Annotated[int | None, typer.Option(help="How many. Default: each combination of the choices once.")] = None,
    settings: Settings = None,
    grid: Annotated[bool, typer.Option("--grid", help="Step evenly through ranges, instead of sampling them.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    export: Annotated[Path | None, typer.Option(help="Also write each run's labelled recording here.")] = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario over many values and seeds, and map what survives."""
    from limphome.reports.tables import sweep_lines

    out = out or Path("results", f"{Path(scenario).stem}-sweep")
    options = {"grid": grid, "workers": workers, "scheduler": scheduler, "out": out, "export": export}
    with only_json(as_json):
        swept = limphome.sweep(scenario, parse_varied(vary), runs, overrides=parse_settings(settings), **options)
    summary = swept.summary()
    if as_json:
        print_json(summary | {"report": str(out / "report.html")})
    else:
        if any(summary["influence"].values()):
            print_table(["Value", "Explains"], [(key, f"{share:.0%}") for key, share in summary["influence"].items()])
        print("", *sweep_lines(summary), f"Report: {out / 'report.html'}", sep="\n")
    raise typer.Exit(0 if summary["passed_runs"] == summary["runs"] else 1)


@app.command()
def search(
    scenario: ScenarioName,
    vary: Varied = None,
    runs: Annotated[int, typer.Option(help="The most runs to make.")] = 400,
    settings: Settings = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Find the mildest case that breaks the requirements, and write it as a scenario."""
    out = out or Path("results", f"{Path(scenario).stem}-search")
    with only_json(as_json):
        found = limphome.search(scenario, parse_varied(vary), runs, overrides=parse_settings(settings), out=out)
    summary = found.summary()
    if as_json:
        worst = str(out / "worst.toml") if summary["found"] else None
        print_json(summary | {"worst": worst, "report": str(out / "report.html")})
    elif summary["found"]:
        print_table(["Value", "Mildest failure"], [(key, str(value)) for key, value in summary["values"].items()])
        print(f"\nIt breaks: {summary['unmet']}")
        print(f"Of {summary['runs']} runs, the first {summary['runs_to_first_failure']} found a failure.")
        print(f"Run it again: limphome run {out / 'worst.toml'}")
    else:
        print(f"None of {summary['runs'] - summary['untested_runs']} runs broke the requirements.")
    if not as_json:
        print(f"Report: {out / 'report.html'}")
    raise typer.Exit(1 if summary["found"] else 0)


@app.command()
def compare(
    first: Annotated[str, typer.Argument(help="A folder of results, or with --scenario a controller or KEY=VALUE.")],
    second: Annotated[str, typer.Argument(help="The other.")],
    scenario: Annotated[str | None, typer.Option(help="Run this under each of the two.")] = None,
    vary: Varied = None,
    runs: Annotated[int, typer.Option(help="How many seeds to run each controller on.")] = 50,
    settings: Settings = None,
    workers: Workers = None,
    out: Annotated[Path | None, typer.Option(help="Also write comparison.json to this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two controllers, settings or results on the same seeds. Exit with 1 if the second is clearly worse."""
    sweeping = {"vary": parse_varied(vary), "runs": runs, "overrides": parse_settings(settings), "workers": workers}
    with only_json(as_json):
        one, other = (
            parse_settings([each]) if scenario and re.match(r"[\w.]+=", each) else each for each in (first, second)
        )
        comparison = limphome.compare(one, other, scenario=scenario, out=out, **sweeping)
    if as_json:
        print_json(comparison)
    elif "rows" in comparison:
        _print_two_tables(comparison)
    else:
        _print_comparison(comparison)
    raise typer.Exit(0 if comparison["passed"] else 1)


def _print_comparison(comparison: dict[str, Any]) -> None:
    first, second, means = comparison["first"], comparison["second"], ("first", "second", "difference")
    for variant, scores in comparison["variants"].items():
        rows = [
            [name, *(f"{each[key]:.4g}" for key in means), _interval(each["interval"]), str(each["pairs"])]
            for name, each in scores.items()
            if each["pairs"]
        ]
        print_table([variant, first, second, "Difference", "95% interval", "Pairs"], rows)
        print()
    pairs = f"{comparison['pairs']} pair{'s' * (comparison['pairs'] > 1)} of runs"
    for name, firmware in zip((first, second), comparison["firmware"], strict=True):
        if firmware:
            print(f"{name} flew on {' and '.join(firmware)}.")
    if comparison["passed"]:
        print(f"PASSED: over {pairs}, {second} is not clearly worse than {first}.")
    else:
        print(f"FAILED: over {pairs}, {second} is clearly worse than {first}.")
    for each in comparison["regressions"]:
        print(f"  FAIL  {each['score']}: {each['reason']}")


def _print_two_tables(comparison: dict[str, Any]) -> None:
    from limphome.reports.fmea_words import comparison_lines, comparison_rows

    print_table(["Survived, finished", comparison["first"], comparison["second"]], comparison_rows(comparison))
    print("", *comparison_lines(comparison), sep="\n")


def _interval(limits: list[float] | None) -> str:
    return "-" if limits is None else "{:.3g} to {:.3g}".format(*limits)
