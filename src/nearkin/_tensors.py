"""Tell PyTorch's tensors on a GPU from arrays, and fetch them."""

import sys
from typing import Any

import numpy as np

from nearkin._types import Array, Matrix


def is_tensor(rows: Any) -> bool:
    """Say whether this is a PyTorch tensor on a GPU, without importing PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(rows, torch.Tensor) and rows.is_cuda


def on_host(rows: Any) -> Any:
    """Return a tensor's values as an array that nothing else refers to, and all else as it is."""
    return _fetched(rows) if is_tensor(rows) else rows


def _fetched(tensor: Any) -> Array:
    array = np.empty(tuple(tensor.shape), numpy_type(tensor))
    sys.modules["torch"].from_numpy(array).copy_(tensor.detach())
    return array


def numpy_type(rows: Matrix) -> np.dtype[Any]:
    """Return the type of an array or a tensor. float32 holds the floats that NumPy lacks."""
    if not is_tensor(rows):
        return rows.dtype
    name = str(rows.dtype).removeprefix("torch.")
    return np.dtype(np.float32 if name.startswith(("bfloat16", "float8")) else name)
