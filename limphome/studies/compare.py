"""Two controllers, or two results, side by side on the same seeds."""

import json
import logging
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import InputError
from limphome.core.output import make_folder, write_json
from limphome.core.typed_files import read_text
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.space import Vary
from limphome.studies.statistics import paired_difference
from limphome.studies.sweep import FORMAT_VERSION, plan_sweep

log = logging.getLogger(__name__)


def compare(
    first: str | Path | type,
    second: str | Path | type,
    *,
    scenario: str | Path | Scenario | None = None,
    vary: Vary | None = None,
    runs: int = 50,
    overrides: Overrides | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """With a scenario, sweep it under each of two controllers. Without, read two results of `run` or `sweep`.

    For each variant and score it gives both means, and the second less the first with a paired 95% interval.
    With `out`, that is also written to `comparison.json` in that folder.
    """
    folder = None if out is None else make_folder(out)
    if scenario is None:
        if vary or overrides:
            raise InputError("Finished results cannot be changed by --set or --vary. To run again, give --scenario.")
        tables = [_read_result(Path(str(each))) for each in (first, second)]
    else:
        if "controller" in (vary or {}):
            raise InputError("The controller cannot be varied, since it is what is compared.")
        both = [load_scenario(scenario, {**(overrides or {}), "controller": each}) for each in (first, second)]
        tables = []
        for plan in [plan_sweep(each, vary, runs) for each in both]:
            with plan.carried_out(None, workers) as swept:
                tables.append(swept.table)
    for name, table in zip((first, second), tables, strict=True):
        if len(errors := table["error"].drop_nulls()):
            log.warning("%s: %d of %d runs ended in an error. The first: %s", name, len(errors), len(table), errors[0])
    # Both tables hold the varied values before `passed`, and the scores from there on.
    keys, others = (table.columns[: table.columns.index("passed")] for table in tables)
    if lone := sorted({*keys} ^ {*others}):
        raise InputError(f"{first} and {second} cannot be paired, since only one of them varies {', '.join(lone)}.")
    pairs = tables[0].join(tables[1], on=keys, suffix=" second", maintain_order="left")
    if pairs.is_empty():
        raise InputError(f"{first} and {second} have no run in common: none agrees in {', '.join(keys)}.")
    scores = [
        name for name, kind in tables[0].schema.items() if f"{name} second" in pairs.columns and kind != pl.String
    ]
    variants = {
        str(variant): {
            name: paired_difference(*(rows[column].cast(pl.Float64).to_numpy() for column in (name, f"{name} second")))
            for name in scores
        }
        for (variant,), rows in pairs.group_by("variant", maintain_order=True)
    }
    names = [each.__name__ if isinstance(each, type) else str(each) for each in (first, second)]
    comparison = {"format_version": FORMAT_VERSION, "first": names[0], "second": names[1], "variants": variants}
    if folder:
        write_json(comparison, folder / "comparison.json")
    return comparison


def _read_result(path: Path) -> pl.DataFrame:
    files = [each for each in (path / "results.parquet", path / "scores.json", path) if each.is_file()]
    if not files:
        raise InputError(f"{path} holds no results.parquet or scores.json. To compare controllers, give --scenario.")
    file = files[0]
    try:
        written, table = _read_sweep(file) if file.suffix == ".parquet" else _read_run(file)
        table.select("run", "variant", "seed", "passed", "error")
    except (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{file} is damaged, or is not a result of run or sweep: {cause}") from error
    if written > FORMAT_VERSION:
        raise InputError(f"{file} has format {written}, which is unknown to this release. Upgrade limphome.")
    return table


def _read_sweep(file: Path) -> tuple[int, pl.DataFrame]:
    return int(pl.read_parquet_metadata(file)["limphome_sweep_version"]), pl.read_parquet(file, glob=False)


def _read_run(file: Path) -> tuple[int, pl.DataFrame]:
    """As a sweep of one run, in which only the judged variant has a verdict."""
    summary = json.loads(read_text(file))
    head = {"run": 0, "seed": summary["settings"].get("seed", 1)}
    verdicts = {summary["judged_variant"]: summary["passed"]}
    rows = [
        head | {"variant": name, "passed": verdicts.get(name)} | scores | {"alarms": ""}
        for name, scores in summary["variants"].items()
    ]
    return int(summary["format_version"]), pl.DataFrame(rows)
