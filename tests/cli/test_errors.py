"""Mistakes get one line, no input is harmed, and users' text stays text."""

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("train {data}", "--target"),
        ("train {data} --target knid", 'did you mean "kind"'),
        ("train {data} --target kind --ignore wieght", 'did you mean "weight"'),
        ("train {data} --target kind --ignore 1..5", "no column is left"),
        ("train {data} --target kind --task regression", "is not a number"),
        ("train {data} --target tag", "too many"),
        ("train {data} --target kind -k 0", "-k"),
        ("train {data} --target kind -k 500", "500"),
        ("train {data} --target kind --metric nearest", "nearest"),
        ("train {data} --target kind --weights heavy", "heavy"),
        ("train {data} --target kind --scaling big", "big"),
        ("train {data} --target kind --metric cosine --p 3", "--p"),
        ("train {data} --target kind --recall 0.9", "--algorithm approximate"),
        ("train {data} --target kind --cv 1", "folds"),
        ("train {data} --target kind --image-shape 3x3", "9 columns"),
        ("train {data} --target price --balanced", "regression"),
        ("train {data} --target kind --model {data}", "is an input"),
        ("train {data} --target kind --model {folder}/a --report {folder}/./a", "two outputs"),
        ("train {data} --target kind --report {folder}/no/r.html", "does not exist"),
        ("train {data} --target kind --model {folder}", "is a folder"),
        ("train {folder}/absent.csv --target kind", "absent.csv: No such file"),
        ("train - --labels -", "only once"),
        ("train {data} --tagret kind", "--target"),
        ("trian", "trian"),
        ("predict {data} {model}", "pets.csv"),
        ("predict {model} {data} -o {model}", "is an input"),
        ("predict {model} {data} --interval 0.9", "--probabilities"),
        ("similar {data}", "--row"),
        ("similar {data} --row 150", "0 to 149"),
        ("similar {model} --row 1 --metric cosine", "its own"),
    ],
)
def test_a_mistake_gets_one_line(nearkin, pets_file, classifier, tmp_path, line, expected):
    line = line.format(data="{0}", model="{1}", folder="{2}")
    assert expected in nearkin.error(line, pets_file, classifier, tmp_path)


def test_an_input_is_not_overwritten_through_a_link(nearkin, classifier, new_pets, write, tmp_path):
    path = write(new_pets)
    (tmp_path / "link.csv").symlink_to(path)
    message = nearkin.error("predict {} {} -o {}", classifier, path, tmp_path / "link.csv")
    assert "is an input" in message


def test_too_little_to_learn_from(nearkin, pets, write):
    assert "at least 5" in nearkin.error("train {} --target price", write(pets[:4]))
    assert 'every row has "cat"' in nearkin.error(
        "train {} --target kind", write(pets.assign(kind="cat"))
    )


def test_names_and_labels_stay_text(nearkin, pets, write, tmp_path):
    names = ["<script>", '"; DROP', "$x^$", "[bold]\x1b[2J"]
    table = pets[["height", "weight", "coat", "kind"]].set_axis(names, axis=1)
    table = table.replace({"007": "=1+1", "cat": "[/red]", "dog": "\x1b]0;title\x07"})
    files = write(table), tmp_path / "m"
    described = nearkin("describe {}", *files).stdout
    trained = nearkin("train {} --target -1 QUICK --model {}", *files).stdout
    assert all(name in described for name in [*names[:3], r"[bold]\x1b[2J"])
    assert all(label in trained for label in ["=1+1", "[/red]", r"\x1b]0;title\x07"])
    nearkin("predict {1} {0} -o {2}", *files, tmp_path / "out.csv")
    assert {"'=1+1", "[/red]"} < set(pd.read_csv(tmp_path / "out.csv").prediction)


def test_archives_that_are_not_workbooks(nearkin, classifier, tmp_path):
    np.savez(tmp_path / "rows.npz", X=np.eye(2))
    assert "numpy.save" in nearkin.error("describe {}", tmp_path / "rows.npz")
    assert "is a model" in nearkin.error("train {} --target kind", classifier)
