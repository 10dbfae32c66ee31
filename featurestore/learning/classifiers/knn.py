"""k nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from featurestore.arrays import Indices, Matrix, Vector
from featurestore.errors import DataError
from featurestore.learning.classifiers.sieve import Sieve
from featurestore.learning.learner import BATCH_CELLS, Classifier, Count, Rows, Shape, Solution, Training
from featurestore.learning.statistics import Exemplars, is_tall, products, scaled
from featurestore.learning.targets import Classes, Numbers, Prediction, Ticks, class_weights, highest


@dataclass(unsafe_hash=True, kw_only=True)
class Knn(Classifier):
    """The commonest class, or the mean, of the k rows nearest in Euclidean distance. A tie goes to the lowest class."""

    k: Count = 7
    balanced: bool = False

    targets = Classes, Ticks, Numbers

    def memory(self, shape: Shape) -> int:
        sieve = shape.held * (shape.groups + 2) // 3 * is_tall(shape.n, shape.p)
        batch = min(max(BATCH_CELLS, 256 * shape.n), shape.n * (shape.test or shape.n))
        return sieve + 4 * shape.groups * shape.unbatched * shape.n + (8 if shape.unbatched else 16) * batch

    def model_memory(self, shape: Shape) -> int:
        return shape.held * 4 // 3

    def learn(self, training: Training) -> Solution:
        design = training.design(self.scaling())
        if design.n < self.k:
            raise DataError(f"knn(k={self.k}) needs {self.k} training rows, but n_samples = {design.n}. Lower k.")
        neighbours, target = (
            Neighbours(design.exemplars, design.norms(), self.k, Sieve.of(design, self.k)),
            training.target,
        )
        if isinstance(target, Classes):
            return Plurality(neighbours, target.labels, class_weights(target.labels, self.balanced))
        return Average(neighbours, target.matrix() + target.offset)


@dataclass(frozen=True, eq=False)
class Neighbours:
    exemplars: tuple[Exemplars, ...]
    norms: Vector
    k: int
    sieve: Sieve | None = None

    def __call__(self, test: Rows) -> Indices:
        """The nearest training rows (m, k)."""
        if self.sieve:
            queries = scaled(test, [each.scaler for each in self.exemplars])
            return self.sieve.search(queries, [each.rows for each in self.exemplars], self.k)[0]
        remoteness = products(test, self.exemplars)
        np.subtract(self.norms / 2, remoteness, out=remoteness)  # half of |q - x|², less a constant per query
        return np.array([row.argpartition(self.k - 1)[: self.k].copy() for row in remoteness])


@dataclass(frozen=True, eq=False)
class Plurality:
    neighbours: Neighbours
    labels: Indices
    weights: Vector
    """Of a vote for each class."""

    def __call__(self, test: Rows) -> Prediction:
        nearest = self.neighbours(test)
        votes = np.zeros((len(nearest), len(self.weights)))
        np.add.at(votes, (np.arange(len(nearest))[:, None], self.labels[nearest]), 1)
        votes *= self.weights
        return highest(votes / votes.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Average:
    neighbours: Neighbours
    values: Matrix

    def __call__(self, test: Rows) -> Prediction:
        return highest(self.values[self.neighbours(test)].mean(axis=1))
