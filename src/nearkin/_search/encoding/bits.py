"""Pack dense rows into bits, and lay those out for a scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin._kernels.bits import BitRows, Bits
from nearkin._kernels.collectors.base import ErrorBound
from nearkin._kernels.quantizers.base import Panels
from nearkin._search.encoding.encoder import EncodedRows
from nearkin._search.encoding.normalizer import as_tiles
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.threads import map_threads, spans
from nearkin._types import Array

#: Words laid out at a time: fewer stay in the cache, more hide Python's share.
_BLOCK_WORDS = 2**16


def _padded(which: Array, multiple: int) -> Array:
    return np.pad(which, (0, -len(which) % multiple))


@dataclass(frozen=True)
class BitEncoder:
    """Stands in for an ``Encoder``. Nothing is rounded, so its bound has no slack."""

    geometry: Geometry
    quantizer: Any
    projection = None
    relative_error = 0.0

    def encode_rows(self, rows: BitRows, which: Array, n_threads: int) -> EncodedRows:
        panels, depth = _padded(which, Bits.WIDTH).reshape(-1, Bits.WIDTH), rows.values.shape[1]
        words = allocate((len(panels), depth, Bits.WIDTH), Bits.WORD)

        def lay_out(run: slice) -> None:
            words[run] = rows.values.take(panels[run], axis=0).transpose(0, 2, 1)

        map_threads(lay_out, spans(len(panels), 1 + _BLOCK_WORDS // words[0].size), n_threads)
        return EncodedRows(Panels(words, rows.directions[panels.ravel()]))

    def encode_queries(self, queries: BitRows, rows: EncodedRows) -> tuple[Array, ErrorBound]:
        count, depth = queries.values.shape
        words = np.zeros((count + -count % Bits.HEIGHT, depth + 1), Bits.WORD)
        words[:count, :depth], words[:count, depth] = queries.values, queries.directions
        slack, offsets = np.zeros(count), np.zeros(count, np.int32)
        bound = ErrorBound(self.quantizer, self.geometry.metric, 1.0, slack, offsets)
        return as_tiles(words, Bits.HEIGHT), bound


def bit_encoder(geometry: Geometry) -> Any:
    return BitEncoder(geometry, Bits.of(geometry.norm, 0))
