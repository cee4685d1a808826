"""Saving and loading.

To write the sample files of a new format version, run this file:
``python tests/persist/test_model_file.py``. Those of older versions are never written again.
"""

import inspect
import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin._estimators import model_of
from nearkin._estimators.saving import ESTIMATORS
from nearkin._persist import FORMAT_VERSION, is_model_file, read
from nearkin._persist.records import RECORDS
from nearkin._search.indexes.lists import trained

SAMPLES = Path(__file__).parent / "models"

# Made by arithmetic, so that the samples do not depend on a random generator's stream.
X = np.sin(np.arange(1, 161).reshape(40, 4) ** 2.0).round(3)
NUMBERS = X[:, 0] * 3 + X[:, 1]
WORDS = np.array(["007", "yes", "é"], object)[np.digitize(NUMBERS, [-1, 1])]
GAPPY = np.where(X > 0.9, np.nan, X)
TABLE = pd.DataFrame(
    {
        "size": GAPPY[:, 0] * 100,
        "age": X[:, 1],
        "colour": np.array(["red", "green", "blue"])[np.digitize(X[:, 2], [-0.4, 0.4])],
        "day": np.datetime64("2024-01-01") + (X[:, 3] * 400).astype("timedelta64[D]"),
    }
)
MANY = np.sin(np.arange(400 * 12).reshape(400, 12) ** 2.0).astype(np.float32)
NOTES = TABLE.assign(note=TABLE.colour + " and " + WORDS[::-1] + " or " + np.roll(WORDS, 1))
FRAME = pd.DataFrame(X, columns=list("abcd"))
SPARSE = sp.csr_matrix(np.maximum(X, 0) + np.eye(40, 4)[::-1])
NARROW = {"n_neighbors": range(8, 10), "metric": "manhattan"}
SOME_ZERO = {"sample_weight": np.arange(40) % 3}


def recipe(estimator, rows, y=None, fit=None, **parameters):
    return estimator, parameters, rows, y, fit or {}


CASES = {
    "classifier": recipe("KNeighborsClassifier", FRAME, WORDS, weights="distance"),
    "weighted": recipe(
        "KNeighborsClassifier", X, (X[:, 0] > 0) * 1, SOME_ZERO, class_weight={0: 2}
    ),
    "multilabel": recipe("KNeighborsClassifier", X, X[:, :2] > 0, p=np.inf),
    "regressor": recipe("KNeighborsRegressor", X, NUMBERS, metric_params={"w": np.arange(1.0, 5)}),
    "approximate": recipe(
        "NearestNeighbors", MANY, n_neighbors=3, algorithm="approximate", recall=0.2
    ),
    "sparse": recipe("NearestNeighbors", SPARSE, metric="manhattan"),
    "radius_classifier": recipe(
        "RadiusNeighborsClassifier", X, WORDS, outlier_label="most_frequent"
    ),
    "radius_regressor": recipe("RadiusNeighborsRegressor", X, X[:, :2], radius=2.0),
    "transformer": recipe("KNeighborsTransformer", X),
    "radius_transformer": recipe("RadiusNeighborsTransformer", X),
    "outliers": recipe("LocalOutlierFactor", X, n_neighbors=5, novelty=True),
    "imputer": recipe("KNNImputer", FRAME.mask(X > 0.9), add_indicator=True),
    "tuned_classifier": recipe("KNeighborsClassifierCV", TABLE, WORDS, scaling="rank", **NARROW),
    "tuned_regressor": recipe("KNeighborsRegressorCV", TABLE, NUMBERS, cv=KFold(3), **NARROW),
    "boosted": recipe("KNeighborsRegressorCV", MANY, MANY[:, 0] * MANY[:, 1], boost=1.5, **NARROW),
    "text": recipe("KNeighborsClassifierCV", NOTES, WORDS, column_kinds={"note": "text"}, **NARROW),
    "ids": recipe("KNeighborsRegressor", X, NUMBERS, {"ids": 2**62 + np.arange(40)}),
    "merged": recipe(
        "KNeighborsClassifierCV",
        X.round(),
        WORDS,
        SOME_ZERO | {"ids": [f"r{n}" for n in range(40)]},
        duplicates="together",
        **NARROW,
    ),
    "tuned_sparse": recipe("KNeighborsClassifierCV", SPARSE, X[:, :2] > 0, **NARROW),
}


