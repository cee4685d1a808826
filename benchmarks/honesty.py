"""Whether the scores and intervals that nearkin reports hold on new rows.

python -m benchmarks.honesty [alarms] [estimates] [intervals] [blanks] [time] [--against SRC]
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
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

import nearkin
from benchmarks.leak_tables import LEAKS, NAMES, SIMULATED, real
from benchmarks.measure import Skipped, hardware, print_header, print_row
from benchmarks.tuning_accuracy import outer_folds
from nearkin._workflow.evaluate import evaluate
from nearkin._workflow.output.progress import Progress
from nearkin._workflow.train import train

ALARM_ROWS, INTERVAL_ROWS, TIMED_ROWS = 8_000, 20_000, 20_000
# An estimate comes from a third of a table, up to this many rows. The rest of it is new.
KNOWN_ROWS, NEW_ROWS = 1_500, 12_000
REAL_DRAWS, SIMULATED_DRAWS = 2, 20
# The widening of held-out intervals was measured with seeds below this one.
FIRST_SEED = 100
BLANKED = ("king_county", "ames", "diamonds", "housing", "abalone")
TIMED = ("titanic", "adult", "ames", "diamonds", "caravan", "towns")


def _train(frame: pd.DataFrame, classify: bool | None, folder: Path, **options: Any) -> Any:
    frame.to_csv(folder / "known.csv", index=False)
    task = {True: "classification", False: "regression", None: None}[classify]
    return train(folder / "known.csv", targets=["y"], task=task, **options)


def _renamed(frame: pd.DataFrame) -> dict[str, str]:
    """Return a name that hints at nothing for each column but the target."""
    inputs = [name for name in frame if name != "y"]
    return {name: f"c{number}" for number, name in enumerate(inputs, 1)}


def alarms(folder: Path) -> None:
    """List all that `train` raises on the real tables, with their own names and without."""
    print_header("Table", "Names", "Raised", "Score", "Flattered", "Honest", "Expected")
    false_alarms, doubts = {"own": set(), "hidden": set()}, {"own": 0, "hidden": 0}
    seconds = np.zeros((len(NAMES), 2))
    for name, times in zip(NAMES, seconds, strict=True):
        frame, classify = real(name, ALARM_ROWS)
        cause = LEAKS.get(name, [None])[0]
        unused = set()
        for names, spelling in {"own": {}, "hidden": _renamed(frame)}.items():
            stages = _Stages()
            record = _train(frame.rename(columns=spelling), classify, folder, progress=stages)
            times += stages.auditing, perf_counter() - stages.start
            doubts[names] += bool(record.doubts)
            original = {new: old for old, new in spelling.items()}
            for leak in record.leaks:
                expected = leak.cause in ("duplicates", cause)
                false_alarms[names] |= set() if expected else {name}
                raised = " ".join([leak.cause, *(original.get(c, c) for c in leak.columns)])
                figures = f"{leak.naive_score:.4g}", f"{leak.honest_score:.4g}"
                print_row([name, names, raised, leak.score, *figures, "yes" if expected else "NO"])
            if cause and cause not in (leak.cause for leak in record.leaks):
                print_row([name, names, "MISSED", "", "", "", "NO"])
            set_aside = {original.get(column, column) for column in record.set_aside}
            if spelling and set_aside - unused:
                print_row([name, names, f"LOST {sorted(set_aside - unused)}", "", "", "", "NO"])
            unused = set_aside
    print_header("Names", "Tables with another alarm", "Tables with a doubt")
    for names, tables in false_alarms.items():
        print_row([names, f"{len(tables)} of {len(NAMES)}", doubts[names]])
    shares = seconds[:, 0] / seconds[:, 1]
    print(
        f"\nThe audit took {seconds[:, 0].sum() / seconds[:, 1].sum():.0%} of the time of train, "
        f"and at most {shares.max():.0%}, on {NAMES[shares.argmax()]}."
    )


class _Stages(Progress):
    """Times the audit, as the stage in which `train` says that it is checking for leaks."""

    def __init__(self) -> None:
        super().__init__()
        self.start = self._since = perf_counter()
        self.auditing = 0.0
        self._stage = ""

    def update(self, stage: str, done: float = 0, total: float | None = None) -> None:
        now = perf_counter()
        self.auditing += (now - self._since) * (self._stage == "Checking for leaks")
        self._since, self._stage = now, stage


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


def blanks(folder: Path) -> None:
    """Show what 90% intervals cover, and what is marked, once the heaviest columns are blanked."""
    print_header("Table", "None blank", "The heaviest", "The two heaviest", "The three heaviest")
    for name in BLANKED:
        X = real(name, INTERVAL_ROWS)[0]
        y = X.pop("y").to_numpy()
        known, new = next(outer_folds(X))
        model = nearkin.KNeighborsRegressorCV().fit(X.iloc[known], y[known])
        heaviest = sorted(model.column_weights_, key=model.column_weights_.get, reverse=True)
        cells = []
        for n_blank in range(4):
            answer = model.consult(X.iloc[new].assign(**dict.fromkeys(heaviest[:n_blank], np.nan)))
            low, high = answer.interval.T
            covered = np.mean((low <= y[new]) & (y[new] <= high))
            cells.append(f"{covered:.1%} ({answer.far.mean():.0%} marked)")
        print_row([name, *cells])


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
    parts = {"alarms": alarms, "estimates": estimates, "intervals": intervals, "blanks": blanks}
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
