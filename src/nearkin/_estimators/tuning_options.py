"""Check the self-tuning estimators' parameters, and list the values that each allows."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearkin._estimators.parameters import check_parameters, effective_metric
from nearkin._model import WEIGHTS
from nearkin._model.voting.local_fits import LOCAL_FITS
from nearkin._search import METRICS
from nearkin._tables import SCALINGS, Schema
from nearkin._tuning.learned.spaces import FEATURE_WEIGHTS
from nearkin._tuning.options import Options
from nearkin._tuning.splitting.repeats import DUPLICATES

CV_NAMES = ("auto", "random", "loo", "time")
# With more, the trees' scores alone would decide, and in the end overflow.
MAX_BOOST = 1000
_METRICS = sorted(name for name, metric in METRICS.items() if metric.may_tune)


def check_options(params: dict[str, Any], owner: str) -> None:
    """Check all of an estimator's `params` that can be checked without the table."""
    is_by_column = _is_by_column(params["feature_weights"])
    read_options(params | {"feature_weights": "none"} if is_by_column else params, None, owner)


def read_options(params: dict[str, Any], schema: Schema | None, owner: str) -> Options:
    """Check all of an estimator's `params`."""

    def values(name: str, wording: str, allows: Callable[[Any], bool]) -> list[Any] | None:
        value = params[name]
        if isinstance(value, str) and value == "auto":
            return None
        listed = list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
        if not listed or not all(map(allows, listed)):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be 'auto', {wording}, or a list of "
                f"those. Got {value!r} instead."
            )
        return listed

    def names(name: str, known: Any, also: Callable[[Any], bool]) -> list[Any] | None:
        wording = f"one of {', '.join(known)}"
        return values(name, wording, lambda v: v in known if isinstance(v, str) else also(v))

    _check_single_values(params, owner)
    ks = values("n_neighbors", "an int above 0", lambda v: isinstance(v, Integral) and int(v) > 0)
    ridges = values(
        "ridge", "a number above 0", lambda v: isinstance(v, Real) and 0 < float(v) < np.inf
    )
    boosts = values(
        "boost",
        f"a number from 0 to {MAX_BOOST}",
        lambda v: isinstance(v, Real) and 0 <= float(v) <= MAX_BOOST,
    )
    log_target = params.get("log_target", "auto")
    if log_target not in ("auto", True, False):
        raise ValueError(f'log_target must be "auto", True or False; got {log_target!r}.')
    scalings = names("scaling", SCALINGS, lambda value: value is None)
    factors = None if schema is None else _given_factors(params["feature_weights"], schema)
    columns = factors or names(
        "feature_weights", FEATURE_WEIGHTS, lambda v: v is None or v is False
    )
    return Options(
        ks and sorted(set(map(int, ks))),
        _with_power(names("metric", _METRICS, lambda _: False), params["p"]),
        names("weights", WEIGHTS + LOCAL_FITS, callable),
        scalings and [str(name or "none") for name in scalings],
        columns and [name or "none" for name in columns],
        ridges and list(map(float, ridges)),
        None if log_target == "auto" else bool(log_target),
        boosts and sorted(set(map(float, boosts))),
    )


def _check_single_values(params: dict[str, Any], owner: str) -> None:
    shared = ("algorithm", "class_weight", "n_jobs", "p", "recall")
    check_parameters({name: params[name] for name in shared if name in params}, owner)
    if params["duplicates"] not in DUPLICATES:
        raise ValueError(f"duplicates must be one of {DUPLICATES}; got {params['duplicates']!r}.")
    if isinstance(params["cv"], str) and params["cv"] not in CV_NAMES:
        raise ValueError(
            f"cv must be one of {CV_NAMES}, an int or a splitter; got {params['cv']!r}."
        )


def _with_power(
    metrics: list[str] | None, p: float | None
) -> list[tuple[str, float | None]] | None:
    if metrics is None and p is None:
        return None
    pairs = (effective_metric(str(name), p or 2, None) for name in metrics or ["minkowski"])
    return [(name, params.get("p")) for name, params in pairs]


def _is_by_column(weights: Any) -> bool:
    is_list = isinstance(weights, list | tuple | np.ndarray)
    return isinstance(weights, Mapping) or (is_list and np.asarray(weights).dtype.kind in "fiu")


def _given_factors(value: Any, schema: Schema) -> list[tuple[float, ...]] | None:
    """Read a dict by column name, or a number per column, as the one choice of weights."""
    if not _is_by_column(value):
        return None
    if isinstance(value, Mapping):
        by_name = {str(name): factor for name, factor in value.items()}
        unknown = sorted(by_name.keys() - set(schema.names))
        if unknown:
            raise ValueError(f"feature_weights names columns that X lacks: {unknown}.")
        value = [by_name.get(name, 1.0) for name in schema.names]
    factors = np.asarray(value, np.float64)
    if factors.shape != (len(schema.names),) or not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(
            f"feature_weights must hold a number of 0 or more for each of the "
            f"{len(schema.names)} columns."
        )
    return [tuple(factors.tolist())]
