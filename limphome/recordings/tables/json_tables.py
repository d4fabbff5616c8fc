"""Tables in JSON: a list of rows, a row a line, or an object of columns, as pandas and Polars write them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from limphome.core.errors import InputError
from limphome.recordings import limits
from limphome.recordings.tables.delimited import blocks, checked_size
from limphome.recordings.tables.table import RawTable, from_frame


def read(path: Path) -> RawTable:
    checked_size(path, limits.MOST_JSON_BYTES, "JSON")
    losses: list[str] = []
    text = b"".join(blocks(path, losses)).decode("utf-8-sig", errors="replace").strip()
    try:
        content = json.loads(text)
    except ValueError as error:
        content = _whole_rows(text, losses)
        if not content:
            raise InputError(f"it is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise InputError("its JSON is nested too deeply to be a table.") from error
    columns = _columns(content)
    if not columns or len({len(values) for values in columns.values()}) > 1:
        raise InputError("its JSON is no table: neither a list of rows, nor columns of one length.")
    series = [pl.Series(name, values, strict=False) for name, values in columns.items()]
    return from_frame(pl.DataFrame(series), "JSON", losses=losses)


def _whole_rows(text: str, losses: list[str]) -> list[Any]:
    """The rows of JSON Lines, or those before the break in a list that was cut short."""
    rows = []
    if text.startswith("["):
        decoder, end = json.JSONDecoder(), 0
        with suppress(ValueError):
            while (start := text.find("{", end)) >= 0:
                row, end = decoder.raw_decode(text, start)
                rows.append(row)
        losses.append(f"The JSON breaks off after row {len(rows):,}: lost what follows.")
        return rows
    lines = [line for line in text.split("\n") if line.strip()]
    for line in lines:
        with suppress(ValueError):
            rows.append(json.loads(line))
    if len(rows) < len(lines):
        losses.append(f"Skipped {len(lines) - len(rows):,} line(s) that are not valid JSON.")
    return rows if len(rows) > len(lines) / 2 else []


def _columns(content: Any) -> dict[str, list[Any]]:
    if isinstance(content, list):
        rows = [_flat(row) for row in content if isinstance(row, dict | list)]
        return {name: [row.get(name) for row in rows] for name in dict.fromkeys(key for row in rows for key in row)}
    if not isinstance(content, dict):
        return {}
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        return _columns([dict(zip(map(str, content["columns"]), row, strict=False)) for row in content["data"]])
    lists = {name: value for name, value in content.items() if isinstance(value, list) and value}
    if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict):
        return _columns(only)
    objects = {name: value for name, value in content.items() if isinstance(value, dict)}
    if lists or not objects:
        return lists
    if all(name.isdigit() for name in objects):
        return _columns(list(objects.values()))
    index = dict.fromkeys(key for column in objects.values() for key in column)
    return {name: [column.get(key) for key in index] for name, column in objects.items()}


def _flat(row: dict[str, Any] | list[Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under names such as `imu.x` and `gyro[0]`."""
    if isinstance(row, dict):
        items = [(f"{prefix}.{key}" if prefix else key, value) for key, value in row.items()]
    else:
        items = [(f"{prefix}[{i}]" if prefix else f"column{i + 1}", value) for i, value in enumerate(row)]
    flat: dict[str, Any] = {}
    for name, value in items:
        flat |= _flat(value, name) if isinstance(value, dict | list) else {name: value}
    return flat
