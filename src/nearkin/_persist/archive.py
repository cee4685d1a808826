"""The ``.nearkin`` file: an uncompressed npz archive with one JSON member."""

import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from nearkin._io.atomic import atomic_write
from nearkin._io.model_files import MANIFEST, NAME_AT, starts_like_a_model
from nearkin._io.readers.arrays import npy_header, read_array
from nearkin._persist import version1, version2
from nearkin._persist.checks import check_model
from nearkin._persist.records import RECORDS, ModelFile
from nearkin._persist.values import Decoder, Unsavable, ValueEncoder
from nearkin._types import Array
from nearkin._version import __version__

FORMAT_VERSION = 3
#: Every array starts at a multiple of this many bytes, so that it can be mapped where it lies.
_ALIGNMENT = 64
#: The ID of the extra field that pads a zip member's header, and the bytes of the zip64 field.
_PADDING_FIELD, _ZIP64_BYTES = 0xD935, 20
#: All that a damaged archive or a wrong manifest can raise on the way to a model.
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, struct.error),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
)


class _NewerFile(Exception):
    """The file is sound, but this version cannot read it."""


def write(path: str | os.PathLike[str], content: ModelFile) -> None:
    """Write a model file, whole or not at all. The caller holds it `locked`."""
    if "model" in content.state:
        content = content._replace(
            state=content.state | {"model": content.state["model"].compacted()}
        )
    encoder = ValueEncoder()
    manifest = {
        "format": "nearkin",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": content.estimator,
        "parameters": encoder.fields(content.parameters),
        "state": encoder.fields(content.state),
        "output": content.output,
        "metadata": encoder.encode(content.metadata, "metadata"),
    }
    _check_readable(manifest, encoder.arrays)
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in encoder.arrays.items():
            entry = _aligned_entry(f"{name}.npy", archive.start_dir)
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _aligned_entry(name: str, offset: int) -> zipfile.ZipInfo:
    """Pad the header of a member that starts at `offset`. NumPy pads its own header likewise."""
    entry = zipfile.ZipInfo(name)
    n_bytes = -(offset + NAME_AT + len(name) + 4 + _ZIP64_BYTES) % _ALIGNMENT
    entry.extra = struct.pack("<HH", _PADDING_FIELD, n_bytes) + bytes(n_bytes)
    return entry


def _check_readable(manifest: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Read back the parts that hold whatever the user chose to put there."""
    decoder = Decoder(arrays, sum(array.nbytes for array in arrays.values()), RECORDS)
    try:
        decoder.fields(manifest["parameters"])
        decoder.decode(manifest["metadata"])
        for dtype in {array.dtype for array in arrays.values() if array.dtype.names}:
            np.save(header := io.BytesIO(), np.empty(0, dtype), allow_pickle=False)
            npy_header(io.BytesIO(header.getvalue()))
    except _DAMAGE as error:
        raise Unsavable(f"cannot save its parameters or metadata: {error}") from None


def read(path: str | os.PathLike[str]) -> ModelFile:
    """Return what a model file of any version holds."""
    with open(path, "rb") as file:
        if not starts_like_a_model(file):
            raise ValueError(
                f"{path} is not a nearkin model file; make one with nearkin train or nearkin.save"
            )
        try:
            with damage_in(path):
                return _read(file)
        except _NewerFile as version:
            raise ValueError(
                f"{path} has format version {version}, and nearkin {__version__} reads up to "
                f"{FORMAT_VERSION}; upgrade nearkin"
            ) from None


@contextmanager
def damage_in(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as damage to it."""
    try:
        yield
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(f"{path} is damaged ({cause}); copy or train it again") from error


def _read(file: BinaryIO) -> ModelFile:
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it was packed again with compression")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its members claim more bytes than it has")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] != "nearkin" or manifest["version"] < 1:
            raise ValueError("its format is unknown")
        if manifest["version"] > FORMAT_VERSION:
            raise _NewerFile(manifest["version"])
        arrays = {
            member.filename.removesuffix(".npy"): _read_member(archive, member)
            for member in members
            if member.filename != MANIFEST
        }
    is_first = manifest["version"] == 1
    builders = {1: version1.BUILDERS, 2: version2.BUILDERS}.get(manifest["version"], RECORDS)
    decoder = Decoder(arrays, size, builders)
    stored = manifest["model"] if is_first else manifest
    content = ModelFile(
        stored["estimator"],
        decoder.fields(stored["parameters"]),
        decoder.fields(stored["state"]),
        stored.get("output"),
        dict(decoder.decode(manifest["metadata"])),
    )
    content = version1.convert(content) if is_first else content
    content = version2.convert(content) if manifest["version"] <= 2 else content
    if "model" in content.state:
        check_model(content.state["model"])
    return content


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        header = npy_header(stream)
        # Reading to the very end is also what makes zipfile compare the checksum.
        if math.prod(header.shape) * header.dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not have the size that it declares")
        return read_array(stream, header)
