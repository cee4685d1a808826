"""The tables on which the self-tuning estimators are scored, as pandas frames."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from scipy.io import arff
from sklearn import datasets

from benchmarks.measure import shared


class Table(NamedTuple):
    """How to read a table, what to predict, and the columns that a careful user would drop."""

    read: Callable[[], pd.DataFrame]
    target: Any
    classify: bool
    drop: tuple[Any, ...] = ()
    #: The column by which test rows must be later than training rows, or of other subjects.
    time: str | None = None
    subject: str | None = None


def _csv(path: str, **options: Any) -> Callable[[], pd.DataFrame]:
    return lambda: pd.read_csv(shared(path), **options)


def _arff(path: str) -> pd.DataFrame:
    frame = pd.DataFrame(arff.loadarff(shared(path))[0])
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].str.decode("utf-8").replace("?", None)
    return frame.dropna(axis=1, how="all")


def _bundled(name: str) -> pd.DataFrame:
    return getattr(datasets, f"load_{name}")(as_frame=True).frame


def _air_quality() -> pd.DataFrame:
    frame = pd.read_csv(shared("messy/AirQualityUCI.csv"), sep=";", decimal=",", na_values=[-200])
    return frame.dropna(axis=1, how="all").dropna(subset="C6H6(GT)")


def _credit_default() -> pd.DataFrame:
    return pd.read_excel(shared("messy/credit_default.xlsx"), header=1, engine="calamine")


_ADULT = _csv("messy/adult.data.gz", header=None, skipinitialspace=True, na_values="?")
_AUTO = _csv("messy/auto-mpg.data", header=None, sep=r"\s+", na_values="?")
TABLES = {
    "iris": Table(partial(_bundled, "iris"), "target", True),
    "wine": Table(partial(_bundled, "wine"), "target", True),
    "breast cancer": Table(partial(_bundled, "breast_cancer"), "target", True),
    "digits": Table(partial(_bundled, "digits"), "target", True),
    "penguins": Table(_csv("messy/penguins.csv"), "species", True),
    "pima": Table(_csv("pima_768.csv"), "Outcome", True),
    "diabetes 2000": Table(_csv("diabetes_2000.csv"), "Outcome", True),
    "titanic": Table(
        _csv("messy/titanic.csv"), "Survived", True, ("PassengerId", "Name", "Ticket", "Cabin")
    ),
    "credit-g": Table(partial(_arff, "messy/credit-g.arff"), "class", True),
    "hypothyroid": Table(partial(_arff, "messy/hypothyroid.arff"), "Class", True),
    "bank": Table(_csv("messy/bank.csv", sep=";"), "y", True),
    "bank additional": Table(_csv("messy/bank-additional-full.csv.gz", sep=";"), "y", True),
    "adult": Table(_ADULT, 14, True),
    "credit default": Table(_credit_default, "default payment next month", True, ("ID",)),
    "letter": Table(_csv("numeric/letter.csv.gz"), "lettr", True),
    "pendigits": Table(_csv("numeric/pendigits.csv.gz"), "digit", True),
    "magic": Table(_csv("numeric/magic.csv.gz"), "class", True),
    "covertype": Table(_csv("numeric/covertype_20k.csv.gz"), "Cover_Type", True),
    "skin": Table(_csv("numeric/skin.csv.gz"), "skin", True),
    "kddcup": Table(_csv("numeric/kddcup99_10pct.csv.gz"), "label", True),
    "diabetes progression": Table(partial(_bundled, "diabetes"), "target", False),
    "auto mpg": Table(_AUTO, 0, False, (8,)),
    "red wine": Table(_csv("messy/winequality-red.csv", sep=";"), "quality", False),
    "white wine": Table(_csv("messy/winequality-white.csv", sep=";"), "quality", False),
    "abalone": Table(_csv("messy/abalone.data", header=None), 8, False),
    "ames": Table(_csv("messy/AmesHousing.tsv", sep="\t"), "SalePrice", False, ("Order", "PID")),
    "air quality": Table(_air_quality, "C6H6(GT)", False, ("Date",)),
    "california": Table(_csv("numeric/california_housing.csv.gz"), "median_house_value", False),
    "housing": Table(_csv("messy/housing.csv.gz"), "median_house_value", False),
    "diamonds": Table(_csv("messy/diamonds.csv.gz"), "price", False),
}


#: The target of each table in data/more, and whether it holds classes.
MORE = {
    "caravan": ("Purchase", True),
    "health_insurance": ("insurance", True),
    "benefits": ("ui", True),
    "beps": ("vote", True),
    "chile": ("vote", True),
    "remote_work": ("Remote", True),
    "pensions": ("e401k", True),
    "fishing": ("mode", True),
    "wage": ("wage", False),
    "college_distance": ("score", False),
    "gpa": ("colgpa", False),
    "budget_uk": ("totexp", False),
    "school_maths": ("math4", False),
    "grinnell_houses": ("SalePrice", False),
    "texas_housing": ("median", False),
    "young_women": ("south", True),
    "credit_card": ("card", True),
}


def _unseen(name: str) -> Table:
    """Return a table of data/more, with any leak dealt with as a careful user would."""
    table = Table(_csv(f"more/{name}.csv.gz"), *MORE[name])
    changes: dict[str, dict[str, Any]] = {
        "grinnell_houses": {"drop": ("Address",)},
        "young_women": {"drop": ("idcode",), "subject": "idcode"},
        "credit_card": {"read": lambda: table.read().drop(columns=["expenditure", "share"])},
        "texas_housing": {
            "read": partial(_dated, table.read, "month_start"),
            "time": "month_start",
        },
    }
    return table._replace(**changes.get(name, {}))


def _dated(read: Callable[[], pd.DataFrame], column: str) -> pd.DataFrame:
    return read().astype({column: "datetime64[s]"})


#: No default was developed on these. Keep it so: score them only once a change is settled.
UNSEEN_TABLES = {name.replace("_", " "): _unseen(name) for name in MORE}


def load(table: Table, max_rows: int | None = None) -> tuple[pd.DataFrame, Any, list[str]]:
    """Return a table's columns, its target, and the names of the columns to drop by hand."""
    frame = table.read().dropna(subset=[table.target])
    if max_rows is not None and len(frame) > max_rows:
        frame = frame.sample(max_rows, random_state=0).sort_index()
    target = frame.pop(table.target).to_numpy()
    return frame.rename(columns=str).reset_index(drop=True), target, list(map(str, table.drop))
