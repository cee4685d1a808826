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
