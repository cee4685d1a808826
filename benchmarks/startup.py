"""Time whole short programs, with a warm kernel cache and an empty one."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import format_seconds, hardware, measure_command, print_header, print_row

REPEATS = 3
SCRIPT = """
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from {library} import KNeighborsClassifier

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
for k in range(1, 16):
    print(KNeighborsClassifier(k).fit(X_train, y_train).score(X_test, y_test))
"""
HELP = """
import sys
from nearkin.cli import main

try:
    main(["--help"])
finally:
    print("\\n" + ", ".join(name for name in ("numba", "sklearn") if name in sys.modules), end="")
"""


def _seconds(cache: str, repeats: int, *arguments: object) -> float:
    command = [sys.executable, *arguments]
    return min(measure_command(command, {"NUMBA_CACHE_DIR": cache}).seconds for _ in range(repeats))


def _print(name: str, seconds: float, other: str, other_seconds: float, limit: float) -> None:
    ratio = f"{seconds / other_seconds:.2f}" + " !" * (seconds > limit * other_seconds)
    print_row(
        [name, format_seconds(seconds), f"{other}, {format_seconds(other_seconds)}", ratio, limit]
    )


def main() -> None:
    print(hardware())
    print_header("Program", "Whole process", "Against", "Times as long", "At most")
    with tempfile.TemporaryDirectory() as cache:
        theirs = _seconds(cache, REPEATS, "-c", SCRIPT.format(library="sklearn.neighbors"))
        for name, repeats, limit in ("empty", 1, 6), ("warm", REPEATS, 1.5):
            ours = _seconds(cache, repeats, "-c", SCRIPT.format(library="nearkin"))
            _print(f"Digits for 15 values of k, {name} cache", ours, "scikit-learn", theirs, limit)
    with tempfile.TemporaryDirectory() as cache:
        model, rows = Path(cache, "model"), Path(cache, "rows.csv")
        empty, warm = (
            _seconds(cache, n, "-m", "nearkin", "demo", "--model", model) for n in (1, 2)
        )
        _print("`nearkin demo`, empty cache", empty, "warm cache", warm, 3)
        rows.write_text(("0," * 63 + "9\n") * 30)
        ours = _seconds(cache, 2 * REPEATS, "-m", "nearkin", "predict", model, rows)
        theirs = _seconds(cache, REPEATS, "-c", imports := "import sklearn.neighbors, pandas")
        _print("`nearkin predict`, 30 rows", ours, f"`{imports}`", theirs, 0.65)
    output, seconds, _ = measure_command([sys.executable, "-c", HELP])
    heavy = output.rpartition("\n")[2] or "neither Numba nor scikit-learn"
    print(f"\n`nearkin --help` takes {format_seconds(seconds)} and imports {heavy}.")


if __name__ == "__main__":
    main()
