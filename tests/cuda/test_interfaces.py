"""``device="cuda"`` in the estimators and the commands, with a GPU and without one."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from click.testing import CliRunner
from gpu import assert_same_bits
from sklearn.base import clone

import nearkin
from nearkin import _tensors
from nearkin.cli.commands import main

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 12)).astype(np.float32)
LABELS = (X[:, 0] + X[:, 1] > 0).astype(int)
QUERIES = rng.normal(size=(30, 12)).astype(np.float32)
SETTINGS = {"metric": "euclidean", "scaling": "standard", "feature_weights": "none"}
ESTIMATORS = [
    (nearkin.KNeighborsClassifier(weights="distance"), "predict_proba"),
    (nearkin.KNeighborsRegressor(metric="cosine"), "predict"),
    (nearkin.LocalOutlierFactor(novelty=True), "score_samples"),
    (nearkin.KNeighborsTransformer(), "transform"),
    (nearkin.KNeighborsClassifierCV(**SETTINGS), "predict_proba"),
    (nearkin.KNeighborsRegressorCV(**SETTINGS, weights="kriging"), "predict"),
]


def dense(answer):
    return answer.toarray() if sp.issparse(answer) else answer


@pytest.mark.parametrize("as_tensors", [False, True])
@pytest.mark.parametrize(("estimator", "method"), ESTIMATORS)
def test_estimators(estimator, method, as_tensors, torch, device, queries_on_gpu):
    given = [X, LABELS, QUERIES]
    expected = getattr(clone(estimator).fit(X, LABELS), method)(QUERIES)
    rows, labels, queries = [torch.tensor(a, device=device) for a in given] if as_tensors else given
    found = getattr(clone(estimator).set_params(device="cuda").fit(rows, labels), method)(queries)
    np.testing.assert_array_equal(dense(found), dense(expected), strict=True)
    assert queries_on_gpu["answered"] >= len(QUERIES)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8", "int64"])
def test_tensors_are_copied_and_never_fetched(dtype, torch, device, monkeypatch):
    wide = (torch.tensor(X, device=device) * 20).abs().to(getattr(torch, dtype))
    rows = wide[:, ::2].detach().requires_grad_(wide.is_floating_point())
    on_host = rows.detach().double().cpu().numpy().copy()
    expected = nearkin.NearestNeighbors().fit(on_host)
    queries = rows.clone()
    fetched = []
    fetch = _tensors._fetched
    monkeypatch.setattr(_tensors, "_fetched", lambda t: fetched.append(len(t)) or fetch(t))
    model = nearkin.NearestNeighbors(device="cuda").fit(rows)
    wide.zero_()
    assert_same_bits(model.kneighbors(queries), expected.kneighbors(on_host))
    assert_same_bits(model.kneighbors(), expected.kneighbors())
    assert_same_bits(model.remove(3).kneighbors(queries), expected.remove(3).kneighbors(on_host))
    assert not any(fetched)


@pytest.mark.parametrize(
    ("bad", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "Rescale")]
)
def test_bad_values_are_refused_as_on_the_cpu(bad, message, torch, device):
    rows = X.astype(float)
    rows[200, 3] = bad
    model = nearkin.NearestNeighbors(device="cuda").fit(X)
    for given in (rows, torch.tensor(rows, device=device)):
        for call in (model.fit, model.kneighbors, model.partial_fit):
            with pytest.raises(ValueError, match=message):
                call(given)
    with pytest.raises(ValueError, match="has 5 features"):
        model.kneighbors(torch.zeros((2, 5), device=device))
    assert model.n_samples_fit_ == len(X)


def test_what_the_gpu_does_not_serve_runs_on_the_cpu(torch, device, queries_on_gpu):
    tensor = torch.tensor(X, device=device)
    for options, rows, cause in [
        ({"metric": "manhattan"}, tensor, "metrics other than"),
        ({"metric": "correlation"}, X, "metrics other than"),
        ({"metric_params": {"w": np.arange(12)}}, X, "metrics other than"),
        ({"algorithm": "kd_tree"}, tensor, "kd_tree"),
        ({}, sp.csr_array(X), "sparse rows"),
    ]:
        with pytest.warns(UserWarning, match=cause):
            model = nearkin.NearestNeighbors(device="cuda", **options).fit(rows)
        expected = nearkin.NearestNeighbors(**options).fit(X).kneighbors(X)
        assert_same_bits(model.kneighbors(tensor), expected)
    model = nearkin.NearestNeighbors(device="cuda").fit(tensor)
    expected = nearkin.NearestNeighbors().fit(X)
    assert (
        model.radius_neighbors_graph(tensor, 3) != expected.radius_neighbors_graph(X, 3)
    ).nnz == 0
    assert_same_bits(model.kneighbors(sp.csr_array(QUERIES)), expected.kneighbors(QUERIES))
    assert not queries_on_gpu


def test_pytorchs_modes_do_not_matter(torch, device, monkeypatch):
    from nearkin._search.indexes.cuda import memory

    monkeypatch.setattr(memory, "_PIECE_BYTES", 500)
    monkeypatch.setattr(memory, "_COPY_COST", 1e3)
    expected = nearkin.NearestNeighbors().fit(X).kneighbors(QUERIES)
    with torch.inference_mode(), torch.device(device):
        model = nearkin.NearestNeighbors(device="cuda").fit(X)
        assert_same_bits(model.kneighbors(QUERIES), expected)
    assert_same_bits(model.kneighbors(QUERIES), expected)
    with pytest.raises(ValueError, match="only exactly"):
        model.set_params(algorithm="approximate")


def test_a_model_moves_between_devices(queries_on_gpu, tmp_path):
    model = nearkin.KNeighborsClassifier(device="cuda").fit(X, LABELS).remove([5, 6])
    expected = model.kneighbors(QUERIES)
    nearkin.save(model, tmp_path / "m.nearkin")
    loaded = nearkin.load(tmp_path / "m.nearkin")
    assert loaded.device == "cpu"
    assert_same_bits(loaded.kneighbors(QUERIES), expected)
    assert queries_on_gpu["answered"] == len(QUERIES)
    assert_same_bits(loaded.set_params(device="cuda").kneighbors(QUERIES), expected)
    assert_same_bits(pickle.loads(pickle.dumps(model)).kneighbors(QUERIES), expected)
    assert queries_on_gpu["answered"] == 3 * len(QUERIES)
    assert_same_bits(model.set_params(device="cpu").kneighbors(QUERIES), expected)
    assert queries_on_gpu["answered"] == 3 * len(QUERIES)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "rows.csv"
    pd.DataFrame(X).add_prefix("x").assign(label=LABELS).to_csv(path, index=False)
    return path


def test_commands(table, queries_on_gpu):
    model = table.with_name("m.nearkin")
    for command in [
        ["train", table, "--target", "label", "--metric", "euclidean", "--model", model],
        ["predict", model, table, "--explain"],
        ["evaluate", model, table],
        ["similar", model, "--all"],
        ["similar", table, "--all", "--same", "label"],
    ]:
        queries_on_gpu.clear()
        on_cpu, on_gpu = (
            CliRunner().invoke(main, [*map(str, command), "--device", name])
            for name in ("cpu", "cuda")
        )
        assert on_gpu.exit_code == 0, on_gpu.output
        assert on_gpu.stdout == on_cpu.stdout
        assert queries_on_gpu["answered"]


def without_gpu(*arguments):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=hidden, capture_output=True, text=True)


def test_asking_for_a_gpu_where_there_is_none_is_an_error(table):
    program = """
