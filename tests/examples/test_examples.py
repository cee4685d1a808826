"""Each example runs in an empty folder, draws its picture, and shows what it says it shows."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from shared_data import shared

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run an example, and return its output with each "name: value" line as an entry."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert plt.imread(f"{name}.png").std() > 0
        return dict(line.partition(": ")[::2] for line in capsys.readouterr().out.splitlines())

    yield run
    plt.close("all")


def test_records(run):
    said = run("records")
    assert said["true links found"] == "150 of 150"
    assert int(said["false links"]) <= 2
    assert said["oddest row"] == "7, for its price"
    assert said["gaps left"] == "0"


def test_digits(run):
    said = run("digits")
    assert float(said["test accuracy"]) > 0.97
    assert "the new digit is a 7" in said


def test_height_and_weight(run):
    said = run("height_weight")
    assert said["155 cm and 70 kg"] == "female"
    scores = [float(said[name]) for name in ("accuracy", "precision", "recall", "F1", "MCC")]
    assert scores == [0.75, 1, 0.5, 0.667, 0.577]


def test_regression(run):
    said = run("regression")
    assert float(said["straight linear MSE"]) < float(said["straight kNN MSE"])
    assert float(said["bent linear MSE"]) > 2 * float(said["bent kNN MSE"])


@pytest.mark.parametrize("real", [False, True])
def test_diabetes(run, real):
    said = run("diabetes", shared("data/diabetes_2000.csv")) if real else run("diabetes")
    assert any("SYNTHETIC" in line for line in said) != real
    assert int(said["usual k"]) == 1
    assert int(said["nearkin k"]) >= 5
    honest = float(said["nearkin accuracy, on new patients"])
    assert float(said["usual accuracy, on new patients"]) < honest
    assert float(said["usual accuracy, with the leak"]) > honest + 0.1


def test_embeddings(run):
    said = run("embeddings")
    assert float(said["8 random directions"]) + 0.1 < float(said["8 principal components"])


def test_embeddings_of_ones_own(run):
    labels = np.arange(200) % 4
    np.save("vectors.npy", np.random.default_rng(0).normal(np.eye(4)[labels], 0.05))
    np.save("labels.npy", labels)
    assert float(run("embeddings", "vectors.npy", "labels.npy")["your vectors"]) == 1


def test_recommend(run):
    said = run("recommend")
    hits = {name: int(text.split()[-3][:-1]) for name, text in said.items() if "hidden" in text}
    assert min(hits["factors"], hits["similar users"]) > 2 * hits["most popular"]
