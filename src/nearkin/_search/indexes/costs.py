"""What each step of a search costs, in nanoseconds on one core.

Only their ratios matter, and no answer rests on them. ``benchmarks.costs`` sets them beside times.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import norms
from nearkin._kernels.ir.cpu import HAS_AVX2, HAS_WORD_POPCOUNT, LANES
from nearkin._kernels.quantizers import integers
from nearkin._kernels.tree import LEAF_SIZE
from nearkin._search.encoding.encoder import Encoder
from nearkin._search.metrics.geometry import Geometry
from nearkin._types import Matrix

#: Python's share of building any index, and the cheapest index's time for each coordinate.
_SET_UP, _CHEAPEST_COORDINATE = 4e5, 3.0
#: Inverting one entry of a sparse row, or merging it with a query's.
_SPARSE_VALUE = 20.0
#: Passing over a barred row; and the rows within a query's falling threshold, for each neighbour.
BARRED_ROW, _HITS_PER_NEIGHBOUR = 4.0, 8
#: Scoring one word of one row with eight lanes: by integer quantizer, or by norm in float32.
_WORD = {
    integers.Int16: 0.026 if HAS_AVX2 else 0.02,
    integers.Int8Dot: 0.024,
    integers.Int8Pairs: 0.0145,
    integers.ManhattanBytes: 0.07,
}
_FLOAT_WORD, _OTHER_FLOAT_WORD = {norms.L2: 0.04, norms.Lp: 0.1, norms.L2WithNaN: 0.1}, 0.05
_BIT_WORD, _BIT_WORD_BY_BYTES = 0.04, 0.1
#: Reading one byte of a scan that is too large for the core's own cache.
READ_BYTE = 0.04
#: Comparing a row's score with the threshold takes as long as scoring this many words.
_WORDS_TO_COMPARE = 1.5
#: Starting and ending one query; collecting a candidate; fetching one from main memory.
_QUERY, _COLLECT, _FETCH = 300, 13, 40
#: Encoding, for each row and for each column: to integers, and to float32, which is more to write.
_TO_INTEGERS, _TO_FLOATS = (6, 1.1), (1, 1.4)
#: Projecting one coordinate: to read it, and for each component.
_TO_PROJECT, _PER_COMPONENT = 0.4, 0.012
#: Building a tree, for each row: for each halving, and as a multiple of encoding it.
_HALVING, _TREE_ENCODINGS = 2.5, 2.5
#: Visiting a node; then for each column of a leaf that is cached, in main memory, or not kept.
_NODE, _CACHED_COLUMN, _UNCACHED_COLUMN, _RECOMPUTED_COLUMN = 16, 0.7, 4, 20
#: From this size, every leaf of a tree is priced as coming from main memory.
_UNCACHED_BYTES = 40e6


def cheapest_build(values: Matrix, n_rows: Any) -> Any:
    """Return the time to plan and build the cheapest index of rows like these, and to read it."""
    per_value = _SPARSE_VALUE if sp.issparse(values) else _CHEAPEST_COORDINATE
    return _SET_UP + n_rows * per_value * values.size / values.shape[0]


def unplanned_query(values: Matrix) -> float:
    """Guess one query's time in an index that has not been chosen yet."""
    return _QUERY + values.size * _WORD[integers.Int16] / 2 * 8 / LANES


def refining_row(geometry: Geometry, values: Matrix) -> float:
    """Return the time to fetch and refine one of these rows."""
    if sp.issparse(values):
        return _FETCH + _SPARSE_VALUE * values.size / values.shape[0]
    return _FETCH + geometry.refine_cost


def passing_over(n_rows: int, n_allowed: Any, k: int) -> Any:
    """Return one query's time on barred rows, if so many of the rows are allowed."""
    return BARRED_ROW * np.minimum(n_rows, _HITS_PER_NEIGHBOUR * k * n_rows / (n_allowed + 1))


def encoding(encoder: Encoder) -> float:
    """Return the time to encode one row or query."""
    columns = float(encoder.geometry.norm.columns)
    if encoder.projection:
        return columns * (_TO_PROJECT + encoder.projection.count * _PER_COMPONENT)
    per_row, per_column = _TO_INTEGERS if encoder.is_integer else _TO_FLOATS
    return per_row + per_column * columns


def scoring(encoder: Encoder) -> float:
    """Return the time to score one row against one query."""
    kind, norm = type(encoder.quantizer), type(encoder.quantizer.norm)
    word = _WORD.get(kind) or _FLOAT_WORD.get(norm, _OTHER_FLOAT_WORD)
    return (encoder.depth + _WORDS_TO_COMPARE) * word * 8 / LANES


def refining(geometry: Geometry, n_refined: float) -> float:
    """Return the time for one query to refine this many scattered rows."""
    return _QUERY + n_refined * (geometry.refine_cost + _FETCH)


def scan_query(
    encoder: Encoder, n_rows: int, n_refined: float, together: float = math.inf
) -> float:
    """Return one query's time in a scan. As its threshold falls, it collects log(rows) too many.

    The queries that are searched ``together`` share the time to read the codes.
    """
    collecting = _COLLECT * n_refined * math.log(2 + n_rows / n_refined)
    reading = encoder.depth * np.dtype(encoder.quantizer.WORD).itemsize * READ_BYTE / together
    scanning = n_rows * max(scoring(encoder), reading)
    return scanning + collecting + refining(encoder.geometry, n_refined)


def work_done(geometry: Geometry, n_refined: float, n_nodes: float) -> float:
    """Return about the time that refining rows and scoring a tree's nodes took."""
    node = _NODE + _CACHED_COLUMN * geometry.norm.columns
    return float(refining(geometry, n_refined) + n_nodes * node)


def bit_query(n_rows: int, n_words: int) -> float:
    """Return one query's time in a scan of packed bits."""
    word = _BIT_WORD if HAS_WORD_POPCOUNT else _BIT_WORD_BY_BYTES
    return _QUERY + n_rows * (n_words + _WORDS_TO_COMPARE) * word * 8 / LANES


def tree_depth(n_rows: int) -> float:
    return math.log2(2 + n_rows / LEAF_SIZE)


def tree_build(geometry: Geometry, n_rows: int) -> float:
    encoding = _TO_INTEGERS[0] + _TO_INTEGERS[1] * float(geometry.norm.columns)
    return n_rows * (_HALVING * tree_depth(n_rows) + _TREE_ENCODINGS * encoding)


def tree_node(encoder: Encoder, n_rows: int, kept_share: float) -> float:
    """Return the time to score one node, in a tree that keeps this share of its leaves' points."""
    uncached = min(1.0, n_rows * encoder.depth * 4 / _UNCACHED_BYTES)
    column = _CACHED_COLUMN + _UNCACHED_COLUMN * uncached + _RECOMPUTED_COLUMN * (1 - kept_share)
    return _NODE + LEAF_SIZE * scoring(encoder) + encoder.depth * column
