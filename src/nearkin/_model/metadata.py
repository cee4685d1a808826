"""Keep the IDs and file positions that ``nearkin train`` saves in step with a model's rows."""

from typing import Any

import numpy as np

from nearkin._types import IntArray


def _per_row(metadata: dict[str, Any], n_rows: int) -> dict[str, Any]:
    found = {key: metadata.get(key) for key in ("ids", "positions")}
    return {key: v for key, v in found.items() if getattr(v, "shape", ())[:1] == (n_rows,)}


def with_rows_removed(metadata: dict[str, Any], n_rows: int, rows: IntArray) -> dict[str, Any]:
    """Return the metadata without the entries of some rows."""
    return metadata | {
        key: values.take(np.delete(np.arange(n_rows), rows))
        for key, values in _per_row(metadata, n_rows).items()
    }


def with_rows_added(metadata: dict[str, Any], n_before: int, n_after: int) -> dict[str, Any]:
    """Return the metadata of more rows, which have no IDs and follow the file's last row."""
    found = _per_row(metadata, n_before)
    if "ids" in found:
        found["ids"] = found["ids"].take(np.ma.masked_greater_equal(np.arange(n_after), n_before))
    if "positions" in found:
        more = found["positions"].max() + 1 + np.arange(n_after - n_before)
        found["positions"] = np.append(found["positions"], more)
    return metadata | found
