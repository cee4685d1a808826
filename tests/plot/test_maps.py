import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    plot,
)
from nearkin._drawing.style import class_colours
from nearkin.plot._plane import project

MAPS = [
    plot.decision_regions,
    plot.voronoi,
    lambda model, **options: plot.neighbours(model, np.ones(model.n_features_in_), **options),
]


def table(n_rows=60, n_columns=2):
    X = np.random.default_rng(0).normal(size=(n_rows, n_columns))
    return X, np.where(X.sum(axis=1) > 0, "yes", "no")


def background(ax):
    """Return the place and colour of every pixel, worked out from the image alone."""
    (image,) = ax.images
    left, right, bottom, top = image.get_extent()
    height, width, _ = image.get_array().shape
    assert image.origin == "lower"
    x = left + (np.arange(width) + 0.5) * (right - left) / width
    y = bottom + (np.arange(height) + 0.5) * (top - bottom) / height
    return np.array([(a, b) for b in y for a in x]), np.asarray(image.get_array()).reshape(-1, 3)


def nearest_class(colours):
    return cdist(1 - colours, 1 - class_colours(2), "cosine").argmin(axis=1)


@pytest.mark.parametrize("model", [KNeighborsClassifier(3, p=1), KNeighborsClassifierCV()])
def test_regions_are_the_models_own_predictions_in_the_columns_own_units(model, ax):
    X, y = table()
    model.fit(X * [1, 500], y)
    assert plot.decision_regions(model, ax=ax) is ax
    places, colours = background(ax)
    assert (model.classes_[nearest_class(colours)] == model.predict(places)).all()
    assert np.array_equal(ax.collections[0].get_offsets(), X * [1, 500])
    assert not ax.get_title("left")


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_voronoi_cells_follow_the_metric(metric, ax):
    X, y = table(12)
    plot.voronoi(KNeighborsClassifier(metric=metric).fit(X, y), ax=ax)
    places, colours = background(ax)
    inside = np.ptp(colours, axis=1) > 0
    owners = cdist(places, X, metric).argmin(axis=1)
    assert 0.8 < inside.mean() < 1
    assert (nearest_class(colours[inside]) == (y[owners] == "yes")[inside]).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [KNeighborsClassifier(4), KNeighborsClassifierCV(4)])
def test_the_rings_are_on_the_nearest_rows(model, frame, ax):
    X, y = table(400)
    model.fit(frame({"height": X[:, 0], "weight": X[:, 1]}), y)
    plot.neighbours(model, [0.2, -0.1], ax=ax)
    _, rings, star, _ = ax.collections
    nearest = model.kneighbors(frame({"height": [0.2], "weight": [-0.1]}))[1][0]
    assert np.array_equal(rings.get_offsets(), X[nearest])
    assert star.get_offsets().tolist() == [[0.2, -0.1]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("height", "weight")


def test_a_huge_k_does_not_make_a_huge_picture(ax):
    X, y = table(20_000)
    model = KNeighborsClassifier(5000).fit(X, y)
    _, rings, _, dots = plot.neighbours(model, [0, 0], ax=ax).collections
    inside = np.hypot(*dots.get_offsets().T) <= np.sort(np.hypot(*X.T))[4999]
    assert len(inside) == 600
    assert np.array_equal(rings.get_offsets(), dots.get_offsets()[inside])


def test_a_query_on_one_column_sits_at_its_prediction(ax):
    model = KNeighborsRegressor(2).fit([[1], [2], [9]], [7, 8, 4])
    plot.neighbours(model, [0], ax=ax)
    assert ax.collections[1].get_offsets().tolist() == [[1, 7], [2, 8]]
    assert ax.collections[2].get_offsets().tolist() == [[0, 7.5]]


@pytest.mark.parametrize("draw", MAPS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_projection_and_sampling_are_labelled(draw, form, ax):
    X, y = table(700, 5)
    draw(KNeighborsClassifier().fit(form(X), y), ax=ax)
    assert "Projected from 5 columns" in ax.get_title("left")
    assert "of 700 rows" in ax.get_title("left")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda X: X + 1e9])
def test_the_projection_is_the_principal_components(form):
    X = table(40, 6)[0] * np.arange(1, 7)
    points, kept = project(form(X))
    pca = PCA(2).fit(X)
    np.testing.assert_allclose(pdist(points), pdist(pca.transform(X)), atol=1e-5)
    assert kept == pytest.approx(pca.explained_variance_ratio_.sum())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", MAPS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (6, 1), (6, 4)])
def test_rows_that_are_all_alike_are_still_drawn(draw, shape, ax):
    draw(KNeighborsRegressor(1).fit(np.ones(shape), np.ones(shape[0])), ax=ax)
    assert np.isfinite(ax.collections[-1].get_offsets()).all()
    assert len(ax.collections[-1].get_offsets()) == shape[0]


def test_a_query_with_a_gap_is_placed_by_projection(ax):
    X, y = table()
    X[:5, 0] = np.nan
    plot.neighbours(KNeighborsClassifierCV().fit(X, y), [np.nan, 1], ax=ax)
    assert np.isfinite(ax.collections[2].get_offsets()).all()
    assert "Projected" in ax.get_title("left")


def test_output_chooses_the_target(ax):
    X, y = table()
    model = KNeighborsClassifier().fit(X, np.column_stack([y, np.where(X[:, 0] > 0, "a", "b")]))
    plot.decision_regions(model, output=1, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    with pytest.raises(ValueError, match="output must be from 0 to 1"):
        plot.decision_regions(model, output=2, ax=ax)


def test_a_model_without_targets_has_cells_but_no_regions(ax):
    model = NearestNeighbors().fit(table()[0])
    assert plot.voronoi(model, ax=ax).get_legend() is None
    with pytest.raises(ValueError, match="classifier or a regressor"):
        plot.decision_regions(model, ax=ax)


def test_what_cannot_be_drawn_is_refused_with_the_reason(ax):
    X, y = table()
    with pytest.raises(NotFittedError):
        plot.voronoi(KNeighborsClassifier(), ax=ax)
    with pytest.raises(ValueError, match="last step of a pipeline"):
        plot.voronoi(make_pipeline(KNeighborsClassifier()).fit(X, y), ax=ax)
    with pytest.raises(ValueError, match="precomputed"):
        plot.voronoi(KNeighborsClassifier(metric="precomputed").fit(cdist(X, X), y), ax=ax)
    with pytest.raises(ValueError, match="one row, not 2"):
        plot.neighbours(KNeighborsClassifier().fit(X, y), X[:2], ax=ax)
