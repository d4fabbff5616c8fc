"""How a scenario names a user's code that is not Python: a program, a device on a serial port, or an FMU."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from limphome.core.errors import InputError
from limphome.core.fingerprint import unrepeatable
from limphome.core.local_modules import LocalModules

EXEC, SERIAL = "exec:", "serial:"


class Program(NamedTuple):
    """Started in `folder`, and never by a shell."""

    executable: Path
    words: tuple[str, ...]  # as typed
    folder: Path

    def contents(self) -> Any:
        """Itself, the files that its arguments name, and what any Python script among them imports."""
        named = [self.folder / word.rpartition("=")[2] for word in self.words]
        files = [self.executable, *filter(os.path.isfile, named)]
        scripts = [LocalModules([each.parent], {"script": str(each)}) for each in files if each.suffix == ".py"]
        return files, [each.contents("script") for each in scripts]

    def name_with(self, moved: Callable[[Path], str]) -> str:
        """Its name in a scenario elsewhere. `moved` gives a file's path from there."""

        def as_moved(word: str) -> str:
            option, equals, path = word.rpartition("=")
            return f"{option}{equals}./{moved(self.folder / path)}" if _is_relative_file(path, self.folder) else word

        return EXEC + shlex.join(map(as_moved, self.words))


class SerialDevice(NamedTuple):
    address: str  # PORT[,BAUD]

    def contents(self) -> Any:
        return unrepeatable()  # nothing tells whether it was flashed again


class Fmu(NamedTuple):
    file: Path

    def contents(self) -> Any:
        return self.file


ExternalCode = Program | SerialDevice | Fmu


def names_external_code(name: str) -> bool:
    return name.startswith((EXEC, SERIAL)) or name.lower().endswith(".fmu")


def find_external_code(name: str, folder: Path) -> ExternalCode:
    """Paths count from `folder`. Nothing is run or opened yet."""
    if name.startswith(SERIAL):
        return SerialDevice(name.removeprefix(SERIAL))
    if name.startswith(EXEC):
        return _find_program(name, folder)
    if not (file := folder / Path(name).expanduser()).is_file():
        raise InputError(f"There is no FMU {file}.")
    return Fmu(file)


def _find_program(name: str, folder: Path) -> Program:
    try:
        words = shlex.split(name.removeprefix(EXEC))
    except ValueError as error:
        raise InputError(f"'{name}' cannot be split into a program and its arguments: {error}.") from None
    if not words or "\0" in name:
        raise InputError(f"{name!r} names no program. Give one as in exec:./my-program.")
    file = folder / Path(words[0]).expanduser()
    found = shutil.which(file) or ("/" not in words[0] and shutil.which(words[0]))
    if found:
        return Program(Path(found).absolute(), tuple(words), folder)
    if os.path.isfile(file):  # noqa: PTH113
        raise InputError(f"{file} is not executable. Compile it, use chmod +x, or put its interpreter before it.")
    raise InputError(f"There is no program '{words[0]}' in {folder}{' or on the PATH' * ('/' not in words[0])}.")


def _is_relative_file(word: str, folder: Path) -> bool:
    return not Path(word).is_absolute() and os.path.isfile(folder / word)  # noqa: PTH113
