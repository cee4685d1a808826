"""Let one program at a time change a model file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nearkin._io.atomic import hidden_beside, is_replaceable, remove_drafts


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Wait for other writers of a file, and keep them waiting until the block ends.

    Readers need no lock, since the file is replaced in one step. The system frees the lock of a
    writer that is killed, and the next one removes the draft that it left, which holds rows.
    """
    if not is_replaceable(path):
        yield
        return
    marker = hidden_beside(Path(path).resolve(), "lock")
    try:
        held = _lock(marker)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    with held:
        try:
            remove_drafts(path)
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove a file that is open.
                marker.unlink()


def _lock(marker: Path) -> BinaryIO:
    """Each holder removes the marker, so a lock on one that has gone meanwhile is worthless."""
    import portalocker

    while True:
        file = marker.open("ab")
        try:
            # Some network file systems have no locks. An update there still notices a rival's file.
            with suppress(portalocker.LockException):
                portalocker.lock(file, portalocker.LockFlags.EXCLUSIVE)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), marker.stat()):
                    return file
        except BaseException:
            file.close()
            raise
        file.close()
