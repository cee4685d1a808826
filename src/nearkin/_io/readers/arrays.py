"""NumPy and IDX files."""

import math
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nearkin._io.records import Data
from nearkin._types import Array

#: Bytes in one block: fewer calls against the memory of a stream.
BLOCK_BYTES = 1 << 23

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class ArrayHeader(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype


def npy_header(stream: Any) -> ArrayHeader:
    """Read the start of a .npy file."""
    npy = np.lib.format
    try:
        is_first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        header = ArrayHeader(*read_header(stream))
    except (ValueError, SyntaxError, TokenError):
        raise ValueError("the array's header is damaged") from None
    if header.dtype.hasobject:
        raise ValueError("the array holds Python objects; save numbers, or text as a str array")
    if min(header.shape, default=0) < 0:
        raise ValueError("the array has a negative size")
    return header


def idx_header(stream: BinaryIO) -> ArrayHeader:
    """Read the start of an IDX file."""
    _, _, code, dimensions = read_exactly(stream, 4)
    if code not in _IDX_TYPES:
        raise ValueError("this is not an IDX file")
    shape = np.frombuffer(read_exactly(stream, 4 * dimensions), ">u4")
    return ArrayHeader(tuple(shape.tolist()), False, np.dtype(_IDX_TYPES[code]))


def read_exactly(stream: Any, size: int) -> bytearray:
    """Read `size` bytes, taking memory only as they arrive, since a header may be wrong."""
    content = bytearray()
    while len(content) < size:
        part = stream.read(min(BLOCK_BYTES, size - len(content)))
        if not part:
            raise ValueError("the file ends before its array does")
        content += part
    return content


def read_array(stream: Any, header: ArrayHeader) -> Array:
    """Read the values that follow a header, in this machine's byte order."""
    shape, is_fortran, dtype = header
    content = read_exactly(stream, math.prod(shape) * dtype.itemsize)
    array = np.frombuffer(content, dtype).reshape(shape, order="F" if is_fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)


def array_batches(stream: BinaryIO, header: ArrayHeader, *, whole: bool) -> Iterator[Data]:
    """Yield an array's rows, flattened if they are images."""
    if not header.shape or 0 in header.shape:
        raise ValueError("the array has no rows")
    is_labels = header.dtype.kind in "US" and len(header.shape) == 1 and header.dtype.itemsize
    if header.dtype.kind not in "biuf" and not is_labels:
        raise ValueError(f"the array holds {header.dtype}, not numbers; save a table as CSV")
    rows, *shape = header.shape
    row_bytes = math.prod(shape) * header.dtype.itemsize
    step = rows if whole or header.is_fortran else max(1, BLOCK_BYTES // row_bytes)
    for start in range(0, rows, step):
        array = read_array(stream, header._replace(shape=(min(step, rows - start), *shape)))
        if len(shape) < 2:
            yield Data(array)
        else:
            is_grey = len(shape) == 3 and 1 in (shape[0], shape[2])
            image = [size for size in shape if size > 1] if is_grey else shape
            yield Data(array.reshape(len(array), -1), image_shape=tuple(image))
