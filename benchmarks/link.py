"""Time and score `similar` and `link` beside a TF-IDF recipe and Splink.

python -m benchmarks.link [tables] [groups] [scale]
"""

import sys
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd

import nearkin
from benchmarks import link_peers, link_tables
from benchmarks.link_tables import Case
from benchmarks.measure import (
    MB,
    Failed,
    Process,
    Skipped,
    hardware,
    measure,
    print_header,
    print_row,
    shared,
)

#: Which tables lose the partners that are deleted.
DELETIONS = {"": (), ", from the right": (1,), ", from the left": (0,), ", from both": (0, 1)}
SIZES = (100_000, 1_000_000)
#: Targets: how far behind the recipe a table may be, and how far ahead the mean must be; the share
#: of Splink's time; and the time for ten times the rows.
MARGIN, MAX_TIME_SHARE, MAX_GROWTH = 0.03, 0.5, 15
SPLINK_SECONDS = 60
SPLINKS = {
    "Splink, its comparisons for people": link_peers.splink_people,
    "Splink, set up for speed": link_peers.splink_people_lean,
}


def are_true(links: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.isin(links.astype(np.int64) @ [1 << 32, 1], pairs @ [1 << 32, 1])


def f1(hits: np.ndarray, n_true: int) -> float:
    return 2 * hits.sum() / (len(hits) + n_true)


def best_f1(hits: np.ndarray, n_true: int) -> float:
    """Return the F1 of links, the likeliest first, when the list is cut at the best place."""
    return np.max(2 * hits.cumsum() / (np.arange(1, len(hits) + 1) + n_true), initial=0)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def ranked_first(case: Case, cosines: np.ndarray, side: int) -> tuple[float, float]:
    """Return how often `similar` and the recipe rank the partners of one side's rows first."""
    asking, partners = case.pairs[:, side], case.pairs[:, 1 - side]
    ours = nearkin.similar(case[1 - side], case[side], k=1)["row"].to_numpy()
    recipe = cosines.argmax(axis=1 - side)
    return np.mean(ours[asking] == partners), np.mean(recipe[asking] == partners)


def splink_f1(case: Case) -> str:
    try:
        with Process() as process:
            found = process.call(link_peers.splink_any, *case[:2], timeout=SPLINK_SECONDS)
    except Failed as failure:
        return str(failure)
    return f"{best_f1(are_true(link_peers.greedy(*found), case.pairs), len(case.pairs)):.3f}"


def tables() -> None:
    print_header(
        "Tables",
        "First for left rows (recipe)",
        "For right rows",
        "F1",
        "Recipe's best F1",
        "Splink's best F1",
        "Mean probability",
        "Precision",
    )
    verdicts = []
    for label, sides in DELETIONS.items():
        leads = []
        gains = []
        for name in link_tables.PUBLIC:
            case = link_tables.public(name)
            case = link_tables.without_partners(case, sides) if sides else case
            cosines = link_peers.recipe_cosines(case.left, case.right)
            firsts = [ranked_first(case, cosines, side) for side in range(2)]
            found = nearkin.link(case.left, case.right)
            hits = are_true(found[["left", "right"]].to_numpy(), case.pairs)
            ours = f1(hits, len(case.pairs))
            recipe_hits = are_true(link_peers.recipe_links(cosines), case.pairs)
            recipe = best_f1(recipe_hits, len(case.pairs))
            leads += [first - theirs for first, theirs in firsts]
            gains.append(ours - recipe)
            shares = [f"{first:.3f} ({theirs:.3f})" for first, theirs in firsts]
            scores = [f"{ours:.3f}", f"{recipe:.3f}", splink_f1(case)]
            trust = [f"{found['probability'].mean():.2f}", f"{hits.mean():.2f}"]
            print_row([name + label, *shares, *scores, *trust])
        is_met = min(leads + gains) >= -MARGIN and np.mean(gains) >= MARGIN
        verdicts.append(f"Mean gain in F1{label}: {np.mean(gains):+.3f}; {verdict(is_met)}")
    print("", *verdicts, sep="\n")


def groups() -> None:
    sites = pd.read_csv(shared("link/sites.csv.gz"))
    truth = pd.read_csv(shared("link/sites_groups.csv.gz"))["group"].to_numpy()
    is_same = truth[:, None] == truth
    n_true = np.triu(is_same, 1).sum()
    upper = np.triu_indices(len(sites), 1)
    cosines = link_peers.recipe_cosines(sites, sites)[upper]
    recipe = best_f1(is_same[upper][np.argsort(-cosines)], n_true)
    found = nearkin.link(sites)
    hits = is_same[found["left"], found["right"]]
    ours = f1(hits, n_true)
    print_header("Table", "Pairwise F1", "Recipe's best", "Mean probability", "Precision", "Target")
    figures = [ours, recipe, found["probability"].mean(), hits.mean()]
    print_row(["sites", *(f"{each:.3f}" for each in figures), verdict(ours > recipe)])


def _nearkin_people(left: pd.DataFrame, right: pd.DataFrame) -> np.ndarray:
    return nearkin.link(left, right)[["left", "right"]].to_numpy()


def timed(peer: str, n_rows: int) -> tuple[float, float, float, float]:
    """Return seconds, CPU seconds, peak megabytes and F1, after a smaller run that warms up."""
    warnings.simplefilter("ignore", nearkin.TableWarning)
    function = SPLINKS.get(peer, _nearkin_people)
    case = link_tables.people(n_rows)
    function(case.left[:25_000], case.right[:25_000])
    start = time.process_time()
    run = measure(function, case.left, case.right)
    cpu = time.process_time() - start
    if peer in SPLINKS:  # It is given the best threshold, and the rule of one partner.
        score = best_f1(are_true(link_peers.greedy(*run.value), case.pairs), len(case.pairs))
    else:
        score = f1(are_true(run.value, case.pairs), len(case.pairs))
    return run.seconds, cpu, (run.peak_bytes or 0) / MB, score


def scale() -> None:
    shared("link/febrl_left.csv.gz")
    print_header("Library", "Rows in each table", "Seconds", "CPU seconds", "Memory, MB", "F1")
    runs = []
    for peer, n_rows in [*product(SPLINKS, SIZES[:1]), *product(["nearkin"], SIZES)]:
        with Process() as process:
            seconds, cpu, memory, score = process.call(timed, peer, n_rows)
        runs.append((seconds, score))
        cost = [f"{seconds:.1f}", f"{cpu:.1f}", f"{memory:,.0f}"]
        print_row([peer, f"{n_rows:,}", *cost, f"{score:.4f}"])
    *splinks, small, large = runs
    print()
    for peer, (seconds, score) in zip(SPLINKS, splinks, strict=True):
        share = small[0] / seconds
        is_met = share <= MAX_TIME_SHARE and small[1] >= score
        print(f"Share of the time of {peer}, at no worse F1: {share:.2f}; {verdict(is_met)}")
    growth = large[0] / small[0]
    print(f"Time for ten times the rows: {growth:.1f} times; {verdict(growth <= MAX_GROWTH)}")


def main() -> None:
    warnings.simplefilter("ignore", nearkin.TableWarning)
    print(hardware())
    parts = {"tables": tables, "groups": groups, "scale": scale}
    for name in sys.argv[1:] or parts:
        try:
            parts[name]()
        except Skipped as reason:
            print(f"Skipped {name}: {reason}")


if __name__ == "__main__":
    main()
