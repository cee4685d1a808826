import csv

import numpy as np
import pytest

from nearkin._report.cases import MAX_CASES, suspect_labels, worst_mistakes


@pytest.mark.parametrize(("name", "period"), [("slips", 40), ("regression", 100)])
def test_the_planted_slips_are_the_suspects(reports, name, period):
    record = reports.record(name)
    planted = {row for row in record.train.positions if row % period == 7}
    suspects = suspect_labels(record)
    assert suspects.found == len(planted) > 0
    assert len(suspects.cases) == min(len(planted), MAX_CASES)
    for case in suspects.cases:
        own, *neighbours = (line.position for line in case.lines)
        assert own in planted
        assert own not in neighbours


@pytest.mark.parametrize("find", [worst_mistakes, suspect_labels])
def test_every_line_is_the_row_of_the_file_that_it_names(reports, find):
    found = find(reports.record("repeats"))
    with open(reports.folder / "repeats.csv") as file:
        rows = list(csv.DictReader(file))
    assert len({tuple(case.lines[0].cells) for case in found.cases}) == len(found.cases) > 0
    for case in found.cases:
        assert case.rival != case.lines[0].answer
        assert all(line.distance > 0 for line in case.lines[1:])
        for line in case.lines:
            row = rows[line.position]
            assert line.answer == row["y"]
            assert list(map(float, line.cells)) == [float(row[name]) for name in found.columns]


def test_the_surest_mistake_comes_first(reports):
    record = reports.record("repeats")
    wrong = record.predictions != record.test.y
    mistakes = worst_mistakes(record)
    confidences = [case.confidence for case in mistakes.cases]
    assert mistakes.found == wrong.sum()
    assert confidences == sorted(confidences, reverse=True)
    assert confidences[0] == record.probabilities[wrong].max()


def test_the_largest_error_comes_first(reports):
    record = reports.record("regression")
    order = np.argsort(-abs(record.predictions - record.test.y))
    assert [case.index for case in worst_mistakes(record).cases] == list(order[:MAX_CASES])


def test_several_labels_are_listed_by_name(reports):
    record = reports.record("multilabel")
    cases = worst_mistakes(record).cases
    assert cases
    for case in cases:
        present = [
            name for name, on in zip(record.targets, record.test.y[case.index], strict=True) if on
        ]
        assert case.lines[0].answer == (", ".join(present) or "no label")


def test_a_rare_class_is_not_offered_as_mislabelled(reports):
    assert not [
        c for c in suspect_labels(reports.record("rare")).cases if c.lines[0].answer == "bad"
    ]


def test_rows_are_named_by_their_ids(reports):
    lines = [line for case in worst_mistakes(reports.record("rare")).cases for line in case.lines]
    assert lines
    assert all(line.name == f"claim-{line.position}" for line in lines)
