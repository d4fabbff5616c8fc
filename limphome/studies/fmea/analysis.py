"""What the runs of an FMEA come to: a row a failure, and the findings that a review starts from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from limphome.core.intervals import wilson_interval
from limphome.scenarios.scenario import VARIANTS, Scenario
from limphome.studies.fmea.effects import effect_of, has_stalled, sizes_held
from limphome.studies.fmea.findings import findings_in
from limphome.studies.fmea.gate import FailureCounts, compare_tables, counts_in
from limphome.studies.fmea.modes import Mode
from limphome.studies.harm import Rank, rank
from limphome.studies.rows import Row
from limphome.studies.space import Space

FORMAT_VERSION = 1
LEVELS = {"survived": Rank.SURVIVED, "completed": Rank.FINISHED}


class Case(NamedTuple):
    """One run: none, one or two failures with their sizes, in a numbered condition of seed, weather and onset."""

    modes: tuple[Mode, ...]
    sizes: tuple[float | None, ...]
    condition: int

    @property
    def failure(self) -> tuple[str, str]:
        """The target and the kind of its row. A pair's row has all the kinds of its two parts."""
        kinds = [mode.kind for mode in self.modes]
        return " + ".join(mode.target for mode in self.modes), "any" if len(kinds) > 1 else "".join(kinds)


class CaseRuns(NamedTuple):
    case: Case
    by_variant: dict[str, Row]


