"""Hunt for slow commands: each one, as a whole process, on the tables that set no default."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Skipped, hardware, measure_command, print_header, print_row, shared
from benchmarks.sweep import CLIFF
from benchmarks.tuning_tables import MORE


def _commands(data: Path, target: str, folder: Path) -> dict[str, list[object]]:
    model, output = folder / "model", ["-o", folder / "out.csv"]
    train = ["train", data, "--target", target, "--model", model]
    return {
        "describe": ["describe", data],
        "train": train,
        "train --report": [*train, "--report", folder / "report.html"],
        "evaluate": ["evaluate", model, data],
        "predict": ["predict", model, data, *output],
        "similar --all": ["similar", data, "--all", *output],
        "update --add": ["update", model, "--add", data],
    }


def _seconds(name: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        commands = _commands(shared(f"more/{name}.csv.gz"), MORE[name][0], Path(folder))
        return {
            command: measure_command([sys.executable, "-m", "nearkin", *arguments]).seconds
            for command, arguments in commands.items()
        }


def main() -> None:
    print(hardware(), "\nA run may include compiling, so run this twice on a new machine.")
    try:
        times = {name: _seconds(name) for name in sys.argv[1:] or MORE}
    except Skipped as reason:
        sys.exit(str(reason))
    print_header("Command", "Median (s)", "Slowest (s)", "On", "Times the median")
    for command in next(iter(times.values())):
        each = {name: seconds[command] for name, seconds in times.items()}
        usual, slowest = statistics.median(each.values()), max(each, key=each.__getitem__)
        steepness = f"{each[slowest] / usual:.1f}" + " !" * (each[slowest] > CLIFF * usual)
        print_row([command, f"{usual:.2f}", f"{each[slowest]:.2f}", slowest, steepness])


if __name__ == "__main__":
    main()
