"""The `[parameters]` table: settings of the user's own code."""

import math
from collections.abc import Iterator
from typing import Any

from limphome.core.errors import InputError

RESERVED = ("vehicle", "route", "dt_s", "runs", "parameters")  # limphome gives these


def branches(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every table, list and value within this one, by dotted name."""
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, each in inner:
        yield (dotted := f"{name}.{key}" if name else str(key)), each
        yield from branches(each, dotted)


def check_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    for name, value in branches(parameters):
        if name in RESERVED:
            raise InputError(f"'{name}' is given by limphome itself. Choose another name.")
        if not isinstance(value, dict | list | str | int | float) or (isinstance(value, float) and math.isnan(value)):
            raise InputError(
                f"'{name}' cannot be {value!s:.60}. Give a number, true or false, text, a list or a table."
            )
    return parameters
