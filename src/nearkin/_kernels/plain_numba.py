"""Compile with Numba's documented features alone. ``internals`` has the same names, and is quicker.

Nothing is cached, since Numba's own cache would miss an upgrade of a function that a kernel calls.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from numba import njit, types
from numba.extending import overload_method


def kernel(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return njit(**options)(function)


inner = kernel


def method(name: str, choose: Callable[..., Any], options: dict[str, Any]) -> None:
    overload_method(types.BaseNamedTuple, name, jit_options=options, strict=False)(choose)


bound_call = functools.partial


def host_features() -> str:
    return llvm.get_host_cpu_features().flatten()


def assembly_of(module: object) -> str:
    """Numba's target is out of reach, so no instruction can be shown to exist."""
    return ""
