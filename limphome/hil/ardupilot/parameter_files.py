"""ArduPilot's parameter files, as Mission Planner, MAVProxy and QGroundControl write them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from limphome.core.errors import InputError

_NAME = re.compile(r"[A-Z][A-Z0-9_]{0,15}")


def read_parameters(path: Path) -> dict[str, float]:
    """Lines of `NAME VALUE`, `NAME,VALUE` or `NAME=VALUE`. A later line replaces an earlier one."""
    values: dict[str, float] = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if words := re.sub(r"[,=]|#.*|@READONLY", " ", line).split():
            is_qgroundcontrol = len(words) == 5 and words[0].isdecimal()  # system, component, name, value, type
            try:
                name, text = words[2:4] if is_qgroundcontrol else words
                values |= checked({name: int(text, 16) if text.startswith("0x") else float(text)})
            except ValueError:
                raise InputError(
                    f"{path}: line {number} should be a name and a number such as 'NAVL1_PERIOD 12.5', "
                    f"not {line.strip()!r:.80}."
                ) from None
    if not values:
        raise InputError(f"{path} holds no parameters.")
    return values


def checked(values: Mapping[str, float]) -> dict[str, float]:
    for name, value in values.items():
        if not (_NAME.fullmatch(name.upper()) and math.isfinite(value) and abs(value) < 1e38):
            raise InputError(f"'{name} = {value}' cannot be an ArduPilot parameter.")
    return {name.upper(): value for name, value in values.items()}


def parameter_text(values: Mapping[str, float]) -> str:
    return "".join(f"{name} {value:.10g}\n" for name, value in values.items())
