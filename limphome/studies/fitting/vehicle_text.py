"""A fitted vehicle as a TOML file, with a comment on each value that the fit could change."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

from limphome.recordings.recording import printable
from limphome.studies.fitting.result import Fit, FittedValue

COMMENT_COLUMN = 36
_PREFACES = {
    "fit": "How the logs' commands had to be read. It changes no simulation.",
    "validation": "How well it predicted logs from their commands. A scenario's report repeats this.",
    "uncertainty": 'A scenario with model_error = "fitted" draws the vehicle of each run from these.',
}


def fitted_text(fit: Fit) -> str:
    assert fit.vehicle.validation
    values = fit.vehicle.model_dump(exclude_defaults=True)
    everything = fit.vehicle.model_dump()
    for key in [*fit.values, *fit.sensor_noise]:  # a default that was fitted still needs its comment
        _copy(key.split("."), everything, values)
    comments: dict[str, list[str]] = {key: ["measured in the logs"] for key in fit.sensor_noise}
    for key, each in fit.values.items():
        holder, _, last = key.rpartition(".")
        comments.setdefault(holder if last.isdecimal() else key, []).append(_comment(each))
    heading = [
        f"Fitted by limphome to {fit.duration_s:.0f} s of {len(fit.logs)} log(s). Each range is a 95% interval. "
        "A value with no comment is the rough file's.",
        fit.vehicle.validation.sentence(),
        *fit.notes,
    ]
    lines = [f"# {line}" for each in heading for line in textwrap.wrap(printable(each), 116)]
    in_order = {"format_version": 1} | dict(sorted(values.items(), key=lambda item: item[0] in _PREFACES))
    return "\n".join([*lines, *_table(in_order, "", "", comments), ""])


def with_validation(text: str, record: Mapping[str, Any]) -> str:
    """A vehicle file's text, with this in place of any validation table that it had."""
    text = re.sub(r"(?m)(^# How well it predicted.*\n)?^\[validation\b.*\n(?:(?!\[|# ).*\n?)*", "", text)
    return "\n".join([text.rstrip(), *_table({"validation": dict(record)}, "", "", {}), ""])


def _copy(steps: list[str], source: Any, target: Any) -> None:
    step: Any = int(steps[0]) if isinstance(source, list) else steps[0]
    if len(steps) == 1 or (len(steps) == 2 and steps[1].isdecimal()):
        target[step] = source[step]
    else:
        _copy(steps[1:], source[step], target.setdefault(step, {}) if isinstance(target, dict) else target[step])


def _comment(fitted: FittedValue) -> str:
    if fitted.shown == "no":
        return f"NOT SHOWN, so left as it was; it needs {fitted.manoeuvre}"
    interval = f"{fitted.low:.3g} to {fitted.high:.3g}"
    return f"fitted: {interval}" if fitted.shown == "yes" else f"weakly shown: {interval}; it needs {fitted.manoeuvre}"


def _table(values: Mapping[str, Any], heading: str, place: str, comments: Mapping[str, list[str]]) -> Iterator[str]:
    """`heading` is how the table's own heading would start, and `place` its dotted keys."""
    inner = {key: value for key, value in values.items() if _is_table(value) and not place.startswith(tuple(_PREFACES))}
    for key, value in values.items():
        if key in inner:
            continue
        if _is_table(value) and isinstance(value, list):
            yield from (f"{key} = [", *(f"  {_inline(each)}," for each in value), "]")
        elif said := comments.get(place + key):
            comment = said[0] if len(said) == 1 else "; ".join(dict.fromkeys(said))
            yield f"{f'{_key(key)} = {_inline(value)}':{COMMENT_COLUMN - 1}} # {comment}"
        else:
            yield f"{_key(key)} = {_inline(value)}"
    for key, value in inner.items():
        for index, table in enumerate(value) if isinstance(value, list) else [(None, value)]:
            yield ""
            yield from [f"# {_PREFACES[key]}"] if not place and key in _PREFACES else []
            yield f"[{heading}{key}]" if index is None else f"[[{heading}{key}]]"
            yield from _table(
                table, f"{heading}{key}.", f"{place}{key}." + ("" if index is None else f"{index}."), comments
            )


def _is_table(value: Any) -> bool:
    return bool(value) and isinstance(value[0] if isinstance(value, list) else value, dict)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else json.dumps(key, ensure_ascii=False)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_inline(each)}" for key, each in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").strip()
