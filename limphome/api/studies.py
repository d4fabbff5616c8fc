"""Many runs, one answer: sweep, search and compare."""

from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.core.output import output_folder, whole_files, write_json
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.saving import as_toml
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.fmea.files import is_table, read_table
from limphome.studies.fmea.gate import compare_tables
from limphome.studies.judged_runs import read_runs
from limphome.studies.search import Search, find_mildest_failure
from limphome.studies.space import Vary
from limphome.studies.sweep import Sweep, SweepPlan


def sweep(
    scenario: str | Path | Scenario,
    vary: Vary | None = None,
    runs: int | None = None,
    *,
    overrides: Overrides | None = None,
    grid: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    export: str | Path | None = None,
) -> Sweep:
    """Run a scenario at many points. Run number i has the scenario's seed plus i, unless `seed` is varied.

    Args:
        vary: by dotted key, a range `(low, high)` or a list of choices.
        runs: how many points. Without it, every combination of the choices is run once.
        grid: step evenly through each range, instead of sampling with a Sobol sequence.
        workers, scheduler: local processes (by default one a core), or the address of a Dask scheduler.
        out: a folder for `results.parquet` and `report.html`. A sweep that was cut short there goes on.
        export: a folder for each run's labelled recording, to train on.
    """
    plan = SweepPlan(load_scenario(scenario, overrides), vary, runs, grid, Path(export).absolute() if export else None)
    with output_folder(out) as folder, plan.run(folder, workers, scheduler) as swept:
        if folder:
            from limphome.reports.sweep_page import render_sweep

            with whole_files(folder, ["results.parquet", "report.html"]) as scratch:
                swept.save(scratch / "results.parquet")
                (scratch / "report.html").write_text(render_sweep(swept), encoding="utf-8")
    return swept


def search(
    scenario: str | Path | Scenario,
    vary: Vary,
    runs: int = 400,
    *,
    overrides: Overrides | None = None,
    search_seed: int = 0,
    out: str | Path | None = None,
) -> Search:
    """Look for the mildest case that breaks a scenario's requirements.

    The mildest failure is the nearest to the scenario's own values, or to a range's low end where it has none.
    `search_seed` varies the search itself, and not the runs' noise.
    With `out`, the case is written to `worst.toml` in that folder, beside `report.html`.
    """
    scenario = load_scenario(scenario, overrides)
    with output_folder(out) as folder:
        found = find_mildest_failure(scenario, vary, runs, search_seed)
        if folder:  # even if nothing failed, as an earlier file would pass for this search's
            from limphome.reports.search_page import render_search

            with whole_files(folder, ["worst.toml", "report.html"]) as scratch:
                (scratch / "report.html").write_text(render_search(found, scenario), encoding="utf-8")
                if found.worst:
                    (scratch / "worst.toml").write_text(as_toml(found.worst, folder), encoding="utf-8")
    return found


def compare(
    first: str | Path | type | Overrides,
    second: str | Path | type | Overrides,
    *,
    scenario: str | Path | Scenario | None = None,
    vary: Vary | None = None,
    runs: int = 50,
    overrides: Overrides | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """With a scenario, sweep it under each of two controllers or sets of overrides. Without, read two results.

    `variants` has both means of each score, and the second less the first with a paired 95% interval.
    Two FMEA tables have `rows` instead, with both shares for each failure.
    `regressions` lists where the second is clearly worse, and `passed` is whether there are none.
    With `out`, that is also written to `comparison.json` in that folder.
    """
    from limphome.studies.compare import compare_runs, sweep_each  # it loads SciPy

    if scenario is None and (vary or overrides):
        raise InputError("Finished results cannot be changed by --set or --vary. To run again, give --scenario.")
    with output_folder(out) as folder:
        paths = [Path(str(each)) for each in (first, second)]
        if scenario is not None:
            comparison = compare_runs(*sweep_each([first, second], scenario, vary, runs, overrides, workers))
        elif any(map(is_table, paths)):
            comparison = compare_tables(*map(read_table, paths))
        else:
            comparison = compare_runs(*map(read_runs, paths))
        if folder:
            write_json(comparison, folder / "comparison.json")
    return comparison
