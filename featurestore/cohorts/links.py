"""Which rows belong together: copies, near-copies and the images of one patient."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from featurestore.arrays import Array, Bytes, Indices, Matrix

MAX_DISTANCE = 32
"""Of a fingerprint's 256 bits."""
MIN_CORRELATION, MIN_CORRELATION_IF_SIMPLE = 0.7, 0.995
"""Between thumbnails. Copies with their contrast changed reach only 0.9, so the fingerprint has the say.

But in a blank, striped or symmetric picture most coefficients vanish, few bits are set, and the thumbnail must.
"""
_SIMPLE_BELOW = 72
_TILE = 1024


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


def near_copies(fingerprints: Bytes, thumbnails: Bytes) -> Indices:
    """Groups (n,) of images that look the same, plain or mirrored, from the survey's (n, 32) and (n, 1024)."""
    # Identical thumbnails, such as thousands of blank frames, need comparing only once.
    groups = merge_equal(np.arange(len(thumbnails)), np.ascontiguousarray(thumbnails).view("V1024").ravel())
    distinct = np.flatnonzero(groups == np.arange(len(groups)))
    simple = np.bitwise_count(fingerprints).sum(axis=1) < _SIMPLE_BELOW
    needed = np.where(simple, MIN_CORRELATION_IF_SIMPLE, MIN_CORRELATION)
    for first, second in _close_pairs(fingerprints[distinct]):
        first, second = distinct[first], distinct[second]
        alike = _correlations(thumbnails, first, second) >= np.maximum(needed[first], needed[second])
        groups = merge(groups, first[alike], second[alike])
    return groups


def _close_pairs(fingerprints: Bytes) -> Iterator[tuple[Indices, Indices]]:
    """Batches of the pairs of rows within MAX_DISTANCE, plain or mirrored.

    Mirroring flips the signs of odd horizontal frequencies and keeps the even ones. So the even half of the
    bits must be close in either case, and one matrix product over that half rules out nearly every pair.
    """
    bits = np.unpackbits(fingerprints, axis=1)
    odd = np.ascontiguousarray(np.packbits(bits[:, 0::2], axis=1)).view(np.uint64)
    even = bits[:, 1::2] * np.float32(2) - np.float32(1)
    for top, left in combinations_with_replacement(range(0, len(bits), _TILE), 2):
        agreement = (even[top : top + _TILE] @ even[left : left + _TILE].T).ravel()
        found = np.flatnonzero(agreement >= 128 - 2 * MAX_DISTANCE)
        first, second = np.divmod(found, min(_TILE, len(bits) - left))
        first, second = first + top, second + left
        differing = np.bitwise_count(odd[first] ^ odd[second]).sum(axis=1)
        distance = (128 - agreement[found]) / 2 + np.minimum(differing, 128 - differing)
        if (close := (distance <= MAX_DISTANCE) & (first < second)).any():
            yield first[close], second[close]


def _correlations(thumbnails: Bytes, first: Indices, second: Indices) -> Matrix:
    """For each pair of rows, the higher of the thumbnails' plain and mirrored correlation."""

    def unit(rows: Indices) -> tuple[Matrix, Indices]:
        distinct, places = np.unique(rows, return_inverse=True)
        pixels = thumbnails[distinct].astype(np.float32)
        pixels -= pixels.mean(axis=1, keepdims=True)
        return pixels / np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1e-6), places

    (a, in_a), (b, in_b) = unit(first), unit(second)
    mirrored = b.reshape(-1, 32, 32)[:, :, ::-1].reshape(b.shape)
    best: Matrix = np.maximum(a @ b.T, a @ mirrored.T)[in_a, in_b]
    return best
