"""Nearest neighbours over Dask arrays, on the current ``distributed.Client``.

Each row chunk of the training array becomes a shard, which stays on a worker with its index and
targets. Queries go to the shards, and only the k nearest of each come back to be merged, so exact
answers are bit-identical to those of one process. Dask schedules, moves and retries everything.
"""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        'nearkin.dask needs the dask extra: pip install "dask[array,distributed]"'
    ) from error

from nearkin.dask.estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
