"""The scikit-learn classes, and input checks.

Each class derives from its scikit-learn namesake, so `isinstance` checks and tags keep working,
and from mixins that replace every method that fits or searches: `base` finds neighbours, `polls`
turns them into ballots, and `classifiers` and `regressors` count those.
"""

from nearkin._estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin._estimators.explanation import Explanation
from nearkin._estimators.graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin._estimators.imputer import KNNImputer
from nearkin._estimators.outliers import LocalOutlierFactor
from nearkin._estimators.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin._estimators.unsupervised import NearestNeighbors

__all__ = [
    "Explanation",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
