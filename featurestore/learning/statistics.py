"""The statistics that learners solve from, kept per feature group so that combinations can share them.

A concatenation's Gram matrix is the sum of its groups', its scatter matrix is made of their blocks, and its
sorted columns are theirs side by side. There are n training rows, m rows to classify and p columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement, pairwise
from operator import iadd
from typing import Any, Literal, TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices, Mask, Matrix, Vector
from featurestore.learning.linalg import columns_products, gram
from featurestore.learning.sharing import Sharing, shared
from featurestore.learning.targets import Target, class_weights

Scaling: TypeAlias = Literal["standard", "centre", "none"]

MANY_ROWS = 20_000
_BAND = 8192


def is_tall(n: int, p: int, times: int = 8) -> bool:
    """Whether a (p, p) matrix is small beside the rows, and those are many."""
    return n >= max(MANY_ROWS, times * p)


@dataclass(frozen=True, eq=False)
class Scaler:
    """(x - shift) × gain, for the columns (p,) of one feature group."""

    shift: Vector
    gain: Vector


@dataclass(frozen=True, eq=False)
class Exemplars:
    """The scaled training rows (n, p) of one feature group, for a model that compares new rows with them."""

    scaler: Scaler
    rows: Matrix


def scaler_for(
    shift: Vector, mean_squares: Vector, n: int, scaling: Scaling, joint: Mask | None
) -> tuple[Scaler, Vector]:
    """For n rows with these mean squares (p,) about `shift`: their scaler, and their mean squares once scaled."""
    gain = np.ones_like(shift)
    if scaling != "standard":
        return Scaler(shift, gain), mean_squares
    # What rounding leaves in a constant column must not be blown up to unit variance.
    varies = mean_squares > (n * np.finfo(np.float64).eps * shift) ** 2
    unit = mean_squares.copy()
    if joint is not None and joint.any():
        unit[joint] = unit[joint].mean()
    gain[varies] = unit[varies] ** -0.5
    return Scaler(shift, gain), np.divide(mean_squares, unit, out=np.zeros_like(unit), where=varies)


class Part(Sharing):
    """The scaled training rows (n, p) of one feature group. It takes `rows` over and changes them."""

    def __init__(self, rows: Matrix, scaling: Scaling, joint: Mask | None) -> None:
        super().__init__()
        self._held, shift = rows, np.zeros(rows.shape[1], rows.dtype)
        if scaling != "none":
            shift = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
            rows -= shift
        self.scaler, self.variance = scaler_for(shift, _mean_squares(rows), len(rows), scaling, joint)
        if scaling == "standard":
            rows *= self.scaler.gain

    @property
    def rows(self) -> Matrix:
        return self._held

    @shared
    def exemplars(self) -> Exemplars:
        return Exemplars(self.scaler, self.rows)

    @shared
    def gram(self) -> Matrix:
        return gram(self.rows)

    @shared
    def squares(self, other: "Part") -> Matrix:
        """Xᵀ X' (p, p')."""
        return columns_products(self.rows, other.rows)

    @shared
    def norms(self) -> Vector:
        """Squared lengths (n,)."""
        return np.asarray(np.vecdot(self.rows, self.rows))

    @shared
    def class_moments(self, target: Target) -> tuple[Matrix, Matrix]:
        """Each class's means and variances, both (classes, p)."""
        means, variances = [], []
        for label in range(target.labels.max() + 1):
            own = self.rows[target.labels == label]
            means.append(own.mean(axis=0, dtype=np.float64))
            own -= means[-1].astype(own.dtype)
            variances.append(_mean_squares(own))
        return np.array(means), np.array(variances)

    def residuals(self, target: Target, balanced: bool, chosen: slice = slice(None)) -> Matrix:
        """Z (n, p): rows less their class's mean, weighted so that ZᵀZ is the pooled covariance."""
        residuals = self.class_moments(target)[0].astype(self.rows.dtype)[target.labels[chosen]]
        np.subtract(self.rows[chosen], residuals, out=residuals)
        roots = np.sqrt(target.weights(balanced) / len(self.rows))
        residuals *= roots[chosen, None].astype(residuals.dtype)
        return residuals

    @shared
    def scatter(self, other: "Part", target: Target, balanced: bool) -> Matrix:
        """Zᵀ Z' (p, p'), summed over bands of rows so that Z is never whole."""

        def band(start: int) -> Matrix:
            chosen = slice(start, start + _BAND)
            own = self.residuals(target, balanced, chosen)
            return columns_products(own, own if other is self else other.residuals(target, balanced, chosen))

        starts = range(0, len(self.rows), _BAND)
        return band(0) if len(starts) == 1 else reduce(iadd, (band(start).astype(np.float64) for start in starts))

    @shared
    def order(self) -> Indices:
        """(p, n): for each column, the rows from its lowest value to its highest."""
        order = np.empty(self.rows.shape[::-1], np.uint16 if len(self.rows) <= 2**16 else np.uint32)
        for start in range(0, len(order), 32):
            order[start : start + 32] = np.ascontiguousarray(self.rows[:, start : start + 32].T).argsort()
        return order

    @shared
    def notebook(self, *owner: object) -> dict[Any, Any]:
        """A place for what a learner has found out about this group."""
        return {}


