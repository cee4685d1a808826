"""95% intervals on scores, and whether two scores differ."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nearkin._types import BoolArray, FloatArray, IntArray

type Interval = tuple[float, float]

#: A refitted model differs from the tested one by chance and by having more rows, so its score
#: strays this much further than the test rows alone explain. Measured with benchmarks.honesty.
REFIT_WIDENING = 1.15


class Estimate(NamedTuple):
    """A score's interval, and what each test row adds to the score's deviation."""

    interval: Interval
    #: For the RMSE they are of its square.
    terms: FloatArray


class Clusters(NamedTuple):
    """Test rows that share a number may err together, and so are not independent evidence."""

    #: Copies of a row, or the rows of a subject.
    groups: IntArray
    #: Stretches of time, if the rows were held out by time.
    periods: IntArray | None = None
    #: Whether the interval is to hold for the model once it has been refitted with these rows.
    before_refit: bool = False

    @property
    def _kinds(self) -> list[IntArray]:
        return [each for each in (self.groups, self.periods) if each is not None]

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    @property
    def quantile(self) -> float:
        """Student's, since few clusters give only a rough standard error."""
        fewest = min(len(np.unique(each)) for each in self._kinds)
        return float(stdtrit(max(2, fewest - 1), 0.975)) * (
            REFIT_WIDENING if self.before_refit else 1
        )

    def standard_error(self, terms: FloatArray) -> float:
        """Return the standard error of a score, from what each row adds to its deviation."""
        sums = (np.bincount(each, terms) for each in self._kinds)
        return float(max(map(np.linalg.norm, sums)))


def accuracy_interval(right: BoolArray, clusters: Clusters) -> Estimate:
    """Take one answer a row, or several."""
    by_row = right.reshape(len(right), -1)
    accuracy = float(right.mean())
    terms = (by_row.mean(axis=1) - accuracy) / len(right)
    n_answers = clusters.n_groups * (by_row.shape[1] if terms.any() else 1)
    return _wilson(accuracy, terms, clusters, n_answers)


def balanced_accuracy_interval(
    right: BoolArray, classes: IntArray, n_classes: int, clusters: Clusters
) -> Estimate:
    """Take each row's true class as a number, and how many classes the model knows."""
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    recalls = np.bincount(classes, right) / sizes
    terms = (right - recalls[classes]) / (sizes[classes] * len(sizes))
    return _wilson(
        float(recalls.mean()), terms, clusters, _balanced_size(classes, n_classes, clusters)
    )


def roc_auc(
    classes: IntArray, probabilities: FloatArray, clusters: Clusters
) -> tuple[float, Estimate]:
    """Return ROC AUC, averaged over the classes present against the rest, and DeLong's interval.

    ``classes`` holds each row's column of ``probabilities``, or -1 if it has none.
    """
    areas = []
    terms = np.zeros(len(classes))
    for present in np.unique(classes[classes >= 0]):
        member = classes == present
        ranked = probabilities[:, present]
        wins = _share_below(ranked[~member], ranked[member])
        areas.append(wins.mean())
        terms[member] += (wins - areas[-1]) / member.sum()
        losses = 1 - _share_below(ranked[member], ranked[~member])
        terms[~member] += (losses - areas[-1]) / len(losses)
    area = float(np.mean(areas))
    size = _balanced_size(classes + 1, probabilities.shape[1], clusters)
    return area, _wilson(area, terms / len(areas), clusters, size)


def rmse_interval(squares: FloatArray, clusters: Clusters) -> Estimate:
    """Return an interval that is even on the logarithm of the RMSE."""
    mean = float(squares.mean())
    if mean == 0:
        return Estimate((0.0, 0.0), squares)
    error = clusters.standard_error((squares / mean - 1) / len(squares))
    # A few errors can look alike by luck, so assume at least the spread of Gaussian ones.
    error = max(error, math.sqrt(2 / clusters.n_groups))
    factor = math.exp(clusters.quantile * error / 2)
    interval = math.sqrt(mean) / factor, math.sqrt(mean) * factor
    return Estimate(interval, (squares - mean) / len(squares))


def is_clear(difference: float, terms: FloatArray, clusters: Clusters) -> bool:
    """Whether two models' scores on the same rows differ by more than chance.

    `terms` holds the differences of their `Estimate.terms`. Rows that are hard for both cancel, so
    this is far keener than their intervals are. The row that counts most is not relied on.
    """
    margin = clusters._replace(before_refit=False).quantile * clusters.standard_error(terms)
    return bool(abs(difference) - np.abs(terms).max() > margin)


def _share_below(others: FloatArray, values: FloatArray) -> FloatArray:
    """Return the share of ``others`` below each value. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(values) + others.searchsorted(values, "right")) / (2 * len(others))


def _balanced_size(classes: IntArray, n_classes: int, clusters: Clusters) -> float:
    """Return how many rows of equal classes would say as much as these groups do.

    A class that the test rows lack will count among new rows, so it is taken to have one row.
    """
    sizes = np.bincount(np.unique(np.column_stack([classes, clusters.groups]), axis=0)[:, 0])
    sizes = sizes[sizes > 0]
    sizes = np.append(sizes, np.ones(max(0, n_classes - len(sizes))))
    return float(len(sizes) ** 2 / (1 / sizes).sum())


def _wilson(share: float, terms: FloatArray, clusters: Clusters, at_most: float) -> Estimate:
    """Return Wilson's interval for as many independent answers as would vary as much as these."""
    independent = at_most
    if 0 < share < 1 and (error := clusters.standard_error(terms)):
        independent = min(at_most, share * (1 - share) / error**2)
    pull = clusters.quantile**2 / independent
    middle = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    # Rounding must not leave a perfect score outside its own interval.
    interval = min(share, max(0.0, middle - half)), max(share, min(1.0, middle + half))
    return Estimate(interval, terms)