def fitted(case):
    estimator, parameters, rows, y, more = CASES[case]
    # So few rows would be searched exactly, and the sample would hold no index.
    with mock.patch.object(trained, "_FEWEST_ROWS", 0):
        return getattr(nearkin, estimator)(**parameters).fit(rows, y, **more)


def answers(model, case):
    """Return what the model says about some rows, as plain lists."""
    queries = CASES[case][2][:6]
    methods = ("predict", "predict_proba", "predict_interval", "score_samples", "transform")
    said = {name: getattr(model, name)(queries) for name in methods if hasattr(model, name)}
    if hasattr(model, "kneighbors") and case != "outliers":
        said["distances"] = model.kneighbors(queries)[0]
    return {
        name: np.ravel(value.toarray() if sp.issparse(value) else value).tolist()
        for name, value in said.items()
    }


def write_samples():
    folder = SAMPLES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for case in CASES:
        model = fitted(case)
        nearkin.save(model, folder / f"{case}.nearkin")
        lines.append(f'"{case}": {json.dumps(answers(model, case))}')
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearkin"


def edit(path, manifest=None, members=None, compression=zipfile.ZIP_STORED):
    """Change a saved file, keeping its checksums right."""
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    stored = json.loads(content["nearkin.json"])
    if manifest:
        manifest(stored)
    content |= {"nearkin.json": json.dumps(stored)} | (members(stored) if members else {})
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, member in content.items():
            archive.writestr(name, member)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_the_cases_cover_every_public_estimator():
    public = {name for name in nearkin.__all__ if name[0].isupper()} - {
        "Explanation",
        "TableWarning",
    }
    assert {case[0] for case in CASES.values()} == public == set(ESTIMATORS)


@pytest.mark.parametrize("name", sorted(RECORDS.keys() - {"searcher"}))
def test_the_format_names_every_field_of_a_record(name):
    record = RECORDS[name]
    # These are worked out again from the others, or hold only what a saved model has dropped.
    unstored = {"split", "extents", "n_voters", "copies", "indexes", "removed"}
    parameters = set(inspect.signature(record.kind).parameters)
    assert set(record.attributes.values()) == parameters - unstored


def test_a_splitter_is_not_dropped_in_silence(path):
    with pytest.warns(UserWarning, match="cannot hold cv=KFold"):
        nearkin.save(fitted("tuned_regressor"), path)
    assert nearkin.load(path).cv == "auto"


@pytest.mark.filterwarnings("ignore:A model file cannot hold cv")
@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_gives_identical_answers(case, path):
    model = fitted(case)
    nearkin.save(model, path)
    loaded = nearkin.load(path)
    assert answers(loaded, case) == answers(model, case)
    assert vars(loaded).keys() == vars(model).keys()
    assert type(clone(loaded)) is type(model)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_version_still_load(version):
    folder = SAMPLES / f"v{version}"
    for case, expected in json.loads((folder / "answers.json").read_text()).items():
        if (version, case) == (1, "approximate"):  # it keeps its recall, and not its misses
            continue
        said = answers(nearkin.load(folder / f"{case}.nearkin"), case)
        for method, values in expected.items():
            is_real = isinstance(values[0], float)
            assert said[method] == (pytest.approx(values, rel=1e-9) if is_real else values), case


