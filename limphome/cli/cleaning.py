"""The command clean."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from limphome.cli.printing import AsJson, print_json, print_table
from limphome.cli.reading import with_reading_options

if TYPE_CHECKING:
    from limphome.recordings import ReadOptions

app = typer.Typer()


@app.command()
@with_reading_options
def clean(
    detector: Annotated[Path, typer.Argument(help="A file from `limphome train lstm`.")],
    data: Annotated[Path, typer.Argument(help="A table or a log.")],
    out: Annotated[
        Path | None, typer.Option(help="The repaired .csv, .tsv or .parquet. Default: results/NAME-clean.*.")
    ] = None,
    start_by: Annotated[
        str, typer.Option(metavar="WAY", help="How the first values are checked: autoencoder or padding.")
    ] = "autoencoder",
    longest_s: Annotated[
        float | None, typer.Option("--longest", metavar="S", help="What lasts longer is real. Default: 30.")
    ] = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Repair spikes, dropouts and frozen values, and write the table, what was changed and a plot."""
    from limphome.api import cleaning

    out = out or cleaning.default_out(data)
    summary = cleaning.clean(detector, data, out=out, start=start_by, longest_s=longest_s, reading=reading).summary()
    files = {name: str(path) for name, path in cleaning.files_beside(out).items()}
    if as_json:
        return print_json(summary | {"files": files})
    header = ["Channel", "Repaired", "Samples", "Changes of level", "Nearest miss"]
    print_table(header, [_row(summary, channel) for channel in summary["channels"]])
    print(f"\nReplaced {summary['replaced']:,} of {summary['samples']:,} values.")
    if summary["labelled_samples"]:
        print(f"Left {summary['labelled_samples']:,} values as they are, since they lie in labelled faults.")
    if unchecked := summary["unchecked_channels"]:
        print(f"Copied unchecked: {', '.join(unchecked) if len(unchecked) < 10 else f'{len(unchecked)} channels'}.")
    return print(f"Wrote {', '.join(files.values())}.")


def _row(summary: dict[str, Any], channel: str) -> list[str]:
    anomalies, levels, misses = (
        [each for each in summary[name] if each["channel"] == channel]
        for name in ("anomalies", "level_changes", "near_misses")
    )
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(each["kind"] for each in anomalies).items())
    nearest = f"{misses[0]['score']:.2f} at {misses[0]['t_s']:.1f} s" if misses else ""
    return [channel, kinds, str(sum(each["samples"] for each in anomalies)), str(len(levels)), nearest]
