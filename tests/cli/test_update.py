import os
import shutil
import signal
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from nearkin import KNeighborsRegressor, load, save
from nearkin._persist import archive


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
    assert "already had 40 rows" in nearkin("update {} --add {}", model, write(new_pets)).stdout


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
        (lambda pets: pets.loc[pets.index.repeat(4)], "outnumber"),
    ],
)
def test_it_says_when_to_train_again(nearkin, model, new_pets, write, change, reason):
    assert reason in nearkin("update {} --add {}", model, write(change(new_pets))).stdout


def test_a_removed_row_leaves_no_trace(nearkin, model, new_pets, write):
    secret = new_pets[:1].assign(tag="Ann-17", coat="tartan", kind="yeti", height=33.123456)
    traces = [b"Ann-17", b"tartan", "yeti".encode("utf-32-le"), secret.height.values.tobytes()]
    nearkin("update {} --add {}", model, write(secret))
    assert all(trace in model.read_bytes() for trace in traces)
    found = nearkin.table("similar {} {} -k 1", model, write(secret))
    assert found.loc[0, ["tag", "kind", "coat"]].tolist() == ["Ann-17", "yeti", "tartan"]
    nearkin("update {} --remove tag=Ann-17", model)
    assert not any(trace in model.read_bytes() for trace in traces)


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


def test_another_update_meanwhile_is_not_lost(nearkin, model, monkeypatch):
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
