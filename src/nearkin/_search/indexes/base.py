"""What an index is."""

import abc

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.rows import DenseRows
from nearkin._search.job import Job
from nearkin._search.metrics.geometry import Geometry
from nearkin._types import Array, IntArray, Matrix, Neighbourhoods, Neighbours

NO_QUERIES = np.empty(0, np.intp)
#: An index that is kept may take half the data's size and this many bytes more.
_ALLOWANCE = 72 * 2**20


class Index(abc.ABC):
    """One way to search the rows of one segment, which it knows by their places there."""

    #: What a printed plan calls it.
    name: str

    @abc.abstractmethod
    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        """Return each query's k nearest, and the places of any queries that it leaves unanswered.

        With ``may_leave`` it may leave those that suit it badly, whose results then mean nothing.
        Rows beyond the job's limits may be left out.
        """

    def within(self, job: Job, with_distances: bool) -> Neighbourhoods:
        """Return the rows within the job's limits, in order. Some indexes are never asked this."""
        raise NotImplementedError


def exact_queries(geometry: Geometry, queries: Matrix) -> DenseRows:
    values = queries.toarray() if sp.issparse(queries) else queries
    return geometry.dense(values if geometry.is_of_sets else np.ascontiguousarray(values, float))


def index_allowance(values: Array) -> int:
    """Return the bytes that an index of these rows may take."""
    return values.nbytes // 2 + _ALLOWANCE
