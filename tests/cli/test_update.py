import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsRegressor, load, save
from nearkin._persist import archive, locked


@pytest.fixture
def model(classifier, tmp_path):
    return shutil.copy(classifier, tmp_path / "m.nearkin")


def test_added_rows_are_scored_and_then_found_by_their_ids(nearkin, model, new_pets, write):
    accuracy = nearkin.json("evaluate {} {}", model, write(new_pets))["test"]["accuracy"]
    said = nearkin("update {} --add {}", model, write(new_pets)).stdout
    assert "added 40, which leaves 190 rows" in said
    assert f"was {accuracy:.1%}" in said
    assert "in training" in said
    assert "Train again" not in said
    found = nearkin.table("similar {} {} -k 1", model, write(new_pets), dtype=str)
    assert found.tag.tolist() == new_pets.tag.tolist()
    assert found.row.tolist() == list(map(str, range(150, 190)))
    again = nearkin("update {} --add {} --append", model, write(new_pets)).stdout
    assert "leaves 230 rows" in again
    assert "already had 40 rows" in again


def test_the_command_gives_what_python_gives(nearkin, regressor, new_pets, write, tmp_path):
    path, expected = shutil.copy(regressor, tmp_path / "m"), load(regressor)
    nearkin("update {} --remove row=3 --remove row=70 --add {}", path, write(new_pets[:30]))
    expected.remove([3, 70]).partial_fit(new_pets[:30], new_pets.price[:30])
    assert_array_equal(load(path).predict(new_pets), expected.predict(new_pets))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda pets: pets.assign(kind=pets.kind[::-1].values), "score clearly worse"),
        (lambda pets: pets.assign(weight=pets.weight * 1000), "100% of them are unlike"),
        (lambda pets: pets.loc[pets.index.repeat(4)].assign(tag=range(900, 1060)), "outnumber"),
    ],
)
def test_it_says_when_to_train_again(nearkin, model, new_pets, write, change, reason):
    assert reason in nearkin("update {} --add {}", model, write(change(new_pets))).stdout


@pytest.mark.parametrize("flags", ["", "--replace", "--remove tag=00003"])
def test_running_an_update_twice_changes_nothing(nearkin, model, pets, new_pets, write, flags):
    corrected = pets[3:4].assign(height=99.5) if flags else pets[3:4]
    data = write(pd.concat([new_pets, pets[:2], corrected, new_pets[:1]]))
    first = nearkin("update {} --add {} " + flags, model, data).stdout
    assert f"Removed {int(bool(flags))} and added {40 + bool(flags)}, which leaves 190" in first
    assert f"Skipped {4 - bool(flags)} rows" in first
    before = model.read_bytes(), model.stat().st_ino
    assert "Nothing to change" in nearkin("update {} --add {} " + flags, model, data).stdout
    assert (model.read_bytes(), model.stat().st_ino) == before
    loaded = load(model)
    heights = dict(zip(loaded.ids_, loaded.training_rows()["height"].to_pylist(), strict=True))
    assert len(heights) == 190
    assert heights["00003"] == corrected.height.item()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda pets: pets[:5].assign(height=1), "5 rows with other values, such as tag='00000'"),
        (
            lambda pets: pets[:5].assign(kind=pets.kind[:5].map({"cat": "dog"}).fillna("cat")),
            "5 rows",
        ),
        (lambda pets: pets[:2].assign(tag="new"), "tag='new' more than once"),
        (lambda pets: pets[:4].assign(tag=list("abcd"), kind=[0, 1, 0, 1]), "--new-classes"),
        (lambda pets: pets[:2].assign(tag=list("ab"), kind=["cat", "yeti"]), 'have "yeti"'),
    ],
)
def test_rows_that_contradict_the_model_are_refused(nearkin, model, pets, write, change, cause):
    before = model.read_bytes()
    assert cause in nearkin.error("update {} --add {}", model, write(change(pets)))
    assert model.read_bytes() == before


def test_a_model_without_ids_knows_a_file_that_it_has_taken(nearkin, regressor, new_pets, write):
    model = shutil.copy(regressor, write(new_pets).with_name("m"))
    months = write(new_pets[:20], "a.csv"), write(new_pets[20:], "b.csv")
    for month in (*months, *months):
        nearkin("update {} --add {}", model, month)
    assert load(model).n_samples_fit_ == 190
    nearkin("update {} --add {} --append", model, months[0])
    nearkin("update {} --add {}", model, write(new_pets[::-1]))
    assert load(model).n_samples_fit_ == 250


