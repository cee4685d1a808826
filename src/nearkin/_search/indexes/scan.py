"""The index that scores every row: the quickest wherever there are many columns."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin._kernels.collectors.base import Slots
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.scan import ACTIVE_QUERIES, scan
from nearkin._search.encoding.encoder import Encoder
from nearkin._search.indexes.costs import READ_BYTE
from nearkin._search.indexes.scoring import EncodedIndex, ScoringIndex, new_hits
from nearkin._search.store.duplicates import Distinct, as_slots
from nearkin._search.threads import threads_for_calls

#: Codes that stay in the second-level cache while a batch of queries passes over them.
_BLOCK_BYTES = 96 * 2**10
#: A small scan is still cut into this many blocks to shuffle, but of no fewer panels than this.
_FEWEST_BLOCKS, _LEAST_BLOCK = 16, 16
#: Multiples of this, modulo 1, spread evenly however many are taken.
_GOLDEN_RATIO = 0.6180339887
#: With fewer queries than this for each thread, a scan waits on memory: threads share its rows.
_FEW_QUERIES = 12
#: On fewer rows, speculation saves less than repeating its failures costs.
_SPECULATING_ROWS = 4096


class Scan(EncodedIndex):
    name = "scan"
    active_queries, least_batch = ACTIVE_QUERIES, 96

    def __init__(
        self, encoder: Encoder, rows: DenseRows, distinct: Distinct, n_threads: int
    ) -> None:
        slots = Slots(as_slots(distinct.rows), distinct.duplicates)
        super().__init__(encoder, rows, slots)
        self.encoded = encoder.encode_rows(rows, slots.rows, n_threads)
        self.panels = self.encoded.panels
        self.speculates = len(slots.rows) >= _SPECULATING_ROWS and not len(slots.duplicates)
        count = len(self.panels.words)
        cached = _BLOCK_BYTES // self.panels.words[0].nbytes
        size = max(1, min(cached, max(_LEAST_BLOCK, count // _FEWEST_BLOCKS)))
        starts = np.arange(0, count, size)
        # In sorted data each row would be nearer than the last, so visit the blocks shuffled.
        starts = starts[np.argsort(np.arange(len(starts)) * _GOLDEN_RATIO % 1)]
        self._blocks = np.stack([starts, np.minimum(starts + size, count)], axis=1)

    def split_rows(self, n_queries: int, n_jobs: int | None) -> Sequence[ScoringIndex]:
        cost = max(n_queries * self.query_cost, self.panels.words.nbytes * READ_BYTE)
        count = min(threads_for_calls(cost, n_jobs), len(self._blocks))
        if count < 2 or n_queries >= count * _FEW_QUERIES:
            return ()
        parts = [copy.copy(self) for _ in range(count)]
        for i, part in enumerate(parts):
            part._blocks = self._blocks[i::count].copy()
        return parts

    def search(self, encoded: Any, collector: Any) -> None:
        scan(self.panels, self._blocks, encoded, new_hits(self.encoder.quantizer), collector)
