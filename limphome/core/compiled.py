"""How limphome uses Numba: `kernel` for functions that Python calls, `inline` for those that they call.

Compiled parts keep their state in NumPy records, one a run, and so allocate nothing as they go.
"""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from limphome.core.compiler import CalleeCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN and infinity keep their meaning: a cut sensor reads NaN, and divergence must be seen.
# Test with math.isnan: math.isfinite computes x - x, which "reassoc" may fold to zero.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc", "afn"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}

log = logging.getLogger(__name__)


def inline(function: Function) -> Function:
    """Let kernels call `function`, which must not allocate arrays. From Python it stays plain Python."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True, "pipeline_class": CalleeCompiler}
    return register_jitable(**options, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile `function` on its first call, and keep the machine code on disk."""
    # Numba only notices edits to the kernel's own file, so the cache's name covers all that it can call.
    called = [cell.cell_contents for cell in function.__closure__ or ()]
    modules = sorted({name for part in [function, *called] for name in _modules_behind(part.__module__)})
    digest = hashlib.sha256(b"".join(map(_source, modules)))
    digest.update(" ".join(part.__qualname__ for part in called).encode())
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:12]}"
    return numba.njit(cache=True, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)


def _modules_behind(name: str) -> set[str]:
    """A module of this package, and those from which it imports, directly or not."""
    found, waiting = set(), [name]
    while waiting:
        name = waiting.pop()
        if name not in found and name.startswith("limphome."):
            found.add(name)
            for value in vars(sys.modules[name]).values():
                is_module = isinstance(value, ModuleType)
                waiting.append(value.__name__ if is_module else getattr(value, "__module__", None) or "")
    return found


@cache
def _source(module: str) -> bytes:
    return Path(sys.modules[module].__file__ or "").read_bytes()


class _Notice(event.Listener):
    """Says so, once, when Numba starts on one of our kernels, since that takes a while."""

    has_spoken = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_spoken and started.data["dispatcher"].py_func.__module__.startswith("limphome."):
            self.has_spoken = True
            log.info("Compiling to machine code. This takes about half a minute, and is kept for later runs.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
