"""Open a file or standard input, unpack it, and tell its format from its first bytes."""

import bz2
import gzip
import io
import lzma
import math
import re
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, BinaryIO

from nearkin._io.limits import Counted

#: The bytes of a stream that its encoding is guessed from: surer guesses against memory.
HEAD_BYTES = 1 << 22
#: How garbled cp1252 text may look: refusing odd text against misreading another encoding.
_MAX_CHAOS = 0.2

_PACKINGS = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ\0": lzma.open}
_NUMBER = rb"(?i:[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|nan|inf(?:inity)?))"
_BOM = rb"(?:\xef\xbb\xbf)?"
_JSON_START = _BOM + rb"(?:\s|(?:#|//|```)[^\n]*)*+"
#: Any blank lines, comments or rows of zeros, and then labels with some index:value pairs.
_LIBSVM_START = (
    rb"(?:[-+\d.eE \t\r]*+(?:#[^\n]*)?\n){0,200}+[ \t]*%b(?:,\d+)*+" % _NUMBER
    + rb"(?:[ \t]+(?:qid|\d+):%b)++[ \t\r]*(?:[#\n]|\Z)" % _NUMBER
)
#: Times such as 12:30 look like pairs too. So some pair must be no time, or the indices count up.
_NOT_TIMES = rb"(?=.{0,9999}?[ \t](?:(?:qid|\d+):(?![0-5]\d(?:[\s:]|\Z))|1:\d\d[ \t]+2:))"
_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"\x93NUMPY": "npy",
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]": "idx",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP": "images",
    rb"P[1-6]\r?\n(?:#[^\n]*\n)*+\d+ \d+\s|P[56] \d+ \d+ (?:255|65535)\s": "images",
    _BOM + rb"(?:\s|%[^\r\n]*+)*+(?i:@relation|@attribute)\s": "arff",
    _JSON_START + rb'\{[ \t]*"[^\n]*\}[ \t\r]*(?:\n\s*+[{#/`]|\s*\Z)': "jsonl",
    _JSON_START + rb'(?:\[\s*)?\{\s*(?:"[^"\n]*"\s*:|\}\s*,?\s*\{)|\s*\[\s*\[\s*[-\d"]': "json",
    _BOM + _NOT_TIMES + _LIBSVM_START: "libsvm",
    rb"\d+ \d+\s*\n(?:[^ \n]+(?: %b){2,}+ ?\r?(?:\n|\Z)){2}" % _NUMBER: "word2vec",
}
#: The names that settle a format where the first bytes could be those of a table of text.
_SUFFIXES = {".svm": "libsvm", ".libsvm": "libsvm", ".svmlight": "libsvm"}
_SUFFIXES |= {".pgm": "images", ".ppm": "images", ".json": "json"}


@dataclass
class Unpacked:
    """Unpacked bytes: `stream` gives them all, and `head` is a look at the first."""

    head: bytes
    stream: io.BufferedReader
    #: The file itself, where it can be read in any order.
    file: BinaryIO | None

    def format(self, path: str) -> str:
        suffix = PurePath(re.sub(r"\.(gz|bz2|xz)$", "", path.lower())).suffix
        found = (name for mark, name in _SIGNATURES.items() if re.match(mark, self.head, re.S))
        return next(found, _SUFFIXES.get(suffix, "csv"))

    def seekable(self) -> BinaryIO:
        if self.file is None:
            return io.BytesIO(self.stream.read())
        self.file.seek(0)
        return self.file


def open_source(path: str, stack: ExitStack, *, whole: bool) -> Unpacked:
    """Open `path` until `stack` closes. With `whole`, the head of a text file is all of it."""
    if path == "-" and sys.stdin is None:
        raise ValueError("it is closed")
    file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if file.seekable() and path != "-":
        source = _look(file, file)
    else:  # Passing through Python for each piece of a pipe lets a signal be seen between them.
        source = _look(io.BufferedReader(Counted(file)), None)
    for mark, unpack in _PACKINGS.items():
        if re.match(mark, source.head):
            packed = Counted(source.stream)
            unpacked = stack.enter_context(unpack(packed))  # type: ignore[operator]
            source = _look(io.BufferedReader(Counted(unpacked, packed)), None)
            break
    if not source.head:
        raise ValueError("the file is empty")
    if whole and source.format(path) in ("csv", "arff"):
        content = source.stream.read()
        return Unpacked(content, io.BufferedReader(io.BytesIO(content)), None)
    return source


def _look(stream: BinaryIO, file: BinaryIO | None) -> Unpacked:
    head = stream.read(HEAD_BYTES)
    return Unpacked(head, io.BufferedReader(_Rejoined(head, stream)), file)


class _Rejoined(io.RawIOBase):
    """A stream with the bytes already taken from it put back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)


def open_text(source: Unpacked, encoding: str | None) -> io.TextIOWrapper:
    """Return the source as text with plain line ends."""
    try:
        return io.TextIOWrapper(source.stream, encoding or _guess_encoding(source.head))
    except LookupError:
        raise ValueError(f'"{encoding}" is not a known encoding; try utf-8 or cp1252') from None


def _guess_encoding(head: bytes) -> str:
    from charset_normalizer import from_bytes

    end = len(head)
    while len(head) == HEAD_BYTES and end and head[end - 1] >= 0x80:
        end -= 2  # the head of a longer file may stop inside a character
    # Symbols make good UTF-8 look like a mess to the library, so have it rule nothing out for that.
    found = from_bytes(head[:end], threshold=math.inf, cp_isolation=["utf_8", "utf_16", "cp1252"])
    match = min(found, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CHAOS):
        raise ValueError("this is not text in UTF-8, UTF-16 or cp1252; pass --encoding or --format")
    return match.encoding.replace("_", "-")
