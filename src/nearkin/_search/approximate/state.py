"""All that an approximate searcher has learned, and its form as plain arrays.

The arrays may come from a file and end up behind raw pointers, so each is checked on the way in.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin._search.approximate.calibration import Effort
from nearkin._search.approximate.lists import InvertedLists
from nearkin._search.approximate.reduction import Reduction
from nearkin._types import Array, BoolArray, IntArray

_EXACT = Effort(n_lists=0, n_candidates=0, recall=1.0, cost=0.0)


class TrainedIndex(NamedTuple):
    """A trained index, and its effort for each k so far; None where exact search is as fast."""

    reduction: Reduction
    lists: InvertedLists
    held_out: IntArray
    efforts: dict[int, Effort | None]

    def keeping(self, is_kept: BoolArray) -> "TrainedIndex":
        """Return the index of the rows that a mask keeps."""
        lists = replace(
            self.lists, homes=self.lists.homes[is_kept], codes=self.lists.codes[is_kept]
        )
        held_out = (is_kept.cumsum() - 1)[self.held_out[is_kept[self.held_out]]]
        return TrainedIndex(self.reduction, lists, held_out, dict(self.efforts))


def index_to_arrays(index: TrainedIndex | None) -> dict[str, Array]:
    """Return `index` as named numeric arrays; none if there is no index."""
    if index is None:
        return {}
    reduction, lists, held_out, efforts = index
    return {
        "centre": reduction.centre,
        "axes": reduction.axes,
        "centroids": lists.centroids,
        "steps": lists.steps,
        "residual": np.array([lists.residual]),
        "homes": lists.homes,
        "codes": lists.codes,
        "held_out": held_out,
        "plans": np.array([(k, *(effort or _EXACT)) for k, effort in efforts.items()], np.float64),
    }


def index_from_arrays(
    state: dict[str, Array], shape: tuple[int, int], metric: str
) -> TrainedIndex | None:
    """Return the index in `state`, refusing one that does not fit training rows of `shape`."""
    if not state:
        return None
    n_rows, n_columns = len(np.atleast_1d(state.get("homes", ()))), shape[1]
    _require(0 < n_rows <= shape[0], "homes")  # later rows were added since, and are not covered
    centroids = _checked(state, "centroids", np.float32, (None, None))
    n_lists, n_axes = centroids.shape
    _require(n_axes <= n_columns and n_lists <= n_rows, "centroids")
    reduction = Reduction(
        metric,
        _checked(state, "centre", np.float64, (n_columns,)),
        _checked(state, "axes", np.float64, (n_columns, n_axes)),
    )
    lists = InvertedLists(
        centroids,
        _checked(state, "steps", np.float32, (n_axes,)),
        bool(_checked(state, "residual", np.bool_, (1,))[0]),
        _checked(state, "homes", np.uint16, (n_rows,), below=n_lists),
        _checked(state, "codes", np.uint8, (n_rows, (n_axes + 1) // 2)),
    )
    efforts: dict[int, Effort | None] = {}
    for k, scanned, ranked, recall, cost in _checked(state, "plans", np.float64, (None, 5)):
        _require(scanned == 0 or (1 <= scanned <= n_lists and 1 <= k <= ranked <= n_rows), "plans")
        effort = Effort(int(scanned), int(ranked), float(recall), float(cost))
        efforts[int(k)] = effort if scanned else None
    held_out = _checked(state, "held_out", np.int64, (None,), below=n_rows)
    return TrainedIndex(reduction, lists, held_out, efforts)


def _checked(
    state: dict[str, Array],
    name: str,
    dtype: type,
    shape: tuple[int | None, ...],
    below: int | None = None,
) -> Array:
    array = np.ascontiguousarray(state.get(name, ()))
    _require(array.dtype == dtype and array.ndim == len(shape) and array.size > 0, name)
    _require(all(size in (None, got) for size, got in zip(shape, array.shape, strict=True)), name)
    _require(array.dtype.kind != "f" or np.isfinite(array).all(), name)
    _require(below is None or 0 <= array.min() <= array.max() < below, name)
    return array


def _require(holds: bool | np.bool_, name: str) -> None:
    if not holds:
        raise ValueError(f"The approximate index is damaged: its {name!r} does not fit the rows.")
