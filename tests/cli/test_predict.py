import numpy as np
import pandas as pd
import pytest

import nearkin as library


def test_predictions_are_the_models_in_order_and_spelled_as_given(
    nearkin, classifier, new_pets, write
):
    lines = nearkin("predict {} {}", classifier, write(new_pets)).stdout.splitlines()
    assert lines == ["prediction", *library.load(classifier).predict(new_pets)]
    assert "007" in lines


def test_columns_match_whatever_their_order_case_or_padding(nearkin, classifier, new_pets, write):
    expected = nearkin("predict {} {} --explain", classifier, write(new_pets)).stdout
    changed = new_pets[["coat", "weight", "height"]].assign(extra="x")
    changed.columns = [f" {name.upper()} " for name in changed]
    for path in (
        write(changed, "a.csv", sep=";", decimal=",", encoding="utf-16"),
        write(new_pets, "b.csv", header=False),
        write(new_pets.drop(columns="kind"), "c.csv", header=False),
    ):
        assert nearkin("predict {} {} --explain", classifier, path).stdout == expected


def test_a_missing_column_is_named(nearkin, classifier, new_pets, write):
    path = write(new_pets.drop(columns="weight"))
    assert '"weight"' in nearkin.error("predict {} {}", classifier, path)


def test_ids_and_probabilities(nearkin, classifier, new_pets, write):
    new_pets["tag"] = [f"{row:03d}" for row in range(40)]
    line = "predict {} {} --id TAG --probabilities"
    table = nearkin.table(line, classifier, write(new_pets), dtype={"tag": str})
    assert list(table)[:3] == ["tag", "prediction", "probability_007"]
    assert table.tag.tolist() == new_pets.tag.tolist()
    np.testing.assert_allclose(table.iloc[:, 2:], library.load(classifier).predict_proba(new_pets))


def test_intervals(nearkin, regressor, new_pets, write):
    table = nearkin.table("predict {} {} --interval 0.8", regressor, write(new_pets))
    expected = library.load(regressor).predict_interval(new_pets, 0.8)
    np.testing.assert_allclose(table[["lower", "upper"]], expected)


def test_an_explanation_adds_up_to_the_prediction(nearkin, regressor, pets, new_pets, write):
    table = nearkin.table("predict {} {} --neighbours 5", regressor, write(new_pets))
    rows, prices, shares = (table.filter(regex=f"_{end}$") for end in ("row", "price", "share"))
    np.testing.assert_array_equal(prices, pets.price.to_numpy()[rows])
    np.testing.assert_allclose((prices.to_numpy() * shares).sum(axis=1), table.prediction)


def test_rows_unlike_the_training_data_are_pointed_out(nearkin, classifier, new_pets, write):
    new_pets.loc[17, "height"] = 4000
    result = nearkin("predict {} {} --unusual", classifier, write(new_pets))
    assert "1 of 40 (17," in result.stderr
    assert result.stdout.splitlines()[1 + 17].endswith(",true")


def test_unseen_categories_are_pointed_out(nearkin, classifier, new_pets, write):
    assert "coat" not in nearkin("predict {} {}", classifier, write(new_pets)).stderr
    new_pets.loc[3, "coat"] = "curly"
    assert '"curly"' in nearkin("predict {} {}", classifier, write(new_pets)).stderr


@pytest.fixture
def long_file(new_pets, write):
    """A file of several batches."""
    rows = np.random.default_rng(0).integers(0, 40, 300_000)
    return rows, write(new_pets.iloc[rows].assign(tag=np.arange(len(rows))), "long.csv")


def test_a_long_file_keeps_its_order(nearkin, regressor, new_pets, long_file, tmp_path):
    rows, path = long_file
    nearkin("predict {} {} --id tag -o {}", regressor, path, tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_array_equal(table.tag.astype(int), np.arange(len(rows)))
    np.testing.assert_array_equal(table.prediction, library.load(regressor).predict(new_pets)[rows])


def test_a_late_error_leaves_the_old_output_whole(nearkin, regressor, long_file, tmp_path):
    _, path = long_file
    with open(path, "a") as file:
        file.write("1,tall,3,long,1,cat\n" + "1,2,3,long,1,cat\n" * 50)
    (tmp_path / "out.csv").write_text("old")
    message = nearkin.error("predict {} {} -o {}", regressor, path, tmp_path / "out.csv")
    assert '"height"' in message
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["long.csv", "out.csv"]


def test_a_model_saved_from_python(nearkin, pets, new_pets, write, tmp_path):
    model = library.KNeighborsClassifierCV(5).fit(pets[["height", "coat"]], pets.kind)
    library.save(model, tmp_path / "m")
    files = tmp_path / "m", write(new_pets)
    assert nearkin("predict {} {}", *files).stdout.split()[1:] == list(model.predict(new_pets))
    result = nearkin.json("evaluate {} {} --target kind", *files)
    assert result["test"]["accuracy"] == model.score(new_pets, new_pets.kind)


def test_a_word_for_missing_that_the_model_knows_is_a_value(nearkin, write, tmp_path):
    rows = pd.DataFrame({"land": ["NA", "?", "Peru", None] * 10, "x": np.arange(40) / 1e3})
    rows["y"] = ["N/A", "b", "c", "d"] * 10
    settings = {"scaling": "none", "feature_weights": "none"}
    model = library.KNeighborsClassifierCV(3, **settings).fit(rows[["land", "x"]], rows.y)
    library.save(model, tmp_path / "m")
    files = tmp_path / "m", write(rows)
    assert nearkin("predict {} {}", *files).stdout.split()[1:] == list(rows.y)
    result = nearkin("evaluate {} {} --target y", *files)
    assert "On 40 test rows the model is right 100.0%" in result.stdout


def test_a_lone_vector_is_one_row(nearkin, tmp_path):
    library.save(library.KNeighborsClassifier(1).fit(np.eye(3), list("abc")), tmp_path / "m")
    np.save(tmp_path / "query.npy", [0, 1, 0])
    result = nearkin("predict {} {}", tmp_path / "m", tmp_path / "query.npy")
    assert result.stdout.split() == ["prediction", "b"]
