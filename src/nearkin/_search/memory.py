"""Allocate arrays where the CPU and the system handle them soonest."""

import ctypes
import math
import mmap
from typing import Any

import numpy as np

from nearkin._search.threads import core_count
from nearkin._types import Array

_LINE, _HUGE_PAGE = 64, 2**21
#: From these sizes an array starts on a huge page. That may waste most of one, but first touching
#: the memory is ten times quicker. NumPy asks Linux for huge pages from twice their size.
_LARGE, _LARGE_IF_BRIEF = 2**20, 2**18
#: From this size, a short-lived array gets pages of its own, which take longer to first touch.
_WORTH_RETURNING = 2**21
#: With more cores, a wasted page for each thread adds up.
_FEW_CORES = 8


def allocate(shape: tuple[int, ...], dtype: Any, *, brief: bool = False) -> Array:
    """Return an empty array on cache lines of its own, so that no thread shares one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    is_large = size >= _LARGE or (brief and size >= _LARGE_IF_BRIEF and core_count() <= _FEW_CORES)
    unit = _HUGE_PAGE if is_large else _LINE
    memory = np.empty(size + -size % unit + unit, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, dtype, memory, -address % unit)


def short_lived_copy(array: Array) -> Array:
    """Return a copy of a flat array. If it is large, the system gets it back once it is freed.

    The usual allocator would keep that memory for reuse, and the process would stay as large.
    """
    if array.nbytes < _WORTH_RETURNING:
        return array.copy()
    copy = np.frombuffer(mmap.mmap(-1, array.nbytes, access=mmap.ACCESS_COPY), array.dtype)
    copy[:] = array
    return copy


def filled(shape: tuple[int, ...], value: float, dtype: Any, *, brief: bool = False) -> Array:
    array = allocate(shape, dtype, brief=brief)
    array.fill(value)
    return array
