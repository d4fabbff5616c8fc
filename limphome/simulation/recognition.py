"""Telling a scenario, even a mistyped one, from any other TOML file. It runs nothing that the file names."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from limphome.scenarios.catalogue import VEHICLES

_MOST_BYTES = 200_000  # of a longer file, the start tells enough
_HEADER_OR_KEY = re.compile(r"^[ \t]*(?:\[+[ \t]*([\w.-]+)[ \t]*\]*[ \t]*(?:#.*)?$|([\w.-]+)[ \t]*[=:](.*))", re.M)


def is_plainly_a_scenario(path: Path) -> bool:
    """It takes two marks, of which one is in limphome's own words, and mostly keys that a scenario has."""
    document = _outline(path)
    vehicle, route = _near("vehicle", document), _near("route", document)
    names_ours = isinstance(vehicle, str) and (vehicle in VEHICLES or vehicle.endswith(".toml"))
    route_keys = _keys(route)
    own_marks = [
        "waypoints_m" in route_keys | document.keys()
        or ("speed_mps" in route_keys and bool(get_close_matches("waypoints_m", route_keys)))
        or ("file" in route_keys and ("speed_mps" in route_keys or _is_mission(route["file"])))
        or (names_ours and (route is not None or path.name.startswith("test_"))),
        len(_keys(_near("faults", document)) & {"target", "kind", "at_s"}) == 3,
        bool(require := _keys(_near("require", document))) and bool(require & _names("score_names")),
    ]
    if not any(own_marks) or sum([*own_marks, isinstance(vehicle, str) or path.name.startswith("test_")]) < 2:
        return False
    known = _names("model_fields") | {"waypoints_m", "speed_mps"}
    return 2 * sum(bool(get_close_matches(key.lower(), known, cutoff=0.7)) for key in document) > len(document)


def _outline(path: Path) -> dict[str, Any]:
    """The file's values. Where it is not valid TOML in UTF-8, its keys two deep, with their values as text."""
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES).replace(b"\0", b"").decode("ascii", errors="ignore").replace("\r", "")
        return tomllib.loads(text)
    except OSError:
        return {}
    except (tomllib.TOMLDecodeError, RecursionError):
        pass
    document: dict[str, Any] = {}
    table: list[str] = []
    for header, key, value in _HEADER_OR_KEY.findall(text):
        table = header.split(".") if header else table
        top, *inner = table + (key.split(".") if key else [])
        if not header and not inner:
            document[top] = dict.fromkeys(re.findall(r"(\w+) *=", value), "") or value.split("#")[0].strip("\"' ")
        elif isinstance(document.setdefault(top, {}), dict) and inner:
            document[top][inner[0]] = value.split("#")[0].strip("\"' ")
    return document


def _near(key: str, document: dict[str, Any]) -> Any:
    """The value of this key, or of a misspelling of it."""
    spellings = {each.lower(): each for each in document}
    return next((document[spellings[each]] for each in get_close_matches(key, spellings, 1, 0.7)), None)


def _keys(table: Any) -> set[str]:
    """Of a table, or of a list of tables."""
    return {key for each in (table if isinstance(table, list) else [table]) if isinstance(each, dict) for key in each}


def _is_mission(file: Any) -> bool:
    return str(file).endswith((".plan", ".waypoints"))


def _names(attribute: str) -> set[str]:
    """Over all kinds of scenario. The import is slow, and few files come this far."""
    from limphome.simulation.kinds import KINDS

    return {name for kind in KINDS.values() for name in getattr(kind.scenario_file, attribute)}