def test_a_correction_without_ids_can_be_run_again(nearkin, regressor, pets, write):
    corrected = pets[pets.coat == "long"].copy()
    corrected.loc[corrected.index[3], "coat"] = "short"
    data = write(corrected)
    model = shutil.copy(regressor, data.with_name("m"))
    assert "--id" in nearkin.error("update {} --add {} --replace", model, data)
    nearkin("update {} --remove coat=long --add {}", model, data)
    assert "Nothing to" in nearkin("update {} --remove coat=long --add {}", model, data).stdout
    assert load(model).n_samples_fit_ == 150


def test_a_model_of_single_precision_knows_its_rows(nearkin, pets, write, tmp_path):
    table = pets.assign(target=pets.price, id=pets.index)
    X, y = table[["height", "weight"]].astype("f4"), table.target.astype("f4")
    save(KNeighborsRegressor().fit(X, y, ids=table.id), tmp_path / "m")
    assert (
        "Skipped 5 rows" in nearkin("update {} --add {}", tmp_path / "m", write(table[:5])).stdout
    )


def test_ids_that_name_subjects_may_repeat(nearkin, pets, new_pets, write, tmp_path):
    model, pets = tmp_path / "m", pets.assign(owner=pets.index // 3, town=pets.index % 2)
    nearkin(
        "train {} --target kind --id owner,town --ignore tag QUICK --model {}", write(pets), model
    )
    visits = write(new_pets[:4].assign(owner=[0, 0, 777, 777], town=0))
    assert "2 rows with other values" in nearkin.error("update {} --add {}", model, visits)
    assert "Removed 2 and added 4" in nearkin("update {} --add {} --replace", model, visits).stdout
    assert "Nothing to change" in nearkin("update {} --add {}", model, visits).stdout
    one_visit = write(pets[3:4], "one.csv")
    assert "Nothing to" in nearkin("update {} --add {} --replace", model, one_visit).stdout
    assert load(model).remove(ids=[("777", "0")]).ids_[-2:].tolist() == [["0", "0"]] * 2


def test_ids_from_python_are_matched_as_numbers(nearkin, write, tmp_path):
    table = pd.DataFrame({"account": 9 * 10**17 + np.arange(9), "x": np.arange(9.0), "target": 1.5})
    save(KNeighborsRegressor(1).fit(table[["x"]], table.target, ids=table.account), tmp_path / "m")
    data = write(table[:2].assign(target=[1.5, 7]))
    nearkin(
        "update {} --add {} --replace --remove account={}", tmp_path / "m", data, table.account[2]
    )
    model = load(tmp_path / "m")
    assert (model.ids_ - 9 * 10**17).tolist() == [0, 3, 4, 5, 6, 7, 8, 1]
    assert model.predict(table[["x"]][:2]).tolist() == [1.5, 7]


def test_a_number_that_a_float_cannot_hold_matches_nothing_else(nearkin, pets, write, tmp_path):
    data = write(pets.assign(account=9 * 10**17 + pets.index % 3 * 10**6))
    nearkin("train {} --target kind --ignore tag QUICK --model {}", data, tmp_path / "m")
    assert "digits" in nearkin.error(
        "update {} --remove account={}", tmp_path / "m", 9 * 10**17 + 1
    )
    assert "digits" in nearkin.error("similar {} --row 0 --same account", tmp_path / "m")


def test_a_dry_run_and_another_output_leave_the_model_alone(nearkin, model, tmp_path):
    before = model.read_bytes()
    said = nearkin("update {} --remove row=0 --dry-run -o {}", model, tmp_path / "new").stdout
    assert "Would remove 1 and add 0, which leaves 149" in said
    assert list(tmp_path.iterdir()) == [model]
    nearkin("update {} --remove row=0 -o {}", model, tmp_path / "new")
    assert model.read_bytes() == before
    assert load(tmp_path / "new").n_samples_fit_ == 149


def test_a_row_number_is_never_given_again(nearkin, model, new_pets, write):
    nearkin("update {} --remove row=149", model)
    nearkin("update {} --add {}", model, write(new_pets[:1]))
    assert 'no row has "149"' in nearkin.error("update {} --remove row=149", model)
    assert nearkin.table("similar {} {} -k 1", model, write(new_pets[:1])).row.item() == 150


def test_describe_tells_what_a_model_holds(nearkin, model, pets):
    nearkin("update {} --remove kind=dog", model)
    counts = pets.kind[pets.kind != "dog"].value_counts().to_dict()
    about = nearkin.json("describe {}", model)
    assert (about["rows"], about["ids"]) == (sum(counts.values()), ["tag"])
    assert about["targets"] == [{"name": "kind", "classes": counts, "span": None}]
    assert [column["name"] for column in about["columns"]] == ["height", "weight", "coat"]
    said = nearkin("describe {}", model).stdout
    assert f"cat ({counts['cat']})" in said
    assert "In training, its accuracy was" in said


def test_the_other_rows_keep_their_numbers_and_values(nearkin, model, pets):
    nearkin("update {} --remove coat=long --remove kind=cat --remove kind=007", model)
    kept = pets[(pets.coat != "long") | (pets.kind == "dog")]
    nearkin("update {} --remove coat=long", model)
    kept = kept[kept.coat != "long"]
    found = nearkin.table("similar {} --all -k 1", model, dtype={"tag": str, "query_tag": str})
    assert found["query"].tolist() == kept.index.tolist()
    assert found.query_tag.tolist() == kept.tag.tolist()
    assert (
        found[["tag", "coat"]].values.tolist()
        == pets.loc[found.row, ["tag", "coat"]].values.tolist()
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "Give --add"),
        ("--remove tag", "COL=VALUE"),
        ("--remove price=3", 'no column "price"'),
        ("--remove kind=Cat", 'did you mean "cat"'),
        ("--remove tag=00001 --remove tag=1", 'no row has "1"'),
        ("--remove height=tall", "tall"),
        ("--remove coat=long --remove coat=short", "every training row"),
        ("--remove kind=cat --add {1}", '"tag"'),
        ("--remove kind=cat --replace", "need --add"),
        ("--add {1} --replace --append", "not both"),
        ("--add {1} -o {1}", "is an input"),
        ("--remove row=0 -o {1}", "is not a model"),
    ],
)
def test_a_refused_update_changes_nothing(nearkin, model, new_pets, write, flags, cause):
    before, data = model.read_bytes(), write(new_pets.drop(columns="tag"))
    assert cause in nearkin.error("update {0} " + flags, model, data)
    assert model.read_bytes() == before


