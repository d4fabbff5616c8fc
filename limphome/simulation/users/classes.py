"""Finding a user's class by its name in a scenario, and making one of it."""

import inspect
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import takewhile
from pathlib import Path
from typing import Any

from limphome.core.errors import InputError, suggest
from limphome.core.local_modules import LocalModules
from limphome.scenarios.class_names import NamedClass
from limphome.scenarios.scenario import Scenario
from limphome.simulation.users.interface import Instance, Offer, check_rate

USERS_ERRORS = (Exception, SystemExit)  # a sys.exit() in their code must not end a test run as if all were well


class Signals(dict[str, Any]):
    """Channels by name. `signals.yaw_rad` is `signals["yaw_rad"]`."""

    __slots__ = ()
    _noun = "signal"

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {self._noun} '{name}'. {suggest(name, self)}")
        return self[name]

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"There is no {self._noun} '{name}'. {suggest(name, self)}")


class Parameters(Signals):
    """The scenario's `[parameters]`, likewise."""

    _noun = "parameter"


def explain(error: BaseException) -> str:
    """The error on one line, and then the part of its traceback that is the user's."""
    whole = traceback.TracebackException.from_exception(error)
    whole.stack[:] = [each for each in whole.stack if is_users(each.filename)]
    return "\n".join([f"{type(error).__name__}: {error}", "".join(whole.format()) if whole.stack else ""]).strip()


def where_it_was(error: BaseException) -> str:
    """The user's part of the traceback alone."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if is_users(each.filename)]
    return "".join(["\nIt was at:\n", *traceback.format_list(frames)]).rstrip() if frames else ""


def is_users(file: str) -> bool:
    return not Path(file).is_relative_to(Path(__file__).parents[2]) and "importlib" not in file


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


class ClassInstance(Instance):
    """The class is given those of the offered arguments and of `[parameters]` that its `__init__` names."""

    def __init__(self, users_class: Any, offer: Offer) -> None:
        super().__init__(offer)
        self._class = users_class

    def start(self) -> None:
        offer, scenario, is_controller = self.offer, self.offer.scenario, self.offer.role == "controller"
        self.inputs = offer.usual_signals
        if not is_controller:
            commands = [each.command_channel for each in scenario.nominal_vehicle.actuators]
            self.inputs = [*commands, *getattr(self._class, "channels", offer.usual_signals)]
            self.rate_hz = getattr(self._class, "rate_hz", self.rate_hz)
            check_rate(self._class.__name__, self.rate_hz)
        parameters = deepcopy(scenario.parameters)
        offered = {"vehicle": scenario.nominal_vehicle, "route": scenario.route, "dt_s": 1 / self.rate_hz}
        offered |= {"parameters": Parameters(parameters)} | ({"runs": offer.runs} if is_controller else {})
        made = self._class(**self._arguments(offered, parameters))
        self._method = made.step if is_controller else made.update

    def bind(self, signals: Sequence[str]) -> None:
        self._names, self._takes_health = signals, self.offer.role == "controller"

    def answer(self, row: Any, health: Any) -> Any:
        signals = Signals(zip(self._names, row))  # noqa: B905
        return self._method(signals, health) if self._takes_health else self._method(signals)

    def close(self) -> None:
        vars(self).pop("_method", None)  # so that its files are flushed now

    def _arguments(self, offered: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
        wanted, offered = inspect.signature(self._class).parameters, offered | parameters
        named = {
            name: each for name, each in wanted.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        }
        for name, each in named.items():
            if each.default is each.empty and name not in offered:
                raise InputError(
                    f"{self._class.__name__} asks for '{name}', which [parameters] does not give. "
                    + suggest(name, offered)
                )
        takes_any = any(each.kind == each.VAR_KEYWORD for each in wanted.values())
        self.settings = [*named, *(parameters if takes_any or "parameters" in named else ())]
        return {name: value for name, value in offered.items() if name in named or (takes_any and name in parameters)}
