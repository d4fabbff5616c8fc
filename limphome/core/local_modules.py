"""Importing a user's own modules afresh, and apart from any others of the same names.

Python has one `sys.modules`, in which the first `gains.py` to be imported stands for every later one. So each
`LocalModules` keeps its own modules and its own `sys.path`, and swaps them in while its code runs.
"""

import ast
import builtins
import io
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_NEVER_SWAPPED = ("limphome", "__main__", "__mp_main__")

_swapping = threading.RLock()
_active: list["LocalModules"] = []  # the innermost last


class LocalModules:
    """The modules that are not installed, as seen from `folders`.

    Each source is read once, and never from a `.pyc`. A pickle carries the sources, so a worker runs the same code.
    """

    def __init__(self, folders: Sequence[Path], files: dict[str, str] | None = None, sources: Any = None) -> None:
        self._folders = list(folders)
        self._files: dict[str, str] = files or {}  # by module name
        self._sources: dict[str, bytes] = sources or {}  # by file
        self._modules: dict[str, ModuleType] = {}  # its part of `sys.modules`
        self._loaded: dict[str, ModuleType] = {}  # those asked for, which may be installed ones
        self._thread: threading.Thread | None = None  # in which it is active
        installed = [entry for entry in sys.path if _is_installed(str(entry))]
        self._path = list(dict.fromkeys([*installed, *map(str, folders), *sys.path]))
        invalidate_caches()  # a file may have been made within the second

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalModules, (self._folders, self._files, self._sources)

    def load(self, name: str) -> ModuleType:
        if name not in self._loaded:
            with self.active():
                self._loaded[name] = import_module(name)
        return self._loaded[name]

    def name_for(self, file: Path, usual_name: str) -> str:
        """The name to load a file by. That of a `control.py` may belong to an installed package."""
        with self.active():
            spec = _find_unimported(usual_name)
        if spec and spec.origin and Path(spec.origin).resolve() == file.resolve():
            return usual_name
        self._files[name := f"{file.stem.replace('.', '_')}_of_user"] = str(file)
        return name

    def contents(self, name: str) -> dict[str, bytes | Path]:
        """What a module's behaviour depends on: sources, and the other files that they name.

        That takes in imports that have not happened yet, such as those inside functions.
        """
        contents: dict[str, bytes | Path] = {}
        waiting, seen = [name, *self._files], set()
        with self.active():
            while waiting:
                if (name := waiting.pop()) in seen:
                    continue
                seen.add(name)
                spec = self._own(name, _find_unimported(name))
                if spec and isinstance(spec.loader, _FreshLoader):
                    file = spec.loader.path
                    contents[file] = source = self._source(file)
                    imports, texts = _names_in(source, spec.parent or "")
                    waiting += [name.rpartition(".")[0], *imports, *texts]  # a text may go to import_module
                    contents = {str(each): each for each in _files_named(texts, Path(file).parent)} | contents
                elif spec and spec.origin and _is_local(spec):  # a compiled extension
                    contents[spec.origin] = Path(spec.origin)
        return dict(sorted(contents.items()))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within this block, imports find these modules, and none of the local ones that were imported outside it."""
        if _active[-1:] == [self] and threading.current_thread() is self._thread:
            yield
            return
        with _swapping:
            outer_modules, outer_path, outer_finders = _take_local_modules(), sys.path, sys.meta_path[:]
            sys.modules.update(self._modules)
            sys.path, self._thread = self._path, threading.current_thread()
            sys.meta_path[:] = [self, *_other_finders()]
            _active.append(self)
            try:
                yield
            finally:
                _active.pop()
                self._modules = _take_local_modules(self._files)
                self._path, sys.path = sys.path, outer_path
                sys.meta_path[:] = [each for each in outer_finders if isinstance(each, LocalModules)] + _other_finders()
                sys.modules.update(outer_modules)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Python's import system calls this."""
        return self._own(name, _find(name, path))

    def _own(self, name: str, found: ModuleSpec | None) -> ModuleSpec | None:
        """What Python found, to be loaded afresh if it is local. A worker may have the source and not the file."""
        if found and found.origin and found.origin.endswith(".py") and _is_local(found):
            self._files[name] = found.origin
        elif found:
            return found
        if file := self._files.get(name):
            return spec_from_file_location(name, file, loader=_FreshLoader(name, file, self))
        is_folder = any(each.startswith(f"{name}.") for each in self._files)
        return ModuleSpec(name, None, is_package=True) if is_folder else None

    def _source(self, file: str) -> bytes:
        if file not in self._sources:
            self._sources[file] = Path(file).read_bytes()
        return self._sources[file]

    def _import(self, *arguments: Any, **options: Any) -> ModuleType:
        """The import statement of these modules, which finds the same ones whenever it is reached."""
        if _active[-1:] == [self]:
            return builtins.__import__(*arguments, **options)
        with self.active():
            return builtins.__import__(*arguments, **options)


