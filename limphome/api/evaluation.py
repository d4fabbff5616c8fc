"""Evaluating a method on labelled recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from limphome.api.detectors import Source, listed, read_sources
from limphome.core.errors import InputError, suggest
from limphome.core.output import output_folder, whole_files, write_json
from limphome.detectors.evaluation import Evaluation, PaperFigures, by_paper_protocol, cross_validate
from limphome.detectors.methods import implementation
from limphome.recordings import ReadOptions

PROTOCOLS = ("held-out", "paper")


def evaluate(
    method: str,
    data: Source | Sequence[Source],
    *,
    protocol: str = PROTOCOLS[0],
    seed: int = 0,
    out: str | Path | None = None,
    reading: ReadOptions | None = None,
    **options: Any,
) -> Evaluation | PaperFigures:
    """Figures for a method on labelled files, folders, manifests or recordings.

    Args:
        protocol: "held-out" trains on some groups of recordings and streams the others, in turn.
            "paper" repeats the split, labels and features of the method's paper.
        out: a folder for `evaluation.json`, `evaluation.png` and `scores.parquet`, or for `paper-protocol.json`.
        options: for "held-out", `folds` and those of `limphome.detectors.fit`.
    """
    implementation(method)  # a slip in the name shows before the data is read
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol '{protocol}'. {suggest(protocol, PROTOCOLS)}")
    if protocol == "paper" and options:
        raise InputError(f"A paper's protocol makes its own choices, so it takes no {' or '.join(options)}.")
    with output_folder(out) as folder:
        recordings = list(read_sources(listed(data), reading))
        if protocol == "paper":
            figures = by_paper_protocol(method, recordings, seed)
            if folder:
                write_json(figures.summary(), folder / "paper-protocol.json")
            return figures
        if reading and reading.channels:
            options.setdefault("channels", ["*"])  # those chosen, less any that give the label away
        evaluation = cross_validate(method, recordings, seed=seed, **options)
        if folder:
            _save(evaluation, folder)
        return evaluation


def _save(evaluation: Evaluation, folder: Path) -> None:
    import polars as pl

    from limphome.reports.evaluation import plot_evaluation

    tables = [
        pl.DataFrame(
            {"source": each.source, "t_s": each.t_s, "score": each.scores, "faulty": each.faulty},
            nan_to_null=True,
        )
        for each in evaluation.trials
    ]
    with whole_files(folder, ["scores.parquet", "evaluation.png", "evaluation.json"]) as scratch:
        pl.concat(tables).write_parquet(scratch / "scores.parquet")
        (scratch / "evaluation.png").write_bytes(plot_evaluation(evaluation))
        write_json(evaluation.summary(), scratch / "evaluation.json")
