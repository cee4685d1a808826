"""The benchmarks' inputs: seeded synthetic data, and public data from ../shared."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import sentences
from benchmarks.measure import Skipped, shared
from nearkin._types import Array


class Data(NamedTuple):
    """Training rows, queries and, where a task needs them, the rows' labels or mask."""

    rows: Any
    queries: Any
    labels: Any = None


def split(rows: Any, n_queries: int) -> Data:
    """Set random rows aside as queries; the others keep their order."""
    asked = np.random.default_rng(0).permutation(rows.shape[0]) < n_queries
    return Data(rows[~asked], rows[asked])


def gaussian(n_rows: int, n_columns: int, n_queries: int, dtype: type = np.float32) -> Data:
    """Independent normal columns: nothing for an index to exploit."""
    random = np.random.default_rng(0)
    return Data(*(random.standard_normal((n, n_columns), dtype) for n in (n_rows, n_queries)))


def labelled(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Gaussian rows in ten classes."""
    data = gaussian(n_rows, n_columns, n_queries)
    return data._replace(labels=data.rows[:, :10].argmax(axis=1))


def frames(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Gaussian float64 tables as pandas frames, which store their values column by column."""
    import pandas as pd

    data = gaussian(n_rows, n_columns, n_queries, np.float64)
    names = [f"x{column}" for column in range(n_columns)]
    return Data(pd.DataFrame(data.rows, columns=names), pd.DataFrame(data.queries, columns=names))


def sorted_rows(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Gaussian rows sorted by one dominant column, so that a scan keeps meeting nearer rows."""
    rows, queries, _ = gaussian(n_rows, n_columns, n_queries)
    rows[:, 0] *= 10
    queries[:, 0] *= 10
    return Data(rows[np.argsort(rows[:, 0])], queries)


def grid(side: int, n_queries: int) -> Data:
    """The points of a cubic lattice, in order, asked about some of themselves: ties everywhere."""
    rows = np.indices((side,) * 3, np.float32).reshape(3, -1).T.copy()
    return Data(rows, np.random.default_rng(0).choice(rows, n_queries))


def bits(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Random zeros and ones."""
    rows, queries, _ = gaussian(n_rows, n_columns, n_queries)
    return Data((rows > 0).astype(np.uint8), (queries > 0).astype(np.uint8))


def booleans(n_rows: int, n_columns: int, n_queries: int, share: float) -> Data:
    """Random booleans, of which this share are set."""
    random = np.random.default_rng(0)
    return Data(*(random.random((n, n_columns), np.float32) < share for n in (n_rows, n_queries)))


def uniform(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Numbers from 0 to 1, as abundances are."""
    random = np.random.default_rng(0)
    return Data(*(random.random((n, n_columns), np.float32) for n in (n_rows, n_queries)))


def sentence_embeddings(allowed: float | None = None) -> Data:
    """MiniLM embeddings of 100,000 lines of prose and 5,000 more; a mask allows a random share."""
    data = split(sentences.embeddings(), 5_000)
    draws = np.random.default_rng(1).random(len(data.rows))
    return data if allowed is None else data._replace(labels=draws < allowed)


def short_texts(n_queries: int, **options: Any) -> Data:
    """TF-IDF of lines of prose, less any with no term left, which have no direction."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    matrix = TfidfVectorizer(**options).fit_transform(sentences.texts())
    return split(matrix[np.diff(matrix.indptr) > 0], n_queries)


def gaps(n_rows: int, n_columns: int) -> Data:
    """A Gaussian table with a tenth of its cells missing, to be filled from itself."""
    rows = gaussian(n_rows, n_columns, 0, np.float64).rows
    rows[np.random.default_rng(1).random(rows.shape) < 0.1] = np.nan
    return Data(rows, rows)


def places(n_rows: int, n_queries: int) -> Data:
    """Latitudes and longitudes in radians, gathered round towns of very unequal size."""
    random = np.random.default_rng(0)
    n_towns, n_places = 2_000, n_rows + n_queries
    towns = np.c_[np.arcsin(random.uniform(-0.8, 0.9, n_towns)), random.uniform(-3, 3, n_towns)]
    sizes = 1 / np.arange(1, n_towns + 1)
    homes = random.choice(towns, n_places, p=sizes / sizes.sum())
    return split(homes + random.normal(0, 0.005, (n_places, 2)), n_queries)


def documents(n_rows: int, n_queries: int) -> Data:
    """TF-IDF of documents of about 100 words, drawn by Zipf's law from 50,000."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    random = np.random.default_rng(0)
    lengths = 10 + random.geometric(1 / 90, n_rows + n_queries)
    frequencies = 1 / np.arange(1, 50_001)
    words = random.choice(len(frequencies), lengths.sum(), p=frequencies / frequencies.sum())
    owners = np.repeat(np.arange(len(lengths)), lengths)
    counts = csr_matrix((np.ones(len(words)), (owners, words)))
    return split(TfidfTransformer().fit_transform(counts), n_queries)


def embeddings(n_rows: int, n_columns: int, n_queries: int) -> Data:
    """Vectors shaped like learned ones: 16 hidden factors, a random network, and some noise."""
    random = np.random.default_rng(0)
    first = random.standard_normal((16, 256), np.float32) / 4
    second = random.standard_normal((256, n_columns), np.float32) / 16
    rows = random.standard_normal((n_rows + n_queries, n_columns), np.float32) * np.float32(0.05)
    for block in np.array_split(rows, len(rows) // 10_000 + 1):
        factors = random.standard_normal((len(block), len(first)), np.float32)
        block += np.maximum(factors @ first, 0) @ second
    return Data(rows[:n_rows], rows[n_rows:])


def bundled(name: str) -> Data:
    """One of scikit-learn's small data sets, with a quarter set aside as queries."""
    from sklearn import datasets

    rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    asked = np.arange(len(rows)) % 4 == 0
    return Data(rows[~asked], rows[asked], labels[~asked])


def table(name: str, target: str, n_queries: int) -> Data:
    """The numeric columns of a real table, standardised, as float64."""
    import pandas as pd

    frame = pd.read_csv(shared(f"numeric/{name}.csv.gz")).drop(columns=target)
    rows = np.ascontiguousarray(frame.select_dtypes("number"), np.float64)
    spread = rows.std(axis=0)
    return split((rows - rows.mean(axis=0)) / np.where(spread > 0, spread, 1), n_queries)


def mnist(dtype: type, n_queries: int = 10_000, folder: Path | None = None) -> Data:
    """MNIST's training images, its test images as queries, and the training labels."""
    rows, queries = (
        idx_bytes(f"{part}-images-idx3", 16, folder).reshape(-1, 784).astype(dtype)
        for part in ("train", "t10k")
    )
    return Data(rows, queries[:n_queries], idx_bytes("train-labels-idx1", 8, folder).copy())


def fashion(dtype: type, n_queries: int) -> Data:
    """Zalando's Fashion-MNIST: pictures of clothes, in MNIST's format."""
    if not (folder := Path("/usr/share/datasets/fashion-mnist")).exists():
        raise Skipped("needs Debian's package dataset-fashion-mnist")
    return mnist(dtype, n_queries, folder)


def idx_bytes(name: str, header: int, folder: Path | None = None) -> Array:
    content = gzip.decompress(((folder or shared("mnist")) / f"{name}-ubyte.gz").read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)


def patches(count: int, side: int) -> Array:
    """Squares cut at random from the two colour photographs that come with scikit-learn."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    options = {"max_patches": count // 2, "random_state": 0}
    each = [extract_patches_2d(p, (side, side), **options) for p in load_sample_images().images]
    return np.concatenate(each).reshape(count, -1)


def glove(n_queries: int) -> Data:
    """The GloVe vectors of the 60,000 most frequent words, in 50 columns."""
    return split(np.load(shared("vectors/glove_50d_60k.npy")), n_queries)
