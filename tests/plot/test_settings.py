import numpy as np
import pandas as pd
import pytest

from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    plot,
)

random = np.random.default_rng(0)
X = random.normal(size=(160, 3))
y = 3 * X[:, 1] + random.normal(size=len(X))


def test_a_plain_model_is_scored_at_each_k_and_left_as_it_was(ax):
    model = KNeighborsRegressor(4).fit(X[:40], y[:40])
    plot.score_by_k(model, X[40:], y[40:], scoring="neg_mean_squared_error", ax=ax)
    ks, errors = ax.lines[0].get_data()
    assert list(ks) == [1, 2, 3, 4, 5, 7, 10, 15, 20, 30]
    for k, error in zip(ks, errors, strict=True):
        predicted = KNeighborsRegressor(k).fit(X[:40], y[:40]).predict(X[40:])
        assert error == pytest.approx(np.mean((predicted - y[40:]) ** 2))
    assert model.n_neighbors == 4
    assert ax.get_ylabel() == "mean squared error"


def test_a_plain_model_is_never_scored_on_its_own_rows_by_default(ax):
    with pytest.raises(ValueError, match="Pass X and y"):
        plot.score_by_k(KNeighborsRegressor().fit(X, y), ax=ax)


def test_a_tuned_model_shows_the_curve_of_its_search(ax):
    model = KNeighborsClassifierCV().fit(X, y > 0)
    plot.score_by_k(model, ax=ax)
    assert np.array_equal(ax.lines[0].get_ydata(), model.k_curve_.score)
    assert list(ax.lines[1].get_xdata()) == [model.best_params_["n_neighbors"]]


def test_the_votes_that_lost_are_drawn_too(ax):
    model = KNeighborsRegressorCV(weights=["local_linear", "uniform"]).fit(X, y)
    plot.score_by_k(model, ax=ax)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == [f"local linear, k = {model.best_params_['n_neighbors']}", "uniform"]
    assert set(ax.lines[-1].get_ydata()) < set(model.cv_results_["mean_test_score"])
    assert len(ax.lines[-1].get_xdata()) > 5


def test_a_tuned_model_at_its_own_k_scores_as_it_does_itself(ax):
    model = KNeighborsRegressorCV().fit(X[:100], y[:100])
    plot.score_by_k(
        model, X[100:], y[100:], n_neighbors=[1, model.best_params_["n_neighbors"]], ax=ax
    )
    rough, own = ax.lines[0].get_ydata()
    assert rough < own == pytest.approx(model.score(X[100:], y[100:]))


def test_the_telling_column_is_the_top_bar(ax):
    frame = pd.DataFrame(X, columns=["noise", "signal", "more noise"])
    model = KNeighborsRegressorCV(feature_weights="learned").fit(frame, y)
    plot.column_weights(model, ax=ax)
    assert ax.get_yticklabels()[0].get_text() == "signal"
    assert ax.patches[0].get_width() == model.column_weights_["signal"]


def test_given_weights_can_be_drawn_as_pixels(ax):
    model = KNeighborsRegressor(metric_params={"w": [1, 3, 4]}).fit(X, y)
    plot.column_weights(model, shape=(1, 3), ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.125, 0.375, 0.5]]


@pytest.mark.parametrize("columns", [[1], [0, 1, 2]])
def test_each_curve_is_the_mean_of_the_k_nearest_along_the_column(columns, ax):
    model = KNeighborsRegressor().fit(X[:, columns], y)
    plot.regression_curve(model, n_neighbors=[1, 9], column=f"x{columns.index(1)}", ax=ax)
    for k, line in zip([1, 9], ax.lines[1:], strict=True):
        steps, curve = line.get_xydata().T
        nearest = abs(steps[:, None] - X[:, 1]).argsort(axis=1)[:, :k]
        np.testing.assert_allclose(curve, y[nearest].mean(axis=1))
    assert ("alone" in ax.get_title("left")) == (len(columns) > 1)


def test_a_curve_needs_a_regressor_and_one_of_its_columns(ax):
    with pytest.raises(ValueError, match="needs a regressor"):
        plot.regression_curve(KNeighborsClassifier().fit(X, y > 0), ax=ax)
    with pytest.raises(ValueError, match="x0, x1, x2"):
        plot.regression_curve(KNeighborsRegressor().fit(X, y), column="age", ax=ax)
