"""Two FMEA tables side by side, and where the second is worse: the gate of `fmea --baseline` and of `compare`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from limphome.core.errors import InputError

SIGNIFICANCE = 0.01


class Tally(NamedTuple):
    """Of one failure's runs, in the judged variant."""

    runs: int
    survived: int
    completed: int


FailureCounts = dict[tuple[str, str], Tally]  # by target and kind


def counts_in(rows: Sequence[Mapping[str, Any]], variant: str) -> FailureCounts:
    return {
        (row["target"], row["kind"]): Tally(
            row["runs"], *(round((row[level][variant] or 0) * row["runs"]) for level in Tally._fields[1:])
        )
        for row in rows
    }


def compare_tables(first: tuple[str, FailureCounts], second: tuple[str, FailureCounts]) -> dict[str, Any]:
    """The content of `comparison.json`. Each table comes after its name."""
    (first_name, before), (second_name, after) = first, second
    before, after = ({failure: each for failure, each in table.items() if each.runs} for table in (before, after))
    if not (common := [failure for failure in before if failure in after]):
        raise InputError(f"{first_name} and {second_name} have no tested failure in common.")
    regressions, improvements = _losses(common, before, after), _losses(common, after, before)
    return {
        "format_version": 1,
        "first": first_name,
        "second": second_name,
        "passed": not regressions,
        "regressions": regressions,
        "improvements": [{"target": each["target"], "kind": each["kind"]} for each in improvements],
        "only_in_first": [list(failure) for failure in before if failure not in after],
        "only_in_second": [list(failure) for failure in after if failure not in before],
        "totals": {"first": _totals(before), "second": _totals(after)},
        "rows": [
            {
                "target": failure[0],
                "kind": failure[1],
                "first": _shares(before.get(failure)),
                "second": _shares(after.get(failure)),
            }
            for failure in before | after
        ],
    }


def _losses(failures: Sequence[tuple[str, str]], before: FailureCounts, after: FailureCounts) -> list[dict[str, str]]:
    """It held in every run and no longer does, or it holds clearly less often, by Fisher's exact test."""
    losses = []
    for failure in failures:
        was, now = before[failure], after[failure]
        for verb, held, holds in (("survived", was.survived, now.survived), ("finished", was.completed, now.completed)):
            counts = [[held, was.runs - held], [holds, now.runs - holds]]
            if holds / now.runs < held / was.runs and (held == was.runs or _fisher_test(counts) < SIGNIFICANCE):
                reason = f"{verb} in {holds} of {now.runs} runs, against {held} of {was.runs}"
                losses.append({"target": failure[0], "kind": failure[1], "reason": reason})
                break
    return losses


def _shares(tally: Tally | None) -> dict[str, float] | None:
    return tally and {
        "runs": tally.runs,
        "survived": tally.survived / tally.runs,
        "completed": tally.completed / tally.runs,
    }


def _totals(table: FailureCounts) -> dict[str, int]:
    return {
        "failures": len(table),
        "always_survived": sum(each.survived == each.runs for each in table.values()),
        "always_completed": sum(each.completed == each.runs for each in table.values()),
    }


def _fisher_test(counts: list[list[int]]) -> float:
    from scipy.stats import fisher_exact  # slow to import, and only needed where a failure holds less often

    return fisher_exact(counts, alternative="greater").pvalue
