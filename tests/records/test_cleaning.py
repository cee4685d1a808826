"""`outliers` and `fill`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer

import nearkin
from nearkin._records.distance import distance_by_field
from nearkin._records.fields import Choices, choose_fields
from nearkin._records.regression import RIDGE, completed
from nearkin._records.table import read_table


@pytest.fixture
def animals():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    height = rng.normal(20 + 15 * kind, 3)
    return pd.DataFrame(
        {
            "height": height,
            "length": 2 * height + rng.normal(0, 2, 600),
            "weight": height / 3 + rng.normal(0, 0.5, 600),
            "kind": np.array(["cat", "fox", "dog"])[kind],
            "noise": rng.normal(size=600),
        }
    )


def test_odd_rows_come_first_with_the_column_to_blame(animals):
    animals.loc[5, "noise"] = 12
    animals.loc[animals.height.idxmin(), "weight"] = 18  # usual, but not for one so small
    found = nearkin.outliers(animals)
    assert found[["row", "column"]][:2].values.tolist() == [
        [5, "noise"],
        [animals.height.idxmin(), "weight"],
    ]
    assert sorted(found.row) == list(range(600))
    assert found.score.is_monotonic_decreasing


def test_blanks_are_not_odd_and_hide_nothing(animals):
    animals.loc[::3, "weight"] = np.nan
    animals.loc[9] = np.nan
    animals.loc[4, "weight"] = 500
    found = nearkin.outliers(animals)
    assert found[["row", "column"]].values[0].tolist() == [4, "weight"]
    assert 9 not in found.row[:100].tolist()
    assert (found.column[found.weight.isna()] != "weight").all()


def test_odd_rows_that_keep_each_other_company_are_found(animals):
    table = pd.concat([animals, *[animals[:1].assign(noise=9)] * 12], ignore_index=True)
    assert set(nearkin.outliers(table).row[:12]) == set(range(600, 612))


def test_gaps_are_filled_better_than_by_a_plain_imputer(animals):
    hidden = np.random.default_rng(1).random(animals.shape) < 0.15
    holed = animals.mask(hidden)
    filled = nearkin.fill(holed)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(hidden), holed)
    assert (filled.kind == animals.kind)[hidden[:, 3]].mean() > 0.9
    numbers = holed.drop(columns="kind")
    plain = KNNImputer().fit_transform(numbers / numbers.std())[:, 0] * numbers.height.std()
    assert (filled.height - animals.height).std() < 0.8 * (plain - animals.height).std()


def test_types_the_index_and_the_callers_frame_are_kept():
    table = pd.DataFrame(
        {
            0: [1.0, 1.1, 1.2, 9.0, 9.1, 9.2],
            "n": pd.array([2**60 + 1, None, 2**60 + 1, 7, 7, 7], "Int64"),
            "c": pd.Categorical(["a", "a", "a", None, "b", "b"]),
            "b": pd.array([True, True, None, False, False, False], "boolean"),
            "note": ["first one", None, "so so", "fine", "bad", "good"],
        },
        index=[3, 3, 2, 2, 1, 1],
    )
    before = table.copy()
    with pytest.warns(nearkin.TableWarning, match='gaps in "note"'):
        filled = nearkin.fill(table)
    pd.testing.assert_frame_equal(table, before)
    before.iloc[1, 1] = 2**60 + 1
    before.iloc[3, 2] = "b"
    before.iloc[2, 3] = True
    pd.testing.assert_frame_equal(filled, before)


def test_an_array_comes_back_as_one():
    X = np.array([[1, 10], [1.1, 10], [1.2, np.nan], [5, 50], [5.1, 50]], np.float32)
    filled = nearkin.fill(X)
    assert (filled.dtype, filled[2, 1]) == (np.float32, 10)


def test_the_trend_is_a_ridge_regression(animals):
    X = animals[["length", "weight"]]
    fields = choose_fields([read_table(X, str)], Choices(), "fill", str)
    y = animals.height.to_numpy()
    Z = ((X - X.mean()) / X.std(ddof=0)).to_numpy()
    slopes = np.linalg.solve(Z.T @ Z + RIDGE * len(Z) * np.eye(2), Z.T @ y)
    np.testing.assert_allclose(completed(distance_by_field(fields), y)[1], Z @ slopes, atol=1e-8)


def test_long_ids_beside_a_blank_are_not_rounded():
    ids = pd.array([2**62 + 1, None, 2**62 + 2], "Int64")
    table = pd.DataFrame({"id": ids, "x": [1.0, 2.0, 9.0]})
    found = nearkin.outliers(table, column_kinds={"id": "ignore"}).sort_values("row")
    pd.testing.assert_extension_array_equal(found.id.array, ids)
