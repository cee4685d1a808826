"""Separators, quotes, headers, and the rows around a table."""

import csv
import io
import random

import pytest

from nearkin._io import layout
from nearkin._io.read import joined, read, read_batches
from nearkin._io.readers import delimited
from nearkin._io.records import ReadOptions
from nearkin._tables import Column

CLEAN = "city,mass,count,label\nKöln,1.5,1200,yes\nSão Paulo,-2.25,3,no\nOslo,30.5,7,yes\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "city": ["Köln", "São Paulo", "Oslo"],
    "mass": [1.5, -2.25, 30.5],
    "count": [1200, 3, 7],
    "label": ["yes", "no", "yes"],
}
COLUMNS = list(map(Column, EXPECTED, ["category", "number", "number", "category"]))
SAME = {
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed": CLEAN.replace("ö", "o\u0308"),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "pipes": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , ").replace("São Paulo", '"São Paulo"'),
    "spaces": CLEAN.replace(",", " ").replace("São Paulo", '"São Paulo"'),
    "aligned": CLEAN.replace(",", "    "),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Survey, 2024\n\n" + CLEAN,
    "details": "Report,,,\nExported,2024-01-31,,\nRows,3,,\n,,,\n" + CLEAN,
    "groups": "Place,Measures,,Result\n" + CLEAN,
    "units": HEADER + "\n,kg,pcs,\n" + BODY,
    "blank rows": CLEAN.replace("no\n", "no\n,,,\n  \n\n") + ",,,\n",
    "comments": "# made by hand\n" + CLEAN.replace("no\n", "no\n# more\n"),
    "total": CLEAN + "Total,29.75,1210,\n",
    "full total": CLEAN + "Total,29.75,1210,3\n",
    "footer": CLEAN + "\nSource: a survey,,,\n(3 rows)\n",
    "fence": "```csv\n" + CLEAN + "```\n",
    "two files joined": CLEAN.replace("no\n", "no\n" + HEADER + "\n"),
    "savetxt": "# " + CLEAN,
    "markdown": "".join(
        f"| {line} |\n" for line in [HEADER, "---,---,---,---", *BODY.splitlines()]
    ).replace(",", " | "),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_of_a_table_reads_the_same(form, file):
    path = file(SAME[form])
    assert read(path).values.to_pydict() == EXPECTED
    assert joined(read_batches(path, ReadOptions(), COLUMNS)).values.to_pydict() == EXPECTED


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2,3\n4,5,6\n", ["column1", "column2", "column3"], 2),
        ("1.5,a\n", ["column1", "column2"], 1),
        ("x,y\n1,2\n", ["x", "y"], 1),
        ("?,2,a\n1,3,b\n2,4,a\n", ["column1", "column2", "column3"], 3),
        ("My data\n1.5,2\n3.5,5\n4.5,1\n", ["column1", "column2"], 3),
        ("1,5;2,5\n3,5;4,25\n", ["column1", "column2"], 2),
        ("1.5 2.5\n 3.5  4.5\n", ["column1", "column2"], 2),
        ("0,1,2\n0.5,0.25,1\n0.1,0.2,0\n", ["0", "1", "2"], 2),
        ("0,1,label\n0.5,0.25,1\n0.1,0.2,0\n", ["0", "1", "label"], 2),
        ("land,2019,2020\nA,0.5,1.5\nB,0.7,1.1\n", ["land", "2019", "2020"], 2),
        ("x,s,e\nb,s,p\nx,y,e\n", ["column1", "column2", "column3"], 3),
        ("cap,skin\nx,s\nb,s\n", ["cap", "skin"], 2),
        ("city\nNew York\nSan Jose\nRome\n", ["city"], 3),
        ("x\n1,5\n2,5\n", ["x"], 2),
        ("name score\nann 1\nbob 2\n", ["name", "score"], 2),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', ["column1", "a", "b"], 2),
        (",a,a\n0,1,2\n1,3,4\n", ["column1", "a", "a_3"], 2),
        ("a,b,c,d\n1,,,\n2,3,4,5\n6,7,8,9\n,,1,\n", ["a", "b", "c", "d"], 4),
        ("id,a,b,c\nP1,1,2,3\nP2,4,5,6\nP3,,,\n", ["id", "a", "b", "c"], 3),
        ("kind,x\nsum,1\nother,2\nlast,4\nsum,3\n", ["kind", "x"], 4),
        ("brand,x,y\nShell,1,5\nBP,2,3\nTotal,7,4\n", ["brand", "x", "y"], 3),
        ("name,x\nann,1\nbob,2\neve,\n", ["name", "x"], 3),
        ("title,price\nKettle,NA\nPan,3\nPot,4\n", ["title", "price"], 3),
        ("Kettle,NA\nPan,3\nPot,4\n", ["column1", "column2"], 3),
        ("title,x,y,z\nRed tin pan,1,2,3\nPot,4,5,6\nBig steel kettle,,,\n", ["title", *"xyz"], 3),
        ("name,x\nann,1\nbob,2\neve,\nSource: a survey,\n", ["name", "x"], 3),
        ("[[x]],b\n1,2\n", ["[[x]]", "b"], 1),
        ("a,b\nlow,1\n1,2\n2,2\nlow,3\n2,4\n1,5\n", ["a", "b"], 6),
        ("P1\n1\n2\n3\n", ["P1"], 3),
        ("m,s,h\n1,2,3\n4,5,7\n", ["m", "s", "h"], 2),
    ],
)
def test_headers_are_told_from_rows_and_no_row_is_lost(text, names, rows, file):
    table = read(file(text)).values
    assert (table.column_names, len(table)) == (names, rows)


