"""Filters, and adding and removing rows, against a fresh fit on the rows that are left."""

import copy
import datetime
import pickle
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
from nearkin._estimators import turns
from nearkin._model.space import Space
from nearkin._model.table.key_index import KeyIndex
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
    "tuned balanced": KNeighborsClassifierCV(
        3, weights="distance", class_weight="balanced", **FIXED
    ),
    "tuned silent class": KNeighborsClassifierCV(
        3, weights="uniform", class_weight={1: 0}, **FIXED
    ),
    "tuned natural": KNeighborsRegressorCV(
        4, weights="gaussian", **FIXED | {"duplicates": "natural"}
    ),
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


def answers(model, queries, **filters):
    """Return all that a model says of some queries, with its rows named by their IDs."""
    why = model.explain(queries, **filters)
    said = []
    for at, rows in enumerate(why.indices):
        parts = why.ids, why.distances, why.targets, why.shares
        said.append([why.predictions[at], *(part[at][rows >= 0].tolist() for part in parts)])
    return said


def spellings(rng, n_rows, n_queries):
    """Yield filters in each spelling and all at once, each with the rows that a query may have."""
    allowed = rng.random(n_rows) < 0.8
    barred = rng.random((n_queries, n_rows)) < 0.2
    groups, own = rng.choice(list("abc"), n_rows), rng.choice(list("abc"), n_queries)
    same = own[:, None] == groups
    yield {"allowed": allowed}, np.tile(allowed, (n_queries, 1))
    yield {"exclude": sp.csr_array(barred)}, ~barred
    yield {"same_group": (groups, own)}, same
    yield {"other_group": (groups, own)}, ~same
    both = {"allowed": np.flatnonzero(allowed), "exclude": list(map(np.flatnonzero, barred))}
    yield both | {"same_group": (groups, own)}, allowed & ~barred & same
    yield both | {"other_group": (groups, own)}, allowed & ~barred & ~same