def test_an_approximate_model_of_version_1_keeps_its_lists_and_its_recall():
    model = nearkin.load(SAMPLES / "v1/approximate.nearkin")
    centroids, homes = map(model_of(model).references.searcher.state().get, ("centroids", "homes"))
    assert (homes == nearkin.NearestNeighbors().fit(centroids).kneighbors(MANY, 1)[1].T).all()
    distances, _ = model.kneighbors(MANY + 0.1)
    true_distances, _ = nearkin.NearestNeighbors().fit(MANY).kneighbors(MANY + 0.1, 3)
    assert model.recall <= model.recall_ < 1
    assert model.recall <= (distances <= true_distances[:, -1:]).mean() < 1


def test_a_loaded_model_goes_on_learning(path):
    model = nearkin.KNeighborsRegressor(3).partial_fit(X[:10], NUMBERS[:10])
    nearkin.save(model.partial_fit(X[10:20], NUMBERS[10:20]), path)
    resumed = nearkin.load(path).partial_fit(X[20:], NUMBERS[20:])
    whole = nearkin.KNeighborsRegressor(3).fit(X, NUMBERS)
    assert np.array_equal(resumed.predict(X), whole.predict(X))


def test_an_approximate_index_is_not_trained_again(path, monkeypatch):
    model = fitted("approximate")
    nearkin.save(model, path)
    monkeypatch.setattr(trained, "cluster", lambda *_: pytest.fail("trained again"))
    loaded = nearkin.load(path)
    assert "homes" in model_of(loaded).references.searcher.state(), (
        "the model chose exact search, so this shows nothing"
    )
    assert loaded.recall_ == model.recall_


def test_metadata_comes_back(path):
    plain = {"shape": (8, 8), "kinds": {"a": "text"}, 3: [None, -np.inf, "é"], "rows": {"array": 1}}
    ids = pa.table({"id": ["007", None, "", "007"], "n": [1.5, None, 2, 3]})
    nearkin.save(fitted("classifier"), path, metadata={"plain": plain, "ids": ids, "x": X.T[::2]})
    metadata = read(path).metadata
    assert metadata["plain"] == plain
    assert metadata["ids"].to_pydict() == ids.to_pydict()
    assert np.array_equal(metadata["x"], X.T[::2])


def test_metadata_is_the_users_own_whatever_its_keys(path):
    metadata = {"ids": [1, 2], "positions": "none", "targets": None, "many": [X] * 50}
    nearkin.save(nearkin.KNeighborsRegressor().fit(X, NUMBERS), path, metadata=metadata)
    nearkin.save(nearkin.load(path).partial_fit(X, NUMBERS).remove(0), path)
    np.testing.assert_equal(read(path).metadata, metadata)


def test_every_array_can_be_mapped_where_it_lies(path):
    nearkin.save(fitted("text"), path)
    content = path.read_bytes()
    with np.load(path) as archive:
        for member in archive.zip.infolist()[1:]:
            array = archive[member.filename]
            start = (
                content.index(b"\x93NUMPY", member.header_offset) + member.file_size - array.nbytes
            )
            assert start % 64 == 0
            assert content[start : start + array.nbytes] == array.tobytes("A")


@pytest.mark.parametrize(
    ("case", "name", "value"),
    [("classifier", "metric", "inner_product"), ("outliers", "p", -1), ("imputer", "weights", "?")],
)
def test_what_load_would_refuse_is_not_saved(case, name, value, path):
    model = fitted(case)
    nearkin.save(model, path)
    with pytest.raises(ValueError, match="parameter of"):
        model.set_params(**{name: value})
    assert getattr(model, name) != value
    setattr(model, name, value)
    with pytest.raises(ValueError, match="parameter of"):
        nearkin.save(model, path)
    assert getattr(nearkin.load(path), name) != value


