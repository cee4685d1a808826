"""What is stored of each estimator, and the checks that a loaded one fits together."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin._estimators.parameters import check_parameters
from nearkin._io.model_values import Decoder, Encoder, Unsavable

#: The names that a file may give, which are the public ones.
ESTIMATORS = (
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
)
#: Only `fit` reads these, so a splitter or a function among them goes back to its default.
_FIT_ONLY = ("cv", "scoring", "random_state")
#: scikit-learn's own wiring, which is not part of a fit.
_NOT_STATE = ("_metadata_request", "_skl_callbacks", "_parent_callback_ctx")
#: The imputer's other attributes are scikit-learn's, and are made again from these.
_IMPUTER_STATE = ("_fit_X", "feature_names_in_", "_sklearn_output_config")
#: Attributes that hold one entry for each training row.
_PER_ROW = (
    *("_y", "_sample_weight", "_row_weights"),
    *("_k_distances", "_densities", "negative_outlier_factor_"),
)


def describe_model(model: Any, encoder: Encoder) -> dict[str, Any]:
    """Return a fitted estimator as JSON."""
    name = type(model).__name__
    if name not in ESTIMATORS or type(model) is not getattr(nearkin, name):
        raise ValueError(
            f"cannot save a {type(model).__module__}.{name}: save(model, path) takes one of "
            "nearkin's own estimators, and the CV ones hold their preprocessing"
        )
    check_is_fitted(model)
    given, parameters = model.get_params(deep=False), {}
    for key, value in given.items():
        try:
            parameters[key] = encoder.encode(value, key)
        except Unsavable:
            if key not in _FIT_ONLY:
                raise
    state = {
        key: value
        for key, value in vars(model).items()
        if key not in given and key not in _NOT_STATE and _is_state(key)
    }
    if name == "KNNImputer":
        state = {key: state[key] for key in _IMPUTER_STATE if key in state}
    return {"estimator": name, "parameters": parameters, "state": encoder.fields(state)}


def restore_model(stored: dict[str, Any], decoder: Decoder) -> Any:
    """Return the estimator that `describe_model` described."""
    name = stored["estimator"]
    _require(name in ESTIMATORS, f"{name!r} is not an estimator")
    model = getattr(nearkin, name)(**decoder.fields(stored["parameters"]))
    state = decoder.fields(stored["state"])
    for key in state:
        is_method = callable(getattr(type(model), key, None))
        _require(_is_state(key) and not is_method, f"{key!r} is not part of a fit")
    if name == "KNNImputer":
        model.fit(state.pop("_fit_X"))
    vars(model).update(state)
    names = getattr(model, "feature_names_in_", range(model.n_features_in_))
    _require(len(names) == model.n_features_in_, "its column names do not fit its columns")
    if name.endswith("CV"):
        _check_tuned(model)
    elif name != "KNNImputer":
        _check_plain(model)
    return model


def _is_state(key: str) -> bool:
    return (key.startswith("_") or key.endswith("_")) and not key.startswith("__")


def _check_plain(model: Any) -> None:
    check_parameters(vars(model), type(model).__name__)
    n_rows, n_columns = model._searcher.rows.shape
    fitted_shape = (model.n_samples_fit_, model.n_features_in_)
    _require((n_rows, n_columns) == fitted_shape, "its training rows have the wrong shape")
    for key in _PER_ROW:
        _check_per_row(key, getattr(model, key, None), n_rows)
    if is_classifier(model):
        _check_labels(model._y, model.classes_)
    if (voters := getattr(model, "_voters", None)) is not None:
        _check_indices("voters", voters, n_rows)
        width = len(voters) if model.effective_metric_ == "precomputed" else n_columns
        _require(model._voter_searcher.rows.shape == (len(voters), width), "its voters do not fit")


def _check_tuned(model: Any) -> None:
    fit = model._predictor
    n_rows, (n_voters, width) = model.n_samples_fit_, fit.searcher.rows.shape
    fits = fit.cells.shape == (n_rows, len(fit.schema.columns)) and len(model.targets_) == n_rows
    _require(fits, "its training rows have the wrong shape")
    _require(fit.embed(fit.cells[:1]).shape[1] == width, "its preprocessing does not fit its rows")
    _check_per_row("identities", fit.identities, n_rows)
    _check_indices("identities", fit.identities, n_rows)
    _check_indices("voters", fit.voter_rows, n_rows)
    _check_per_row("voters", fit.voter_rows, n_voters)
    _check_per_row("targets", fit.targets.values, n_voters)
    _check_per_row("weights", fit.weights, n_voters)
    fit.check_k(fit.vote.k, n_voters)
    if is_classifier(model):
        _check_labels(fit.targets.values, model.classes_)
        sizes = [len(labels) for labels in _outputs(model.classes_)]
        _require(fit.targets.sizes == sizes, "its classes do not fit its labels")


def _outputs(classes: Any) -> list[Any]:
    return classes if isinstance(classes, list) else [classes]


def _check_labels(codes: Any, classes: Any) -> None:
    columns = codes.reshape(len(codes), -1).T
    for column, labels in zip(columns, _outputs(classes), strict=True):
        _check_indices("labels", column, len(labels))


def _check_per_row(name: str, values: Any, n_rows: int) -> None:
    if values is not None:
        fits = values.shape[0] == n_rows and values.dtype.kind in "biuf"
        _require(fits, f"{name.strip('_')} does not have a number for each training row")


def _check_indices(name: str, indices: Any, size: int) -> None:
    fits = indices.dtype.kind in "iu" and np.all((indices >= 0) & (indices < size))
    _require(bool(fits), f"its {name} are out of range")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
