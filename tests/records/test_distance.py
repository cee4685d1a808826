from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from people import mistyped, people
from sklearn.metrics.pairwise import haversine_distances

import nearkin
from nearkin._records.distance import fit_distance
from nearkin._records.fields import Choices, choose_fields
from nearkin._records.table import read_table
from nearkin._records.terms import Texts, products


def mixed(seed, blanks):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.normal(50, 9, 40),
            "cost": rng.lognormal(size=40),
            "colour": rng.choice(["red", "green", "blue"], 40),
        }
    )
    return table.mask(rng.random(table.shape) < blanks)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 0.2]), st.floats(0.1, 5))
def test_numbers_categories_and_blanks_follow_the_formula(seed, blanks, weight):
    table = mixed(seed, blanks)
    expected = np.zeros((40, 40))
    for name, factor in {"size": 1, "cost": weight}.items():
        z = table[name].to_numpy() / table[name].std(ddof=0)
        expected += factor * np.nan_to_num((z[:, None] - z) ** 2, nan=2)
    colour = table["colour"].to_numpy(object)
    strangers = 2 * (1 - (table["colour"].value_counts(normalize=True) ** 2).sum())
    is_blank = pd.isna(colour)
    expected += np.where(is_blank[:, None] | is_blank, strangers, 2 * (colour[:, None] != colour))
    np.fill_diagonal(expected, np.inf)
    found = nearkin.similar(table, k=4, column_weights={"cost": weight})
    np.testing.assert_allclose(found.distance**2, np.sort(expected)[:, :4].ravel(), atol=1e-5)
    np.testing.assert_allclose(found.distance**2, expected[found["query"], found.row], atol=1e-5)


def test_the_search_with_texts_misses_no_nearer_row():
    table = pd.concat([people(40), mistyped(people(40))], ignore_index=True)
    table = table.join(pd.concat([mixed(0, 0.2), mixed(1, 0.2)], ignore_index=True))
    distance = fit_distance(choose_fields([read_table(table, str)], Choices(), "similar", str))
    squares = distance.squares(*np.indices((80, 80)).reshape(2, -1)).reshape(80, 80)
    np.testing.assert_allclose(squares, squares.T, atol=1e-9)
    np.fill_diagonal(squares, np.inf)
    found = nearkin.similar(table, k=5)
    np.testing.assert_allclose(found.distance**2, np.sort(squares)[:, :5].ravel(), atol=1e-3)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.text("abcжш ", max_size=12), min_size=1, max_size=5))
def test_terms_are_words_and_runs_of_three_letters(strings):
    def terms(text):
        padded = [f" {word} " for word in text.split()]
        runs = [word[at : at + 3] for word in padded for at in range(len(word) - 2)]
        return Counter([*runs, *((word,) for word in padded)])

    texts = Texts.of(pa.array(strings))
    rows = texts.terms(width=2**30)[texts.codes]
    counts = list(map(terms, strings))
    for a, b in np.ndindex(len(strings), len(strings)):
        expected = sum(count * counts[b][term] for term, count in counts[a].items())
        assert rows[[a]].multiply(rows[[b]]).sum() == expected


def test_products_of_pairs_are_those_of_the_rows():
    rng = np.random.default_rng(0)
    rows = sp.random_array((30, 50), density=0.1, format="csr", rng=rng)
    left, right = rng.integers(30, size=(2, 500))
    left[:250].sort()
    np.testing.assert_allclose(products(rows, left, right), (rows @ rows.T).toarray()[left, right])


@pytest.mark.parametrize(
    ("texts", "query", "nearest_first"),
    [
        (["Joan Smart", "Catherine Johnson", "Carl Jones"], "Katherine Jonson", [1]),
        (["12 Mill Lane, York", "9 Main Street, Leeds", "4 Hill Road"], "9 Mian Stret Leds", [1]),
        (["Müller", "Miller", "Meier", None], "MULLER", [0, 1]),
        (["a|b|c", "a|x", "x|y", "c|b|z"], "b|c|a", [0, 3, 1, 2]),
        (["PS-LX350H", "PS 350", "LX-35"], "pslx350h", [0]),
        (["清华大学", "北京大学", "南京"], "北京", [1]),
        (["Ann Smith", "Bea Smith", "Cat Smith", "Dot Quill"], "Smith Quill", [3]),
    ],
)
def test_texts_are_alike_by_their_parts_and_most_by_rare_ones(texts, query, nearest_first):
    found = nearkin.similar(pd.DataFrame({"x": texts}), pd.DataFrame({"x": [query]}))
    assert found.row.tolist()[: len(nearest_first)] == nearest_first


def test_a_blank_in_the_query_leaves_its_column_out():
    table = mixed(0, 0)
    queries = mixed(1, 0)
    queries.loc[1:, "cost"] = np.nan
    ignoring = nearkin.similar(table, queries, column_kinds={"cost": "ignore"})
    assert nearkin.similar(table, queries).row[5:].tolist() == ignoring.row[5:].tolist()


def test_shared_blanks_are_no_agreement():
    table = people(60).drop(columns="born")
    table.loc[:1] = [[None, None, None, "York"]] * 2
    table.loc[2] = table.loc[3].mask(lambda row: row.index == "town")
    distances = nearkin.similar(table, k=1).distance
    assert distances[2] < distances[0]


def test_a_wild_or_missing_price_does_not_drown_the_titles():
    rng = np.random.default_rng(0)
    titles = people(200).pipe(lambda t: t["address"] + " " + t["last"])
    prices = rng.lognormal(4, 2, 200)
    shops = [
        pd.DataFrame({"title": titles + extra, "price": prices * rng.uniform(0.5, 1, 200)})
        for extra in (" kettle", " water boiler")
    ]
    for shop in shops:
        shop.loc[rng.random(200) < 0.5, "price"] = np.nan
    assert nearkin.similar(*shops, k=1).row.tolist() == list(range(200))


def test_places_give_kilometres_and_blank_ones_nothing():
    rng = np.random.default_rng(0)
    places = pd.DataFrame({"lon": rng.uniform(-180, 180, 50), "lat": rng.uniform(-90, 90, 50)})
    expected = 6371.0088 * haversine_distances(np.radians(places[["lat", "lon"]]))
    places.loc[50] = [3, np.nan]
    found = nearkin.similar(places, k=3)
    np.testing.assert_allclose(found.distance, np.sort(expected)[:, 1:4].ravel())


@pytest.mark.parametrize("empty", [{"rows": []}, {"where": {"x": []}}])
def test_an_empty_choice_of_rows_is_refused(empty):
    with pytest.raises(ValueError, match=r"is empty|no value"):
        nearkin.similar(pd.DataFrame({"x": [1.0, 2.0, 4.0]}), **empty)
