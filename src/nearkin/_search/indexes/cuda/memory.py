"""Move arrays to the GPU, and say how much room it has."""

import numpy as np
import torch

from nearkin._search.store import arrays
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._tensors import is_tensor, numpy_type
from nearkin._types import Array, Matrix

DEVICE = "cuda"
#: Bytes that one thread sends at a time: enough to hide Python's share, and soon ready to go.
_PIECE_BYTES = 2**22
#: The time to copy one byte on the host, in nanoseconds.
_COPY_COST = 0.1


def free_bytes() -> int:
    """Return the GPU's unused memory, with what PyTorch holds for reuse."""
    free, _ = torch.cuda.mem_get_info()
    return free + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()


def stored_type(rows: Matrix) -> torch.dtype:
    """Return the type in which the GPU holds an array's or a tensor's values, exactly."""
    dtype = arrays.stored_type(numpy_type(rows))
    # PyTorch can do little with 32 unsigned bits.
    return torch.float64 if dtype == np.uint32 else getattr(torch, dtype.name)


def upload(
    values: Matrix, n_jobs: int | None = 1, device: torch.device | None = None
) -> torch.Tensor:
    """Return a contiguous copy on the GPU of some rows, whether an array or a tensor."""
    with torch.inference_mode(False):  # or other threads could not write to it
        out = torch.empty(values.shape, dtype=stored_type(values), device=device or DEVICE)
    if is_tensor(values):
        return out.copy_(values.detach())
    _send(values, out, n_jobs)
    return out


def _send(values: Array, out: torch.Tensor, n_jobs: int | None) -> None:
    """Copy through page-locked buffers, which the GPU reads directly.

    The driver would do the same, but with one thread, which cannot keep the bus busy.
    """
    stream = torch.cuda.current_stream(out.device)

    def send(run: slice) -> None:
        with torch.cuda.stream(stream):
            staged = torch.empty(out[run].shape, dtype=out.dtype, device="cpu", pin_memory=True)
            staged.numpy()[:] = values[run]
            out[run].copy_(staged)

    runs = spans(len(out), 1 + _PIECE_BYTES // out[0].nbytes)
    map_threads(send, runs, threads_for(out.nbytes * _COPY_COST, n_jobs))


def beside(tensor: torch.Tensor, array: Array) -> torch.Tensor:
    """Return a copy of a small array, of any shape, where a tensor lies."""
    return torch.tensor(array, device=tensor.device)


def wait() -> None:
    """Finish this thread's work on the GPU, so that a thread with another stream may use it."""
    torch.cuda.current_stream().synchronize()
