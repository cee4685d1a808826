"""The compile options of every kernel."""

import functools
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import overload

from nearkin._kernels.cache import KernelCache

# Without Numba's runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    compiled = njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into its callers."""
    return njit(forceinline=True, **_INNER)(function)


def outlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, too large or rare to force inline."""
    return njit(**_INNER)(function)


def by_class(declaration: Callable[..., Any]) -> Any:
    """Make ``name(record, ...)`` in a kernel run the method ``name`` of the record's class."""

    @overload(declaration, jit_options=_INNER | {"forceinline": True}, strict=False)
    @functools.wraps(declaration)
    def choose(record: Any, *_: Any) -> Any:
        return getattr(record.instance_class, declaration.__name__)

    return declaration
