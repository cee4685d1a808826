import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist


@pytest.fixture
def vectors(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 7))
    X[9] = X[4]
    np.save(tmp_path / "X.npy", X)
    return X


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_queries_get_the_true_neighbours(nearkin, vectors, tmp_path, metric):
    queries = np.random.default_rng(1).normal(size=(6, 7))
    np.save(tmp_path / "Q.npy", queries)
    found = nearkin.table(f"similar {{0}}/X.npy {{0}}/Q.npy -k 4 --metric {metric}", tmp_path)
    distances = cdist(queries, vectors, metric)
    assert found["query"].tolist() == np.repeat(range(6), 4).tolist()
    assert found.row.tolist() == distances.argsort(kind="stable")[:, :4].ravel().tolist()
    np.testing.assert_allclose(found.distance, np.sort(distances)[:, :4].ravel())


def test_a_row_is_left_out_of_its_own_list_but_its_twin_is_not(nearkin, vectors, tmp_path):
    found = nearkin.table("similar {}/X.npy --row 4 --row 9 -k 100", tmp_path)
    assert len(found) == 2 * 59
    assert found[found["rank"] == 1].row.tolist() == [9, 4]
    assert (found.row != found["query"]).all()


def test_rows_are_found_by_name(nearkin, vectors, tmp_path):
    (tmp_path / "names.txt").write_text("".join(f"word{row}\n" for row in range(60)))
    line = "similar {0}/X.npy --names {0}/names.txt -k 1 --like "
    assert nearkin(line + "Word9", tmp_path).stdout.splitlines()[1] == "Word9,1,4,0,word4"
    assert 'did you mean "word17"' in nearkin.error(line + "wrd17", tmp_path)


def test_a_table_is_scaled_and_shown(nearkin, write):
    films = pd.DataFrame(
        {
            "title": ["Alpha", "Beta", "Gamma", "Delta"],
            "stars": [1.0, 5.0, 1.2, 4.9],
            "takings": [1000, 1010, 1100, 9000],
        }
    )
    found = nearkin.table("similar {} --id title --like Alpha -k 1", write(films))
    assert found[["title", "takings"]].to_numpy().tolist() == [["Gamma", 1100]]


def test_a_model_shows_its_rows_with_their_names(nearkin, classifier, pets, new_pets, write):
    found = nearkin.table("similar {} {} -k 2", classifier, write(new_pets), dtype={"tag": str})
    explained = nearkin.table("predict {} {} --explain", classifier, write(new_pets))
    assert found.row[::2].tolist() == explained.neighbour1_row.tolist()
    shown = ["tag", "kind", "height", "coat"]
    assert found[shown].to_numpy().tolist() == pets.loc[found.row, shown].to_numpy().tolist()
    by_name, by_row = (
        nearkin.table(f"similar {{}} {how}", classifier) for how in ("--like 00003", "--row 3")
    )
    assert by_name.row.tolist() == by_row.row.tolist()


@pytest.fixture
def films():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "title": [f"Film {row}" for row in range(80)],
            "genres": rng.choice(["Comedy", "Drama|Comedy", "Drama", "Dark Comedy"], 80),
            "country": rng.choice(["FR", "IN", "KR"], 80),
            "year": rng.integers(2000, 2003, 80),
            "a": rng.normal(size=80),
            "b": rng.normal(size=80),
        }
    )


@pytest.mark.parametrize("queries", ["--all", "{0}"])
@pytest.mark.parametrize(
    ("flags", "allows"),
    [
        ("--where genres=comedy", lambda f, _: f.genres.isin(["Comedy", "Drama|Comedy"])),
        (
            "--where country=FR --where 3=IN --where year=2001",
            lambda f, _: (f.country != "KR") & (f.year == 2001),
        ),
        ("--same country,year", lambda f, q: (f.country == q.country) & (f.year == q.year)),
        ("--within 0.3", lambda f, q: np.hypot(f.a - q.a, f.b - q.b) <= 0.3),
    ],
)
def test_filters_give_the_nearest_allowed_rows(nearkin, films, write, queries, flags, allows):
    line = f"similar {{0}} {queries} --id title --ignore 2..4 --scaling none -k 9 {flags}"
    found, expected = nearkin.table(line, write(films)), []
    for query, film in films.iterrows():
        allowed = films[allows(films, film) & ((films.index != query) | (queries != "--all"))]
        nearest = np.hypot(allowed.a - film.a, allowed.b - film.b).nsmallest(9).index
        expected += [[query, rank, row] for rank, row in enumerate(nearest, 1)]
    assert found[["query", "rank", "row"]].values.tolist() == expected


def test_a_model_lists_its_near_duplicates(nearkin, pets, write, tmp_path):
    data = write(pd.concat([pets, pets[7:8].assign(tag="twin")]))
    nearkin("train {} --target kind --id tag QUICK --model {}", data, tmp_path / "m")
    found = nearkin.table("similar {} --all --within 0 --same kind", tmp_path / "m")
    assert found[["query_tag", "tag"]].values.tolist() == [["00007", "twin"], ["twin", "00007"]]
    assert "a larger -k" in nearkin("similar {} --all --within 9", tmp_path / "m").stderr
    assert nearkin.table("similar {} --row 0 --within 0", tmp_path / "m").empty


def test_a_date_is_asked_for_as_the_file_writes_it(nearkin, films, write):
    data = write(films.assign(seen=["01/02/2024", "02/01/2024", "30/01/2024", "01/02/2023"] * 20))
    for date in ("01/02/2024", "2024-02-01"):
        found = nearkin.table(f"similar {{}} --row 1 -k 80 --where seen={date}", data)
        assert sorted(found.row) == list(range(0, 80, 4))
