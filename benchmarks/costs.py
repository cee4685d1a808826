"""Time each kind of scan on one core, beside the price that the planner puts on it."""

from functools import partial

from benchmarks.datasets import gaussian
from benchmarks.measure import best_of, hardware, print_header, print_row
from nearkin._search.job import Job
from nearkin._search.metrics.table import geometry_of
from nearkin._search.plan.chooser import IndexChooser
from nearkin._search.store.duplicates import find_distinct

K, N_QUERIES = 10, 1_008
#: Rows, columns and metric.
SHAPES = [(100_000, n, metric) for metric in ("euclidean", "manhattan") for n in (8, 32, 256)]


def main() -> None:
    print(hardware())
    print_header("Rows", "Metric", "Index", "Priced (us)", "Timed (us)", "Ratio")
    for n_rows, n_columns, metric in SHAPES:
        values, queries, _ = gaussian(n_rows, n_columns, N_QUERIES)
        geometry, distinct = geometry_of(metric, {}, values), find_distinct(values, 1)
        assert geometry is not None
        job = Job(queries, K, n_jobs=1)
        planner = IndexChooser(geometry, geometry.dense(values), distinct, job, 10**6)
        for option in planner.options("auto"):
            if option.is_tree and n_columns > 8:
                continue
            index = option.build(distinct, 1)
            priced = index.query_cost = planner.cost(index, *index.count_work(queries, K)[:2])
            search = partial(index.nearest, job, False)
            timed = best_of(5, search).seconds * 1e9 / N_QUERIES
            figures = (f"{x:.2f}" for x in (priced / 1e3, timed / 1e3, timed / priced))
            print_row([f"{n_rows:,} x {n_columns}", metric, option.name, *figures])


if __name__ == "__main__":
    main()
