"""Rows as pictures."""

import math

import numpy as np

from nearkin._types import Array


def image_shape(n_values: int, shape: tuple[int, ...] | None) -> tuple[int, ...]:
    """Return the shape of the image that a row of `n_values` holds."""
    shape = shape or (math.isqrt(n_values),) * 2
    if math.prod(shape) != n_values or len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"A row of {n_values} values is not an image of shape {shape}: pass "
            "shape=(height, width), or (height, width, 3) for colour."
        )
    return shape


def as_pictures(rows: Array, shape: tuple[int, ...] | None) -> Array:
    """Return rows as RGB bytes, all on one scale from the least value to the greatest."""
    if rows.ndim > 2:
        shape = shape or rows.shape[1:]
    rows = np.atleast_2d(rows)
    height, width = image_shape(rows[0].size, shape)[:2]
    values = np.nan_to_num(rows.astype(np.float32)).reshape(len(rows), height, width, -1)[..., :3]
    levels = (values - values.min()) * (255 / (np.ptp(values) or 1))
    return np.broadcast_to(levels.round().astype(np.uint8), (len(rows), height, width, 3))
