"""The self-tuning classifier."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from nearkin._estimators.labels import Labels, class_weights, encode_labels
from nearkin._tuning.answering import joined
from nearkin._tuning.base import SelfTuning
from nearkin._tuning.calibration import HeldOut, SetCalibration
from nearkin._tuning.predictor import Poll
from nearkin._tuning.scoring import labelled
from nearkin._tuning.targets import Classes
from nearkin._tuning.training import Training, with_class_weights
from nearkin._types import Array, FloatArray


class KNeighborsClassifierCV(ClassifierMixin, SelfTuning):
    """A k-nearest-neighbours classifier that takes a raw table and chooses its own settings.

    The first five parameters, and `ridge`, each take "auto", a value, or a list of values to try.

    Parameters
    ----------
    n_neighbors : int, default="auto"
    metric : str, default="auto"
        A metric of `KNeighborsClassifier` that needs no `metric_params`.
    weights : str or callable, default="auto"
        Those of `KNeighborsClassifier`; or "kriging" or "local_linear", which fit a small model
        to the neighbours.
    scaling : {"none", "standard", "minmax", "rank", "blend", "supervised"}, default="auto"
    feature_weights : {"none", "learned", "rotated"}, default="auto"
        Also a number per column, or a dict of numbers by column name.
    p : float, optional
        The Minkowski power. Given alone, it sets the metric.
    ridge : float, default="auto"
        The damping of a local fit.
    cv : {"auto", "loo", "time"}, int, splitter or iterable of splits, default="auto"
        "auto" is leave-one-out on a sample of the rows. A splitter is used as given.
    scoring : str or callable, optional
        A scikit-learn scorer. By default the Brier score chooses, and accuracy is reported.
    duplicates : {"auto", "together", "natural"}, default="auto"
        "together" keeps identical rows on one side of every split; "natural" treats them as
        separate observations. "auto" is "together" unless the columns allow only a few rows.
    class_weight : "balanced", dict or list of dicts, optional
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "approximate"}, default="auto"
        The final model's search. Tuning is always exact.
    recall : float, default=0.95
        The share of true neighbours that an approximate search must find.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        Threads for searches. None uses every core.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        An estimate for new data, from rows that neither the column weights, the encodings nor
        the choice of candidate saw. If `cv` is given and only k is left to "auto", it is the best
        ``mean_test_score``, as in `GridSearchCV`.
    cv_results_ : dict
        The parameter and test score keys of `GridSearchCV`.
    k_curve_ : KCurve
    column_weights_ : dict
        Each used column's share of the distance.
    set_aside_ : dict
        Why each other column is not used.
    duplicate_rows_ : int
    classes_ : ndarray, or a list of them for several outputs

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from nearkin import KNeighborsClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> KNeighborsClassifierCV().fit(X, y).best_score_ > 0.9
    True
    """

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
        class_weight: Any = None,
        algorithm: str = "auto",
        recall: float = 0.95,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            metric=metric,
            weights=weights,
            scaling=scaling,
            feature_weights=feature_weights,
            p=p,
            ridge=ridge,
            cv=cv,
            scoring=scoring,
            duplicates=duplicates,
            algorithm=algorithm,
            recall=recall,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, smoothed so that it is never exactly 0 or 1.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        return joined([self._probabilities(poll) for poll in self._polls(X)])

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """Return sets of classes that hold the true class for a `coverage` share of new rows.

        An empty set means "unsure": no class is likely enough. It counts as a miss, and arises
        when the model is right more often than `coverage`. Ask for more coverage to fill it.

        Returns
        -------
        ndarray of bool, shape (n_queries, n_classes), or a list of them for several outputs
        """
        return joined([self._sets(poll, coverage) for poll in self._polls(X)])

    def _read_targets(self, y: Array) -> Classes:
        labels = encode_labels(y)
        self.classes_, self.targets_ = labels.classes, labels.of(np.arange(len(y)))
        return Classes(labels.codes.reshape(len(y), -1), [len(each) for each in self._labels()])

    def _labels(self) -> list[Array]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _weigh(self, training: Training) -> Training:
        if self.class_weight is None:
            return training
        codes: Array = training.voters.targets.values
        labels = Labels(self.classes_, codes if codes.shape[1] > 1 else codes[:, 0])
        factors = class_weights(self.class_weight, labels, training.voters.weights)
        return with_class_weights(training, factors)

    def _calibrate(self, held: HeldOut, targets: Classes) -> None:
        self._calibration = SetCalibration.fit(held, targets)

    def _decide(self, poll: Poll) -> Array:
        return labelled(self._predictor.targets.decide(poll.means), self._labels())

    def _uncertainty(self, poll: Poll, coverage: float) -> tuple[Any, Any]:
        return self._probabilities(poll), None

    def _shares(self, poll: Poll) -> list[FloatArray]:
        return self._predictor.targets.split(poll.means)

    def _probabilities(self, poll: Poll) -> Any:
        return _unwrapped(
            [self._calibration.smoothing.apply(each).T for each in self._shares(poll)]
        )

    def _sets(self, poll: Poll, coverage: float) -> Any:
        nearest, sets = poll.found.distances[:, 0], self._calibration.sets
        return _unwrapped(
            [sets(*each, nearest, coverage) for each in enumerate(self._shares(poll))]
        )


def _unwrapped(outputs: list[Array]) -> Any:
    return outputs[0] if len(outputs) == 1 else outputs
