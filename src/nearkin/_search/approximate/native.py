"""Load faiss, and keep it and BLAS from starting threads underneath ours."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nearkin._search.threads import map_threads, one_blas_thread, spans
from nearkin._types import Array

Result = TypeVar("Result")

# Larger blocks spend less time in Python, but their scores leave the processor's cache.
BLOCK_ROWS = 512


def import_faiss() -> Any:
    """Return the faiss module, or say how to get it."""
    try:
        import faiss
    except ImportError as error:
        message = 'algorithm="approximate" needs the ann extra: pip install faiss-cpu'
        raise ImportError(message) from error
    return faiss


@contextmanager
def without_openmp() -> Iterator[None]:
    """Keep faiss on the calling thread: its own threads would hang in a forked child."""
    faiss = import_faiss()
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def map_blocks(function: Callable[[slice], Result], rows: Array, n_threads: int) -> list[Result]:
    """Call `function` with the slice of each block of `rows`, on our threads and no others."""
    with one_blas_thread():
        return map_threads(function, spans(len(rows), BLOCK_ROWS), n_threads)
