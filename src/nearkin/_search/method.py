"""How a searcher measures and searches: all that is fixed when it is made."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from nearkin._search.indexes.inverted import supports_sparse
from nearkin._search.indexes.pairwise import check_precomputed
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.metrics.table import Metric, geometry_of, metric_named
from nearkin._search.store import arrays
from nearkin._types import Matrix


class Method(NamedTuple):
    #: The metric as it was given, the parameters that are not None, and its line of the table.
    metric: Any
    params: Mapping[str, Any]
    traits: Metric
    #: None for a metric that has no kernel, and is called pair by pair.
    geometry: Geometry | None
    #: For exact search: "auto", "brute", "kd_tree" or "ball_tree".
    algorithm: str

    @classmethod
    def of(cls, metric: Any, params: Mapping[str, Any], rows: Matrix, algorithm: str) -> Self:
        """Return the method for these training rows, having refused any that it cannot search."""
        traits = metric_named(metric)
        params = {name: value for name, value in params.items() if value is not None}
        if traits.is_precomputed and rows.shape[0] != rows.shape[-1]:
            check_precomputed(rows)
            raise ValueError(f"Precomputed matrix must be square. Its shape is {rows.shape}.")
        geometry = geometry_of(metric, params, rows)
        is_named = isinstance(metric, str) and not traits.is_precomputed
        if is_named and sp.issparse(rows) and not (geometry and supports_sparse(geometry)):
            raise ValueError(
                f"Metric '{metric}' not valid for sparse input. Use euclidean, "
                "manhattan, cosine, inner_product, jaccard or a callable, or pass a dense array."
            )
        return cls(metric, params, traits, geometry, algorithm)

    @property
    def value_range(self) -> arrays.ValueRange:
        return self.geometry.value_range if self.geometry else arrays.ValueRange(np.inf)

    def checked(self, rows: Matrix, copy: bool, n_jobs: int | None) -> Matrix:
        """Return valid rows or queries."""
        if self.traits.is_precomputed:
            check_precomputed(rows)
        return arrays.own(rows, self.value_range, copy, n_jobs)
