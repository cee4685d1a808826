"""Check an estimator's parameters, and work out the metric that they describe."""

import math
import warnings
from collections.abc import Callable
from copy import copy, deepcopy
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS

from nearkin._estimators.turns import turn_at
from nearkin._model import WEIGHTS
from nearkin._search import METRICS, metric_named

TREES = ("kd_tree", "ball_tree")
NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Rule(NamedTuple):
    """What a parameter may be: in words, and as a test."""

    wording: str
    allows: Callable[[Any], bool]


def _number(wording: str, test: Callable[[Any], bool], *, whole: bool = False) -> Rule:
    kinds = (int, Integral) if whole else (int, float, Real)  # The built-in types check faster.
    return Rule(wording, lambda value: isinstance(value, kinds) and test(value))


def _one_of(*names: str) -> Rule:
    wording = f"a str among {{{', '.join(map(repr, names))}}}"
    return Rule(wording, lambda value: isinstance(value, str) and value in names)


def _instance(wording: str, *kinds: type) -> Rule:
    return Rule(wording, lambda value: isinstance(value, kinds))


_NONE = Rule("None", lambda value: value is None)
_CALLABLE = Rule("a callable", callable)
_BOOLEAN = _instance("a bool", bool, np.bool_)
_COUNT = _number("an int in the range [1, inf)", lambda value: value >= 1, whole=True)
_POSITIVE = _number("a float in the range (0, inf]", lambda value: value > 0)
_ALGORITHM = _one_of("auto", "brute", *TREES)

RULES: dict[str, tuple[Rule, ...]] = {
    "algorithm": (_ALGORITHM,),
    "class_weight": (_NONE, _one_of("balanced"), _instance("a dict or list of dicts", dict, list)),
    "contamination": (_one_of("auto"), _number("a float in (0, 0.5]", lambda x: 0 < x <= 0.5)),
    "include_self": (_BOOLEAN, _one_of("auto")),
    "leaf_size": (_COUNT,),
    "metric": (
        _one_of(*sorted(METRICS)),
        _CALLABLE,
        _instance("a DistanceMetric", DistanceMetric),
    ),
    "metric_params": (_NONE, _instance("a dict", dict)),
    "mode": (_one_of("connectivity", "distance"),),
    "n_jobs": (_NONE, _number("an int other than 0", lambda value: value != 0, whole=True)),
    "n_neighbors": (_COUNT, _NONE),
    "novelty": (_BOOLEAN,),
    "p": (_POSITIVE, _NONE),
    "radius": (_NONE, _number("a float in the range [0, inf]", lambda value: value >= 0)),
    "recall": (_number("a float in the range (0, 1]", lambda value: 0 < value <= 1),),
    "temperature": (_POSITIVE,),
    "tie_break": (_one_of("smallest", "nearest"),),
    "weights": (_one_of(*WEIGHTS), _CALLABLE, _NONE),
}
_RULES_WITH_RECALL = RULES | {"algorithm": (_ALGORITHM, _one_of("approximate"))}
_RULES_FOR_SIGNED_METRICS = {
    "radius": (_NONE, _number("a float", lambda value: not math.isnan(value))),
    "weights": (
        Rule(
            "'uniform', 'softmax' or a callable, as inner_product's distances can be negative",
            lambda value: callable(value) or value in ("uniform", "softmax", None),
        ),
    ),
}


class ChecksParameters:
    """Keeps a fitted estimator from being given a value that no `fit` would take."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted estimator refuses an invalid value, and stays as it was.

        Parameters
        ----------
        **params
            The new values, by name.

        Returns
        -------
        self
        """
        with turn_at(self):
            if "n_features_in_" in vars(self):
                trial = BaseEstimator.set_params(copy(self), **params)
                trial._check_parameters()
            return BaseEstimator.set_params(self, **params)

    def _check_parameters(self) -> None:
        check_parameters(vars(self), type(self).__name__)


def check_parameters(parameters: dict[str, Any], owner: str) -> None:
    """Refuse any of `parameters` that breaks its rules. `owner` is named in the message."""
    table = _RULES_WITH_RECALL if "recall" in parameters else RULES
    if metric_named(parameters.get("metric")).is_signed:
        table = table | _RULES_FOR_SIGNED_METRICS
    for name, value in parameters.items():
        if name not in table:
            continue
        for rule in table[name]:
            if rule.allows(value):
                break
        else:
            wording = " or ".join(rule.wording for rule in table[name])
            raise ValueError(
                f"The {name!r} parameter of {owner} must be {wording}. Got {value!r} instead."
            )


def effective_metric(
    metric: Any, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Return the metric and its keywords, with Minkowski's special cases under their own names."""
    params = dict(metric_params or {})
    if params and isinstance(metric, str):
        params = deepcopy(params)  # Editing w or VI afterwards must not change the model.
    if "p" in params and p is not None:
        message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    if metric not in ("minkowski", "p"):
        return metric, params
    p = params.pop("p", p)
    w = params.pop("w", None)
    if not _POSITIVE.allows(p):
        raise ValueError(f"The Minkowski metric needs a number p above 0. Got {p!r} instead.")
    if w is None and p in NAMED_POWERS:
        return NAMED_POWERS[p], params
    return "minkowski", params | {"p": p, "w": w}


def check_algorithm(algorithm: str, metric: Any, params: dict[str, Any]) -> None:
    """Refuse the pairs of tree and metric that scikit-learn refuses."""
    if algorithm not in TREES or isinstance(metric, DistanceMetric):
        return
    if metric == "minkowski" and params["p"] < 1:
        raise ValueError(
            f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
            'To resolve this problem either set p >= 1 or algorithm="brute".'
        )
    needs_ball = callable(metric) or params.get("w") is not None
    if not (algorithm == "ball_tree" if needs_ball else metric in VALID_METRICS[algorithm]):
        described = f"{metric!r} with {sorted(params)}" if params else repr(metric)
        raise ValueError(
            f"Metric {described} not valid for algorithm={algorithm!r}: use algorithm='auto'."
        )
