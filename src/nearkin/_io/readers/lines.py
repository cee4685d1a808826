"""Formats with one row of numbers a line: libsvm and word2vec."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.limits import SPARSE_ADVICE, check_cells
from nearkin._io.records import Log, Sheet
from nearkin._tables.arrow import element_names
from nearkin._tables.spelling.loose import shown
from nearkin._types import Array, Matrix

#: Bytes parsed at once: fewer calls against the memory of a stream.
BLOCK_BYTES = 1 << 22
_LIBSVM_ADVICE = (
    f"{SPARSE_ADVICE}, such as sklearn.datasets.load_svmlight_file makes of a libsvm file"
)
_QUERY_ID = re.compile(rb"(?m)^[ \t]*[^#\s]+[ \t]+qid:(\d+)")


def chunks(stream: BinaryIO, whole: bool) -> Iterator[bytes]:
    """Yield runs of whole lines, with no byte-order mark."""
    while chunk := stream.read(-1 if whole else BLOCK_BYTES):
        chunk = (chunk + stream.readline()).removeprefix(b"\xef\xbb\xbf")
        if not chunk.isspace():
            yield chunk


def libsvm_sheet(stream: BinaryIO, expected: Sequence[str], whole: bool, log: Log) -> Sheet:
    """Return the columns label, feature1, feature2 and so on, with zeros filled in."""
    from sklearn.datasets import load_svmlight_file

    def parse(chunk: bytes) -> tuple:
        # scikit-learn's reader can give these too, but in time that grows with their square.
        if whole and b"qid:" in chunk:
            log.query_ids += map(bytes.decode, _QUERY_ID.findall(chunk))
        try:
            return load_svmlight_file(io.BytesIO(chunk), zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"this is not a libsvm file of one label a row ({error}); mend it, or pass --format"
            ) from None

    parts = map(parse, chunks(stream, whole))
    first = next(parts, None) or parse(b"")
    known = [int(name[7:]) for name in expected if name[:7] == "feature" and name[7:].isdecimal()]
    start = min([1, *known, first[0].indices.min(initial=1)])
    end = max([first[0].shape[1], *(index + 1 for index in known)])

    def dense(rows: Matrix, labels: Array) -> pa.Table:
        check_cells(len(labels), end - start, rows.nnz, _LIBSVM_ADVICE)
        rows.resize((len(labels), end))
        values = [labels, *rows[:, start:].toarray(order="F").T]
        return pa.table(values, list(map(str, range(len(values)))))

    # The first block meets the limit before its columns are named.
    blocks = chain([dense(*first)], starmap(dense, parts))
    return Sheet(["label", *(f"feature{index}" for index in range(start, end))], blocks)


def word2vec_sheet(stream: io.BufferedReader, log: Log) -> Sheet:
    """Return the columns word, vector[0], vector[1] and so on. The count line is optional."""
    first = stream.readline().removeprefix(b"\xef\xbb\xbf")
    counts = first.split()
    has_counts = len(counts) == 2 and all(map(bytes.isdigit, counts))
    first = stream.readline() if has_counts else first
    length = first.rstrip().count(b" ")
    names = ["word", *element_names("vector", length)]

    def block(chunk: bytes) -> pa.Table:
        lines = pa.array(filter(None, map(bytes.rstrip, chunk.split(b"\n"))), pa.string())
        # Split from the right, since a word may have spaces: GloVe has ". . .".
        cells = pc.split_pattern(lines, " ", max_splits=length, reverse=True)
        words = pc.list_element(cells, 0)
        is_short = pc.less_equal(pc.list_value_length(cells), length)
        is_long = pc.match_substring_regex(words, r" -?\d\.\d+$")
        uneven = lines.filter(pc.or_(is_short, is_long)).to_pylist()
        if uneven:
            raise ValueError(f"the word2vec row {shown(uneven[0])} does not have {length} numbers")
        numbers = pc.list_slice(cells, 1).flatten().cast(pa.float64())
        vectors = numbers.to_numpy().reshape(len(lines), length)
        return pa.table([words.dictionary_encode(), *vectors.T], names)

    def blocks() -> Iterator[pa.Table]:
        n_words = 0
        for table in map(block, chain([first], chunks(stream, whole=False))):
            n_words += len(table)
            is_last = not stream.peek(1)
            if is_last and has_counts and n_words != int(counts[0]):
                log.note(f"The first line counts {int(counts[0]):,} words, but {n_words:,} follow.")
            yield table

    return Sheet(names, blocks())
