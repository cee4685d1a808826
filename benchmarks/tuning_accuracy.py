"""The self-tuning estimators' accuracy beside default CatBoost, a random forest and the usual kNN.

Every method runs on one thread, and is timed by the CPU time of its `fit`.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import nearkin
from benchmarks.measure import Skipped, print_header, print_row
from benchmarks.tuning_tables import Table, load

KS = list(range(1, 31))
MAX_ROWS = 10_000
# Of five outer folds, as many are used as it takes to predict about this many rows.
N_FOLDS, TEST_ROWS = 5, 2_000
#: The most that nearkin's geometric means, and any one Brier score or RMSE, may be of CatBoost's.
TARGETS = {"error rate": 0.98, "Brier score": 0.98, "RMSE": 1.0, "worst": 1.2, "fit time": 0.5}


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


def tuned(classify: bool, **params: Any) -> Any:
    kind = nearkin.KNeighborsClassifierCV if classify else nearkin.KNeighborsRegressorCV
    return kind(**params)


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


def recipe(X: Any, y: Any, classify: bool) -> Any:
    k = best_k(preprocessing().fit_transform(X), y, classify)
    return make_pipeline(preprocessing(), plain_knn(classify, n_neighbors=k)).fit(X, y)


def forest(X: Any, y: Any, classify: bool) -> Any:
    kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
    return make_pipeline(preprocessing(), kind(random_state=0)).fit(X, y)


def boosting(X: Any, y: Any, classify: bool) -> Any:
    try:
        import catboost
    except ImportError:
        raise Skipped("needs catboost, from the bench extra") from None
    categories = list(X.select_dtypes(exclude="number"))
    as_text = FunctionTransformer(
        lambda rows: rows.assign(**{name: rows[name].map(str) for name in categories})
    ).fit(X)
    kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    return make_pipeline(as_text, model.fit(as_text.transform(X), y, cat_features=categories))


def ours(X: Any, y: Any, classify: bool) -> Any:
    return tuned(classify, n_jobs=1).fit(X, y)


METHODS = {"Recipe": recipe, "Forest": forest, "CatBoost": boosting, "nearkin": ours}


class Result(NamedTuple):
    """A method's losses on one table, by name, and its CPU seconds."""

    losses: dict[str, float]
    fit_seconds: float
    predict_seconds: float


def outer_folds(
    X: pd.DataFrame, date: str | None = None, subject: str | None = None, test_rows: int = TEST_ROWS
) -> Iterator[tuple[Any, Any]]:
    """Yield shuffled training rows and test rows. Identical rows, or subjects, stay together."""
    shuffled = np.random.default_rng(0).permutation
    if date is not None:
        later = X[date] >= X[date].quantile(1 - 1 / N_FOLDS)
        yield shuffled(np.flatnonzero(~later)), np.flatnonzero(later)
        return
    groups = pd.util.hash_pandas_object(X[subject or X.columns], index=False)
    predicted = 0
    for train, test in GroupKFold(N_FOLDS, shuffle=True, random_state=0).split(X, groups=groups):
        yield shuffled(train), test
        if (predicted := predicted + len(test)) >= 0.9 * test_rows:
            return


def score(method: Callable[..., Any], table: Table) -> Result:
    """nearkin gets the table raw. The others get it without the columns that a user would drop."""
    X, y, drop = load(table, MAX_ROWS)
    folds, y = (
        list(outer_folds(X, table.time, table.subject)),
        pd.factorize(y, sort=True)[0] if table.classify else y,
    )
    if method is not ours:
        dates = {name: X[name].astype("int64") for name in X.select_dtypes("datetime")}
        X = X.assign(**dates).drop(columns=drop)
    squares, mistakes, seconds = [], [], np.zeros(2)
    for train, test in folds:
        start = time.process_time()
        model = method(X.iloc[train], y[train], table.classify)
        fitted = time.process_time()
        answers = (model.predict_proba if table.classify else model.predict)(X.iloc[test])
        seconds += fitted - start, time.process_time() - fitted
        if table.classify:
            proba = np.zeros((len(test), y.max() + 1))
            proba[:, np.unique(y[train])] = answers
            mistakes += list(proba.argmax(axis=1) != y[test])
            squares += list(((proba - np.eye(y.max() + 1)[y[test]]) ** 2).sum(axis=1))
        else:
            squares += list((answers - y[test]) ** 2)
    if not table.classify:
        return Result({"RMSE": np.mean(squares) ** 0.5}, *seconds)
    # One mistake is added to every count, so that a ratio exists where a method makes none.
    error_rate = (sum(mistakes) + 1) / len(mistakes)
    return Result({"error rate": error_rate, "Brier score": np.mean(squares)}, *seconds)


def compare(tables: dict[str, Table]) -> None:
    """Print CatBoost's losses, and the other methods' as multiples of them."""
    others = [name for name in METHODS if name != "CatBoost"]
    print_header("Table", "Loss", "CatBoost", *others)
    ratios: dict[str, list[Any]] = {}
    seconds = dict.fromkeys(METHODS, 0.0)
    ours(*load(next(iter(tables.values())), 200)[:2], True)  # Loads the kernels.
    for name, table in tables.items():
        try:
            with threadpool_limits(1):
                results = {label: score(method, table) for label, method in METHODS.items()}
        except Skipped as reason:
            print_row([name, reason, *[""] * len(METHODS)])
            continue
        for label, result in results.items():
            seconds[label] += result.fit_seconds
        for loss, theirs in results["CatBoost"].losses.items():
            row = [results[label].losses[loss] / theirs for label in others]
            ratios.setdefault(loss, []).append(row)
            print_row([name, loss, f"{theirs:.4g}", *(f"{ratio:.2f}" for ratio in row)])
    if not ratios:
        return
    summary = {loss: gmean(rows) for loss, rows in ratios.items()}
    summary["worst"] = np.max(ratios.get("Brier score", []) + ratios.get("RMSE", []), axis=0)
    summary["fit time"] = [seconds[label] / seconds["CatBoost"] for label in others]
    print_header("Over CatBoost's", *others, "Target")
    for name, row in summary.items():
        verdict = f"{TARGETS[name]} {'met' if row[-1] <= TARGETS[name] else 'MISSED'}"
        print_row([name, *(f"{ratio:.3f}" for ratio in row), verdict])
