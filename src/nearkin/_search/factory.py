"""Make a searcher on the device that a user asks for, or move one there."""

import warnings
from collections.abc import Mapping
from typing import Any

from nearkin._search.indexes.cuda.support import require_gpu
from nearkin._search.searcher import Searcher
from nearkin._types import Matrix


def check_device(device: str, algorithm: str) -> None:
    """Refuse a device that this machine lacks, or that cannot search in this way."""
    if device == "cpu":
        return
    if algorithm == "approximate":
        raise ValueError(
            'The GPU searches only exactly: use either device="cuda" or algorithm="approximate".'
        )
    require_gpu()


def on_device(searcher: Searcher, device: str) -> Searcher:
    """Return a searcher of the same rows that runs on this device."""
    if searcher.device == device:
        return searcher
    options: dict[str, Any] = {"algorithm": searcher.algorithm, "device": device, "copy": False}
    return make_searcher(searcher.rows, searcher.metric, searcher.params, **options)


def make_searcher(
    rows: Matrix, metric: Any = "euclidean", params: Mapping[str, Any] | None = None, **options: Any
) -> Searcher:
    """Return a ``Searcher``, and tell the user if the device that they asked for cannot serve."""
    check_device(options.get("device", "cpu"), options.get("algorithm", "auto"))
    searcher = Searcher(rows, metric, params, **options)
    if searcher.method.gpu_obstacle:
        warnings.warn(
            f"The GPU does not serve {searcher.method.gpu_obstacle}, so the CPU searches this "
            "model. The answers are the same.",
            stacklevel=2,
        )
    return searcher
