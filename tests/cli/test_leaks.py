"""What `train` says of leaks and rare classes, and the decisions that can be made from it."""

import numpy as np
import pandas as pd
import pytest
from shared_data import shared
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

from benchmarks.leak_tables import LEAKS, MORE, fraud, patients, share_index


@pytest.fixture
def random():
    return np.random.default_rng(0)


def causes(result):
    return [(leak["cause"], *leak["columns"]) for leak in result["leaks"]]


@pytest.mark.parametrize("flag", ["", "--id patient_id", "--ignore patient_id"])
def test_subjects_stay_on_one_side(nearkin, write, random, tmp_path, flag):
    table = patients(random, 900)
    files = write(table), tmp_path / "held.csv"
    result = nearkin.json(f"train {{}} --target y {flag} QUICK --predictions {{}}", *files)
    assert causes(result) == [("subjects", "patient_id")]
    assert result["test"]["accuracy"] < 0.8
    assert "--cv random" in result["notes"][0]
    held = table.index.isin(pd.read_csv(files[1]).row)
    assert not set(table.patient_id[held]) & set(table.patient_id[~held])
    known = nearkin.json(f"train {{}} --target y {flag} QUICK --cv random", files[0])
    assert known["test"]["accuracy"] > 0.9
    assert not causes(known)


@pytest.mark.parametrize(
    "flag", ["", "--cv time", "--id date", "--ignore date", "--cv time --ignore date"]
)
def test_the_latest_dates_are_held_out_in_any_order(nearkin, write, random, tmp_path, flag):
    table = share_index(random, 1000).sample(frac=1, random_state=0)
    files = write(table), tmp_path / "held.csv"
    result = nearkin.json(f"train {{}} --target y {flag} QUICK --predictions {{}}", *files)
    assert causes(result) == ([] if "--cv" in flag else [("time", "date")])
    assert sorted(table.index[pd.read_csv(files[1]).row]) == list(range(800, 1000))


@pytest.mark.parametrize("flag", ["", "--ignore step"])
def test_any_ordered_column_can_be_the_time(nearkin, write, random, tmp_path, flag):
    table = share_index(random, 500).drop(columns="date").assign(step=np.arange(500) * 1.5)
    table["noise"] = random.normal(size=500)  # No two rows are then alike.
    files = write(table.sample(frac=1, random_state=0)), tmp_path / "held.csv"
    result = nearkin.json(
        f"train {{}} --target y --time step {flag} QUICK --predictions {{}}", *files
    )
    held = pd.read_csv(files[0]).step[pd.read_csv(files[1]).row]
    assert sorted(held) == table.step[400:].tolist()
    repeated = np.mean(table.y[400:].to_numpy() == table.y[399:-1].to_numpy())
    assert result["baselines"]["last_known"]["accuracy"] == pytest.approx(repeated)
    assert "last known answer" in result["verdict"]
    assert "cannot be the time" in nearkin.error("train {} --target level --time y", files[0])


def test_a_recording_with_no_clock_is_tested_on_its_end(nearkin):
    result = nearkin.json("train {} --target -1 QUICK", shared("data/series/eeg_eye_state.csv.gz"))
    assert causes(result) == [("order",)]
    assert result["test"]["accuracy"] < 0.65


def test_the_queries_of_a_libsvm_file_are_a_key(nearkin, random, tmp_path):
    table, path = patients(random, 900).sample(frac=1, random_state=0), str(tmp_path / "rank.txt")
    dump_svmlight_file(table[list("abcde")], table.y, path, query_id=table.patient_id.tolist())
    result = nearkin.json("train {} --target label QUICK", path)
    assert causes(result) == [("subjects", "qid")]
    assert result["test"]["accuracy"] < 0.8


def test_one_very_long_label_is_refused_by_name(nearkin, write, random):
    y = ["some pasted remark " * 530, *random.choice(["yes", "no"], 19_999)]
    path = write(pd.DataFrame({"x": random.normal(size=20_000), "y": y}))
    assert 'shorten the label "some pasted remark' in nearkin.error("train {} --target y", path)


@pytest.mark.parametrize("flag", ["--time day", "--group site"])
def test_a_split_that_the_user_chose_still_gets_both_scores(nearkin, write, random, flag):
    table = patients(random, 900).assign(
        day=random.normal(size=900), site=random.integers(9, size=900)
    )
    result = nearkin.json(f"train {{}} --target y --ignore day {flag} QUICK", write(table))
    assert [doubt["columns"] for doubt in result["doubts"]] == [["patient_id"]]
    assert 'for known values of "patient_id"' in result["verdict"]


def test_a_subject_is_still_found_once_it_is_ignored(nearkin, write, random):
    table = patients(random, 600, 12).rename(columns={"patient_id": "country"})
    table = table.assign(country=table.country.map("N{}".format)).sample(frac=1, random_state=0)
    result = nearkin.json("train {} --target y --ignore country QUICK", write(table))
    assert causes(result) == [("subjects", "country")]


def test_ratings_keep_their_keys_and_are_scored_on_new_users(nearkin, write, random, tmp_path):
    user, film = random.integers(60, size=3000), random.integers(200, size=3000)
    stars = 3 + random.normal(size=60)[user] + random.normal(size=200)[film]
    table = pd.DataFrame({"userId": user, "movieId": film}).astype(str).map("k{}".format)
    table = table.assign(hour=random.random(3000), y=stars.round(2), ticket=range(3000))
    files = write(table), tmp_path / "held.csv"
    said = nearkin("train {} --target y --predictions {}", *files).stdout
    assert said.count("Not used") == 1
    assert 'Not used: "ticket", it looks like an ID; --keep uses it' in said
    assert "on known values, and" in said
    assert "do not rely" not in said
    held = table.index.isin(pd.read_csv(files[1]).row)
    assert not set(user[held]) & set(user[~held])


