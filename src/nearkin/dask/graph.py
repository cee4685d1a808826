"""What runs on the client: cut arrays into blocks, and wire the tasks of a search together."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import distributed
import numpy as np

from nearkin.dask.shards import merge_found, search_shard, shard_rows

# Answers merged by one task: more means fewer tasks, and more memory in each.
MERGE_FAN_IN = 8
# Rows per task when queries are not a Dask array: scheduling overhead against memory per task.
MAX_QUERY_BLOCK = 8_192


class Block(NamedTuple):
    """A delayed value that stands for some consecutive rows."""

    task: Any
    n_rows: int


class Output(NamedTuple):
    """One array of a result: how a block of it is made from the neighbours, and what it holds."""

    make: Callable[..., Any]
    row_shape: tuple[int, ...]
    dtype: Any


def current_client() -> Any:
    """Return the user's client."""
    try:
        return distributed.get_client()
    except ValueError:
        raise ValueError(
            "nearkin.dask needs a cluster: create a distributed.Client first, and keep it open."
        ) from None


def as_dask_array(values: Any, name: str, block_rows: Callable[[int], int]) -> Any:
    """Return `values` with chunks of known size that each hold whole rows.

    Unless it is a Dask collection already, `block_rows` maps its length to that of a chunk.
    """
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif not isinstance(values, da.Array):
        values = np.asarray(values)
    if values.ndim not in ((2,) if name == "X" else (1, 2)):
        raise ValueError(f"{name} cannot have shape {values.shape}: it needs one row per sample.")
    if math.isnan(values.size):
        values = values.copy().compute_chunk_sizes()
    if values.size == 0:
        raise ValueError(f"{name} is empty: its shape is {values.shape}.")
    if isinstance(values, np.ndarray):
        return da.from_array(values, {0: block_rows(len(values)), 1: -1}, name=False)
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def rows_per_shard(n_rows: int) -> int:
    """Give each worker one shard."""
    return math.ceil(n_rows / max(1, len(current_client().nthreads())))


def rows_per_query_block(n_rows: int) -> int:
    """Give each thread of a worker a block to search."""
    n_threads = max(current_client().nthreads().values(), default=1)
    return min(MAX_QUERY_BLOCK, math.ceil(n_rows / n_threads))


def row_blocks(array: Any) -> list[Block]:
    """Return the chunks of `array` that are not empty."""
    blocks = map(Block, array.to_delayed().ravel(), array.chunks[0])
    return [block for block in blocks if block.n_rows]


def keep_on_workers(blocks: Sequence[Block]) -> list[Block]:
    """Compute `blocks` and leave them where they are. The first failure is raised here."""
    tasks = current_client().persist([block.task for block in blocks])
    distributed.wait(tasks)
    for future in distributed.futures_of(tasks):
        if future.status == "error":
            future.result()
    return [Block(task, block.n_rows) for task, block in zip(tasks, blocks, strict=True)]


def search(shards: Sequence[Block], queries: Sequence[Block] | None, k: int) -> list[Block]:
    """Return the merged neighbours of each block of queries. With None, the shards ask."""
    asking = queries or [Block(dask.delayed(shard_rows)(task), n) for task, n in shards]
    results = []
    for asker, block in enumerate(asking):
        parts = []
        for number, shard in enumerate(shards):
            own = queries is None and number == asker
            wanted = min(k, shard.n_rows - own)
            if wanted:
                asked = None if own else block.task
                parts.append(dask.delayed(search_shard)(shard.task, asked, wanted))
        results.append(Block(_merge(parts, k), block.n_rows))
    return results


def _merge(parts: list[Any], k: int) -> Any:
    while len(parts) > 1:
        groups = (parts[at : at + MERGE_FAN_IN] for at in range(0, len(parts), MERGE_FAN_IN))
        parts = [dask.delayed(merge_found)(k, *group) for group in groups]
    return parts[0]


def assemble(found: Sequence[Block], output: Output) -> Any:
    """Return one output for all queries, as a lazy Dask array."""
    make = dask.delayed(output.make)
    shape = output.row_shape
    dtype = output.dtype
    return da.concatenate([da.from_delayed(make(task), (n, *shape), dtype) for task, n in found])
