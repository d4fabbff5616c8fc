"""The rows of an FMEA that a safety review should read first."""

from collections.abc import Mapping, Sequence
from typing import Any

from limphome.studies.fmea.effects import NO_EFFECT

FailureRow = Mapping[str, Any]


def findings_in(rows: Sequence[FailureRow], variant: str) -> dict[str, list[list[str]]]:
    """For each finding, the target and kind of its rows, the gravest first."""
    tested = [row for row in rows if row["runs"]]
    tested.sort(
        key=lambda row: (row["survived"][variant], row["completed"][variant], row["effect"][variant] == NO_EFFECT)
    )
    singles = [row for row in tested if not is_pair(row)]
    found = {
        "single_points": [row for row in singles if row["survived"][variant] < 1],
        "mission_enders": [row for row in singles if row["survived"][variant] == 1 > row["completed"][variant]],
        "undetected": [row for row in singles if row["detected"] == 0],
        "saved_by_detection": sorted((row for row in singles if row["saved_runs"]), key=lambda row: -row["saved_runs"]),
        "harmed_by_aid": sorted(
            (row for row in tested if row["harmed_runs"]), key=lambda row: (is_pair(row), -row["harmed_runs"])
        ),
        "worse_together": [row for row in tested if row["worse_together"]],
    }
    return {name: [[row["target"], row["kind"]] for row in each] for name, each in found.items()}


def is_pair(row: FailureRow) -> bool:
    return row["kind"] == "any"
