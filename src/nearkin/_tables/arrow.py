"""Reduce Arrow's many types to the few that columns are read from."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from nearkin._tables.spelling.spellings import Values, matches, null_where, try_cast
from nearkin._types import FloatArray

ARROW_REFUSALS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)
#: NumPy's name for each of pandas' periods, under its old name too.
_PERIOD_UNITS = {"A": "Y", "Q": "3M", "min": "m", "T": "m", "H": "h", "S": "s"}
_PERIOD_UNITS |= {unit: unit for unit in ("Y", "M", "W", "D", "h", "s", "ms", "us", "ns")}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
#: From here on, float64 does not hold every whole number.
FIRST_INEXACT = 2.0**53
_STRINGS = (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_numeric(type: pa.DataType) -> bool:
    checks = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(check(type) for check in checks)


def is_readable(type: pa.DataType) -> bool:
    """Whether `simplified` values of this type can be numbers, dates, categories or text."""
    is_time = types.is_temporal(type) and not types.is_interval(type)
    return is_numeric(type) or is_time or type == pa.string() or types.is_dictionary(type)


def simplified(values: Values, field: pa.Field | None = None) -> Values:
    """Return numbers, times, strings or lists, or a dictionary for declared categories.

    pandas' periods become their first moments and its intervals become categories. Where pandas
    is not loaded, only the `field` shows what they are.
    """
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    about = (field and field.metadata) or {}
    name = about.get(b"ARROW:extension:name", b"")
    details = about.get(b"ARROW:extension:metadata")
    if isinstance(values, pa.ExtensionArray):
        details = getattr(values.type, "__arrow_ext_serialize__", bytes)()
        name = values.type.extension_name.encode()
        values = values.storage
    if name == b"pandas.period":
        return _period_starts(values, json.loads(details or "")["freq"])
    if name == b"pandas.interval":
        closed = json.loads(details or "")["closed"]
        low, high = (pc.cast(pc.struct_field(values, at), pa.string()) for at in (0, 1))
        ends = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
        return pc.binary_join_element_wise(
            ends[0], low, ", ", high, ends[1], ""
        ).dictionary_encode()
    if types.is_dictionary(values.type):
        decoded = simplified(values.dictionary).take(values.indices)
        is_scale = values.type.ordered and is_numeric(decoded.type)
        is_category = is_numeric(decoded.type) or decoded.type == pa.string()
        return decoded.dictionary_encode() if is_category and not is_scale else decoded
    if types.is_null(values.type) or values.type in _STRINGS:
        strings = try_cast(values, pa.string())
        return values if strings is None else strings
    return values


def _period_starts(ordinals: Values, frequency: str) -> Values:
    # A multiple, as in 15min, still counts single units. An anchor, as in Q-MAR, ends a period.
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit not in _PERIOD_UNITS:
        return ordinals
    starts = np.asarray(ordinals.fill_null(0)).astype(f"M8[{_PERIOD_UNITS[unit]}]")
    if anchor in _MONTHS:
        starts = starts.astype("M8[M]") + np.timedelta64(_MONTHS.index(anchor) - 11, "M")
    elif anchor in _WEEKDAYS:
        # pandas counts weeks that end on Sunday from 22 December 1969, and NumPy from 1 January.
        starts = starts.astype("M8[D]") + np.timedelta64(_WEEKDAYS.index(anchor) - 10, "D")
    return pa.array(starts.astype("M8[us]"), mask=np.asarray(ordinals.is_null()))


def merges_whole_numbers(cells: Values, numbers: Values) -> bool:
    """Whether cells are whole numbers, of which some different ones are equal as float64."""
    if types.is_floating(cells.type):
        return False
    if cells.type == pa.string() and (pc.max(pc.binary_length(cells)).as_py() or 0) < 16:
        return False  # Too few digits, which is quicker to see than the numbers' sizes.
    floats = np.asarray(numbers)
    is_long = np.abs(floats) >= FIRST_INEXACT
    if not is_long.any() or (floats[np.isfinite(floats)] % 1).any():
        return False
    spelled = pc.unique(cells.filter(is_long)).cast(pa.string())
    digits = pc.replace_substring_regex(spelled, r"^[+0]+|\.0*$|,0{1,2}$|[^-\w]", "")
    if not pc.all(matches(digits, r"-?\d+")).as_py():
        return False
    return pc.count_distinct(digits).as_py() > len(np.unique(floats[is_long]))


def as_tags(values: Values) -> Values:
    """Return lists as strings such as ``a|b|c``, and anything else as it is."""
    if not isinstance(values.type, _LISTS) or types.is_nested(values.type.value_type):
        return values
    lists = try_cast(values, pa.list_(pa.string()))
    return values if lists is None else pc.binary_join(lists, "|")


def as_vectors(
    values: Values, check: Callable[[int, int, int, str], None] | None = None
) -> FloatArray | None:
    """Return equally long lists of numbers, or strings that spell them, as a matrix.

    `check` may refuse the matrix by its rows, columns and filled cells, before it is made.
    """
    if values.type == pa.string():
        if not pc.any(pc.starts_with(values[:64], "[")).as_py() and len(values[:64].drop_null()):
            return None
        values = null_where(values, matches(values, r"\s*"))
        if not pc.all(matches(values, r"(?s)\[.*\]\s*")).as_py():
            return None
        items = pc.utf8_trim(pc.replace_substring(values, ",", " "), "[] \n")
        values = try_cast(pc.ascii_split_whitespace(items), pa.list_(pa.float64()))
    if values is None or not isinstance(values.type, _LISTS):
        return None
    lengths = pc.unique(pc.list_value_length(values)).drop_null().to_pylist()
    if len(lengths) != 1 or not lengths[0] or not is_numeric(values.type.value_type):
        return None
    items = pc.list_flatten(values)
    numbers = pc.cast(items, pa.float64(), safe=False)
    if merges_whole_numbers(items, numbers):
        return None
    if check:
        check(len(values), lengths[0], len(numbers), "leave out the rows that have no vector")
    matrix = np.full((len(values), lengths[0]), np.nan, order="F")
    matrix[np.asarray(values.is_valid())] = np.asarray(numbers).reshape(-1, lengths[0])
    return matrix


def element_names(name: str, length: int) -> list[str]:
    """Return the names of the columns that a column of vectors is split into."""
    return [f"{name}[{at}]" for at in range(length)]


def vector_name(name: str) -> str | None:
    """Return the column of vectors that a name such as ``v[3]`` is an element of."""
    stem, bracket, index = name.removesuffix("]").rpartition("[")
    return stem if bracket and name.endswith("]") and index.isdecimal() else None
