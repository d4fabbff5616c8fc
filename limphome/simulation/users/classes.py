"""Finding a user's class by its name in a scenario, and making one of it."""

import hashlib
import inspect
import sys
import traceback
from functools import cache
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from limphome.core.errors import InputError, suggest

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
    whole, ours = traceback.TracebackException.from_exception(error), Path(__file__).parent
    whole.stack[:] = [
        frame for frame in whole.stack if Path(frame.filename).parent != ours and "importlib" not in frame.filename
    ]
    return "\n".join([f"{type(error).__name__}: {error}", "".join(whole.format()) if whole.stack else ""]).strip()


def find_class(name: str, folder: Path) -> Any:
    """The module is looked for beside the scenario, then in the working folder, then among those installed."""
    source, _, attribute = name.rpartition(":")
    file = source if source.endswith(".py") else source.replace(".", "/") + ".py"
    paths = [path.resolve() for path in (folder / file, Path(file)) if path.is_file()]
    if not paths and source.endswith(".py"):
        raise InputError(f"There is no file {folder / file} for '{name}'.")
    try:
        module = _run_file(paths[0], paths[0].read_bytes()) if paths else import_module(source)
    except USERS_ERRORS as error:
        raise InputError(f"'{name}' cannot be imported. {explain(error)}") from error
    if not hasattr(module, attribute):
        classes = [each for each, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f"{source} has no class '{attribute}'. {suggest(attribute, classes)}")
    return getattr(module, attribute)


@cache
def _run_file(path: Path, content: bytes) -> ModuleType:
    """Under a name of its own, since two projects may each have a controllers.py. Workers get it by value."""
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + content).hexdigest()[:12]}"
    module = sys.modules[name] = util.module_from_spec(util.spec_from_loader(name, None))  # type: ignore[arg-type]
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the files beside it that it imports
    exec(compile(content, path, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)
    return module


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
