"""Which failures a vehicle survives."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from limphome.core.errors import InputError
from limphome.core.output import output_folder, whole_files
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.fmea.analysis import Fmea
from limphome.studies.fmea.files import SPREADSHEET, SUMMARY, read_table, write_spreadsheet
from limphome.studies.fmea.gate import FailureCounts
from limphome.studies.fmea.plan import FmeaPlan
from limphome.studies.space import Vary


def fmea(
    scenario: str | Path | Scenario,
    runs: int = 20,
    *,
    pairs: bool = False,
    parts: Collection[str] | None = None,
    vary: Vary | None = None,
    overrides: Overrides | None = None,
    baseline: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
) -> Fmea:
    """Fail every part of a scenario's vehicle in every way that it can, in place of the scenario's own faults.

    Args:
        runs: for each failure. They differ in its size and onset, the weather's direction and the seed.
        pairs: also fail every two parts, in every combination of their kinds of fault.
        parts: only these.
        vary: more values to spread the runs over, as in `sweep`.
        baseline: an earlier FMEA's table, which is then the gate in place of `[require]`.
        workers, scheduler: local processes (by default one a core), or the address of a Dask scheduler.
        out: a folder for `report.html`, `fmea.csv`, `fmea.json` and `runs.parquet`. One that was cut short goes on.
    """
    pinned = None if baseline is None else _pinned(Path(baseline), out)
    plan = FmeaPlan(load_scenario(scenario, overrides), runs, pairs, [parts] if isinstance(parts, str) else parts, vary)
    if pinned and pinned[1].keys().isdisjoint(plan.failures):
        raise InputError(f"{baseline} has none of the failures that this FMEA would test.")
    with output_folder(out) as folder, plan.run(folder, workers, scheduler) as finished:
        analysis = replace(finished, baseline=pinned)
        if folder:
            _write(analysis, folder)
    return analysis


def _pinned(path: Path, out: str | Path | None) -> tuple[str, FailureCounts]:
    if out is not None and path.resolve() in [(Path(out) / name).resolve() for name in ("", SPREADSHEET, SUMMARY)]:
        raise InputError(f"This FMEA would replace its own baseline, {path}. Copy {SPREADSHEET} elsewhere to pin it.")
    return read_table(path)


def _write(analysis: Fmea, folder: Path) -> None:
    from limphome.reports.fmea_page import render_fmea

    with whole_files(folder, ["report.html", SPREADSHEET, SUMMARY, "runs.parquet"]) as scratch:
        write_spreadsheet(analysis, scratch / SPREADSHEET)
        (scratch / SUMMARY).write_text(json.dumps(analysis.summary(), indent=2, allow_nan=False), encoding="utf-8")
        analysis.table.write_parquet(scratch / "runs.parquet")
        (scratch / "report.html").write_text(render_fmea(analysis), encoding="utf-8")
