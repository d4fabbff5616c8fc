"""Numba's compiler, set up for kernels that are made of hundreds of small functions."""

import gc
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler


class KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        was_collecting = gc.isenabled()
        gc.disable()  # nearly all that compiling allocates stays alive
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class CalleeCompiler(KernelCompiler):
    """Makes no machine code. Numba would optimise and assemble a function once more for each level of its callers."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx  # a copy, for this function alone
        self.state.library = _CalleeLibrary(context.codegen(), function.__qualname__)
        context.get_executable = lambda *_: object().__sizeof__  # never called: any new built-in serves as its key
        return super().compile_extra(function)


class _CalleeLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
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
