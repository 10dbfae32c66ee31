"""Moments that several folds share.

The rows that the same folds train on form a patch, and those of one class in a patch form a cell. Each cell's moments
are taken once, about its own mean. A fold adds up those of its patches, so nothing is ever subtracted from a total.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.linalg import columns_products
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.statistics import Block
from featurestore.learning.streaming.stream import Question, Stream


@dataclass(frozen=True, eq=False)
class Moments:
    """Of c sets of rows: their sizes (c, 1), their means (c, p), and their sums of squares (c, p) about those."""

    sizes: Matrix
    means: Matrix
    squares: Matrix

    def __add__(self, other: "Moments") -> "Moments":
        sizes, gaps = self.sizes + other.sizes, other.means - self.means
        share = other.sizes / np.maximum(sizes, 1)
        return Moments(sizes, self.means + gaps * share, self.squares + other.squares + gaps**2 * (self.sizes * share))

    def __getitem__(self, sets: Indices) -> "Moments":
        return Moments(self.sizes[sets], self.means[sets], self.squares[sets])

    def merged(self, into: Indices) -> "Moments":
        """With set i made a part of set into[i]."""

        def total(values: Matrix) -> Matrix:
            np.add.at(totals := np.zeros((into.max() + 1, values.shape[1])), into, values)
            return totals

        sizes = total(self.sizes)
        means = total(self.sizes * self.means) / sizes
        return Moments(sizes, means, total(self.squares + self.sizes * (self.means - means[into]) ** 2))


def memberships(trains: Sequence[Indices], rows: int) -> Indices:
    """For each row (rows,), a bit for each fold that trains on it."""
    bits = np.zeros(rows, np.int64)
    for place, train in enumerate(trains):
        bits[train] |= 1 << place
    return bits


class Cells(Sharing):
    """Of folds that train on the rows `trains` of a stream's matrices, where those have the classes `labels`."""

    def __init__(self, stream: Stream, trains: Sequence[Indices], labels: Sequence[Indices]) -> None:
        super().__init__()
        positions = [stream.positions[train] for train in trains]
        bits, classes = memberships(positions, len(stream.positions)), np.zeros(len(stream.positions), np.int64)
        for own, label in zip(positions, labels, strict=True):
            classes[own] = label
        self.stream, self._positions = stream, np.flatnonzero(bits)
        codes, self._cells = np.unique((classes << len(trains) | bits)[self._positions], return_inverse=True)
        self._patches = codes % (1 << len(trains))

    def of(self, rows: Indices) -> Indices:
        """The cell of each of some training rows."""
        cells = np.zeros(len(self.stream.positions), np.intp)
        cells[self._positions] = self._cells
        return cells[self.stream.positions[rows]]

    def moments(self, group: int) -> Moments:
        moments: Moments = self.stream.answers(self._ask_moments(group))[0]
        return moments

    def products(self, groups: tuple[int, int], cells: Indices, weights: Vector | None) -> Matrix:
        """Σ w (x - m)(x' - m')ᵀ (p, p') over the `cells` of one fold, with each one's mean m and any weight w."""
        moments, patches = tuple(map(self.moments, groups)), np.unique(self._patches[cells]).tolist()
        if weights is None:
            questions = [self._shared_products(groups, moments, patch) for patch in patches]
        else:
            roots = np.zeros(len(self._patches))
            roots[cells] = np.sqrt(weights)
            questions = [self._ask_products(groups, moments, patches, roots)]
        first, *others = self.stream.answers(*questions)
        return np.asarray(sum(others, first))

    @shared
    def _ask_moments(self, group: int) -> Question:
        return Question((group,), self._positions, partial(_moments, len(self._patches)), (self._cells,))

    @shared
    def _shared_products(self, groups: tuple[int, int], moments: Sequence[Moments], patch: int) -> Question:
        return self._ask_products(groups, moments, [patch], np.ones(len(self._patches)))

    def _ask_products(
        self, groups: tuple[int, int], moments: Sequence[Moments], patches: Sequence[int], roots: Vector
    ) -> Question:
        is_own = np.isin(self._patches, patches)
        cells, rows = np.flatnonzero(is_own), is_own[self._cells]
        sides = {group: each[cells] for group, each in zip(groups, moments, strict=True)}
        work = partial(_products, [_Residuals.of(each, roots[cells]) for each in sides.values()])
        return Question(tuple(sides), self._positions[rows], work, (cells.searchsorted(self._cells[rows]),))


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Rows less their cells' means, in units (p,) that keep their float32 products in range."""

    means: Matrix
    gains: Matrix
    units: Vector

    @classmethod
    def of(cls, cells: Moments, roots: Vector) -> "_Residuals":
        spread = np.sqrt(cells.squares.sum(axis=0) / cells.sizes.sum())
        units = np.where(spread > 0, spread, 1)
        return cls(cells.means, roots[:, None] / units, units)


def _moments(count: int, blocks: Sequence[Block], cells: Indices) -> Moments:
    from featurestore.learning.streaming.loops import cell_moments

    sizes, means, squares = cell_moments(blocks[0].values, blocks[0].index, cells, count)
    return Moments(sizes[:, None], means, squares)


def _products(sides: Sequence[_Residuals], blocks: Sequence[Block], cells: Indices) -> Matrix:
    from featurestore.learning.streaming.loops import moved

    rows = [moved(b.values, b.index, cells, side.means, side.gains) for b, side in zip(blocks, sides, strict=True)]
    products: Matrix = columns_products(rows[0], rows[-1]) * sides[0].units[:, None]
    products *= sides[-1].units
    return products
