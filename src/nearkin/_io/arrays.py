"""NumPy and IDX files, and pictures."""

import math
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nearkin._io.limits import MAX_PIXELS
from nearkin._io.records import Data, Log
from nearkin._types import Array

#: Bytes in one block: fewer calls against the memory of a stream.
BLOCK_BYTES = 1 << 23

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PICTURE_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_PICTURE_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")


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
        if not (part := stream.read(min(BLOCK_BYTES, size - len(content)))):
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


def find_pictures(folder: Path, log: Log) -> tuple[list[str], list[str] | None]:
    """Return the pictures below a folder, and the subfolder of each if there are subfolders."""
    paths = sorted(path.relative_to(folder) for path in _visible_files(folder, set()))
    pictures = [path for path in paths if path.suffix.lower() in _PICTURE_SUFFIXES]
    if not pictures:
        raise ValueError("the folder holds no pictures; name a file in it instead")
    if others := sorted(set(paths).difference(pictures)):
        log.note(f'Set aside {len(others):,} of the files as not pictures, such as "{others[0]}".')
    loose = [path for path in pictures if len(path.parts) == 1]
    if loose and len(loose) < len(pictures):
        raise ValueError(f'"{loose[0]}" is in no subfolder, so it has no class; move it')
    return [path.as_posix() for path in pictures], None if loose else [p.parts[0] for p in pictures]


def _visible_files(folder: Path, above: set[Path]) -> Iterator[Path]:
    above = above | {folder.resolve()}
    for path in folder.iterdir():
        if path.name.startswith((".", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from _visible_files(path, above)


def picture_batches(
    pictures: dict[str, Any], labels: list[str] | None, shape: tuple[int, ...] | None
) -> Iterator[Data]:
    """Yield pictures as rows: grey or in colour as `shape` is, or else in colour if any is."""
    names = list(pictures)
    if shape is None:
        bands = (_open_picture(name, pictures[name], None) for name in names)
        mode = "RGB" if any(base != "L" for base in bands) else "L"
    else:
        mode = "RGB" if len(shape) == 3 else "L"
    rows: list[Array] = []
    for done, name in enumerate(names, 1):
        pixels = _open_picture(name, pictures[name], mode)
        shape = shape or pixels.shape
        if pixels.shape != shape:
            raise ValueError(
                f'"{name}" is {pixels.shape[1]} x {pixels.shape[0]} pixels, not '
                f"{shape[1]} x {shape[0]}; make all pictures the same size"
            )
        rows.append(pixels.ravel())
        if done == len(names) or len(rows) * pixels.nbytes >= BLOCK_BYTES:
            part = slice(done - len(rows), done)
            yield Data(
                np.stack(rows), image_shape=shape, files=names[part], labels=labels and labels[part]
            )
            rows = []


def _open_picture(name: str, file: Any, mode: str | None) -> Any:
    """Return a picture's pixels in `mode`, or with no mode just say whether it is grey ("L")."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=_PICTURE_FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise ValueError(
                    f'"{name}" is {stored.width} x {stored.height} pixels, past the limit of '
                    f"{MAX_PIXELS:,}; make the pictures smaller"
                )
            if mode is None:
                return Image.getmodebase(stored.mode)
            picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I;16"):  # Pillow would clip these at 255
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            if picture.has_transparency_data:
                paper = Image.new("RGBA", picture.size, "white")
                picture = Image.alpha_composite(paper, picture.convert("RGBA"))
            return np.asarray(picture.convert(mode))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f'"{name}" is not a readable picture ({error})') from None
