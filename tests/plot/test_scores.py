import numpy as np
import pytest
from sklearn import metrics

from nearkin import plot


def counts(ax):
    cells = np.zeros((len(ax.get_yticks()),) * 2, int)
    for text in ax.texts:
        cells[text.get_position()[::-1]] = int(text.get_text().replace(",", ""))
    return cells


@pytest.mark.parametrize("n_classes", [2, 7, 26])
def test_the_counts_are_scikit_learns(n_classes, ax):
    actual, predicted = np.random.default_rng(0).integers(n_classes, size=(2, 300))
    assert plot.confusion_matrix(actual, predicted, ax=ax) is ax
    assert np.array_equal(counts(ax), metrics.confusion_matrix(actual, predicted))


def test_of_very_many_classes_the_most_confused_are_shown(ax):
    actual = np.append(np.arange(100_000), [77_777] * 9)
    predicted = np.append(np.arange(100_000), [88_888] * 9)
    plot.confusion_matrix(actual, predicted, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert counts(ax)[names.index("77777"), names.index("88888")] == 9
    assert ax.get_title("left") == "The 30 most confused of 100,000 classes"


def test_predictions_go_up_and_the_truth_across(ax):
    plot.predicted_vs_actual([[0, 1], [0, 2]], [[0, 5], [0, 3]], output=1, ax=ax)
    diagonal, points = ax.lines
    assert points.get_xydata().tolist() == [[1, 5], [2, 3]]
    assert diagonal.get_xydata().tolist() == [[1, 1], [5, 5]]


@pytest.mark.parametrize("draw", [plot.confusion_matrix, plot.predicted_vs_actual])
@pytest.mark.parametrize("pair", [([1, 2], [1]), ([], [])])
def test_unpaired_rows_are_refused(draw, pair, ax):
    with pytest.raises(ValueError, match="same rows"):
        draw(*pair, ax=ax)


def test_the_precision_recall_curve_has_a_step_for_each_threshold():
    ax = plot.precision_recall([True, False, True, False], [0.9, 0.6, 0.5, 0.1])
    chance, curve = ax.lines
    assert chance.get_ydata()[0] == 0.5
    expected = [[1, 0.5], [1, 2 / 3], [0.5, 0.5], [0.5, 1], [0, 1]]
    np.testing.assert_allclose(curve.get_xydata(), expected)
    with pytest.raises(ValueError, match="True for the rows"):
        plot.precision_recall(["yes", "no"], [0.9, 0.1])
