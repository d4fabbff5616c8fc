"""Finding a user's class by its name in a scenario, and making one of it."""

import inspect
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.local_modules import LocalModules
from limphome.scenarios.class_names import NamedClass
from limphome.scenarios.scenario import Scenario

USERS_ERRORS = (Exception, SystemExit)  # a sys.exit() in their code must not end a test run as if all were well


class Signals(dict[str, Any]):
    """Channels by name. `signals.yaw_rad` is `signals["yaw_rad"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no signal '{name}'. {suggest(name, self)}")
        return self[name]

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"There is no signal '{name}'. {suggest(name, self)}")


def explain(error: BaseException) -> str:
    """The error on one line, and then the part of its traceback that is the user's."""
    whole, ours = traceback.TracebackException.from_exception(error), Path(__file__).parents[2]
    whole.stack[:] = [
        each
        for each in whole.stack
        if not Path(each.filename).is_relative_to(ours) and "importlib" not in each.filename
    ]
    return "\n".join([f"{type(error).__name__}: {error}", "".join(whole.format()) if whole.stack else ""]).strip()


def find_classes(names: Iterable[str], folder: Path) -> dict[str, NamedClass]:
    """Load each afresh. Those of one folder share their modules with each other, and with nothing else."""
    found, shared = {}, dict[tuple[Path, ...], LocalModules]()
    for name in names:
        source, _, attribute = name.rpartition(":")
        file, module, own_folders = _locate(source, folder)
        folders = tuple(dict.fromkeys([*own_folders, folder.resolve(), Path.cwd()]))
        modules = shared.setdefault(folders, LocalModules(folders))
        found[name] = NamedClass(modules, modules.name_for(file, module) if file else module, attribute)
        try:
            loaded = modules.load(found[name].module)
        except USERS_ERRORS as error:
            raise InputError(f"'{name}' cannot be imported. {explain(error)}") from error
        if not hasattr(loaded, attribute):
            classes = [each for each, value in vars(loaded).items() if isinstance(value, type)]
            raise InputError(f"{source} has no class '{attribute}'. {suggest(attribute, classes)}")
    return found


def _locate(source: str, folder: Path) -> tuple[Path | None, str, list[Path]]:
    """Its file, its module's name, and the folders that it imports from.

    It is looked for beside the scenario, then in the working folder. With no file there, Python is left to find it.
    """
    is_file = source.endswith(".py")
    relative = Path(source).expanduser() if is_file else source.replace(".", "/") + ".py"
    root = next((each.resolve() for each in (folder, Path()) if (each / relative).is_file()), None)
    if root is None:
        if is_file:
            raise InputError(f"There is no file {folder / relative} for '{source}'.")
        return None, source, []
    file = (root / relative).resolve()
    if is_file:
        packages = list(takewhile(lambda each: (each / "__init__.py").is_file(), file.parents))
        root = file.parents[len(packages)]
        source = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    return file, source, [root, file.parent]


@contextmanager
def users_imports(scenario: Scenario) -> Iterator[None]:
    """While a scenario runs, `importlib` and `pickle` too find its own modules."""
    with ExitStack() as stack:
        for modules in dict.fromkeys(
            each.modules for each in scenario.user_code.values() if isinstance(each, NamedClass)
        ):
            stack.enter_context(modules.active())
        yield


def instance_of(users_class: type, **offered: Any) -> Any:
    """The class is given those of the offered arguments that its `__init__` names."""
    wanted = inspect.signature(users_class).parameters
    for name, parameter in wanted.items():
        is_required = parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if is_required and name not in offered:
            raise InputError(
                f"{users_class.__name__} asks for '{name}', which cannot be given. {suggest(name, offered)}"
            )
    return users_class(**{name: value for name, value in offered.items() if name in wanted})
