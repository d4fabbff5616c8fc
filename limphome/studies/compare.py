"""Two controllers, settings or results, side by side on the same seeds."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import InputError
from limphome.scenarios.overriding import Overrides
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.score_table import SCORES
from limphome.simulation.loading import load_scenario
from limphome.studies.judged_runs import JudgedRuns
from limphome.studies.regressions import comparable, find_regressions
from limphome.studies.significance import paired_difference
from limphome.studies.space import Vary
from limphome.studies.sweep import FORMAT_VERSION, SweepPlan

log = logging.getLogger(__name__)


def sweep_each(
    sides: Sequence[str | Path | type | Overrides],
    scenario: str | Path | Scenario,
    vary: Vary | None,
    runs: int,
    overrides: Overrides | None,
    workers: int | None,
) -> list[JudgedRuns]:
    """A side is a controller, or some overrides."""
    changes = [dict(each) if isinstance(each, Mapping) else {"controller": each} for each in sides]
    if both := [key for each in changes for key in each if key in (vary or {})]:
        raise InputError(f"The {both[0]} cannot be varied, since it is what is compared.")
    scenarios = [load_scenario(scenario, {**(overrides or {}), **each}) for each in changes]
    results = []
    for change, plan in zip(changes, [SweepPlan(each, vary, runs) for each in scenarios], strict=True):
        with plan.run(None, workers) as swept:
            name, judged = (
                ", ".join(getattr(each, "__name__", str(each)) for each in change.values()),
                swept.space.scenario,
            )
            results.append(JudgedRuns(name, swept.table, judged.judged_variant, judged.require))
    return results


def compare_runs(first: JudgedRuns, second: JudgedRuns) -> dict[str, Any]:
    """The content of `comparison.json`."""
    for name, table, *_ in (first, second):
        if len(errors := table["error"].drop_nulls()):
            log.warning("%s: %d of %d runs ended in an error. The first: %s", name, len(errors), len(table), errors[0])
    before, after = _paired(first, second)
    if not before["error"].null_count() and not after["error"].null_count():
        raise InputError(f"Nothing can be compared, since every run of {first.name} and {second.name} had an error.")
    if ("dormant_s" in before) != ("dormant_s" in after):  # release 0.1 did not count this delay from the onset
        before, after = (each.drop("detection_delay_s", strict=False) for each in (before, after))
    scores = [name for name in before.columns if name in after and (name == "passed" or name in SCORES)]
    variants = {
        variant: {
            name: paired_difference(*comparable(before.filter(variant=variant), after.filter(variant=variant), name))
            for name in scores
        }
        for variant in before["variant"].unique(maintain_order=True)
    }
    regressions = find_regressions(before, after, first.variant, second.require | first.require)
    return {
        "format_version": FORMAT_VERSION,
        "first": first.name,
        "second": second.name,
        "firmware": [
            sorted(set(each["firmware"].drop_nulls())) if "firmware" in each else [] for each in (before, after)
        ],
        "passed": not regressions,
        "pairs": len(before.filter(variant=first.variant)),
        "regressions": regressions,
        "variants": variants,
    }


def _paired(first: JudgedRuns, second: JudgedRuns) -> list[pl.DataFrame]:
    """The number, the variant and the scores of the runs that both have, row for row."""
    both = f"{first.name} and {second.name}"
    keys, others = (each.table.columns[: each.table.columns.index("passed")] for each in (first, second))
    if lone := sorted({*keys} ^ {*others}):
        raise InputError(f"{both} cannot be paired, since only one of them varies {', '.join(lone)}.")
    if first.variant != second.variant:
        raise InputError(f"{both} were judged on different variants: {first.variant} and {second.variant}.")
    places = [each.table.select(keys).with_row_index(name) for name, each in (("first", first), ("second", second))]
    try:
        pairs = places[0].join(places[1], on=keys, maintain_order="left")
    except pl.exceptions.SchemaError as error:
        raise InputError(f"{both} cannot be paired, since their varied values differ in type: {error}") from None
    if pairs.filter(variant=first.variant).is_empty():
        raise InputError(f"{both} have no run in common: none agrees in {', '.join(keys)}.")
    tables = first.table[pairs["first"]], second.table[pairs["second"]]
    return [table.select("run", "variant", *table.columns[len(keys) :]) for table in tables]
