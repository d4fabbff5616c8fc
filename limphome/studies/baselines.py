"""Scores pinned in a file, with tolerances, and how a result differs from them."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from limphome.core.errors import InputError, suggest
from limphome.core.output import whole_file
from limphome.core.typed_files import Document, NonNegative, TomlTable, read_text, validate
from limphome.scenarios.score_table import SCORES
from limphome.simulation.result import Result


class Tolerance(TomlTable):
    """A score may differ by the larger of the two."""

    relative: NonNegative = 0.05
    absolute: NonNegative = 0.01


class Baseline(Document):
    """`tolerances` are by score, with "default" for the others. `scores` are by variant."""

    tolerances: dict[str, Tolerance] = Field(default_factory=lambda: {"default": Tolerance()})
    scores: dict[str, dict[str, bool | float | None]] = Field(default_factory=dict)


def pin(result: Result, path: Path) -> None:
    """Write the result's scores, and keep any tolerances that the file has."""
    baseline = (_read(path, result) if path.exists() else Baseline()).model_dump(exclude={"description"})
    with whole_file(path, keep_earlier=False) as scratch:
        scratch.write_text(json.dumps(baseline | {"scores": _scores(result)}, indent=2) + "\n", encoding="utf-8")


def pinned_scores(result: Result, path: Path) -> dict[str, dict[str, Any]]:
    """By variant, each in the type that the score has in a result."""
    return {
        variant: {
            name: None if value is None else SCORES[name].type(value)
            for name, value in scores.items()
            if name in SCORES
        }
        for variant, scores in _read(path, result).scores.items()
    }


def differences(result: Result, path: Path) -> list[str]:
    """The lines of a diff, or none if every score is within its tolerance."""
    if not path.exists():
        return [f"There is no baseline {path}. Pin it with: pytest --limphome-update"]
    baseline, now, lines = _read(path, result), _scores(result), []
    for variant in now.keys() - {variant for variant, scores in baseline.scores.items() if scores}:
        lines.append(f"+ {variant}, which has no pinned scores")
    for variant, scores in baseline.scores.items():
        for name, pinned in scores.items():
            value = now.get(variant, {}).get(name)
            tolerance = baseline.tolerances.get(name) or baseline.tolerances.get("default", Tolerance())
            allowed = max(tolerance.absolute, tolerance.relative * abs(pinned or 0))
            is_number = isinstance(pinned, float) and value is not None and not isinstance(value, bool)
            if abs(value - pinned) > allowed if is_number else value != pinned:  # type: ignore[operator]
                lines.append(f"- {variant}.{name} = {pinned}" + (f" ± {allowed:.3g}" if is_number else ""))
                lines.append(f"+ {variant}.{name} = {value}")
    if not lines:
        return []
    return [f"The scores differ from {path.name}:", *lines, "If that is meant: pytest --limphome-update"]


def _scores(result: Result) -> dict[str, dict[str, Any]]:
    return {
        variant: {
            name: round(scores[name], 4) if isinstance(scores[name], float) else scores[name]
            for name in result.scenario.score_names
        }
        for variant, scores in result.scores.items()
    }


def _read(path: Path, result: Result) -> Baseline:
    try:
        baseline = validate(Baseline, json.loads(read_text(path)), path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it, or delete it and pin it again.") from None
    for name in baseline.tolerances.keys() - {"default", *result.scenario.score_names}:
        raise InputError(f"{path}: there is no score '{name}'. {suggest(name, result.scenario.score_names)}")
    return baseline