def test_a_giveaway_is_named_with_the_score_that_ignoring_it_gets(nearkin, write, random):
    table = patients(random, 600, visits=1).drop(columns="patient_id")
    path = write(table.assign(refund=np.where(table.y, "late", None)))
    result = nearkin.json("train {} --target y QUICK", path)
    without = nearkin.json("train {} --target y QUICK --ignore refund", path)
    assert '"refund"' in result["verdict"]
    assert result["leaks"][0]["honest_score"] == without["test"]["accuracy"]


@pytest.mark.parametrize("name", LEAKS)
def test_real_leaks(nearkin, name):
    path = shared(f"data/more/{name}.csv.gz")
    ((cause, *columns),) = causes(nearkin.json(f"train {{}} --target {MORE[name][0]} QUICK", path))
    assert cause == LEAKS[name][0]
    assert LEAKS[name][1] in columns


def test_a_rare_class_is_judged_by_ranking_and_flagged_by_a_threshold(
    nearkin, write, random, tmp_path
):
    files = write(fraud(random, 4000)), tmp_path / "m", tmp_path / "held.csv"
    result = nearkin.json("train {} --target y --model {} --predictions {}", *files)
    test, held = result["test"], pd.read_csv(files[2])
    assert (test["headline"], test["positive_class"]) == ("roc_auc", "bad")
    assert test["interval"][0] < test["accuracy"] < test["interval"][1]
    assert result["baselines"]["dummy"]["roc_auc"] == 0.5 < test["headline_interval"][0]
    assert "beats" in result["verdict"]
    bad = held.actual == "bad"
    expected = metrics.average_precision_score(bad, held.probability_bad)
    assert test["average_precision"] == pytest.approx(expected)
    assert len(test["thresholds"]) >= 4
    for row in test["thresholds"]:
        flags = held.probability_bad >= row["threshold"]
        assert (row["precision"], row["recall"]) == (bad[flags].mean(), flags[bad].mean())

    new = write(fraud(random, 300), "new.csv")
    decided = nearkin.table("predict {} {} --threshold 0.1 --probabilities", files[1], new)
    assert ((decided.prediction == "bad") == (decided.probability_bad >= 0.1)).all()
    assert decided.prediction.nunique() == 2


def test_balanced_models_meet_balanced_baselines(nearkin, write, random):
    result = nearkin.json("train {} --target y --balanced", write(fraud(random, 4000)))
    assert result["test"]["headline"] == "balanced_accuracy"
    assert result["baselines"]["dummy"]["balanced_accuracy"] == 0.5
    assert result["baselines"]["linear"]["balanced_accuracy"] > 0.6
    assert "not rely" not in result["verdict"]


def test_a_threshold_needs_two_classes(nearkin, classifier, regressor, pets_file):
    for model in (classifier, regressor):
        assert "two classes" in nearkin.error("predict {} {} --threshold 0.2", model, pets_file)


def test_a_perfect_score_does_not_lose_to_another(nearkin, write, random):
    y = np.arange(400) % 2
    table = pd.DataFrame(random.normal(size=(400, 3)) + 10 * y[:, None], columns=list("abc"))
    result = nearkin.json("train {} --target y QUICK", write(table.assign(y=y)))
    assert result["test"]["accuracy"] == result["test"]["interval"][1] == 1
    assert "does better" not in result["verdict"]
    assert not causes(result)


def test_predicting_training_rows_is_noted(nearkin, classifier, pets, new_pets, write):
    assert "trained on" not in nearkin("predict {} {}", classifier, write(new_pets)).stderr
    mixed = write(pd.concat([pets[:7], new_pets]))
    assert "7 of the 47 rows" in nearkin("predict {} {}", classifier, mixed).stderr


def test_comparables_come_with_their_own_columns(nearkin, regressor, pets, new_pets, write):
    shown = nearkin.table("predict {} {} --show height,coat", regressor, write(new_pets))
    comparables = pets.iloc[shown.neighbour2_row]
    assert shown.neighbour2_height.tolist() == comparables.height.tolist()
    assert shown.neighbour2_coat.tolist() == comparables.coat.tolist()


def test_local_fits_are_explained_where_they_show(nearkin, pets_file, tmp_path):
    files = pets_file, tmp_path / "m"
    trained = nearkin("train {} --target kind --weights kriging --model {}", *files)
    assert "Kriging is" in trained.stdout
    assert "may be negative" in nearkin("predict {1} {0} --explain", *files).stderr


def test_predictions_for_a_test_file_carry_its_ids_if_it_has_them(
    nearkin, classifier, new_pets, write, tmp_path
):
    line, path = "evaluate {} {} --predictions {}", tmp_path / "held.csv"
    nearkin(line, classifier, write(new_pets), path)
    held = pd.read_csv(path, dtype=str)
    assert (held.tag.tolist(), held.actual.tolist()) == (list(new_pets.tag), list(new_pets.kind))
    nearkin(line, classifier, write(new_pets.drop(columns="tag")), path)
    assert pd.read_csv(path, dtype=str).equals(held.drop(columns="tag"))


def test_an_ignored_column_may_hold_anything(nearkin, pets, write):
    pets["junk"] = np.where(pets.index % 2, "inf", "1")
    assert (
        "junk"
        in nearkin.json("train {} --target kind --ignore junk QUICK", write(pets))["set_aside"]
    )
