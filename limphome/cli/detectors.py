"""The commands train and detect."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limphome.cli.printing import FINDING_COLUMNS, AsJson, finding_rows, print_json, print_table, show_findings
from limphome.cli.reading import with_reading_options

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()


def file_name(method: str) -> str:
    """Windows allows no colon in a name, and a user's own method has one."""
    return method.replace(":", "-")


@app.command()
@with_reading_options
def train(
    method: Annotated[str, typer.Argument(help="Such as orders or lstm-ae. `limphome list` shows them all.")],
    data: Annotated[list[str], typer.Argument(help="Files, folders or manifests, or one scenario.")],
    out: Annotated[Path | None, typer.Option(help="The file to write. Default: METHOD.detector.")] = None,
    false_alarms_per_hour: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="What the threshold may cost. Default: 0.05, or 1 to 3 for flight logs."),
    ] = None,
    threshold: Annotated[
        str, typer.Option(metavar="RULE", help="false-alarms, paper, or precision-recall if faults are labelled.")
    ] = "false-alarms",
    epochs: Annotated[int | None, typer.Option(metavar="N", help="The most epochs for a network.")] = None,
    window: Annotated[int | None, typer.Option(metavar="N", help="The samples that a network reads at once.")] = None,
    binary: Annotated[
        bool | None, typer.Option("--binary", help="A classifier learns one class for all faults.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the training.")] = 0,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Train a detector on healthy recordings, or on a scenario's vehicle, and save it as one file."""
    from limphome.api import detectors

    out = out or Path(f"{file_name(method)}.detector")
    stated = {"false_alarms_per_hour": false_alarms_per_hour, "epochs": epochs, "window": window, "binary": binary}
    options: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    detector = detectors.train(method, data, out=out, reading=reading, threshold=threshold, seed=seed, **options)
    if as_json:
        print_json({"file": str(out)} | detector.summary() | {"caveats": detector.caveats})
    else:
        print(f"Wrote {out}: {method} for {', '.join(detector.targets)}.")
        print(f"It reads {', '.join(detector.channels)} at {detector.rate_hz:g} Hz.")
        for caveat in detector.caveats:
            print(caveat)


@app.command()
@with_reading_options
def detect(
    detector: Annotated[
        str, typer.Argument(help="A detector file, a shipped one such as usv-3m.orders, or residual for a flight log.")
    ],
    data: Annotated[list[Path], typer.Argument(help="Files, folders or manifests.")],
    out: Annotated[Path | None, typer.Option(help="The folder for the results. Default: results/NAME.")] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Run a detector over recordings, and write its alarms, its scores and a plot. Exits 2 if a part is not judged."""
    from limphome.api import detectors

    out = out or Path("results", data[0].resolve().name.partition(".")[0])

    def show(summary: dict[str, Any]) -> None:
        rows = [[each["source"], *row] for each in summary["recordings"] for row in finding_rows(each)]
        print_table(["Recording", *FINDING_COLUMNS], rows)
        print(f"\nScores and plots: {out}")

    show_findings(lambda: detectors.detect(detector, data, out=out, reading=reading).summary(), show, as_json)
