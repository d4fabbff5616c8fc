"""How limphome uses Numba: `kernel` for functions that Python calls, `inline` for those that they call.

Compiled parts keep their state in NumPy records, one a run, and so allocate nothing as they go.
Numba is imported at the first call of a kernel, since many commands call none.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILER_SOURCE = Path(__file__).with_name("compiler.py").read_bytes()
unregistered: list[Callable[..., Any]] = []  # the `inline` functions that Numba has yet to be told of


def inline(function: Function) -> Function:
    """Let kernels call `function`, which must not allocate arrays. From Python it stays plain Python."""
    unregistered.append(function)
    return function


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk. Unfit types are a TypeError."""
    # Numba only notices edits to the kernel's own file, so the cache's name covers all that it can call.
    called = [cell.cell_contents for cell in function.__closure__ or ()]
    modules = sorted(_modules_behind([part.__module__ for part in [function, *called]]))
    digest = hashlib.sha256(b"".join(map(_source_digest, modules)))
    digest.update(_COMPILER_SOURCE + " ".join(part.__qualname__ for part in called).encode())
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:12]}"
    return cast(Function, Kernel(function))


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._dispatcher(*arguments, **named)

    def specialised(self, *arguments: Any) -> Callable[..., Any]:
        """The machine code for arguments of just these types, which it does not check."""
        return self._dispatcher.compile(tuple(map(self._dispatcher.typeof_pyval, arguments)))

    @cached_property
    def _dispatcher(self) -> Any:
        from limphome.core.compiler import cached_jit

        return cached_jit(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._dispatcher._numba_type_


def _modules_behind(waiting: list[str]) -> set[str]:
    """Modules of this package, and those from which they import, directly or not."""
    found = set()
    while waiting:
        name = waiting.pop()
        if name not in found and name.startswith("limphome."):
            found.add(name)
            waiting += {
                value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
                for value in vars(sys.modules[name]).values()
            }
    return found


@cache
def _source_digest(module: str) -> bytes:
    return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).digest()