def test_an_id_called_row_is_not_taken_for_the_row_number(nearkin, pets, write, tmp_path):
    data = write(pets.assign(row=pets.index + 1))
    nearkin("train {} --target kind --id row --ignore tag QUICK --model {}", data, tmp_path / "m")
    nearkin("update {} --remove row=1", tmp_path / "m")
    assert load(tmp_path / "m").training_rows()["height"].to_pylist() == pets.height[1:].tolist()


def test_a_plain_model_from_python_takes_an_array_and_labels(nearkin, tmp_path):
    save(KNeighborsRegressor(1).fit([[0, 0], [9, 9]], [1, 2]), tmp_path / "m")
    (tmp_path / "X.csv").write_text("4,4\n20,20\n")
    (tmp_path / "y.txt").write_text("7.5\n8\n")
    nearkin("update {0}/m --add {0}/X.csv --labels {0}/y.txt --remove target=2", tmp_path)
    assert load(tmp_path / "m").predict([[1, 1], [9, 9], [30, 9]]).tolist() == [1, 7.5, 8]


def test_a_change_by_another_program_is_not_lost(nearkin, model, monkeypatch):
    def read_and_then_lose_the_race(path):
        content = archive.read(path)
        archive.write(path, content)
        return content

    monkeypatch.setattr("nearkin._persist.read", read_and_then_lose_the_race)
    assert "changed by another program" in nearkin.error("update {} --remove row=0", model)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_an_update_killed_while_it_writes_leaves_the_old_file(model):
    script = """
import os, signal, numpy, nearkin.cli
numpy.lib.format.write_array = lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL)
nearkin.cli.main()
"""
    before = model.read_bytes()
    command = [sys.executable, "-c", script, "update", model, "--remove", "kind=cat"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert model.read_bytes() == before
    assert len(list(model.parent.iterdir())) > 1
    subprocess.run(
        [sys.executable, "-m", "nearkin", "update", model, "--remove", "row=0"], check=True
    )
    assert list(model.parent.iterdir()) == [model]


def test_updates_at_once_lose_nothing(tmp_path):
    rows, path = np.random.default_rng(0).normal(size=(50_000, 50)), tmp_path / "m"
    save(KNeighborsClassifier().fit(rows, np.arange(50_000) % 2, ids=range(50_000)), path)
    command = [sys.executable, "-m", "nearkin", "update", path, "--remove"]
    updates = [subprocess.Popen([*command, f"id={row}"]) for row in (1, 2, 4)]
    assert [update.wait() for update in updates] == [0, 0, 0]
    assert load(path).ids_[:3].tolist() == [0, 3, 5]
    assert list(tmp_path.iterdir()) == [path]


def test_saving_waits_for_an_update(model):
    saving = threading.Thread(target=save, args=(load(model).remove(0), model))
    with locked(model):
        saving.start()
        saving.join(0.3)
        assert load(model).n_samples_fit_ == 150
    saving.join()
    assert load(model).n_samples_fit_ == 149