@pytest.mark.parametrize("footer", ["", "Source: a shop,\n"])
def test_last_rows_without_a_price_are_data(file, footer):
    prices = [5.5, None, 7, None, 9, 3, 4, 8, 2, 6, None, None, None]
    rows = [f"Big {'red' * at} kettle,{price or ''}\n" for at, price in enumerate(prices, 1)]
    table = read(file("title,price\n" + "".join(rows) + footer)).values
    assert table["price"].to_pylist() == prices


def test_a_remark_does_not_take_the_rows_with_gaps_above_it(file):
    priced = "".join(f"Red pan,{price},2.5\n" for price in range(30))
    path = file("title,price,weight\n" + priced + "Blue pot,,\n" * 20 + "Source: a shop,,\n")
    assert read(path).values["price"].to_pylist() == [*range(30), *[None] * 20]


def test_what_is_set_aside_is_said(file):
    data = read(file("Survey\n" + CLEAN + ",,,\nTotal,29.75,1210,\n"))
    assert data.guessed() == (
        'Read as --format csv --encoding utf-8 --separator "," --header --skip-rows 1 '
        '--skip-footer 1 --decimal "."'
    )
    assert [note.split(";")[0] for note in data.notes] == [
        'Set aside 1 row above the table, from "Survey"',
        "Set aside 1 blank row.",
        'Set aside 1 row below the table, from "Total 29.75 1210"',
    ]


def test_options_override_the_guesses(file):
    path = file("junk:0\n7:9\n1:'a:ж'\n2:b\n3:c\n".encode("cp1251"))
    options = ReadOptions(
        encoding="cp1251", separator=":", quote="'", header=True, skip_rows=1, skip_footer=1
    )
    assert read(path, options).values.to_pydict() == {"7": [1, 2], "9": ["a:ж", "b"]}
    assert len(read(file(CLEAN), ReadOptions(header=False, text=("1..-1",))).values) == 4


@pytest.mark.parametrize("row", ["Rome,1,5,2,no", "Rome,1.5"])
def test_a_row_of_the_wrong_width_is_refused(row, file):
    with pytest.raises(ValueError, match='row 4, which starts "Rome", does not have 4 cells'):
        read(file(CLEAN + row + "\n" + BODY))


def test_a_file_cut_short_is_refused(file):
    with pytest.raises(ValueError, match="row 4"):
        read(file(CLEAN + "Rome,1.5"))


def test_stray_quotes_do_not_merge_rows(file):
    texts = ['"Hi', 'a 5" nail', '"so" he said', 'bye"'] * 100
    table = read(file("".join(f"ham\t{text}\n" for text in texts))).values
    assert table["column2"].to_pylist() == texts


@pytest.mark.parametrize("seed", range(6))
def test_what_the_csv_module_writes_comes_back_across_any_block_size(seed, file, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(delimited, "BLOCK_CHARS", chance.choice([300, 2000, 1 << 20]))
    rows = [
        ["w" + "".join(chance.choices('ab ,;\t"\né', k=6)) + "z", chance.uniform(-9, 9), at]
        for at in range(layout.HEAD_ROWS * 3)
    ]
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=chance.choice(",;\t|"),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([["note", "x", "n"], *rows])
    path = file(text.getvalue())
    whole = read(path)
    assert [list(row.values()) for row in whole.values.to_pylist()] == rows
    columns = list(map(Column.from_field, whole.values.schema))
    assert joined(read_batches(path, ReadOptions(), columns)).values == whole.values
