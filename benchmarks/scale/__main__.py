"""Measure approximate search and graphs, memory maps under a cap, and a local Dask cluster."""

import argparse

from benchmarks.measure import Skipped, hardware
from benchmarks.scale import approximate, cluster, graph, memory_map

PARTS = {
    "approximate": (approximate, list(approximate.DATA)),
    "graph": (graph, list(graph.DATA)),
    "memory-map": (memory_map, memory_map.DTYPES),
    "cluster": (cluster, ["wide"]),
}
#: Cases that take minutes, and run only when named.
SLOW = {"million", "synthetic"}


def main() -> None:
    known = [name for part, (_, cases) in PARTS.items() for name in (part, *cases)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"parts or their cases: {', '.join(known)}")
    names = parser.parse_args().names or list(PARTS)
    if unknown := set(names) - set(known):
        parser.error(f"unknown names {sorted(unknown)}: choose from {', '.join(known)}")
    print(hardware())
    skipped = []
    for part, (module, cases) in PARTS.items():
        chosen = [case for case in cases if case in names or (part in names and case not in SLOW)]
        if chosen:
            module.print_heading()
        for case in chosen:
            try:
                module.run(case)
            except Skipped as reason:
                skipped.append(f"Skipped {case}: {reason}")
    print("", *skipped, sep="\n")


if __name__ == "__main__":
    main()
