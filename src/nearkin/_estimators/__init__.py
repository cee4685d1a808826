"""The scikit-learn classes: they check parameters and input, and ask a `_model.Model`.

Each plain estimator derives from its scikit-learn namesake, so `isinstance` checks and tags keep
working, and from mixins that replace every method that fits or searches. The self-tuning ones are
in `tuned_classifier` and `tuned_regressor`, which are imported only when used.
"""

from nearkin._estimators.base import model_of, with_k, with_model
from nearkin._estimators.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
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
    "model_of",
    "radius_neighbors_graph",
    "with_k",
    "with_model",
]
