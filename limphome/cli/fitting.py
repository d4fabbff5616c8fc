"""The commands fit and validate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limphome.cli.printing import AsJson, print_json, print_table
from limphome.cli.reading import with_reading_options

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()

Logs = Annotated[list[Path], typer.Argument(help="Logs, tables, folders or manifests.")]
Horizon = Annotated[
    float | None,
    typer.Option("--horizon", metavar="S", help="How far ahead to predict. Default: 2 in the air, 10 to 30 afloat."),
]


@app.command()
@with_reading_options
def fit(
    vehicle: Annotated[str, typer.Argument(help="A rough vehicle file, or a built-in name.")],
    data: Logs,
    out: Annotated[Path | None, typer.Option(help="The fitted file. Default: results/NAME-fitted.toml.")] = None,
    horizon_s: Horizon = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Fit a vehicle file to logs, with each value's uncertainty, and validate it on logs that are held out."""
    from limphome.api import fitting

    out = out or Path("results", f"{Path(vehicle).stem}-fitted.toml")
    summary = fitting.fit(vehicle, data, out=out, horizon_s=horizon_s, reading=reading).summary()
    files = {"vehicle": str(out), "plot": str(fitting.plot_beside(out))}
    if as_json:
        return print_json(summary | {"files": files})
    print_table(
        ["Value", "Rough", "Fitted", "95% interval", "What it needs"], map(_value_row, summary["values"].items())
    )
    print(f"\nOn {summary['validation']['held_out']}:")
    _print_validation(summary["validation"] | {"notes": summary["notes"]})
    return print(f"Wrote {' and '.join(files.values())}.")


@app.command()
@with_reading_options
def validate(
    vehicle: Annotated[str, typer.Argument(help="A vehicle file, or a built-in name.")],
    data: Logs,
    horizon_s: Horizon = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the figures, the plot and a validated copy.")] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Replay the commands of logs through a vehicle, and show its error against the horizon."""
    from limphome.api import fitting

    summary = fitting.validate(vehicle, data, horizon_s=horizon_s, out=out, reading=reading).summary()
    if as_json:
        return print_json(summary)
    _print_validation(summary)
    return print(f"Wrote {', '.join(fitting.VALIDATION_FILES)} in {out}." if out else "--out FOLDER saves a plot.")


def _value_row(item: tuple[str, dict[str, Any]]) -> list[str]:
    key, each = item
    fitted, needs = f"{each['value']:.4g}" if each["shown"] != "no" else "not shown", each["manoeuvre"]
    return [
        key,
        f"{each['rough']:.4g}",
        fitted,
        f"{each['low']:.3g} to {each['high']:.3g}",
        needs * (each["shown"] != "yes"),
    ]


def _print_validation(summary: dict[str, Any]) -> None:
    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:.3g}"

    errors = ("position_error_m", "constant_velocity_error_m")
    print_table(
        ["After (s)", "Median error (m)", "90% (m)", "Constant velocity (m)", "90% (m)"],
        [
            [f"{row['horizon_s']:g}", *(shown(row[error][key]) for error in errors for key in ("median", "p90"))]
            for row in summary["by_horizon"][::-2][::-1]
        ],
    )
    print()
    print_table(
        [f"Channel, after {summary['horizon_s']:g} s", "RMS error", "R²", "Constant velocity"],
        [[name, *map(shown, each.values())] for name, each in summary["channels"].items()],
    )
    print(f"\n{summary['predictions']:,} predictions over {summary['duration_s']:,.0f} s of logs.")
    for note in summary["notes"]:
        print(note)
