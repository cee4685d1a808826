"""Whole numbers that float64 cannot keep apart are codes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearkin
from nearkin._tables import TableWarning, fit_schema
from nearkin._workflow.predict import predict

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.TableWarning")
FIRST = 900_000_000_000_000_001
ACCOUNTS = [FIRST, FIRST + 1, None, FIRST + 2] * 5
DIGITS = [each and str(each) for each in ACCOUNTS]
FRAME = pd.DataFrame({"account": pd.array(ACCOUNTS, "Int64"), "x": 0.5})
FRAMES = {
    "nullable": FRAME,
    "unsigned": FRAME.astype({"account": "UInt64"}),
    "objects": FRAME.assign(account=pd.Series(ACCOUNTS, dtype=object)),
    "strings": FRAME.assign(account=DIGITS),
    "decimals": FRAME.assign(account=[each and Decimal(each) for each in ACCOUNTS]),
    "polars": pl.DataFrame({"account": ACCOUNTS, "x": 0.5}),
    "arrow": pa.table({"account": ACCOUNTS, "x": [0.5] * 20}),
}
ARFF = "@relation r\n@attribute account numeric\n@attribute x real\n@data\n"
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "parquet": FRAME.to_parquet,
    "jsonl": FRAMES["polars"].write_ndjson,
    "json": FRAMES["polars"].write_json,
    "xlsx": lambda path: FRAMES["strings"].to_excel(path, index=False),
    "arff": lambda path: path.write_text(
        ARFF + FRAME.to_csv(index=False, header=False, na_rep="?")
    ),
}


@pytest.mark.parametrize("library", FRAMES)
def test_in_frames(library):
    with pytest.warns(TableWarning, match='"account" as codes'):
        schema, cells = fit_schema(FRAMES[library], warn=True)
    assert schema.columns[0].categories == [str(FIRST + at) for at in range(3)]
    np.testing.assert_array_equal(cells[:, 0], [0, 1, np.nan, 2] * 5)
    for new in FRAMES.values():
        np.testing.assert_array_equal(schema.read(new), cells)
        np.testing.assert_array_equal(schema.read(new[1:2]), [[1]])
    assert schema.read(pd.DataFrame({"account": [FIRST + 2], "x": [0.5]})).tolist() == [[2]]
    with pytest.warns(TableWarning, match="not been seen"):
        schema.read(pd.DataFrame({"account": [FIRST + 3], "x": [0.5]}))


@pytest.mark.parametrize("format", WRITERS)
def test_in_files(tmp_path, format):
    WRITERS[format](path := tmp_path / f"a.{format}")
    with pytest.warns(TableWarning, match='"account" as codes'):
        table = nearkin.read(path)
    assert table["account"].to_pylist() == DIGITS
    fixed = {"metric": "euclidean", "scaling": "none", "feature_weights": "none"}
    model = nearkin.KNeighborsClassifierCV(1, weights="uniform", cv=2, **fixed)
    nearkin.save(model.fit(table, list("abcd") * 5), tmp_path / "model")
    predict(tmp_path / "model", path, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == list("abcd") * 5


@pytest.mark.parametrize("format", ["csv", "parquet", "jsonl"])
def test_a_stand_in_does_not_take_its_neighbours_with_it(tmp_path, format):
    WRITERS[format](tmp_path / "a")
    found = nearkin.read(tmp_path / "a", missing=FIRST)["account"].to_pylist()
    assert found[:4] == [None, str(FIRST + 1), None, str(FIRST + 2)]


@pytest.mark.parametrize(
    "values",
    [
        [1_700_000_000_000_000_001 + 10**6 * at for at in range(3)],
        [f"+{FIRST}", f"{FIRST}.0", "7"],
        [str(FIRST), str(FIRST + 1), "0.5"],
        ["1e18", "1.0e18", "2e18"],
    ],
    ids=["nanoseconds", "one number in two spellings", "among fractions", "exponents"],
)
def test_other_long_numbers_stay_numbers(tmp_path, values):
    pd.DataFrame({"a": values}).to_csv(tmp_path / "a.csv", index=False)
    assert nearkin.read(tmp_path / "a.csv")["a"].to_pylist() == list(map(float, values))


def test_the_user_may_ask_for_numbers():
    schema, cells = fit_schema(FRAME, {"account": "number"})
    assert (schema.columns[0].kind, cells[0, 0]) == ("number", float(FIRST))


def test_an_array_has_no_codes_and_says_so(tmp_path):
    np.save(tmp_path / "a.npy", [[1, FIRST], [2, FIRST + 1]])
    with pytest.warns(TableWarning, match="Column 2 has whole numbers that are too long"):
        nearkin.read(tmp_path / "a.npy")


def test_a_workbook_has_rounded_them_and_a_note_says_so(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.warns(TableWarning, match=r"Row 2 of the sheet has 9e\+17, and workbooks round"):
        nearkin.read(tmp_path / "a.xlsx")


def test_decimals_with_a_scale_match_whole_numbers():
    """Databases export whole numbers as decimals of nine or more places."""
    scaled = pa.table({"account": pa.array(ACCOUNTS, pa.decimal128(38, 9)), "x": [0.5] * 20})
    for training, new in ((scaled, FRAME), (FRAME, scaled)):
        schema, _ = fit_schema(training)
        np.testing.assert_array_equal(schema.read(new)[:, 0], [0, 1, np.nan, 2] * 5)
