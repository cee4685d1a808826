"""Learning from text and reading files: accuracy beside a linear SVM, and growth with size.

Run ``python -m benchmarks.text``. The many-class set is Debian's one-line package descriptions by
section, so it needs ``apt-cache``.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import nearkin
from benchmarks.measure import (
    MB,
    Skipped,
    format_seconds,
    hardware,
    measure_command,
    print_header,
    print_row,
    shared,
)

N_SPLITS, MAX_ROWS, MIN_CLASS_ROWS = 3, 12_000, 100
TEXT_ROWS, FILE_ROWS = (3_000, 30_000), (100_000, 1_000_000)


def messages() -> pd.DataFrame:
    table = nearkin.read(shared("text/sms_spam.tsv")).to_pandas()
    return table.set_axis(["label", "text"], axis=1).drop_duplicates("text")


def packages() -> pd.DataFrame:
    """One description for each source package, so that near copies do not cross a split."""
    if not shutil.which("apt-cache"):
        raise Skipped("needs apt-cache")
    stanzas = subprocess.check_output(["apt-cache", "dumpavail"], text=True).split("\n\n")
    fields = re.compile(r"^(Package|Source|Section|Description): (.*)$", re.M)
    table = pd.DataFrame(dict(fields.findall(stanza)) for stanza in stanzas)
    if len(table) < MAX_ROWS:
        raise Skipped("needs apt's package lists; run apt-get update")
    table["Source"] = table.Source.fillna(table.Package).str.split().str[0]
    table = table.dropna().sample(frac=1, random_state=0)
    table = table.drop_duplicates("Source").drop_duplicates("Description")
    table = table[table.groupby("Section").Section.transform("size") >= MIN_CLASS_ROWS]
    return pd.DataFrame({"label": table.Section, "text": table.Description})


def accuracies(table: pd.DataFrame, seed: int) -> list[float]:
    table = table[:MAX_ROWS].sample(frac=1, random_state=seed)
    train, test = table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]
    model = nearkin.KNeighborsClassifierCV().fit(train[["text"]], train.label)
    scores = [model.score(test[["text"]], test.label)]
    for terms in ({}, {"analyzer": "char_wb", "ngram_range": (3, 5)}):
        svm = make_pipeline(TfidfVectorizer(sublinear_tf=True, **terms), LinearSVC())
        scores.append(svm.fit(train.text, train.label).score(test.text, test.label))
    return scores


def accuracy() -> None:
    print_header("Set", "Classes", "nearkin", "SVM on words", "SVM on letters", "Within a point")
    for load in (messages, packages):
        table = load()
        ours, *others = np.mean([accuracies(table, seed) for seed in range(N_SPLITS)], axis=0)
        scores = (f"{score:.1%}" for score in (ours, *others))
        print_row([load.__name__, table.label.nunique(), *scores, ours >= max(others) - 0.01])


def mixed_table(n_rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(10**8, size=n_rows), "s")
    return pd.DataFrame(random.normal(size=(n_rows, 6)).round(4), columns=list("abcdef")).assign(
        at=times.strftime("%Y-%m-%dT%H:%M:%SZ"),
        shop=np.char.add("shop", random.integers(200, size=n_rows).astype(str)),
    )


def growth(folder: Path) -> None:
    def report(job: str, n_rows: int, *arguments: object) -> None:
        run = measure_command([sys.executable, "-m", "nearkin", *arguments])
        peak = f"{(run.peak_bytes or 0) / MB:,.0f} MB"
        print_row([job, f"{n_rows:,}", format_seconds(run.seconds), peak])

    print_header("Command", "Rows", "Time", "Peak memory")
    data, model, output = folder / "data", folder / "model", folder / "out.csv"
    for n_rows in FILE_ROWS:
        table = mixed_table(n_rows)
        table.to_csv(data, index=False)
        report("describe, CSV", n_rows, "describe", data)
        table.to_json(data, orient="records", lines=True)
        report("describe, JSON lines", n_rows, "describe", data)
    texts = packages()
    for n_rows in TEXT_ROWS:
        texts[:n_rows].to_csv(data, index=False)
        report("train, text", n_rows, "train", data, "--target", "label", "--model", model)
        report("predict, text", n_rows, "predict", model, data, "-o", output)
        report("similar, text", n_rows, "similar", data, "--row", "0")


def main() -> None:
    warnings.simplefilter("ignore", nearkin.TableWarning)
    print(hardware())
    try:
        accuracy()
        with tempfile.TemporaryDirectory() as folder:
            growth(Path(folder))
    except Skipped as reason:
        print(f"\nSkipped the rest: {reason}")


if __name__ == "__main__":
    main()
