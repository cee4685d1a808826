import pandas as pd
from shared_data import shared


def test_the_summary_agrees_with_pandas(nearkin, pets, write):
    pets.loc[:4, "height"] = None
    pets["born"] = pd.date_range("2020-01-01", periods=150)
    table = pd.concat([pets, pets[:7]])
    result = nearkin.json("describe {}", write(table, sep=";"))
    assert (result["rows"], result["n_columns"], result["duplicate_rows"]) == (157, 7, 7)
    assert '--separator ";"' in result["guesses"][0]
    columns = {column["name"]: column for column in result["columns"]}
    assert (columns["height"]["missing"], columns["height"]["median"]) == (
        10,
        table.height.median(),
    )
    assert dict(columns["coat"]["common"]) == table.coat.value_counts().to_dict()
    assert columns["born"]["span"] == ["2020-01-01", "2020-05-29"]


def stand_ins(result):
    return {c["name"]: c["stand_in"] for c in result["columns"] if c["stand_in"] is not None}


def test_the_zeros_in_diabetes_are_pointed_out(nearkin):
    found = stand_ins(nearkin.json("describe {}", shared("data/diabetes_2000.csv")))
    assert found == dict.fromkeys(
        ["Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI"], 0
    )


def test_the_stand_in_of_air_quality_is_pointed_out(nearkin):
    found = stand_ins(nearkin.json("describe {}", shared("data/messy/AirQualityUCI.csv")))
    assert list(found.values()) == [-200] * 13
