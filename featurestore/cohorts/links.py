"""Which rows belong together: copies, near-copies and the images of one patient."""

import numpy as np

from featurestore.arrays import Array, Indices


def merge(groups: Indices, first: Indices, second: Indices) -> Indices:
    """Groups (n,), each named by its first row, after linking rows first[i] and second[i] for every i."""
    groups = groups.copy()
    while (apart := groups[first] != groups[second]).any():
        first, second = groups[first[apart]], groups[second[apart]]
        np.minimum.at(groups, np.maximum(first, second), np.minimum(first, second))
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return groups


def merge_equal(groups: Indices, keys: Array) -> Indices:
    """Groups (n,) after linking the rows that have the same key. An empty key links nothing."""
    rows = np.flatnonzero(keys.astype(bool))
    if keys.dtype.kind in "iu":
        _, firsts, places = np.unique(keys[rows], return_index=True, return_inverse=True)
        return merge(groups, rows, rows[firsts[places]])
    first_with: dict[object, int] = {}
    return merge(groups, rows, np.fromiter(map(first_with.setdefault, keys[rows].tolist(), rows.tolist()), np.intp))
