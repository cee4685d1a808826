"""A model in service: one row of a data frame, and odd queries."""

import numpy as np
from catboost import CatBoostClassifier

import nearkin
from benchmarks import datasets
from benchmarks.measure import (
    Skipped,
    best_of,
    format_seconds,
    hardware,
    measure,
    median_seconds,
    print_header,
    print_row,
)
from benchmarks.tuning_tables import TABLES

N_CALLS, MOST_SLOWDOWN = 500, 3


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


def odd_queries(name: str, data: datasets.Data, metric: str) -> list[str]:
    """Time queries unlike the rows, over usual ones. In brackets is the first such batch."""
    low, width = data.rows.min(), np.ptp(data.rows)
    rows, usual = ((each - low) / width for each in data[:2])
    shift = 30 * np.eye(rows.shape[1], dtype=rows.dtype)[rows.std(axis=0).argmax()]
    cells = []
    for queries in usual * 255, usual + shift, usual * 0:
        for _ in range(2):  # the first model may compile
            search = nearkin.NearestNeighbors(n_neighbors=10, metric=metric).fit(rows).kneighbors
            normal, first = best_of(3, search, usual).seconds, measure(search, queries).seconds
        later = best_of(2, search, queries).seconds / normal
        cells.append(f"{later:.1f}{' !' * (later > MOST_SLOWDOWN)} ({first / normal:.1f})")
    return [name, metric, *cells]


ODD_DATA = {
    "Gaussian 100k x 32": lambda: datasets.gaussian(100_000, 32, 5_000),
    "GloVe 55k x 50": lambda: datasets.glove(5_000),
    "MNIST 60k x 784": lambda: datasets.mnist(np.float32, 5_000),
}


def main() -> None:
    print(hardware())
    print_header("One row of a frame", "nearkin", "CatBoost", "Ratio")
    for name in ("penguins", "titanic", "credit-g", "bank"):
        try:
            print_row(one_row(name))
        except Skipped as reason:
            print_row([name, reason, "", ""])
    print_header("5,000 queries", "Metric", "Unscaled", "One column shifted", "Zeros")
    for name, load in ODD_DATA.items():
        try:
            for metric in ("euclidean", "manhattan", "cosine"):
                print_row(odd_queries(name, load(), metric))
        except Skipped as reason:
            print_row([name, reason, "", "", ""])


if __name__ == "__main__":
    main()
