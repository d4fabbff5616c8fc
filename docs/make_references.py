"""Writes the references and JSON Schemas of scenario and vehicle files, from their models.

A key's description is the docstring under it in its model, or in the model that it inherits the key from.
"""

import ast
import inspect
import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import or_
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from limphome.core.typed_files import TomlTable
from limphome.dynamics.vehicle_files import VEHICLE_FILES
from limphome.scenarios.catalogue import VEHICLES
from limphome.scenarios.route import Route
from limphome.scenarios.scenario import Scenario
from limphome.scenarios.score_table import RIG_SCORES, SCORES
from limphome.simulation.kinds import KINDS
from limphome.simulation.loading import load_vehicle

Schema = dict[str, Any]

HEADER = """\
<!-- Written by make_references.py. -->
# {title} keys

In a [{name} file]({name}s.md), **bold** keys are required. Defaults are in brackets, and ranges are in
[{name}.schema.json]({name}.schema.json).
"""
ONLY = {"boat": "Boats only.", "aircraft": "Aircraft only."}
WRITTEN_BY_FIT = ("fit", "validation", "uncertainty")  # the page does not list these tables' keys


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    found = {}
    for each in reversed([base for base in model.__mro__ if issubclass(base, TomlTable)]):
        match ast.parse(inspect.getsource(each)):
            case ast.Module([ast.ClassDef(body=statements)]):
                for pair in pairwise(statements):
                    match pair:
                        case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                            found[key] = " ".join(text.split())
    return found


def requirements_schema(score_names: tuple[str, ...]) -> Schema:
    def table(properties: Schema) -> Schema:
        return {"type": "object", "properties": properties, "additionalProperties": False}

    limits = table({"min": {"type": "number"}, "max": {"type": "number"}})
    forms = {name: {"type": "boolean"} if SCORES[name].type is bool else limits for name in score_names}
    forms["crashed"] = {"enum": [True, False, "any"]}
    return table({name: form | {"description": SCORES[name].label} for name, form in forms.items()})