class Table:
    """What a model should hold, changed by plain NumPy."""

    def __init__(self, rng, form):
        self.rng, self.form, self.n_ids = rng, form, 0
        self.columns = self.fresh_rows(120)

    def __len__(self):
        return len(self.ids)

    @property
    def ids(self):
        return self.columns[-1]

    def fresh_rows(self, n_rows):
        self.n_ids += n_rows
        return [*lattice(self.rng, n_rows), 2**62 + np.arange(self.n_ids - n_rows, self.n_ids)]

    def give(self, method, columns):
        X, y, weights, ids = columns
        return method(self.form(X), y, sample_weight=weights, ids=ids)

    def fit(self, model, kept=slice(None)):
        return self.give(clone(model).fit, [column[kept] for column in self.columns])

    def drop(self, rows):
        self.columns = [np.delete(column, rows, 0) for column in self.columns]

    def change(self, model, step, path):
        some = self.rng.choice(len(self), self.rng.integers(1, len(self) // 8), replace=False)
        if step in ("add", "replace"):
            more = self.fresh_rows(len(some) + 5)
            if step == "replace":
                more[-1][: len(some)] = self.ids[some]
                self.drop(some)
            self.columns = list(map(np.concatenate, zip(self.columns, more, strict=True)))
            return self.give(model.partial_fit, more)
        if step == "save":
            nearkin.save(model, path)
            return nearkin.load(path)
        if step == "pickle":
            return pickle.loads(pickle.dumps(model))
        model.remove(some) if step == "remove" else model.remove(ids=self.ids[some])
        self.drop(some)
        return model


STEPS = ["add", "replace", "replace", "remove", "remove by ID", "save", "pickle"]


@every_model
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_changes_gives_the_bits_of_a_fresh_fit(
    model, form, seed, tmp_path, monkeypatch
):
    monkeypatch.setattr("nearkin._model.sets.copies._MOST_MOVED", 25)
    monkeypatch.setattr("nearkin._model.table.key_index._FEWEST_RECENT", 20)
    rng = np.random.default_rng(seed)
    table, queries = Table(rng, form), form(rng.integers(1, 4, (6, 3)) * 1.0)
    model = table.fit(model)
    for turn, step in enumerate(rng.permutation(STEPS * 2)):
        model = table.change(model, step, tmp_path / "model")
        fresh = table.fit(model)
        assert model.n_samples_fit_ == len(table)
        assert_array_equal(model.ids_, table.ids)
        for name in ("classes_", "duplicate_rows_"):
            assert_equal(getattr(model, name, None), getattr(fresh, name, None))
        for asked in (queries, None):
            assert neighbours(model, asked) == neighbours(fresh, asked)
        for filters, passes in spellings(rng, len(table), 6):
            got = answers(model, queries, **filters)
            assert got == answers(fresh, queries, **filters)
            # A filter changes no weight, so "balanced" goes on counting the rows that it bars.
            if getattr(model, "class_weight", None) != "balanced":
                at = turn % 6
                assert got[at] == answers(table.fit(model, passes[at]), queries[[at]])[0]


def merged_vote(X, y, weights, query, passes, k):
    """Return (row, weight) of the first k voters, where identical rows split one vote."""
    sets = {}
    for row in np.flatnonzero(passes):
        sets.setdefault(tuple(X[row]), []).append(row)
    voters = []
    for cells, rows in sets.items():
        distance = np.square(np.subtract(cells, query)).sum()
        for label in dict.fromkeys(y[rows]):
            alike = [row for row in rows if y[row] == label]
            voters.append((distance, rows[0], -weights[alike].sum() / len(rows), alike[0]))
    return [(row, -weight) for _, _, weight, row in sorted(voters) if weight][:k]


@pytest.mark.parametrize("seed", range(4))
def test_identical_rows_vote_once_under_every_filter_and_without_themselves(seed, monkeypatch):
    monkeypatch.setattr("nearkin._model.sets.merged_search._BLOCK", 50)
    rng = np.random.default_rng(seed)
    table = Table(rng, np.asarray)
    model = table.fit(KNeighborsRegressorCV(5, weights="uniform", **FIXED))
    for step in ("replace", "remove"):
        model = table.change(model, step, None)
    X, y, weights, _ = table.columns
    for queries in (lattice(rng, 30)[0], None):
        asked = X if queries is None else queries
        is_other = (asked[:, None] != X).any(axis=2) | (queries is not None)
        for filters, passes in [({}, True), *spellings(rng, len(X), len(asked))]:
            why = model.explain(queries, **filters)
            for at, query in enumerate(asked):
                rows, shares = np.array(
                    merged_vote(X, y, weights, query, (passes & is_other)[at], 5)
                ).T
                assert_array_equal(why.indices[at], rows)
                assert_allclose(why.shares[at], shares / shares.sum())


def test_a_filter_embeds_only_the_queries(monkeypatch):
    rng = np.random.default_rng(0)
    model, embedded = Table(rng, np.asarray).fit(MODELS["tuned classifier"]), []
    monkeypatch.setattr(Space, "embed", lambda _, cells: embedded.append(len(cells)) or cells)
    for filters, _ in spellings(rng, 120, 2):
        model.predict([[1, 1, 1], [2, 2, 2]], **filters)
    assert embedded == [2] * 6


@pytest.mark.parametrize("change", ["add", "replace", "remove"])
def test_a_run_of_like_changes_indexes_each_row_once(change, monkeypatch):
    rng = np.random.default_rng(0)
    rows, y = rng.integers(9, size=(2_000, 3)).astype(float), rng.integers(2, size=2_000)
    model = KNeighborsClassifierCV(5, weights="uniform", **FIXED).fit(rows, y, ids=np.arange(2_000))
    extended, indexed = KeyIndex.extended, []
    monkeypatch.setattr(
        KeyIndex, "extended", lambda index, keys: indexed.append(len(keys)) or extended(index, keys)
    )
    for some in np.arange(40).reshape(20, 2):
        if change == "remove":
            model.remove(ids=some)
        else:
            model.partial_fit(rows[some], y[some], ids=some + 2_000 * (change == "add"))
    assert 2_000 <= sum(indexed) <= 3 * 2_040  # by ID, by cells and by set of identical rows


def test_leaving_patients_out_of_many_identical_rows_takes_bounded_memory():
    rng = np.random.default_rng(0)
    rows = np.r_[np.zeros((3_000, 3)), rng.normal(size=(3_000, 3)) / 9]
    model = KNeighborsClassifierCV(5, weights="uniform", **FIXED).fit(
        rows, rng.integers(2, size=6_000)
    )
    patients = np.arange(6_000) % 3_000
    model.predict(rows[:1], other_group=(patients, [0]))
    tracemalloc.start()
    try:
        model.predict(rows, other_group=(patients, patients))
        assert tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()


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
    assert tuned.kneighbors([[0]], exclude=[[1]])[1].item() == 0


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"allowed": [True, False]}, "a boolean for each of the 6"),
        ({"allowed": [0.5]}, "must hold row numbers"),
        ({"allowed": [6]}, "names row 6"),
        ({"allowed": [0, 0, 0, 1, 1, 1]}, "flags or row numbers"),
        ({"allowed": [2, -1]}, "fills up a short result"),
        ({"exclude": np.array([[0, 0, 0, 1, 1, 1]])}, "flags or row numbers"),
        ({"exclude": [[False] * 5 + [True]]}, "row numbers of 0 or more"),
        ({"exclude": [[6]]}, "names row 6"),
        ({"same_group": (pd.Series(list("778899")), pd.Series([7]))}, "both be text"),
        ({"same_group": ([2**60] * 6, [2.0**60])}, "too few digits"),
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


A, B = 1_800_000_000_000_000_001, 1_800_000_000_000_000_002


