"""Score `fill` and `outliers` on real tables, beside scikit-learn's usual tools.

python -m benchmarks.cleaning
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import nearkin
from benchmarks.measure import Skipped, hardware, print_header, print_row, shared

#: Each table, with the column whose rarer half of classes are the odd rows.
TABLES = {
    "messy/penguins.csv": "species",
    "messy/adult.data.gz": "column15",
    "messy/housing.csv.gz": "ocean_proximity",
    "messy/hypothyroid.arff": "Class",
    "messy/diamonds.csv.gz": "cut",
    "messy/abalone.data": "column1",
    "more/chile.csv.gz": "vote",
    "more/wage.csv.gz": "health",
    "more/remote_work.csv.gz": "Remote",
    "numeric/letter.csv.gz": "lettr",
}
MAX_ROWS = 5000
#: The share of cells that are hidden, and of rows that are odd.
HIDDEN, ODD = 0.1, 0.03
N_SEEDS = 3


def load(path: str) -> pd.DataFrame:
    table = nearkin.read(shared(path)).to_pandas().drop_duplicates()
    table = table.sample(min(len(table), MAX_ROWS), random_state=0).reset_index(drop=True)
    return table.loc[:, table.nunique() > 1]


def standardised(numbers: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return (numbers - like.mean()) / like.std().replace(0, 1)


def one_hot(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Return a block of flags for each column of strings, with NaN where that is blank."""
    columns = table.select_dtypes(exclude="number").items()
    return [pd.get_dummies(cells, dtype=float).where(cells.notna(), axis=0) for _, cells in columns]


def fill_errors(table: pd.DataFrame, seed: int) -> list[float]:
    """Return our and KNNImputer's RMSE in standard deviations; our and the mode's share wrong."""
    hidden = (np.random.default_rng(seed).random(table.shape) < HIDDEN) & table.notna()
    holed = table.mask(hidden)
    ours = nearkin.fill(holed)
    numbers = holed.select_dtypes("number")
    encoded = np.hstack([standardised(numbers, numbers), *one_hot(holed)])
    theirs = KNNImputer().fit_transform(encoded)[:, : numbers.shape[1]]
    truth = standardised(table[numbers.columns], numbers).to_numpy()
    where = hidden[numbers.columns].to_numpy()
    estimates = [standardised(ours[numbers.columns], numbers).to_numpy(), theirs]
    errors = [np.sqrt(np.mean((each - truth)[where] ** 2)) for each in estimates]
    names = table.columns.difference(numbers.columns)
    if names.empty:
        return [*errors, np.nan, np.nan]
    where = hidden[names].to_numpy()
    guesses = [ours[names], holed[names].fillna({name: holed[name].mode()[0] for name in names})]
    return errors + [(each != table[names]).to_numpy()[where].mean() for each in guesses]


def odd_tables(table: pd.DataFrame, label: str, seed: int) -> list[list[pd.DataFrame]]:
    """Return ordinary rows with those of rare classes, and then with rows of shuffled cells."""
    rng = np.random.default_rng(seed)
    classes = table[label].value_counts().index
    is_common = table[label].isin(classes[: (len(classes) + 1) // 2])
    X = table.drop(columns=label)
    others = X[~is_common & table[label].notna()]
    rare = others.sample(min(len(others), int(ODD * is_common.sum())), random_state=rng)
    n_shuffled = int(ODD * len(X))
    shuffled = X.apply(lambda c: c.sample(n_shuffled, random_state=rng).reset_index(drop=True))
    return [[X[is_common], rare], [X, shuffled]]


def outlier_aucs(ordinary: pd.DataFrame, odd: pd.DataFrame) -> list[float]:
    """Return the ROC AUC of ours, IsolationForest, and the distance to the tenth neighbour."""
    table = pd.concat([ordinary, odd], ignore_index=True)
    numbers = table.select_dtypes("number")
    encoded = np.nan_to_num(np.hstack([standardised(numbers, numbers), *one_hot(table)]))
    scores = [
        nearkin.outliers(table).sort_values("row")["score"],
        -IsolationForest(random_state=0).fit(encoded).score_samples(encoded),
        NearestNeighbors(n_neighbors=10).fit(encoded).kneighbors()[0][:, -1],
    ]
    return [roc_auc_score(np.arange(len(table)) >= len(ordinary), each) for each in scores]


def outlier_scores(table: pd.DataFrame, label: str, seed: int) -> list[float]:
    return [auc for rows in odd_tables(table, label, seed) for auc in outlier_aucs(*rows)]


def report(score, *headings: str) -> None:
    print_header("Table", *headings)
    rows = []
    for path, label in TABLES.items():
        table = load(path)
        rows.append(np.mean([score(table, label, seed) for seed in range(N_SEEDS)], axis=0))
        print_row([path.split("/")[1].split(".")[0], *(f"{each:.3f}" for each in rows[-1])])
    print_row(["Mean", *(f"{each:.3f}" for each in np.nanmean(rows, axis=0))])


def main() -> None:
    warnings.simplefilter("ignore", nearkin.TableWarning)
    print(hardware())
    peers = ("IsolationForest", "10th neighbour")
    try:
        report(
            lambda table, _, seed: fill_errors(table, seed),
            *("Numbers: RMSE", "KNNImputer", "Categories: share wrong", "Commonest"),
        )
        report(outlier_scores, "Rare classes: AUC", *peers, "Shuffled cells: AUC", *peers)
    except Skipped as reason:
        print(f"Skipped: {reason}")


if __name__ == "__main__":
    main()
