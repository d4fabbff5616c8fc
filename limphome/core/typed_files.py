"""Reading the TOML files that people write, with errors that name the file, the key and the nearest choice."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from limphome.core.errors import InputError, suggest

MAX_FILE_BYTES = 5_000_000

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Degrees = Annotated[float, Field(ge=-360, le=360)]
Name = Annotated[str, Field(pattern=r"^\w[\w -]{0,39}$")]


class TomlTable(BaseModel):
    """A TOML table. Unknown keys, values of another type and NaN are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class Document(TomlTable):
    """A whole file."""

    format_version: Literal[1] = 1
    description: str = ""


AnyTable = TypeVar("AnyTable", bound=TomlTable)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
        hint = "\nWrite a path with / in place of \\." if "\\" in line else ""
        raise InputError(f"{path} is not valid TOML: {error}\n    {line:.100}{hint}".rstrip()) from None
    except RecursionError:
        raise InputError(f"{path} nests its lists or tables too deeply to be read.") from None


def read_text(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes // 10**6} MB for this kind of file.")
    if content.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"{path} is compressed. Unpack it, and name the file inside.")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it again with that encoding.") from None


def validate(model: type[AnyTable], values: dict[str, Any], source: object) -> AnyTable:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A mistyped key also leaves one missing, and the typo is the news.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError("\n".join(f"{source}: {_explain(model, each)}" for each in problems[:5])) from None


def _explain(model: type[TomlTable], problem: Any) -> str:
    place, value = problem["loc"], problem["input"]
    key = ".".join(map(str, place))
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key '{key}'. {suggest(place[-1], _table_at(model, place[:-1]).model_fields)}"
        case "missing":
            return f"'{key}' is missing."
        case "literal_error" if key == "format_version":
            return f"format version {value!r} is unknown to this release. Upgrade limphome."
        case "literal_error":
            choices = problem["ctx"]["expected"].split("'")[1::2]
            return f"{key} cannot be {value!r}. {suggest(str(value), choices)}"
        case "string_pattern_mismatch":
            return f"{key} = {value!r}: a name is up to 40 letters, digits, spaces, '_' and '-'."
        case "model_type":
            return f"{key or 'it'} should be a table, not {value!r:.60}."
        case "list_type" if isinstance(value, dict):
            return f"{key} is a list of tables: head each one with [[{key}]]."
        case "too_short" | "too_long":
            limit = problem["ctx"].get("min_length") or problem["ctx"]["max_length"]
            side = "least" if problem["type"] == "too_short" else "most"
            return f"{key} = {value!r:.60}: it takes at {side} {limit:,}, and has {len(value):,}."
        case "value_error":
            return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    return f"{key} = {value!r:.60}: {problem['msg'].replace('Input should', 'it should')}."


def _table_at(model: type[TomlTable], place: tuple[str | int, ...]) -> type[TomlTable]:
    for key in place:
        if key in model.model_fields:
            model = _tables_in(model.model_fields[str(key)].annotation)[0]
    return model


def _tables_in(annotation: Any) -> list[type[TomlTable]]:
    if inner := get_args(annotation):
        return [table for each in inner for table in _tables_in(each)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, TomlTable) else []
