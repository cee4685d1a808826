"""Tell a model file from data by its first bytes, without loading what reading one needs."""

import os
from typing import BinaryIO

#: The name of a model file's first member.
MANIFEST = "nearkin.json"
#: Where the header of a zip file's member keeps its name.
NAME_AT = 30


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether a path names a model file, sound or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return starts_like_a_model(file)


def starts_like_a_model(file: BinaryIO) -> bool:
    start = file.read(NAME_AT + len(MANIFEST))
    return start.startswith(b"PK\3\4") and start[NAME_AT:] == MANIFEST.encode()
