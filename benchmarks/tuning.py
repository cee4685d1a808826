"""The self-tuning estimators beside other methods: their accuracy, time and memory.

Run ``python -m benchmarks.tuning``, with the names of some parts or none.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import nearkin
from benchmarks.datasets import idx_bytes, mnist
from benchmarks.measure import (
    MB,
    Process,
    Skipped,
    best_of,
    format_seconds,
    hardware,
    measure,
    memory_in_use,
    print_header,
    print_row,
)
from benchmarks.tuning_accuracy import KS, compare, plain_knn, preprocessing, tuned
from benchmarks.tuning_tables import TABLES, UNSEEN_TABLES, load


def accuracy() -> None:
    """The tables on which the defaults were developed. CatBoost takes too long on kddcup."""
    compare({name: table for name, table in TABLES.items() if name != "kddcup"})


def unseen() -> None:
    """The tables on which they were not."""
    compare(UNSEEN_TABLES)


def grid() -> None:
    """Thirty values of k and ten folds, with the preprocessing fixed."""
    X, y = make_classification(6_000, 36, n_informative=12, n_classes=6, random_state=0)
    folds = KFold(10, shuffle=True, random_state=0)
    fixed = {"metric": "euclidean", "weights": "uniform", "scaling": "none"}
    searches = [
        GridSearchCV(plain_knn(True), {"n_neighbors": KS}, cv=folds, n_jobs=-1),
        nearkin.KNeighborsClassifierCV(KS, **fixed, feature_weights="none", cv=folds),
    ]
    slow, fast = (best_of(3, search.fit, X, y).seconds for search in searches)
    gap = np.ptp([search.cv_results_["mean_test_score"] for search in searches], axis=0).max()
    print_header("GridSearchCV(n_jobs=-1)", "nearkin", "Times sooner", "Largest score difference")
    print_row([format_seconds(slow), format_seconds(fast), f"{slow / fast:.0f}", f"{gap:.1e}"])


def search() -> None:
    """The whole default search against the recipe's search over k alone."""
    print_header("Table", "Rows", "Recipe", "nearkin", "Ratio")
    sizes = [(name, 1_000) for name in ("magic", "digits", "credit-g", "red wine", "ames")]
    sizes += [(name, 5_000) for name in ("letter", "bank", "abalone")]
    sizes += [(name, 20_000) for name in ("skin", "magic", "covertype", "california")]
    for name, n_rows in sizes:
        X, y, drop = load(TABLES[name], n_rows)
        classify = TABLES[name].classify
        over_k = GridSearchCV(plain_knn(classify), {"n_neighbors": KS})
        slow = measure(make_pipeline(preprocessing(), over_k).fit, X.drop(columns=drop), y).seconds
        fast = best_of(2, tuned(classify).fit, X, y).seconds
        print_row([name, len(X), format_seconds(slow), format_seconds(fast), f"{fast / slow:.2f}"])


def digits_60k() -> None:
    """Tune on MNIST and score its test images, beside one plain scikit-learn run."""
    rows, queries, labels = mnist(np.uint8)
    truth = idx_bytes("t10k-labels-idx1", header=8)
    print_header("MNIST", "Fit and predict", "Accuracy")
    for name, model in (("scikit-learn, k=5", plain_knn(True)), ("nearkin", tuned(True))):
        run = measure(lambda model=model: model.fit(rows, labels).score(queries, truth))
        print_row([name, format_seconds(run.seconds), f"{run.value:.2%}"])


def _fit_kddcup() -> list[str]:
    X, y, _ = load(TABLES["kddcup"])
    run = measure(tuned(True).fit, X, y)
    peak = f"{memory_in_use('VmHWM') / MB:.0f} MB" if run.peak_bytes else "not measured"
    return [f"{len(X):,}", format_seconds(run.seconds), peak, f"{run.value.best_score_:.2%}"]


def kddcup() -> None:
    """Tune on all of kddcup. The peak is the whole process's, the pandas frame included."""
    TABLES["kddcup"].read()
    print_header("kddcup rows", "Fit", "Peak memory", "Estimated accuracy")
    with Process() as process:
        print_row(process.call(_fit_kddcup))


def million() -> None:
    """Tune on a million rows, which should take under a minute."""
    X, y = make_classification(1_000_000, 20, n_informative=10, random_state=0)
    run = measure(tuned(True).fit, X, y)
    print_header("Rows x columns", "Fit", "Estimated accuracy")
    print_row(["1,000,000 x 20", format_seconds(run.seconds), f"{run.value.best_score_:.2%}"])


def _fit_wide(kind: str, count: int) -> list[str]:
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000 if kind in ("classes", "category columns") else 5_000, 20))
    y = X @ random.normal(size=(20, count if kind in ("labels", "outputs") else 1))
    if kind == "labels":
        y = y > 0
    elif kind == "classes":
        y = y.ravel().argsort().argsort() * count // len(y)
    elif kind == "category columns":
        codes = random.integers(30, size=(len(X), count))
        X, y = pd.DataFrame(codes).map("c{}".format), codes[:, :3].sum(axis=1) > 43
    warnings.simplefilter("ignore")
    tuned(kind != "outputs").fit(X[:500], y[:500])  # so that imports and kernels are loaded
    run = measure(tuned(kind != "outputs").fit, X, y)
    peak = f"{run.peak_bytes / MB:.0f}" if run.peak_bytes else ""
    return [f"{count:,} {kind}", f"{len(X):,}", format_seconds(run.seconds), peak]


def growth() -> None:
    """Ten times the labels, classes, outputs or category columns."""
    print_header("Table with", "Rows", "Fit", "Memory (MB)")
    for kind, count in {
        "labels": 30,
        "classes": 500,
        "outputs": 30,
        "category columns": 10,
    }.items():
        for factor in (1, 10):
            with Process() as process:
                print_row(process.call(_fit_wide, kind, count * factor))


def busy() -> None:
    """The CPU time of a fit while other programs keep every core busy: threads must not spin."""

    def cpu_seconds(name: str) -> float:
        X, y, _ = load(TABLES[name], 5_000)
        start = time.process_time()
        tuned(TABLES[name].classify).fit(X, y)
        return time.process_time() - start

    warnings.simplefilter("ignore", nearkin.TableWarning)
    names = ("digits", "bank", "ames")
    idle = [min(cpu_seconds(name) for _ in range(2)) for name in names]
    spin = [sys.executable, "-c", "while True: pass"]
    rivals = [subprocess.Popen(spin) for _ in range(2 * (os.cpu_count() or 1))]
    try:
        print_header("Table", "CPU time, idle", "Busy", "Times as much")
        for name, before in zip(names, idle, strict=True):
            after = cpu_seconds(name)
            print_row([name, *map(format_seconds, (before, after)), f"{after / before:.2f}"])
    finally:
        for rival in rivals:
            rival.kill()


def main() -> None:
    parts = {"accuracy": accuracy, "unseen": unseen, "grid": grid, "search": search}
    parts |= {"mnist": digits_60k, "kddcup": kddcup, "million": million}
    parts |= {"growth": growth, "busy": busy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part named {unknown.pop()}")
    warnings.filterwarnings("ignore", "The least populated class")
    print(hardware())
    for name in chosen:
        try:
            parts[name]()
        except Skipped as reason:
            print(f"\n{name}: {reason}")


if __name__ == "__main__":
    main()
