"""Ten rows added, replaced or removed: a self-tuning model beside a plain one.

python -m benchmarks.changes [ROWS ...]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import nearkin
from benchmarks.measure import (
    format_seconds,
    hardware,
    measure,
    median_seconds,
    print_header,
    print_row,
)

N_CALLS, BATCH, MOST_SLOWDOWN = 100, 10, 2
FIXED = {"metric": "euclidean", "scaling": "standard", "weights": "uniform"}
TUNED = {
    "Fixed space": FIXED | {"feature_weights": "none"},
    "Boosted": FIXED | {"feature_weights": "learned", "boost": 0.4},
}


def table(n_rows: int, share_repeated: float) -> tuple[Any, Any]:
    """Return 16 Gaussian columns, in which some rows are copies of others, and two classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 16))
    copies = np.flatnonzero(rng.random(n_rows) < share_repeated)
    X[copies] = X[rng.integers(n_rows, size=len(copies))]
    return X, X[:, 0] + rng.normal(size=n_rows) > 0


def calls_on(model: Any, X: Any, y: Any, n_rows: int) -> list[Callable[[int], Any]]:
    """Return changes that each take the number of their call, and touch other rows each time."""
    new = np.arange(n_rows, len(X)).reshape(2, -1, BATCH)
    old = np.random.default_rng(1).choice(n_rows, new.shape, replace=False)
    return [
        lambda at: model.partial_fit(X[new[0, at]], y[new[0, at]], ids=new[0, at]),
        lambda at: model.partial_fit(X[new[1, at]], y[new[1, at]], ids=old[0, at]),
        lambda at: model.remove(ids=old[1, at]),
    ]


def and_predict(change: Callable[[int], Any], query: Any, at: int) -> Any:
    return change(at).predict(query)


def compare(name: str, n_rows: int, share_repeated: float) -> None:
    """Print each change alone, and then with the prediction of one row that follows it."""
    X, y = table(n_rows + 2 * (2 * N_CALLS + 1) * BATCH, share_repeated)
    models = nearkin.KNeighborsClassifier(), nearkin.KNeighborsClassifierCV(5, **TUNED[name])
    calls, firsts = [], []
    for model in models:
        model.fit(X[:n_rows], y[:n_rows], ids=np.arange(n_rows)).predict(X[:1000])
        calls += calls_on(model, X, y, n_rows)
        firsts.append(measure(calls[-3], 2 * N_CALLS).seconds)
    alone = median_seconds(calls, N_CALLS)
    later = [lambda at, call=call: call(N_CALLS + at) for call in calls]
    served = median_seconds([partial(and_predict, call, X[:1]) for call in later], N_CALLS)

    def cell(plain: float, tuned: float) -> str:
        ratio = f"{tuned / plain:.1f}{' !' * (tuned > MOST_SLOWDOWN * plain)}"
        return f"{format_seconds(tuned)} ({ratio})"

    cells = [cell(seconds[at], seconds[at + 3]) for seconds in (alone, served) for at in range(3)]
    print_row([name, f"{n_rows:,}", f"{share_repeated:.0%}", *cells, format_seconds(firsts[1])])


def main() -> None:
    print(hardware())
    changes = "Add", "Replace", "Remove"
    served = (f"{change} and predict" for change in changes)
    print_header("Model", "Rows", "Copies", *changes, *served, "First change")
    for n_rows in map(int, sys.argv[1:] or (10_000, 1_000_000)):
        for name, share_repeated in ("Fixed space", 0), ("Fixed space", 0.2), ("Boosted", 0):
            compare(name, n_rows, share_repeated)


if __name__ == "__main__":
    main()
