"""How the self-tuning classifier and regressor are fitted."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin._estimators.inputs import sample_weights, target_array
from nearkin._search import Searcher
from nearkin._tables import Schema, fit_schema
from nearkin._tuning.answering import Answering
from nearkin._tuning.calibration import HeldOut, Smoothing
from nearkin._tuning.candidates import make_plan
from nearkin._tuning.options import Options, read_options
from nearkin._tuning.predictor import Predictor, usual_limits
from nearkin._tuning.scoring import Scorer
from nearkin._tuning.search import Candidate, Outcome, screened, search
from nearkin._tuning.spaces import SpaceMaker
from nearkin._tuning.targets import Targets
from nearkin._tuning.training import Training, make_folds, merges_repeats, prepare
from nearkin._tuning.trials import Judge, available_neighbours
from nearkin._types import Array, Matrix

# While searching, a scorer of probabilities sees the vote shares with this much doubt, so that
# one zero cannot decide a log loss.
SEARCH_SMOOTHING = Smoothing(doubt=0.01)


class SelfTuning(Answering):
    """Searches for the best space and vote, and fits them on all rows."""

    # A `sample_weight` named in `fit` would promise that a weight of 2 equals two copies of a row.
    __metadata_request__fit: ClassVar = {"sample_weight": None, "progress": "$UNUSED$"}

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        metric: Any = "auto",
        weights: Any = "auto",
        scaling: Any = "auto",
        feature_weights: Any = "auto",
        p: float | None = None,
        ridge: Any = "auto",
        cv: Any = "auto",
        scoring: Any = None,
        duplicates: str = "auto",
        algorithm: str = "auto",
        recall: float = 0.95,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.scaling = scaling
        self.feature_weights = feature_weights
        self.p = p
        self.ridge = ridge
        self.cv = cv
        self.scoring = scoring
        self.duplicates = duplicates
        self.algorithm = algorithm
        self.recall = recall
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        progress: Callable[[int, int], Any] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Search for the best settings, then fit them on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            Numbers, categories, booleans and dates, with or without missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), optional
            Rows of one group, such as one patient's, stay on one side of every split.
        progress : callable, optional
            Called with (steps done, steps in all) as the search goes on.
        **fit_params
            ``sample_weight``, of shape (n_samples,), weighs each row's vote and score.

        Returns
        -------
        self
        """
        fitted = copy(self)  # A fit that fails or is interrupted leaves this model as it was.
        fitted._seed = _seed(self.random_state)
        fitted._merging = merges_repeats(self.cv)
        schema, cells = fit_schema(X)
        options = read_options(self.get_params(deep=False), schema, type(self).__name__)
        training = fitted._prepare(schema, cells, y, groups, **fit_params)
        outcome = fitted._search(training, options, groups, progress)
        fitted._adopt(outcome, training.voters.targets)
        fitted._finish(schema, training)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        return self

    def refit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Return a new model with the chosen settings, fitted on other rows without a search.

        It keeps this model's scores and calibration. The parameters are those of `fit`.
        """
        check_is_fitted(self)
        fitted = copy(self)
        schema, cells = fit_schema(X)
        training = fitted._prepare(schema, cells, y, groups, sample_weight)
        if (
            schema.names != self._predictor.schema.names
            or fitted.targets_.shape[1:] != self.targets_.shape[1:]
        ):
            raise ValueError("refit needs the columns and outputs that the model was fitted on.")
        fitted._finish(schema, training)
        return fitted

    def _prepare(
        self, schema: Schema, cells: Matrix, y: Any, groups: Any, sample_weight: Any = None
    ) -> Training:
        if schema.is_matrix and not sp.issparse(cells):
            cells = cells.copy() if cells.flags.writeable else cells.view()
            cells.flags.writeable = False
        n_rows = cells.shape[0]
        targets = self._read_targets(target_array(y, n_rows, type(self).__name__))
        weights = sample_weights(sample_weight, n_rows)
        policy = {"duplicates": self.duplicates, "merging": self._merging}
        return self._weigh(prepare(cells, schema.columns, targets, groups, weights, **policy))

    def _search(self, training: Training, options: Options, groups: Any, progress: Any) -> Outcome:
        as_grid = options.spell_out_a_grid and self.cv not in ("auto", None)
        supervised = not options.spell_out_a_grid or not {
            "supervised",
            "learned",
            "rotated",
        }.isdisjoint([*(options.scalings or []), *(options.feature_weights or [])])
        sample, folds = make_folds(
            self.cv, training, self.targets_, groups, self._seed, supervised=supervised
        )
        available = min(available_neighbours(sample, fold) for fold in folds)
        # A local fit reads a row's weight as its precision, which cannot rebalance classes.
        unweighted = getattr(self, "class_weight", None) is None
        plan = make_plan(options, sample, available, may_fit_locally=unweighted)
        scorer = Scorer(self.scoring, self._labels(), Smoothing() if as_grid else SEARCH_SMOOTHING)
        by_loss = self.scoring is None and not as_grid
        judge = Judge(scorer, by_loss, not as_grid, self._seed, self.n_jobs)
        self.scoring_, self.n_splits_ = scorer.name, len(folds)
        plan = plan if as_grid else screened(sample, folds, plan, judge)
        return search(sample, folds, plan, judge, progress)

    def _adopt(self, outcome: Outcome, targets: Targets) -> None:
        self._winner: Candidate = outcome.winner
        self.best_params_, self.best_index_ = outcome.winner.params(), outcome.place
        self.best_score_, self.cv_results_, self.k_curve_ = (
            outcome.score,
            outcome.results,
            outcome.curve,
        )
        self._far_distance = outcome.held_out.far_distance()
        self._calibrate(outcome.held_out, targets)

    def _finish(self, schema: Schema, training: Training) -> None:
        """Fit the winner on all voters."""
        (recipe, vote), voters, cells = self._winner, training.voters, training.everything.cells
        Predictor.check_k(vote.k, len(voters))
        space = SpaceMaker(voters, self._seed, self.n_jobs).space(recipe)
        shares = space.column_weights(voters.cells).tolist()
        self.column_weights_ = {
            c.name: share for c, share in zip(schema.columns, shares, strict=True)
        }
        self.n_samples_fit_, self.n_features_in_ = cells.shape[0], len(schema.names)
        self.duplicate_rows_ = training.n_duplicates
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, object)
        self._predictor = Predictor(
            schema,
            cells,
            training.identities,
            space,
            vote,
            training.voter_rows,
            self._new_searcher(space.embed(voters.cells)),
            voters.targets,
            voters.vote_weights,
            usual_limits(cells, schema),
        )

    def _new_searcher(self, points: Matrix) -> Searcher:
        recipe, vote = self._winner
        arguments = points, recipe.metric, recipe.metric_params
        if self.algorithm != "approximate":
            return Searcher(*arguments, algorithm=self.algorithm, copy=False)
        from nearkin._search.approximate import ApproximateSearcher

        return ApproximateSearcher(
            *arguments, self.recall, copy=False, n_neighbors=vote.k, n_jobs=self.n_jobs
        )

    def _weigh(self, training: Training) -> Training:
        """Apply class weights, if there are any."""
        return training

    def _labels(self) -> list[Array] | None:
        """Return each output's classes, if there are any."""
        return None

    @abstractmethod
    def _read_targets(self, y: Array) -> Targets:
        """Check `y`, and set the fitted attributes that describe it."""

    @abstractmethod
    def _calibrate(self, held: HeldOut, targets: Any) -> None:
        """Learn how far predictions can be trusted."""


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
