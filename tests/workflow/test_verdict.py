from types import SimpleNamespace

import pytest

from nearkin._workflow.records import Baseline, Scores
from nearkin._workflow.verdict import verdict


@pytest.mark.parametrize(
    ("values", "dummy", "linear", "rows", "expected"),
    [
        ({"accuracy": 0.8}, 0.5, 0.6, 100, "beats both"),
        ({"accuracy": 0.8}, 0.5, 0.82, 100, "not clearly different from linear"),
        ({"accuracy": 0.8}, 0.5, 0.9, 100, "Linear (90.0%) does better"),
        ({"accuracy": 0.8}, 0.79, 0.8, 100, "do not rely"),
        ({"accuracy": 0.8}, 0.85, 0.86, 100, "do not rely"),
        ({"accuracy": 0.8, "roc_auc": 0.9}, 0.79, 0.8, 100, "rank the rows well"),
        ({"accuracy": 0.8}, 0.5, 0.6, 5, "too few"),
        ({"rmse": 0.8}, 2.0, 1.0, 100, "beats both"),
        ({"rmse": 0.8}, 2.0, 0.5, 100, "Linear (0.5) does better"),
    ],
)
def test_the_verdict_follows_the_interval(values, dummy, linear, rows, expected):
    headline = next(iter(values))
    record = SimpleNamespace(
        task="regression" if "rmse" in values else "classification",
        scores=Scores(values | {"median_ae": 0.5}, headline, {headline: (0.75, 0.85)}),
        baselines=[Baseline("dummy", {headline: dummy}), Baseline("linear", {headline: linear})],
        test=SimpleNamespace(y=range(rows)),
    )
    assert expected in verdict(record)[-1]
