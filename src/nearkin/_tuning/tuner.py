"""From training rows to a tuned model: search for the best candidate, then fit it on all rows."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._model import Classes, ReferenceSet, Rows
from nearkin._model.sets.merged import MergedSet
from nearkin._model.table.row_weights import class_factors, row_weights
from nearkin._model.trust.calibration import IntervalCalibration, SetCalibration, Smoothing
from nearkin._model.tuned import TunedModel, TuningResult
from nearkin._search import Searcher
from nearkin._search.store.arrays import is_frozen
from nearkin._search.threads import one_blas_thread
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.learned.boosting import FINAL_BAGS
from nearkin._tuning.learned.spaces import Recipe, SpaceMaker
from nearkin._tuning.options import Options
from nearkin._tuning.selection.candidates import make_grid
from nearkin._tuning.selection.scoring import Scorer
from nearkin._tuning.selection.search import Candidate, ProgressCallback, score_of, screened, search
from nearkin._tuning.selection.skewed import lifted, with_target_scales
from nearkin._tuning.selection.trials import ScoringConfig, available_neighbours
from nearkin._tuning.splitting.policy import SplitPolicy
from nearkin._tuning.training import VotingRows, has_own_folds, make_folds, prepare, with_weights

# While searching, a scorer of probabilities sees the vote shares with this much spread evenly over
# the classes, so that one zero cannot decide a log loss.
SEARCH_SMOOTHING = Smoothing(floor=0.01)
#: The scalings and feature weights that learn from the targets.
SUPERVISED = frozenset({"supervised", "learned", "rotated"})


class Tuner(NamedTuple):
    """The estimator's parameters that apply to a search and to a refit alike."""

    duplicates: str
    class_weight: Any
    algorithm: str
    recall: float
    seed: int
    n_jobs: int | None

    @one_blas_thread()
    def tune(
        self,
        data: Dataset,
        options: Options,
        cv: Any,
        scoring: Any,
        policy: SplitPolicy,
        progress: ProgressCallback,
    ) -> TunedModel:
        """Return the best model that `options` allow, on splits that follow the `policy`."""
        as_grid = options.are_a_grid_search(cv)
        data = data.without_subject(policy.subject)
        merging = has_own_folds(cv, policy)
        training = self._prepare(data, policy, merging)
        targets = data.targets
        fixed = [*(options.scalings or []), *(options.feature_weights or [])]
        supervised = not options.spell_out_a_grid or not SUPERVISED.isdisjoint(fixed)
        sample, folds = make_folds(cv, training, policy, data, self.seed, supervised=supervised)
        available = min(available_neighbours(sample, fold) for fold in folds)
        # A local fit reads a row's weight as its precision, which cannot rebalance classes.
        grid = make_grid(options, sample, available, may_fit_locally=self.class_weight is None)
        grid = with_target_scales(grid, sample, options)
        scorer = Scorer(scoring, targets, Smoothing() if as_grid else SEARCH_SMOOTHING)
        by_loss = scoring is None and not as_grid
        config = ScoringConfig(scorer, by_loss, not as_grid, self.seed, self.n_jobs)
        grid = grid if as_grid else screened(sample, folds, grid, config)
        winner, index, score, results, curve, held = search(sample, folds, grid, config, progress)
        if policy.test_groups is not None:
            testing = policy.for_testing()
            rest = self._prepare(data, testing, merging)
            tested = make_folds(cv, rest, testing, data, self.seed, supervised=supervised)
            score = score_of(winner, *tested, config)

        calibration: Any
        if isinstance(targets, Classes):
            is_weighted = self.class_weight is not None
            if is_weighted:
                factors = class_factors(
                    self.class_weight,
                    targets.take(training.voter_rows),
                    sample.weights,
                )
                held = held._replace(means=targets.unweighted(held.means, factors))
            calibration = SetCalibration.fit(held, targets)._replace(
                undoes_class_weight=is_weighted
            )
        else:
            if winner.vote.log_target:
                winner, held = lifted(winner, held)
            calibration = IntervalCalibration.fit(
                held, sample.spreads, targets.values.min(axis=0) >= 0
            )
        found = winner.params(), score, scorer.name, len(folds), results, index, curve
        tuning = TuningResult(*found, self.seed, merging, list(policy.leaks))
        return self._fit(data, training, winner, tuning, calibration, held.far_distance())

    @one_blas_thread()
    def refit(self, model: TunedModel, data: Dataset, policy: SplitPolicy) -> TunedModel:
        """Return a model of `data` that has the settings, scores and calibration of `model`."""
        data = data.without_subject(policy.subject)
        training = self._prepare(data, policy, model.tuning.merges_duplicates)
        winner = Candidate(Recipe.of(model.params), model.vote)
        return self._fit(
            data, training, winner, model.tuning, model.calibration, model.far_distance
        )

    def _prepare(self, data: Dataset, policy: SplitPolicy, merging: bool) -> VotingRows:
        if data.schema.is_matrix and not sp.issparse(data.cells):
            cells = data.cells.view() if is_frozen(data.cells) else data.cells.copy()
            cells.flags.writeable = False
            data = data._replace(cells=cells)
        training = prepare(data, policy, merging=merging)
        if self.class_weight is None:
            return training
        voters = training.voters
        return with_weights(
            training, row_weights(voters.targets, voters.weights, self.class_weight)
        )

    def _fit(
        self,
        data: Dataset,
        training: VotingRows,
        winner: Candidate,
        tuning: TuningResult,
        calibration: Any,
        far_distance: float,
    ) -> TunedModel:
        (recipe, vote) = winner
        voters = training.voters
        cells = training.everything.cells
        if vote.k > len(voters):
            raise ValueError(f"n_neighbors={vote.k} is too large: {len(voters)} rows can vote.")
        space = SpaceMaker(voters, self.seed, self.n_jobs, FINAL_BAGS).space(recipe)
        space = space.recounted(cells, +1)
        firsts = np.unique(training.duplicates, return_index=True)[1]
        has_sets = training.merges_duplicates and len(firsts) < len(training.duplicates)
        searcher = Searcher(
            space.embed(cells[firsts] if has_sets else cells),
            recipe.metric,
            recipe.metric_params,
            algorithm=self.algorithm,
            recall=self.recall,
            n_neighbors=vote.k,
            n_jobs=self.n_jobs,
            copy=False,
        )
        names = (column.name for column in data.schema.columns)
        shares = space.column_weights(voters.cells).tolist()
        rows = Rows(
            n_slots=cells.shape[0],
            cells=cells,
            targets=data.targets,
            weights=data.sample_weights,
            ids=data.ids,
            duplicates=training.duplicates if has_sets else None,
        )
        kind = MergedSet if training.merges_duplicates else ReferenceSet
        return TunedModel(
            references=kind(searcher, rows, deepcopy(self.class_weight)),
            vote=vote,
            n_jobs=self.n_jobs,
            schema=data.schema,
            space=space,
            column_weights=dict(zip(names, shares, strict=True)),
            calibration=calibration,
            far_distance=far_distance,
            tuning=tuning,
            minds_gaps=True,
        )