class FileSchema(GenerateJsonSchema):
    """Describes a table as it is typed, where that differs from what is loaded."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Schema:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def json_or_python_schema(self, schema: Any) -> Schema:
        """A vehicle or a mission, which the file only names."""
        return {"type": "string"}

    def model_schema(self, schema: Any) -> Schema:
        model, table = schema["cls"], super().model_schema(schema)
        keys = table["properties"]
        table = {name: value for name, value in table.items() if name not in ("title", "description")}
        if issubclass(model, Scenario):
            keys["require"] = requirements_schema((*model.score_names, *RIG_SCORES))
            table["patternProperties"] = {r"^vehicle\.": {"description": "Changes a value of the true vehicle."}}
        if issubclass(model, Route):
            table["anyOf"] = [{"required": table.pop("required")}, {"required": ["file"]}]
        for key, field in model.model_fields.items():
            keys[key].pop("default", None)
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            if isinstance(default, int | float) or (default and isinstance(default, str | list)):
                keys[key]["default"] = default
        for key, text in descriptions(model).items():
            keys[key]["description"] = text
        return table


def having(key: str, value: Schema) -> Schema:
    return {"required": [key], "properties": {key: value}}


def signs_of_kind(name: str) -> list[tuple[str, Schema]]:
    """What shows the kind of vehicle that a file is for, surest first."""
    if name == "vehicle":
        return [(kind, having("kind", {"const": kind})) for kind in KINDS]
    by_name, by_route = [], []
    for kind, each in KINDS.items():
        built_in = [vehicle for vehicle in VEHICLES if load_vehicle(vehicle).kind == kind]
        size = each.scenario_file.route_table().dimensions
        by_name.append((kind, having("vehicle", {"enum": built_in})))
        by_route.append((kind, having("route", having("waypoints_m", {"items": {"minItems": size, "maxItems": size}}))))
    return by_name + by_route


def file_schema(name: str) -> Schema:
    """Editors complete keys from `anyOf`, but mark a whole file that fails it. So the checking is done by `if`."""
    models = [VEHICLE_FILES[kind] if name == "vehicle" else each.scenario_file for kind, each in KINDS.items()]
    union = TypeAdapter(reduce(or_, models)).json_schema(schema_generator=FileSchema)
    check, choices = {"anyOf": union["anyOf"]}, dict(zip(KINDS, union["anyOf"], strict=True))
    for kind, sign in reversed(signs_of_kind(name)):
        check = {"if": sign, "then": choices[kind], "else": check}
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"A limphome {name} file"}
    return heading | check | {"anyOf": [*union["anyOf"], {}], "$defs": union["$defs"]}


def table_in(key: Schema, whole: Schema) -> Schema | None:
    """The table that a key holds, or holds a list of."""
    reference = key.get("items", key).get("$ref")
    return whole["$defs"][reference.rpartition("/")[2]] if reference else None


def key_with_default(name: str, tables: dict[str, Schema]) -> str:
    if all(name in table.get("required", ()) for table in tables.values()):
        return f"**`{name}`**"
    values = {kind: table["properties"][name].get("default") for kind, table in tables.items()}
    typed = {kind: json.dumps(value).removesuffix(".0") for kind, value in values.items() if value is not None}
    if len(set(typed.values())) > 1:
        return f"`{name}` ({', '.join(f'{kind} {value}' for kind, value in typed.items())})"
    return f"`{name}` ({typed.popitem()[1]})" if typed else f"`{name}`"


def sections(tables: dict[str, Schema], whole: Schema, listed: dict[str, str], place: str = "") -> Iterator[str]:
    """The list of one table's keys, and then a section for each table within it.

    `tables` has that table for each kind of vehicle. `listed` has the heading of each list of keys so far.
    """
    keys_by_note: dict[str, list[str]] = defaultdict(list)
    inner_sections: list[str] = []
    for name in dict.fromkeys(name for table in tables.values() for name in table["properties"]):
        owners = {kind: table for kind, table in tables.items() if name in table["properties"]}
        kind, owner = next(iter(owners.items()))
        key = owner["properties"][name]
        note = " ".join([ONLY[kind]] * (len(owners) < len(tables)) + [key.get("description", "")]).strip()
        inner = {kind: found for kind, each in owners.items() if (found := table_in(each["properties"][name], whole))}
        if not inner or name in WRITTEN_BY_FIT:
            keys_by_note[note].append(key_with_default(name, owners))
            continue
        heading = f"`[[{place}{name}]]`" if "items" in key else f"`[{place}{name}]`"
        keys, *deeper = sections(inner, whole, listed, f"{place}{name}.")
        first = listed.setdefault(keys, heading)
        body = [textwrap.fill(note, 120), keys, *deeper] if first == heading else [f"As {first}."]
        inner_sections += [f"{'###' if place else '##'} {heading}", *filter(None, body)]
    items = (f"- {', '.join(keys)}{note and ': '}{note}" for note, keys in keys_by_note.items())
    yield "\n".join(textwrap.fill(item, 120, subsequent_indent="  ", break_on_hyphens=False) for item in items)
    yield from inner_sections


def references() -> dict[str, str]:
    """The text of each file, by its name."""
    files = {}
    for name in ("scenario", "vehicle"):
        schema = file_schema(name)
        tables = {kind: table_in(choice, schema) or {} for kind, choice in zip(KINDS, schema["anyOf"], strict=False)}
        header = HEADER.format(title=name.title(), name=name)
        files[f"{name}-keys.md"] = header + "\n" + "\n\n".join(sections(tables, schema, {})) + "\n"
        files[f"{name}.schema.json"] = json.dumps(schema, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    return files


if __name__ == "__main__":
    for file_name, content in references().items():
        Path(__file__).with_name(file_name).write_text(content, encoding="utf-8")
