"""Tables for checking that scores hold: real ones, and simulated leaks.

Each simulator returns a frame whose target is "y". Its rows come in the order in which they would
arrive, so those after any point are truly new.
"""

import numpy as np
import pandas as pd

from benchmarks.measure import shared
from benchmarks.tuning_tables import MORE, TABLES, load

#: The cause and the column of each known leak.
LEAKS = {
    "texas_housing": ("time", "month_start"),
    "young_women": ("subjects", "idcode"),
    "credit_card": ("giveaway", "expenditure"),
}
_FILES = MORE | {"king_county": ("price", False)}
NAMES = [*TABLES, *_FILES]


def real(name: str, max_rows: int) -> tuple[pd.DataFrame, bool]:
    """Return a table with its target as "y", and whether that holds classes."""
    if name in _FILES:
        target, classify = _FILES[name]
        frame = pd.read_csv(shared(f"more/{name}.csv.gz")).rename(columns={target: "y"})
        return frame.dropna(subset="y")[:max_rows], classify
    frame, y, _ = load(TABLES[name], max_rows)
    frame = frame.rename(columns=lambda column: f"x{column}" if column.isdigit() else column)
    return frame.rename(columns={"y": "y_"}).assign(y=y), TABLES[name].classify


def _days(numbers: np.ndarray) -> pd.Index:
    return (pd.Timestamp("2000-01-01") + pd.to_timedelta(numbers, "D")).strftime("%Y-%m-%d")


def patients(random: np.random.Generator, n_rows: int, visits: int = 6) -> pd.DataFrame:
    """Each patient has one diagnosis, of which "a" tells a little, and measurements that recur."""
    who = np.arange(n_rows) // visits
    traits = random.normal(size=(who[-1] + 1, 5))
    ill = traits[:, 0] + 2 * random.normal(size=len(traits)) > 0
    values = traits[who] + 0.1 * random.normal(size=(n_rows, 5))
    frame = pd.DataFrame(values.round(3), columns=list("abcde"))
    return frame.assign(patient_id=random.permutation(len(traits))[who], y=ill[who].astype(int))


def unnamed_subjects(random: np.random.Generator, n_rows: int) -> pd.DataFrame:
    """A regression on subjects whose column has no telling name."""
    frame = patients(random, n_rows)
    who = frame.pop("patient_id")
    y = frame["a"] + random.normal(size=who.max() + 1)[who] + 0.2 * random.normal(size=n_rows)
    return frame.assign(q=who, y=y.round(3))


def share_index(random: np.random.Generator, n_rows: int) -> pd.DataFrame:
    """Whether a random walk will be higher in ten days."""
    level = 1000 + random.normal(size=n_rows + 10).cumsum()
    up = np.where(level[10:] > level[:-10], "up", "down")
    return pd.DataFrame({"date": _days(np.arange(n_rows)), "level": level[:-10].round(3), "y": up})


def weather(random: np.random.Generator, n_rows: int) -> pd.DataFrame:
    """Four readings a day, which share the day's luck."""
    day, a = np.arange(n_rows) // 4, random.normal(size=n_rows)
    spells = np.convolve(random.normal(size=day[-1] + 5), np.ones(5) / 5**0.5, "valid")
    y = a + spells[day] + 0.2 * random.normal(size=n_rows)
    return pd.DataFrame({"date": _days(day), "a": a.round(3), "y": y.round(3)})


def towns(random: np.random.Generator, n_rows: int) -> pd.DataFrame:
    """No leak: a category that matters, and a date that does not."""
    town, a = random.integers(40, size=n_rows), random.normal(size=n_rows)
    y = 2 * random.normal(size=40)[town] + a + random.normal(size=n_rows) > 0
    dates = _days(np.arange(n_rows) // 3)
    return pd.DataFrame({"place": [f"p{n}" for n in town], "date": dates, "a": a.round(3), "y": y})


def fraud(random: np.random.Generator, n_rows: int) -> pd.DataFrame:
    """No leak: a rare class that can be ranked, but is never the likelier."""
    frame = pd.DataFrame(random.normal(size=(n_rows, 4)).round(3), columns=list("abcd"))
    bad = random.random(n_rows) < 1 / (1 + np.exp(3.2 - frame["a"]))
    return frame.assign(y=np.where(bad, "bad", "good"))


#: Each simulator, and the cause that it should raise.
SIMULATED = {
    patients: "subjects",
    unnamed_subjects: "subjects",
    share_index: "time",
    weather: "time",
    towns: None,
    fraud: None,
}
