"""Principal components: most real data is wide but has few real dimensions.

A matrix whose largest singular value is at most 1 never moves two points apart, so the distance
between projected points is a lower bound. How well the components fit affects only speed.
"""

import math

import numpy as np

from nearkin._kernels.norms import L2
from nearkin._kernels.quantizers.base import NO_STARTS, Panels, Products
from nearkin._kernels.quantizers.tiles import multiply
from nearkin._search.encoding.normalizer import as_tiles
from nearkin._search.threads import one_blas_thread
from nearkin._types import Array, FloatArray

#: Outside this range, projecting saves too little or fitting the components costs too much.
FEWEST_COLUMNS, MOST_COLUMNS = 96, 2**14
#: More variance kept means a slower scan, and fewer rows to refine after it.
_VARIANCE_KEPT = 0.91
#: They must also keep this share of what tells neighbours apart, measured on so many pairs. In
#: photographs, brightness and colour hold nearly all the variance and little of that.
_DETAIL_KEPT, _PAIRS = 0.6, 96
#: The columns that vary least are left out while they hold less than this share of the variance.
_VARIANCE_IGNORED = 0.02
#: The most components, and the share of the variance below which they are of no use.
_MOST_COMPONENTS, _LEAST_VARIANCE = 156, 2 / 3


class Projection:
    def __init__(self, components: FloatArray, columns: Array) -> None:
        """``components`` has a row for each, in whole tiles, over the given columns of the data."""
        count, width = components.shape
        gram = components @ components.T
        # Gershgorin bounds the top singular value; the rest covers rounding to float32.
        stretch = math.sqrt(abs(gram).sum(axis=1).max()) * (1 + count * 2.0**-23)
        self._basis = as_tiles((components / stretch).astype(np.float32), Products.HEIGHT)
        self.count = count
        self.columns = columns
        self._quantizer = Products(L2(2.0, float(width)))
        #: Each float32 dot product is off by at most (width + 1) * 2**-24 * |point|.
        self.error = 1.01 * math.sqrt(count) * (width + 1) * 2.0**-24

    def apply(self, panels: Array) -> Array:
        out = np.empty((len(panels), self.count, Products.WIDTH), np.float32)
        multiply(self._quantizer, Panels(panels, NO_STARTS), self._basis, out)
        return out

    def slack(self, panels: Array) -> FloatArray:
        """Bound the error at a query and at a row as long; ``error`` covers the row's excess."""
        squares = np.einsum("pci,pci->pi", panels, panels, dtype=np.float64)
        return 2 * self.error * np.sqrt(squares.ravel())


def _unit_rows(sample: Array) -> Array:
    """Give every row the same say, so that an outlier does not become a component."""
    lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    return sample / np.maximum(lengths, np.float32(1e-15))[:, None]


def looks_flat(sample: Array) -> bool:
    """Say whether a few directions hold most variance.

    Were it spread evenly over all d columns, the mean squared cosine of two rows would be 1/d.
    """
    units = _unit_rows(sample)
    cosines = np.einsum("ij,ij->i", units[1:], units[:-1])
    return bool(np.square(cosines).sum() * sample.shape[1] > 4 * len(cosines))


def _varying_columns(units: Array, fewest: int) -> Array:
    energies = np.einsum("ij,ij->j", units, units)
    least_varying = np.argsort(energies, kind="stable")
    dropped = np.searchsorted(energies[least_varying].cumsum(), _VARIANCE_IGNORED * len(units))
    return np.sort(least_varying[min(int(dropped), len(least_varying) - fewest) :])


def _detail_kept(units: Array, projected: Array) -> FloatArray:
    """Return the share of the squared distance between near rows that 1, 2... components keep."""
    asked = np.arange(0, len(units), max(1, len(units) // _PAIRS))
    scores = np.square(projected).sum(axis=1) / 2 - projected[asked] @ projected.T
    scores[np.arange(len(asked)), asked] = np.inf
    nearest = scores.argmin(axis=1)
    squares = np.square(units[asked] - units[nearest]).sum(axis=1, keepdims=True)
    is_apart = squares[:, 0] > 0
    kept = np.square(projected[asked] - projected[nearest])[is_apart] / squares[is_apart]
    return kept.mean(axis=0).cumsum() if len(kept) else np.ones(1)


@one_blas_thread()
def fit_projection(sample: Array, may_drop: bool) -> Projection | None:
    """Find the leading components by subspace iteration; None if they hold too little.

    Columns may be dropped only if each coordinate's rounding is relative to that coordinate.
    """
    units = _unit_rows(sample)
    most = min(_MOST_COMPONENTS, units.shape[1] // 2, len(units))
    most -= most % Products.HEIGHT
    if most == 0:
        return None
    columns = _varying_columns(units, 2 * most) if may_drop else np.arange(units.shape[1])
    units = units.take(columns, axis=1)
    basis = np.linalg.qr(units.T @ (units @ units[:: len(units) // most][:most].T))[0]
    projected = units @ basis
    variances, turn = np.linalg.eigh((projected.T @ projected).astype(np.float64))
    kept = np.cumsum(variances[::-1]) / len(units)
    if kept[-1] < _LEAST_VARIANCE:
        return None
    detail = _detail_kept(units, projected @ turn[:, ::-1].astype(np.float32))
    enough = max(np.searchsorted(kept, _VARIANCE_KEPT), np.searchsorted(detail, _DETAIL_KEPT))
    count = min(int(enough) + 1, most)
    count += -count % Products.HEIGHT
    return Projection((basis @ turn[:, ::-1][:, :count]).T, columns)
