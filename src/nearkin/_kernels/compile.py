"""The compile options of every kernel, and the four ways to have a function compiled."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numba

backend: Any
try:
    from nearkin._kernels import internals as backend
except (ImportError, AttributeError) as error:
    from nearkin._kernels import plain_numba as backend

    warnings.warn(
        f"Numba {numba.__version__} has changed in a way that nearkin does not know ({error}). The "
        "answers are the same, but searches are slower and each process compiles its own. Upgrade "
        "nearkin, or install the Numba that it asks for.",
        stacklevel=1,
    )

_OPTIONS = {"error_model": "numpy", "fastmath": False}
_INLINED = _OPTIONS | {"forceinline": True}
#: The names of the compiled methods. Numba is told of each once, whichever classes have it.
_METHODS: set[str] = set()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: cached on disk, and free of the GIL."""
    return backend.kernel(function, _OPTIONS | {"nogil": True})


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into its callers."""
    return backend.inner(function, _INLINED)


def outlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, too large or rare to force inline."""
    return backend.inner(function, _OPTIONS)


def compiled(method: Callable[..., Any]) -> Any:
    """Let kernels call a method of a named tuple. The tuple's class picks it, while compiling."""
    name = method.__name__
    if name not in _METHODS:
        _METHODS.add(name)
        choose = functools.wraps(method)(lambda self, *_: getattr(self.instance_class, name, None))
        backend.method(name, choose, _INLINED)
    return method
