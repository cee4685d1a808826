"""What a model remembers of its training file, and text."""

import numpy as np
import pandas as pd
import pytest

import nearkin as library


@pytest.fixture
def train(nearkin, write, tmp_path):
    def train(frame, flags="", **options):
        path, model = write(frame, "training.csv", **options), tmp_path / "model"
        nearkin("train {} --target y QUICK --model {} " + flags, path, model)
        return model

    return train


def test_the_text_flag_keeps_codes_apart(train):
    codes = np.tile(["1.1", "1.10", "1.2", "1.20"], 10)
    frame = pd.DataFrame({"version": codes, "x": np.arange(40) / 7, "y": np.tile(["a", "b"], 20)})
    assert library.load(train(frame, "--text version")).columns_[0].categories == list(codes[:4])


def test_python_and_a_saved_copy_answer_as_the_command_does(nearkin, train, write, pets, tmp_path):
    frame = pets.rename(columns={"price": "y"})[["tag", "height", "weight", "y"]]
    frame.loc[::6, "height"] = -999
    frame.loc[5, "tag"] = "Ann-17"
    path = train(frame, "--id tag --missing height=-999")
    library.save(model := library.load(path), tmp_path / "again")
    first, second = (
        nearkin.table("predict {} {} --explain", each, write(frame))
        for each in (path, tmp_path / "again")
    )
    pd.testing.assert_frame_equal(first, second)
    np.testing.assert_allclose(model.predict(frame), first.prediction)
    assert np.isnan(model.explain(frame[:1]).neighbours["height"][0, 0])

    library.save(
        model.remove([5]).partial_fit(frame[:1].assign(weight=99), [1]), tmp_path / "again"
    )
    assert frame.tag[5].encode() not in (tmp_path / "again").read_bytes()
    found = nearkin.table("similar {} {} -k 1", tmp_path / "again", write(frame[6:9]), dtype=str)
    assert list(found.tag) == list(frame.tag[6:9])


@pytest.mark.parametrize(
    ("spell", "query", "separator", "nearest"),
    [
        (lambda n: f"{50 + n}.5 kg", "112 lb", ",", 0),
        (lambda n: f"{1 + n % 12}/{1 + n // 2}/2014", "10/5/2014", ",", 9),
        (lambda n: f"{n},25", "7,250", ";", 7),
    ],
)
def test_spellings_are_remembered(nearkin, train, write, spell, query, separator, nearest):
    model = train(pd.DataFrame({"x": map(spell, range(30)), "y": np.arange(30) / 3}), sep=separator)
    queries = write(pd.DataFrame({"x": [query], "other": 1}))
    assert nearkin.table("similar {} {}", model, queries).row[0] == nearest


def test_a_blank_column_is_named(nearkin, classifier, new_pets, write):
    done = nearkin("predict {} {}", classifier, write(new_pets.assign(weight=None)))
    assert done.stderr.count('"weight" is blank') == 1


def test_a_column_is_put_back(train):
    frame = pd.DataFrame({"n": range(40), "x": np.arange(40) % 7, "y": np.arange(40) / 3})
    assert list(library.load(train(frame)).set_aside_) == ["n"]
    assert not library.load(train(frame, "--keep n")).set_aside_


def test_explanations_show_similar_texts(nearkin, train, write):
    notes = [
        f"{a} the {b} {c}"
        for a in ("Fix", "Buy")
        for b in ("red", "old", "big")
        for c in ("bike", "chair", "lamp", "door")
    ]
    model = train(pd.DataFrame({"note": notes, "y": [note[:3] for note in notes]}))
    queries = write(pd.DataFrame({"note": ["Fix the old chairs"]}))
    (row,) = nearkin.table("predict {} {} --explain", model, queries).itertuples()
    assert (row.prediction, row.neighbour1_note) == ("Fix", "Fix the old chair")


def test_similar_matches_names_and_says_when_one_fits_several(nearkin, write):
    names = ["Catherine Johnson", "Carl Jones", "Katherine Jonson", "Joan Smart", "Joan Smart"]
    path = write(pd.DataFrame({"name": names, "town": "York"}))
    assert nearkin.table("similar {} --row 0", path).name[0] == "Katherine Jonson"
    assert "fits 2 rows (3, 4)" in nearkin("similar {} --like 'joan smart'", path).stderr


def test_word_vectors_are_compared_as_they_are(nearkin, tmp_path):
    (path := tmp_path / "words.vec").write_text("3 2\ncat 0 0\ncats 30 0\ndog 0 1\n")
    assert nearkin("similar {} --like cat -k 1", path).stdout.split()[1] == "cat,1,2,1,dog"


def test_names_beside_numbers_are_compared_only_on_request(nearkin, write):
    names = ["Paris", "Parma", "Versailles", "Sydney"]
    path = write(
        pd.DataFrame({"city": names, "lat": [48.9, 44.8, 48.8, -34], "lon": [2, 10, 2, 151]})
    )
    assert nearkin.table("similar {} --like Paris", path).city[0] == "Versailles"
    assert nearkin.table("similar {} --like Paris --keep city", path).city[0] == "Parma"
