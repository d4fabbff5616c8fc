"""The table of an FMEA as a spreadsheet, and reading back one that was pinned."""

import csv
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError
from limphome.core.typed_files import read_text
from limphome.recordings.writing import as_plain_text
from limphome.studies.fmea.analysis import FORMAT_VERSION, LEVELS, Fmea
from limphome.studies.fmea.gate import FailureCounts, Tally, counts_in

SPREADSHEET, SUMMARY = "fmea.csv", "fmea.json"
MAX_TABLE_BYTES = 100_000_000
_COUNTS = ("runs", "survived_runs", "completed_runs")
_WHOLE_NUMBER = re.compile(r"\d+([.,]00?)?")  # and not 1,000, which may be a thousand
_PLAIN = (
    *("detected", "detection_delay_s", "named", "isolation_delay_s", "false_alarm_runs", "saved_runs", "harmed_runs"),
    *("untested_runs", "errors", "worst_run", "harmed_run"),
)


def write_spreadsheet(analysis: Fmea, path: Path) -> None:
    """With a byte order mark, without which Excel does not take it for UTF-8."""
    lines = [_line(row, analysis.scenario.judged_variant) for row in analysis.rows]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(lines[0])
        writer.writerows(
            [as_plain_text(each) if isinstance(each, str) else each for each in line.values()] for line in lines
        )


def is_table(path: Path) -> bool:
    """Whether `compare` should take it for an FMEA's, and not for a result of `run` or `sweep`."""
    if path.is_dir():
        return (path / SUMMARY).is_file() or (path / SPREADSHEET).is_file()
    is_json = path.is_file() and path.suffix.lower() == ".json"
    return path.suffix.lower() == ".csv" or (is_json and '"no_failure"' in read_text(path, MAX_TABLE_BYTES))


def read_table(path: Path) -> tuple[str, FailureCounts]:
    """Its name and counts, from an FMEA's folder, its spreadsheet or its JSON."""
    if not (files := [each for each in (path / SUMMARY, path / SPREADSHEET, path) if each.is_file()]):
        raise InputError(f"There is no FMEA table at {path}. Give a folder that fmea wrote, or its {SPREADSHEET}.")
    text = read_text(files[0], MAX_TABLE_BYTES)
    try:
        counts = _read_summary(text, files[0]) if text.lstrip().startswith("{") else _read_spreadsheet(text)
        for (target, kind), tally in counts.items():
            if not 0 <= tally.completed <= tally.survived <= tally.runs or not isinstance(target + kind, str):
                raise ValueError(f"the counts of '{target} {kind}' do not add up")
        if not counts:
            raise ValueError("it has no rows")
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, csv.Error) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{files[0]} is damaged, or is not an FMEA table: {cause}") from error
    return str(path), counts


def _read_summary(text: str, file: Path) -> FailureCounts:
    summary = json.loads(text)
    if summary["format_version"] > FORMAT_VERSION:
        raise InputError(f"{file} has format {summary['format_version']}, which is newer. Upgrade limphome.")
    return counts_in(summary["rows"], summary["judged_variant"])


def _read_spreadsheet(text: str) -> FailureCounts:
    """A spreadsheet may have saved it again: with semicolons or tabs, sorted, or with a title, totals or notes."""
    if not (heading := re.search(rf"(?im)^.*\b{_COUNTS[-1]}\b.*$", text)):
        raise KeyError(_COUNTS[-1])
    header, *lines = csv.reader(io.StringIO(text[heading.start() :]), delimiter=max(",;\t", key=heading[0].count))
    counts: FailureCounts = {}
    for number, cells in enumerate(lines, text.count("\n", 0, heading.start()) + 2):
        if "".join(cells).strip() and len(cells) < len(header):
            raise ValueError(f"line {number} is cut short")
        line = {name.strip().lower(): cell.strip() for name, cell in zip(header, cells, strict=False)}
        if not line or not line["kind"]:
            continue
        if (failure := (line["target"], line["kind"])) in counts:
            raise ValueError(f"it has '{' '.join(failure)}' twice")
        if wrong := [key for key in _COUNTS if not _WHOLE_NUMBER.fullmatch(line[key])]:
            raise ValueError(f"on line {number}, {wrong[0]} is '{line[wrong[0]]:.20}', and not a whole number")
        counts[failure] = Tally(*(int(re.split("[.,]", line[key])[0]) for key in _COUNTS))
    return counts


def _line(row: Mapping[str, Any], judged: str) -> dict[str, Any]:
    (tally,) = counts_in([row], judged).values()
    line = {"target": row["target"], "kind": row["kind"], "effect": row["effect"][judged]}
    line |= dict(zip(_COUNTS, tally, strict=True))
    for level in LEVELS:
        for variant, share in row[level].items():
            low, high = row[f"{level}_interval"][variant] or (None, None)
            line |= {f"{level}_{variant}": share, f"{level}_{variant}_low": low, f"{level}_{variant}_high": high}
        sizes = row[f"{level}_sizes"][judged] or {}
        line |= {f"{level}_size_{name}": sizes.get(name) for name in ("key", "least", "largest")}
    line |= {f"effect_{variant}": words for variant, words in row["effect"].items() if variant != judged}
    line |= {"worse_together": "; ".join(row["worse_together"]), "unmet": ", ".join(row["unmet"])}
    line |= {key: row[key] for key in _PLAIN}
    return {
        key: round(value, 4) if isinstance(value, float) and "_size_" not in key else value
        for key, value in line.items()
    }
