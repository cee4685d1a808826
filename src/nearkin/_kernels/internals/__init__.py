"""Every use of what Numba does not document. It makes kernels compile sooner, once, and run faster.

Importing this fails if Numba lacks any of it, and ``compile`` then turns to ``plain_numba``, which
has the same names.
"""

import operator

import numba
from numba.core import codegen
from numba.core.registry import cpu_target

from nearkin._kernels.internals.compiler import bound_call, inner, kernel, method

__all__ = ["assembly_of", "bound_call", "host_features", "inner", "kernel", "method"]

#: What is overridden or read late, and so would not fail on import by itself.
_HOOKS = {
    codegen.JITCodeLibrary: (
        "add_ir_module",
        "enable_object_caching",
        "_optimize_functions",
        "_optimize_final_module",
        "_finalize_final_module",
    ),
    numba.core.compiler.Compiler: ("define_pipelines",),
    numba.core.caching.CompileResultCacheImpl: ("locator", "filename_base", "rebuild", "reduce"),
    numba.core.dispatcher.Dispatcher: ("typeof_pyval", "get_call_template", "get_overload"),
    type(cpu_target).options: ("_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"),
    cpu_target.target_context: ("subtarget", "get_executable"),
    cpu_target.target_context.codegen(): ("_tm", "_data_layout", "magic_tuple", "target_data"),
}
for _owner, _names in _HOOKS.items():
    operator.attrgetter(*_names)(_owner)

host_features = codegen.get_host_cpu_features


def assembly_of(module: object) -> str:
    """Return the machine code that Numba's target would make of an LLVM module."""
    return cpu_target.target_context.codegen()._tm.emit_assembly(module)