class Block(Sharing):
    """Some rows of one feature group, as stored. They are copied out only when a statistic needs them.

    The `joint` columns are principal components, whose sizes carry their meaning. Standardising gives them one factor.
    """

    def __init__(self, values: Matrix, index: Indices | None = None, joint: Mask | None = None) -> None:
        super().__init__()
        self.joint = joint
        self.values, self.index = values, np.arange(len(values)) if index is None else index

    def copy(self) -> Matrix:
        return self.values[self.index]

    def take(self, rows: Indices | slice) -> "Block":
        return Block(self.values, self.index[rows], self.joint)

    def afresh(self) -> "Block":
        """The same rows, whose statistics are not kept by this block."""
        return Block(self.values, self.index, self.joint)

    @shared
    def part(self, scaling: Scaling) -> Part:
        return Part(self.copy(), scaling, self.joint)

    @shared
    def scaled(self, scaler: Scaler) -> Matrix:
        rows = self.copy().astype(scaler.shift.dtype, copy=False)
        rows -= scaler.shift
        rows *= scaler.gain
        return rows

    @shared
    def products(self, exemplars: Exemplars) -> Matrix:
        return self.scaled(exemplars.scaler) @ exemplars.rows.T


class Design:
    """The scaled training rows of a concatenation, with its statistics."""

    def __init__(self, blocks: Sequence[Block], target: Target, scaling: Scaling) -> None:
        self.parts = [block.part(scaling) for block in blocks]
        self.scalers = tuple(part.scaler for part in self.parts)
        self.target, self.labels, self.classes = target, target.labels, int(target.labels.max()) + 1
        edges = np.cumsum([0, *(len(scaler.shift) for scaler in self.scalers)]).tolist()
        self.columns = [slice(*edge) for edge in pairwise(edges)]
        self.n, self.p, self.dtype = len(self.labels), edges[-1], self.scalers[0].shift.dtype

    @property
    def exemplars(self) -> tuple[Exemplars, ...]:
        return tuple(part.exemplars() for part in self.parts)

    def rows(self, chosen: Indices | slice = slice(None)) -> Matrix:
        return side_by_side([part.rows[chosen] for part in self.parts])

    def times(self, weights: Matrix) -> Matrix:
        """X W, for W (p, k)."""
        return times([part.rows for part in self.parts], weights)

    def transposed_times(self, weights: Matrix) -> Matrix:
        """Xᵀ W, for W (n, k)."""
        return self.summed(transposed_times, weights)

    def summed(self, function: Callable[..., Array], *own: Array) -> Array:
        """The sum of `function(pieces, *own)` over bands of the rows, whose feature groups are the pieces.

        `own` are arrays with an entry for each row. The function may be sent to a cluster.
        """
        return function([part.rows for part in self.parts], *own)

    def gram(self, dtype: Any = np.float64) -> Matrix:
        """X Xᵀ (n, n), as a new array."""
        return _total([part.gram() for part in self.parts], dtype)

    def norms(self) -> Vector:
        return _total([part.norms() for part in self.parts], self.dtype)

    def variances(self) -> Vector:
        return np.concatenate([part.variance for part in self.parts])

    def class_moments(self) -> tuple[Matrix, Matrix]:
        means, variances = zip(*(part.class_moments(self.target) for part in self.parts), strict=True)
        return np.hstack(means), np.hstack(variances)

    def squares(self) -> Matrix:
        """The upper triangle of Xᵀ X (p, p), as a new array."""
        return self._upper(lambda a, b: a.squares(b))

    def scatter(self, balanced: bool) -> Matrix:
        """The upper triangle of the pooled covariance (p, p), as a new array."""
        return self._upper(lambda a, b: a.scatter(b, self.target, balanced))

    def _upper(self, between: Callable[[Part, Part], Matrix]) -> Matrix:
        whole = np.zeros((self.p, self.p), self.dtype)
        for (a, rows), (b, columns) in combinations_with_replacement(zip(self.parts, self.columns, strict=True), 2):
            whole[rows, columns] = between(a, b)
        return whole


def log_priors(labels: Indices, balanced: bool) -> Vector:
    return np.log(np.bincount(labels) * class_weights(labels, balanced) / len(labels))


def scaled(test: Sequence[Block], scalers: Sequence[Scaler]) -> list[Matrix]:
    """Q (m, p), group by group: the rows to classify, scaled as the training rows were."""
    return [block.scaled(scaler) for block, scaler in zip(test, scalers, strict=True)]


def products(test: Sequence[Block], exemplars: Sequence[Exemplars]) -> Matrix:
    """Q Xᵀ (m, n), as a new array."""
    return _total([block.products(own) for block, own in zip(test, exemplars, strict=True)], exemplars[0].rows.dtype)


def squared_lengths(pieces: Sequence[Matrix]) -> Vector:
    """Of the rows (n,) of pieces that lie side by side."""
    return _total([np.vecdot(piece, piece) for piece in pieces], pieces[0].dtype)


def times(pieces: Sequence[Matrix], weights: Matrix, dtype: Any = np.float64) -> Matrix:
    """Pieces that lie side by side (n, p), times W (p, k)."""
    bands = np.split(weights.astype(pieces[0].dtype, copy=False), np.cumsum([piece.shape[1] for piece in pieces[:-1]]))
    return _total([piece @ band for piece, band in zip(pieces, bands, strict=True)], dtype)


def transposed_times(pieces: Sequence[Matrix], weights: Matrix) -> Matrix:
    """The transpose of pieces that lie side by side (n, p), times W (n, k)."""
    return np.hstack([weights.T.astype(piece.dtype, copy=False) @ piece for piece in pieces]).T


def side_by_side(pieces: Sequence[Matrix]) -> Matrix:
    return pieces[0] if len(pieces) == 1 else np.hstack(pieces)


def _total(terms: Sequence[Matrix], dtype: Any) -> Matrix:
    total = terms[0].astype(dtype)
    for term in terms[1:]:
        total += term
    return total


def _mean_squares(rows: Matrix) -> Vector:
    squares: Vector = np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
    return squares / len(rows)
