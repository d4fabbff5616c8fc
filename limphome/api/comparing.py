"""Two controllers, or two results, side by side on the same seeds."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from limphome.api.sweeps import FORMAT_VERSION, sweep
from limphome.errors import InputError
from limphome.output import make_way
from limphome.scenarios.loading import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.space import Vary
from limphome.scenarios.statistics import paired_difference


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
    if scenario is None:
        tables = [_read_result(Path(str(each))) for each in (first, second)]
    else:
        settings = [{**(overrides or {}), "controller": each} for each in (first, second)]
        tables = [sweep(scenario, vary, runs, overrides=each, workers=workers).table for each in settings]
    # Both tables hold the varied values before `passed`, and the scores from there on.
    keys = [name for name in tables[0].columns[: tables[0].columns.index("passed")] if name in tables[1].columns]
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
    if out is not None:
        make_way(Path(out, "comparison.json")).write_text(json.dumps(comparison, indent=2), encoding="utf-8")
    return comparison


def _read_result(path: Path) -> pl.DataFrame:
    files = [each for each in (path / "results.parquet", path / "scores.json", path) if each.is_file()]
    if not files:
        raise InputError(f"{path} holds no results.parquet or scores.json. To compare controllers, give --scenario.")
    try:
        if files[0].suffix == ".parquet":
            written, table = (
                int(pl.read_parquet_metadata(files[0])["limphome_sweep_version"]),
                pl.read_parquet(files[0]),
            )
        else:
            summary = json.loads(files[0].read_text(encoding="utf-8"))
            head = {"run": 0, "seed": summary["settings"].get("seed", 1)}
            rows = [
                head | {"variant": name, "passed": summary["passed"]} | scores
                for name, scores in summary["variants"].items()
            ]
            written, table = summary["format_version"], pl.DataFrame([row | {"alarms": ""} for row in rows])
    except (ValueError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{files[0]} is damaged, or is not a result of run or sweep ({error!r:.100}).") from error
    if written > FORMAT_VERSION:
        raise InputError(f"{files[0]} has format {written}, which is unknown to this release. Upgrade limphome.")
    return table
