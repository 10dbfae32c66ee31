"""The few images that each image may be a copy of: those with which several of its keypoints agree."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix
from featurestore.cohorts.copies.keypoints import MIRROR, SPOTS, WIDTH

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""`map`, on every core."""

CANDIDATE = np.dtype([("first", "i4"), ("second", "i4"), ("mirrored", "?"), ("votes", "f4")])
_PARTNERS = 8
_PROBES, _NEIGHBOURS = 4, 3
_SAMPLE_PER_CELL = 16
_ROWS = 256
"""Of one product, which then stays in the processor's cache."""
_UNITS = np.array([np.abs(MIRROR), MIRROR]) / np.float32(127)


class SpotIndex:
    """An inverted file of keypoints (n, SPOTS). Each lies in its nearest cell, mirrored if that is nearer."""

    def __init__(self, keypoints: Array, images: Indices, new: Indices, mapper: Mapper) -> None:
        """Of some `images`. Partners can be sought for those that are `new`."""
        self._keypoints, self._map = keypoints.ravel(), mapper
        spots = self._spots_of(images)
        self._centres = _centres(self._keypoints["look"], spots)
        self._nearest = np.zeros((len(self._keypoints), _PROBES), np.min_scalar_type(2 * len(self._centres)))
        self._find_cells(self._spots_of(np.setdiff1d(images, new)), 1)
        self._find_cells(self._spots_of(new), _PROBES)
        cells, mirrored = self._nearest_cells(spots, 1)
        order = np.argsort(cells[:, 0], kind="stable")
        self._spots, self._mirrored = spots[order], mirrored[order, 0]
        self._starts = np.searchsorted(cells[order, 0], np.arange(len(self._centres) + 1))

    def shortlist(self, images: Indices) -> Array:
        """The likeliest partners of each of the images, which ascend, as CANDIDATE."""
        spots = self._spots_of(images)
        cells, mirrored = self._nearest_cells(spots, _PROBES)
        found = np.full((len(images), SPOTS, _PROBES, _NEIGHBOURS), -1, np.int32)
        likeness, opposite = np.zeros(found.shape, np.float32), np.zeros(found.shape, bool)
        order = np.argsort(cells.ravel(), kind="stable")
        starts = np.searchsorted(cells.ravel()[order], np.arange(len(self._centres) + 1))

        def search(cell: int) -> None:
            members = slice(*self._starts[cell : cell + 2])
            others, turned = self._spots[members], self._mirrored[members]
            looks = self._looks(others, turned).T.copy()
            for start in range(starts[cell], starts[cell + 1], _ROWS):
                row, probe = np.divmod(order[start : min(start + _ROWS, starts[cell + 1])], _PROBES)
                at = images.searchsorted(spots[row] // SPOTS), spots[row] % SPOTS, probe
                cosines = self._looks(spots[row], mirrored[row, probe]) @ looks
                itself = others.searchsorted(spots[row]).clip(max=len(others) - 1)
                cosines[np.arange(len(row)), itself] *= others[itself] != spots[row]
                best, likeness[at] = _highest(cosines, _NEIGHBOURS)
                found[at], opposite[at] = others[best], turned[best] != mirrored[row, probe, None]

        list(self._map(search, np.flatnonzero(np.diff(self._starts))))
        blocks = [slice(start, start + 128) for start in range(0, len(images), 128)]
        voted = self._map(lambda at: self._vote(images[at], found[at], likeness[at], opposite[at]), blocks)
        return np.concatenate(list(voted))

    def _spots_of(self, images: Indices) -> Indices:
        spots: Indices = (SPOTS * images[:, None] + np.arange(SPOTS)).ravel().astype(np.int32)
        return spots[np.flatnonzero(self._keypoints["arrow"][spots])]

    def _find_cells(self, spots: Indices, count: int) -> None:
        centres = np.vstack([self._centres, self._centres * MIRROR]).T.copy()

        def find(part: Indices) -> None:
            self._nearest[part, :count] = _highest(self._keypoints["look"][part].astype(np.float32) @ centres, count)[0]

        list(self._map(find, np.array_split(spots, len(spots) // _ROWS + 1)))

    def _nearest_cells(self, spots: Indices, count: int) -> tuple[Indices, Mask]:
        """(n, count): the cells, and whether each spot is nearer to them mirrored."""
        found = self._nearest[spots, :count]
        return found % len(self._centres), found >= len(self._centres)

    def _looks(self, spots: Indices, mirrored: Mask) -> Matrix:
        """Unit vectors (n, WIDTH), mirrored where asked."""
        looks: Matrix = self._keypoints["look"][spots] * _UNITS.take(mirrored, axis=0)
        return looks

    def _vote(self, images: Indices, found: Indices, likeness: Matrix, opposite: Mask) -> Array:
        """Two matches between a pair of images vote for it if both ask for one turn, zoom and shift."""
        row, spot = np.nonzero(found >= 0)[:2]
        rivals = np.sort(likeness.reshape(*likeness.shape[:2], -1), axis=2)[row, spot, -5]
        weight, opposite, found = likeness[found >= 0], opposite[found >= 0], found[found >= 0]
        pair = 2 * (row * len(self._keypoints) + found // SPOTS) + opposite
        order = np.flatnonzero((weight > 0.5) & (found // SPOTS != images[row]))
        order = order[np.argsort(pair[order], kind="stable")]
        pair, opposite, weight = pair[order], opposite[order], ((1.02 - rivals) / (1.02 - weight))[order]
        own, other = self._keypoints[(SPOTS * images[row] + spot)[order]], self._keypoints[found[order]]
        place, arrow = (np.where(opposite, own[name].conj(), own[name]) for name in ("place", "arrow"))
        turn, agreed = other["arrow"] / arrow, np.zeros(len(pair), bool)
        for lag in 1, 2, 3:
            a = np.flatnonzero(pair[lag:] == pair[:-lag])
            b = a + lag
            step = other["place"][b] - other["place"][a]
            errors = np.maximum(*(np.abs(turn[at] * (place[b] - place[a]) - step) for at in (a, b)))
            agreeing = errors < 0.45 * np.abs(step) - 2
            agreed[a[agreeing]] = agreed[b[agreeing]] = True
        pairs, places = np.unique(pair[agreed], return_inverse=True)
        row, partner = np.divmod(pairs // 2, len(self._keypoints))
        votes = np.bincount(places, weight[agreed] ** 2)
        candidates = np.rec.fromarrays([images[row], partner, pairs % 2, votes], CANDIDATE)
        ranks = np.arange(len(row)) - row.searchsorted(row)
        return np.asarray(candidates[np.lexsort((-votes, row))][ranks < _PARTNERS])


def _centres(looks: Array, spots: Indices) -> Matrix:
    """Unit centres (cells, WIDTH), from a few steps of k-means on a sample of the spots."""
    if not len(spots):
        return np.ones((1, WIDTH), np.float32)
    cells = math.ceil(1.1 * math.sqrt(len(spots)))
    sample = looks[np.random.default_rng(0).choice(spots, _SAMPLE_PER_CELL * cells)].astype(np.float32)
    centres: Matrix = sample[:cells].copy()
    for _ in range(3):
        nearest = np.concatenate([(part @ centres.T).argmax(axis=1) for part in np.split(sample, _SAMPLE_PER_CELL)])
        np.add.at(centres, nearest, sample)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    return centres


def _highest(values: Matrix, count: int) -> tuple[Indices, Matrix]:
    """The columns and values (n, count) of each row's highest, which are lost. Faster than `argpartition`."""
    rows = np.arange(len(values))
    columns, highest = np.empty((len(values), count), np.int32), np.empty((len(values), count), np.float32)
    for rank in range(count):
        columns[:, rank] = best = values.argmax(axis=1)
        highest[:, rank], values[rows, best] = values[rows, best], -1
    return columns, highest
