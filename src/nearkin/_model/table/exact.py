"""Compare IDs, labels and groups exactly.

NumPy and pandas turn integers into floats when one is missing, or when signed ones meet unsigned
ones. Two 18-digit account numbers then become one value. Nothing here passes through a float.
"""

from collections.abc import Sequence
from datetime import date
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from nearkin._types import Array, IntArray


class _Moment(NamedTuple):
    nanoseconds: int


def exact_values(values: Any, name: str) -> Array:
    """Return a list, an array or a frame's column as an array, with no digit lost."""
    array = np.asarray(values)
    is_list = isinstance(values, list | tuple)
    if is_list and array.dtype.kind in "fU":  # NumPy may have rounded numbers, or spelled them.
        array = np.array(values, object)
    elif array.dtype.kind == "f" and np.isnan(array).any():
        listed = getattr(values, "to_pylist", None) or getattr(values, "to_list", None)
        array = array if listed is None else np.array(listed(), object)
    if array.dtype.kind == "f":
        refuse_rounded(array, name)
    return array


def refuse_rounded(floats: Array, name: str) -> None:
    """From some size on, one float stands for several whole numbers."""
    is_rounded = np.isfinite(floats) & (abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1))
    if is_rounded.any():
        raise ValueError(
            f"{name} holds {floats[is_rounded][0]:.0f} as a {floats.dtype}, which has too few "
            "digits to tell such numbers apart. Pass integers or strings."
        )


def plain_value(value: Any) -> Any:
    """Return a value as Python's own, which compare exactly; or None if it is missing."""
    if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_):
        value = value.item()
    if type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, date | np.datetime64) and getattr(value, "tzinfo", None) is None:
        # Each library's dates equal only its own, so all become nanoseconds since 1970.
        moment = value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value)
        whole = moment.astype("M8[us]")
        return _Moment(
            int(whole.astype(np.int64)) * 1000 + int((moment - whole) / np.timedelta64(1, "ns"))
        )
    return value


def narrowed(values: Sequence[Any]) -> Array:
    """Return plain values as 64-bit integers if all are, and otherwise as objects."""
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    if all(type(value) is int for value in values):
        low = min(values, default=0)
        high = max(values, default=0)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(values, dtype)
    return np.fromiter(values, object, len(values))


def common_type(first: Array, second: Array) -> np.dtype[Any]:
    """Return a type that holds every value of two arrays of numbers, or of two of text."""
    dtype = np.result_type(first, second)
    whole = [part for part in (first, second) if part.dtype.kind in "iu" and part.size]
    if dtype.kind != "f" or not whole:
        return dtype
    ends = [int(end) for part in whole for end in (part.min(), part.max())]
    if len(whole) == 2:
        return narrowed(ends).dtype
    return dtype if max(map(abs, ends)) <= 2**53 else np.dtype(object)


def numbered_together(first: Array, second: Array, what: str) -> list[IntArray]:
    """Give equal values of two arrays equal numbers, which are below their total length.

    Missing values equal one another. `what` names both arrays in an error.
    """
    kinds = first.dtype.kind + second.dtype.kind
    are_numbers = set(kinds) <= set("biuf") and (dtype := common_type(first, second)).kind != "O"
    if not (are_numbers or kinds in ("MM", "mm")):
        return _numbered_objects(first, second, what)
    values = np.concatenate([first, second], dtype=dtype if are_numbers else None, casting="unsafe")
    if values.dtype.kind in "iu" and 0 <= values.min() <= values.max() < len(values):
        numbers = values.astype(np.intp, copy=False)
    else:
        numbers = np.unique(values, return_inverse=True)[1]
    return np.split(numbers, [len(first)])


def _numbered_objects(first: Array, second: Array, what: str) -> list[IntArray]:
    numbers: dict[Any, int] = {}
    results = []
    sorts = []
    for part in (first, second):
        items = list(part) if part.dtype.kind in "Mm" else part.tolist()
        distinct = {item: plain_value(item) for item in dict.fromkeys(items)}
        refuse_rounded(np.array([v for v in distinct.values() if type(v) is float], float), what)
        own = {item: numbers.setdefault(value, len(numbers)) for item, value in distinct.items()}
        results.append(np.fromiter(map(own.__getitem__, items), np.intp, len(items)))
        sorts.append({sort_of(value) for value in distinct.values() if value is not None})
    if all(sorts) and sorts[0].isdisjoint(sorts[1]):
        raise ValueError(
            f"{what} must both be text, or both numbers: {sorts[0].pop()} never equal "
            f"{sorts[1].pop()}."
        )
    return results


def sort_of(value: Any) -> str:
    """Name the sort of values that a plain value could equal."""
    if isinstance(value, str):
        return "texts"
    if isinstance(value, _Moment):
        return "dates"
    return "numbers" if isinstance(value, Number) else f"{type(value).__name__} values"
