"""The `[require]` table."""

from typing import Any, Self

from pydantic import model_validator

from limphome.core.errors import suggest
from limphome.core.typed_files import TomlTable
from limphome.scenarios.score_table import SCORES


class Requirement(TomlTable):
    """Limits on one score. A file's plain `true` or `false` becomes `equals`, and `"any"` sets none."""

    min: float | None = None
    max: float | None = None
    equals: bool | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min = {self.min:g} is above max = {self.max:g}.")
        return self

    def is_met_by(self, value: float | None) -> bool:
        """A score that does not exist, such as the delay of a missed fault, meets nothing."""
        if value is None or self.equals is not None:
            return value is not None and value == self.equals
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def __str__(self) -> str:
        if self.equals is not None:
            return "yes" if self.equals else "no"
        limits = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{word} {limit:g}" for word, limit in limits if limit is not None) or "any"


def check_requirements(require: Any, score_names: tuple[str, ...]) -> Any:
    """Check the names and the forms in a `[require]` table, and spell out its plain `true` and `false`."""
    if not isinstance(require, dict):
        return require
    for name, wanted in require.items():
        if name not in score_names:
            raise ValueError(f"there is no score '{name}'. {suggest(name, score_names)}")
        if SCORES[name].type is bool:
            if not isinstance(wanted, bool) and (name, wanted) != ("crashed", "any"):
                raise ValueError(f"{name} takes true or false, not {wanted!r}.")
        elif not isinstance(wanted, dict) or not wanted or "equals" in wanted:
            raise ValueError(f"{name} takes limits such as {{ max = 1.0 }}, not {wanted!r}.")
    return {
        name: {"equals": wanted} if isinstance(wanted, bool) else {} if wanted == "any" else wanted
        for name, wanted in require.items()
    }
