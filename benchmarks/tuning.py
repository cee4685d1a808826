"""The self-tuning estimators beside the usual kNN recipe and a random forest.

Run ``python -m benchmarks.tuning [accuracy] [grid] [search] [mnist] [kddcup]``.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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
from benchmarks.tuning_tables import TABLES, load

KS = list(range(1, 31))
MAX_ROWS = 20_000
# Outer folds, five to a round, are drawn until this many rows have been predicted.
TEST_ROWS = 4_000
MAX_FOLDS = 15


def preprocessing() -> Any:
    """Median and standard scale for numbers, one-hot for the rest."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    others = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=others
    )


def plain_knn(classify: bool, **params: Any) -> Any:
    kind = neighbors.KNeighborsClassifier if classify else neighbors.KNeighborsRegressor
    return kind(**params)


def tuned(classify: bool) -> Any:
    return nearkin.KNeighborsClassifierCV() if classify else nearkin.KNeighborsRegressorCV()


def best_k(rows: Any, y: Any, classify: bool) -> int:
    """The k that five-fold GridSearchCV picks, from one scikit-learn search a fold."""
    values = np.eye(len(set(y)))[pd.factorize(y, sort=True)[0]] if classify else y
    scores = np.zeros(len(KS))
    for train, test in check_cv(5, y, classifier=classify).split(rows, y):
        index = neighbors.NearestNeighbors(n_neighbors=max(KS)).fit(rows[train])
        sums = values[train][index.kneighbors(rows[test])[1]].cumsum(axis=1)
        if classify:
            scores += (sums.argmax(axis=2) == values[test].argmax(axis=1)[:, None]).mean(axis=0)
        else:
            scores -= ((sums / KS - y[test, None]) ** 2).mean(axis=0) / y[test].var()
    return KS[scores.argmax()]


def recipe(X: Any, y: Any, queries: Any, classify: bool) -> Any:
    steps = preprocessing()
    rows = steps.fit_transform(X)
    model = plain_knn(classify, n_neighbors=best_k(rows, y, classify))
    return model.fit(rows, y).predict(steps.transform(queries))


def forest(X: Any, y: Any, queries: Any, classify: bool) -> Any:
    kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
    return make_pipeline(preprocessing(), kind(random_state=0)).fit(X, y).predict(queries)


def ours(X: Any, y: Any, queries: Any, classify: bool) -> Any:
    return tuned(classify).fit(X, y).predict(queries)


def outer_folds(X: pd.DataFrame) -> Iterator[tuple[Any, Any]]:
    """Yield training and test rows, identical rows on one side and the training rows shuffled."""
    twins = pd.util.hash_pandas_object(X, index=False)
    predicted = 0
    for seed in range(MAX_FOLDS // 5):
        for train, test in GroupKFold(5, shuffle=True, random_state=seed).split(X, groups=twins):
            yield np.random.default_rng(seed).permutation(train), test
            predicted += len(test)
            if predicted >= TEST_ROWS:
                return


def outer_error(method: Callable[..., Any], X: pd.DataFrame, y: Any, classify: bool) -> float:
    """Return the error rate, or the RMSE, over the outer folds."""
    losses = []
    for train, test in outer_folds(X):
        predicted = method(X.iloc[train], y[train], X.iloc[test], classify)
        losses.append(predicted != y[test] if classify else (predicted - y[test]) ** 2)
    mean = np.concatenate(losses).mean()
    return float(mean if classify else np.sqrt(mean))


def accuracy() -> None:
    """nearkin gets each table raw; the other two get it without its ID and text columns."""
    for classify, measure_name in ((True, "error rate"), (False, "RMSE")):
        print_header(f"Table ({measure_name})", "Rows", "Recipe", "nearkin", "Forest", "Ratio")
        ratios = []
        for name in (name for name, table in TABLES.items() if table.classify == classify):
            try:
                X, y, drop = load(name, MAX_ROWS)
            except Skipped as reason:
                print_row([name, reason, *[""] * 4])
                continue
            clean = X.drop(columns=drop)
            runs = ((recipe, clean), (ours, X), (forest, clean))
            errors = np.array([outer_error(method, rows, y, classify) for method, rows in runs])
            ratios.append(errors[1:] / errors[0])
            print_row([name, len(X), *(f"{e:.4g}" for e in errors), f"{ratios[-1][0]:.2f}"])
        removed = (f"{share:.1%}" for share in 1 - gmean(ratios))
        print_row(["Removed (geometric mean)", "", "", *removed, ""])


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
        X, y, drop = load(name, n_rows)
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
    X, y, _ = load("kddcup")
    run = measure(tuned(True).fit, X, y)
    peak = f"{memory_in_use('VmHWM') / MB:.0f} MB" if run.peak_bytes else "not measured"
    return [f"{len(X):,}", format_seconds(run.seconds), peak, f"{run.value.best_score_:.2%}"]


def kddcup() -> None:
    """Tune on all of kddcup. The peak is the whole process's, the pandas frame included."""
    TABLES["kddcup"].read()
    print_header("kddcup rows", "Fit", "Peak memory", "Estimated accuracy")
    with Process() as process:
        print_row(process.call(_fit_kddcup))


def main() -> None:
    parts = {"accuracy": accuracy, "grid": grid, "search": search}
    parts |= {"mnist": digits_60k, "kddcup": kddcup}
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
