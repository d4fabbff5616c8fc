"""A manifest: a table of file, start, end, fault, onset and group that labels and trims a user's own logs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath

from limphome.core.errors import InputError, suggest
from limphome.core.units import SECONDS_IN, split_heading
from limphome.recordings.recording import FaultLabel
from limphome.recordings.tables import delimited, excel
from limphome.recordings.tables.numbers import as_text
from limphome.recordings.tables.signals import parse_label
from limphome.recordings.tables.table import Header, RawTable

COLUMNS = ("file", "start", "end", "fault", "onset", "group")
_OTHER_NAMES = {"path": "file", "filename": "file", "label": "fault", "stop": "end"}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:[eE][-+]?\d+)?)(?: ?s)?")


@dataclass
class Entry:
    """One recording of a manifest. `faults` is None where the manifest leaves the file's own labels alone."""

    path: Path
    start_s: float | None
    end_s: float | None
    faults: list[FaultLabel] | None = None
    group: str = ""


def _role(heading: str) -> str:
    """`onset` for `Onset`, `onset_s`, `Onset time` or `onset (s)`."""
    name = re.sub(r"([ _](time|name|id))?([ _](s|ms|min))?$", "", split_heading(heading.lstrip("# "))[0].lower())
    return _OTHER_NAMES.get(name, name)


def _header(rows: Sequence[Sequence[str]]) -> Header:
    for index, row in enumerate(rows[:20]):
        roles = {_role(cell) for cell in row if cell}
        is_bare_list = roles == {"file"} and index == 0
        is_timed = roles & {"t", "time", "timestamp"}
        if "file" in roles and not is_timed and (is_bare_list or len(roles & set(COLUMNS)) > 1):
            return Header(row, (), index + 1)
    return Header(first_data_row=len(rows))


def is_manifest(path: Path) -> bool:
    """Whether a table has a column `file`, with another of a manifest's columns."""
    head = delimited.first_bytes(path)
    if head.startswith(excel.MAGICS):
        return any(_header(rows).headings for rows in excel.first_rows(path, None).values())
    return bool(re.search(rb"(?i)file|path", head[:4096]) and _header(delimited.first_rows(head)[0]).headings)


def entries(path: Path) -> list[Entry]:
    """Rows for the same part of the same file become one entry, with all their faults."""
    head = delimited.first_bytes(path)
    if head.startswith(excel.MAGICS):
        table = excel.read(path, None, _header)
    else:
        table = delimited.read(path, header=_header(delimited.first_rows(head)[0]))
    columns = _columns(table)
    found: dict[tuple[Path, float | None, float | None], Entry] = {}
    texts = {role: as_text(table.cells[name], missing=("", "-", "n/a")) for role, name in columns.items()}
    for index, row in enumerate(table.rows):
        cells = {role: text[index] or "" for role, text in texts.items()}
        if any(cells.values()):
            try:
                _add(found, path.parent, cells, {role: table.units[name] for role, name in columns.items()})
            except InputError as error:
                raise InputError(f"row {row}: {error}") from error
    if not found:
        raise InputError("it lists no files.")
    return list(found.values())


def _columns(table: RawTable) -> dict[str, str]:
    """The name of the column for each role. Others are the user's own, unless they look like a slip."""
    columns: dict[str, str] = {}
    for name in table.cells.columns:
        role = _role(name)
        if role in columns:
            raise InputError(f"it has two columns for the {role}: '{columns[role]}' and '{name}'.")
        if role in COLUMNS:
            columns[role] = name
    unused = [role for role in COLUMNS if role not in columns]
    for name in set(table.cells.columns) - set(columns.values()):
        if get_close_matches(name.lower(), unused, cutoff=0.75) or set(re.split(r"[\W_]", name.lower())) & set(unused):
            raise InputError(f"a manifest has no column '{name}'. {suggest(name, unused)}")
    return columns


def _add(
    found: dict[tuple[Path, float | None, float | None], Entry],
    folder: Path,
    cells: dict[str, str],
    units: dict[str, str],
) -> None:
    if not cells["file"]:
        raise InputError("it names no file.")
    path = folder / PureWindowsPath(cells["file"]).as_posix()
    if not path.exists():
        names = [each.name for each in sorted(path.parent.iterdir())] if path.parent.is_dir() else []
        raise InputError(f"there is no {path}. {suggest(path.name, names)}")
    start_s, end_s, onset_s = (
        _seconds(role, cells.get(role, ""), units.get(role) or "s") for role in ("start", "end", "onset")
    )
    if end_s is not None and end_s <= (start_s or 0):
        raise InputError(f"the end, {end_s:g} s, is not after the start.")
    faults = parse_label(cells.get("fault", ""))
    if onset_s and not faults:
        raise InputError("it gives an onset, but no fault.")
    entry = found.setdefault((path, start_s, end_s), Entry(path, start_s, end_s))
    entry.group = cells.get("group") or entry.group
    if cells.get("fault"):
        entry.faults = [*(entry.faults or []), *(FaultLabel(*fault, onset_s or 0.0) for fault in faults)]


def _seconds(role: str, text: str, unit: str) -> float | None:
    if not text:
        return None
    match = _TIME.fullmatch(text)
    if not match or unit not in SECONDS_IN:
        raise InputError(f"the {role}, '{text}', is no time. Give seconds from the start of the file, or MM:SS.")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"the {role}, '{text}', may be a decimal or thousands. Write it with a decimal point.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return hours * 3600 + minutes * 60 + seconds * (1 if match[2] else SECONDS_IN[unit])