import sys, nearkin
fitted = nearkin.NearestNeighbors(n_neighbors=1).fit([[0], [1]])
assert "torch" not in sys.modules
for ask in (
    lambda: nearkin.NearestNeighbors(device="cuda").fit([[0], [1]]),
    lambda: nearkin.KNeighborsRegressorCV(device="cuda").fit([[0], [1], [2]], [0, 1, 2]),
    lambda: fitted.set_params(device="cuda"),
):
    try:
        ask()
    except ValueError as error:
        print(error)
print(fitted.device, fitted.kneighbors([[2]])[1])
"""
    *errors, last = without_gpu("-c", program).stdout.splitlines()
    assert [error.startswith('device="cuda" needs') for error in errors] == [True] * 3
    assert last == "cpu [[1]]"
    done = without_gpu("-m", "nearkin", "similar", table, "--row", 0, "--device", "cuda")
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith('Error: device="cuda" needs')


def test_a_pickle_from_a_gpu_opens_without_one(device, tmp_path):
    path = tmp_path / "model.pickle"
    path.write_bytes(pickle.dumps(nearkin.NearestNeighbors(device="cuda").fit(X)))
    program = """
import pickle, sys
model = pickle.load(open(sys.argv[1], "rb"))
print(model.set_params(device="cpu").kneighbors(model._fit_X[7:8], 1)[1])
"""
    assert without_gpu("-c", program, path).stdout == "[[7]]\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "'device' parameter"),
        ({"device": "cuda", "algorithm": "approximate"}, "only exactly"),
    ],
)
@pytest.mark.parametrize("kind", [nearkin.KNeighborsClassifier, nearkin.KNeighborsClassifierCV])
def test_bad_devices_are_refused(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**options).fit(X, LABELS)
