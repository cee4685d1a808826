"""What the tests of the GPU share. As a plugin, it puts any other test's searches on the GPU.

    pytest -p gpu tests/estimators

Each search that the GPU serves is then repeated on the CPU, and must give the same bits.
"""

import functools
import os
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from nearkin._search import Searcher
from nearkin._search.indexes.cuda.support import require_gpu

#: With this set, Triton runs kernels slowly on the CPU, and so tests their logic without a GPU.
IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
only_on_a_real_gpu = pytest.mark.skipif(IS_INTERPRETED, reason="too large for the interpreter")


def need_gpu(patch):
    """Return the device for tensors, or skip the test with the reason that there is none."""
    if IS_INTERPRETED:
        _pretend(patch)
    try:
        require_gpu()
    except ValueError as error:
        pytest.skip(str(error))
    from nearkin._search.indexes.cuda import memory

    return memory.DEVICE


def _pretend(patch):
    """Let PyTorch's tensors on the host pass for those of a GPU."""
    torch = pytest.importorskip("torch")
    from nearkin._search.indexes.cuda import memory

    patch.setattr(memory, "DEVICE", "cpu")
    patch.setattr(torch.Tensor, "is_cuda", property(lambda _: True), raising=False)
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    patch.setattr(torch.cuda, "mem_get_info", lambda: (2**34, 2**34))
    patch.setattr(torch.cuda, "current_stream", lambda *_: SimpleNamespace(synchronize=int))
    patch.setattr(torch.cuda, "stream", nullcontext)
    empty = torch.empty
    patch.setattr(torch, "empty", lambda *shape, pin_memory=False, **rest: empty(*shape, **rest))


def count_queries(patch):
    """Return a running count of the queries that the GPU "answered", and "left" to the CPU."""
    from nearkin._search.indexes.cuda.scan import CudaScan

    counts = Counter()
    search = CudaScan.nearest

    def counted(self, job, may_leave):
        found, left = search(self, job, may_leave)
        counts.update(answered=job.n_queries - len(left), left=len(left))
        return found, left

    patch.setattr(CudaScan, "nearest", counted)
    return counts


def assert_same_bits(found, expected):
    distances, rows = found
    np.testing.assert_array_equal(rows, expected[1])
    np.testing.assert_array_equal(distances.view(np.int64), expected[0].view(np.int64))


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    need_gpu(patch)
    config.gpu_queries = count_queries(patch)
    create = Searcher.__init__
    search = Searcher.nearest

    @functools.wraps(create)
    def create_on_gpu(self, *given, **options):
        is_exact = options.get("algorithm") != "approximate"
        create(self, *given, **options | ({"device": "cuda"} if is_exact else {}))
        self.method = self.method._replace(gpu_obstacle=None)  # nobody asked, so nobody is warned

    def search_on_both(self, queries, *given, **options):
        found = search(self, queries, *given, **options)
        if self.method.is_on_gpu:
            on_cpu = object.__new__(Searcher)
            create(on_cpu, self.take(np.arange(len(self))), self.metric, self.params)
            assert_same_bits(found, search(on_cpu, queries, *given, **options))
        return found

    patch.setattr(Searcher, "__init__", create_on_gpu)
    patch.setattr(Searcher, "nearest", search_on_both)


def pytest_terminal_summary(terminalreporter, config):
    if config.gpu_queries:
        terminalreporter.write_line(f"Queries put to the GPU: {dict(config.gpu_queries)}")
