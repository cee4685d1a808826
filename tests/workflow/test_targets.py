import numpy as np
import pyarrow as pa
import pytest

from nearkin._workflow.loading.targets import as_targets, infer_task


def column(values):
    return pa.table({"y": [str(value) for value in values]})


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["yes", "no", "maybe"], "classification"),
        ([0.5, 1.5] * 10, "classification"),
        (list(range(10)) * 5, "classification"),
        (list(range(100)) * 5, "classification"),
        ([f"{code:03d}" for code in range(0, 300, 7)] * 3, "classification"),
        (["1", "2", "3+"] * 5, "classification"),
        ([0.5, 1.5, 2.5] * 10, "regression"),
        (["0,5", "1,5", "2,5"] * 10, "regression"),
        (list(range(18, 66)) * 5, "regression"),
        (np.random.default_rng(0).geometric(0.1, 2000), "regression"),
        ([39_000, 46_000, 37_500, 43_000, 56_000], "regression"),
        ([*np.arange(50) / 7, "pending"], "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert infer_task(column(values), ".") == task


@pytest.mark.parametrize("labels", [["007", "7"], ["10", "-2"], ["1.0", "2.50"], ["yes", "True"]])
def test_labels_keep_their_spelling(labels):
    assert as_targets(column(labels), "classification", ".").astype(str).tolist() == labels


def test_a_stray_word_among_measurements_is_named():
    with pytest.raises(ValueError, match='"pending" is not a number'):
        as_targets(column([1.5, 2, 3, "pending", 4, 5, 6]), "regression", ".")