def test_the_file_is_a_repeatable_npz(path, tmp_path):
    nearkin.save(fitted("classifier"), path)
    nearkin.save(nearkin.load(path), tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()
    with np.load(path, allow_pickle=False) as archive:
        assert any(np.array_equal(archive[name], X) for name in archive)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (nearkin.KNeighborsRegressor(weights=np.exp), ValueError, "weights: it holds a function"),
        (nearkin.NearestNeighbors(metric=lambda a, b: 0.0), ValueError, "metric: it holds a func"),
        (make_pipeline(nearkin.KNeighborsRegressor()), ValueError, "nearkin's own estimators"),
        (None, NotFittedError, "not fitted"),
    ],
)
def test_a_refusal_leaves_the_old_file(model, error, message, path):
    path.write_text("old")
    with pytest.raises(error, match=message):
        nearkin.save(nearkin.KNNImputer() if model is None else model.fit(X, NUMBERS), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1]), npy(X), b"PK\3\4" * 20])
def test_a_foreign_file_is_named_as_such(content, path):
    path.write_bytes(content)
    assert not is_model_file(path)
    with pytest.raises(ValueError, match="not a nearkin model file"):
        nearkin.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    nearkin.save(fitted("classifier"), path)
    edit(path, lambda manifest: manifest.update(version=FORMAT_VERSION + 1, state=None))
    with pytest.raises(ValueError, match="upgrade nearkin"):
        nearkin.load(path)


def test_damage_is_refused_or_changes_nothing(path):
    model = fitted("classifier")
    nearkin.save(model, path)
    sound, expected, refused = path.read_bytes(), answers(model, "classifier"), 0
    for at in np.random.default_rng(0).integers(len(sound), size=200):
        flipped = sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :]
        for content in (sound[:at], flipped):
            path.write_bytes(content)
            try:
                loaded = nearkin.load(path)
            except ValueError as error:
                assert "damaged" in str(error) or "not a nearkin model" in str(error)
                refused += 1
            else:
                assert answers(loaded, "classifier") == expected
    assert refused > 350


HUGE = npy(X).replace(b"(40, 4), }" + b" " * 9, b"(40000000000, 4), }")


def _model(manifest):
    return manifest["state"]["model"]["plain_model"]


def _codes(manifest):
    return _model(manifest)["references"]["reference_set"]["rows"]["rows"]["targets"]["classes"][
        "codes"
    ]


def _labels(manifest):
    return _codes(manifest)["array"] + ".npy"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"members": lambda m: {_labels(m): npy(np.full((40, 1), 3))}}, "labels are out of range"),
        ({"members": lambda m: {_labels(m): npy(np.zeros((39, 1), int))}}, "for each training row"),
        ({"members": lambda m: {_labels(m): npy(np.array([{}]))}}, "Python objects"),
        ({"members": lambda m: {_labels(m): HUGE}}, "size that it declares"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compression"),
        ({"manifest": lambda m: m.update(estimator="save")}, "not an estimator"),
        ({"manifest": lambda m: m["state"].update(predict=1)}, "unexpected keyword"),
        ({"manifest": lambda m: _model(m).update(column_names=["a"])}, "names do not fit"),
        ({"manifest": lambda m: m.update(metadata={"other.Thing": {}})}, "unknown type"),
        (
            {"manifest": lambda m: m.update(metadata=[_codes(m)] * 9999)},
            "too many times",
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused_in_little_memory(change, message, path):
    nearkin.save(nearkin.KNeighborsClassifier().fit(X, WORDS), path)
    edit(path, **change)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            nearkin.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_sparse_columns_out_of_range_are_refused(path):
    nearkin.save(fitted("sparse"), path)

    def members(manifest):
        stored = _model(manifest)["references"]["reference_set"]["searcher"]["searcher"]
        stored = stored["rows"]["sparse"]
        return {stored["indices"]["array"] + ".npy": npy(SPARSE.indices + 4)}

    edit(path, members=members)
    with pytest.raises(ValueError, match="damaged"):
        nearkin.load(path)


if __name__ == "__main__":
    write_samples()
