"""Many runs, one answer: sweep, search and compare."""

from pathlib import Path

from limphome.core.output import output_folder, whole_files
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.simulation.loading import load_scenario
from limphome.studies.space import Vary
from limphome.studies.sweep import FORMAT_VERSION, Sweep, plan_sweep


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
    plan = plan_sweep(load_scenario(scenario, overrides), vary, runs, grid, export)
    with output_folder(out) as folder, plan.carried_out(folder, workers, scheduler) as swept:
        if folder:
            _write_sweep(swept, folder)
    return swept


def _write_sweep(swept: Sweep, folder: Path) -> None:
    from limphome.reports.sweep_page import render_sweep

    with whole_files(folder, ["results.parquet", "report.html"]) as scratch:
        swept.table.write_parquet(scratch / "results.parquet", metadata={"limphome_sweep_version": str(FORMAT_VERSION)})
        (scratch / "report.html").write_text(render_sweep(swept), encoding="utf-8")
