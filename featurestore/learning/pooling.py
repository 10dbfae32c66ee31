"""One row for each patient or slide, from those of its images."""

import numpy as np

from featurestore.arrays import Array, Indices

POOLS = {"mean": np.add, "max": np.maximum}


def members(*keys: Indices) -> tuple[Indices, Indices]:
    """For the units that rows with equal keys (n,) form: each one's first row, and each row's unit 0, 1, ..."""
    order = np.lexsort(keys[::-1])
    starts = np.ones(len(order), bool)
    starts[1:] = np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)
    units = np.empty(len(order), np.intp)
    units[order] = starts.cumsum() - 1
    return order[starts], units


def count_kinds(numbers: Indices) -> int:
    """How many different rows, groups or units these are, in a fraction of the time of `np.unique`."""
    return int(np.count_nonzero(np.bincount(numbers)))


def pool_rows(values: Array, units: Indices, how: str = "mean") -> Array:
    """(units, ...), from values (n, ...) and each row's unit 0, 1, ..."""
    sizes = np.bincount(units)
    order, starts = units.argsort(kind="stable"), sizes.cumsum() - sizes
    totals = np.empty((len(sizes), *values.shape[1:]), values.dtype)
    for size in np.unique(sizes):
        own = np.flatnonzero(sizes == size)
        totals[own] = POOLS[how].reduce(values[order[starts[own, None] + np.arange(size)]], axis=1)
    return totals / sizes.reshape(-1, *[1] * (values.ndim - 1)).astype(values.dtype) if how == "mean" else totals
