"""Blocks whose rows stay in a stream, and the statistics of `statistics.py` for them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from featurestore.arrays import Array, Indices, Matrix
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.statistics import Block, Design, Part, Scaler, Scaling, scaler_for, side_by_side
from featurestore.learning.streaming.cells import Cells, Moments
from featurestore.learning.streaming.stream import Question, Stream
from featurestore.learning.targets import Target, class_weights

_CACHED_CELLS = 2**19
"""A band of so many values stays in a core's cache."""


class TallBlock(Block):
    """Some rows of one of a stream's feature groups, of which `values` holds none.

    Those of a fold's training rows are given the `cells` that the fold shares with others.
    """

    def __init__(self, stream: Stream, group: int, width: int, index: Indices, cells: Cells | None = None) -> None:
        super().__init__(np.empty((0, width), np.float32), index)
        self.stream, self.group, self._cells = stream, group, cells

    def copy(self) -> Matrix:
        return in_bands([self], _copies)[0]

    def take(self, rows: Indices | slice) -> "TallBlock":
        return TallBlock(self.stream, self.group, self.values.shape[1], self.index[rows])

    def afresh(self) -> "TallBlock":
        return TallBlock(self.stream, self.group, self.values.shape[1], self.index, self._cells)

    @shared
    def part(self, scaling: Scaling) -> Part:
        return TallPart(self, scaling)

    @shared
    def order(self) -> Indices:
        """Its rows, as they come in a pass."""
        return self.stream.positions[self.index].argsort()

    @shared
    def cells(self, target: Target | None) -> tuple[Cells, Indices, Indices]:
        """Cells that each have one class, if there is a target; which of them hold these rows; and their classes."""
        labels = np.zeros_like(self.index) if target is None else target.labels
        cells = self._cells or Cells(self.stream, [self.index], [labels])
        own = cells.of(self.index)
        classes = np.full(own.max() + 1, -1)
        classes[own] = labels
        if (classes[own] != labels).any():
            return self.take(slice(None)).cells(target)
        return cells, np.flatnonzero(classes >= 0), classes[classes >= 0]


def are_tall(blocks: Sequence[Block]) -> TypeGuard[Sequence[TallBlock]]:
    return all(isinstance(block, TallBlock) for block in blocks)


