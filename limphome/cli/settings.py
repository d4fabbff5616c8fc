"""The options --set and --vary."""

import tomllib
from typing import Annotated, Any

import typer

from limphome.core.errors import InputError

ScenarioName = Annotated[str, typer.Argument(help="A built-in name, or the path of a TOML file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, such as faults.0.at_s=30. KEY= removes it."),
]
Varied = Annotated[
    list[str] | None,
    typer.Option("--vary", metavar="KEY=LOW:HIGH|A,B,C", help="Vary a value over a range, or among choices."),
]


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    pairs = [_split(each, "--set takes KEY=VALUE, such as faults.0.at_s=30") for each in settings or []]
    return {key: _value(text) for key, text in pairs}


def parse_varied(varied: list[str] | None) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, text in (_split(each, "--vary takes KEY=LOW:HIGH or KEY=A,B,C") for each in varied or []):
        if key in parsed:
            raise InputError(f"--vary names '{key}' twice.")
        try:
            parsed[key] = tuple(map(float, text.split(":"))) if ":" in text else _value(f"[{text}]")
        except ValueError:  # a colon also comes in "module:Class"
            parsed[key] = _value(f"[{text}]")
    return parsed


def _split(option: str, usage: str) -> tuple[str, str]:
    key, equals, text = (part.strip() for part in option.partition("="))
    if not key or not equals:
        raise InputError(f"{usage}, not '{option}'.")
    return key, text


def _value(text: str) -> Any:
    """Read as TOML, and as plain text if it is none."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        is_bare_list = text.startswith("[") and text.endswith("]")  # the shell has eaten the quotes
        return [_value(word.strip()) for word in text[1:-1].split(",")] if is_bare_list else text or None
