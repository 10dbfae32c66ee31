"""The statistics that learners solve from, kept per feature group so that combinations can share them.

A concatenation's Gram matrix is the sum of its groups', its scatter matrix is made of their blocks, and its
sorted columns are theirs side by side. There are n training rows, m rows to classify and p columns.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations_with_replacement, pairwise
from operator import iadd
from typing import Any, Literal, TypeAlias

import numpy as np

from featurestore.arrays import Indices, Mask, Matrix, Vector
from featurestore.learning.sharing import Sharing, shared

Scaling: TypeAlias = Literal["standard", "centre", "none"]

_BAND = 8192


class Part(Sharing):
    """The scaled training rows (n, p) of one feature group. It takes `rows` over and changes them."""

    def __init__(self, rows: Matrix, labels: Indices, scaling: Scaling, joint: Mask | None) -> None:
        super().__init__()
        self.rows, self.labels = rows, labels
        self.shift, self.gain = np.zeros(rows.shape[1], rows.dtype), np.ones(rows.shape[1], rows.dtype)
        if scaling != "none":
            self.shift = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
            rows -= self.shift
        self.variance = _mean_squares(rows)
        if scaling == "standard":
            # What rounding leaves in a constant column must not be blown up to unit variance.
            varies = self.variance > (len(rows) * np.finfo(np.float64).eps * self.shift) ** 2
            unit = self.variance.copy()
            if joint is not None and joint.any():
                unit[joint] = unit[joint].mean()
            self.gain[varies] = unit[varies] ** -0.5
            self.variance = np.divide(self.variance, unit, out=np.zeros_like(unit), where=varies)
            rows *= self.gain

    @shared
    def gram(self) -> Matrix:
        return self.rows @ self.rows.T

    @shared
    def norms(self) -> Vector:
        """Squared lengths (n,)."""
        return np.asarray(np.vecdot(self.rows, self.rows))

    @shared
    def class_moments(self) -> tuple[Matrix, Matrix]:
        """Each class's means and variances, both (classes, p)."""
        means, variances = [], []
        for label in range(self.labels.max() + 1):
            own = self.rows[self.labels == label]
            means.append(own.mean(axis=0, dtype=np.float64))
            own -= means[-1].astype(own.dtype)
            variances.append(_mean_squares(own))
        return np.array(means), np.array(variances)

    def residuals(self, balanced: bool, chosen: slice = slice(None)) -> Matrix:
        """Z (n, p): rows less their class's mean, weighted so that ZᵀZ is the pooled covariance."""
        residuals = self.class_moments()[0].astype(self.rows.dtype)[self.labels[chosen]]
        np.subtract(self.rows[chosen], residuals, out=residuals)
        roots = np.sqrt(row_weights(self.labels, balanced) / len(self.rows))
        residuals *= roots[chosen, None].astype(residuals.dtype)
        return residuals

    @shared
    def scatter(self, other: "Part", balanced: bool) -> Matrix:
        """Zᵀ Z' (p, p'), summed over bands of rows so that Z is never whole."""

        def band(start: int) -> Matrix:
            chosen = slice(start, start + _BAND)
            own = self.residuals(balanced, chosen)
            return own.T @ (own if other is self else other.residuals(balanced, chosen))

        return reduce(iadd, map(band, range(0, len(self.rows), _BAND)))

    @shared
    def order(self) -> Indices:
        """(p, n): for each column, the rows from its lowest value to its highest."""
        order = np.empty(self.rows.shape[::-1], np.uint16 if len(self.rows) <= 2**16 else np.uint32)
        for start in range(0, len(order), 32):
            order[start : start + 32] = np.ascontiguousarray(self.rows[:, start : start + 32].T).argsort()
        return order

    @shared
    def notebook(self, owner: object) -> dict[Any, Any]:
        """A place for a learner's own findings about this group."""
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

    def take(self, rows: Indices) -> "Block":
        return Block(self.values, self.index[rows], self.joint)

    @shared
    def part(self, target: "Target", scaling: Scaling) -> Part:
        return Part(self.copy(), target.labels, scaling, self.joint)

    @shared
    def scaled_like(self, part: Part) -> Matrix:
        rows = self.copy().astype(part.rows.dtype, copy=False)
        rows -= part.shift
        rows *= part.gain
        return rows

    @shared
    def products(self, part: Part) -> Matrix:
        return self.scaled_like(part) @ part.rows.T


