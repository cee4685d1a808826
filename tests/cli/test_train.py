import numpy as np
import pandas as pd
import pytest
from PIL import Image
from shared_data import shared
from sklearn.datasets import load_digits

import nearkin as library


def test_defaults_hold_out_tune_and_save_a_model_of_all_rows(nearkin, pets_file, tmp_path):
    result = nearkin.json("train {} --target kind --model {}", pets_file, tmp_path / "m")
    assert (result["task"], result["rows"], result["duplicate_rows"]) == ("classification", 150, 0)
    low, high = result["test"]["interval"]
    assert 0.8 < low < result["test"]["accuracy"] <= high
    assert np.sum(result["test"]["confusion"]) == result["test"]["rows"] == 30
    assert (
        result["baselines"]["dummy"]["accuracy"] < 0.5 < result["baselines"]["linear"]["accuracy"]
    )
    model = library.load(tmp_path / "m")
    assert model.n_samples_fit_ == 150
    assert model.best_params_ == result["params"]


def test_a_numeric_target_is_a_regression(nearkin, pets_file):
    result = nearkin.json("train {} --target PRICE QUICK", pets_file)
    assert result["task"] == "regression"
    assert result["test"]["rmse"] == pytest.approx(result["test"]["mse"] ** 0.5)
    assert result["test"]["rmse"] < result["baselines"]["dummy"]["rmse"] / 3


def test_fixed_settings_are_used(nearkin, pets_file):
    line = "train {} --target kind -k 7 --p 3 --weights distance --scaling minmax --cv 3"
    params = nearkin.json(line, pets_file)["params"]
    expected = {"n_neighbors": 7, "metric": "minkowski", "weights": "distance", "scaling": "minmax"}
    assert expected.items() <= params.items()


def test_repeated_rows_with_random_labels_score_at_chance_and_the_leak_is_measured(nearkin, write):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    table["y"] = rng.choice(["yes", "no"], 300)
    result = nearkin.json("train {} --target y", write(pd.concat([table] * 4)))
    assert result["duplicate_rows"] == 900
    assert result["test"]["accuracy"] < 0.7
    assert result["leak"]["naive_score"] > 0.95 > 0.7 > result["leak"]["honest_score"]
    assert result["verdict"].endswith("do not rely on this model.")


def test_groups_stay_on_one_side(nearkin, write):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(150), 4)
    table = pd.DataFrame(rng.normal(size=(150, 3))[patient], columns=list("abc"))
    table += rng.normal(0, 0.001, table.shape)
    path = write(table.assign(patient=patient, y=rng.choice(["yes", "no"], 150)[patient]))
    grouped = nearkin.json("train {} --target y --group patient -k 1", path)
    ungrouped = nearkin.json("train {} --target y --ignore patient -k 1 --cv random", path)
    assert grouped["test"]["accuracy"] < 0.75 < 0.9 < ungrouped["test"]["accuracy"]


def test_rows_in_time_order_are_tested_on_the_last(nearkin, write):
    step = np.arange(100)
    path = write(pd.DataFrame({"t": step**1.1, "y": np.where(step < 80, step % 2, 5.5)}))
    result = nearkin.json("train {} --target y --task regression --cv time QUICK", path)
    assert result["baselines"]["dummy"]["rmse"] == pytest.approx(5.0)


def test_a_test_file_scores_as_evaluate_does(nearkin, pets_file, new_pets, write, tmp_path):
    files = pets_file, write(new_pets), tmp_path / "m"
    trained = nearkin.json("train {} --target kind QUICK --test {} --model {}", *files)
    evaluated = nearkin.json("evaluate {2} {1}", *files)
    assert trained["test"] == evaluated["test"]
    assert trained["baselines"] == evaluated["baselines"]
    assert trained["test"]["rows"] == 40


def test_evaluating_on_the_training_rows_is_pointed_out(nearkin, classifier, pets_file):
    assert "150 of the 150 test rows" in nearkin("evaluate {} {}", classifier, pets_file).stderr


def test_test_labels_that_are_spelled_otherwise(nearkin, classifier, new_pets, write):
    clean = nearkin.json("evaluate {} {}", classifier, write(new_pets))
    dotted = nearkin.json(
        "evaluate {} {}", classifier, write(new_pets.assign(kind=new_pets.kind + "."))
    )
    assert dotted["test"] == clean["test"]
    assert any('"cat."' in note for note in dotted["notes"])
    new_pets.loc[:9, "kind"] = "fox"
    partly = nearkin.json("evaluate {} {}", classifier, write(new_pets))
    assert partly["test"]["accuracy"] == 0.75
    assert any('never saw "fox"' in note for note in partly["notes"])
    assert '"cat"' in nearkin.error(
        "evaluate {} {}", classifier, write(new_pets.assign(kind="fox"))
    )


def test_rows_without_a_target_are_counted_and_keep_their_numbers(nearkin, pets, write, tmp_path):
    pets.loc[:2, "kind"] = None
    result = nearkin("train {} --target kind QUICK --model {}", write(pets), tmp_path / "m")
    assert "Left out 3 rows" in result.stderr
    explained = nearkin.table("predict {} {} --explain", tmp_path / "m", write(pets[3:]))
    assert explained.neighbour1_row.tolist() == list(range(3, 150))


