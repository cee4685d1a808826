"""Whether the scores and intervals that nearkin reports hold on new rows.

Run ``python -m benchmarks.honesty [alarms] [estimates] [intervals] [time] [--against SRC]``.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import nearkin
from benchmarks.leak_tables import LEAKS, NAMES, SIMULATED, real
from benchmarks.measure import Skipped, hardware, print_header, print_row
from benchmarks.tuning_accuracy import outer_folds
from nearkin._workflow.evaluate import evaluate
from nearkin._workflow.train import train

ALARM_ROWS, INTERVAL_ROWS, TIMED_ROWS = 8_000, 20_000, 20_000
# An estimate comes from a third of a table, up to this many rows. The rest of it is new.
KNOWN_ROWS, NEW_ROWS = 1_500, 12_000
REAL_DRAWS, SIMULATED_DRAWS = 2, 20
# The widening of held-out intervals was measured with seeds below this one.
FIRST_SEED = 100
TIMED = ("titanic", "adult", "ames", "diamonds", "caravan", "towns")


def _train(frame: pd.DataFrame, classify: bool | None, folder: Path, **options: Any) -> Any:
    frame.to_csv(folder / "known.csv", index=False)
    task = {True: "classification", False: "regression", None: None}[classify]
    return train(folder / "known.csv", targets=["y"], task=task, **options)


def alarms(folder: Path) -> None:
    """List all that `train` raises on the real tables."""
    print_header("Table", "Raised", "Score", "Flattered", "Honest", "Expected")
    quiet = 0
    for name in NAMES:
        leaks = _train(*real(name, ALARM_ROWS), folder).leaks
        for leak in leaks:
            expected = leak.cause == "duplicates" or leak.cause == LEAKS.get(name, [None])[0]
            figures = f"{leak.naive_score:.4g}", f"{leak.honest_score:.4g}"
            raised = f"{leak.cause} {leak.named}"
            print_row([name, raised, leak.score, *figures, "yes" if expected else "NO"])
        if name in LEAKS and not leaks:
            print_row([name, "MISSED", "", "", "", "NO"])
        quiet += not leaks
    print(f"\nNothing was raised on {quiet} of {len(NAMES)} tables.")


def _real_draws() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, bool | None]]:
    for name in NAMES:
        frame, classify = real(name, KNOWN_ROWS + NEW_ROWS)
        cause, column = LEAKS.get(name, (None, None))
        units = pd.util.hash_pandas_object(frame.drop(columns="y"), index=False)
        units = frame[column] if cause == "subjects" else units
        for seed in range(REAL_DRAWS):
            random = np.random.default_rng(FIRST_SEED + seed)
            if cause == "time":  # New rows follow for as long as the test rows did.
                dates = np.unique(frame[column])
                end = len(dates) * (2 + seed) // (2 + REAL_DRAWS)
                known, new = (
                    frame[column].isin(d) for d in np.split(dates, [end, end * 6 // 5])[:2]
                )
            else:
                distinct = random.permutation(units.unique())
                share = min(1 / 3, KNOWN_ROWS / len(frame))
                known = units.isin(distinct[: int(share * len(distinct))])
                new = ~known
            yield "real tables", frame[known], frame[new], classify


def _simulated_draws() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, bool | None]]:
    for simulate in SIMULATED:
        for seed in range(FIRST_SEED, FIRST_SEED + SIMULATED_DRAWS):
            frame = simulate(np.random.default_rng(seed), KNOWN_ROWS + NEW_ROWS)
            if "date" in frame:  # No estimate holds for ever: new rows span as long as known ones.
                frame = frame[: 2 * KNOWN_ROWS]
            yield simulate.__name__, frame[:KNOWN_ROWS], frame[KNOWN_ROWS:], None


def estimates(folder: Path) -> None:
    """Count how often the saved model's score on new rows lies in the headline's interval."""
    tallies: dict[str, list[tuple[bool, bool, bool]]] = {}
    for name, known, new, classify in (*_real_draws(), *_simulated_draws()):
        record = _train(known, classify, folder, model=folder / "model")
        new.to_csv(folder / "new.csv", index=False)
        headline, (low, high) = record.scores.headline, record.scores.interval
        earned = evaluate(folder / "model", folder / "new.csv").scores.values[headline]
        worse = earned > high if headline == "rmse" else earned < low
        alarm = any(leak.cause != "duplicates" for leak in record.leaks)
        for key in (name, "all"):
            tallies.setdefault(key, []).append((low <= earned <= high, worse, alarm))
    print_header("Tables", "Runs", "Within the interval", "New rows did worse", "Alarms")
    for name in sorted(tallies, key=lambda name: name == "all"):
        print_row([name, len(tallies[name]), *np.sum(tallies[name], axis=0)])


def intervals(folder: Path) -> None:
    """Show what 90% intervals cover in each tenth of the predictions, cheapest first."""
    print_header("Table", "Rows", *map(str, range(1, 11)), "All")
    for name in ("ames", "diamonds", "housing"):
        X = real(name, INTERVAL_ROWS)[0]
        y, predictions, covered = X.pop("y").to_numpy(), [], []
        for known, new in outer_folds(X, test_rows=4_000):
            model = nearkin.KNeighborsRegressorCV().fit(X.iloc[known], y[known])
            low, high = model.predict_interval(X.iloc[new], 0.9).T
            predictions.append(model.predict(X.iloc[new]))
            covered.append((low <= y[new]) & (y[new] <= high))
        in_order = np.concatenate(covered)[np.concatenate(predictions).argsort()]
        shares = [part.mean() for part in (*np.array_split(in_order, 10), in_order)]
        print_row([name, f"{len(in_order):,}", *(f"{share:.1%}" for share in shares)])


def _cpu_seconds(path: Path, source: str) -> float:
    command = [sys.executable, "-m", "nearkin", "train", path, "--target", "y"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        command, env=os.environ | {"PYTHONPATH": source}, check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time(folder: Path, against: str | None) -> None:
    """Compare the CPU time of `train` with another checkout's, on tables with nothing to find."""
    if against is None:
        raise Skipped("--against names the src folder of the version to compare with")
    sources = against, str(Path(nearkin.__file__).parents[1])
    simulators = {simulate.__name__: simulate for simulate in SIMULATED}
    print_header("Table", "Other version", "This one", "Ratio", "Target")
    for name in TIMED:
        if name in simulators:
            frame = simulators[name](np.random.default_rng(0), TIMED_ROWS)
        else:
            frame = real(name, TIMED_ROWS)[0]
        frame.to_csv(folder / "timed.csv", index=False)
        runs = [[_cpu_seconds(folder / "timed.csv", each) for each in sources] for _ in range(3)]
        other, own = np.min(runs, axis=0)
        print_row([name, f"{other:.2f} s", f"{own:.2f} s", f"{own / other:.2f}", "at most 1.3"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all of them by default")
    parser.add_argument("--against", metavar="SRC", help="another checkout's src folder")
    arguments = parser.parse_args()
    parts = {"alarms": alarms, "estimates": estimates, "intervals": intervals}
    parts["time"] = lambda folder: time(folder, arguments.against)
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"choose among {', '.join(parts)}, not {', '.join(unknown)}")
    warnings.simplefilter("ignore", nearkin.TableWarning)
    print(hardware())
    for name in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            try:
                parts[name](Path(folder))
            except Skipped as reason:
                print(f"Skipped {name}: {reason}")


if __name__ == "__main__":
    main()