class Target(Sharing):
    """The labels of the training rows, as places 0, 1, ... in the `classes` that occur among them."""

    def __init__(self, labels: Indices) -> None:
        super().__init__()
        self.classes, self.labels = np.unique(labels, return_inverse=True)


class Design:
    """The scaled training rows of a concatenation, with its statistics."""

    def __init__(self, blocks: Sequence[Block], target: Target, scaling: Scaling) -> None:
        self.parts = [block.part(target, scaling) for block in blocks]
        self.labels, self.classes = target.labels, len(target.classes)
        edges = np.cumsum([0, *(part.rows.shape[1] for part in self.parts)]).tolist()
        self.columns = [slice(*edge) for edge in pairwise(edges)]
        self.n, self.p, self.dtype = len(self.labels), edges[-1], self.parts[0].rows.dtype

    def rows(self, chosen: Indices | slice = slice(None)) -> Matrix:
        return side_by_side([part.rows[chosen] for part in self.parts])

    def times(self, weights: Matrix) -> Matrix:
        """X W, for W (p, k)."""
        return self._times([part.rows for part in self.parts], weights)

    def transposed_times(self, weights: Matrix) -> Matrix:
        """Xᵀ W, for W (n, k)."""
        return np.hstack([weights.T.astype(self.dtype) @ part.rows for part in self.parts]).T

    def gram(self) -> Matrix:
        """X Xᵀ (n, n), as a new float64 array."""
        return _total([part.gram() for part in self.parts], np.float64)

    def norms(self) -> Vector:
        return _total([part.norms() for part in self.parts], self.dtype)

    def class_moments(self) -> tuple[Matrix, Matrix]:
        means, variances = zip(*(part.class_moments() for part in self.parts), strict=True)
        return np.hstack(means), np.hstack(variances)

    def scatter(self, balanced: bool) -> Matrix:
        """The upper triangle of the pooled covariance (p, p), as a new array."""
        scatter = np.zeros((self.p, self.p), self.dtype)
        for (a, rows), (b, columns) in combinations_with_replacement(zip(self.parts, self.columns, strict=True), 2):
            scatter[rows, columns] = a.scatter(b, balanced)
        return scatter

    def queries(self, test: Sequence[Block]) -> Matrix:
        """Q (m, p): the rows to classify, scaled as the training rows were."""
        return side_by_side(self._scaled(test))

    def queries_times(self, test: Sequence[Block], weights: Matrix) -> Matrix:
        """Q W, for W (p, k)."""
        return self._times(self._scaled(test), weights)

    def products(self, test: Sequence[Block]) -> Matrix:
        """Q Xᵀ (m, n), as a new array."""
        return _total([block.products(part) for block, part in zip(test, self.parts, strict=True)], self.dtype)

    def _scaled(self, test: Sequence[Block]) -> list[Matrix]:
        return [block.scaled_like(part) for block, part in zip(test, self.parts, strict=True)]

    def _times(self, pieces: list[Matrix], weights: Matrix) -> Matrix:
        weights = weights.astype(self.dtype)
        return _total([piece @ weights[at] for piece, at in zip(pieces, self.columns, strict=True)], np.float64)


def class_weights(labels: Indices, balanced: bool) -> Vector:
    """The weight (classes,) of one row of each class. The rows' weights average 1."""
    counts = np.bincount(labels)
    return len(labels) / (len(counts) * counts) if balanced else np.ones(len(counts))


def row_weights(labels: Indices, balanced: bool) -> Vector:
    return class_weights(labels, balanced)[labels]


def log_priors(labels: Indices, balanced: bool) -> Vector:
    return np.log(np.bincount(labels) * class_weights(labels, balanced) / len(labels))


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