def in_bands(
    blocks: Sequence[Block], function: Callable[[Sequence[Block]], Sequence[Array]], band: int = 2**31
) -> list[Array]:
    """Arrays with an entry for each row, from a function that gives them for up to `band` rows in memory."""
    size = len(blocks[0].index)
    if size and are_tall(blocks):
        order, results = blocks[0].order(), _total(blocks, partial(_listed, function), (), band)
    else:
        order, held = np.arange(size), [Block(each.values, each.index) for each in blocks]
        bands = np.array_split(order, max(-(-size // band), 1))
        results = (function([block.take(rows) for block in held]) for rows in bands)
    arrays, start = list[Array](), 0
    for result in results:
        arrays = arrays or [np.empty((size, *each.shape[1:]), each.dtype) for each in result]
        for whole, each in zip(arrays, result, strict=True):
            whole[order[start : start + len(each)]] = each
        start += len(result[0])
    return arrays


class TallPart(Part):
    """Its `rows` are read only for a learner that can do with nothing less."""

    def __init__(self, block: TallBlock, scaling: Scaling) -> None:
        Sharing.__init__(self)
        self.block = block.afresh()  # the block itself keeps this part, and a cycle would keep both alive
        whole = self._moments(None)
        shift = (whole.means[0] * (scaling != "none")).astype(np.float32)
        mean_squares = whole.squares[0] / len(block.index) + (whole.means[0] - shift) ** 2
        self.scaler, self.variance = scaler_for(shift, mean_squares, len(block.index), scaling, None)

    @property
    def rows(self) -> Matrix:
        return self._rows()

    @shared
    def _rows(self) -> Matrix:
        return in_bands([self.block], partial(_scaled, [self.scaler]))[0]

    @shared
    def class_moments(self, target: Target) -> tuple[Matrix, Matrix]:
        classes, gain = self._moments(target), self.scaler.gain.astype(float)
        return (classes.means - self.scaler.shift) * gain, classes.squares / classes.sizes * gain**2

    @shared
    def squares(self, other: Part) -> Matrix:
        return self._products(other, None, False)

    @shared
    def scatter(self, other: Part, target: Target, balanced: bool) -> Matrix:
        return self._products(other, target, balanced) / len(target.labels)

    def _moments(self, target: Target | None) -> Moments:
        cells, own, classes = self.block.cells(target)
        return cells.moments(self.block.group)[own].merged(classes)

    def _products(self, other: Part, target: Target | None, balanced: bool) -> Matrix:
        """About the shifts or, with a target, the classes' means: those within the cells, and those of their means."""
        assert isinstance(other, TallPart)
        cells, own, classes = self.block.cells(target)
        weights = class_weights(target.labels, balanced)[classes] if target and balanced else None
        within = cells.products((self.block.group, other.block.group), own, weights)
        moments = [cells.moments(part.block.group)[own] for part in (self, other)]
        first, second = (
            each.means - (each.merged(classes).means[classes] if target else part.scaler.shift)
            for each, part in zip(moments, (self, other), strict=True)
        )
        products = (first * moments[0].sizes * (1 if weights is None else weights[:, None])).T @ second
        products += within
        products *= self.scaler.gain[:, None]
        products *= other.scaler.gain
        return np.asarray(products, np.float32)


class TallDesign(Design):
    def __init__(self, blocks: Sequence[TallBlock], target: Target, scaling: Scaling) -> None:
        super().__init__(blocks, target, scaling)
        self._blocks = blocks

    def rows(self, chosen: Indices | slice = slice(None)) -> Matrix:
        return in_bands([block.take(chosen) for block in self._blocks], partial(_scaled, self.scalers))[0]

    def summed(self, function: Callable[..., Array], *own: Array) -> Array:
        band = max(_CACHED_CELLS // self.p, 256)
        return np.asarray(_total(self._blocks, partial(_of_scaled, function, self.scalers), own, band))


def design_of(blocks: Sequence[Block], target: Target, scaling: Scaling) -> Design:
    return TallDesign(blocks, target, scaling) if are_tall(blocks) else Design(blocks, target, scaling)


def _total(blocks: Sequence[TallBlock], work: Callable[..., Any], own: Sequence[Array], band: int) -> Any:
    stream, order = blocks[0].stream, blocks[0].order()
    groups, positions = tuple(block.group for block in blocks), stream.positions[blocks[0].index[order]]
    return stream.answers(Question(groups, positions, work, tuple(each[order] for each in own), band))[0]


def _listed(function: Callable[[Sequence[Block]], Any], blocks: Sequence[Block]) -> list[Any]:
    return [function(blocks)]


def _copies(blocks: Sequence[Block]) -> list[Matrix]:
    return [block.copy() for block in blocks]


def _pieces(scalers: Sequence[Scaler], blocks: Sequence[Block]) -> list[Matrix]:
    from featurestore.learning.streaming.loops import moved

    as_one = np.zeros_like(blocks[0].index)
    pairs = zip(blocks, scalers, strict=True)
    return [moved(block.values, block.index, as_one, scaler.shift[None], scaler.gain[None]) for block, scaler in pairs]


def _scaled(scalers: Sequence[Scaler], blocks: Sequence[Block]) -> list[Matrix]:
    return [side_by_side(_pieces(scalers, blocks))]


def _of_scaled(
    function: Callable[..., Array], scalers: Sequence[Scaler], blocks: Sequence[Block], *own: Array
) -> Array:
    return np.asarray(function(_pieces(scalers, blocks), *own), np.float64)
