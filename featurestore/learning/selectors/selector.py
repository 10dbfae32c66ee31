"""What every selector is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.learning.learner import Count, Learner
from featurestore.learning.statistics import Design


@dataclass(frozen=True)
class Kept:
    """Some of the columns, the weightiest first."""

    columns: Indices
    weights: Vector

    def __call__(self, rows: Matrix) -> Matrix:
        return rows.take(self.columns, axis=1)


@dataclass(frozen=True)
class Projected:
    """New columns (X - shift) B."""

    shift: Vector
    basis: Matrix

    def __call__(self, rows: Matrix) -> Matrix:
        return (rows - self.shift) @ self.basis


@dataclass(unsafe_hash=True, kw_only=True)
class Selector(Learner, ABC):
    top: Count | None = None

    @abstractmethod
    def learn(self, design: Design) -> Kept | Projected:
        """A function from unscaled rows (m, p) to fewer columns."""

    def keep(self, weights: Vector, above: float) -> Kept:
        """The `top` columns, or else those whose weight is above a threshold; never none."""
        count = self.top or max(int((weights > above).sum()), 1)
        return Kept(np.argsort(-weights, kind="stable")[:count], weights)
