"""The errors that limphome raises on purpose, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause; commands exit with 2."""


class DivergenceError(InputError):
    """A simulation left the range in which its numbers mean anything."""


class MissingExtraError(InputError):
    """An optional dependency is not installed."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest valid choice, then the others."""
    names = list(dict.fromkeys(choices))
    by_lower_case = {name.lower(): name for name in names}
    nearest = [by_lower_case[name] for name in get_close_matches(word.lower(), by_lower_case, 1, 0.5)]
    listing = ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
    return (f"Did you mean '{nearest[0]}'? " if nearest else "") + f"Choose from: {listing or 'nothing'}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs the {extra} extra, for the module {error.name}. Add it with: pip install "limphome[{extra}]"'
        ) from error
