"""Copies that lie in place, plain or mirrored, from the survey alone; and crowds, which only seem to be copies."""

from collections.abc import Iterator

import numpy as np

from featurestore.arrays import Array, Bytes, Indices, Mask, Matrix
from featurestore.cohorts.copies.pairs import as_pairs
from featurestore.cohorts.links import merge

_MAX_DISTANCE = 32
"""Of a fingerprint's 256 bits."""
_MIN_CORRELATION, _MIN_CORRELATION_IF_SIMPLE = 0.7, 0.995
"""Between thumbnails. Copies with their contrast changed reach only 0.9, so the fingerprint has the say.

But in a striped or symmetric picture most coefficients vanish, few bits are set, and the thumbnail must.
"""
_SIMPLE_BELOW = 72
_TILE = 1024
_FEWEST_IN_CROWD, _ALWAYS_A_CROWD, _CROWD_SHARE = 16, 200, 1 / 12
_SAME_SCENE = 0.85
_RIVAL = 8
"""Which neighbour stands for the images that are no copies, since the nearer ones may be."""
_SMOOTH = np.exp(-(np.subtract.outer(np.arange(32), np.arange(32)) ** 2) / 8, dtype=np.float32).round(6)
_SMOOTH /= _SMOOTH.sum(axis=1, keepdims=True)


def are_flat(thumbnails: Bytes) -> Mask:
    flat: Mask = np.ptp(thumbnails, axis=1) <= 2
    return flat


def match_thumbnails(fingerprints: Bytes, thumbnails: Bytes, new: Mask) -> Array:
    """Enough pairs to link each `new` row with those that look the same, from the survey's (n, 32) and (n, 1024)."""
    rows = np.flatnonzero(~are_flat(thumbnails))
    rows = rows[np.argsort(~new[rows], kind="stable")]
    simple = np.bitwise_count(fingerprints).sum(axis=1) < _SIMPLE_BELOW
    needed = np.where(simple, _MIN_CORRELATION_IF_SIMPLE, _MIN_CORRELATION)
    reach = _reaches(fingerprints, fingerprints[_sample(rows)])
    groups: Indices = np.arange(len(thumbnails))
    for first, second, distance in _close_pairs(fingerprints[rows], int(new[rows].sum())):
        first, second = rows[first], rows[second]
        open_ = groups[first] != groups[second]
        first, second, distance = first[open_], second[open_], distance[open_]
        (a, in_a), (b, in_b) = (np.unique(each, return_inverse=True) for each in (first, second))
        correlations = _correlations(_unit(thumbnails[a]), _unit(thumbnails[b]))[in_a, in_b]
        near = (distance <= np.minimum(reach[first], reach[second])) | (correlations > 0.999)
        alike = near & (correlations >= np.maximum(needed[first], needed[second]))
        groups = merge(groups, first[alike], second[alike])
    linked = np.flatnonzero(groups != np.arange(len(groups)))
    return as_pairs(groups[linked], linked)


def find_crowds(thumbnails: Bytes, groups: Indices) -> Mask:
    """The images that show one scene, in one place, too often for it to be one picture: a camera's, or a form's."""
    many = np.clip(_CROWD_SHARE * len(groups), _FEWEST_IN_CROWD, _ALWAYS_A_CROWD)
    crowded = np.zeros(len(groups), bool)
    for group in np.flatnonzero(np.bincount(groups) >= many):
        members = np.flatnonzero(groups == group)
        sample = _details(thumbnails[_sample(members)])
        for part in _tiles(members):
            share = (_correlations(_details(thumbnails[part]), sample) > _SAME_SCENE).mean(axis=1)
            crowded[part] = share * len(members) >= many
        # Among many slightly turned copies, some lie in one place by chance.
        crowded[members] &= crowded[members].mean() > 0.5
    return crowded


def match_in_crowd(rows: Indices, thumbnails: Array) -> Array:
    """The pairs among `rows`, by their thumbnails, that differ far less from each other than from their neighbours."""
    details, found = _details(thumbnails), [as_pairs()]
    for part in np.array_split(np.arange(len(rows)), len(rows) // 128 + 1) if len(rows) > _RIVAL else ():
        differences = 1 - _correlations(details[part], details)
        rivals = np.partition(differences, _RIVAL, axis=1)[:, _RIVAL, None]
        twins = differences < np.maximum(rivals / 5, 1e-5)
        found.append(as_pairs(rows[part], rows[twins.argmax(axis=1)]))
    return np.concatenate(found)


def _reaches(fingerprints: Bytes, sample: Bytes) -> Matrix:
    """How many bits each image's copy may differ in: far fewer than its rivals in the sample do."""
    others, reaches = _signs(sample), []
    for part in _tiles(fingerprints):
        distances = (256 - _signs(part) @ others.T) / 2
        distances[distances <= _MAX_DISTANCE] = 128
        padded = np.pad(distances, ((0, 0), (0, _RIVAL)), constant_values=128)
        reaches.append(np.partition(padded, _RIVAL - 1, axis=1)[:, _RIVAL - 1])
    return np.concatenate(reaches) / 2 - 11


def _close_pairs(fingerprints: Bytes, new: int) -> Iterator[tuple[Indices, Indices, Matrix]]:
    """Batches of the pairs within _MAX_DISTANCE, plain or mirrored, of which one is among the first `new` rows.

    Mirroring flips the signs of odd horizontal frequencies and keeps the even ones. So the even half of the
    bits must be close in either case, and one matrix product over that half rules out nearly every pair.
    """
    bits = np.unpackbits(fingerprints, axis=1)
    odd = np.ascontiguousarray(np.packbits(bits[:, 0::2], axis=1)).view(np.uint64)
    even = bits[:, 1::2] * np.float32(2) - np.float32(1)
    for top in range(0, new, _TILE):
        for left in range(top, len(bits), _TILE):
            agreement = (even[top : min(top + _TILE, new)] @ even[left : left + _TILE].T).ravel()
            found = np.flatnonzero(agreement >= 128 - 2 * _MAX_DISTANCE)
            first, second = np.divmod(found, min(_TILE, len(bits) - left))
            first, second = first + top, second + left
            differing = np.bitwise_count(odd[first] ^ odd[second]).sum(axis=1)
            distance = (128 - agreement[found]) / 2 + np.minimum(differing, 128 - differing)
            if (close := (distance <= _MAX_DISTANCE) & (first < second)).any():
                yield first[close], second[close], distance[close]


def _signs(fingerprints: Bytes) -> Matrix:
    return np.unpackbits(fingerprints, axis=1) * np.float32(2) - np.float32(1)


def _correlations(first: Matrix, second: Matrix) -> Matrix:
    """(n, m): the higher of the plain and the mirrored correlation of unit thumbnails (n, 1024) and (m, 1024)."""
    mirrored = first.reshape(-1, 32, 32)[:, :, ::-1].reshape(first.shape)
    return np.maximum(first @ second.T, mirrored @ second.T)


def _details(thumbnails: Array) -> Matrix:
    """Unit thumbnails without their broad shading."""
    squares = thumbnails.reshape(-1, 32, 32).astype(np.float32)
    return _unit((squares - _SMOOTH @ squares @ _SMOOTH.T).reshape(thumbnails.shape))


def _unit(thumbnails: Array) -> Matrix:
    pixels = thumbnails.astype(np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    unit: Matrix = pixels / np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1e-6)
    return unit


def _sample(rows: Indices) -> Indices:
    return rows[:: len(rows) // _TILE + 1]


def _tiles(rows: Array) -> list[Array]:
    return np.array_split(rows, len(rows) // _TILE + 1)
