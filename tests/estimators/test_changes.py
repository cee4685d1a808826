"""Filters, and adding and removing rows, against a fresh fit on the rows that are left."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import clone

import nearkin
from nearkin import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from nearkin._search import Searcher

# These learn nothing from the rows, so a fresh fit has the same space.
FIXED = {
    "metric": "euclidean",
    "scaling": "none",
    "feature_weights": "none",
    "duplicates": "together",
}
MODELS = {
    "classifier": KNeighborsClassifier(4, weights="triangular", class_weight="balanced"),
    "cosine": KNeighborsClassifier(3, metric="cosine", tie_break="nearest"),
    "inner product": KNeighborsRegressor(3, metric="inner_product", weights="softmax"),
    "regressor": KNeighborsRegressor(5, weights="distance", metric="manhattan"),
    "radius classifier": RadiusNeighborsClassifier(2.0, outlier_label="most_frequent"),
    "radius regressor": RadiusNeighborsRegressor(9.0, weights="gaussian"),
    "tuned classifier": KNeighborsClassifierCV(3, weights="triangular", **FIXED),
    "tuned regressor": KNeighborsRegressorCV(4, weights="uniform", **FIXED),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def lattice(rng, n_rows):
    """Few distinct rows and distances, so that duplicates and ties are everywhere."""
    labels = rng.choice(5, n_rows, p=[0.5, 0.3, 0.16, 0.02, 0.02])
    return rng.integers(0, 4, (n_rows, 3)) * 1.0, labels, rng.integers(0, 8, n_rows) / 2


def neighbours(model, queries, **filters):
    why = model.explain(queries, **filters)
    return [why.predictions.tolist()] + [
        np.concatenate(part).tolist() for part in (why.distances, why.targets, why.indices)
    ]


@every_model
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_changes_gives_the_bits_of_a_fresh_fit(model, form, seed, tmp_path):
    rng = np.random.default_rng(seed)
    (X, y, weights), queries = lattice(rng, 80), form(lattice(rng, 12)[0])
    model = clone(model).fit(form(X), y, sample_weight=weights)
    for step in rng.choice(["add", "remove", "remove", "save", "pickle"], 12):
        if step == "add":
            more = lattice(rng, rng.integers(1, 30))
            model.partial_fit(form(more[0]), more[1], sample_weight=more[2])
            X, y, weights = map(np.concatenate, zip((X, y, weights), more, strict=True))
        elif step == "remove":
            rows = rng.integers(-len(X), len(X), len(X) // 10)
            model.remove(rows)
            X, y, weights = (np.delete(part, rows, 0) for part in (X, y, weights))
        elif step == "save":
            nearkin.save(model, tmp_path / "model")
            model = nearkin.load(tmp_path / "model")
        else:
            model = pickle.loads(pickle.dumps(model))
        fresh = clone(model).fit(form(X), y, sample_weight=weights)
        assert model.n_samples_fit_ == len(X)
        assert_equal(getattr(model, "classes_", None), getattr(fresh, "classes_", None))
        for asked in (queries, None):
            assert neighbours(model, asked) == neighbours(fresh, asked)
        allowed = rng.random(len(X)) < 0.7
        assert neighbours(model, queries, allowed=allowed) == neighbours(
            fresh, queries, allowed=np.flatnonzero(allowed)
        )


@pytest.mark.parametrize("name", list(MODELS)[1:])  # "balanced" weights count all the rows.
def test_a_filter_gives_what_a_fit_on_the_allowed_rows_gives(name):
    rng = np.random.default_rng(0)
    (X, y, weights), queries = lattice(rng, 200), rng.integers(1, 4, (9, 3)) * 1.0
    groups, query_groups = rng.choice(list("abc"), 200), rng.choice(list("abc"), 9)
    model = clone(MODELS[name]).fit(X, y, sample_weight=weights)
    for at, group in enumerate(query_groups):
        for kind, kept in [("same_group", groups == group), ("other_group", groups != group)]:
            if "tuned" in name and kind == "other_group":
                continue  # Identical rows of two other groups then vote apart.
            fresh = clone(model).fit(X[kept], y[kept], sample_weight=weights[kept])
            want = fresh.explain(queries[[at]])
            for filters in ({"allowed": kept}, {kind: (groups, query_groups)}):
                got = model.explain(queries, **filters)
                assert got.predictions[at] == want.predictions[0]
                assert_array_equal(got.indices[at], np.flatnonzero(kept)[want.indices[0]])
                assert_array_equal(got.shares[at], want.shares[0])


X = np.arange(6.0)[:, None]


@pytest.mark.parametrize(
    "exclude",
    [
        [[0, 1], [], {5}],
        sp.coo_matrix(([4, 2, 0, 1], ([0, 0, 1, 2], [1, 0, 2, 5])), (3, 6)),
        np.array([[1, 1, 0, 0, 0, 0], [0] * 6, [0, 0, 0, 0, 0, 1]], bool),
    ],
)
def test_each_query_has_its_own_exclusions(exclude):
    model, queries = NearestNeighbors(n_neighbors=2, radius=1).fit(X), [[0], [2], [5]]
    assert model.kneighbors(queries, exclude=exclude)[1].tolist() == [[2, 3], [2, 1], [4, 3]]
    within = model.radius_neighbors(queries, exclude=exclude)[1]
    assert [rows.tolist() for rows in within] == [[], [1, 2, 3], [4]]


def test_a_query_with_too_few_allowed_rows_gets_those_there_are():
    model = KNeighborsRegressor(3, weights="triangular").fit(X, [0, 10, 20, 30, 40, 999])
    distances, rows = model.kneighbors([[0]], allowed=[1, 3])
    assert (distances.tolist(), rows.tolist()) == ([[1, 3, np.inf]], [[1, 3, -1]])
    assert model.kneighbors_graph([[0]], allowed=[1, 3]).indices.tolist() == [1, 3]
    why = model.explain([[0], [0]], exclude=[[0, 2, 4, 5], [5]])
    assert why.indices.tolist() == [[1, 3, -1], [0, 1, 2]]
    assert_allclose(why.shares, [[1, 0, 0], [3 / 6, 2 / 6, 1 / 6]])
    assert 999 not in why.targets and "-1" not in repr(why)
    with pytest.raises(ValueError, match="leaves query 1 no row"):
        model.predict([[0], [0]], exclude=[[], range(6)])


def test_leaving_one_out_combines_with_a_filter():
    rows, groups = X.repeat(2, axis=0), [0, 1] * 6
    plain = NearestNeighbors(n_neighbors=1).fit(rows)
    assert plain.kneighbors(same_group=(groups, groups))[1][:4, 0].tolist() == [2, 3, 0, 1]
    tuned = KNeighborsRegressorCV(1, weights="uniform", **FIXED).fit(rows, rows[:, 0])
    assert tuned.kneighbors(other_group=(groups, groups))[1][:4, 0].tolist() == [3, 2, 1, 0]
    assert tuned.kneighbors([[0]], exclude=[[1]])[1].item() == 2  # Row 0 votes for row 1 too.


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"allowed": [True, False]}, "a boolean for each of the 6"),
        ({"allowed": [0.5]}, "must hold row numbers"),
        ({"allowed": [6]}, "names row 6"),
        ({"exclude": [1, 2]}, "a list of rows for each query"),
        ({"exclude": [[-1]]}, "0 or more"),
        ({"exclude": [[1], [2]]}, "there are 1 queries"),
        ({"same_group": [0] * 6}, "take a pair"),
        ({"same_group": ([0] * 6, ["0"])}, "both be text"),
        ({"same_group": ([0] * 6, [0]), "other_group": ([0] * 6, [0])}, "not both"),
    ],
)
def test_a_bad_filter_names_its_cause(filters, cause):
    with pytest.raises(ValueError, match=cause):
        NearestNeighbors().fit(X).kneighbors([[0]], **filters)


@every_model
def test_a_removed_row_is_not_in_the_file(model, tmp_path):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(60, 3)), np.r_[123456789, np.arange(59) % 2]
    model = clone(model).fit(rows[1:], y[1:]).partial_fit(rows[:1], y[:1])
    secrets = rows[0].tobytes(), np.int64(y[0]).tobytes(), np.float64(y[0]).tobytes()
    for is_removed in (False, True):
        nearkin.save(model, tmp_path / "model")
        content = (tmp_path / "model").read_bytes()
        assert sum(secret in content for secret in secrets) == (0 if is_removed else 2)
        model.remove(-1)


@every_model
@pytest.mark.parametrize("method", ["extended", "without"])
def test_an_interrupted_change_leaves_the_model_as_it_was(model, method, monkeypatch):
    rows, y, _ = lattice(np.random.default_rng(0), 80)
    model, real = clone(model).fit(rows, y), getattr(Searcher, method)
    want = neighbours(model, rows)

    def interrupted(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Searcher, method, interrupted)
        model.partial_fit(rows + 9, y + 9) if method == "extended" else model.remove(slice(40))
    assert neighbours(model, rows) == want
    assert model.partial_fit(rows + 20, y * 0 + 7).predict(rows[:1] + 20).item() == 7


def test_threads_predict_and_add_rows_at_once():
    model, failures = KNeighborsClassifier(1).fit(X, [0] * 6, sample_weight=[0, *[1] * 5]), []

    def work(label):
        try:
            for step in range(60):
                row = [[1000 * label + step]]
                assert model.partial_fit(row, [label]).predict(row) == [label]
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=work, args=(label,)) for label in (3, 1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
    assert model.n_samples_fit_ == 6 + 3 * 60


def test_a_tuned_model_keeps_its_space_as_rows_change():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=300), "shop": rng.choice(list("abc"), 300)})
    y = np.where(table["size"] > 0, "large", "small")
    model = KNeighborsClassifierCV().fit(table[:200], y[:200])
    points, params = model.embed(table), model.best_params_
    model.partial_fit(table[200:], y[200:]).remove(range(50))
    assert_array_equal(model.embed(None), points[50:])
    assert_array_equal(model.targets_, y[50:])
    assert model.best_params_ == params
    with pytest.raises(ValueError, match="X has 3 rows, but y has 2"):
        model.partial_fit(table[:3], y[:2])
    with pytest.raises(ValueError, match="every training row"):
        model.remove(slice(None))


def test_a_boosted_model_keeps_its_points_through_changes_and_filters():
    X = np.random.default_rng(0).normal(size=(500, 4))
    y, kept = X[:, 0] * X[:, 1], np.arange(500) % 3 > 0
    model = KNeighborsRegressorCV(5, boost=1.5).fit(X[:400], y[:400]).partial_fit(X[400:], y[400:])
    points, filtered = model.embed(X), model.predict(X[:50] + 0.1, allowed=kept)
    assert_array_equal(model.remove(~kept).embed(None), points[kept])
    assert_array_equal(model.predict(X[:50] + 0.1), filtered)


def test_categories_and_texts_come_and_go_with_their_rows(tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(["good", "bad", "dull", "fine", "long", "film", "plot", "cast"], (90, 9))
    frame = pd.DataFrame({"city": rng.choice(list("abcd"), 90), "review": map(" ".join, words)})
    y, old = (words == "good").sum(axis=1) + (frame.city == "c"), (frame.city != "a").values
    model = KNeighborsRegressorCV(3, column_kinds={"review": "text"}).fit(frame[old], y[old])
    points = model.embed(frame[old])
    model.partial_fit(frame[~old], y[~old])
    rows, points = pd.concat([frame[old], frame[~old]]), np.r_[points, model.embed(frame[~old])]
    kept = (rows.city != "b").values
    nearkin.save(model.remove(~kept), tmp_path / "model")
    model = nearkin.load(tmp_path / "model")
    assert model.training_rows().to_pydict() == rows[kept].to_dict("list")
    assert_array_equal(model.embed(None), points[kept])
    with pytest.warns(nearkin.TableWarning, match='"b"'):
        model.predict(rows[~kept])
