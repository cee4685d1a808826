"""Any table, through any format or frame library and in any column order, means one thing."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin
from nearkin._workflow.predict import predict

pytestmark = pytest.mark.filterwarnings("ignore")
N_ROWS, N_TRAINING = 60, 48
WORDS = ["red", "Köln", "old", 'say "hi"', "far, far", "away", "it's", "50%", "tall", "wide"]


def random_table(random):
    def times():
        return pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(3e7, size=N_ROWS), "s")

    def phrases(separator, n_words):
        return [separator.join(random.choice(WORDS, n_words)) for _ in range(N_ROWS)]

    makers = {
        "mass": lambda: (random.normal(size=N_ROWS) * 10.0 ** random.integers(5)).round(4),
        "count": lambda: random.integers(-3, 9, N_ROWS),
        "flag": lambda: random.random(N_ROWS) < 0.5,
        "colour": lambda: random.choice(WORDS, N_ROWS),
        "land": lambda: random.choice(["DE", "FR", "NA"], N_ROWS),
        "day": lambda: times().normalize(),
        "moment": times,
        "zoned": lambda: times().tz_localize("UTC").tz_convert("America/New_York"),
        "wait": lambda: pd.to_timedelta(random.integers(10**6, size=N_ROWS), "s"),
        "note": lambda: phrases(" ", 5),
        "tags": lambda: phrases("|", 2),
        "vector": lambda: random.normal(size=(N_ROWS, 3)).round(3).tolist(),
    }
    table = pd.DataFrame(
        {str(name): makers[name]() for name in random.permutation(list(makers))[:7]}
    )
    for name in table.columns.difference(["flag"])[::2]:
        table[name] = table[name].where(random.random(N_ROWS) > 0.1)
    return table


def spelled(table, day="%Y-%m-%d"):
    """Return the table with its times as strings, for the formats that have no type for them."""
    times = {n: table[n].map(str, "ignore") for n in ("moment", "zoned", "wait") if n in table}
    return table.assign(**times, **{n: table[n].dt.strftime(day) for n in ("day",) if n in table})


def to_workbook(table, path):
    book = openpyxl.Workbook()
    table = table.assign(
        **{n: table[n].map(str, "ignore") for n in ("zoned", "vector") if n in table}
    )
    for row in [table.columns, *table.astype(object).where(table.notna(), None).to_numpy()]:
        book.active.append(list(row))
    book.save(path)


def to_arff(table, path):
    def cell(value):
        return "?" if value is None else "'{}'".format(str(value).replace("'", "\\'"))

    rows = spelled(table).astype(object).where(table.notna(), None).to_numpy()
    lines = [f"@attribute {n} {'real' if n in ('mass', 'count') else 'string'}" for n in table]
    lines = ["@relation r", *lines, "@data", *(",".join(map(cell, row)) for row in rows)]
    path.write_text("\n".join(lines), "utf-8")


def to_folder(table, path):
    path.mkdir()
    for number, part in enumerate([table[:7], table[7:]]):
        part.to_parquet(path / f"{number}.parquet", index=False)


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "german": lambda table, path: spelled(table, "%d.%m.%Y").to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252"
    ),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", compression="gzip"),
    "jsonl": lambda table, path: spelled(table).to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "folder": to_folder,
    "xlsx": to_workbook,
    "arff": to_arff,
}
LIBRARIES = {
    "pandas": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
}


@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_same_predictions(seed, tmp_path):
    random = np.random.default_rng(seed)
    table, y = random_table(random), random.normal(size=N_TRAINING)
    training, new = table[:N_TRAINING], table[N_TRAINING:].reset_index(drop=True)

    def fitted(X):
        fixed = {"metric": "euclidean", "scaling": "standard", "feature_weights": "none"}
        return nearkin.KNeighborsRegressorCV(3, weights="distance", cv=2, **fixed).fit(X, y)

    def check(predictions, route):
        np.testing.assert_allclose(predictions, expected, atol=1e-4, err_msg=route)

    model = fitted(training)
    expected = model.predict(new)
    assert not model.set_aside_
    nearkin.save(model, tmp_path / "model")
    for route in [*LIBRARIES, *WRITERS]:
        tables = [part[random.permutation(table.columns)] for part in (training, new)]
        if route in LIBRARIES:
            X, queries = map(LIBRARIES[route], tables)
        else:
            paths = [tmp_path / f"{part}.{route}" for part in ("training", "new")]
            X, queries = (
                WRITERS[route](*pair) or nearkin.read(pair[1])
                for pair in zip(tables, paths, strict=True)
            )
            predict(tmp_path / "model", paths[1], tmp_path / "out.csv")
            check(pd.read_csv(tmp_path / "out.csv").prediction, route)
        check(model.predict(queries), route)
        check(fitted(X).predict(new), route)
