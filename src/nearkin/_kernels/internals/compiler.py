"""Numba's compiler, less the work that kernels do not need."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding as llvm
from numba import config, njit, types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload_method

from nearkin._kernels.internals.cache import KernelCache
from nearkin._kernels.internals.references import Reference, by_reference, mark_constant

# A child forked while another thread compiles would wait for that thread's lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@contextlib.contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels cannot run as Python, so NUMBA_DISABLE_JIT applies only to other people's code."""
    with global_compiler_lock:
        setting, config.DISABLE_JIT = config.DISABLE_JIT, False
        try:
            yield
        finally:
            config.DISABLE_JIT = setting


class _KernelLibrary(codegen.JITCodeLibrary):
    """A kernel's code, optimised once and with its loops as written.

    Most loops here are short or already in vectors. Unrolling one adds a remainder loop, which is
    one more branch to mispredict, and a longer wait on an empty cache.
    """

    def add_ir_module(self, module: Any) -> None:
        mark_constant(module, self.codegen.target_data)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the code, which every caller will copy."""
        module.data_layout = self.codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, self._pass_builder())

    def _optimize_final_module(self) -> None:
        builder = self._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)

    def _pass_builder(self) -> Any:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        options.loop_interleaving = False
        return llvm.create_pass_builder(self.codegen._tm, options)


class _LinkOnlyLibrary(_KernelLibrary):
    """Code that is only linked into kernels, and optimised there.

    Numba would optimise it and make machine code at every level of the call tree, which doubles
    the wait on an empty cache.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


#: Numba's passes for what kernels never use: closures, ``with``, array expressions and the like.
_IDLE_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass"),
    *("RewriteDynamicRaises", "NopythonRewrites"),
}


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].__name__ not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class _KernelCompiler(_Compiler):
    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        library = _KernelLibrary(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)


class _InnerCompiler(_Compiler):
    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        # With no machine code there is no entry point. Any unique built-in serves as its key.
        target = target.subtarget(get_executable=lambda *_: object().__dir__)
        super().__init__(typing, target, _LinkOnlyLibrary(target.codegen(), "inner"), *rest)


# Without Numba's runtime a kernel cannot allocate, and pays for no reference counts.
_LEAN = {"_nrt": False, "no_cfunc_wrapper": True}
_INNER = _LEAN | {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}


@_jit_enabled()
def kernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Compile a function that Python calls. It is cached, and takes named tuples by reference."""
    dispatcher = njit(pipeline_class=_KernelCompiler, **_LEAN, **options)(function)
    dispatcher._cache = KernelCache(function)
    typeof = dispatcher.typeof_pyval
    dispatcher.typeof_pyval = lambda value: by_reference(typeof(value))
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    return dispatcher


@_jit_enabled()
def inner(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Compile a function that kernels call. One copy serves all, whichever constants they give."""
    dispatcher = njit(**_INNER, **options)(function)
    choose = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: choose(
        [*map(types.unliteral, given)], named
    )
    return dispatcher


def method(name: str, choose: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let kernels call the method of this name that ``choose`` finds for a named tuple."""
    overload_method(Reference, name, jit_options=_INNER | options, strict=False)(choose)


def bound_call(kernel: Any, *arguments: Any) -> Callable[[], None]:
    """Return a call of the compiled code, which spares Numba finding the arguments' types again."""
    kernel(*arguments)
    code = kernel.get_overload(tuple(map(kernel.typeof_pyval, arguments)))
    return functools.partial(code, *arguments)
