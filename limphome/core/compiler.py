"""Numba, set up for kernels that are made of hundreds of small functions, and that are nearly always found on disk.

The subclasses only leave work out. They use Numba's internals, so run `make oldest` after changing them.
"""

import gc
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import caching, codegen, compiler, errors
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from limphome.core.compiled import unregistered

# NaN and infinity keep their meaning: a cut sensor reads NaN, and divergence must be seen.
# Test with math.isnan: math.isfinite computes x - x, which "reassoc" may fold to zero.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc", "afn"}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_CALLEE_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}

log = logging.getLogger(__name__)


def jit(function: Callable[..., Any]) -> Any:
    """Compile `function`, and the `inline` functions that it calls, for each set of types that it is called with."""
    return numba.njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)


def cached_jit(function: Callable[..., Any]) -> Any:
    dispatcher = jit(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


class _StoredKernel(caching.CompileResultCacheImpl):
    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Without the Python objects of its callees, which use none. Loading those would import most of Numba."""
        return *super().reduce(compiled)[:-1], ()


class _Cache(caching.FunctionCache):
    _impl_class = _StoredKernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, and SciPy. To run needs only its memory manager."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if found := self._load_overload(signature, context):
                return found
        return _announce_compiling()


@cache
def _announce_compiling() -> None:
    log.info("Compiling to machine code. This takes about half a minute, and is kept for later runs.")


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        return super().compile_extra(function)


class _KernelCompiler(_Compiler):
    def __init__(self, *arguments: Any) -> None:
        while unregistered:
            register_jitable(pipeline_class=_CalleeCompiler, **_CALLEE_OPTIONS)(unregistered.pop())
        super().__init__(*arguments)

    def compile_extra(self, function: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # nearly all that compiling allocates stays alive
        try:
            return super().compile_extra(function)
        except errors.NumbaError as error:
            raise TypeError(str(error)) from error
        finally:
            if was_collecting:
                gc.enable()


class _CalleeCompiler(_Compiler):
    """Makes no machine code. Numba would optimise and assemble a function once more for each level of its callers."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx  # a copy, for this function alone
        self.state.library = _CalleeLibrary(context.codegen(), function.__qualname__)
        context.get_executable = lambda *_: object().__sizeof__  # never called: any new built-in serves as its key
        return super().compile_extra(function)


class _CalleeLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Flags(compiler.Flags):
    """Type inference looks flags up a million times, and Numba's own comparison lists every option each time."""

    def __hash__(self) -> int:
        return len(self._values)

    def __eq__(self, other: Any) -> bool:
        return self._values == getattr(other, "_values", None)
