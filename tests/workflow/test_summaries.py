import numpy as np
import pyarrow as pa
import pytest

from nearkin._workflow.output.summaries import summarise


@pytest.mark.parametrize("seed", range(20))
def test_a_summary_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 60)).round(rng.integers(0, 3)) + 0.0
    summary = summarise("x", pa.array([*values, None]))
    assert (summary.missing, summary.distinct) == (1, len(set(values)))
    found = [summary.minimum, summary.median, summary.mean, summary.maximum]
    assert found == pytest.approx([values.min(), np.median(values), values.mean(), values.max()])
    assert sum(summary.histogram.counts) == len(values)


@pytest.mark.parametrize(
    ("values", "stand_in"),
    [
        ([0] * 9 + list(range(60, 120)), 0),
        ([-1] * 9 + list(range(40)), -1),
        ([999] * 9 + list(range(40)), 999),
        ([0] * 9 + list(range(1, 40)), None),
        ([0, *range(60, 120)], None),
        ([17] * 9 + list(range(60, 120)), None),
        ([0] * 9 + [100] * 3, None),
    ],
)
def test_stand_ins(values, stand_in):
    assert summarise("x", pa.array(values, pa.float64())).stand_in == stand_in


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("NumVisits", [0] * 9 + list(range(60, 120))),
        ("x", [0] * 90 + list(range(60, 120))),
        ("x", [0] * 9 + [*range(20, 32), *range(900, 950)]),
    ],
)
def test_true_zeros_are_spared(name, values):
    assert summarise(name, pa.array(values, pa.float64())).stand_in is None
