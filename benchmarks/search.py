"""Time nearkin against its peers: fit + search on all cores, with every answer checked."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import MB, Skipped, format_seconds, hardware, print_header, print_row
from benchmarks.peers import LIBRARIES, NEARKIN, PEERS, Entrant
from benchmarks.race import Result, Track
from benchmarks.workloads import WORKLOADS, Workload

LEGEND = """
Ratio is the fastest peer's time over nearkin's; ! marks a missed target. Memory is the peak
beyond the inputs and the result, against 1.5 times the training rows plus 100 MB.
~ estimated from a full fit and some of the queries.  * differs from the float64 oracle."""


class Row(NamedTuple):
    """The outcome of one workload."""

    name: str
    target: float
    ours: Result
    peers: dict[str, Result]
    allowed_bytes: float

    @property
    def ratio(self) -> float:
        """The fastest peer's time over nearkin's; NaN if no peer finished."""
        best = min((result.seconds for result in self.peers.values()), default=math.inf)
        return best / self.ours.seconds if best < math.inf else math.nan


def run_workload(track: Track, workload: Workload, peers: list[Entrant]) -> Row:
    """Time nearkin and the peers that suit `workload`, keeping each library's best setting."""
    track.set_up(workload)
    ours, entrants = track.time_nearkin(), list(filter(workload.admits, peers))
    results = sorted(zip(track.race(entrants), entrants, strict=True), key=lambda r: -r[0].seconds)
    best = {entrant.library: result for result, entrant in results}
    if results and not (ours.note or results[-1][0].note):
        theirs, fastest = results[-1]
        ours, best[fastest.library] = track.duel([NEARKIN, fastest], [ours, theirs])
    return Row(workload.name, workload.target, ours, best, 1.5 * track.training_bytes + 100 * MB)


def time_cell(result: Result | None) -> str:
    """Write a result's time, or why it has none."""
    if result is None or result.note:
        return result.note[:30] if result else ""
    return "~" * result.estimated + format_seconds(result.seconds) + " *" * (result.right is False)


def memory_cell(row: Row) -> str:
    """Write nearkin's peak memory beside its target."""
    if (used := row.ours.extra_bytes) is None:
        return ""
    return f"{used / MB:.0f} of {row.allowed_bytes / MB:.0f}" + " !" * (used > row.allowed_bytes)


def _cells(row: Row, libraries: list[str]) -> list[str]:
    ratio = "" if math.isnan(row.ratio) else f"**{row.ratio:.2f}**"
    ratio += " !" * (row.ratio < row.target)
    peers = [time_cell(row.peers.get(library)) for library in libraries]
    return [row.name, ratio, f"{row.target:g}", time_cell(row.ours), *peers, memory_cell(row)]


def _record(row: Row) -> dict[str, object]:
    def plain(result: Result) -> dict[str, object]:
        return result._asdict() | {"seconds": None if result.note else result.seconds}

    results = {name: plain(result) for name, result in {"nearkin": row.ours, **row.peers}.items()}
    ratio = None if math.isnan(row.ratio) else row.ratio
    return {"workload": row.name, "target": row.target, "ratio": ratio, "results": results}


def draw_ratios(rows: list[Row], path: Path) -> None:
    """Draw each workload's speed-up over its fastest peer."""
    from matplotlib.figure import Figure

    rows = [row for row in reversed(rows) if row.ratio > 0]
    names, ratios = [row.name for row in rows], [row.ratio for row in rows]
    figure = Figure(figsize=(8.5, 1.4 + 0.25 * len(rows)), layout="constrained")
    ax = figure.subplots()
    colours = ["#7fb5d6" if ratio >= 1 else "#f0b45a" for ratio in ratios]
    ax.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.7)
    for row in rows:
        place = max(row.ratio, 1), row.name
        ax.annotate(f"{row.ratio:.1f}", place, (5, 0), textcoords="offset points", va="center")
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.set_xlim(min([1, *ratios]), 2 * max([1, *ratios]))
    ax.set_ylim(-0.7, len(rows) - 0.3)
    ax.set(xlabel="times as fast as the fastest peer", title=hardware())
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("names", nargs="*", help="run the workloads whose name holds one of these")
    parser.add_argument("--peers", default=",".join(LIBRARIES), help="%(default)s, or none")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the best of")
    parser.add_argument("--json", type=Path, help="write the results here too")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this PNG file")
    arguments = parser.parse_args()
    arguments.peers = arguments.peers.split(",")
    if unknown := set(arguments.peers) - {*LIBRARIES, "none"}:
        parser.error(f"unknown peers {sorted(unknown)}: choose from {LIBRARIES}")
    words = [name.lower() for name in arguments.names] or [""]
    arguments.workloads = [w for w in WORKLOADS if any(word in w.name.lower() for word in words)]
    if not arguments.workloads:
        parser.error("no workload matches; they are:\n" + "\n".join(w.name for w in WORKLOADS))
    return arguments


def main() -> None:
    arguments = _arguments()
    peers = [peer for peer in PEERS if peer.library in arguments.peers and peer.installed()]
    libraries = list(dict.fromkeys(peer.library for peer in peers))
    notes = [f"{name}: not installed" for name in set(arguments.peers) - {*libraries, "none"}]
    print(hardware())
    print_header("Workload", "Ratio", "Target", "nearkin", *libraries, "Memory (MB)")
    rows = []
    with Track(arguments.repeats) as track:
        for workload in arguments.workloads:
            try:
                rows.append(run_workload(track, workload, peers))
                print_row(_cells(rows[-1], libraries))
            except Skipped as reason:
                notes.append(f"{workload.name}: {reason}")
    print(LEGEND, *(f"Skipped {note}" for note in notes), sep="\n")
    if arguments.json:
        document = {"hardware": hardware(), "workloads": list(map(_record, rows))}
        arguments.json.write_text(json.dumps(document, indent=1))
    if arguments.chart:
        draw_ratios(rows, arguments.chart)
    if wrong := [row.name for row in rows if not row.ours.right]:
        sys.exit(f"nearkin failed or was wrong on: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