@dataclass(frozen=True)
class Fmea:
    """What `fmea` returns. `rows` has one for each failure, and `table` one for each run and variant."""

    space: Space
    table: pl.DataFrame
    cases: Sequence[Case] = field(repr=False)
    left_out: list[str]
    baseline: tuple[str, FailureCounts] | None = field(default=None, repr=False)  # a pinned table, after its name

    @property
    def scenario(self) -> Scenario:
        return self.space.scenario

    @cached_property
    def variants(self) -> list[str]:
        return [each for each in VARIANTS[1:] if each in self.scenario.variants]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [self._row(runs) for (target, _), runs in self._runs.items() if target]

    @cached_property
    def no_failure(self) -> dict[str, Any]:
        """The row of the sound vehicle, in the same conditions."""
        return self._row(self._runs["", ""])

    @cached_property
    def gate(self) -> dict[str, Any]:
        """A pinned table, or else `[require]`, or else nothing. An error fails any of them."""
        rows, variant = [self.no_failure, *self.rows], self.scenario.judged_variant
        failed = [(row, f"{row['errors']} runs ended in an error") for row in rows if row["errors"]]
        if not any(row["runs"] for row in self.rows):
            failed.append((self.rows[0], "every run ended before its fault came"))
        notes: list[str] = []
        if self.baseline:
            compared = compare_tables(self.baseline, ("this FMEA", counts_in(self.rows, variant)))
            failed += [(each, each["reason"]) for each in compared["regressions"]]
            new = [row for row in self.rows if [row["target"], row["kind"]] in compared["only_in_second"]]
            failed += [(row, "it is not pinned, and not always survived") for row in new if _is_lost(row, variant)]
            if untested := len(compared["only_in_first"]):
                notes.append(f"{untested} of the pinned failures were not tested.")
        elif self.scenario.require:
            for row in rows:
                counts = [f"{name} in {count}" for name, count in row["unmet"].items()]
                failed += [(row, f"of {row['runs']} runs, it misses {', '.join(counts)}")] * bool(counts)
        reasons = defaultdict(list)
        for row, why in failed:
            reasons[row["target"], row["kind"]].append(why)
        failures = [{"target": part, "kind": kind, "reason": "; ".join(whys)} for (part, kind), whys in reasons.items()]
        return {
            "against": self.baseline[0] if self.baseline else "[require]" if self.scenario.require else None,
            "failures": failures,
            "notes": notes,
        }

    @property
    def passed(self) -> bool:
        return not self.gate["failures"]

    def summary(self) -> dict[str, Any]:
        """The content of `fmea.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "limphome_version": version("limphome"),
            "scenario": self.scenario.name,
            "vehicle": self.scenario.vehicle_name,
            "judged_variant": self.scenario.judged_variant,
            "passed": self.passed,
            "gate": self.gate,
            "runs": len(self.cases),
            "first_error": self.table["error"].drop_nulls().first(),
            "left_out": self.left_out,
            "findings": findings_in(self.rows, self.scenario.judged_variant),
            "no_failure": self.no_failure,
            "rows": self.rows,
        }

    @cached_property
    def _runs(self) -> dict[tuple[str, str], list[CaseRuns]]:
        """By failure: the singles in the order of the vehicle's parts, and then the pairs."""
        runs = [CaseRuns(case, {}) for case in self.cases]
        for row in self.table.iter_rows(named=True):
            runs[row["run"]].by_variant[row["variant"]] = row
        by_failure = defaultdict(list)
        for each in runs:
            by_failure[each.case.failure].append(each)
        return dict(by_failure)

    def _row(self, made: Sequence[CaseRuns]) -> dict[str, Any]:
        variant, (target, kind), modes = self.scenario.judged_variant, made[0].case.failure, made[0].case.modes
        runs = [each for each in made if not any(map(_tested_nothing, each.by_variant.values()))]
        rows = {name: [each.by_variant[name] for each in runs] for name in self.variants}
        sound = {name: [self._runs["", ""][each.case.condition].by_variant[name] for each in runs] for name in rows}
        row: dict[str, Any] = {
            "target": target,
            "kind": kind,
            "runs": len(runs),
            "untested_runs": len(made) - len(runs),
        }
        row["effect"] = {name: effect_of(rows[name], sound[name]) for name in rows}
        for level, least in LEVELS.items():
            held = {name: [rank(each) >= least for each in rows[name]] for name in rows}
            row[level] = {name: sum(each) / len(runs) if runs else None for name, each in held.items()}
            row[f"{level}_interval"] = {name: _interval(sum(each), len(runs)) for name, each in held.items()}
            sizes = [each.case.sizes for each in runs]
            flown = {name: [rank(each) >= least and not has_stalled(each) for each in rows[name]] for name in rows}
            row[f"{level}_sizes"] = {name: sizes_held(modes, sizes, each) for name, each in flown.items()}
        worst = min((each.by_variant[variant] for each in runs or made), key=_merit)
        return row | {
            **_detection(rows.get("aided", []) if modes else []),
            "false_alarm_runs": sum(bool(each["false_alarms"]) for each in rows.get("aided", [])),
            **self._worth_of_aid(rows),
            "worse_together": self._worse_together(runs),
            "unmet": _unmet_counts(rows[variant]),
            "errors": sum(any(each["error"] for each in run.by_variant.values()) for run in runs),
            "worst_run": self._command(worst),
        }

    def _command(self, row: Row) -> str:
        keys = ["seed", *(axis.key for axis in self.space.axes), "faults"]
        return self.scenario.command({key: row[key] for key in keys})

    def _worth_of_aid(self, rows: dict[str, list[Row]]) -> dict[str, Any]:
        both = list(zip(rows.get("aided", []), rows.get("unaided", []), strict=False))
        harmed = [aided for aided, _ in both if aided["harm"]]
        worst = min(harmed, key=_merit, default=None)
        return {
            "saved_runs": sum(rank(aided) > rank(unaided) > Rank.ERROR for aided, unaided in both),
            "harmed_runs": len(harmed),
            "harm": worst and worst["harm"],
            "harmed_run": worst and self._command(worst),
        }

    def _worse_together(self, runs: Sequence[CaseRuns]) -> list[str]:
        """The combinations of a pair's kinds that ended worse than either failure ever did alone."""
        variant = self.scenario.judged_variant
        return list(
            dict.fromkeys(
                " + ".join(mode.kind for mode in case.modes)
                for case, by_variant in runs
                if len(case.modes) > 1
                and rank(by_variant[variant]) < min(self._worst_ranks[mode.target, mode.kind] for mode in case.modes)
            )
        )

    @cached_property
    def _worst_ranks(self) -> dict[tuple[str, str], Rank]:
        variant = self.scenario.judged_variant
        return {failure: min(rank(each.by_variant[variant]) for each in runs) for failure, runs in self._runs.items()}


def _tested_nothing(row: Row) -> bool:
    """It finished before its fault came."""
    return rank(row) == Rank.FINISHED and "fault_never_came" in row["unmet"]


def _detection(aided: Sequence[Row]) -> dict[str, Any]:
    """Shares of the runs, and the median delay of those in which it came."""
    found: dict[str, Any] = {}
    for share, score in (("detected", "detection_delay_s"), ("named", "isolation_delay_s")):
        delays_s = [each[score] for each in aided if each[score] is not None]
        found[share] = len(delays_s) / len(aided) if aided else None
        found[score] = round(median(delays_s), 3) if delays_s else None
    return found


def _is_lost(row: dict[str, Any], variant: str) -> bool:
    return row["runs"] and row["survived"][variant] < 1


def _merit(row: Row) -> tuple[float, ...]:
    return rank(row), row["passed"], -(row["cross_track_rms_m"] or 0)


def _interval(successes: int, trials: int) -> list[float] | None:
    return [round(float(each), 4) for each in wilson_interval(successes, trials)] if trials else None


def _unmet_counts(rows: Sequence[Row]) -> dict[str, int]:
    names = [name for row in rows for name in (row["unmet"] or "").split(", ") if name not in ("", "fault_never_came")]
    return {name: names.count(name) for name in names}
