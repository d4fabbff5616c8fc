"""An FMEA in words, for the terminal and the page alike."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from limphome.studies.fmea.findings import FailureRow, is_pair

Summary = Mapping[str, Any]

MOST_LINES = 12  # in the terminal, of each finding and of the gate's failures


class Finding(NamedTuple):
    title: str
    meaning: str
    says: Callable[[FailureRow, str], str]  # of one row, given the judged variant


def name_of(row: FailureRow) -> str:
    if not row["target"]:
        return "no failure"
    return row["target"] if is_pair(row) else f"{row['target']}, {row['kind'].replace('_', ' ')}"


def share(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    return "-" if value is None else f"{min(max(value, 0.01), 0.99) if 0 < value < 1 else value:.0%}"


def sizes_of(row: FailureRow, level: str, variant: str) -> str:
    sizes = row[f"{level}_sizes"][variant]
    return sizes["words"] if sizes else ""


def _effect(row: FailureRow, variant: str) -> str:
    return row["effect"][variant]


def _loss(level: str, verb: str) -> Callable[[FailureRow, str], str]:
    def says(row: FailureRow, variant: str) -> str:
        sentences = [_effect(row, variant)]
        if sizes := sizes_of(row, level, variant):
            sentences.append(f"Sizes that it {verb}: {sizes}")
        if (told := row[level].get("oracle", 0)) > row[level][variant]:
            sentences.append(f"Told at once, it {verb} {share(told)} of runs")
        return ". ".join(sentences)

    return says


def _saving(row: FailureRow, variant: str) -> str:
    unaided = row["effect"]["unaided"]
    return f"Detection saves {row['saved_runs']} of {row['runs']} runs. Unaided, it {unaided[0].lower()}{unaided[1:]}"


def _harm(row: FailureRow, variant: str) -> str:
    return f"In {row['harmed_runs']} of {row['runs']} runs. In the worst, {row['harm']}"


def _together(row: FailureRow, variant: str) -> str:
    kinds = [each.replace("_", " ") for each in row["worse_together"]]
    return "; ".join(kinds[:4]) + f"; and {len(kinds) - 4} more" * (len(kinds) > 4)


FINDINGS = {
    "single_points": Finding(
        "Single points of failure", "One failure can lose the vehicle.", _loss("survived", "survives")
    ),
    "mission_enders": Finding(
        "Single failures that end the mission",
        "The vehicle survives, but does not always finish.",
        _loss("completed", "finishes"),
    ),
    "undetected": Finding("Faults that nothing detects", "No run raised an alarm on the part.", _effect),
    "saved_by_detection": Finding("Failures that detection saves", "Runs ended better aided than unaided.", _saving),
    "harmed_by_aid": Finding("Where detection does harm", "Runs went better unaided than aided.", _harm),
    "worse_together": Finding(
        "Pairs that are worse together", "These combinations ended worse than either failure ever did alone.", _together
    ),
}


def findings(summary: Summary) -> list[tuple[str, Finding, list[tuple[FailureRow, str]]]]:
    """Each that this FMEA could have made, by name, with its rows and what it says of them."""
    by_failure, variant = {(row["target"], row["kind"]): row for row in summary["rows"]}, summary["judged_variant"]
    variants = summary["no_failure"]["survived"].keys()
    is_possible = dict.fromkeys(("saved_by_detection", "harmed_by_aid"), variants >= {"aided", "unaided"})
    is_possible |= {"undetected": "aided" in variants, "worse_together": any(map(is_pair, summary["rows"]))}
    rows = {name: [by_failure[target, kind] for target, kind in each] for name, each in summary["findings"].items()}
    return [
        (name, finding, [(row, finding.says(row, variant)) for row in rows[name]])
        for name, finding in FINDINGS.items()
        if is_possible.get(name, True)
    ]


def headline(summary: Summary) -> str:
    singles, variant = [row for row in summary["rows"] if not is_pair(row)], summary["judged_variant"]
    survived, finished = (sum(row[level][variant] == 1 for row in singles) for level in ("survived", "completed"))
    counts = f"always survives {survived}, and always finishes with {finished}"
    return f"Of {len(singles)} single failures, {summary['vehicle']} {counts}."


def verdict(summary: Summary) -> str:
    against, failures = summary["gate"]["against"], summary["gate"]["failures"]
    if failures:
        return f"FAILED{f' against {against}' * bool(against)}, in {len(failures)} row{'s' * (len(failures) > 1)}."
    return f"PASSED against {against}." if against else "There is no gate: no [require], and no --baseline."


def notes(summary: Summary) -> list[str]:
    """What qualifies the whole table."""
    sound, variant = summary["no_failure"], summary["judged_variant"]
    said = [f"Even with no failure: {sound['effect'][variant]}."] * (sound["completed"][variant] < 1)
    if alarmed := sound["false_alarm_runs"]:
        said.append(f"With no failure, {alarmed} of {sound['runs']} runs raised a false alarm.")
    if untested := sum(row["untested_runs"] for row in summary["rows"]):
        said.append(f"{untested} runs finished before their fault came, and are not counted.")
    return said + summary["gate"]["notes"] + [f"Left out: {each}." for each in summary["left_out"]]


def fmea_lines(summary: Summary) -> list[str]:
    lines = []
    for _, finding, rows in findings(summary):
        lines += [
            f"{finding.title}: {len(rows) or 'none'}",
            *_first_few([f"  {name_of(row)}: {said}." for row, said in rows]),
            "",
        ]
    lines += [headline(summary), *(f"  note  {each}" for each in notes(summary)), verdict(summary)]
    lines += _first_few([f"  FAIL  {name_of(each)}: {each['reason']}" for each in summary["gate"]["failures"]])
    return lines + [summary["first_error"]] * bool(summary["first_error"])


def comparison_rows(comparison: Summary) -> list[list[str]]:
    """The failures in which two tables differ, and their totals."""
    rows = [[name_of(row), _both_shares(row["first"]), _both_shares(row["second"])] for row in comparison["rows"]]
    totals = [
        "{always_survived}, {always_completed} of {failures}".format_map(each) for each in comparison["totals"].values()
    ]
    return [*(row for row in rows if row[1] != row[2]), ["in every run", *totals]]


def comparison_lines(comparison: Summary) -> list[str]:
    first, second, worse = comparison["first"], comparison["second"], comparison["regressions"]
    counts = f"{second} is worse than {first} in {len(worse)} failures, and better in {len(comparison['improvements'])}"
    return [
        f"{'FAILED' if worse else 'PASSED'}: {counts}.",
        *(f"  FAIL  {name_of(each)}: {each['reason']}" for each in worse),
    ]


def _both_shares(shares: Mapping[str, float] | None) -> str:
    return f"{share(shares['survived'])}, {share(shares['completed'])}" if shares else "not in it"


def _first_few(lines: list[str]) -> list[str]:
    return lines[:MOST_LINES] + [f"  and {len(lines) - MOST_LINES} more, in the report"] * (len(lines) > MOST_LINES)
