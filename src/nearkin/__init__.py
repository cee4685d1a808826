"""Fast, exact k-nearest neighbours.

Names load on first use, so that ``nearkin --help`` imports neither Numba nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin._version import __version__ as __version__

if TYPE_CHECKING:
    from nearkin._estimators import (
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        KNNImputer,
        LocalOutlierFactor,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from nearkin._estimators.saving import load, save
    from nearkin._estimators.tuned_classifier import KNeighborsClassifierCV
    from nearkin._estimators.tuned_regressor import KNeighborsRegressorCV
    from nearkin._frames import fill, link, outliers, similar
    from nearkin._io.public import read
    from nearkin._model import Explanation
    from nearkin._report.public import report
    from nearkin._tables import TableWarning

__all__ = [
    "Explanation",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TableWarning",
    "fill",
    "kneighbors_graph",
    "link",
    "load",
    "outliers",
    "radius_neighbors_graph",
    "read",
    "report",
    "save",
    "similar",
]

_HOMES = dict.fromkeys(__all__, "_estimators") | {
    "KNeighborsClassifierCV": "_estimators.tuned_classifier",
    "KNeighborsRegressorCV": "_estimators.tuned_regressor",
    "Explanation": "_model",
    "TableWarning": "_tables",
    "read": "_io.public",
    "report": "_report.public",
    "load": "_estimators.saving",
    "save": "_estimators.saving",
    **dict.fromkeys(["fill", "link", "outliers", "similar"], "_frames"),
}


def __getattr__(name: str) -> Any:
    if name in ("plot", "dask"):
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nearkin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "plot"]
