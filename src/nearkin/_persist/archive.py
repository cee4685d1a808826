"""The ``.nearkin`` file: an uncompressed npz archive with one JSON member."""

import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from nearkin._io.arrays import npy_header, read_array
from nearkin._io.atomic import atomic_write
from nearkin._persist import version1
from nearkin._persist.checks import check_model
from nearkin._persist.records import RECORDS, ModelFile
from nearkin._persist.values import Decoder, Encoder
from nearkin._types import Array
from nearkin._version import __version__

FORMAT_VERSION = 2
_MANIFEST = "nearkin.json"
#: Where a zip file keeps the name of its first member.
_FIRST_NAME_AT = 30
#: All that a damaged archive or a wrong manifest can raise on the way to a model.
_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, struct.error),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError),
)


class _NewerFile(Exception):
    """The file is sound, but this version cannot read it."""


def write(path: str | os.PathLike[str], content: ModelFile) -> None:
    """Write a model file, whole or not at all."""
    encoder = Encoder()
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
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> ModelFile:
    """Return what a model file of any version holds."""
    with open(path, "rb") as file:
        if not _starts_like_a_model(file):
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


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether a path names a model file, sound or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _starts_like_a_model(file)


def _starts_like_a_model(file: BinaryIO) -> bool:
    start = file.read(_FIRST_NAME_AT + len(_MANIFEST))
    return start.startswith(b"PK\3\4") and start[_FIRST_NAME_AT:] == _MANIFEST.encode()


def _read(file: BinaryIO) -> ModelFile:
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it was packed again with compression")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its members claim more bytes than it has")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != "nearkin" or manifest["version"] < 1:
            raise ValueError("its format is unknown")
        if manifest["version"] > FORMAT_VERSION:
            raise _NewerFile(manifest["version"])
        arrays = {
            member.filename.removesuffix(".npy"): _read_member(archive, member)
            for member in members
            if member.filename != _MANIFEST
        }
    is_first = manifest["version"] == 1
    decoder = Decoder(arrays, size, version1.BUILDERS if is_first else RECORDS)
    stored = manifest["model"] if is_first else manifest
    content = ModelFile(
        stored["estimator"],
        decoder.fields(stored["parameters"]),
        decoder.fields(stored["state"]),
        stored.get("output"),
        dict(decoder.decode(manifest["metadata"])),
    )
    content = version1.convert(content) if is_first else content
    if "model" in content.state:
        check_model(content.state["model"])
        content.state["model"] = replace(content.state["model"], metadata=content.metadata)
    return content


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        header = npy_header(stream)
        # Reading to the very end is also what makes zipfile compare the checksum.
        if math.prod(header.shape) * header.dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not have the size that it declares")
        return read_array(stream, header)
