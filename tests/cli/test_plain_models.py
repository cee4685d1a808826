"""Models that were saved from Python without tuning."""

import numpy as np
import pytest

import nearkin as library

COLUMNS = ["weight", "height"]


@pytest.fixture
def saved(tmp_path):
    def saved(model):
        library.save(model, tmp_path / "m")
        return tmp_path / "m"

    return saved


def test_a_classifier_of_a_frame(nearkin, pets, new_pets, write, saved, tmp_path):
    model = library.KNeighborsClassifier(weights="distance").fit(pets[COLUMNS], pets.kind)
    files, X = (saved(model), write(new_pets)), new_pets[COLUMNS]
    table = nearkin.table("predict {} {} --probabilities --explain", *files)
    assert list(table.prediction) == list(model.predict(X))
    assert np.allclose(table.filter(like="probability"), model.predict_proba(X))
    assert list(table.neighbour1_row) == list(model.kneighbors(X)[1][:, 0])
    assert "unusual" not in table
    result = nearkin.json("evaluate {} {} --target kind --report {}", *files, tmp_path / "r.html")
    assert result["test"]["accuracy"] == model.score(X, new_pets.kind)
    assert "<svg" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert list(nearkin.table("similar {} --row 3", files[0]).row) == list(model.kneighbors()[1][3])


def test_a_regressor_of_an_array(nearkin, pets, new_pets, write, saved):
    model = library.KNeighborsRegressor().fit(pets[COLUMNS].to_numpy(), pets.price)
    expected = model.predict(new_pets[COLUMNS].to_numpy())
    files = saved(model), write(new_pets[COLUMNS])
    assert np.allclose(nearkin.table("predict {} {}", *files).prediction, expected)
    assert "CV estimator" in nearkin.error("predict {} {} --interval 0.9", *files)
    answered = write(new_pets[[*COLUMNS, "price"]], "answered.csv")
    result = nearkin.json("evaluate {} {} --target price", files[0], answered)
    assert result["test"]["mae"] == pytest.approx(abs(expected - new_pets.price).mean())


def test_a_model_that_only_searches(nearkin, pets, new_pets, write, saved):
    model = library.NearestNeighbors().fit(pets[COLUMNS])
    files = saved(model), write(new_pets)
    rows = model.kneighbors(new_pets[COLUMNS])[1]
    assert list(nearkin.table("similar {} {}", *files).row) == list(rows.ravel())
    assert "holds a NearestNeighbors" in nearkin.error("predict {} {}", *files)


def test_several_targets_named_in_a_list(nearkin, pets, write, saved):
    model = library.KNeighborsClassifier(1).fit(pets[COLUMNS], pets[["kind", "coat"]])
    result = nearkin.json("evaluate {} {} --target kind,coat", saved(model), write(pets))
    assert result["test"]["exact_match"] == 1
