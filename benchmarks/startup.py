"""Time a whole short script, with a warm kernel cache and an empty one, against scikit-learn."""

import sys
import tempfile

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


def _seconds(library: str, cache: str, repeats: int) -> float:
    command = [sys.executable, "-c", SCRIPT.format(library=library)]
    return min(measure_command(command, {"NUMBA_CACHE_DIR": cache}).seconds for _ in range(repeats))


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        theirs = _seconds("sklearn.neighbors", cache, REPEATS)
        empty = _seconds("nearkin", cache, 1)
        warm = _seconds("nearkin", cache, REPEATS)
    print(hardware())
    print_header("Digits, 15 values of k", "Whole process", "Times scikit-learn's", "At most")
    print_row(["scikit-learn", format_seconds(theirs), "", ""])
    for name, seconds, limit in ("warm", warm, 1.5), ("empty", empty, 6):
        ratio = f"{seconds / theirs:.2f}" + " !" * (seconds > limit * theirs)
        print_row([f"nearkin, {name} kernel cache", format_seconds(seconds), ratio, limit])
    output, seconds, _ = measure_command([sys.executable, "-c", HELP])
    heavy = output.rpartition("\n")[2] or "neither Numba nor scikit-learn"
    print(f"\n`nearkin --help` takes {format_seconds(seconds)} and imports {heavy}.")


if __name__ == "__main__":
    main()
