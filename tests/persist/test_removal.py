"""A removed row leaves nothing that identifies it in the file, the pickle or the folder."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import nearkin
from nearkin._estimators import model_of
from nearkin._model.boosted import hash_cells
from nearkin._search.indexes.lists import trained
from nearkin.cli import main

ID, LABEL, CITY, WORD = "SECRET-ID", "yeti", "Atlantis", "zanzibarish"
#: The planted rows. Two of them share the word, since a model learns only the words that recur.
PLANTED = [f"{ID}-0", f"{ID}-1"]
QUICK = {"n_neighbors": 3, "metric": "euclidean", "weights": "uniform", "scaling": "blend"}
BOOSTED = QUICK | {"feature_weights": "learned", "boost": 1.0}
NUMBERS = [f"x{number}" for number in range(12)]


def patients():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 12))
    values[:2] = rng.uniform(500, 900, (2, 12)) * [[1], [-1]]
    table = pd.DataFrame(values, columns=NUMBERS)
    words = rng.choice(["good", "bad", "dull", "fine", "long", "ache", "cough", "rash"], (400, 9))
    table["note"] = list(map(" ".join, words))
    table["city"] = rng.choice(["Oslo", "Rome", "Bern"], 400)
    table["ill"] = np.where(table.x0 * table.x1 + (words == "bad").sum(axis=1) > 1.5, "yes", "no")
    table["ref"] = [*PLANTED, *(f"p{row}" for row in range(398))]
    table.loc[:1, ["ill", "city"]] = LABEL, CITY
    table.loc[:1, "note"] += f" {WORD}"
    return pd.concat([table, table[5:9].assign(ref=list("abcd"))], ignore_index=True)


def traces(estimator, table):
    """Return the bytes of all that the model holds of the planted rows, which are its first."""
    model = model_of(estimator)
    found = {"ID": ID.encode(), "label": LABEL.encode(), "wide label": LABEL.encode("utf-32-le")}
    for row in range(2):
        found |= {f"cell {row} {name}": table[name][row].tobytes() for name in NUMBERS}
        found[f"point {row}"] = model.references.searcher.take(np.array([row])).tobytes()
    if not hasattr(model, "space"):
        return found
    cells, features, trees = model.cells[:2], model.space.features, model.space.trees
    if trees is not None:
        hashes = hash_cells(cells, features, trees.inputs)
        found |= {f"tree hash {row}": hashes[row].tobytes() for row in range(2)}
    for text in features.texts:
        found |= {"word": WORD.encode(), "city": CITY.encode()}
        found |= {f"text hash {row}": cells[row, text.tf_idf.column].tobytes() for row in range(2)}
        own, others = (text.tf_idf.apply(part).indices for part in (cells, model.cells[2:]))
        terms = np.setdiff1d(own, others)
        assert len(terms), "the model did not learn the word, so this shows nothing"
        # A hash has so few bytes that it is sought with the next, which it stands before.
        found |= {f"term {at}": text.tf_idf.seen[at : at + 2].tobytes() for at in terms}
    return found


def command(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr


def make(kind, table, tmp_path):
    numbers, everything = table[NUMBERS], table.drop(columns=["ill", "ref"])
    approximate = {"algorithm": "approximate", "recall": 0.3}
    if kind == "train":
        table.to_csv(tmp_path / "data.csv", index=False)
        how = ["--target", "ill", "--id", "ref", "-k", 3, "--scaling", "blend"]
        command("train", tmp_path / "data.csv", *how, "--model", tmp_path / "trained")
        return nearkin.load(tmp_path / "trained")
    model, X = {
        "plain": (nearkin.KNeighborsClassifier(), numbers),
        "approximate": (nearkin.KNeighborsClassifier(2, **approximate), numbers),
        "tuned approximate": (nearkin.KNeighborsClassifierCV(**QUICK, **approximate), numbers),
        "boosted": (nearkin.KNeighborsClassifierCV(**BOOSTED), numbers),
        "text": (nearkin.KNeighborsClassifierCV(**BOOSTED), everything),
    }[kind]
    model.fit(X, table.ill, ids=table.ref)
    assert ("approximate" in kind) == ("homes" in model_of(model).references.searcher.state())
    return model


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("way", ["in memory", "loaded", "command"])
@pytest.mark.parametrize(
    "kind", ["plain", "approximate", "tuned approximate", "boosted", "text", "train"]
)
def test_a_removed_row_leaves_nothing(kind, way, tmp_path, monkeypatch):
    monkeypatch.setattr(trained, "_FEWEST_ROWS", 0)
    table, folder = patients(), tmp_path / "models"
    model, path = make(kind, table, tmp_path), folder / "m.nearkin"
    folder.mkdir()
    nearkin.save(model, path)
    secrets = traces(model, table)
    absent = [name for name, secret in secrets.items() if secret not in path.read_bytes()]
    assert absent in (["label"], ["wide label"]), "the search would not find these anyway"

    points = model_of(model).embed(None)[2:]
    if way == "command":
        command("update", path, *(f"--remove=ref={each}" for each in PLANTED))
        model = nearkin.load(path)
    else:
        model = nearkin.load(path) if way == "loaded" else model
        model.remove(ids=PLANTED)
    contents = [pickle.dumps(model)]
    if way != "command":
        nearkin.save(model, path)
    assert list(folder.iterdir()) == [path]
    contents.append(path.read_bytes())
    assert [name for name, secret in secrets.items() if any(secret in c for c in contents)] == []
    np.testing.assert_array_equal(model_of(nearkin.load(path)).embed(None), points)
    centroids = model_of(nearkin.load(path)).references.searcher.state().get("centroids")
    assert centroids is None or abs(centroids).max() <= abs(points).max()


def test_what_a_remaining_row_shares_with_a_removed_one_stays():
    table = patients()
    X = table.drop(columns=["ill", "ref"])
    model = nearkin.KNeighborsClassifierCV(**BOOSTED).fit(X, table.ill, ids=table.ref)
    more = X[20:22].assign(x0=[X.x0[20], 7.0])
    model.partial_fit(more, table.ill[20:22], ids=["copy", "same note"])
    points = model.embed(more)
    model = pickle.loads(pickle.dumps(model.remove(ids=table.ref[20:22])))
    np.testing.assert_array_equal(model.embed(more), points)


@pytest.mark.parametrize("scaling", ["standard", "rank", "blend", "supervised"])
def test_a_scaling_does_not_hold_a_lone_extreme(scaling):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = np.exp(X[:, 0])
    X[7, 0], y[7] = 987.654321, 7654.321
    model = nearkin.KNeighborsRegressorCV(5, metric="euclidean", scaling=scaling).fit(X, y)
    assert X[7, 0].tobytes() not in pickle.dumps(model.remove(7))
