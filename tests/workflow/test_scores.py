import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics

from nearkin._workflow.scoring.confidence import Clusters, accuracy_interval
from nearkin._workflow.scoring.scores import Scoring


def score(task, targets, truth, predicted, groups, seen=None, shares=None, **options):
    return Scoring(task, targets, truth, Clusters(groups), seen, **options).score(predicted, shares)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_classification_scores_are_scikit_learns(n_classes):
    rng = np.random.default_rng(n_classes)
    classes = np.array(list("abcde"[:n_classes]))
    shares = rng.dirichlet(np.ones(n_classes), 300)
    predicted = classes[shares.argmax(axis=1)]
    truth = np.where(rng.random(300) < 0.6, predicted, rng.choice(classes, 300))
    scores = score("classification", ["y"], truth, predicted, np.arange(300), classes, shares)
    ranking = shares[:, 1] if n_classes == 2 else shares
    two = {"average_precision": metrics.average_precision_score(truth == "b", shares[:, 1])}
    assert scores.values == pytest.approx(
        {
            **(two if n_classes == 2 else {}),
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "f1_macro": metrics.f1_score(truth, predicted, average="macro"),
            "mcc": metrics.matthews_corrcoef(truth, predicted),
            "roc_auc": metrics.roc_auc_score(truth, ranking, multi_class="ovr"),
            "log_loss": metrics.log_loss(truth, shares),
        }
    )
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(truth, predicted))
    precision = metrics.precision_score(truth, predicted, average=None)
    assert [scored.precision for scored in scores.classes] == pytest.approx(precision)


def test_regression_scores_by_hand():
    scores = score("regression", ["y"], np.array([1.0, 2, 6]), np.array([1.0, 4, 5]), np.arange(3))
    expected = {"mse": 5 / 3, "rmse": (5 / 3) ** 0.5, "mae": 1, "r2": 1 - 5 / 14}
    expected |= {"median_ae": 1, "median_ape": 1 / 6}
    assert scores.values == pytest.approx(expected)


def test_undefined_scores_are_left_out():
    one, classes = np.array(["a"]), np.array(["a", "b"])
    scores = score("classification", ["y"], one, one, np.arange(1), classes, np.array([[0.9, 0.1]]))
    assert "roc_auc" not in scores.values
    assert np.isfinite(list(scores.values.values())).all()
    assert "r2" not in score("regression", ["y"], np.ones(2), np.ones(2), np.arange(2)).values


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize(("task", "true_score"), [("regression", 2.0), ("multilabel", 0.8)])
def test_intervals_cover_the_true_score_even_when_rows_repeat(task, true_score, copies):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), copies)
    covered = []
    for _ in range(200):
        if task == "regression":
            errors = rng.normal(0, 2, 100)
        else:
            errors = (rng.random((100, 1)) > 0.8) * rng.integers(1, 4, (100, 2))
        predicted = errors[groups]
        low, high = score(task, ["a", "b"], np.zeros_like(predicted), predicted, groups).interval
        covered.append(low <= true_score <= high)
    assert 0.89 < np.mean(covered) < 0.99


@pytest.mark.parametrize("balanced", [False, True])
def test_intervals_cover_the_true_score_of_a_rare_class(balanced):
    rng = np.random.default_rng(0)
    true_score = norm.cdf(0.5 if balanced else 0.5**0.5)
    covered = []
    for _ in range(150):
        truth = (rng.random(600) < 0.05).astype(int)
        shares = expit(truth + rng.normal(size=600) - 0.5)[:, None] * [-1, 1] + [1, 0]
        answers = shares.argmax(axis=1), np.arange(600), truth, shares
        low, high = score("classification", ["y"], truth, *answers, balanced=balanced).interval
        covered.append(low <= true_score <= high)
    assert 0.91 < np.mean(covered) < 0.995


def test_errors_that_come_in_spells_widen_the_interval():
    right = np.repeat(np.random.default_rng(0).random(10) < 0.6, 50)
    alone, in_spells = (
        accuracy_interval(right, Clusters(np.arange(500), periods))
        for periods in (None, np.arange(500) // 50)
    )
    assert np.ptp(in_spells.interval) > 5 * np.ptp(alone.interval)
