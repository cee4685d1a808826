"""Append to an immutable array in time that follows the new rows, on average.

The result is the start of a larger buffer. The first append to it writes into the spare room, which
no earlier array can see. Any other append, such as to a copy of a model, takes a new buffer.
"""

import numpy as np

from nearkin._types import Array

#: A new buffer has room for this share of its rows again, and for at least this many. Memory that
#: is never written to costs nothing.
_SPARE_SHARE, _FEWEST_SPARE = 0.5, 16


class _Buffer(np.ndarray):
    """An array that can carry an attribute. NumPy keeps one as the `base` of a plain view."""

    #: The whole buffer, until an append takes it out. Only one thread's `pop` can succeed.
    room: list["_Buffer"]


def appended(values: Array, more: Array) -> Array:
    """Return what ``np.concatenate([values, more])`` does, read-only."""
    n_rows = len(values) + len(more)
    dtype = np.promote_types(values.dtype, more.dtype)
    buffer = _claim_room(values)
    if buffer is None or len(buffer) < n_rows or buffer.dtype != dtype:
        capacity = n_rows + max(_FEWEST_SPARE, int(_SPARE_SHARE * n_rows))
        buffer = _Buffer((capacity, *values.shape[1:]), dtype)
        buffer[: len(values)] = values
    buffer[len(values) : n_rows] = more
    filled = buffer[:n_rows].view(_Buffer)
    filled.room = [buffer]
    result = filled.view(np.ndarray)
    result.flags.writeable = False
    return result


def _claim_room(values: Array) -> _Buffer | None:
    """Return the buffer that `values` fills so far, unless its spare room has been used."""
    filled = values.base
    if type(filled) is np.ndarray:  # SciPy holds a view of the array that it is given.
        filled = filled.base
    if not isinstance(filled, _Buffer):
        return None
    if (filled.shape, filled.strides, filled.dtype) != (values.shape, values.strides, values.dtype):
        return None
    try:
        return filled.room.pop()
    except (AttributeError, IndexError):
        return None