def test_several_targets(nearkin, pets, write, tmp_path):
    table = pets[["height", "weight"]].assign(
        tall=(pets.height > 28) * 1, big=(pets.weight > 13) * 1
    )
    files = write(table), tmp_path / "m"
    result = nearkin.json("train {} --target -2..-1 QUICK --model {}", *files)
    assert result["task"] == "multilabel"
    assert [label["label"] for label in result["test"]["classes"]] == ["tall", "big"]
    predicted = nearkin.table("predict {1} {0} --probabilities", *files)
    assert (predicted.prediction_tall == table.tall).mean() > 0.95
    assert ((predicted.probability_big_1 > 0.5) == predicted.prediction_big).all()


def test_arrays_with_labels_in_a_file_or_a_column(nearkin, pets, write, tmp_path):
    X, y = pets[["height", "weight"]].to_numpy(), (pets.kind == "dog").to_numpy(int)
    for name, array in {"X": X, "y": y, "Xy": np.column_stack([X, y])}.items():
        np.save(tmp_path / name, array)
    for answers in ("{0}/X.npy --labels {0}/y.npy", "{0}/Xy.npy --target -1"):
        nearkin(f"train {answers} QUICK --model {{0}}/m", tmp_path)
        assert nearkin.json(f"evaluate {{0}}/m {answers}", tmp_path)["test"]["accuracy"] == 1
        for queries in (tmp_path / "X.npy", write(pd.DataFrame(X), header=False)):
            predicted = nearkin.table("predict {} {}", tmp_path / "m", queries)
            assert predicted.prediction.tolist() == y.tolist()


def test_a_folder_of_images(nearkin, tmp_path):
    rng = np.random.default_rng(0)
    for label, level in {"dark": 0, "light": 150}.items():
        (tmp_path / "pictures" / label).mkdir(parents=True)
        for number in range(12):
            pixels = rng.integers(level, level + 100, (6, 5), np.uint8)
            Image.fromarray(pixels).save(tmp_path / "pictures" / label / f"{number}.png")
    result = nearkin("train {0}/pictures QUICK --model {0}/m", tmp_path)
    assert "24 rows, 6 x 5 images" in result.stdout
    predicted = nearkin.table("predict {0}/m {0}/pictures", tmp_path)
    assert predicted.prediction.tolist() == [file.split("/")[0] for file in predicted.file]


def test_a_table_of_pixels_keeps_its_blank_ones(nearkin, write, tmp_path):
    digits = load_digits(n_class=2, as_frame=True).frame[:60]
    line = "train {} --target target --image-shape 8x8 QUICK --model {}"
    assert "8 x 8 images" in nearkin(line, write(digits), tmp_path / "m").stdout
    assert library.load(tmp_path / "m").training_rows().shape == (60, 64)
    predicted = nearkin.table("predict {} {}", tmp_path / "m", write(digits.iloc[:, ::-1]))
    assert predicted.prediction.tolist() == digits.target.tolist()


def test_stand_ins_are_remembered_by_the_model(nearkin, pets, write, tmp_path):
    pets.loc[::7, "weight"] = -999
    assert "weight=-999" in nearkin("train {} --target kind QUICK", write(pets)).stderr
    nearkin("train {} --target kind --missing 3=-999 QUICK --model {}", write(pets), tmp_path / "m")
    marked = nearkin("predict {} {} --explain", tmp_path / "m", write(pets[pets.columns[::-1]]))
    blank = nearkin("predict {} {} --explain", tmp_path / "m", write(pets.replace(-999, None)))
    assert marked.stdout == blank.stdout


def test_the_demo_reads_digits_and_writes_a_report(nearkin, tmp_path):
    result = nearkin("demo --report {}", tmp_path / "r.html")
    assert float(result.stdout.split("is right ")[1].split("%")[0]) > 96
    assert "handwritten digits" in (tmp_path / "r.html").read_text()


def test_diabetes_gets_an_honest_score(nearkin):
    result = nearkin.json("train {} --target Outcome", shared("data/diabetes_2000.csv"))
    assert result["duplicate_rows"] == 1256
    assert result["params"]["n_neighbors"] >= 5
    assert 0.68 < result["test"]["accuracy"] < 0.83
    assert result["leak"]["naive_score"] > 0.95


def test_a_table_of_two_yes_or_no_columns(nearkin, write, tmp_path):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 150))
    path = write(pd.DataFrame({"a": a, "b": np.array(["no", "yes"])[b], "y": a ^ b}))
    result = nearkin.json("train {} --target y --model {}", path, tmp_path / "m")
    assert result["test"]["accuracy"] == 1
    assert any("--duplicates together" in note for note in result["notes"])
    assert list(nearkin.table("predict {} {}", tmp_path / "m", path).prediction) == list(a ^ b)
    assert len(nearkin.table("similar {} --row 0 -k 10", tmp_path / "m")) == 10
    assert "different rows" in nearkin.error("train {} --target y --duplicates together", path)
