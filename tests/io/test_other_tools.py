"""What another tool writes, we read as that tool reads it back."""

from datetime import date

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image, ImageOps
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from nearkin._io.read import read
from tests.io.reading import columns, streamed

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RANDOM.normal(size=600).round(6),
        "count": RANDOM.integers(12, size=600),
        "town": RANDOM.choice(["Köln", "São Paulo", "a/b=c"], 600),
    }
)


@pytest.mark.parametrize("options", [{"lines": True}, {}, {"indent": 2}])
def test_pandas_json(tmp_path, options):
    FRAME.to_json(path := tmp_path / "a", orient="records", **options)
    theirs = pd.read_json(path, lines="lines" in options, precise_float=True)
    assert columns(path) == streamed(path) == theirs.to_dict("list")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_pandas_json_of_other_shapes_is_refused_by_name(tmp_path, orient):
    FRAME.to_json(tmp_path / "a", orient=orient)
    with pytest.raises(ValueError, match=r"JSON .*records"):
        read(tmp_path / "a")


@pytest.mark.parametrize("format", ["json", "ndjson", "csv", "parquet"])
def test_polars_files(tmp_path, format):
    getattr(pl.DataFrame(FRAME.to_dict("list")), f"write_{format}")(path := tmp_path / "a")
    assert columns(path) == getattr(pl, f"read_{format}")(path).to_dict(as_series=False)


@pytest.mark.parametrize(
    "keys",
    [[1, 1, 2], ["a b", "a b", "c d e"], [0.5, 0.5, None], [date(2024, 1, d) for d in (1, 1, 2)]],
)
def test_polars_partitions(tmp_path, keys):
    pl.DataFrame({"x": [1.5, 2, 3], "k": keys}).write_parquet(tmp_path, partition_by="k")
    theirs = pl.read_parquet(tmp_path).with_columns(pl.col(pl.Date).cast(pl.Datetime))
    assert columns(tmp_path) == streamed(tmp_path) == theirs.to_dict(as_series=False)


def test_pandas_partitions(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["count", "town"])
    theirs = parquet.read_table(tmp_path).cast(pa.Schema.from_pandas(FRAME).remove_metadata())
    assert read(tmp_path).values.sort_by("x").to_pydict() == theirs.sort_by("x").to_pydict()


def test_dask_parts_keep_their_order(tmp_path):
    dd.from_pandas(FRAME, npartitions=12).to_parquet(tmp_path)
    theirs = dd.read_parquet(tmp_path).compute(scheduler="sync")
    assert columns(tmp_path) == streamed(tmp_path) == theirs.to_dict("list")


@pytest.mark.parametrize(
    "options", [{"zero_based": False}, {"comment": "by hand"}, {"query_id": [1] * 40}]
)
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_scikit_learn_libsvm(tmp_path, options, scale):
    random = np.random.default_rng(0)
    X = random.integers(10, 60, (40, 5)) * (random.random((40, 5)) < 0.7) * scale
    dump_svmlight_file(X, random.normal(size=40) * scale, path := str(tmp_path / "a"), **options)
    rows, labels = load_svmlight_file(path)
    np.testing.assert_array_equal(list(columns(path).values()), [labels, *rows.toarray().T])


@pytest.mark.parametrize("format", ["BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"])
@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3)])
def test_pillow_pictures_with_no_suffix(tmp_path, format, shape):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a", format)
    with Image.open(tmp_path / "a") as picture:
        theirs = np.asarray(picture.convert("L" if picture.mode == "L" else "RGB"))
    np.testing.assert_array_equal(read(tmp_path / "a").values, [theirs.ravel()])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
def test_pillow_turns_pictures_as_we_do(tmp_path, suffix, orientation):
    tags = Image.Exif()
    tags[274] = orientation
    pixels = np.arange(48, dtype=np.uint8).reshape(6, 8) * 5
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}", exif=tags)
    with Image.open(path) as picture:
        theirs = np.asarray(ImageOps.exif_transpose(picture))
    data = read(path)
    np.testing.assert_array_equal(data.values.reshape(data.image_shape), theirs)
