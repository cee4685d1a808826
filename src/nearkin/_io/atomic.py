"""Write a file whole or not at all."""

import hashlib
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(?:dev|proc/self)/fd/(\d+)")


def is_replaceable(path: str | os.PathLike[str]) -> bool:
    """Whether a path is that of an ordinary file or of none, and not of a device or a pipe."""
    is_file_or_absent = Path(path).is_file() or not Path(path).exists()
    return is_file_or_absent and not _DESCRIPTOR.fullmatch(str(path))


def hidden_beside(target: Path, ending: str) -> Path:
    """Name a working file for `target`. A hash stands for its name, which may be at the limit."""
    digest = hashlib.blake2b(os.fsencode(target.name), digest_size=8).hexdigest()
    return target.with_name(f".{digest}.{ending}")


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Remove what killed writers of a file have left. No other may be writing it now."""
    pattern = hidden_beside(Path(path).resolve(), "*.part")
    for draft in pattern.parent.glob(pattern.name):
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only if the block ends without an error."""
    descriptor = _DESCRIPTOR.fullmatch(str(path))
    if descriptor:
        # Opening it by name would replace or empty a file that the shell is appending to.
        number = int(descriptor[2] or {"out": 1, "err": 2}[descriptor[1]])
        with open(number, "wb", closefd=False) as stream:
            yield stream
        return
    if not is_replaceable(path):
        with open(path, "wb") as device:  # /dev/null or a pipe must not be replaced
            yield device
        return
    target = Path(path).resolve()
    draft = hidden_beside(target, f"{secrets.token_hex(8)}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with open(draft, "wb") as file:
            if target.exists():
                _copy_access(target.stat(), draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    """Give a file the old one's owner, group and mode, without opening it to another group."""
    mode = stat.S_IMODE(old.st_mode)
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    draft.chmod(mode if draft.stat().st_gid == old.st_gid else mode & ~stat.S_IRWXG)
