"""The ``.nearkin`` file: an uncompressed npz archive with one JSON member.

docs/model-file.md describes the format.
"""

import json
import math
import os
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np

from nearkin import __version__
from nearkin._io.arrays import npy_header, read_array
from nearkin._io.atomic import atomic_write
from nearkin._io.model_values import Decoder, Encoder
from nearkin._types import Array

FORMAT_VERSION = 1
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


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: dict[str, Any] | None = None
) -> None:
    """Write a fitted estimator, with its preprocessing, to a file.

    The file holds the training rows. It replaces `path` only once it is complete.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of nearkin. One that holds a function cannot be saved.
    path : str or path-like
        By convention the name ends in ``.nearkin``.
    metadata : dict, default=None
        Numbers, text, lists, dicts and arrays to keep beside the model.

    Examples
    --------
    >>> import nearkin, pathlib, tempfile
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [9]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.save(model, pathlib.Path(folder, "model.nearkin"))
    ...     nearkin.load(pathlib.Path(folder, "model.nearkin")).predict([[8]]).tolist()
    ['high']
    """
    from nearkin._io.model_state import describe_model

    encoder = Encoder()
    manifest = {
        "format": "nearkin",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": describe_model(model, encoder),
        "metadata": encoder.encode(metadata or {}, "metadata"),
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in encoder.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator written by `save` or by ``nearkin train``. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator
        Fitted, and giving the same answers as the one that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer nearkin.
    """
    return load_with_metadata(path)[0]


def load_with_metadata(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """Return the estimator in a file, and the metadata that was saved with it."""
    with open(path, "rb") as file:
        if not _starts_like_a_model(file):
            raise ValueError(
                f"{path} is not a nearkin model file; make one with nearkin train or nearkin.save"
            )
        try:
            return _read(file)
        except _NewerFile as version:
            raise ValueError(
                f"{path} has format version {version}, and nearkin {__version__} reads up to "
                f"{FORMAT_VERSION}; upgrade nearkin"
            ) from None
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


def _read(file: BinaryIO) -> tuple[Any, dict[str, Any]]:
    from nearkin._io.model_state import restore_model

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
    decoder = Decoder(arrays, size)
    return restore_model(manifest["model"], decoder), dict(decoder.decode(manifest["metadata"]))


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        header = npy_header(stream)
        # Reading to the very end is also what makes zipfile compare the checksum.
        if math.prod(header.shape) * header.dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not have the size that it declares")
        return read_array(stream, header)
