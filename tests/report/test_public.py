"""`nearkin.report`, on each kind of model and of X."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import nearkin

QUICK = {"metric": "euclidean", "scaling": "standard", "feature_weights": "none"}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(240, 3)), columns=list("abc"))
    table["coat"] = random.choice(["short", "long"], 240)
    table["ssn"] = [f"SSN-{row:04d}" for row in range(240)]
    table["price"] = np.exp(table.a + 0.3 * random.normal(size=240))
    return table.assign(kind=np.where(table.a + random.normal(size=240) > 0, "cat", "dog"))


def page(model, X, y, folder):
    nearkin.report(model, X, y, folder / "r.html")
    return (folder / "r.html").read_text()


@pytest.mark.filterwarnings("ignore::nearkin.TableWarning")
def test_a_frame_with_unseen_values_and_an_unused_column(table, tmp_path):
    X, y = table[["a", "b", "coat", "ssn"]], table.kind
    model = nearkin.KNeighborsClassifierCV(**QUICK).fit(X[:160], y[:160])
    new = X[160:].replace({"coat": {"long": "curly"}}).iloc[:, ::-1]
    text = page(model, new, y[160:], tmp_path)
    assert f"is right {model.score(new, y[160:]):.1%} of the time" in text
    assert "<b>kind</b>" in text
    assert "curly" in text
    assert "SSN-" not in text


@pytest.mark.parametrize(
    "form", [np.asarray, sp.csr_array, lambda X: pl.DataFrame(X.to_dict("list"))]
)
def test_a_plain_regressor(table, tmp_path, form):
    X, new = (form(part[["a", "b", "c"]]) for part in (table[:160], table[160:]))
    y = table.price.to_numpy()
    model = nearkin.KNeighborsRegressor().fit(X, y[:160])
    rmse = np.sqrt(np.mean((model.predict(new) - y[160:]) ** 2))
    assert f"has an RMSE of {rmse:.4g}" in page(model, new, list(y[160:]), tmp_path)


def test_training_rows_are_pointed_out(table, tmp_path):
    X, y = table[["a", "b", "c"]], (table[["a", "b"]] > 0).add_prefix("high_")
    text = page(nearkin.KNeighborsClassifier().fit(X, y), X, y, tmp_path)
    assert "240 of the 240 test rows" in text
    assert "high_a, high_b" in text


def test_what_cannot_be_reported_is_refused_and_writes_nothing(table, tmp_path):
    X = table[["a", "b"]]
    model = nearkin.KNeighborsRegressor().fit(X, table.price)
    for wrong, y, cause in [
        (nearkin.NearestNeighbors().fit(X), table.price, "a classifier or a regressor"),
        (model, table[["a", "price"]], "2 outputs"),
        (model, table.price[:5], "240"),
    ]:
        with pytest.raises(ValueError, match=cause):
            nearkin.report(wrong, X, y, tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
