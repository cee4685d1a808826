from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from people import f1, mistyped, pairs_of, people
from shared_data import shared

import nearkin
from nearkin._records import candidates
from nearkin._records.candidates import Links
from nearkin._records.grouping import average_linkage
from nearkin._records.matching import one_partner


@pytest.fixture(params=["exact", "by keys"])
def _either_search(request, monkeypatch):
    if request.param == "by keys":
        monkeypatch.setattr(candidates, "MAX_EXACT_PAIRS", 0)


@pytest.mark.parametrize(
    ("n_rows", "n_shared"), [(600, 600), (600, 200), (600, 0), (21_000, 7000), (21_000, 0)]
)
def test_partners_are_linked_and_other_rows_are_not(n_rows, n_shared):
    assert 600**2 < candidates.MAX_EXACT_PAIRS < 21_000**2
    everyone = people(2 * n_rows)
    found = nearkin.link(everyone[:n_rows], mistyped(everyone[n_rows - n_shared :][:n_rows]))
    true = {(n_rows - n_shared + row, row) for row in range(n_shared)}
    assert len(pairs_of(found) ^ true) <= 0.01 * n_rows
    assert found.left.is_unique and found.right.is_unique


def test_probabilities_mean_what_they_say():
    everyone = people(6000)[["first", "last"]]
    found = nearkin.link(everyone[:4000], mistyped(everyone[2000:]))
    is_true = found.left == found.right + 2000
    is_sure = found.probability > 0.8
    assert min(is_sure.sum(), (~is_sure).sum()) > 100
    assert is_true[is_sure].mean() > is_true[~is_sure].mean() + 0.2
    assert found.probability.mean() == pytest.approx(is_true.mean(), abs=0.1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.01, 100), min_size=5, max_size=5))
def test_one_partner_gives_the_probabilities_of_all_matchings(odds):
    left = np.array([0, 0, 1, 1, 2])
    right = np.array([3, 4, 4, 5, 4])
    subsets = np.array(list(product([False, True], repeat=5)))
    matchings = [s for s in subsets if len({*left[s], *right[s]}) == 2 * s.sum()]
    weights = [np.prod(np.array(odds)[each]) for each in matchings]
    found = one_partner([left, right], np.array(odds), np.zeros(5))
    np.testing.assert_allclose(found, np.average(matchings, axis=0, weights=weights))


def test_copies_are_linked_one_to_one_unless_there_may_be_many():
    once = people(50)
    twice = pd.concat([mistyped(once)] * 2)
    first = {(row, row) for row in range(50)}
    both = first | {(row, row + 50) for row in range(50)}
    assert pairs_of(nearkin.link(once, twice)) == first
    assert pairs_of(nearkin.link(twice, twice)) == {(row, row) for row in range(100)}
    assert pairs_of(nearkin.link(once, twice, many="right")) == both
    assert pairs_of(nearkin.link(twice, once, many="left")) == {(b, a) for a, b in both}


@pytest.mark.usefixtures("_either_search")
@pytest.mark.parametrize("many", ["left", "both"])
def test_many_rows_may_have_one_partner(many):
    everyone = people(400)
    who = np.random.default_rng(0).integers(400, size=900)
    found = nearkin.link(mistyped(everyone.iloc[who]), everyone[:300], many=many)
    assert f1(pairs_of(found), {(row, at) for row, at in enumerate(who) if at < 300}) > 0.96


def pairs_within(groups):
    members = pd.Series(groups).groupby(groups).groups.values()
    return {pair for rows in members for pair in combinations(rows, 2)}


@pytest.mark.parametrize(("n_people", "n_more"), [(600, 200), (600, 0), (30, 6), (40, 2000)])
def test_duplicates_are_grouped(n_people, n_more):
    who = np.append(range(n_people), np.random.default_rng(0).integers(n_people, size=n_more))
    found = nearkin.link(mistyped(people(n_people).iloc[who]))
    true = pairs_within(who)
    assert len(pairs_of(found) ^ true) <= 2 + 0.1 * len(true)
    assert (found.group == found.groupby("group").left.transform("min")).all()
    assert found.probability.between(0.5, 1).all()


@pytest.mark.usefixtures("_either_search")
def test_a_household_is_not_one_person():
    everyone = people(900)
    everyone.loc[:299, ["last", "address", "town"]] = everyone.iloc[300:600, 1:4].to_numpy()
    table = pd.concat([everyone, mistyped(everyone[::5])])
    true = pairs_within(np.append(range(900), range(0, 900, 5)))
    assert f1(pairs_of(nearkin.link(table)), true) > 0.9


def test_measurements_that_are_merely_close_are_not_duplicates():
    points = np.random.default_rng(0).normal(size=(500, 4))
    assert len(nearkin.link(points)) <= 5
    found = nearkin.link(np.vstack([points, points[:40] + 0.001])).to_pandas()
    assert f1(pairs_of(found), {(row, row + 500) for row in range(40)}) > 0.85


def test_likely_pairs_do_not_chain_strangers():
    chain = Links(np.arange(9), np.arange(1, 10), np.linspace(0.99, 0.9, 9))
    joined = average_linkage(chain, 10)
    assert sorted(zip(joined.left, joined.right, strict=True)) == [
        (n, n + 1) for n in range(0, 10, 2)
    ]


def test_blank_rows_are_not_linked_and_a_huge_group_is_not_squared():
    table = pd.DataFrame({"name": ["Ann Smith"] * 500 + [None] * 3 + ["Bo Jones", "Cy Quill"]})
    with pytest.warns(nearkin.TableWarning, match="only with the first"):
        assert pairs_of(nearkin.link(table)) == {(0, row) for row in range(1, 500)}
    assert pairs_of(nearkin.link(table[500:], table[500:])) == {(3, 3), (4, 4)}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("job", [nearkin.similar, nearkin.link, nearkin.outliers, nearkin.fill])
def test_a_frame_comes_back_in_its_own_library(convert, job):
    table = pd.concat([people(30), mistyped(people(30))], ignore_index=True)
    table["height"] = np.where(table.index % 7, table.index % 30 + 150.5, np.nan)
    found = job(convert(table))
    assert type(found) is type(convert(table))
    as_pandas = found if isinstance(found, pd.DataFrame) else found.to_pandas()
    pd.testing.assert_frame_equal(as_pandas, job(table), check_dtype=False)


@pytest.mark.parametrize(("name", "least"), [("abt_buy", 0.95), ("amazon_google", 0.7)])
def test_real_product_lists(name, least):
    left, right, pairs = (
        shared(f"data/link/{name}_{x}.csv.gz") for x in ("left", "right", "pairs")
    )
    found = nearkin.link(left, right).to_pandas()
    assert f1(pairs_of(found), pairs_of(pd.read_csv(pairs))) > least


def test_real_duplicates():
    found = nearkin.link(pd.read_csv(shared("data/link/sites.csv.gz")))
    groups = pd.read_csv(shared("data/link/sites_groups.csv.gz"))["group"].to_numpy()
    assert f1(pairs_of(found), pairs_within(groups)) > 0.91


@pytest.mark.parametrize("cells", [["x", "y"], ["2024-01-31", "2024-02-01"]])
def test_a_column_that_is_blank_in_the_first_table_is_left_out(cells):
    left = pd.DataFrame({"name": ["claw hammer", "hand saw"], "more": np.nan})
    with pytest.warns(nearkin.TableWarning, match="every value is missing"):
        found = nearkin.link(left, left.assign(more=cells))
    assert found.right.tolist() == [0, 1]
