"""How a scenario names a user's class."""

from pathlib import Path
from typing import Any, NamedTuple

from limphome.core.fingerprint import code_of
from limphome.core.local_modules import LocalModules
from limphome.scenarios.external_code import names_external_code


class NamedClass(NamedTuple):
    """A class that limphome imports itself, as opposed to one that is passed in. A worker imports it again."""

    modules: LocalModules
    module: str
    attribute: str

    @property
    def value(self) -> Any:
        return getattr(self.modules.load(self.module), self.attribute)

    @property
    def file(self) -> Path | None:
        file = getattr(self.modules.load(self.module), "__file__", None)
        return Path(file) if file else None

    def contents(self) -> Any:
        """Its local modules and the files that they name, or else the sources of its installed package."""
        if self.module == "__main__":
            return code_of(self.value)
        if (local := self.modules.contents(self.module)) or not self.file:
            return local
        depth = self.module.count(".") + (self.file.stem == "__init__")
        return sorted(self.file.parents[depth - 1].rglob("*.py")) if depth else self.file


def names_a_class(name: str) -> bool:
    """Whether this has the form "module:Class" or "file.py:Class"."""
    source, _, attribute = name.rpartition(":")
    is_module = source.endswith(".py") or all(map(str.isidentifier, source.split(".")))
    return attribute.isidentifier() and is_module and not names_external_code(name)


def name_of(users_class: type) -> str:
    return f"{users_class.__module__}:{users_class.__name__}"
