"""Write a file whole or not at all."""

import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only if the block ends without an error."""
    if descriptor := re.fullmatch(r"/dev/std(out|err)|/(?:dev|proc/self)/fd/(\d+)", str(path)):
        # Opening it by name would replace or empty a file that the shell is appending to.
        number = int(descriptor[2] or {"out": 1, "err": 2}[descriptor[1]])
        with open(number, "wb", closefd=False) as stream:
            yield stream
        return
    if Path(path).exists() and not Path(path).is_file():
        with open(path, "wb") as device:  # /dev/null or a pipe must not be replaced
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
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
