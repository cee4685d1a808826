import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearkin._tables import SCALINGS, duplicate_groups, fit_encoder, fit_features, fit_schema


@pytest.mark.parametrize(("name", "peer"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_scalings_equal_scikit_learns(name, peer):
    rows, queries = np.random.default_rng(0).lognormal(size=(2, 50, 4)).round(1)
    rows[:, 0], rows[:, 1] = 3, rows[:, 1] > 1
    expected = peer().fit(rows).transform(queries)
    np.testing.assert_allclose(fit_encoder(rows, name).encode(queries), expected, atol=1e-12)
    sparse = fit_encoder(sp.csr_array(rows), name).encode(sp.csr_array(queries))
    np.testing.assert_allclose(pdist(sparse.toarray()[:, 1:]), pdist(expected[:, 1:]))


@pytest.mark.parametrize("scaling", SCALINGS[1:])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scalings_keep_order_and_ignore_units(scaling, unit):
    rows = np.sort(np.random.default_rng(0).lognormal(size=(300, 1)), axis=0)
    signal = np.where(rows > np.median(rows), 1.0, -1.0)
    columns = fit_schema(rows)[0].columns
    plain, scaled = (
        fit_features(x, columns, scaling, signal).apply(x) for x in (rows, rows * unit)
    )
    assert (np.diff(plain[:, 0]) > 0).all()
    np.testing.assert_allclose(scaled, plain, atol=1e-9)


def test_supervised_scaling_stretches_a_threshold():
    rows = np.linspace(0, 1, 2000)[:, None]
    features = fit_features(rows, fit_schema(rows)[0].columns, "supervised", np.sign(rows - 0.5))
    steps = np.diff(features.apply(np.array([[0.1], [0.2], [0.45], [0.55]]))[:, 0])
    assert steps[2] > 5 * steps[0]


@pytest.mark.filterwarnings("ignore:.*not been seen")
def test_missing_values_and_unseen_categories_are_finite_and_neutral():
    encoder = fit_encoder(pd.DataFrame({"x": [1, 2, 9, None], "c": list("abca")}), "none")
    encoded = encoder.encode(pd.DataFrame({"x": [None, 5], "c": ["new", " b "]}))
    np.testing.assert_array_equal(encoded, [[2, 1, 0, 0, 0], [5, 0, 0, 1, 0]])


def test_late_evening_lies_near_early_morning():
    encoder = fit_encoder(pd.DataFrame({"t": pd.date_range("2024-01-01", periods=200, freq="h")}))
    times = pd.to_datetime(["2024-01-03 23:00", "2024-01-05 01:00", "2024-01-04 12:00"])
    to_morning, to_noon, _ = pdist(encoder.encode(pd.DataFrame({"t": times})))
    assert to_morning < to_noon


def test_unscaled_arrays_are_not_copied():
    images = np.zeros((5, 4), np.uint8)
    assert fit_encoder(images, "none").encode(images) is images


def test_duplicates_equal_a_dictionary_count():
    rows = np.random.default_rng(0).choice([0.0, -0.0, 1.0, np.nan, -np.nan], (20_000, 5))
    seen = {}
    expected = [seen.setdefault(tuple(row), len(seen)) for row in np.nan_to_num(rows, nan=7)]
    np.testing.assert_array_equal(duplicate_groups(rows), expected)
    sparse = sp.csr_array(np.nan_to_num(rows, nan=7))
    np.testing.assert_array_equal(duplicate_groups(sparse), expected)


def test_an_id_does_not_hide_a_duplicate():
    frame = pd.DataFrame({"id": range(60), "x": np.arange(60) % 30 / 7})
    assert duplicate_groups(frame).max() == 29
    assert duplicate_groups(frame, all_columns=True).max() == 59


@pytest.mark.parametrize("is_guided", [False, True])
def test_rare_categories_stay_distinct(is_guided):
    schema, cells = fit_schema(pd.DataFrame({"brand": [f"b{n % 200}" for n in range(1000)]}))
    signal = np.random.default_rng(0).normal(size=(1000, 1)) if is_guided else None
    points = fit_features(cells, schema.columns, "standard", signal).apply(cells[:200])
    assert pdist(points).min() > (0 if is_guided else 0.7)


def test_many_categories_are_encoded_in_bounded_memory():
    codes = np.random.default_rng(0).integers(50, size=(4000, 40))
    encoder = fit_encoder(pd.DataFrame(codes).astype("category")[:500])
    tracemalloc.start()
    size = encoder.features.apply(codes.astype(float)).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * size
