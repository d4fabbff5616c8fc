"""A table of runs with what they were judged by, as `compare` takes it, from a result of `sweep` or `run`."""

import json
from pathlib import Path
from typing import NamedTuple

import polars as pl

from limphome.core.errors import InputError
from limphome.core.typed_files import read_text
from limphome.scenarios.requirements import Requirement, check_requirements
from limphome.scenarios.score_table import SCORES
from limphome.studies.sweep import FORMAT_VERSION, JUDGING_KEY, VERSION_KEY

MAX_SCORES_BYTES = 100_000_000


class JudgedRuns(NamedTuple):
    """`table` is as a sweep's: the varied values come before `passed`, and the scores from there on."""

    name: str
    table: pl.DataFrame
    variant: str
    require: dict[str, Requirement]


def read_runs(path: Path) -> JudgedRuns:
    files = [each for each in (path / "results.parquet", path / "scores.json", path) if each.is_file()]
    if not files:
        raise InputError(f"{path} holds no results.parquet or scores.json. To compare controllers, give --scenario.")
    file = files[0]
    try:
        runs = (_read_sweep if file.suffix == ".parquet" else _read_run)(str(path), file)
        runs.table.select("run", "variant", "seed", "passed", "error")
        if "ended_early" not in runs.table:  # release 0.1 had it only in words
            early = pl.col("ending").str.contains("^(touched down|crashed|ended in an error)")
            runs = runs._replace(table=runs.table.with_columns(ended_early=early))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, pl.exceptions.PolarsError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{file} is damaged, or is not a result of run or sweep: {cause}") from error
    return runs


def _read_sweep(name: str, file: Path) -> JudgedRuns:
    metadata = pl.read_parquet_metadata(file)
    _check_version(int(metadata[VERSION_KEY]), file)
    table = pl.read_parquet(file, glob=False)
    variants = table["variant"].to_list()
    judging = json.loads(metadata.get(JUDGING_KEY, "{}"))  # release 0.1 wrote none
    require = {score: Requirement.model_validate(each) for score, each in judging.get("require", {}).items()}
    return JudgedRuns(name, table, judging.get("variant", "aided" if "aided" in variants else variants[-1]), require)


def _read_run(name: str, file: Path) -> JudgedRuns:
    """As a sweep of one run, in which only the judged variant has a verdict."""
    summary = json.loads(read_text(file, MAX_SCORES_BYTES))
    _check_version(int(summary["format_version"]), file)
    settings, judged = summary["settings"], summary["judged_variant"]
    rows = [
        {"run": 0, "seed": settings.get("seed", 1), "variant": variant}
        | {"passed": summary["passed"] if variant == judged else None}
        | {score: value for score, value in scores.items() if not isinstance(value, list | dict)}
        for variant, scores in summary["variants"].items()
    ]
    stated = check_requirements(settings.get("require", {}), tuple(SCORES))
    require = {score: Requirement.model_validate(each) for score, each in stated.items()}
    return JudgedRuns(name, pl.DataFrame(rows), judged, require)


def _check_version(written: int, file: Path) -> None:
    if written > FORMAT_VERSION:
        raise InputError(f"{file} has format {written}, which is unknown to this release. Upgrade limphome.")
