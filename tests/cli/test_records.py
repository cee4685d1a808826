"""`link`, `outliers` and `fill`, and the options that they share with `similar`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from people import mistyped, people
from scipy.spatial.distance import cdist

import nearkin as library


def test_link_lists_both_rows_as_the_function_does(nearkin, write):
    left = people(60).assign(code=[f"{row:04}" for row in range(60)], note="=1+1")
    paths = write(left, "a.csv"), write(mistyped(people(60))[::-1], "b.csv")
    found = nearkin.table("link {} {} --ignore code,note", *paths, dtype={"left_code": str})
    assert found.columns[:4].tolist() == ["left", "right", "probability", "left_first"]
    assert (found.left + found.right).tolist() == [59] * 60
    assert found.left_code.tolist() == left.code.tolist()
    assert found.left_note[0] == "'=1+1"
    same = library.link(*paths, column_kinds={"code,note": "ignore"})
    assert found.probability.tolist() == same["probability"].to_pylist()


def test_link_groups_one_table(nearkin, write):
    table = people(50)
    found = nearkin.table("link {}", write(pd.concat([table, table[7:8], table[7:8]])))
    assert found[["left", "right", "group"]].values.tolist() == [
        [7, 50, 7],
        [7, 51, 7],
        [50, 51, 7],
    ]
    assert nearkin.table("link {}", write(table)).empty


def test_choices_are_told_and_obeyed(nearkin, write):
    paths = write(people(30), "a.csv"), write(people(30).rename(columns={"town": "x"}), "b.csv")
    flags = "--kind town=category --weight born=2.5 --pair town=x"
    said = nearkin(f"link {{}} {{}} {flags}", *paths).stderr
    assert "town = x (category, weight 1), born (date, weight 2.5). --kind and --weight" in said
    assert "takes a number" in nearkin.error("link {} --weight born=heavy", paths[0])
    assert "equals sign" in nearkin.error("fill {} --kind born", paths[0])
    assert "is an input" in nearkin.error("fill {0} -o {0}", paths[0])


def test_outliers_names_the_row_and_the_column(nearkin, pets, write):
    pets.loc[17, "weight"] = 400
    found = nearkin.table("outliers {}", write(pets))
    assert found.loc[0, ["row", "column", "weight"]].tolist() == [17, "weight", 400]


def test_fill_leaves_other_cells_as_they_were_written(nearkin):
    lines = ["id,size,day,w,v", *(f"00{n},1.50,0{n}/01/2024,3 kg,[1 2]" for n in (1, 2, 3))]
    lines.append("004,NA,31/01/2024,,[1 2]")
    filled = nearkin("fill -", input="\n".join(lines)).stdout.splitlines()
    assert filled == [*lines[:-1], "004,1.50,31/01/2024,3 kg,[1 2]"]


def test_fill_keeps_the_types_of_a_parquet_file(nearkin, tmp_path):
    table = pa.table(
        {"n": pa.array([4, 4, None], "int8"), "v": [[1.0, 2.0]] * 3, "s": [{"a": 1}] * 3}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    nearkin("fill {0}/a.parquet -o {0}/b.parquet", tmp_path)
    expected = table.set_column(0, "n", pa.array([4] * 3, "int8"))
    assert pq.read_table(tmp_path / "b.parquet").equals(expected)


@pytest.mark.parametrize("queries", ["--row 3", "{1}"])
def test_similar_shows_the_querys_cells(nearkin, classifier, pets, write, queries):
    for source in (write(pets), classifier):
        found = nearkin.table(f"similar {{0}} {queries} -k 1", source, write(pets[3:], "q.csv"))
        assert found.query_height[0] == pets.height[3]


def test_queries_follow_the_tables_spellings(nearkin, write):
    table = write(pd.DataFrame({"day": ["31/01/2024", "01/02/2024", "02/01/2024"], "x": 1}))
    queries = write(pd.DataFrame({"Day": ["02/01/2024"], "x": 1}), "q.csv")
    assert nearkin.table("similar {} {} -k 1", table, queries).row.tolist() == [2]


def test_haversine_takes_degrees_and_gives_kilometres(nearkin, write, tmp_path):
    towns = pd.DataFrame({"y": [59.9127, 59.7439, 59.9], "x": [10.7461, 10.2045, 17.0667]})
    np.save(tmp_path / "towns.npy", towns)
    for path in (write(towns), tmp_path / "towns.npy"):
        found = nearkin.table("similar {} --row 0 --metric haversine", path)
        assert found.distance.round().tolist() == [36, 352]
    assert "90 degrees" in nearkin.error("similar {} --all --metric haversine", write(towns * 2))


def test_mahalanobis_takes_its_covariance_from_the_rows(nearkin, pets, write):
    X = pets[["height", "weight", "price"]]
    found = nearkin.table("similar {} --row 0 --metric mahalanobis", write(X))
    expected = cdist(X[:1], X, "mahalanobis", VI=np.linalg.inv(X.cov()))[0]
    np.testing.assert_allclose(found.distance, np.sort(expected)[1:6])


@pytest.mark.parametrize("command", ["similar --all", "link", "outliers", "fill"])
@pytest.mark.parametrize("flags", ["--ignore price", "--kind price=text"])
def test_a_column_that_is_not_read_as_numbers_may_have_slips(nearkin, pets, write, command, flags):
    path = write(pets.assign(price=["1O5", *pets.price[1:]]))
    assert "is not a number" in nearkin.error(f"{command} {{}}", path)
    assert "price (number" not in nearkin(f"{command} {{}} {flags}", path).stderr


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("", "n,phone,who\n2,+44 20 7946 0001,@bob\n{},+44 20 7946 0002,-al\n"),
        ("", 'n,name\n2, Ann\n{},"Lee, Bo"\n'),
        ("--decimal ,", 'n;x\n2;"1,500"\n{};"2,250"\n'),
        ("", "2,7,a\n{},8,b\n2,9,a\n"),
    ],
)
def test_fill_changes_only_the_gaps_of_a_text_file(nearkin, flags, text):
    assert nearkin(f"fill - {flags}", input=text.format("")).stdout == text.format(2)


def test_fill_makes_no_formula_of_what_was_text(nearkin, tmp_path):
    pq.write_table(pa.table({"n": [2, None], "note": ["=1+1", "x"]}), tmp_path / "a.parquet")
    assert nearkin("fill {}/a.parquet", tmp_path).stdout == "n,note\n2,'=1+1\n2,x\n"


def test_fill_keeps_the_strings_of_a_parquet_file(nearkin, tmp_path):
    strings = {"note": ["NA", " pad ", "", "?"], "size": ["1.50", "2.0", "3", "4"]}
    pq.write_table(pa.table({"n": [2, None, 2, 2], **strings}), tmp_path / "a.parquet")
    nearkin("fill {0}/a.parquet -o {0}/b.parquet", tmp_path)
    assert pq.read_table(tmp_path / "b.parquet").to_pydict() == {"n": [2] * 4, **strings}
