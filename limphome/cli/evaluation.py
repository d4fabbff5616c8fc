"""The command evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limphome.cli.detectors import file_name
from limphome.cli.printing import AsJson, print_json, print_table
from limphome.cli.reading import with_reading_options

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()


@app.command()
@with_reading_options
def evaluate(
    method: Annotated[str, typer.Argument(help="Such as residual. `limphome list` shows them all.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled files, folders or manifests.")],
    protocol: Annotated[
        str, typer.Option(metavar="NAME", help="held-out, or paper for the split of the method's paper.")
    ] = "held-out",
    folds: Annotated[int | None, typer.Option(metavar="N", help="The most folds. Default: 5.")] = None,
    false_alarms_per_hour: Annotated[float | None, typer.Option(metavar="RATE", help="As for train.")] = None,
    threshold: Annotated[str | None, typer.Option(metavar="RULE", help="As for train.")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="The most epochs for a network.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the training.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. Default: results/evaluate-METHOD.")
    ] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Score a method on labelled recordings, holding whole groups of them out of training."""
    from limphome.api import evaluation
    from limphome.detectors.evaluation.paper import CAVEAT, PaperFigures
    from limphome.reports.evaluation import evaluation_tables

    out = out or Path("results", f"evaluate-{file_name(method)}")
    stated = {
        "folds": folds,
        "false_alarms_per_hour": false_alarms_per_hour,
        "threshold": threshold,
        "epochs": epochs,
    }
    options: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    found = evaluation.evaluate(method, data, protocol=protocol, seed=seed, out=out, reading=reading, **options)
    if as_json:
        return print_json(found.summary())
    if isinstance(found, PaperFigures):
        print(CAVEAT, end="\n\n")
    for table in found.tables if isinstance(found, PaperFigures) else evaluation_tables(found):
        print(table.title)
        print_table(table.header, table.text_rows())
        print(*table.notes, "", sep="\n")
    return print(f"Results: {out}")
