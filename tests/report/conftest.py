import csv

import numpy as np
import pytest

from nearkin._report import write_report
from nearkin._workflow.evaluate import evaluate
from nearkin._workflow.train import TrainOptions, train

#: Spares the wide tables a search that their reports do not need.
QUICK = TrainOptions(
    {"metric": "euclidean", "weights": "uniform", "scaling": "none", "feature_weights": "none"}
)


def write_table(path, columns):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def repeats(folder, random):
    """Noisy answers, each row three times, after five rows that have no answer."""
    X = random.normal(size=(150, 3)).round(3)
    y = np.where(X[:, 0] + random.normal(size=150) > 0, "yes", "no")
    rows = random.permutation(450) % 150
    answers = [""] * 5 + list(y[rows][5:])
    path = write_table(folder / "repeats.csv", dict(zip("abc", X[rows].T, strict=True), y=answers))
    return train(path, targets=["y"], model=folder / "repeats.nearkin")


def slips(folder, random):
    """Two groups far apart, in which every fortieth row has the other group's label."""
    group = np.arange(400) // 200
    columns = {name: random.normal(20 * group).round(3) for name in "ab"}
    columns["y"] = np.where(group ^ (np.arange(400) % 40 == 7), "high", "low")
    return train(write_table(folder / "slips.csv", columns), targets=["y"])


def rare(folder, random):
    """A class that is nowhere the likelier, with a column of IDs and a private one."""
    columns = {name: random.normal(size=800).round(3) for name in "ab"}
    columns["y"] = np.where(columns["a"] + 2 * random.normal(size=800) > 3.2, "bad", "good")
    columns |= {
        "claim": [f"claim-{n}" for n in range(800)],
        "ssn": [f"SSN-{n % 9}" for n in range(800)],
    }
    path = write_table(folder / "rare.csv", columns)
    return train(path, targets=["y"], ids=["claim"], ignore=["ssn"], plan=QUICK)


def regression(folder, random):
    """A smooth curve, in which every hundredth value is a hundred too large."""
    x = random.uniform(0, 6, 500).round(4)
    y = np.sin(x) + random.normal(0, 0.1, 500) + 100 * (np.arange(500) % 100 == 7)
    return train(write_table(folder / "curve.csv", {"x": x, "y": y}), targets=["y"])


def multilabel(folder, random):
    X = random.normal(size=(3, 120))
    columns = dict(zip("abc", X, strict=True))
    columns |= dict(zip(["calm", "sad", "loud"], (random.normal(X) > 0).astype(int), strict=True))
    return train(write_table(folder / "moods.csv", columns), targets=["calm", "sad", "loud"])


def images(folder, random):
    """Colour noise, which no picture format can shrink."""
    np.save(folder / "images.npy", random.integers(256, size=(60, 50, 50, 3), dtype=np.uint8))
    np.save(folder / "labels.npy", np.arange(60) % 3)
    return train(folder / "images.npy", labels=folder / "labels.npy", plan=QUICK)


def markup(folder, random):
    names = ["<script>alert(1)</script>", '"; DROP', "$x^$", "=1+1", "{{ 7*7 }}", "</svg>体重"]
    columns = {name: random.normal(size=120) for name in names[:-1]}
    columns[names[-1]] = random.choice(names, 120)
    columns["<img src=x>"] = random.choice(names, 120)
    return train(write_table(folder / "a&amp;b.csv", columns), targets=["<img src=x>"])


def sprawling(folder, random):
    """Many columns and many classes, all with very long names."""
    columns = {f"{'wide' * 50}{n}": random.normal(size=480).round(2) for n in range(150)}
    columns["y"] = [f"{'long' * 500}{n % 80}" for n in range(480)]
    return train(write_table(folder / "sprawling.csv", columns), targets=["y"], plan=QUICK)


def tiny(folder, random):
    columns = {"colour": ["red", "blue", "green"] * 4, "size": ["s", "m", "l", "xl"] * 3}
    return train(write_table(folder / "tiny.csv", columns | {"y": [0, 1] * 6}), targets=["y"])


def evaluation(folder, random):
    repeats(folder, random)
    columns = {name: random.normal(size=80) for name in "abc"}
    path = write_table(folder / "new.csv", columns | {"y": ["yes", "no"] * 40})
    return evaluate(folder / "repeats.nearkin", path)


KINDS = (repeats, slips, rare, regression, multilabel, images, markup, sprawling, tiny, evaluation)


class Reports:
    """Records and their pages by kind, each made when it is first asked for."""

    def __init__(self, folder):
        self.folder, self.records = folder, {}

    def record(self, kind):
        if kind not in self.records:
            make = next(make for make in KINDS if make.__name__ == kind)
            self.records[kind] = make(self.folder, np.random.default_rng(0))
        return self.records[kind]

    def page(self, kind):
        path = self.folder / f"{kind}.html"
        if not path.exists():
            write_report(self.record(kind), path)
        return path


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    return Reports(tmp_path_factory.mktemp("reports"))


@pytest.fixture(params=[make.__name__ for make in KINDS])
def kind(request):
    return request.param