@pytest.mark.parametrize(
    "tenants",
    [
        np.array([A, B, A, B], np.uint64),
        [A, B, float("nan"), B],
        [2**63 + 1, B, -1, B],
        pd.Series([A, B, None, B], dtype="Int64"),
        pd.Series([A, B, None, B], dtype="Int64").astype("category"),
        pl.Series([A, B, None, B]),
        pa.array([A, B, None, B]),
    ],
)
def test_long_groups_stay_distinct(tenants):
    model = NearestNeighbors(n_neighbors=2).fit(X[:4])
    assert model.kneighbors([[0]], same_group=(tenants, [B]))[1].tolist() == [[1, 3]]
    assert model.kneighbors([[0]], other_group=(tenants, [B]))[1].tolist() == [[0, 2]]


@pytest.mark.parametrize("spelling", [pd.Timestamp, np.datetime64, datetime.date.fromisoformat])
def test_dates_are_the_same_groups_in_any_library(spelling):
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 3))
    model = NearestNeighbors(n_neighbors=2).fit(X)
    assert model.kneighbors([[0]], same_group=(days, [spelling("2020-01-02")]))[1].tolist() == [
        [1, 3]
    ]


def test_long_labels_stay_distinct_whatever_their_types():
    model = KNeighborsClassifier(1).fit(X[:2], [A, B])
    model.partial_fit(X[2:4], np.array([B, B + 1], np.uint64))
    assert model.predict(X[:4]).tolist() == [A, B, B, B + 1]


@pytest.mark.parametrize("rows", [pd.Series([0, 0, 0, 0, 1, 1]), [0, 1, -1], np.int64(-1), [-1]])
def test_a_doubtful_choice_of_rows_is_refused(rows):
    model = NearestNeighbors().fit(X)
    with pytest.raises(ValueError, match=r"flags or row numbers|fills up"):
        model.remove(rows)
    assert model.remove(-1).remove([-2]).remove([0, 1])._fit_X.ravel().tolist() == [2, 4]


@pytest.mark.parametrize("weights", ["triangular", "gaussian"])
def test_leaving_one_out_when_every_other_row_is_a_neighbour(weights):
    model, y = KNeighborsRegressor(5, weights=weights), np.arange(6.0)
    rest = clone(model).fit(X[1:] ** 2, y[1:])
    assert model.fit(X**2, y).predict(None)[0] == rest.predict(X[:1])[0]


def test_a_class_with_a_weight_can_lose_its_last_row():
    model = KNeighborsClassifier(1, class_weight={"a": 2}).fit(X, list("aabbcc"))
    assert model.remove([0, 1]).predict([[0]]).tolist() == ["b"]


def test_copies_of_a_model_grow_apart():
    model = KNeighborsRegressor(1).fit(X, X[:, 0]).partial_fit([[10]], [10])
    other = copy.copy(model).partial_fit([[20]], [-1])
    assert model.partial_fit([[20]], [20]).predict([[20]]).item() == 20
    assert other.predict([[20]]).item() == -1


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


def test_writers_take_turns_in_the_order_that_they_asked():
    model, order, threads = NearestNeighbors(), [3, 1, 4, 2], []
    with turns.turn_at(model):
        for value in order:
            threads.append(threading.Thread(target=model.partial_fit, args=([[value]],)))
            threads[-1].start()
            while len(turns._queues[id(model)]) <= len(threads):
                time.sleep(0.001)
    for thread in threads:
        thread.join()
    assert model._fit_X.ravel().tolist() == order


def test_a_change_can_be_interrupted_by_a_save(tmp_path, monkeypatch):
    model, real = NearestNeighbors().fit(X), Searcher.extended

    def as_a_signal_handler_would(*arguments):
        nearkin.save(model.set_params(n_neighbors=2), tmp_path / "m")
        return real(*arguments)

    monkeypatch.setattr(Searcher, "extended", as_a_signal_handler_would)
    assert model.partial_fit(X).n_samples_fit_ == 12
    assert nearkin.load(tmp_path / "m").n_samples_fit_ == 6


@every_model
def test_a_model_is_pickled_while_another_thread_predicts(model):
    rows = np.random.default_rng(0).normal(size=(5_000, 3))
    model, parts = clone(model).fit(rows, (rows[:, 0] > 0) * 1), []

    class SlowDisk:
        def write(self, part):
            parts.append(bytes(part))
            thread = threading.Thread(target=model.explain, args=(rows[:1],))
            thread.start()
            thread.join()

    pickle.dump(model, SlowDisk())
    assert neighbours(pickle.loads(b"".join(parts)), rows[:5]) == neighbours(model, rows[:5])


def test_what_is_out_of_range_follows_the_rows():
    rows = np.c_[np.arange(100.0), np.arange(100.0) % 7]
    model = KNeighborsRegressorCV(1, **FIXED | {"feature_weights": [1, 0]}).fit(rows, rows[:, 0])
    assert model.explain([[5, 500]]).far.item()
    assert not model.partial_fit([[5, 400]], [5]).explain([[5, 500]]).far.item()
    assert model.remove(100).explain([[5, 500]]).far.item()
    assert model.training_rows([-1]).tolist() == [[99, 1]]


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
