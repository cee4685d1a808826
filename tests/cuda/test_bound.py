"""Attack the bound on a tensor core's error."""

import numpy as np
import pytest
from gpu import assert_same_bits, only_on_a_real_gpu

from nearkin._search import Searcher


def worst_rounded(rng, n_rows, n_columns):
    """Return positive rows, so that no error cancels. float16 rounds most of the first one down."""
    rows = np.abs(rng.normal(size=(n_rows, n_columns)))
    rows[0] = 1 + 0.999 * 2.0**-11
    # The last few columns bring its length to a power of two, by which scaling rounds nothing.
    few = n_columns // 64
    rows[0, -few:] = np.sqrt((n_columns - np.square(rows[0, :-few]).sum()) / few)
    return rows


def cosines(torch, device, rows):
    """Return the true cosine of each row with the first, that of their codes, and the kernel's."""
    from nearkin._kernels.cuda import scores

    values = torch.tensor(rows, device=device)
    ones = torch.ones_like(values[:, 0])
    every_row = torch.arange(len(rows), device=device)
    codes, lengths = scores.encode(values, ones, 0 * values[0], scores.padded(every_row))
    # Each row is alone in its group, and its score is minus the cosine, less the error allowed.
    slots = torch.full((len(rows), 8), -1, device=device)
    slots[:, 0] = every_row
    spread, _ = scores.encode(values, ones, 0 * values[0], slots.ravel())
    starts = torch.where(slots.ravel() < 0, scores.BARRED, 0).float()
    points = scores.Points(spread, torch.ones_like(starts))
    asking = scores.Points(codes, torch.full_like(lengths, 0.5).float())
    least, _ = scores.best_of_groups(points, asking, starts, 8, False)
    found = -least[0].double() - scores.cosine_error(codes.shape[1])
    of_codes = codes.double() @ codes[0].double() / scores._CODE_LENGTH**2
    true = values @ values[0] / (lengths * lengths[0])
    return [each.cpu().numpy() for each in (true, of_codes, found)]


@pytest.mark.parametrize(
    "n_columns", [64, 256, 4096, pytest.param(65536, marks=only_on_a_real_gpu)]
)
def test_each_error_is_within_its_term(n_columns, torch, device):
    true, of_codes, found = cosines(
        torch, device, worst_rounded(np.random.default_rng(0), 128, n_columns)
    )
    assert abs(true - of_codes).max() <= 2.0**-10
    assert abs(of_codes - found).max() <= n_columns * 2.0**-23
    assert abs(true - of_codes).max() > 0.9 * 2.0**-10


def test_a_smaller_margin_loses_a_neighbour(device, monkeypatch):
    from nearkin._kernels.cuda import scores

    rng = np.random.default_rng(0)
    query = worst_rounded(rng, 1, 64)
    rows = np.vstack([query * (1 - 1e-4), query, rng.normal(size=(1000, 64)) / 9])
    rows[0] = np.ones(64) * np.linalg.norm(rows[0]) / 8
    expected = Searcher(rows, "inner_product").nearest(query, 1)
    assert expected.rows.tolist() == [[1]]
    assert_same_bits(Searcher(rows, "inner_product", device="cuda").nearest(query, 1), expected)
    error = scores.cosine_error
    monkeypatch.setattr(scores, "cosine_error", lambda columns: error(columns) / 2)
    assert Searcher(rows, "inner_product", device="cuda").nearest(query, 1).rows.tolist() != [[1]]
