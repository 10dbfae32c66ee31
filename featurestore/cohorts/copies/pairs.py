"""Pairs of images that were compared, and which of them count as copies."""

import numpy as np
from numpy.typing import ArrayLike

from featurestore.arrays import Array

PAIR = np.dtype([("first", "<i4"), ("second", "<i4"), ("likeness", "<f4")])
SURE = 0.65
"""The likeness of copies. Different people's chests and skulls seldom reach it."""
_LIKELY, _REMOTE = 0.4, 0.1


def as_pairs(first: ArrayLike = (), second: ArrayLike = (), likeness: ArrayLike = 1) -> Array:
    pairs = np.empty(np.size(first), PAIR)
    pairs["first"], pairs["second"], pairs["likeness"] = first, second, likeness
    return pairs


def accepted(pairs: Array) -> Array:
    """The pairs of copies. Where copies abound and little else is alike, a weaker pair is a degraded copy."""
    sure = pairs["likeness"] >= SURE
    doubtful = (pairs["likeness"] >= _REMOTE) & ~sure
    return pairs[pairs["likeness"] >= (_LIKELY if sure.sum() > 6 * doubtful.sum() else SURE)]
