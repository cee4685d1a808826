"""A model in service: predicting one row of a data frame, and adding and removing a few rows."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from catboost import CatBoostClassifier

import nearkin
from benchmarks.measure import Skipped, format_seconds, hardware, print_header, print_row
from benchmarks.tuning_tables import TABLES

N_CALLS, BATCH = 500, 10


def median_seconds(calls: Sequence[Callable[[int], Any]], n_calls: int) -> list[float]:
    """Let functions take turns, in rounds of 50 calls, and return the median time of each."""
    times: list[list[float]] = [[] for _ in calls]
    for first in range(0, n_calls, 50):
        for call, own in zip(calls, times, strict=True):
            for number in range(first, min(first + 50, n_calls)):
                start = time.perf_counter()
                call(number)
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def one_row(name: str) -> list[str]:
    """Time `predict_proba` beside default CatBoost, which needs a word for a missing category."""
    table = TABLES[name]
    X = table.read().drop(columns=list(table.drop))
    y, texts = X.pop(table.target), list(X.select_dtypes(exclude="number"))
    X[texts] = X[texts].fillna("missing")
    ours = nearkin.KNeighborsClassifierCV().fit(X, y)
    theirs = CatBoostClassifier(cat_features=texts, verbose=0, allow_writing_files=False).fit(X, y)
    rows = [X.iloc[[number % len(X)]] for number in range(N_CALLS)]
    calls = [lambda at, m=model: m.predict_proba(rows[at]) for model in (ours, theirs)]
    seconds = median_seconds(calls, N_CALLS)
    return [name, *map(format_seconds, seconds), f"{seconds[1] / seconds[0]:.2f}"]


def changes(model: Any, n_rows: int) -> list[str]:
    """Time a change with the prediction that follows it, and that prediction alone."""
    X = np.random.default_rng(0).normal(size=(n_rows + 100 * BATCH, 16))
    y, batches = X[:, 0] > 0, np.arange(n_rows, len(X)).reshape(-1, BATCH)
    model.fit(X[:n_rows], y[:n_rows]).predict(X[:1000])
    calls = [
        lambda at: model.partial_fit(X[batches[at]], y[batches[at]]).predict(X[:1]),
        lambda at: model.remove(np.arange(BATCH) * (n_rows // BATCH)).predict(X[:1]),
        lambda at: model.predict(X[:1]),
    ]
    seconds = median_seconds(calls, len(batches))
    return [type(model).__name__, f"{n_rows:,}", *map(format_seconds, seconds)]


def main() -> None:
    print(hardware())
    print_header("One row of a frame", "nearkin", "CatBoost", "Ratio")
    for name in ("penguins", "titanic", "credit-g", "bank"):
        try:
            print_row(one_row(name))
        except Skipped as reason:
            print_row([name, reason, "", ""])
    print_header("Model", "Rows", f"Add {BATCH}", f"Remove {BATCH}", "No change")
    fixed = {"metric": "euclidean", "scaling": "standard", "feature_weights": "none"}
    for model in nearkin.KNeighborsClassifier(), nearkin.KNeighborsClassifierCV(5, **fixed):
        for n_rows in (10_000, 100_000, 1_000_000):
            print_row(changes(model, n_rows))


if __name__ == "__main__":
    main()