class _FreshLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, owner: LocalModules) -> None:
        super().__init__(name, file)
        self._owner = owner

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self._owner._source(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._owner._import}
        super().exec_module(module)


def local_modules_now() -> dict[str, ModuleType]:
    """Those in `sys.modules`."""
    imported = sys.modules.copy()
    specs = {name: getattr(module, "__spec__", None) for name, module in imported.items() if "." not in name}
    tops = {name for name, spec in specs.items() if name not in _NEVER_SWAPPED and spec and _is_local(spec)}
    return {name: module for name, module in imported.items() if name.partition(".")[0] in tops}


def pickled_with_local_modules(value: Any, pickler: type = cloudpickle.Pickler) -> bytes | None:
    """As it is in memory, with all that it refers to in local modules. None if that cannot be copied."""
    with _swapping:
        by_value = cloudpickle.list_registry_pickle_by_value()
        modules = [module for name, module in local_modules_now().items() if name == module.__name__ not in by_value]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickler(pickled := io.BytesIO()).dump(value)
            return pickled.getvalue()
        except Exception:  # it holds a lock, a session or the like
            return None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _take_local_modules(and_named: Any = ()) -> dict[str, ModuleType]:
    names = local_modules_now().keys() | (sys.modules.keys() & and_named)
    return {name: sys.modules.pop(name) for name in names}


def _is_local(spec: ModuleSpec) -> bool:
    top = spec.name.partition(".")[0]
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations
    if places is None or top in _NEVER_SWAPPED:
        return False
    return not any(_is_installed(str(place), top) for place in places)


@cache
def _is_installed(place: str, package: str = "") -> bool:
    """In Python's own folders, or where `pip install --target` put the package."""
    path = Path(place).absolute()
    if path.is_relative_to(_STANDARD_LIBRARY) or {"site-packages", "dist-packages", "DLLs"} & {*path.parts}:
        return True
    return any(each.name == package and any(each.parent.glob(f"{package}-*.dist-info")) for each in path.parents)


def _other_finders() -> list[Any]:
    return [each for each in sys.meta_path if not isinstance(each, LocalModules)]


def _find(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    return next(filter(None, (finder.find_spec(name, path) for finder in _other_finders())), None)


def _find_unimported(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this runs no package's `__init__.py`, and looks into no installed package."""
    parent, _, last = name.rpartition(".")
    if not last.isidentifier():
        return None
    if not parent:
        return getattr(sys.modules.get(name), "__spec__", None) or _find(name, None)
    package = _find_unimported(parent)
    if not (package and package.submodule_search_locations and _is_local(package)):
        return None
    return PathFinder.find_spec(last, list(package.submodule_search_locations))  # a full name needs its parent imported


def _names_in(source: bytes, package: str) -> tuple[list[str], list[str]]:
    """The modules that the code may import, and its short strings."""
    imports: list[str] = []
    texts: list[str] = []
    with suppress(SyntaxError, ValueError):  # it is told if the module is ever imported
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                imports += [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".") if package else ""):
                base = resolve_name("." * node.level + (node.module or ""), package)
                imports += [base, *(f"{base}.{each.name}" for each in node.names)]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and 0 < len(node.value) < 250:
                texts.append(node.value)
    return imports, texts


def _files_named(texts: list[str], folder: Path) -> list[Path]:
    """Such as gains or weights: beside the module, above it, in the working folder, or in a folder that it names."""
    folders = {folder, folder.parent, Path.cwd()}
    folders |= {each / text for each in folders for text in texts if os.path.isdir(each / text)}  # noqa: PTH112
    return [each / text for each in folders for text in texts if os.path.isfile(each / text)]  # noqa: PTH113
