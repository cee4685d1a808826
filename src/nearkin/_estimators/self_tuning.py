"""What the self-tuning classifier and regressor share."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from nearkin._audit import audit, policy_for_subject
from nearkin._estimators.answers import read_answers, read_rows
from nearkin._estimators.base import Removable
from nearkin._estimators.parameters import check_parameters
from nearkin._estimators.tuning_options import check_options, read_options
from nearkin._model import Explanation, Model
from nearkin._model.tuned import TunedModel
from nearkin._tables import fit_schema
from nearkin._tables.aside import SUBJECT
from nearkin._tuning import Dataset, Tuner
from nearkin._tuning.selection.search import ProgressCallback
from nearkin._tuning.splitting.policy import SplitPolicy, given_policy
from nearkin._types import Array, FloatArray, IntArray, Matrix


@dataclass(eq=False, repr=False)
class SelfTuning(Removable, BaseEstimator):
    """Searches for the best space and vote, and holds them as a `TunedModel`.

    Parameters
    ----------
    n_neighbors : "auto", int or list of int, default="auto"
        How many neighbours vote. This and the next five parameters, and `ridge`, each take
        "auto", one value to fix, or a list of values to choose among.
    metric : str or list of str, default="auto"
        Any metric of `NearestNeighbors` that needs no `metric_params`.
    weights : str, callable or list of those, default="auto"
        Those of `KNeighborsClassifier`, or one of two that fit a small model through the
        neighbours. "local_linear" fits a straight trend. "kriging" fits a smooth surface, so that
        neighbours that crowd together count as one. Both can give a row a negative share of the
        vote, which moves the prediction away from that row's target.
    scaling : str or list of str, default="auto"
        "none", "standard", "minmax", "rank", "blend" or "supervised".
    feature_weights : str, list or dict, default="auto"
        "none", "learned" or "rotated"; or a number per column, as a list or by column name.
    boost : float or list of float, default="auto"
        Boosted trees can add their scores for the target to the learned coordinates, so that
        neighbours lie on the same side of the thresholds that matter. This is the scores' spread
        beside that of all other coordinates; 0 leaves them out. It needs "learned" or "rotated"
        `feature_weights`. "auto" is 0 if `feature_weights` is given.
    p : float, default=None
        The Minkowski power. Given alone, it sets the metric.
    ridge : float or list of float, default="auto"
        The damping of "local_linear" and "kriging": more is closer to a plain vote.
    cv : {"auto", "random", "loo", "time"}, int, splitter or iterable of splits, default="auto"
        "auto" is leave-one-out on a sample of the rows. It keeps each subject's rows on one side if
        a column identifies subjects, and goes forward in time if a date column leaks. "random" does
        neither, for new rows of known subjects or dates. A splitter is used as given.
    scoring : str or callable, default=None
        A scikit-learn scorer. By default the Brier score or the squared error chooses, and
        accuracy or R2 is reported.
    duplicates : {"auto", "together", "natural"}, default="auto"
        "together" keeps identical rows on one side of every split; "natural" treats them as
        separate observations. "auto" is "together" unless the columns allow only a few rows.
    column_kinds : dict, default=None
        For some columns, by name or by position in an array: "number", "date", "category" or
        "text" to say what it holds, "keep" to use it although it looks like an ID, or "ignore".
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "approximate"}, default="auto"
        The final model's search. Tuning is always exact.
    random_state : int, RandomState or None, default=0
        The seed of the splits and of the learned weights.

    Attributes
    ----------
    best_params_ : dict
        The chosen settings. Passing them to the constructor gives the same model without a search.
    best_score_ : float
        An estimate for new data, from rows that neither the column weights, the encodings nor
        the choice of candidate saw. If `cv` is given and only k is left to "auto", it is the best
        ``mean_test_score``, as in `GridSearchCV`.
    scoring_ : str
        The name of that score.
    cv_results_ : dict
        The parameter and test score keys of `GridSearchCV`.
    best_index_ : int
        The winner's place in `cv_results_`.
    n_splits_ : int
        The number of splits that were scored.
    k_curve_ : named tuple
        The arrays `n_neighbors`, `score` and `std`, with the winner's other settings.
    columns_ : list
        The columns that the model uses, each with a `name` and a `kind`.
    column_weights_ : dict
        Each used column's share of the distance.
    set_aside_ : dict
        Why each other column is not used.
    leaks_ : list
        The keys and orders that leak, and the give-away columns, each with a `cause`, its
        `columns`, and a quick model's `naive_score` and `honest_score`. `fit` warns of each.
    duplicate_rows_ : int
        How many training rows repeat an earlier one.
    targets_ : ndarray
        The training rows' targets.
    n_samples_fit_ : int
        The number of training rows.
    ids_ : ndarray of shape (n_samples_fit,)
        Their IDs, if they have any. ``ids_[indices]`` names the rows that a search finds.
    n_features_in_ : int
        The number of columns, used or not.
    feature_names_in_ : ndarray of str
        Their names, if `X` was a data frame whose column names are all text.
    recall_ : float
        The measured share of the true neighbours that a search finds; 1 when exact.
    """

    n_neighbors: Any = "auto"
    _: KW_ONLY
    metric: Any = "auto"
    weights: Any = "auto"
    scaling: Any = "auto"
    feature_weights: Any = "auto"
    boost: Any = "auto"
    p: float | None = None
    ridge: Any = "auto"
    cv: Any = "auto"
    scoring: Any = None
    duplicates: str = "auto"
    column_kinds: dict[Any, str] | None = None
    algorithm: str = "auto"
    recall: float = 0.95
    random_state: Any = 0
    n_jobs: int | None = None

    # A `sample_weight` named in `fit` would promise that a weight of 2 equals two copies of a row.
    __metadata_request__fit: ClassVar = {"sample_weight": None, "progress": "$UNUSED$"}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        ids: Any = None,
        progress: Callable[[int, int], Any] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Search for the best settings, then fit them on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, booleans, dates, vectors and text, with or without missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Each row's target.
        groups : array-like of shape (n_samples,), optional
            Rows of one group, such as one patient's, stay on one side of every split.
        ids : array-like of shape (n_samples,), default=None
            A unique number or string for each row, by which it can be replaced or removed.
        progress : callable, optional
            Called with (steps done, steps in all) as the search goes on.
        **fit_params
            ``sample_weight``, of shape (n_samples,), weighs each row's vote and score.

        Returns
        -------
        self
        """
        data = self._dataset(X, y, groups, None, ids, **fit_params)
        return self._adopt_fit(self._tuned(data, progress))

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, ids: Any = None, **fit_params: Any
    ) -> Self:
        """Add training rows, keeping the settings, the learned space and the calibration.

        An estimator that has not been fitted tunes itself on these rows.

        Parameters
        ----------
        X, y, **fit_params
            As for `fit`. New classes and categories may appear at any time.
        classes : array-like, default=None
            For a classifier, labels to list in `classes_` even before a row has them.
        ids : array-like of shape (n_samples,), default=None
            The new rows' IDs, if the model's rows have any. A row with a known ID replaces the
            old one: that is removed, and the new one comes last like any other.

        Returns
        -------
        self
        """

        def extended(model: TunedModel) -> TunedModel:
            targets, weights = read_answers(self, y, classes, fit_params)
            more = read_rows(len(targets.values), ids, targets, weights, model=model)
            return model.replacing(X, more)

        def first() -> TunedModel:
            return self._tuned(self._dataset(X, y, None, classes, ids, **fit_params), None)

        return self._change(extended, first)

    def refit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, *, ids: Any = None
    ) -> Self:
        """Fit the chosen settings on other rows, without a search.

        Parameters
        ----------
        X, y, groups, sample_weight, ids
            As for `fit`, with the same columns and outputs.

        Returns
        -------
        estimator
            A new one, which keeps this one's scores and calibration.
        """
        model = self._current()
        data = self._dataset(X, y, groups, None, ids, sample_weight=sample_weight)
        if data.schema.names != model.schema.names or (
            data.targets.as_y(data.targets.values[:0]).shape != model.y(slice(0)).shape
        ):
            raise ValueError("refit needs the columns and outputs that the model was fitted on.")
        subject = next((n for n, why in model.schema.set_aside.items() if why == SUBJECT), None)
        policy = policy_for_subject(data, self.duplicates, subject)
        refitted = self._tuner(model.tuning.seed).refit(model, data, policy)
        return copy(self)._adopt_fit(refitted)

    def predict(self, X: Any, **filters: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix, or None
            With None, each training row is predicted without itself and its duplicates.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        return self._current().predict(X, **filters)

    def explain(self, X: Any, **filters: Any) -> Explanation:
        """Predict, and show the neighbours in original units and the columns that matter most.

        Parameters
        ----------
        X
            As for `predict`.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        Explanation
        """
        model = self._current()
        why = model.named(model.explain(X, **filters))
        return replace(why, neighbours=model.in_original_units(why.indices))

    def consult(self, X: Any, coverage: float = 0.9, **filters: Any) -> Explanation:
        """Predict, with probabilities or intervals and with the neighbours, from one search.

        Parameters
        ----------
        X
            As for `predict`.
        coverage : float, default=0.9
            For a regression, the share of new rows whose truth the intervals should hold.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        Explanation
            With `proba` or `interval` in place of `neighbours`.
        """
        model = self._current()
        if model.classes is None:
            return model.named(model.explain(X, coverage=coverage, **filters))
        return model.named(model.explain(X, probabilities=True, **filters))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, **filters: Any
    ) -> tuple[FloatArray, IntArray]:
        """Find the nearest training rows in the learned space.

        Parameters
        ----------
        X
            As for `predict`.
        n_neighbors : int, default=None
            How many to find; by default as many as vote.
        **filters
            Which training rows may be neighbours, as for `NearestNeighbors.kneighbors`.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries, n_neighbors)
            Of identical rows that vote once between them, only the first is found.
        """
        distances, rows = self._current().nearest(X, n_neighbors, **filters)
        return distances, rows

    def embed(self, X: Any) -> Matrix:
        """Return the numbers between which ``best_params_["metric"]`` measures distance.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix, or None
            With None, the training rows.

        Returns
        -------
        ndarray or sparse matrix of shape (n_queries, n_coordinates)
        """
        model = self._current()
        return _unshared(model.embed(X)) if X is None else model.embed(X)

    def training_rows(self, rows: Any = None) -> Any:
        """Return training rows in their original units.

        Parameters
        ----------
        rows : array-like of int, default=None
            Which rows; by default all.

        Returns
        -------
        Arrow table, ndarray or sparse matrix
            A table if the model was fitted on one.
        """
        found = self._current().training_rows(rows)
        return _unshared(found) if rows is None else found

    @property
    def targets_(self) -> Array:
        return self._model.y()

    @property
    def duplicate_rows_(self) -> int:
        return self._model.n_duplicates

    def _check_parameters(self) -> None:
        check_options(self.get_params(deep=False), type(self).__name__)

    def _check_live_parameters(self, model: Model) -> None:
        check_parameters({"n_jobs": self.n_jobs}, type(self).__name__)

    def _dataset(
        self, X: Any, y: Any, groups: Any, classes: Any, ids: Any, **fit_params: Any
    ) -> Dataset:
        schema, cells = fit_schema(X, self.column_kinds, warn=True)
        targets, weights = read_answers(self, y, classes, fit_params, cells.shape[0])
        ids = read_rows(cells.shape[0], ids).ids
        return Dataset(schema, cells, targets, groups, weights, X, ids=ids)

    def _tuned(self, data: Dataset, progress: Any, policy: SplitPolicy | None = None) -> TunedModel:
        options = read_options(self.get_params(deep=False), data.schema, type(self).__name__)
        tuner = self._tuner(_seed(self.random_state))
        if policy is None and options.are_a_grid_search(self.cv) and self.cv != "time":
            policy = given_policy(data, self.duplicates)
        elif policy is None:
            policy = audit(data, self.cv, self.duplicates, tuner.seed, self.n_jobs)
            for finding in (*policy.leaks, *policy.doubts):
                warnings.warn(str(finding), stacklevel=3)
        return tuner.tune(data, options, self.cv, self.scoring, policy, progress)

    def _tuner(self, seed: int) -> Tuner:
        class_weight = vars(self).get("class_weight")
        return Tuner(self.duplicates, class_weight, self.algorithm, self.recall, seed, self.n_jobs)

    def _attributes(self, model: TunedModel) -> dict[str, Any]:
        schema = model.schema
        tuning = model.tuning
        return {
            "best_params_": tuning.params,
            "best_score_": tuning.score,
            "scoring_": tuning.scoring,
            "cv_results_": tuning.results,
            "best_index_": tuning.best_index,
            "n_splits_": tuning.n_splits,
            "k_curve_": tuning.k_curve,
            "columns_": schema.columns,
            "column_weights_": model.column_weights,
            "set_aside_": schema.set_aside,
            "leaks_": tuning.leaks,
            "n_samples_fit_": model.n_rows,
            "n_features_in_": len(schema.names),
            "feature_names_in_": np.array(schema.names, object) if schema.named else None,
        }


def dataset_of(estimator: SelfTuning, X: Any, y: Any, groups: Any = None) -> Dataset:
    """Return the rows as the estimator's `fit` would see them."""
    return estimator._dataset(X, y, groups, None, None)


def fit_by_policy(
    estimator: SelfTuning, X: Any, y: Any, policy: SplitPolicy, progress: ProgressCallback
) -> None:
    """Fit on splits that follow a policy, which the caller's own audit has found."""
    estimator._adopt_fit(estimator._tuned(dataset_of(estimator, X, y), progress, policy))


def _unshared(rows: Any) -> Any:
    """Return rows that may be the model's own in a form through which it cannot be changed."""
    if not isinstance(rows, np.ndarray):
        return rows.copy() if sp.issparse(rows) else rows
    view = rows.view()
    view.flags.writeable = False
    return view


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
