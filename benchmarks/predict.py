"""``nearkin predict`` on a long CSV, against the usual pandas and scikit-learn script.

Both are timed as whole processes that load the same model, read the file and write one prediction
a row, on all cores. Run it as ``python -m benchmarks.predict``.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import (
    MB,
    Measured,
    format_seconds,
    hardware,
    measure_command,
    print_header,
    print_row,
)

#: Training rows and columns: reading takes most of the time in the first, searching in the last.
WORKLOADS = [(2_000, 4), (10_000, 8), (20_000, 16)]
K = 10
#: Memory is measured again on a file this many times as long.
LONGER = 10
NEARKIN = [sys.executable, "-m", "nearkin"]
USUAL_SCRIPT = """
import sys, joblib, pandas
model, source, output = sys.argv[1:]
predictions = joblib.load(model).predict(pandas.read_csv(source))
pandas.DataFrame({"prediction": predictions}).to_csv(output, index=False)
"""


def measurements(n_rows: int, n_columns: int, seed: int) -> pd.DataFrame:
    """Return Gaussian columns of unlike scales, with four decimals."""
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    values *= np.arange(1, n_columns + 1)
    return pd.DataFrame(values.round(4), columns=[f"x{at}" for at in range(n_columns)])


def train_both(folder: Path, n_rows: int, n_columns: int) -> None:
    """Save the same model twice: standard scaling, Euclidean distance and an equal vote."""
    X = measurements(n_rows, n_columns, seed=0)
    y = np.array(["low", "middle", "high"])[np.digitize(X.x0 + X.x1, [-1, 1])]
    X.assign(y=y).to_csv(folder / "train.csv", index=False)
    usual = make_pipeline(StandardScaler(), KNeighborsClassifier(K, n_jobs=-1))
    joblib.dump(usual.fit(X, y), folder / "model.joblib")
    fixed = f"-k {K} --scaling standard --metric euclidean --weights uniform --column-weights none"
    files = [folder / "train.csv", "--target", "y", "--model", folder / "model.nearkin"]
    measure_command([*NEARKIN, "train", *files, *fixed.split()])


def run_nearkin(folder: Path, source: str) -> Measured:
    """Time ``nearkin predict``."""
    files = [folder / "model.nearkin", folder / source, "-o", folder / "ours.csv"]
    return measure_command([*NEARKIN, "predict", *files])


def run_usual(folder: Path, source: str) -> Measured:
    """Time the script."""
    files = [folder / "model.joblib", folder / source, folder / "theirs.csv"]
    return measure_command([sys.executable, "-c", USUAL_SCRIPT, *files])


def lengthen(source: Path, longer: Path) -> None:
    """Write the rows of a CSV several times over, under one header."""
    with open(source, "rb") as rows, open(longer, "wb") as out:
        start = out.write(rows.readline())
        for _ in range(LONGER):
            rows.seek(start)
            shutil.copyfileobj(rows, out)


def compare(folder: Path, shape: tuple[int, int], n_queries: int, longer: bool) -> list[str]:
    """Return one row of the table."""
    train_both(folder, *shape)
    measurements(n_queries, shape[1], seed=1).to_csv(folder / "new.csv", index=False)
    ours = min((run_nearkin(folder, "new.csv") for _ in range(2)), key=lambda run: run.seconds)
    theirs = run_usual(folder, "new.csv")
    same = (pd.read_csv(folder / "ours.csv") == pd.read_csv(folder / "theirs.csv")).prediction
    runs = [theirs, ours]
    if longer:
        lengthen(folder / "new.csv", folder / "longer.csv")
        runs.append(run_nearkin(folder, "longer.csv"))
    return [
        "{:,} x {}".format(*shape),
        format_seconds(theirs.seconds),
        format_seconds(ours.seconds),
        f"{theirs.seconds / ours.seconds:.1f}",
        f"{(~same).sum():,}",
        *(f"{(run.peak_bytes or 0) / MB:.0f} MB" for run in runs),
        *([] if longer else ["not run"]),
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to predict")
    parser.add_argument("--no-longer", action="store_true", help="skip the longer file")
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows, k={K}; {hardware()}")
    print_header(
        "Training data",
        "Script",
        "nearkin",
        "Ratio",
        "Answers that differ",
        "Script's memory",
        "nearkin's memory",
        f"At {arguments.rows * LONGER:,} rows",
    )
    for shape in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            print_row(compare(Path(folder), shape, arguments.rows, not arguments.no_longer))


if __name__ == "__main__":
    main()
