"""Learning from text, alone and beside other columns."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nearkin
from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV

WORDS = np.array(
    ["".join(w) for w in np.random.default_rng(0).choice(list("aeioubdgklmnprst"), (300, 6))]
)


def texts(topics, seed=0):
    """Six random words, and two of the five that belong to each row's topic."""
    random = np.random.default_rng(seed)
    own = 5 * np.asarray(topics)[:, None] + random.integers(5, size=(len(topics), 2))
    words = np.hstack([own, random.integers(100, 300, (len(topics), 6))])
    return [" ".join(WORDS[random.permutation(row)]) for row in words]


@pytest.fixture(scope="module")
def topics():
    y = np.random.default_rng(1).integers(6, size=500)
    X = pd.DataFrame({"note": texts(y)})
    X.loc[7, "note"] = None
    return X, y, KNeighborsClassifierCV().fit(X[:400], y[:400])


def test_topics_are_learned_and_explained_by_similar_texts(topics):
    X, y, model = topics
    assert model.score(X[400:], y[400:]) > 0.95
    retyped = X[10:40].note.str.upper().str[:-1].to_frame()
    assert (model.explain(retyped).neighbours["note"][:, 0] == X.note[10:40]).mean() > 0.9


def test_text_and_numbers_work_together():
    random = np.random.default_rng(2)
    topic, size = random.integers(2, size=600), random.normal(size=600)
    X, y = pd.DataFrame({"note": texts(topic), "size": size}), 2 * topic + size
    assert KNeighborsRegressorCV().fit(X[:450], y[:450]).score(X[450:], y[450:]) > 0.9


def test_text_that_says_nothing_is_not_memorised():
    random = np.random.default_rng(3)
    X = pd.DataFrame({"note": texts(np.zeros(600, int)), "size": random.normal(size=600)})
    y = X["size"] > 0
    assert KNeighborsClassifierCV().fit(X[:450], y[:450]).score(X[450:], y[450:]) > 0.97
    alone = KNeighborsClassifierCV().fit(X[["note"]], y)
    assert max(alone.best_score_, np.mean(alone.predict(None) == y)) < 0.58


def test_several_outputs_and_very_few_rows():
    topic = np.arange(12) % 3
    X, y = pd.DataFrame({"note": texts(topic)}), np.column_stack([topic == 0, topic == 1]) * 1
    for model in (KNeighborsClassifierCV(1), KNeighborsRegressorCV(1)):
        np.testing.assert_array_equal(model.fit(X, y).predict(X), y)


def test_saving_and_batching_change_nothing(topics, tmp_path):
    X, _, model = topics
    nearkin.save(model, tmp_path / "model")
    expected = model.predict_proba(X)
    for copy in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
    np.testing.assert_array_equal(model.predict_proba(X[450:451]), expected[450:451])


def test_rows_come_and_go_with_their_texts(topics, tmp_path):
    X, _, model = topics
    model, secret = pickle.loads(pickle.dumps(model)), pd.DataFrame({"note": ["my secret recipe"]})
    model.partial_fit(secret, [0])
    assert model.explain(secret).neighbours["note"][0, 0] == "my secret recipe"
    nearkin.save(model.remove([3, 400]), tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        held = [text.encode() in content for text in ("secret", X.note[3], X.note[4])]
        assert held == [False, False, True]
