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
    first_with: dict[object, int] = {}
    firsts = [first_with.setdefault(key, row) if key else row for row, key in enumerate(keys.tolist())]
    return merge(groups, np.arange(len(keys)), np.array(firsts, np.intp))
