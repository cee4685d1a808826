"""The Dask estimators against the local ones, on a real cluster of worker processes."""

import os

import dask.array as da
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import nearkin
import nearkin.dask

RANDOM = np.random.default_rng(0)
# Few distinct points, so that most neighbours tie across shards.
ROWS = RANDOM.integers(0, 3, (240, 4)) * 0.1
QUERIES = RANDOM.integers(0, 5, (37, 4)) * 0.05
LABELS = np.sort(RANDOM.choice(["ant", "bee", "cicada"], len(ROWS)))
TARGETS = RANDOM.normal(size=(len(ROWS), 2))
# Uneven, empty and smaller than k; and more of them than one task merges.
CHUNKS = (0, 100, 1, 0, 3, 60, 2, 30, 7, 5, 11, 21, 0)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", scheduler_port=0, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def sharded(rows=ROWS):
    return da.from_array(rows, (CHUNKS, 3))


def assert_same(got, expected):
    for ours, theirs in zip(da.compute(*got), expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("metric", "k"), [("euclidean", 12), ("euclidean", 240), ("cosine", 1), ("inner_product", 9)]
)
def test_neighbours_match_one_process(client, metric, k):
    options = {"n_neighbors": k, "metric": metric}
    expected = nearkin.NearestNeighbors(**options).fit(ROWS).kneighbors(QUERIES)
    got = nearkin.dask.NearestNeighbors(**options).fit(sharded()).kneighbors(QUERIES)
    assert all(isinstance(part, np.ndarray) for part in got)
    assert_same(got, expected)


def test_dask_queries_give_lazy_answers(client):
    model = nearkin.dask.NearestNeighbors(12).fit(sharded())
    got = model.kneighbors(da.from_array(QUERIES, ((20, 0, 17), 2)), return_distance=False)
    assert isinstance(got, da.Array)
    assert got.shape == (len(QUERIES), 12)
    assert_same([got], nearkin.NearestNeighbors().fit(ROWS).kneighbors(QUERIES, 12)[1:])


def test_training_rows_leave_themselves_out(client):
    got = nearkin.dask.NearestNeighbors(9).fit(sharded()).kneighbors()
    assert_same(got, nearkin.NearestNeighbors(n_neighbors=9).fit(ROWS).kneighbors())


@pytest.mark.parametrize(
    "options", [{}, {"weights": "distance"}, {"weights": "triangular", "tie_break": "nearest"}]
)
def test_classifier_matches_one_process(client, options):
    local = nearkin.KNeighborsClassifier(6, **options).fit(ROWS, LABELS)
    model = nearkin.dask.KNeighborsClassifier(6, **options)
    model.fit(sharded(), da.from_array(LABELS, 70))
    assert_array_equal(model.classes_, local.classes_)
    assert_same(
        [model.predict(QUERIES), model.predict_proba(QUERIES)],
        [local.predict(QUERIES), local.predict_proba(QUERIES)],
    )


def test_classifier_with_several_outputs(client):
    y = np.c_[TARGETS[:, 0] > 0, np.arange(len(ROWS)) // 50]
    local = nearkin.KNeighborsClassifier().fit(ROWS, y)
    model = nearkin.dask.KNeighborsClassifier().fit(sharded(), y)
    assert_same(
        [model.predict(QUERIES), *model.predict_proba(QUERIES)],
        [local.predict(QUERIES), *local.predict_proba(QUERIES)],
    )


@pytest.mark.parametrize("y", [TARGETS, TARGETS[:, 0]])
def test_regressor_matches_one_process(client, y):
    local = nearkin.KNeighborsRegressor(8, weights="gaussian").fit(ROWS, y)
    model = clone(nearkin.dask.KNeighborsRegressor(8, weights="gaussian"))
    model.fit(sharded(), da.from_array(y, 33))
    assert_same([model.predict(QUERIES)], [local.predict(QUERIES)])
    assert model.score(da.from_array(ROWS), da.from_array(y)) == local.score(ROWS, y)


def test_chunks_of_unknown_size(client):
    rows, kept = sharded().rechunk({1: -1}), ROWS[:, 0] > 0
    got = nearkin.dask.NearestNeighbors().fit(rows[rows[:, 0] > 0]).kneighbors(QUERIES)
    assert_same(got, nearkin.NearestNeighbors().fit(ROWS[kept]).kneighbors(QUERIES))


def test_data_frames_keep_their_column_order(client):
    import dask.dataframe as dd

    frame = pd.DataFrame(ROWS, columns=list("abcd")).assign(label=TARGETS[:, 0] > 0)
    table = dd.from_pandas(frame, npartitions=3)
    model = nearkin.dask.KNeighborsClassifier().fit(table[list("abcd")], table["label"])
    expected = nearkin.KNeighborsClassifier().fit(ROWS, frame["label"]).predict(ROWS)
    assert_array_equal(model.predict(frame[list("abcd")]), expected)
    with pytest.raises(ValueError, match="columns seen in fit"):
        model.predict(frame[list("dcba")])


def test_bad_input_names_its_cause(client):
    model = nearkin.dask.KNeighborsRegressor()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(sharded(np.where(ROWS > 0.1, np.nan, ROWS)), TARGETS)
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)
    with pytest.raises(ValueError, match="240 rows, but y has 5"):
        model.fit(sharded(), TARGETS[:5])
    with pytest.raises(ValueError, match="empty"):
        model.fit(sharded()[:0], TARGETS[:0])
    model.fit(sharded(), TARGETS)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(QUERIES[:, :3])
    with pytest.raises(ValueError, match="from 1 to 240"):
        model.kneighbors(QUERIES, 241)


def test_no_training_shard_passes_through_the_client(client):
    def bytes_leaving_the_workers(job):
        client.run(lambda dask_worker: dask_worker.transfer_outgoing_log.clear())
        job()
        logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
        sent = [entry for log in logs.values() for entry in log]
        return sum(entry["total"] for entry in sent if entry["who"] not in logs)

    def fit_and_predict():
        model = nearkin.dask.KNeighborsClassifier().fit(rows, rows[:, 0] > 0)
        return model.predict(np.zeros((100, 50)))

    rows = da.random.default_rng(0).normal(size=(40_000, 50), chunks=(10_000, 50))
    assert bytes_leaving_the_workers(rows.compute) >= rows.nbytes
    assert 0 < bytes_leaving_the_workers(fit_and_predict) < rows.nbytes / 1000


def test_a_worker_killed_mid_query_changes_nothing(client, tmp_path):
    mark = tmp_path / "killed"

    def distance_that_kills_once(a, b):
        if a[0] < 0 or b[0] < 0:
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return np.abs(a - b).sum()

    queries = np.vstack([QUERIES[:5], [[-1, 0, 0, 0]]])
    model = nearkin.dask.KNeighborsRegressor(7, metric=distance_that_kills_once)
    model.fit(sharded(), TARGETS)
    workers_before = set(client.nthreads())
    assert not mark.exists()
    got = [*model.kneighbors(queries), model.predict(queries)]

    assert mark.exists()
    assert workers_before - set(client.nthreads())
    local = nearkin.KNeighborsRegressor(7, metric=distance_that_kills_once).fit(ROWS, TARGETS)
    assert_same(got, [*local.kneighbors(queries), local.predict(queries)])
