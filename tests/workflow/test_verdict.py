from types import SimpleNamespace

import numpy as np
import pytest

from nearkin._workflow.output.records import Baseline
from nearkin._workflow.scoring.baselines import _beside
from nearkin._workflow.scoring.confidence import Clusters
from nearkin._workflow.scoring.score_records import ClassScores, Scores
from nearkin._workflow.scoring.scores import Scoring
from nearkin._workflow.scoring.verdict import verdict


def said(values, rivals, rows=100, classes=()):
    headline = next(iter(values))
    baselines = {
        kind: Baseline(kind, {headline: score}, standing)
        for kind, (score, standing) in zip(("dummy", "linear", "last_known"), rivals, strict=False)
    }
    record = SimpleNamespace(
        task="regression" if "rmse" in values else "classification",
        scores=Scores(values | {"median_ae": 0.5}, headline, {headline: (0.75, 0.85)}, classes),
        baselines=baselines,
        test=SimpleNamespace(y=range(rows)),
    )
    return verdict(record)[-1]


WORSE = (0.5, "worse")


@pytest.mark.parametrize(
    ("values", "rivals", "expected"),
    [
        ({"accuracy": 0.8}, [WORSE, (0.6, "worse")], "beats both"),
        ({"accuracy": 0.8}, [WORSE, (0.82, "alike")], "not clearly different from linear"),
        ({"accuracy": 0.8}, [WORSE, (0.9, "better")], "Linear (90.0%) does better"),
        ({"accuracy": 0.8}, [(0.79, "alike"), (0.8, "alike")], "do not rely"),
        ({"accuracy": 0.8}, [(0.85, "better"), (0.86, "better")], "do not rely"),
        ({"accuracy": 0.8, "roc_auc": 0.9}, [(0.79, "alike"), (0.8, "alike")], "rank the rows"),
        ({"accuracy": 0.8}, [WORSE, WORSE, (0.99, "better")], "last_known (99.0%) does better"),
        ({"accuracy": 0.8}, [WORSE, WORSE, WORSE], "beats both"),
        ({"rmse": 0.8}, [(2.0, "worse"), (1.0, "worse")], "beats both"),
        ({"rmse": 0.8}, [(2.0, "worse"), (0.5, "better")], "Linear (0.5) does better"),
    ],
)
def test_the_verdict_follows_the_standings(values, rivals, expected):
    assert expected in said(values, rivals)


def test_few_rows_and_shifted_classes_earn_no_praise():
    assert "too few" in said({"accuracy": 0.8}, [WORSE, WORSE], rows=5)
    classes = [ClassScores("a", 1, 1, 1, 90), ClassScores("b", 1, 1, 1, 10)]
    assert "do not rely" in said({"accuracy": 0.8}, [(0.1, "worse"), WORSE], classes=classes)


def test_rows_that_are_hard_for_both_models_do_not_hide_a_steady_lead():
    random = np.random.default_rng(0)
    user = np.arange(600) // 50
    known = random.normal(size=600)
    truth = 1.5 * random.normal(size=12)[user] + known
    scoring = Scoring("regression", ["y"], truth, Clusters(user))
    own, mean = scoring.score(known), scoring.score(np.zeros(600))
    assert own.interval[0] < mean.values["rmse"] < own.interval[1]
    assert _beside("mean", mean, own, scoring).standing == "worse"


def test_equally_good_models_are_seldom_told_apart():
    random, standings = np.random.default_rng(0), []
    for _ in range(100):
        truth = random.integers(2, size=150)
        scoring = Scoring("classification", ["y"], truth, Clusters(np.arange(150)))
        own, other = (scoring.score(truth ^ (random.random(150) < 0.1)) for _ in range(2))
        standings.append(_beside("other", other, own, scoring).standing)
    assert standings.count("alike") >= 93
